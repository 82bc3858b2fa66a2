"""A feature's effect at values that the rows reach: by itself, beside another's, and in periods of follow-up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.explaining.formula.evidence import wide_ridge
from anchormap.explaining.formula.fitting import Sample
from anchormap.explaining.formula.pieces import Factor, Feature, Formula, Piece, Term
from anchormap.explaining.formula.selection import Regression
from anchormap.messages import FEW_ROWS
from anchormap.models.model import FittedModel, Patients
from anchormap.models.predictions import log_risk_of
from anchormap.people import count_people, inner_range
from anchormap.survival.cox import fit_cox
from anchormap.survival.estimates import as_ratio
from anchormap.survival.horizons import episodes, period_cuts
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding
from anchormap.tables.printing import print_numbers


def value_names(coding: Coding, values: Sequence[float]) -> list[str]:
    if coding.levels is not None:
        return [coding.levels[int(value)] for value in values]
    return print_numbers(values, spread=coding.scale)


def effect_grid(feature: Feature, values: Vector, person: Indices | None) -> list[float]:
    """The levels, or the typical value and the knots but for the outermost, as far as these `values` reach."""
    if not (knots := feature.knots):
        levels = {feature.typical, *(float(factor.level or 0) for factor in feature.whole)}
        return sorted(level for level in levels if count_people(values == level, person) >= FEW_ROWS)
    low, high = inner_range(values, person)
    if not low < high:
        return []
    ends = next(iter(feature.simple), None)
    inner = [knot for knot in knots if ends is None or ends.low <= knot <= ends.high]
    bends = [knot for knot in inner[1:-1] if low < knot < high]
    return np.unique(np.clip([feature.typical, *(inner if bends else knots)], low, high)).tolist()


def varied(row: Matrix, at: int, values: Sequence[float]) -> Matrix:
    """One row, with each of the values for one feature."""
    rows = np.repeat(row, len(values), axis=0)
    rows[:, at] = values
    return rows


@dataclass(frozen=True)
class Confirming:
    """The rows on which a regression's terms are tested. Nothing is said of a value that they don't reach."""

    regression: Regression
    sample: Sample

    @property
    def values(self) -> Matrix:
        return self.sample.values

    @cached_property
    def grids(self) -> list[list[float]]:
        features, person = self.regression.catalogue.features, self.sample.outcome.person
        return [effect_grid(each, self.values[:, each.at], person) for each in features]

    @cached_property
    def typical(self) -> Matrix:
        """The typical row, with each number moved into these rows' range."""
        row = self.regression.typical.copy()
        for feature, grid in zip(self.regression.catalogue.features, self.grids, strict=True):
            if feature.knots and grid:
                row[0, feature.at] = np.clip(feature.typical, grid[0], grid[-1])
        return row

    def label(self, at: int) -> str:
        return self.regression.columns[at].label

    def names(self, at: int, values: Sequence[float]) -> list[str]:
        """Values of the grid, each printed as it is beside the others."""
        names = dict(zip(self.grids[at], value_names(self.regression.codings[at], self.grids[at]), strict=True))
        return [names[value] for value in values]

    def ends(self, factor: Factor) -> tuple[float, ...]:
        """Two values of the grid to compare: the typical level and this one, or a low and a high number. There are
        none if the factor doesn't vary in these rows."""
        grid = self.grids[factor.feature]
        if factor.level is not None:
            levels = self.typical[0, factor.feature], float(factor.level)
            return levels if set(levels) <= set(grid) else ()
        for numbers in ([grid[1:-1]] if len(grid) > 4 else []) + ([grid] if grid else []):
            if max(numbers[0], factor.low) < min(numbers[-1], factor.high):
                return numbers[0], numbers[-1]
        return ()

    def pieces(self, term: Term) -> list[Piece]:
        """Those that vary in these rows."""
        return [piece for piece in term.pieces if all(map(self.ends, piece))]

    def can_show(self, term: Term) -> bool:
        """A bend needs rows on both sides of a knot."""
        if term.kind != "curve":
            return bool(self.pieces(term))
        (at,) = term.features
        return bool(set(self.grids[at][1:-1]) & set(self.regression.catalogue.features[at].knots[1:-1]))

    def lines(self, at: int, values: Sequence[float], ratios: Matrix) -> pd.DataFrame:
        columns = {"feature": self.regression.codings[at].name, "value": self.names(at, values)}
        return pd.DataFrame(
            columns | dict(zip(("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"), ratios.T, strict=True))
        )


def strongest_piece(pieces: Sequence[Piece], formula: Formula) -> tuple[Piece, float]:
    places = [formula.pieces.index(piece) for piece in pieces]
    z = formula.coefficients[places] / np.sqrt(np.maximum(np.diagonal(np.asarray(formula.covariance))[places], 1e-300))
    return pieces[int(np.abs(z).argmax())], float(np.sign(z[np.abs(z).argmax()]))


def refitted(rows: Confirming, supported: Sequence[Term]) -> Formula:
    """Every feature's line, and the supported bends and interactions."""
    bent = {term.features[0] for term in supported if term.kind == "curve"}
    terms = [each.linear(is_bent=each.at in bent) for each in rows.regression.catalogue.features if each.whole]
    terms += [term for term in rows.regression.terms if term.kind == "gap"]
    terms += [term for term in supported if term.kind != "time"]
    return rows.sample.formula(terms, wide_ridge(terms))


def period_ratios(rows: Confirming, term: Term, formula: Formula) -> tuple[list[float], Sequence[float], Matrix, float]:
    """The edges of periods with equally many events; two values of the feature; their hazard ratio in each period,
    given the rest of the log risk; and the sign of its change."""
    (at,), parts, outcome = term.features, formula.parts(rows.values), rows.sample.outcome
    x = np.column_stack([term.columns(rows.values), parts.sum(axis=1) - parts[:, at]])
    edges, (own, period, cut) = [-1.0, *(cuts := period_cuts(outcome)), np.inf], episodes(outcome, cuts)
    fits = [fit_cox(x[own[period == at]], cut.take(period == at), ridge=0.25) for at in range(len(cuts) + 1)]
    z = (fits[-1].beta - fits[0].beta) / np.sqrt((fits[-1].covariance + fits[0].covariance).diagonal() + 1e-300)
    best = max(map(term.pieces.index, rows.pieces(term)), key=lambda place: abs(z[place]))
    ends = rows.ends(term.pieces[best][0])
    step = np.r_[np.diff(term.columns(varied(rows.typical, at, ends)), axis=0)[0], 0]
    return edges, ends, np.array([as_ratio(fit.contrast(step)) for fit in fits]), float(np.sign(z[best]))


LITTLE = np.log(1.2)
"""A hazard ratio that moves by more than a fifth has not changed little, whatever it does elsewhere."""
SLIGHT, LESS = 1 / 3, 1 / 2
"""The most that a stretch may vary, against the other's change, to be said to change little, or to vary less."""

Course = Literal["rises", "falls", "little", "less"]
Change = Literal["more", "less", "reversed", "crosses", "differs"]


@dataclass(frozen=True)
class Shape:
    """The course on either side of the point at `knot`. One that rises or falls does so at every step."""

    knot: int
    below: Course
    above: Course
    is_steeper_below: bool


def _two_lines(grid: Vector, heights: Vector) -> list[tuple[int, float]]:
    """Each inner point with the change of slope there, from the one at which two straight lines fit best."""
    fits = []
    for knot in range(1, len(grid) - 1):
        offsets = (grid - grid[knot]) / np.ptp(grid)
        x = np.column_stack([np.ones(len(grid)), np.minimum(offsets, 0), np.maximum(offsets, 0)])
        beta = np.linalg.lstsq(x, heights)[0]
        fits.append((round(((x @ beta - heights) ** 2).sum(), 12), knot, beta[2] - beta[1]))
    return [(knot, change) for _, knot, change in sorted(fits)]


def turning(grid: Vector, heights: Vector) -> float:
    """1 if the slope grows with the feature, and -1 if it shrinks."""
    return float(np.sign(_two_lines(grid, heights)[0][1]))


def _course(own: Vector, other: Vector) -> Course | None:
    if np.ptp(own) < min(LITTLE, SLIGHT * np.ptp(other)):
        return "little"
    if (np.diff(own) > 0).all():
        return "rises"
    if (np.diff(own) < 0).all():
        return "falls"
    return "less" if np.ptp(own) < LESS * np.ptp(other) else None


def curve_shape(grid: Vector, heights: Vector) -> Shape | None:
    """The best fitting knot on both sides of which the curve keeps one course, if there is any."""
    for knot, _ in _two_lines(grid, heights):
        left, right = heights[: knot + 1], heights[knot:]
        if (below := _course(left, right)) and (above := _course(right, left)):
            slopes = np.ptp(left) / (grid[knot] - grid[0]), np.ptp(right) / (grid[-1] - grid[knot])
            return Shape(knot, below, above, bool(slopes[0] > slopes[1]))
    return None


def effect_change(ratios: Matrix) -> Change:
    """How an effect changes over some `ratios` with their intervals, as (ratios, 3).

    It is reversed only if both its sides are clear. Sizes on opposite sides of 1 compare only if one is next to none.
    """
    first, last, heights = ratios[0], ratios[-1], np.log(ratios[:, 0])
    low, high = sorted(heights[[0, -1]])
    if np.ptp(heights) - (high - low) > min(LITTLE, SLIGHT * (high - low)) or round(first[0], 2) == round(last[0], 2):
        return "differs"
    if first[1] > 1 > last[2] or last[1] > 1 > first[2]:
        return "reversed"
    if low < 0 < high and min(-low, high) >= min(LITTLE, SLIGHT * max(-low, high)):
        return "crosses"
    return "more" if abs(heights[-1]) > abs(heights[0]) else "less"


MOST_EFFECTS = 20


def model_effects(regression: Regression, net: FittedModel, horizon: float) -> Iterator[pd.DataFrame]:
    """Each model's view of the typical row as one feature changes. With strata there is no one risk. A feature that
    was screened out is at its median, or unknown."""
    features = [each for each in regression.catalogue.features if each.whole][:MOST_EFFECTS]
    grids = {
        each.at: effect_grid(each, regression.sample.features[:, each.at], regression.sample.outcome.person)
        for each in features
    }
    rows = np.concatenate([regression.typical, *(varied(regression.typical, at, grid) for at, grid in grids.items())])
    values = {
        each.name: (np.full(len(rows), np.nan if each.levels else each.median), each.levels)
        for each in (*net.codings, *regression.models["linear"].codings)
    }
    values |= {each.name: (own, each.levels) for each, own in zip(regression.codings, rows.T, strict=True)}
    everyone = np.arange(len(rows))
    patients = Patients(len(rows), {name: Column(name, name, *own) for name, own in values.items()})
    names = [
        (regression.codings[at].name, name)
        for at, grid in grids.items()
        for name in value_names(regression.codings[at], grid)
    ]
    for name, model in {**regression.models, "net": net}.items():
        if (log_risk := log_risk_of(own := model.predict(patients), everyone)) is not None:
            risk = np.nan if own.curves is None else 1 - own.curves.survival(everyone[1:], np.array([horizon]))[:, 0]
            yield pd.DataFrame(names, columns=["feature", "value"]).assign(
                model=name,
                hazard_ratio=np.nan if model.is_order else np.exp(log_risk[1:] - log_risk[0]),
                risk=risk,
            )
