"""The terms that go beyond straight lines: their verdicts and sentences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.formula.effects import (
    Confirming,
    Shape,
    curve_shape,
    effect_change,
    period_ratios,
    refitted,
    strongest_piece,
    turning,
    varied,
)
from anchormap.explaining.formula.evidence import adjusted, confirm
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.formula.pieces import PERIOD, Formula, Term
from anchormap.explaining.formula.printing import periods
from anchormap.explaining.formula.selection import Regression
from anchormap.messages import listing
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome

_MINOR = {"little": "changes little", "less": "varies less"}
_CHANGES = {
    "more": "matters more",
    "less": "matters less",
    "reversed": "acts the other way",
    "crosses": "may act the other way",
    "differs": "acts differently",
}


def _ratio(estimate: Vector) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*estimate)


def _name(label: str) -> str:
    return label.replace("_", " ")


def _shape(name: str, knot: str, shape: Shape) -> str:
    if shape.above in _MINOR:
        course = f"as {name} falls below" if shape.below == "falls" else f"with {name} up to"
        return f"Risk rises {course} about {knot}, and {_MINOR[shape.above]} above it"
    if shape.below in _MINOR:
        return f"Risk {shape.above} with {name} above about {knot}, and {_MINOR[shape.below]} below it"
    if shape.below != shape.above:
        return f"Risk is {'lowest' if shape.above == 'rises' else 'highest'} where {name} is about {knot}"
    side = "below" if shape.is_steeper_below else "above"
    return f"Risk {shape.above} with {name}, more steeply {side} about {knot}"


def curve(label: str, values: Sequence[str], ratios: Matrix, typical: int, shape: Shape | None) -> str:
    """`ratios` are those plotted at the `values`, against the one at place `typical`. Of a curve with no simple shape,
    only the lowest and highest points are told."""
    if shape is None:
        named = [int(ratios[:, 0].argmin()), int(ratios[:, 0].argmax())]
        said = (
            f"Risk is lowest where {_name(label)} is about {values[named[0]]}, and highest at about {values[named[1]]}"
        )
    else:
        named, said = [shape.knot], _shape(_name(label), values[shape.knot], shape)
    points = [f"{_ratio(ratios[at])} at {values[at]}" for at in sorted({0, *named, len(values) - 1} - {typical})]
    return f"{said}: against {values[typical]}, the hazard ratio is {listing(points, quote=False)}."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:] if text[1:].islower() else text


def interaction(labels: Sequence[str], values: Sequence[Sequence[str]], ratios: Matrix, *, is_number: bool) -> str:
    (name, other), ((low, high), (first, second)) = map(_name, labels), values
    higher = f"where {other} is higher" if other.startswith(("highest ", "lowest ")) else f"with higher {other}"
    where = higher if is_number else f"where {other} = {second}"
    return (
        f"{_capital(name)} {_CHANGES[effect_change(ratios)]} {where}: {high} against {low} has a hazard ratio of "
        f"{_ratio(ratios[1])} at {other} = {second}, and {_ratio(ratios[0])} at {other} = {first}."
    )


def over_time(label: str, values: Sequence[str], ratios: Matrix, periods: Sequence[str]) -> str:
    each = [f"{_ratio(ratio)} {period}" for ratio, period in zip(ratios, periods, strict=True)]
    return (
        f"{_capital(_name(label))} {_CHANGES[effect_change(ratios)]} as time passes: {values[1]} against "
        f"{values[0]} has a hazard ratio of {listing(each, quote=False)}."
    )


def unconfirmed(kind: str, labels: Sequence[str]) -> str:
    names = " and ".join(map(_name, labels))
    said = {"curve": "A bend in", "interaction": "An interaction of", "time": "A change with time in"}
    return f"{said[kind]} {names}."


Measured = tuple[str, float, pd.DataFrame]
"""A term's sentence, its sign, and its lines of `effects`."""


def _curve(rows: Confirming, term: Term, formula: Formula) -> Measured:
    (at,) = term.features
    grid = rows.grids[at]
    ratios = formula.ratios(varied(rows.typical, at, grid), rows.typical)
    plotted = np.array(grid), np.log(ratios[:, 0])
    typical = grid.index(rows.typical[0, at])
    sentence = curve(rows.label(at), rows.names(at, grid), ratios, typical, curve_shape(*plotted))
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
    sentence = interaction(labels, names, np.array(ratios), is_number=len(features[other].knots) > 2)
    return sentence, sign, pd.concat(parts)


def _over_time(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    (at,), (edges, ends, ratios, sign) = term.features, period_ratios(rows, term, formula)
    during = periods(edges, unit)
    lines = rows.lines(at, [ends[1]] * len(ratios), ratios).assign(context=during)
    return over_time(rows.label(at), rows.names(at, ends), ratios, during), sign, lines


def _measured(rows: Confirming, term: Term, formula: Formula, unit: str) -> Measured:
    if term.kind == "time":
        return _over_time(rows, term, formula, unit)
    return (_curve if term.kind == "curve" else _interaction)(rows, term, formula)


def is_in_formula(term: Term, regression: Regression) -> bool:
    fitted = (("time" if own.pieces[0][-1].feature == PERIOD else own.kind, own.features) for own in regression.terms)
    return (term.kind, term.features) in fitted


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
        sentence, sign, verdict = unconfirmed(term.kind, list(map(rows.label, term.features))), np.nan, "no_signal"
        if term in supported and formula is not None:
            (sentence, sign, own), verdict = _measured(rows, term, formula, unit), "supported"
            effects.append(own.assign(model="confirming rows", term=number))
        feature, other = [*(regression.codings[own].name for own in term.features), None][:2]
        marks = suggestions[at].is_planned, is_in_formula(term, regression)
        lines.append((number, term.kind, feature, other, sentence, sign, p_values[at], verdict, *marks))
    return pd.DataFrame(lines, columns=Tables.TERMS.columns), effects
