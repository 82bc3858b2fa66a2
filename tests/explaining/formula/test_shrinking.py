"""Formulas that learn from few events hold their calibration slope in new rows."""

from dataclasses import replace

import numpy as np
import pytest

from anchormap.explaining.formula.plan import Plan
from anchormap.explaining.formula.selection import prepared, regress
from anchormap.explaining.formula.shrinking import LEAST_SLOPE, held_out_slope, wide_line
from anchormap.models.model import Patients
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

TAUGHT = np.arange(100)


def followed(log_risk, rng):
    death, lost = rng.exponential(np.exp(-log_risk)), rng.exponential(size=len(log_risk))
    return Outcome.of(np.minimum(death, lost), death <= lost)


def columns_of(x):
    return [Column(f"x{at}", f"x{at}", each) for at, each in enumerate(x.T)]


def slope_in_new_rows(model, columns, outcome):
    new = np.arange(len(TAUGHT), len(outcome))
    log_risk = model.predict(Patients(len(outcome), {column.name: column for column in columns})).log_risk
    return fit_cox(log_risk[new, None], outcome.take(new)).beta[0]


@pytest.mark.parametrize("truth", [0.5, 1.5])
def test_the_slope_is_that_of_the_truth_on_a_risk(rng, truth):
    x = rng.normal(size=4_000)
    assert held_out_slope(lambda rows: x, followed(truth * x, rng)) == pytest.approx(truth, abs=0.08)


def test_a_person_never_teaches_the_model_that_judges_them(rng):
    person, taught = np.arange(200).repeat(3), []
    outcome = replace(followed(np.zeros(200), rng).take(person), person=person)
    held_out_slope(lambda rows: taught.append(rows) or np.zeros(600), outcome)
    assert all(set(np.bincount(person[rows])) == {0, 3} for rows in taught)
    assert set(np.bincount(np.concatenate(taught))) == {len(taught) - 1}


def test_a_risk_that_is_the_wrong_way_round_is_neither_reversed_nor_erased(rng):
    x = rng.normal(size=500)
    assert held_out_slope(lambda rows: x, followed(-x, rng)) == LEAST_SLOPE > 0


def test_a_slope_makes_no_effect_look_surer(rng):
    x = rng.normal(size=(100, 2))
    sample, catalogue = prepared(columns_of(x), followed(x[:, 0], rng), TAUGHT, 0)
    fitted, scaled = (sample.formula(catalogue.straight(), np.ones(2), slope=each) for each in (1, np.array([0.5, 2])))
    assert scaled.coefficients == pytest.approx(fitted.coefficients * [0.5, 2])
    assert scaled.covariance.diagonal() == pytest.approx(fitted.covariance.diagonal() * [1, 4])


@pytest.mark.parametrize(("width", "is_history"), [(15, False), (40, True)])
def test_with_fifty_events_the_slope_holds(rng, width, is_history):
    """Of a history, 30 last values compete for the formula's places."""
    slopes = []
    for _ in range(11):
        x = rng.normal(size=(1_100, width))
        columns, outcome = columns_of(x), followed(x[:, :3] @ [0.7, -0.6, 0.5], rng)
        if is_history:
            columns = [
                replace(c, name=f"last {c.name}" if at < 30 else c.name, measure=c.name) for at, c in enumerate(columns)
            ]
        slopes.append(slope_in_new_rows(regress(columns, outcome, TAUGHT, Plan(discovers=False), 0), columns, outcome))
    assert 0.85 < np.median(slopes) < 1.2


def test_a_wide_line_that_its_ridge_flattens_is_restored(rng):
    cause = rng.normal(size=1_100)
    columns, outcome = columns_of(cause[:, None] + 4 * rng.normal(size=(1_100, 2_000))), followed(cause, rng)
    flat, restored = (
        slope_in_new_rows(wide_line(columns, outcome, TAUGHT, is_calibrated=each), columns, outcome)
        for each in (False, True)
    )
    assert flat > 3
    assert 0.7 < restored < 1.6
