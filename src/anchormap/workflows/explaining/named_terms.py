"""The terms with their verdicts, and their effects in the clinic's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from anchormap.arrays import Mask, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.regression.evidence import wide_ridge
from anchormap.regression.formula import Formula, fit_formula
from anchormap.regression.pieces import Factor, Piece, Term
from anchormap.regression.shapes import curve_shape, turning
from anchormap.regression.terms import confirm
from anchormap.survival.cox import fit_cox
from anchormap.survival.estimates import LEVEL, as_ratio, holm
from anchormap.survival.outcome import Outcome
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.effects import effect_grid, value_names, varied
from anchormap.workflows.explaining.ladder import Ladder, Regression
from anchormap.workflows.explaining.wording import terms as wording

PERIODS = 3
Measured = tuple[str, float, pd.DataFrame]
"""A term's sentence, its sign, and its lines of `effects`."""


@dataclass(frozen=True)
class Confirming:
    """The rows on which a regression's terms are tested. Nothing is said of a value that they don't reach."""

    regression: Regression
    values: Matrix
    outcome: Outcome

    @cached_property
    def grids(self) -> list[list[float]]:
        return [effect_grid(each, self.values[:, each.at]) for each in self.regression.catalogue.features]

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


def _curve(rows: Confirming, term: Term, formula: Formula) -> Measured:
    (at,) = term.features
    grid = rows.grids[at]
    ratios = formula.ratios(varied(rows.typical, at, grid), rows.typical)
    plotted = np.array(grid), np.log(ratios[:, 0])
    typical = grid.index(rows.typical[0, at])
    sentence = wording.curve(rows.label(at), rows.names(at, grid), ratios, typical, curve_shape(*plotted))
    return sentence, turning(*plotted), rows.lines(at, grid, ratios)


def _strongest(pieces: Sequence[Piece], formula: Formula) -> tuple[Piece, float]:
    places = [formula.pieces.index(piece) for piece in pieces]
    z = formula.coefficients[places] / np.sqrt(np.maximum(formula.covariance.diagonal()[places], 1e-300))
    return pieces[int(np.abs(z).argmax())], float(np.sign(z[np.abs(z).argmax()]))


def _interaction(rows: Confirming, term: Term, formula: Formula) -> Measured:
    """The effect of the feature with more knots, at two values of the other."""
    piece, sign = _strongest(rows.pieces(term), formula)
    features = rows.regression.catalogue.features
    first, second = sorted(piece, key=lambda factor: -max(len(features[factor.feature].knots), 2))
    at, other, parts, ratios = first.feature, second.feature, [], []
    grid, ends, contexts = rows.grids[at], rows.ends(first), rows.ends(second)
    names = rows.names(at, ends), rows.names(other, contexts)
    for value, name in zip(contexts, names[1], strict=True):
        base = varied(rows.typical, other, [value])
        ratios.append(formula.ratios(varied(base, at, ends[1:]), varied(base, at, ends[:1]))[0])
        lines = rows.lines(at, grid, formula.ratios(varied(base, at, grid), rows.typical))
        parts.append(lines.assign(context=f"{rows.label(other)} = {name}"))
    labels = rows.label(at), rows.label(other)
    sentence = wording.interaction(labels, names, np.array(ratios), is_number=len(features[other].knots) > 2)
    return sentence, sign, pd.concat(parts)


def _period(outcome: Outcome, start: float, stop: float) -> tuple[Mask, Outcome]:
    entry = np.maximum(start, -1 if outcome.entry is None else outcome.entry)
    rows = np.minimum(outcome.time, stop) > entry
    cut = replace(
        outcome,
        time=np.minimum(outcome.time, stop),
        event=outcome.event & (outcome.time <= stop),
        entry=entry + 0 * outcome.time,
    )
    return rows, cut.take(rows)


def _over_time(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    """The feature's hazard ratio in periods with equally many events, given the rest of the log risk."""
    (at,), parts, outcome = term.features, formula.parts(rows.values), rows.outcome
    x = np.column_stack([term.columns(rows.values), parts.sum(axis=1) - parts[:, at]])
    times = outcome.time[outcome.event]
    cuts = np.unique(np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower"))
    # Where most events share the last time, the only cut is the time before it.
    cuts = cuts[cuts < times.max()] if cuts[0] < times.max() else np.unique(times)[-2:-1]
    edges = [-1.0, *cuts, np.inf]
    fits = [fit_cox(x[own], cut, ridge=0.25) for own, cut in (_period(outcome, *pair) for pair in pairwise(edges))]
    z = (fits[-1].beta - fits[0].beta) / np.sqrt((fits[-1].covariance + fits[0].covariance).diagonal() + 1e-300)
    best = max(map(term.pieces.index, rows.pieces(term)), key=lambda place: abs(z[place]))
    ends = rows.ends(term.pieces[best][0])
    step = np.r_[np.diff(term.columns(varied(rows.typical, at, ends)), axis=0)[0], 0]
    ratios, periods = np.array([as_ratio(fit.contrast(step)) for fit in fits]), wording.periods(edges, unit)
    lines = rows.lines(at, [ends[1]] * len(fits), ratios).assign(context=periods)
    return wording.over_time(rows.label(at), rows.names(at, ends), ratios, periods), float(np.sign(z[best])), lines


def _refitted(rows: Confirming, supported: Sequence[Term]) -> Formula:
    """Every feature's line, and the supported bends and interactions."""
    bent = {term.features[0] for term in supported if term.kind == "curve"}
    features = [each for each in rows.regression.catalogue.features if each.whole or each.gap]
    terms = [
        *(each.linear(is_bent=each.at in bent) for each in features),
        *(term for term in supported if term.kind != "time"),
    ]
    return fit_formula(rows.regression.codings, terms, wide_ridge(terms), rows.values, rows.outcome)


def _measured(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    if term.kind == "time":
        return _over_time(rows, term, formula, unit)
    return (_curve if term.kind == "curve" else _interaction)(rows, term, formula)


def term_tables(ladder: Ladder, cohort: Cohort, *, is_withheld: bool) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """`terms`, and the supported ones' lines of `effects`. Those come from the confirming rows alone, since the
    rows that suggested a term overstate it."""
    regression, catalogue = ladder.suggesting, ladder.suggesting.catalogue
    assert cohort.outcome is not None
    rows = Confirming(regression, regression.values[ladder.confirming], cohort.outcome.take(ladder.confirming))
    terms = [each.term for each in regression.suggestions]
    p_values = confirm(regression.suggestions, catalogue, rows.values, rows.outcome)
    p_values = holm(np.where(list(map(rows.can_show, terms)), p_values, 1), catalogue.size * ladder.is_cross_fitted)
    supported = [term for term, p_value in zip(terms, p_values, strict=True) if p_value <= LEVEL and not is_withheld]
    formula = _refitted(rows, supported) if supported else None
    lines, effects = [], []
    for number, at in enumerate(np.argsort(p_values, kind="stable"), 1):
        term = terms[at]
        sentence, sign, verdict = (
            wording.unconfirmed(term.kind, list(map(rows.label, term.features))),
            np.nan,
            "no_signal",
        )
        if term in supported and formula is not None:
            (sentence, sign, own), verdict = _measured(rows, term, formula, cohort.time_unit), "supported"
            effects.append(own.assign(model="confirming rows", term=number))
        feature, other = [*(regression.codings[own].name for own in term.features), None][:2]
        lines.append((number, term.kind, feature, other, sentence, sign, p_values[at], verdict))
    return pd.DataFrame(lines, columns=Tables.TERMS.columns), effects
