import numpy as np
import pytest

import anchormap as am
from anchormap.nets import search as nets_search
from tests.support import codes, explain_ready, message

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
    assert "supported" not in set(anchors["verdict"])


def test_shuffled_outcomes_are_warned_of_first(cohort):
    shuffled = cohort.assign(**{name: cohort[name].to_numpy()[::-1] for name in ("time", "event")})
    result = am.explain(shuffled, **QUICK)
    assert codes(result)[0] == "no_signal"
    assert set(result.anchors["verdict"]) == {"no_signal"}
    assert not any("outlook" in finding for finding in result.findings)


def test_a_net_no_better_than_the_linear_model_and_a_risk_the_wrong_way_round(embedded):
    assert "no_gain" in codes(
        explain_ready(embedded.assign(log_risk=1.0 * (embedded["cancer"] == "metastatic")), clusters=2)
    )
    assert "wrong way round" in message(
        explain_ready(embedded.assign(log_risk=-embedded["log_risk"]), clusters=2), "no_signal"
    )


def test_one_net_is_less_repeatable_than_sixteen(cohort, trained):
    single = am.explain(cohort, ensemble=1, clusters=3, **QUICK)
    assert single.anchors["second_ensemble"].min() < trained.anchors["second_ensemble"].min()
    assert "unstable" in set(single.anchors["verdict"])


def test_the_model_checks_and_the_methods_paragraph(trained):
    figures, brier = trained.summary["concordance"], trained.summary["brier"]
    assert brier["integrated"] < brier["integrated_without_features"]
    bins = trained.tables["bins"].query("anchor == 'cluster 1' and rows > 0")
    assert np.average(bins["brier"], weights=bins["rows"]) == pytest.approx(brier["score"])
    for fact in (
        "1,200 rows",
        "672 for training",
        "24 DeepSurv nets",
        "16 best",
        "3 clusters",
        f"{figures['test']:.3f}",
    ):
        assert fact in trained.summary["methods"]


def test_folds_view_every_row_through_nets_that_never_saw_it(cohort, monkeypatch):
    small, seen, search = cohort.head(360), [], nets_search.search_nets
    assert "--folds" in message(am.explain(small, **QUICK), "small_cohort")
    monkeypatch.setattr(nets_search, "search_nets", lambda *given: seen.append(np.r_[given[2:4]]) or search(*given))
    result = am.explain(small, folds=3, clusters=2, jobs=1, **QUICK)
    assert set(result.rows["split"]) == {"view"}
    for fold, rows in enumerate(seen, 1):
        assert sorted(rows) == list(np.flatnonzero(result.tables["folds"]["fold"] != fold))
    assert len(seen) == 3
    rows = result.rows.assign(fold=result.tables["folds"]["fold"], sick=small["cancer"] == "metastatic")
    assert (rows.groupby("fold")["cluster 1"].corr(rows["sick"]) > 0.3).all()
    with pytest.warns(UserWarning, match="missing values"):
        assert result.apply(small)["cluster 1"].corr(rows["cluster 1"]) > 0.8
