"""The terms with their verdicts, and their effects in the clinic's units."""

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.regression.effects import Confirming, period_ratios, refitted, strongest_piece, varied
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Term
from anchormap.regression.shapes import curve_shape, turning
from anchormap.regression.terms import adjusted, confirm
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome
from anchormap.workflows.explaining.ladder import Ladder
from anchormap.workflows.explaining.wording import terms as wording

Measured = tuple[str, float, pd.DataFrame]
"""A term's sentence, its sign, and its lines of `effects`."""


def _curve(rows: Confirming, term: Term, formula: Formula) -> Measured:
    (at,) = term.features
    grid = rows.grids[at]
    ratios = formula.ratios(varied(rows.typical, at, grid), rows.typical)
    plotted = np.array(grid), np.log(ratios[:, 0])
    typical = grid.index(rows.typical[0, at])
    sentence = wording.curve(rows.label(at), rows.names(at, grid), ratios, typical, curve_shape(*plotted))
    return sentence, turning(*plotted), rows.lines(at, grid, ratios)


def _interaction(rows: Confirming, term: Term, formula: Formula) -> Measured:
    """The effect of the feature with more knots, at two values of the other."""
    piece, sign = strongest_piece(rows.pieces(term), formula)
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


def _over_time(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    (at,), (edges, ends, ratios, sign) = term.features, period_ratios(rows, term, formula)
    periods = wording.periods(edges, unit)
    lines = rows.lines(at, [ends[1]] * len(ratios), ratios).assign(context=periods)
    return wording.over_time(rows.label(at), rows.names(at, ends), ratios, periods), sign, lines


def _measured(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    if term.kind == "time":
        return _over_time(rows, term, formula, unit)
    return (_curve if term.kind == "curve" else _interaction)(rows, term, formula)


def term_tables(
    ladder: Ladder, outcome: Outcome, unit: str, *, is_withheld: bool
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """`terms`, and the supported ones' lines of `effects`. If there are test rows, both are of those alone."""
    regression, suggestions = ladder.final, ladder.final.suggestions
    rows = Confirming(regression, regression.sample_of(ladder.confirming, outcome))
    terms, p_values = [each.term for each in suggestions], regression.p_values
    if not ladder.is_resampled:
        p_values = adjusted(suggestions, confirm(suggestions, regression.catalogue, rows.values, rows.sample.outcome))
    p_values = np.where(list(map(rows.can_show, terms)), p_values, 1)
    supported = [term for term, p_value in zip(terms, p_values, strict=True) if p_value <= LEVEL and not is_withheld]
    formula = refitted(rows, supported) if supported else None
    lines, effects = [], []
    for number, at in enumerate(np.argsort(p_values, kind="stable"), 1):
        term = terms[at]
        sentence, sign, verdict = (
            wording.unconfirmed(term.kind, list(map(rows.label, term.features))),
            np.nan,
            "no_signal",
        )
        if term in supported and formula is not None:
            (sentence, sign, own), verdict = _measured(rows, term, formula, unit), "supported"
            effects.append(own.assign(model="confirming rows", term=number))
        feature, other = [*(regression.codings[own].name for own in term.features), None][:2]
        lines.append(
            (number, term.kind, feature, other, sentence, sign, p_values[at], verdict, suggestions[at].is_planned)
        )
    return pd.DataFrame(lines, columns=Tables.TERMS.columns), effects
