"""Any curves as log hazard ratios for each period of follow-up, apart from their baseline."""

from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, thinned
from anchormap.models.predictions import (
    ConditionalCurves,
    CoxCurves,
    Curves,
    IncidenceCurves,
    PeriodCurves,
    PooledCurves,
)
from anchormap.survival.periods import PERIODS

# A forest's curve may be flat over a whole period, and a hazard of 0 has no logarithm.
LEAST_HAZARD = 1e-4


@dataclass(frozen=True)
class Ratios:
    """`log_risks` is (rows, periods), for the periods that the `cuts` part. Each period has its own arbitrary zero."""

    log_risks: Matrix
    cuts: Vector


def of_cause(curves: Curves | None, *, others: bool = False) -> Curves | None:
    """The cause-specific curves of the event or, if there are any, of the other causes."""
    if isinstance(curves, IncidenceCurves):
        return curves.others if others else curves.own
    if isinstance(curves, ConditionalCurves):
        return of_cause(curves.curves, others=others)
    if isinstance(curves, PooledCurves):
        parts = tuple(own for part in curves.parts if (own := of_cause(part, others=others)))
        return replace(curves, parts=parts) if parts else None
    return None if others else curves


def stated_ratios(curves: Curves | None) -> Ratios | None:
    """Those that the curves were made of, if any. Strata share theirs, and several models give their mean."""
    if isinstance(curves, CoxCurves):
        return Ratios(curves.log_risk[:, None], np.empty(0))
    if isinstance(curves, PeriodCurves):
        return Ratios(curves.log_risks, curves.cuts)
    if not isinstance(curves, PooledCurves):
        return None
    models = curves.parts if curves.fold is None else curves.parts[:1]
    if not (parts := list(filter(None, map(stated_ratios, models)))):
        return None
    cuts = np.unique(np.concatenate([part.cuts for part in parts]))
    log_risks = [part.log_risks[:, part.cuts.searchsorted(np.r_[cuts, np.inf])] for part in parts]
    return Ratios(np.mean(log_risks, axis=0), cuts)


def period_ends(curves: Curves, rows: Indices, last: float) -> Vector:
    """Times of the curves that share the rows' predicted events equally, until the `last` time of follow-up."""
    times = thinned(curves.times[: curves.times.searchsorted(last) + 1], 200)
    risk = 1 - curves.survival(thinned(rows, 1_000), times).mean(axis=0)
    return np.unique(times[risk.searchsorted(risk[-1] * np.arange(1, PERIODS + 1) / PERIODS - 1e-12)])


def period_hazards(curves: Curves, rows: Indices, times: Vector) -> Matrix:
    """The hazard that each row gathers between one time and the next."""
    return np.maximum(-np.diff(np.log(np.maximum(curves.survival(rows, times), 1e-30))), LEAST_HAZARD)
