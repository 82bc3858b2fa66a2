"""The terms with their verdicts, and their effects in the clinic's units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from anchormap.anchors.bins import print_numbers
from anchormap.anchors.verdicts import LEVEL, holm
from anchormap.arrays import Mask, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.nets.embed import ensemble_outputs
from anchormap.regression.evidence import wide_ridge
from anchormap.regression.formula import Formula, fit_formula
from anchormap.regression.pieces import Factor, Feature, Piece, Term, rounded
from anchormap.regression.terms import confirm
from anchormap.survival.cox import fit_cox
from anchormap.survival.estimates import as_ratio
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.ladder import Ladder, Regression
from anchormap.workflows.explaining.training import Fit
from anchormap.workflows.explaining.wording import terms as wording

PERIODS, MOST_EFFECTS = 3, 20


def value_name(coding: Coding, value: float) -> str:
    return print_numbers([value])[0] if coding.levels is None else coding.levels[int(value)]


def _grid(feature: Feature, coding: Coding) -> list[float]:
    """The values at which an effect is given: the knots but for the outermost, or the levels."""
    if coding.levels is not None:
        return sorted({feature.typical, *(float(factor.level or 0) for factor in feature.whole)})
    ends = next(iter(feature.simple), None)
    inner = [knot for knot in feature.knots if ends is None or ends.low <= knot <= ends.high]
    return sorted({feature.typical, *(inner if len(inner) > 2 else feature.knots)})


def _rows(regression: Regression, at: int, grid: Sequence[float], base: Matrix | None = None) -> Matrix:
    rows = np.repeat(regression.typical if base is None else base, len(grid), axis=0)
    rows[:, at] = grid
    return rows


def _lines(regression: Regression, at: int, grid: Sequence[float], ratios: Matrix) -> pd.DataFrame:
    coding = regression.codings[at]
    columns = {"feature": coding.name, "value": [value_name(coding, value) for value in grid]}
    return pd.DataFrame(
        columns | dict(zip(("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"), ratios.T, strict=True))
    )


def _ends(factor: Factor, regression: Regression, quartiles: bool) -> tuple[float, float]:
    """Two values to compare: the typical level and this one, or a low and a high number."""
    if factor.level is not None:
        return regression.typical[0, factor.feature], float(factor.level)
    shares = (0.25, 0.75) if quartiles else (0.1, 0.9)
    low, high = map(
        rounded, np.nanquantile(regression.values[regression.taught, factor.feature], shares, method="nearest")
    )
    return (low, high) if low < high else (factor.low, factor.high)


def _strongest(term: Term, formula: Formula) -> tuple[Piece, float]:
    places = [formula.pieces.index(piece) for piece in term.pieces]
    z = formula.coefficients[places] / np.sqrt(np.maximum(formula.covariance.diagonal()[places], 1e-300))
    return term.pieces[int(np.abs(z).argmax())], float(np.sign(z[np.abs(z).argmax()]))


def _curve(regression: Regression, term: Term, formula: Formula) -> tuple[str, float, pd.DataFrame]:
    (at,), columns = term.features, regression.columns
    grid = _grid(feature := regression.catalogue.features[at], regression.codings[at])
    ratios = formula.ratios(_rows(regression, at, grid), regression.typical)
    knot, before, after = _turn(np.array(grid), np.log(ratios[:, 0]))
    sentence = wording.curve(columns[at].label, grid, ratios, feature.typical, knot, before, after)
    return sentence, float(np.sign(after[0] - before[0])), _lines(regression, at, grid, ratios)


def _turn(grid: Vector, heights: Vector) -> tuple[float, tuple[float, float], tuple[float, float]]:
    """The knot at which two straight lines fit best, and each one's slope and rise."""
    fits = []
    for knot in grid[1:-1] if len(grid) > 2 else grid[:1]:
        x = np.column_stack([np.ones(len(grid)), np.minimum(grid - knot, 0), np.maximum(grid - knot, 0)])
        beta = np.linalg.lstsq(x, heights)[0]
        fits.append((((x @ beta - heights) ** 2).sum(), knot, beta[1], beta[2]))
    _, knot, before, after = min(fits)
    return knot, (before, before * (knot - grid[0])), (after, after * (grid[-1] - knot))


def _interaction(regression: Regression, term: Term, formula: Formula) -> tuple[str, float, pd.DataFrame]:
    """The effect of the feature with more values, at two values of the other."""
    piece, sign = _strongest(term, formula)
    first, second = sorted(piece, key=lambda factor: -len(regression.catalogue.features[factor.feature].knots))
    at, other, parts, ratios = first.feature, second.feature, [], []
    ends, contexts = _ends(first, regression, quartiles=True), _ends(second, regression, quartiles=False)
    grid = _grid(regression.catalogue.features[at], regression.codings[at])
    for value in contexts:
        base = _rows(regression, other, [value])
        ratios.append(formula.ratios(*np.split(_rows(regression, at, ends[::-1], base), 2))[0])
        lines = _lines(regression, at, grid, formula.ratios(_rows(regression, at, grid, base), regression.typical))
        parts.append(
            lines.assign(context=f"{regression.columns[other].label} = {value_name(regression.codings[other], value)}")
        )
    names = [
        [value_name(regression.codings[own], value) for value in values]
        for own, values in ((at, ends), (other, contexts))
    ]
    labels = [regression.columns[own].label for own in (at, other)]
    return (
        wording.interaction(labels, names, ratios, is_number=len(regression.catalogue.features[other].knots) > 2),
        sign,
        pd.concat(parts),
    )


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


def _over_time(
    regression: Regression, term: Term, formula: Formula, values: Matrix, outcome: Outcome, unit: str
) -> tuple[str, float, pd.DataFrame]:
    """The feature's hazard ratio in periods with equally many events, given the rest of the log risk."""
    (at,), parts = term.features, formula.parts(values)
    x = np.column_stack([term.columns(values), parts.sum(axis=1) - parts[:, at]])
    cuts = np.unique(
        [rounded(each) for each in np.quantile(outcome.time[outcome.event], np.arange(1, PERIODS) / PERIODS)]
    )
    edges = [-1.0, *cuts[cuts < outcome.time[outcome.event].max()], np.inf]
    fits = [fit_cox(x[rows], own, ridge=0.25) for rows, own in (_period(outcome, *pair) for pair in pairwise(edges))]
    change = (fits[-1].beta - fits[0].beta)[:-1]
    best = int(np.argmax(np.abs(change) / np.sqrt((fits[-1].covariance + fits[0].covariance).diagonal()[:-1])))
    ends = _ends(term.pieces[best][0], regression, quartiles=True)
    step = np.r_[np.diff(term.columns(_rows(regression, at, ends)), axis=0)[0], 0]
    ratios, periods = np.array([as_ratio(fit.contrast(step)) for fit in fits]), wording.periods(edges, unit)
    names = [value_name(regression.codings[at], value) for value in ends]
    lines = _lines(regression, at, [ends[1]] * len(fits), ratios).assign(context=periods)
    return wording.over_time(regression.columns[at].label, names, ratios, periods), float(np.sign(change[best])), lines


def term_tables(ladder: Ladder, cohort: Cohort, *, is_withheld: bool) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """`terms`, and the supported ones' lines of `effects`. Those come from the confirming rows alone, since the
    rows that suggested a term overstate it."""
    regression, rows = ladder.suggesting, ladder.confirming
    assert cohort.outcome is not None
    suggestions, values, outcome = regression.suggestions, regression.values[rows], cohort.outcome.take(rows)
    p_values = holm(
        confirm(suggestions, regression.catalogue, values, outcome), regression.catalogue.size * ladder.is_cross_fitted
    )
    supported = [
        each.term for each, p_value in zip(suggestions, p_values, strict=True) if p_value <= LEVEL and not is_withheld
    ]
    bent = {term.features[0] for term in supported if term.kind == "curve"}
    features = [each for each in regression.catalogue.features if each.whole or each.gap]
    terms = [
        *(each.linear(is_bent=each.at in bent) for each in features),
        *(term for term in supported if term.kind != "time"),
    ]
    formula = fit_formula(regression.codings, terms, wide_ridge(terms), values, outcome) if supported else None
    lines: list[tuple[object, ...]] = []
    effects = []
    for at in np.argsort(p_values, kind="stable"):
        term = suggestions[at].term
        names = [regression.codings[own].name for own in term.features]
        sentence, sign = (
            wording.unconfirmed(term.kind, [regression.columns[own].label for own in term.features]),
            np.nan,
        )
        if term in supported and formula is not None:
            if term.kind == "time":
                sentence, sign, own = _over_time(regression, term, formula, values, outcome, cohort.time_unit)
            else:
                sentence, sign, own = (_curve if term.kind == "curve" else _interaction)(regression, term, formula)
            effects.append(own.assign(model="confirming rows", term=len(lines) + 1))
        verdict = "supported" if term in supported else "no_signal"
        lines.append(
            (
                len(lines) + 1,
                term.kind,
                names[0],
                names[1] if names[1:] else None,
                sentence,
                sign,
                p_values[at],
                verdict,
            )
        )
    return pd.DataFrame(lines, columns=Tables.TERMS.columns), effects


def _net_answers(regression: Regression, rows: Matrix, fits: Sequence[Fit]) -> Predictions | None:
    """A feature that was screened out is at its median, or unknown."""
    if fits[0].ensemble is None:
        return None
    columns = {
        each.name: Column(each.name, each.name, own, each.levels)
        for each, own in zip(regression.codings, rows.T, strict=True)
    }
    found: list[Predictions] = []
    for fit in fits:
        fills = {each.name: np.full(len(rows), each.median if each.levels is None else np.nan) for each in fit.codings}
        own = [
            columns.get(each.name) or Column(each.name, each.name, fills[each.name], each.levels)
            for each in fit.codings
        ]
        assert fit.ensemble is not None
        outputs = ensemble_outputs(fit.ensemble, encode(fit.codings, own))
        found.append(outputs if fit.brought is None else fit.brought.completed(outputs, None))
    return pool_predictions(found, None)


def model_effects(regression: Regression, fits: Sequence[Fit], horizon: float) -> Iterator[pd.DataFrame]:
    """Each model's view of the typical row as one feature changes. With strata there is no one risk."""
    features = [each for each in regression.catalogue.features if each.whole][:MOST_EFFECTS]
    grids = {each.at: _grid(each, regression.codings[each.at]) for each in features}
    rows = np.concatenate([regression.typical, *(_rows(regression, at, grid) for at, grid in grids.items())])
    everyone, answers = (
        np.arange(len(rows)),
        {name: model.predict(rows, None) for name, model in regression.models.items()},
    )
    names = [
        (regression.codings[at].name, value_name(regression.codings[at], value))
        for at, grid in grids.items()
        for value in grid
    ]
    for name, own in (answers | {"net": _net_answers(regression, rows, fits)}).items():
        if own is not None and (log_risk := log_risk_of(own, everyone)) is not None:
            risk = np.nan if own.curves is None else 1 - own.curves.survival(everyone[1:], np.array([horizon]))[:, 0]
            yield pd.DataFrame(names, columns=["feature", "value"]).assign(
                model=name, hazard_ratio=np.exp(log_risk[1:] - log_risk[0]), risk=risk
            )
