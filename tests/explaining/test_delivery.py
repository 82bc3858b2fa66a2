"""One model, fitted to every row, which the page judges and later commands use."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.evaluation.judge import Judge, is_clearly_better
from anchormap.models.predictions import Predictions, cox_curves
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


def test_a_model_is_clearly_better_only_by_a_proper_score(rng):
    """Compressed risks order the rows just as well as true ones."""
    x = rng.normal(size=1_500)
    outcome = Outcome.of(rng.exponential(np.exp(-x)), np.ones(1_500, bool))
    judge = Judge(outcome, np.arange(1_500), np.arange(1_500), np.zeros(1_500, int), 0)
    true, compressed, nearly = (
        Predictions(log_risk=risk, curves=cox_curves(risk, baselines(risk, outcome, 1), None))
        for risk in (x, 0.4 * x, x + rng.normal(0, 0.02, 1_500))
    )
    assert is_clearly_better(judge, true, compressed)
    assert not any(is_clearly_better(judge, *pair) for pair in ((compressed, true), (true, nearly), (nearly, true)))
