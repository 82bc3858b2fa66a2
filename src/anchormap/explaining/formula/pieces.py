"""A Cox model that is a sum of printable pieces.

Features come as `values` of shape (rows, features): a number, or a level's place in its coding, or NaN. After
them come the columns that fill their gaps, and last the period of follow-up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.models.model import MOST_PLAYERS, FittedModel, Patients
from anchormap.models.predictions import IncidenceCurves, Predictions, cox_curves
from anchormap.models.weights import Description, Hazard, Input, Net, Plain, gap_factor, level_factor, number_factor
from anchormap.nets.model import counted_range
from anchormap.survival.curves import Steps
from anchormap.survival.estimates import Z
from anchormap.tables.encoding import Coding, commonest_first
from anchormap.tables.filling import Filler, column_starts, feature_values

KNOTS = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
GAP, PERIOD = -1, -1
"""The level that stands for a gap, and the feature whose levels are the periods."""
MOST_LEVELS, LEAST_SHARE = 30, 0.05
STEP = 1.5
"""The effect of a level is taken to be about as large as that of this many standard deviations."""


@dataclass(frozen=True)
class Factor:
    """1 or 0 for a `level` or a GAP. Without one, the number held between `low` and `high`, less `base`; or, if it
    `is_log`, the natural logarithm of its ratio to `base`.

    A gap takes its value from the column that it is `filled` by or, without one, is `fill` or no level.
    """

    feature: int
    level: int | None = None
    low: float = 0.0
    high: float = 0.0
    base: float = 0.0
    fill: float = 0.0
    filled: int | None = None
    is_log: bool = False

    def of(self, values: Matrix) -> Vector:
        gaps = np.isnan(own := values[:, self.feature])
        if self.level == GAP:
            return 1.0 * gaps
        fills = self.fill if self.filled is None or not gaps.any() else values[:, self.filled]
        if self.level is not None:
            return np.where(gaps, fills, own == self.level)
        held = np.clip(np.where(gaps, fills, own), self.low, self.high)
        return np.log(held / self.base) if self.is_log else held - self.base


Piece = tuple[Factor, ...]


def piece_values(pieces: Sequence[Piece], values: Matrix) -> Matrix:
    found = np.empty((len(values), len(pieces)), order="F")
    paired = {factor: factor.of(values) for factor in {each for piece in pieces if len(piece) > 1 for each in piece}}
    for at, (first, *rest) in enumerate(pieces):
        found[:, at] = paired[first] * paired[rest[0]] if rest else first.of(values)
    return found


def by_periods(pieces: Sequence[Piece], figures: Array, periods: int) -> tuple[tuple[Piece, ...], Array]:
    """The pieces without their periods, and the sums of their `figures` in each, as (periods, pieces, ...)."""
    plain = [piece[:-1] if piece[-1].feature == PERIOD else piece for piece in pieces]
    places = {piece: at for at, piece in enumerate(dict.fromkeys(plain))}
    found = np.zeros((periods, len(places), *figures.shape[1:]))
    for piece, own, figure in zip(pieces, plain, figures, strict=True):
        found[slice(None) if piece is own else piece[-1].level, places[own]] += figure
    return tuple(places), found


def with_fills(values: Matrix, fills: Matrix | None = None) -> Matrix:
    """The whole of `values`, in the first period."""
    whole = np.zeros((len(values), values.shape[1] + (0 if fills is None else fills.shape[1]) + 1), order="F")
    np.concatenate([values] if fills is None else [values, fills], axis=1, out=whole[:, :-1])
    return whole


@dataclass(frozen=True, eq=False)
class Term:
    """Its `pieces`' coefficients are `loadings` times a few numbers, which are thought alike in size beforehand.

    `kind` is "linear", "gap", "curve", "interaction" or "time", which is only tested and is fitted as "early" and
    "late" terms.
    """

    kind: str
    features: tuple[int, ...]
    pieces: tuple[Piece, ...]
    loadings: Matrix

    @classmethod
    def of(cls, kind: str, at: int, scales: dict[Factor, float]) -> "Term":
        """A coefficient for each of one feature's factors."""
        return cls(kind, (at,), tuple((each,) for each in scales), np.diag(list(scales.values())))

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    def columns(self, values: Matrix) -> Matrix:
        return piece_values(self.pieces, values) @ self.loadings

    def during(self, period: int) -> "Term":
        """The term in one period of follow-up, and nothing in the others."""
        return replace(self, pieces=tuple((*piece, Factor(PERIOD, period)) for piece in self.pieces))


def term_columns(terms: Sequence[Term], values: Matrix) -> Matrix:
    return np.hstack([np.empty((len(values), 0)), *(term.columns(values) for term in terms)])


def term_places(terms: Sequence[Term]) -> dict[Term, Indices]:
    ends = accumulate(term.width for term in terms)
    return {term: np.arange(end - term.width, end) for term, end in zip(terms, ends, strict=True)}


def by_coefficient(terms: Sequence[Term], figures: Sequence[float]) -> Array:
    """Each term's figure, repeated for each of its coefficients."""
    return np.repeat(figures, [term.width for term in terms])


def term_loadings(terms: Sequence[Term]) -> tuple[tuple[Piece, ...], Matrix]:
    """The terms' distinct pieces, and all their loadings on those. A line and its curve share their pieces."""
    pieces = {piece: at for at, piece in enumerate(dict.fromkeys(piece for term in terms for piece in term.pieces))}
    loadings = np.zeros((len(pieces), sum(term.width for term in terms)))
    for term, places in term_places(terms).items():
        loadings[np.array([pieces[piece] for piece in term.pieces], int)[:, None], places] = term.loadings
    return tuple(pieces), loadings


@dataclass(frozen=True)
class Feature:
    """One feature's `typical` value, and its factors with their scales: its `whole` effect, the `gap`, the
    `segments` between its knots with the rows' `shares` of them, and the `simple` ones that enter products."""

    at: int
    typical: float
    whole: dict[Factor, float]
    gap: dict[Factor, float]
    simple: dict[Factor, float]
    segments: tuple[Factor, ...] = ()
    shares: tuple[float, ...] = ()

    @property
    def knots(self) -> list[float]:
        ends = self.segments or [factor for factor in self.whole if factor.level is None]
        return [*(each.low for each in ends), *(each.high for each in ends[-1:])]

    def linear(self, *, is_bent: bool = False) -> Term:
        """A line that a curve will bend is written in the curve's segments."""
        line = Term.of("linear", self.at, self.whole)
        pieces = tuple((each,) for each in self.segments)
        return replace(line, pieces=pieces, loadings=line.loadings.repeat(len(pieces), axis=0)) if is_bent else line

    def curve(self) -> Term:
        """Beyond the line: a line in the feature's ranks, which suits a skewed one, and a turn at each knot."""
        widths, shares = np.diff(self.knots), np.array(self.shares)
        by_rank = np.sqrt(12) * shares / widths
        places = np.cumsum(shares)[:-1]
        turns = ((np.arange(len(shares))[:, None] > np.arange(len(places))) - (1 - places)) * np.sqrt(
            2 * (shares[:-1] + shares[1:])
        )
        loadings = np.column_stack([2 * (by_rank - next(iter(self.whole.values()))), by_rank[:, None] * turns])
        return Term("curve", (self.at,), tuple((each,) for each in self.segments), loadings)


def interaction(first: Feature, second: Feature) -> Term:
    scales = np.outer(list(first.simple.values()), list(second.simple.values())).ravel()
    return Term("interaction", (first.at, second.at), tuple(product(first.simple, second.simple)), np.diag(scales))


def _category(at: int, known: Vector, gap: dict[Factor, float], columns: range) -> Feature:
    sizes = np.bincount(known.astype(int))
    typical, *others = commonest_first(known)[:MOST_LEVELS].astype(int).tolist()
    levels = sorted(others)
    whole = {Factor(at, level, filled=columns[level] if columns else None): STEP for level in levels}
    return Feature(
        at, typical, whole, gap, {each: STEP for each in whole if sizes[each.level] >= LEAST_SHARE * len(known)}
    )


def _number(at: int, known: Vector, ends: tuple[float, float], gap: dict[Factor, float], filled: int) -> Feature:
    """Knots are the rows' own values, unrounded, so they are the same in any unit."""
    typical = float(np.quantile(known, 0.5, method="lower"))
    if not ends[0] < ends[1]:
        return Feature(at, typical, {}, gap, {})
    inner = np.clip(np.quantile(known, KNOTS, method="nearest"), *ends).tolist()
    knots = np.unique([*ends, *inner]).tolist()

    def between(low: float, high: float) -> Factor:
        return Factor(at, None, low, high, float(np.clip(typical, low, high)), typical, filled)

    def scaled(factor: Factor) -> dict[Factor, float]:
        if factor.low == factor.high:
            return {}
        spread = np.clip(known, factor.low, factor.high).std()
        return {factor: STEP / (factor.high - factor.low) if len(knots) == 2 else 1 / spread}

    whole, simple = scaled(between(knots[0], knots[-1])), scaled(between(inner[0], inner[-1]))
    if len(knots) == 2:
        return Feature(at, typical, whole, gap, simple)
    ordered = np.sort(np.clip(known, knots[0], knots[-1]))
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
    shares = np.maximum(np.diff(ranks), 1) / np.maximum(np.diff(ranks), 1).sum()
    return Feature(at, typical, whole, gap, simple, tuple(between(*pair) for pair in pairwise(knots)), tuple(shares))


def make_features(codings: Sequence[Coding], values: Matrix, person: Indices | None = None) -> list[Feature]:
    """From the training rows. The typical row has each number's median, and each category's commonest level."""
    features, starts = [], [len(codings) + start for start in column_starts(codings)]
    for at, coding in enumerate(codings):
        known = values[~np.isnan(values[:, at]), at]
        gap = {Factor(at, GAP): STEP} if 0 < len(known) < len(values) else {}
        if not len(known) or known.min() == known.max():
            features.append(Feature(at, known[0] if len(known) else np.nan, {}, gap, {}))
        else:
            columns = range(starts[at], starts[at + 1])
            features.append(
                _number(at, known, counted_range(values[:, at], coding, person), gap, columns[0])
                if coding.levels is None
                else _category(at, known, gap, columns)
            )
    return features


@dataclass(frozen=True)
class Formula(FittedModel):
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
            return plain | {"first": self.holds_first, "log": factor.is_log}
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
