"""A set of rows' predicted curve, made so that it can be set beside their observed one."""

from bisect import bisect_left

import numpy as np

from anchormap.arrays import Indices, Vector, chunks
from anchormap.models.predictions import Curves
from anchormap.survival.curves import HALF, Steps
from anchormap.survival.outcome import Outcome

STEPS = 100


def _among_those_at_risk(curves: Curves, rows: Indices, times: Vector, outcome: Outcome) -> Vector:
    """Rows that enter late have survived until then, so their mean curve is not that of a cohort followed from
    the origin. Kaplan-Meier follows the mean hazard of those at risk, and so does this (Ederer and Heise 1959)."""
    assert outcome.entry is not None
    origin = max(outcome.origin, 0)
    knots = np.unique(np.r_[np.linspace(origin, max(times.max(), origin), STEPS), times[times > origin]])
    hazard, exposure = np.zeros((2, len(knots) - 1))
    for own in (rows[part] for part in chunks(len(rows), width=4 * len(knots))):
        overlap = np.minimum(outcome.time[own, None], knots[1:]) - np.maximum(outcome.entry[own, None], knots[:-1])
        # Where nobody is at risk, all the rows count alike.
        shares = outcome.weights[own, None] * np.nan_to_num(np.maximum(overlap / np.diff(knots), 0)) + 1e-9
        hazard -= (shares * np.diff(np.log(np.maximum(curves.survival(own, knots), 1e-300)))).sum(axis=0)
        exposure += shares.sum(axis=0)
    return Steps(knots[1:], np.exp(-np.cumsum(hazard / exposure))).at(times)


def mean_curve(curves: Curves, rows: Indices, times: Vector, outcome: Outcome) -> Vector:
    """The rows' mean predicted survival at each time (Chen 2023, eq. 9), by their weights. No rows give NaN."""
    weights = np.ones(len(rows)) if outcome.weight is None else outcome.weight[rows]
    if not weights.any():
        return np.full(len(times), np.nan)
    if outcome.entry is not None and not outcome.competing.any():
        return _among_those_at_risk(curves, rows, times, outcome)
    parts = [weights[part] @ curves.survival(rows[part], times) for part in chunks(len(rows), width=len(times))]
    return np.sum(parts, axis=0) / weights.sum()


def median_time(curves: Curves, rows: Indices, outcome: Outcome) -> float:
    """The first time at which the rows' mean curve is at most 1/2 (App. G); infinity if it never is."""
    times = curves.times
    first = bisect_left(times, True, key=lambda time: mean_curve(curves, rows, np.array([time]), outcome)[0] <= HALF)
    return float(times[first]) if first < len(times) else np.inf
