"""A head on a frozen embedding."""

import re

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import anchormap as am
from anchormap.evaluation.performance import slope_of_heads
from anchormap.models.ridge_head import level_folds
from anchormap.survival.cox import Efron, fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import PENALTIES, fit_ridge

OUTCOME = {"id": "id", "time": "time", "event": "event", "quiet": True}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cohort(rows=300, seed=0, effect=1.0, width=12):
    """A subtype that lies along the first dimension and raises the hazard."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    x[:, :4] += 3 * (subtype := rng.random((rows, 1)) < 0.4)
    life, end = rng.exponential(np.exp(-effect * (subtype[:, 0] + x[:, 5] / 2))), rng.exponential(2, rows)
    ids = [f"p{seed}-{at:04}" for at in range(rows)]
    return pd.DataFrame({"id": ids, "time": np.minimum(life, end), "event": (life < end) * 1}), x


def explain(table, x, **options):
    return am.explain(table, model=am.from_arrays(x), **OUTCOME | options)


def codes(result):
    return {each.code for each in result.warnings}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    table, x = cohort()
    table["site"] = np.arange(len(table)) % 9
    am.save(explain(table, x, nuisance="site"), folder := tmp_path_factory.mktemp("head") / "out", quiet=True)
    return table, x, folder, am.load(folder)


@pytest.mark.parametrize("rows", [200, 25])
def test_the_fit_is_lifelines_at_the_same_penalty(rows):
    table, x = cohort(rows, width=30)
    table["time"], table["entry"] = table["time"].round(1) + 0.2, np.arange(rows) % 2 * 0.05
    outcome = Outcome(
        table["time"].to_numpy(), table["event"].to_numpy(bool), np.zeros(rows, bool), table["entry"].to_numpy()
    )
    ours = fit_ridge(x, outcome, np.arange(rows), np.arange(rows) % 5)
    # Its penalty is for each row, on columns that it divides by their sample standard deviation.
    theirs = CoxPHFitter(penalizer=ours.penalty / rows * (rows - 1) / rows)
    theirs.fit(table.drop(columns="id").join(pd.DataFrame(x).add_prefix("x")), "time", "event", entry_col="entry")
    np.testing.assert_allclose(ours.weights, theirs.params_, atol=1e-3 * np.abs(ours.weights).max())


def test_the_penalty_is_that_of_exact_fits_without_each_fold_in_any_design(rng):
    x, fold = rng.normal(size=(300, 20)), np.arange(300) % 5
    x, time = (x - x.mean(axis=0)) / x.std(axis=0), np.ceil(20 * rng.exponential(size=300) * np.exp(-x[:, 0] / 2))
    weight = rng.uniform(0.5, 2, 300)
    design = {"entry": time * rng.random(300) / 2, "weight": weight / weight.mean(), "stratum": np.arange(300) % 3}
    outcome = Outcome(time, rng.random(300) < 0.7, np.zeros(300, bool), **design)

    def held_out(penalty, own):
        beta = fit_cox(x[~own], outcome.take(~own), ridge=penalty, ties=Efron).beta
        return Efron(x[own] @ beta, outcome.take(own)).value

    best = max(20 * PENALTIES, key=lambda penalty: sum(held_out(penalty, fold == at) for at in range(5)))
    assert fit_ridge(x, outcome, np.arange(300), fold).penalty == pytest.approx(best)


def test_other_rows_units_and_a_constant_column_change_nothing():
    (table, x), rows = cohort(), np.arange(200)
    outcome = Outcome.of(table["time"].to_numpy(), table["event"].to_numpy(bool))
    first = fit_ridge(x, outcome, rows, rows % 5).log_risk(x)[rows]
    other = np.column_stack([x * np.logspace(-3, 3, 12) + 5, np.full(300, 0.1)])
    other[200:] = 99
    found = fit_ridge(other, outcome.without(np.arange(300) >= 200), rows, rows % 5)
    np.testing.assert_allclose(found.log_risk(other)[rows], first, atol=1e-4)


@pytest.mark.parametrize(
    ("sizes", "folds"), [([20] * 12, 5), ([50, 50, 40], 3), ([60, 10, 10, 10, 10], 3), ([90, 10], 0)]
)
def test_levels_make_as_many_even_folds_as_they_can(sizes, folds):
    level = np.repeat(np.arange(len(sizes)), sizes)
    fold = level_folds(5, level, np.arange(len(level)), np.ones(len(level), bool))
    assert (0 if fold is None else fold.max() + 1) == folds
    assert fold is None or pd.Series(fold).groupby(level).nunique().max() == 1


def test_a_person_at_two_sites_joins_them():
    level, person = np.repeat(np.arange(6), 20), np.r_[np.arange(119), 0]
    fold = level_folds(5, level, person, np.ones(120, bool))
    assert fold[0] == fold[-1]


def test_the_headline_is_the_heads_with_sites_held_out(saved):
    table, _, folder, result = saved
    assert result.summary["concordance"]["test"] > 0.6
    assert result.rows.groupby(table["site"])["fold"].nunique().max() == 1
    assert "Each level of 'site' was held out" in result.summary["methods"]
    page = re.sub(r"<(script|style|svg).*?</\1>", "", (folder / "report.html").read_text("utf-8"), flags=re.S).lower()
    assert "a head on your embedding" in page
    assert "head on your embedding sees" not in page
    assert re.findall(r".{0,60}(?:your model|neural net|the nets?\b).{0,60}", page) == []


def test_a_row_is_the_same_alone_and_a_far_one_is_noted(saved):
    result, (table, x) = saved[-1], cohort(40, seed=1)
    x[1] *= 30
    together, alone = result.apply(table, embedding=x), result.apply(table[:1], embedding=x[:1])
    pd.testing.assert_frame_equal(alone, together[:1], atol=1e-6)
    assert list(np.flatnonzero(together["notes"].str.contains("far beyond"))) == [1]
    with pytest.raises(am.InputError, match="--embedding"):
        result.apply(table)


def test_risks_come_true_in_a_new_cohort_and_can_be_updated(saved):
    result, (table, x) = saved[-1], cohort(1_000, seed=2)
    found = result.validate(table, embedding=x, quiet=True).performance.groupby("measure")["value"].mean()
    assert 0.7 < found["calibration_slope"] < 1.4
    assert 0.85 < found["observed_expected"] < 1.15
    updated = result.validate(table.assign(time=table["time"] / 2), embedding=x, update=True, quiet=True)
    before, after = (each.predict_survival(table[:5], embedding=x[:5], times=[0.3]) for each in (result, updated))
    assert (after < before).all(axis=None)
    assert len(updated.why(table, embedding=x, row=table["id"][0], quiet=True).attributions) > 1


def test_its_own_rows_are_no_new_cohort(saved):
    table, x, _, result = saved
    assert "not_new" in codes(result.validate(table, embedding=x, quiet=True))


def test_why_shares_the_log_risk_among_the_anchors(saved, tmp_path):
    result, (table, x) = saved[-1], cohort(20, seed=3)
    sheets = result.why(table, embedding=x, row=list(table["id"][:2]), quiet=True)
    sums = sheets.attributions.groupby("id")["contribution"].sum()
    np.testing.assert_allclose(sums, result.apply(table, embedding=x)["log_risk"][:2], atol=1e-6)
    assert sheets.attributions["feature"].str.startswith("along cluster").any()
    am.save(sheets, tmp_path / "why", quiet=True)
    with pytest.raises(am.InputError, match="--embedding"):
        result.why(row=saved[0]["id"][0], quiet=True)


def test_noise_gives_no_claim_and_no_risks():
    table, x = cohort(effect=0, seed=4)
    result = explain(table, x)
    assert "no_signal" in codes(result)
    assert "supported" not in set(result.anchors["verdict"])
    assert "log_risk" not in result.apply(table, embedding=x)


def test_a_site_that_holds_most_events_is_not_held_out():
    table, x = cohort()
    result = explain(table.assign(site=np.arange(300) < 270), x, nuisance="site")
    assert "shared_levels" in codes(result)
    assert result.summary["head"]["held_out"] is None


def test_a_split_teaches_by_its_training_rows_alone():
    table, x = cohort()
    table["split"] = np.where(np.arange(300) < 200, "train", "test")
    other = table.assign(time=np.r_[table["time"][:200], table["time"][:199:-1]])
    first, second = (explain(each, x, split="split", clusters=2).rows["log_risk"] for each in (table, other))
    np.testing.assert_allclose(first, second)
    assert "no_head" in codes(explain(table.assign(split="test"), x, split="split", clusters=2))


def test_every_design_at_once_beside_the_formula():
    (table, x), rng = cohort(400), np.random.default_rng(0)
    table = table.assign(
        id=np.arange(400) // 2,
        event=table["event"] * rng.choice([1, 2], 400, p=[0.75, 0.25]),
        entry=table["time"] * rng.random(400) * (rng.random(400) < 0.3),
        weight=rng.choice([100, 300], 400),
        centre=np.repeat(rng.choice(["a", "b"], 200), 2),
        age=rng.normal(60, 9, 400),
    )
    result = explain(table, x, event_value=1, entry="entry", weights="weight", strata="centre", folds=3)
    models = result.tables["models"].set_index("model")["concordance"]
    assert models["net"] == result.summary["concordance"]["test"] > models["formula"] + 0.05
    assert result.summary["design"]["competing"]
    assert not result.summary["design"]["cause_specific"]
    sheets = result.why(table[:1], embedding=x[:1], row="0", quiet=True)
    assert "centre" in set(sheets.attributions["feature"])


@pytest.mark.parametrize("folds", [None, 1])
def test_a_head_that_could_learn_only_the_site_claims_nothing(folds):
    (table, x), rng, site = cohort(600, effect=0, width=40), np.random.default_rng(1), np.arange(600) % 20
    table, x = (
        table.assign(site=site, time=table["time"] * np.exp(2.5 * rng.normal(size=20))[site]),
        x + 2 * rng.normal(size=(20, 40))[site],
    )
    flattered, held = (explain(table, x, folds=folds, clusters=2, **{way: "site"}) for way in ("drop", "nuisance"))
    assert flattered.summary["concordance"]["test_interval"][0] > 0.58
    assert held.summary["concordance"]["test"] < flattered.summary["concordance"]["test"] - 0.05
    assert held.summary["head"]["held_out"] == "site"


def test_classes_get_anchors_and_are_told_of_no_head():
    table, x = cohort()
    result = am.explain(table[["id", "event"]], id="id", class_column="event", model=am.from_arrays(x), quiet=True)
    assert "no_head" in codes(result)


def test_the_slope_ignores_the_folds_baselines_and_has_twice_lifelines_variance(rng):
    risk, fold = rng.normal(0, 0.5, 300), np.arange(300) % 3
    table = pd.DataFrame({"risk": risk, "fold": fold, "time": rng.exponential(np.exp(-risk - fold / 2))})
    theirs = CoxPHFitter().fit(table, "time", strata="fold")
    outcome = Outcome.of(table["time"].to_numpy(), np.ones(300, bool))
    slope, low, high = slope_of_heads(np.exp(-np.exp(risk - fold / 2)), outcome, fold, table["time"].max())
    assert slope == pytest.approx(theirs.params_["risk"], rel=1e-3)
    assert (high - low) / 3.92 == pytest.approx(np.sqrt(2) * theirs.standard_errors_["risk"], rel=1e-2)
