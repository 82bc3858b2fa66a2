"""One model, fitted to every row, which the page judges and later commands use."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.evaluation.judge import Judge, mean_brier
from anchormap.explaining.choice import ambiguity, choice_method, choice_sentence, choose
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.fitting import train_nets
from anchormap.explaining.formula import ladder
from anchormap.explaining.formula.plan import read_plan
from anchormap.explaining.settings import ExplainSettings
from anchormap.models.predictions import Predictions, cox_curves, pool_predictions
from anchormap.runtime import Runtime
from anchormap.survival.cox import baselines
from anchormap.survival.outcome import Outcome

QUICK = {"id": "id", "time": "time", "event": "event", "search": "quick", "clusters": 2, "ensemble": 2, "quiet": True}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(400, 4)), columns=["age", "marker", "coin", "dose"])
    time = rng.exponential(np.exp(-0.7 * x["age"] - 0.6 * x["marker"]))
    return x.assign(id=np.arange(400), time=np.minimum(time, 2), event=(time < 2) * 1)


@pytest.fixture(scope="module")
def result(table):
    return am.explain(table, **QUICK, added=["marker"])


def test_the_page_apply_and_why_use_one_model_of_every_row(result, table, r):
    assert result.summary["comparison"]["use"] == "formula"
    assert result.summary["concordance"]["rows"] == len(table)
    assert result.summary["concordance"]["test"] == result.tables["models"].set_index("model").concordance["formula"]
    placed = result.apply(table)
    pd.testing.assert_frame_equal(placed, result.apply(table, formula=True))
    assert not np.allclose(placed["log_risk"], result.apply(table, net=True)["log_risk"])
    assert result.why(row=7).attributions["contribution"].sum() == pytest.approx(placed["log_risk"][7])
    expected = r('cat(coef(coxph(Surv(time, event) ~ age + marker + coin + dose, d, ties = "breslow")))', table)
    ours = result.tables["formula"].set_index("feature")["coefficient"][["age", "marker", "coin", "dose"]]
    assert list(ours) == pytest.approx(expected, abs=0.02)


def test_another_seed_and_order_of_rows_deliver_the_same_model_and_figures(result, table):
    other = am.explain(table.sample(frac=1, random_state=0), **QUICK, added=["marker"], seed=5)
    for name in ("formula", "formula_baseline", "terms", "added_value"):
        pd.testing.assert_frame_equal(other.tables[name], result.tables[name], rtol=1e-6)
    assert other.summary["concordance"]["test"] == pytest.approx(result.summary["concordance"]["test"])


def test_a_marker_adds_what_it_knows(result):
    lines = result.tables["added_value"].drop_duplicates("measure").set_index("measure")
    assert lines.loc["likelihood_ratio", "p_value"] < 1e-9
    assert (lines.loc[["concordance", "scaled_brier"], "gain_low"] > 0).all()
    assert lines.loc["concordance", "with"] == pytest.approx(result.summary["concordance"]["test"], abs=0.005)


def test_the_page_has_the_score_that_decided(result):
    choice = result.summary["choice"]
    assert (choice["coefficients"], choice["inputs"]) == (4, [4, 4])
    assert any(f"is {choice['formula']:.4f} against {choice['net']:.4f}" in each for each in result.findings)


def test_the_nets_that_a_split_compares_have_not_seen_its_validation_rows(table):
    split = np.resize(["train", "train", "validation", "test"], len(table))
    other = table.assign(time=table["time"].where(split != "validation", table["time"].to_numpy()[::-1]))
    runtime, risks = Runtime(1, quiet=True), []
    for own in (table, other):
        settings = ExplainSettings(own.assign(split=split), split="split", **QUICK)
        fitted = train_nets(read_cohort(settings, runtime), settings, runtime)[0]
        risks.append((fitted.trial().log_risk, fitted.predictions.log_risk))
    assert np.array_equal(risks[0][0], risks[1][0])
    assert not np.allclose(risks[0][1], risks[1][1])


def test_a_formula_whose_sample_the_training_rows_fill_never_sees_the_validation_rows(table, monkeypatch):
    split, runtime = np.resize(["train", "train", "validation", "test"], len(table)), Runtime(1, quiet=True)
    settings = ExplainSettings(table.assign(split=split), split="split", **QUICK)
    cohort = read_cohort(settings, runtime)
    for most, roles in ((200, {"train"}), (201, {"train", "validation"})):
        monkeypatch.setattr(ladder, "TAUGHT_ROWS", most)
        taught = ladder.make_ladder(cohort, read_plan(cohort, settings), runtime).final.taught
        assert (len(taught), set(split[taught])) == (most, roles)


def judged(rng, rows=1_500):
    x, everyone = rng.normal(size=rows), np.arange(rows)
    outcome = Outcome.of(rng.exponential(np.exp(-x)), np.ones(rows, bool))

    def model(risk):
        return Predictions(log_risk=risk, curves=cox_curves(risk, baselines(risk, outcome, 1), None))

    return x, Judge(outcome, everyone, everyone, np.zeros(rows, int), 0), model


PLAIN = {"averaging": 0.0, "coefficients": 10, "inputs": (10, 12), "is_validation": False}


def test_the_choice_is_by_a_proper_score(rng):
    """Compressed risks order the rows just as well as true ones."""
    x, judge, model = judged(rng)
    assert choose(judge, model(x), model(0.4 * x), **PLAIN)["model"] == "net"
    assert choose(judge, model(0.4 * x), model(x), **PLAIN | {"coefficients": 200})["model"] == "formula"


@pytest.mark.parametrize(
    ("errors", "changes", "said"),
    [
        (0.5, {}, "Use the formula, F. It is about as good"),
        (-1.5, {}, "Use the formula, F. It is better"),
        (1.5, {}, "Use the net."),
        (1.5, {"is_validation": True}, "Use the formula"),
        (0.5, {"coefficients": 61}, "has 61 coefficients"),
        (0.5, {"inputs": (22, 263)}, "keeps only 22 of 263 inputs"),
        (-0.5, {"inputs": (22, 263)}, "Use the formula"),
    ],
)
def test_only_a_short_formula_of_most_inputs_may_be_behind(rng, errors, changes, said):
    x, judge, model = judged(rng, 300)
    net, formula = (model(x + rng.normal(0, 0.3, len(x))) for _ in range(2))
    first = choose(judge, net, formula, **PLAIN | changes)
    ahead = {"averaging": errors * first["error"] - first["lead"]}
    assert said in choice_sentence(choose(judge, net, formula, **PLAIN | changes | ahead), "F")


def test_the_error_allows_for_folds_that_share_their_training_rows(rng):
    x, judge, model = judged(rng, 300)
    folds, split = (choose(judge, model(x), model(x / 2), **PLAIN | {"is_validation": each}) for each in (False, True))
    assert folds["error"] == pytest.approx(np.sqrt(2) * split["error"])
    assert ["doubled" in choice_method(each) for each in (folds, split)] == [True, False]


def test_the_ambiguity_is_what_averaging_gains(rng):
    x, judge, model = judged(rng)
    members = [model(x + rng.normal(0, 0.5, len(x))) for _ in range(5)]
    alone = np.mean([mean_brier(judge, each.curves).value for each in members])
    together = mean_brier(judge, pool_predictions(members, None).curves).value
    assert ambiguity(judge, members) == pytest.approx(alone - together, rel=1e-6)
    assert ambiguity(judge, members[:1]) == 0
