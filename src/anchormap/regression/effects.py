"""A feature's effect at values that the rows reach: by itself, beside another's, and in periods of follow-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.messages import FEW_ROWS
from anchormap.people import count_people, inner_range
from anchormap.regression.evidence import wide_ridge
from anchormap.regression.fitting import Sample
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Factor, Feature, Piece, Term
from anchormap.regression.selection import Regression
from anchormap.survival.cox import fit_cox
from anchormap.survival.estimates import as_ratio
from anchormap.survival.periods import episodes, period_cuts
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
