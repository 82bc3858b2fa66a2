"""A cohort that can't judge a model, or can only in part."""

import numpy as np
import pytest
from lifelines.utils import concordance_index

import anchormap as am
from benchmarks.simulated import simulate_design
from tests.support import codes, explain_ready, message, save_undrawn, with_embedding

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
QUICK = {"time": "time", "event": "event", "search": "quick", "ensemble": 2, "clusters": 2, "quiet": True}


@pytest.fixture(scope="module")
def other():
    return am.datasets.simulate_cohort(600, seed=7)


@pytest.mark.parametrize("factor", [30.4375, 1 / 12])
def test_another_unit_of_time_is_asked_about(trained, other, factor):
    table = other.assign(time=factor * other["time"])
    with pytest.raises(am.InputError, match="give --same-units"):
        trained.validate(table)
    assert "miscalibrated" in codes(trained.validate(table, same_units=True))


def test_a_sicker_cohort_or_a_shorter_follow_up_is_no_other_unit(trained, other):
    short = other.assign(time=other["time"].clip(upper=6), event=other["event"] * (other["time"] <= 6))
    assert "miscalibrated" not in codes(trained.validate(short))
    sicker = other.assign(time=other["time"] / np.where(other["event"], 5, 1))
    assert "miscalibrated" in codes(trained.validate(sicker))


def test_a_fault_of_calibration_at_any_horizon_is_warned_of(trained, other):
    early = other.assign(time=other["time"].mask((other["event"] == 1) & (other["time"] < 30), other["time"] / 6))
    found = trained.validate(early, horizon=[36, 6])
    assert "by time 6 the observed risk" in message(found, "miscalibrated")
    assert found.performance.query("measure == 'calibration_slope'")["value"].nunique() == 2


def test_the_fitting_rows_under_new_ids_bear_nothing_out(cohort, embedded, tmp_path, ready):
    small = cohort.head(300)
    folded = am.explain(small, folds=2, **QUICK)
    for found in (folded.validate(small[::-1]), ready.validate(embedded.assign(id=np.arange(600)), formula=True)):
        assert "not_new" in codes(found)
        assert "performance" not in found.tables
        assert "holds" not in set(found.anchors["verdict"])
    assert "trained the model" in save_undrawn(found, tmp_path).read_text(encoding="utf-8")


def test_new_patients_who_equal_old_ones_by_chance_are_new():
    def coarse(seed):
        table = with_embedding(am.datasets.simulate_cohort(600, seed=seed))
        return table.filter(regex="emb_|log_risk|^id|sex|cancer|event").assign(
            age=table["age"].round(), time=np.ceil(table["time"] / 6)
        )

    found = explain_ready(coarse(1), clusters=2).validate(coarse(2), formula=True)
    assert "not_new" not in codes(found)
    assert found.summary["rows"] == 600


def test_a_new_centre_and_a_missing_cause_get_what_needs_no_baseline():
    table = simulate_design(700, ["strata", "competing"]).drop(columns="truth")
    result = am.explain(table, event_value=1, strata="strata", folds=2, **QUICK)
    new = simulate_design(500, ["strata", "competing"], seed=1).drop(columns="truth")
    with pytest.warns(UserWarning, match="have no risks"):
        placed = result.apply(new.assign(strata=new["strata"].mask(new.index < 9, 99)))
    assert list(placed.filter(like="risk_").isna().all(axis=1)) == list(new.index < 9)
    expected = concordance_index(new["time"], -placed["log_risk"], new["event"] == 1)
    for found in (result.validate(new.assign(strata=99)), result.validate(new.drop(columns="strata"), strata="")):
        assert set(found.performance["measure"]) == {"concordance", "uno_concordance", "auc", "calibration_slope"}
        assert found.performance["value"][0] == pytest.approx(expected)
    found = result.validate(new.assign(event=new["event"].replace(2, 0)))
    assert "records none" in message(found, "competing_risks")
    assert not {"brier", "observed_expected"} & set(found.performance["measure"])
    assert "observed_expected" in set(result.validate(new).performance["measure"])
