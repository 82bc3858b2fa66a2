import numpy as np
import pandas as pd
import pytest

import anchormap as am
from benchmarks.simulated import HORIZON, simulate_design
from tests.support import codes, explain_ready, message, save_undrawn

ALL = ("entry", "weights", "strata", "competing")
OUTCOME = {"time": "time", "event": "event", "event_value": 1, "features": "x*", "search": "quick", "quiet": True}


def risks(result, table):
    return result.apply(table, horizon=HORIZON).filter(like="risk_").iloc[:, 0].to_numpy()


@pytest.fixture(scope="module")
def designed():
    table = simulate_design(12_000, ALL)
    return am.explain(table, **OUTCOME, folds=1, clusters=2, concept="high: x0 > 0", **{name: name for name in ALL[:3]})


def test_all_designs_together_predict_the_true_risk_also_after_saving(designed, tmp_path):
    fresh = simulate_design(500, ALL[2:], seed=1)
    page = save_undrawn(designed, tmp_path).read_text(encoding="utf-8")
    assert np.abs(risks(am.load(tmp_path), fresh) - fresh["truth"]).mean() < 0.05
    assert "still free of the event at time" in page
    assert "brier" not in designed.summary
    assert "no accepted" in message(designed, "design")
    assert "not reached" not in " ".join(designed.findings)


@pytest.mark.parametrize("design", ["entry", "weights", "competing"])
def test_true_risks_are_found_well_calibrated(design):
    flags = {} if design == "competing" else {design: design}
    result = am.explain(simulate_design(2_500, [design]), **OUTCOME, folds=2, clusters=2, **flags)
    low, high = result.tables["performance"].query("measure == 'observed_expected'")[["low", "high"]].to_numpy().T
    assert low.max() < 1.05
    assert high.min() > 0.95
    assert result.tables["calibration"]["observed"].corr(result.tables["calibration"]["predicted"]) > 0.8
    assert "miscalibrated" not in codes(result)


def test_entry_at_zero_and_one_stratum_change_nothing(embedded, ready):
    idle = explain_ready(embedded.assign(began=0, site="a"), clusters=2, entry="began", strata="site")
    pd.testing.assert_frame_equal(ready.anchors, idle.anchors)


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("entry", 1e6, "at or after 'time'"),
        ("entry", None, "missing"),
        ("weights", -1, "negative"),
        ("weights", None, "missing"),
        ("strata", None, "empty"),
    ],
)
def test_bad_design_columns_name_their_rows(embedded, flag, value, said):
    table = embedded.assign(column=embedded["time"].div(2).mask(embedded.index == 6, value))
    with pytest.raises(am.InputError, match=f"{said}.* in row 7"):
        explain_ready(table, **{flag: "column"})


def test_deephit_takes_no_design(cohort):
    with pytest.raises(am.InputError, match="DeepHit"):
        am.explain(cohort, time="time", event="event", weights="age", net="deephit")


def test_entry_times_and_start_stop_rows_are_known_by_shape(embedded):
    table = embedded.assign(v1=embedded["time"] * np.random.default_rng(0).random(600))
    with pytest.raises(am.InputError, match=r"'v1' never passes.*--entry.*--vouch"):
        explain_ready(table, clusters=2)
    assert "late_entry" not in codes(explain_ready(table, clusters=2, vouch="v1"))
    halves = pd.concat([table.assign(time=table["v1"], v1=0, event=0), table], ignore_index=True)
    for options in ({}, {"id": None}):
        with pytest.raises(am.InputError, match="start-stop rows: 'v1'"):
            explain_ready(halves.sample(frac=1, random_state=0), **options)


def test_matched_sets_stay_whole_and_have_no_baseline():
    table = simulate_design(900).assign(pair=np.arange(900) // 3)
    result = am.explain(table, **OUTCOME, strata="pair", folds=1, clusters=2)
    assert result.rows.groupby(table["pair"])["split"].nunique().max() == 1
    assert result.summary["concordance"]["test"] > 0.6
    assert "no baseline" in message(result, "design")
