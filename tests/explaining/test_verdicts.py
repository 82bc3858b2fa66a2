import re

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.anchors.verdicts import SECOND
from anchormap.explaining.anchors.wording import outlooks
from anchormap.explaining.cautions import model_notices
from anchormap.explaining.formula.wording import treatment_headline
from anchormap.explaining.page import explain_page
from anchormap.runtime import Runtime
from tests.support import codes, explain_ready, message, save_undrawn

QUICK = {"id": "id", "time": "time", "event": "event", "search": "quick", "quiet": True}


def test_planted_anchors_are_supported_and_described(embedded):
    concepts = ["sick: cancer == metastatic", "again: not cancer != metastatic", "well: cancer != metastatic"]
    anchors = explain_ready(embedded, clusters="none", concept=concepts).anchors.set_index("anchor")
    assert set(anchors["verdict"]) == {"supported"}
    assert anchors.loc["sick", "description"].startswith("metastatic cancer")
    assert anchors.loc["sick", "hazard_ratio_low"] > 1 > anchors.loc["well", "hazard_ratio_high"]
    assert (anchors.loc["again", "same_as"], anchors.loc["well", "opposite_of"]) == ("sick", "sick")
    assert anchors["second_ensemble"].isna().all()


def test_random_concepts_are_not_supported_though_survival_changes_along_most(embedded, rng):
    concepts = {f"random {number}": rng.random(600) < 0.33 for number in range(40)}
    anchors = explain_ready(embedded, clusters="none", concept=concepts).anchors
    assert (anchors["trend_p"] <= 0.05).mean() > 0.5
    assert (anchors["length_p"] <= 0.05).mean() <= 0.125
    assert set(anchors["verdict"]) == {"no_signal"}


def test_only_a_risk_that_was_brought_may_be_the_wrong_way_round():
    figures = {"test": 0.46, "test_interval": [0.43, 0.49]}
    said = (model_notices(figures, [], is_resampled=True, is_brought=each)[0].message for each in (False, True))
    assert ["wrong way round" in each for each in said] == [False, True]


@pytest.mark.parametrize(("usual", "words"), [(0, ["Worst"]), (1, ["Best"])])
def test_an_outlook_lies_on_its_side_of_the_cohort(trained, usual, words):
    assert [each.split()[0] for each in outlooks(trained.summary, trained.tables)] == ["Worst", "Best"]
    table = trained.tables["outlooks"]
    tables = {"outlooks": table.assign(risk=table["risk"].mask(table["outlook"] == "all", usual))}
    assert [each.split()[0] for each in outlooks(trained.summary, tables)] == words


def test_a_trial_opens_with_what_qualifies_its_risks():
    line = {"subgroup": "all", "feature": None, "arm": "drug", "against": "placebo", "rows": 137}
    figures = {"hazard_ratio": (1, 0.7, 1.4), "adjusted_hazard_ratio": (0.6, 0.5, 0.8)}
    for name, values in (figures | {"risk": (0.6, 0.5, 0.7), "control_risk": (0.4, 0.3, 0.5)}).items():
        line |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
    summary = {"horizons": [90], "settings": {}}
    crossing, chosen = (
        treatment_headline(summary, pd.DataFrame([line | {"verdict": each}])) for each in ("no_signal", "confounded")
    )
    assert re.search(r"no difference.*drug, 60% \(50% to 70%\).* 90.* 40% \(30% to 50%\) with placebo", crossing[0])
    assert "gives 0.60 (0.50 to 0.80) for drug" in chosen[1]


def test_a_net_no_better_than_the_linear_model_and_a_risk_the_wrong_way_round(embedded):
    assert "no_gain" in codes(
        explain_ready(embedded.assign(log_risk=1.0 * (embedded["cancer"] == "metastatic")), clusters=2)
    )
    with pytest.raises(am.InputError, match="higher risk live longer"):
        explain_ready(embedded.assign(log_risk=-embedded["log_risk"]), clusters=2)


def test_one_of_the_papers_nets_is_less_repeatable_than_sixteen(cohort):
    single, many = (am.explain(cohort, net="deepsurv", ensemble=size, clusters=3, folds=1, **QUICK) for size in (1, 16))
    assert single.anchors["second_ensemble"].median() < SECOND < many.anchors["second_ensemble"].median()
    assert "unstable" in set(single.anchors["verdict"])


def test_the_model_checks_and_the_methods_paragraph(trained):
    brier, bins = trained.summary["brier"], trained.tables["bins"].query("rows > 0")
    assert brier["integrated"] < brier["integrated_without_features"]
    assert set(bins.groupby("anchor")["rows"].sum()) == {trained.summary["rows"]["view"]}
    for fact in ("1,200 patients", "672 for training", "24 Cox nets", "16 best", "3 clusters"):
        assert fact in trained.summary["methods"]


def test_the_bins_brier_scores_add_up_to_the_models(embedded):
    baseline = pd.DataFrame({"time": np.arange(1.0, 90), "cumulative_hazard": np.arange(1, 90) / 70})
    model = am.from_arrays("emb_*", log_risk="log_risk", baseline=baseline)
    table = embedded.assign(split=np.where(embedded.index < 150, "anchor", "view"))
    result = explain_ready(table, model=model, split="split", clusters=2)
    bins = result.tables["bins"].query("anchor == 'cluster 1' and rows > 0")
    viewed = result.validate(table[150:], horizon=result.horizons()[0]).performance.query("measure == 'brier'")
    assert np.average(bins["brier"], weights=bins["rows"]) == pytest.approx(viewed["value"].item())


def test_folds_view_every_row_through_nets_that_never_saw_it(cohort):
    small = cohort.head(360)
    result = am.explain(small, folds=3, clusters=2, **QUICK)
    assert set(result.rows["split"]) == {"view"}
    changed, is_first = small.copy(), (result.tables["folds"]["fold"] == 1) & (small["event"] == 1)
    changed.loc[is_first, ["time", "age"]] = small.loc[is_first, ["time", "age"]].to_numpy()[::-1]
    other = am.explain(changed, folds=3, clusters=2, **QUICK)
    assert other.tables["folds"].equals(result.tables["folds"])
    before, after = (each.tables["search"].groupby("fold")["validation_score"].agg(tuple) for each in (result, other))
    assert list(before == after) == [True, False, False]
    rows = result.rows.assign(fold=result.tables["folds"]["fold"], sick=small["cancer"] == "metastatic")
    assert (rows.groupby("fold")["cluster 1"].corr(rows["sick"]) > 0.3).all()
    with pytest.warns(UserWarning, match="missing values"):
        assert result.apply(small)["cluster 1"].corr(rows["cluster 1"]) > 0.8


def test_a_named_anchor_gives_its_members_figures_as_r_does(embedded, r):
    result = explain_ready(embedded, clusters="none", concept="sick: cancer == metastatic")
    line, sick = result.anchors.iloc[0], embedded["cancer"] == "metastatic"
    expected = r(
        """cat(summary(coxph(Surv(time, event) ~ sick, d, ties = "breslow"))$conf.int[c(1, 3, 4)], "")
        cat(summary(survfit(Surv(time, event) ~ 1, d[d$sick == 1, ], conf.type = "log-log"))$table[7:9])""",
        embedded.assign(sick=sick),
    )
    names = [f"own_{name}{end}" for name in ("hazard_ratio", "median_survival") for end in ("", "_low", "_high")]
    assert line[names].tolist() == pytest.approx(expected)
    assert any(re.search(rf"{sick.sum()} .*'sick'.* {expected[0]:.2f}", finding) for finding in result.findings)


def test_outside_examples_are_never_supported_and_random_ones_have_no_signal(embedded, rng):
    vectors = embedded.filter(like="emb_").to_numpy()
    concepts = {f"random {number}": vectors[rng.random(600) < 0.1] for number in range(12)}
    concepts["sick"] = vectors[embedded["cancer"] == "metastatic"]
    result = explain_ready(embedded, clusters="none", concept=concepts)
    anchors = result.anchors.set_index("anchor")
    assert anchors.loc["sick", ["verdict", "doubt"]].tolist() == ["unstable", "unchecked"]
    assert set(anchors["verdict"].drop("sick")) == {"no_signal"}
    assert "bootstrap" not in result.summary["methods"]


def test_a_leak_withholds_the_findings_until_it_is_dropped_or_vouched_for(embedded, tmp_path):
    leaky = embedded.assign(stay=embedded["time"] * 30 + 1)
    result = explain_ready(leaky, clusters=2)
    assert set(result.anchors["doubt"]) == {"withheld"}
    assert not any("outlook" in finding or "supports" in finding for finding in result.findings)
    page = save_undrawn(result, tmp_path).read_text(encoding="utf-8")
    assert page.index('data-code="leak"') < page.index('class="findings"')
    for way_past in ("drop", "vouch"):
        cleared = explain_ready(leaky, clusters=2, **{way_past: "stay"})
        assert "supports 1 distinct finding, shown by 2" in cleared.findings[0]
        assert "time zero" in cleared.findings[-1]


@pytest.mark.parametrize("options", [pytest.param({"folds": 1}, marks=pytest.mark.whole), {"folds": 2, "jobs": 1}])
def test_with_ids_the_order_of_rows_changes_nothing(cohort, options):
    table = cohort.head(300).assign(id=[f"p{number * 7 % 200}" for number in range(300)])
    first, second = (
        am.explain(each, clusters=2, **QUICK, **options) for each in (table, table.sample(frac=1, random_state=0))
    )
    for name in ("anchors", "features", "search", *["overview"] * (options["folds"] == 1)):
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name])


def test_a_given_split_stands_when_an_outcome_is_missing(embedded):
    split = np.where(embedded.index < 300, "validation", "view")
    split[-100:] = "anchor"
    table = embedded.assign(id=embedded.index // 2, split=split, time=embedded["time"].mask(embedded.index % 50 == 0))
    assert list(explain_ready(table, split="split", clusters=2).rows["split"]) == list(split)


def test_badly_calibrated_predictions_are_warned_of(embedded, trained, cohort):
    baseline = pd.DataFrame({"time": np.arange(1.0, 90), "cumulative_hazard": np.arange(1, 90) / 70})
    model = am.from_arrays(
        "emb_*", log_risk=4 * (embedded["log_risk"] - embedded["log_risk"].mean()), baseline=baseline
    )
    assert "differ too much" in message(explain_ready(embedded, model=model, clusters=2), "miscalibrated")
    assert "miscalibrated" not in codes(trained)
    bins = trained.tables["bins"]
    by_then = cohort["event"][(trained.rows["split"] == "view") & (cohort["time"] <= bins["time"][0])].sum()
    assert set(bins.groupby("anchor")["events_by_time"].sum()) == {by_then}


def test_a_scatter_counts_the_levels_that_it_cannot_name(embedded):
    ward = np.where(embedded["cancer"] == "metastatic", "oncology", [f"ward {at % 4 + at % 9}" for at in range(600)])
    result = explain_ready(embedded.assign(ward=ward), clusters=2)
    ax = am.plot.scatter(result, "cluster 1", feature="ward")
    assert {"oncology", "(6 others)"} <= {label.get_text() for label in ax.get_yticklabels()}
    assert np.isfinite(ax.lines[0].get_ydata()).sum() == 600


def test_a_coin_flipped_for_the_sick_alone_has_no_signal(embedded, rng):
    coin = pd.Series(rng.choice(["heads", "tails"], 600)).where(embedded["cancer"] == "metastatic")
    anchors = explain_ready(embedded.assign(coin=coin), clusters="none", group="coin", concept="coin == heads").anchors
    assert (anchors["own_hazard_ratio_low"] > 1).all()
    assert set(anchors["verdict"]) == {"no_signal"}


def test_a_group_that_gives_the_outcome_away_is_a_leak_and_has_no_finite_ratio(embedded):
    table = embedded.assign(left=np.where(embedded["event"] & (embedded["time"] < 10), "dead", "alive"))
    result = explain_ready(table, clusters="none", group="left")
    assert "'left'" in message(result, "leak")
    assert sorted(result.anchors["own_hazard_ratio"]) == [0, np.inf]


def test_a_group_that_dies_early_and_then_does_well_is_supported_and_the_page_says_when(embedded, rng):
    sick = (embedded["cancer"] == "metastatic").to_numpy()
    time = np.where(sick, rng.weibull(0.45, 600) * 0.8, rng.exponential(size=600))
    result = explain_ready(
        embedded.assign(time=20 * time + 0.01, event=time < 2.5), clusters="none", concept="sick: cancer == metastatic"
    )
    line = result.anchors.iloc[0]
    assert line["own_hazard_ratio_low"] < 1 < line["own_hazard_ratio_high"]
    assert line["verdict"] == "supported"
    assert f"changes with time: it is {line['early_hazard_ratio']:.2f}" in explain_page(result, None, Runtime())[0]


@pytest.mark.parametrize("effort", ["quick", "full"])
def test_the_page_and_the_methods_say_when_effort_is_quick(embedded, effort):
    result = explain_ready(embedded, clusters=2, effort=effort)
    first_screen = explain_page(result, None, Runtime())[0].partition('class="lead"')[0]
    assert ('id="effort"' in first_screen) == ("quick effort" in result.summary["methods"]) == (effort == "quick")
