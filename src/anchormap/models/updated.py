"""Any model, recalibrated for a new site: new baseline hazards, and one slope for all its log hazard ratios."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, thinned
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.model import FittedModel, Patients, Request
from anchormap.models.predictions import (
    ConditionalCurves,
    CoxCurves,
    Curves,
    IncidenceCurves,
    PeriodCurves,
    PooledCurves,
    Predictions,
    log_risk_of,
)
from anchormap.survival.cox import Efron, efron, fit_cox
from anchormap.survival.curves import Steps
from anchormap.survival.horizons import PERIODS, episodes
from anchormap.survival.outcome import Outcome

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


# Slopes at new sites mostly lie between 0.4 and 1.6, which is this standard deviation about 1.
SLOPE_SPREAD = 0.3
# With fewer events, a slope's standard error is itself too unsure to shrink by.
SLOPE_EVENTS = 30
# A stratum with fewer takes the whole cohort's baseline: its own would be a few steps, or no risk at all.
STRATUM_EVENTS = 10


@dataclass(frozen=True)
class Recalibration:
    """One cause's `slope`, and its `baselines` by stratum. The slope is the `estimate`, shrunk, or 1 if there is none.
    Curves that state no hazard ratios are read in the periods with these `ends`."""

    slope: float
    estimate: tuple[float, float, float] | None
    baselines: tuple[Steps, ...]
    ends: Vector | None

    def curves(self, ratios: Ratios, stratum: Indices | None) -> Curves:
        log_risks = self.slope * ratios.log_risks
        parts = tuple(PeriodCurves(log_risks, ratios.cuts, each) for each in self.baselines)
        return parts[0] if stratum is None else PooledCurves(parts, stratum)


def _ratios(found: Predictions, size: int, ends: Vector | None, *, others: bool) -> Ratios:
    """With `ends`, those that curves of any shape have on average in these periods. Other causes that the model
    doesn't predict have one hazard for all."""
    curves = of_cause(found.curves, others=others)
    if ends is not None and curves is not None:
        return Ratios(np.log(period_hazards(curves, np.arange(size), np.r_[-1, ends])), ends[:-1])
    log_risk = np.zeros(size) if others else found.log_risk
    if log_risk is None:
        raise InputError("The update was made from your model's log risk. Give these rows' with --log-risk.")
    return stated_ratios(curves) or Ratios(log_risk[:, None], np.empty(0))


def _recalibrate(found: Predictions, outcome: Outcome, rows: Indices, *, others: bool) -> Recalibration:
    curves, own = of_cause(found.curves, others=others), (outcome.other_causes if others else outcome).take(rows)
    is_stated = stated_ratios(curves) is not None and (others or found.log_risk is not None)
    ends = None if curves is None or is_stated else period_ends(curves, rows, own.time.max())
    ratios = _ratios(found, len(outcome), ends, others=others)
    whose, period, spells = episodes(own, ratios.cuts)
    log_risk, slope, estimate = ratios.log_risks[rows[whose], period], 1.0, None
    if own.events >= SLOPE_EVENTS and np.ptp(ratios.log_risks[rows], axis=0).max() > 1e-9:
        fit = fit_cox(log_risk[:, None], spells, ties=Efron)
        if fit.is_finite and (variance := fit.covariance.item()) > 0:
            trust, estimate = SLOPE_SPREAD**2 / (SLOPE_SPREAD**2 + variance), fit.contrast(np.ones(1))
            # A model that is upside down here is flattened, and never turned over.
            slope = max(1 + trust * (estimate[0] - 1), 0.0)
    pooled = efron(slope * log_risk, spells)
    strata = [] if outcome.stratum is None else [spells.stratum == at for at in range(outcome.strata)]
    baselines = tuple(
        efron(slope * log_risk[each], spells.take(each)) if spells.take(each).events >= STRATUM_EVENTS else pooled
        for each in strata
    )
    return Recalibration(slope, estimate, baselines or (pooled,), ends)


@dataclass(frozen=True)
class Update:
    """What was learned from a `table`, for the event and for any `other` causes."""

    table: str
    own: Recalibration
    other: Recalibration | None

    def of(self, found: Predictions, size: int, stratum: Indices | None) -> Predictions:
        if (log_risk := log_risk_of(found, np.arange(size))) is None:
            return found
        if self.own.ends is not None and found.curves is None:
            return Predictions(log_risk=self.own.slope * log_risk)
        curves = self.own.curves(_ratios(found, size, self.own.ends, others=False), stratum)
        if self.other is not None:
            others = self.other.curves(_ratios(found, size, self.other.ends, others=True), stratum)
            curves = IncidenceCurves(curves, others)
        return Predictions(log_risk=self.own.slope * log_risk, curves=curves)


def learn_update(table: str, found: Predictions, outcome: Outcome, rows: Indices) -> Update:
    """From some of the rows, whose predictions were `found` by `without_strata`."""
    other = _recalibrate(found, outcome, rows, others=True) if outcome.competing[rows].any() else None
    return Update(table, _recalibrate(found, outcome, rows, others=False), other)


def without_strata(model: FittedModel, patients: Patients) -> Predictions:
    """Its predictions as if all rows were of its first stratum. That leaves their hazard ratios as they are."""
    return model.predict(replace(patients, stratum=np.zeros(patients.size, int)))


class Updated(FittedModel):
    """A model with an update. It reads and is explained as the model is, and its strata are the update's."""

    def __init__(self, model: FittedModel, update: Update) -> None:
        self.model, self.update, self.codings = model, update, model.codings
        self.stand_in_frame, self.way_to_predictions = model.stand_in_frame, model.way_to_predictions

    @property
    def can_say_why(self) -> bool:
        return self.model.can_say_why

    def predict(self, patients: Patients) -> Predictions:
        return self.update.of(without_strata(self.model, patients), patients.size, patients.stratum)

    def read(self, request: Request) -> Patients:
        return self.model.read(request)

    def players(self, patients: Patients) -> list[str]:
        return self.model.players(patients)

    def traits(self, patients: Patients) -> Matrix:
        return self.model.traits(replace(patients, stratum=np.zeros(patients.size, int)))

    def is_exact(self, patients: Patients) -> bool:
        return self.model.is_exact(patients)

    def altered(self, patients: Patients, table: Table, changes: Mapping[str, str]) -> tuple[Patients, Table]:
        return self.model.altered(patients, table, changes)
