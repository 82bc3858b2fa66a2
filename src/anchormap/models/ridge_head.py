"""A Cox head on a frozen embedding, and folds that hold out whole levels of a nuisance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Indices, Mask, Matrix, chunks
from anchormap.messages import InputError
from anchormap.models.brought import Brought
from anchormap.models.model import FittedModel, Outputs, Patients, Request, with_predictions
from anchormap.models.predictions import IncidenceCurves, Predictions, cox_curves
from anchormap.models.resampling import draw_folds
from anchormap.survival.cox import baselines, efron
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import Ridge, fit_ridge

INNER_FOLDS = 5
# Of an even share of the events. Only a fold's own rows are compared, so none may have few.
LEAST_SHARE = 0.5
# A row that lies twice as far out as all but 1% of the training rows is no longer one of their tail.
FAR, TAIL = 2.0, 0.99


def level_folds(most: int, level: Indices, unit: Indices, event: Mask) -> Indices | None:
    """Up to so many folds of whole levels, as even in events as can be; None if even two would be lopsided.

    The rows of a `unit`, such as a person, stay together too, and so join their levels into one.
    """
    links = sparse.coo_array((np.ones(len(level)), (level, unit))).tocsr()
    group = connected_components(links @ links.T)[1][level]
    # The rows only break ties, and spread the levels that have no events.
    weight = np.bincount(group, event + 1 / (2 * len(event)))
    for folds in range(most, 1, -1):
        loads, fold = np.zeros(folds), np.zeros(len(weight), int)
        for at in np.argsort(-weight, kind="stable"):
            fold[at] = loads.argmin()
            loads[fold[at]] += weight[at]
        if loads.min() >= max(LEAST_SHARE * loads.mean(), 2):
            return fold[group]
    return None


def _distance(ridge: Ridge, x: Matrix) -> Matrix:
    """Each row's from the centre, in standardised columns."""
    parts = chunks(len(x), width=x.shape[1])
    return np.concatenate([np.linalg.norm((x[part] - ridge.center) / ridge.scale, axis=1) for part in parts])


@dataclass(frozen=True)
class RidgeHead(FittedModel):
    """The `ridge` and `hazards` of the event and, under competing risks, of the other causes.

    The `source` reads embeddings, and one beyond the `reach` is unlike those that were learned from.
    """

    source: Brought
    ridge: Ridge
    hazards: tuple[Steps, ...]
    reach: float
    other_ridge: Ridge | None = None
    other_hazards: tuple[Steps, ...] = ()

    codings = ()
    takes = frozenset({"embedding", "model"})

    @property
    def way_to_predictions(self) -> str:  # type: ignore[override]
        if self.source.is_of_fold:
            return self.source.way_to_predictions
        return "The head needs these rows' embedding: give their table, and --embedding."

    @property
    def can_say_why(self) -> bool:
        return not self.source.is_of_fold

    def read(self, request: Request) -> Patients:
        return self.source.read(request)

    def predict(self, patients: Patients) -> Predictions:
        """It has nothing to say of rows that are only features."""
        if patients.answers is None:
            return Predictions()
        embedding, stratum = patients.answers.embedding, patients.stratum
        curves = cox_curves(log_risk := self.ridge.log_risk(embedding), self.hazards, stratum)
        if curves and self.other_ridge:
            others = cox_curves(self.other_ridge.log_risk(embedding), self.other_hazards, stratum)
            curves = others and IncidenceCurves(curves, others)
        return Predictions(log_risk=log_risk, curves=curves)

    def outputs(self, patients: Patients) -> Outputs:
        return with_predictions(self.source.outputs(patients), self.predict(patients))

    def remarks(self, patients: Patients) -> Iterator[tuple[str, Mask]]:
        if patients.answers is not None:
            is_far = _distance(self.ridge, patients.answers.embedding) > self.reach
            yield "the embedding lies far beyond those that the head learned from", is_far

    def is_exact(self, patients: Patients) -> bool:
        if patients.answers is None or np.isnan(patients.answers.embedding).any():
            raise InputError(self.way_to_predictions)
        return True


def fit_head(
    source: Brought, embedding: Matrix, outcome: Outcome, rows: Indices, *, unit: Indices, level: Indices | None
) -> RidgeHead:
    """From these `rows` alone. The penalty is chosen in folds that keep each `unit` whole, and each `level` if they
    can: otherwise it would be chosen for telling the levels apart."""
    own, unit = outcome.take(rows), np.unique(unit[rows], return_inverse=True)[1]

    def of_cause(cause: Outcome) -> tuple[Ridge, tuple[Steps, ...]]:
        event = cause.event[rows]
        fold = None if level is None else level_folds(INNER_FOLDS, level[rows], unit, event)
        fold = draw_folds(INNER_FOLDS, person=unit, stratum=event, seed=0) if fold is None else fold
        ridge = fit_ridge(embedding, cause, rows, fold)
        return ridge, baselines(ridge.log_risk(embedding)[rows], cause.take(rows), outcome.strata, efron)

    ridge, hazards = of_cause(outcome)
    others = of_cause(outcome.other_causes) if own.competing.any() else (None, ())
    return RidgeHead(source, ridge, hazards, FAR * float(np.quantile(_distance(ridge, embedding)[rows], TAIL)), *others)
