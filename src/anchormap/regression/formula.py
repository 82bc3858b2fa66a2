"""A Cox model that is a sum of pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from anchormap.arrays import Matrix, Vector, chunks
from anchormap.models.description import Description, Hazard, Input, Plain, gap_factor, level_factor, number_factor
from anchormap.models.model import MOST_PLAYERS, Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import IncidenceCurves, Predictions, cox_curves
from anchormap.models.weights import Net
from anchormap.regression.pieces import GAP, Factor, Piece, by_periods, feature_values, piece_values, with_fills
from anchormap.survival.curves import Steps
from anchormap.survival.estimates import Z
from anchormap.tables.encoding import Coding
from anchormap.tables.filler import Filler


@dataclass(frozen=True)
class Formula(Model):
    """The log risk is the sum of each piece times its coefficient, and is 0 for the typical row.

    `baselines` has one for each stratum, and `competing` is the like model of the other causes. Where pieces hold in
    one period only, the `cuts` part the periods, and the one log risk is their mean by the `weights`. A very wide
    formula has no `covariance`.

    One that `holds_first` fills gaps from numbers that are held at their bounds. Otherwise a number that no longer
    counts itself would go on moving the fills, and with them the risk, either way.
    """

    codings: tuple[Coding, ...]
    pieces: tuple[Piece, ...]
    coefficients: Vector
    covariance: Matrix | None
    baselines: tuple[Steps, ...] = ()
    competing: "Formula | None" = None
    filler: Filler | None = None
    cuts: Vector | None = None
    weights: Vector = field(default_factory=lambda: np.ones(1))
    holds_first: bool = False

    @cached_property
    def by_period(self) -> tuple[tuple[Piece, ...], Matrix]:
        """The pieces without their periods, and their coefficients as (pieces, periods)."""
        pieces, coefficients = by_periods(self.pieces, self.coefficients, len(self.weights))
        return pieces, coefficients.T

    @cached_property
    def _ends(self) -> Matrix:
        """The furthest that any piece follows each feature, as (2, features)."""
        ends = np.full((2, len(self.codings)), np.nan)
        for factor in (factor for piece in self.pieces for factor in piece if factor.level is None):
            low, high = ends[:, factor.feature]
            ends[:, factor.feature] = np.fmin(low, factor.low), np.fmax(high, factor.high)
        return np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)

    def bounds(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.codings, *self._ends.tolist(), strict=True)
        return {coding.name: (low, high) for coding, low, high in ends if np.isfinite(low)}

    def _piece_values(self, values: Matrix) -> Matrix:
        values = values[:, : len(self.codings)]
        values = np.clip(values, *self._ends) if self.holds_first else values
        return piece_values(
            self.by_period[0], with_fills(values, None if self.filler is None else self.filler.expected(values))
        )

    def log_risks(self, values: Matrix) -> Matrix:
        """As (rows, periods)."""
        parts = chunks(len(values), width=len(self.pieces))
        return np.concatenate([self._piece_values(values[part]) @ self.by_period[1] for part in parts])

    def predict(self, patients: Patients) -> Predictions:
        log_risks = self.log_risks(patients.matrix(self.codings, feature_values))
        log_risk = log_risks @ self.weights
        curves = cox_curves(log_risk if self.cuts is None else log_risks, self.baselines, patients.stratum, self.cuts)
        if curves is not None and self.competing is not None:
            others = self.competing.predict(patients).curves
            curves = others and IncidenceCurves(curves, others)
        return Predictions(log_risk=log_risk, curves=curves)

    def players(self, patients: Patients) -> list[str]:
        """Of very many features, those with the largest parts."""
        names = super().players(patients)
        if len(names) <= MOST_PLAYERS:
            return names
        sizes = np.abs(self.parts(patients.matrix(self.codings, feature_values))).mean(axis=0)
        return [names[at] for at in np.argsort(-sizes, kind="stable")[:MOST_PLAYERS].tolist()]

    def traits(self, patients: Patients) -> Matrix:
        return self._piece_values(patients.matrix(self.codings, feature_values))[:, :MOST_PLAYERS]

    def _input(self, at: int, factors: Sequence[Factor]) -> Input:
        """The typical level is one that has no piece."""
        coding, used = self.codings[at], {factor.level for factor in factors}
        if coding.levels is not None:
            plain = [level for place, level in enumerate(coding.levels) if place not in used]
            return Input(coding, next(iter(plain or coding.levels), ""))
        if not (own := [factor for factor in factors if factor.level is None]):
            return Input(coding, coding.median)
        return Input(coding, own[0].fill, *self._ends[:, at].tolist())

    def _plain(self, factor: Factor) -> Plain:
        coding = self.codings[factor.feature]
        if factor.level is None:
            plain = number_factor(coding, low=factor.low, high=factor.high, base=factor.base, fill=factor.fill)
            return plain | {"first": self.holds_first}
        return gap_factor(coding) if factor.level == GAP else level_factor(coding, factor.level)

    def description(self) -> Description:
        pieces, coefficients = self.by_period
        factors: dict[int, list[Factor]] = {}
        for factor in (factor for piece in pieces for factor in piece):
            factors.setdefault(factor.feature, []).append(factor)
        inputs, head = [self._input(*each) for each in factors.items()], np.pad(coefficients.T, ((0, 0), (0, 1)))
        terms = [(1.0, list(map(self._plain, piece))) for piece in pieces]
        own = Hazard(inputs, self.filler, terms, [Net((), head, "")], self.baselines, self.cuts, self.weights)
        return [[own, *(self.competing.description()[0] if self.competing else [])]]

    def ratios(self, rows: Matrix, against: Matrix) -> Matrix:
        """The hazard ratio of each row against another, as (rows, 3) with its 95% interval."""
        steps = piece_values(self.pieces, rows) - piece_values(self.pieces, against)
        errors = np.sqrt(np.maximum(((steps @ self.covariance) * steps).sum(axis=1), 0))
        return np.exp((steps @ self.coefficients)[:, None] + np.outer(errors, [0, -Z, Z]))

    def contributions(self, patients: Patients) -> Matrix:
        values = patients.matrix(self.codings, feature_values)
        return np.concatenate([self.parts(values[part]) for part in chunks(len(values), width=len(self.pieces))])

    def parts(self, values: Matrix) -> Matrix:
        """What each feature adds to each row's log risk. A product is split between its two."""
        (pieces, coefficients), found = self.by_period, np.zeros((len(values), len(self.codings)))
        for piece, own in zip(pieces, (self._piece_values(values) * (coefficients @ self.weights)).T, strict=True):
            found[:, [factor.feature for factor in piece]] += own[:, None] / len(piece)
        return found
