"""A formula as a journal prints it: each feature's hazard ratio, then the coefficients and the baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.formula.effects import value_names, varied
from anchormap.explaining.formula.pieces import GAP, PERIOD, Factor, Formula, piece_values, with_fills
from anchormap.pages.printing import print_time, with_unit
from anchormap.survival.estimates import Estimate, around, as_ratio
from anchormap.tables.columns import Column
from anchormap.tables.encoding import commonest_first
from anchormap.tables.filling import feature_values
from anchormap.tables.printing import print_numbers

TIME, MISSING = "(time)", "(missing)"
WIDEST = 1_000
"""In a wider range, a step of 1 moves a hazard ratio in its fourth decimal or not at all."""


def _period(start: float, stop: float, unit: str) -> str:
    if np.isinf(stop):
        return f"after {with_unit(start, unit, 'time')}"
    if start < 0:
        return f"up to {with_unit(stop, unit, 'time')}"
    return f"from {print_time(start)} to {with_unit(stop, unit)}"


def periods(edges: Sequence[float], unit: str) -> list[str]:
    return [_period(start, stop, unit) for start, stop in pairwise(edges)]


def _edges(formula: Formula, start: float = 0.0) -> list[float]:
    return [start, *([] if formula.cuts is None else formula.cuts.tolist()), np.inf]


def _places(formula: Formula) -> dict[int, list[int]]:
    """For each feature of the formula, the pieces that it is in."""
    found: dict[int, list[int]] = {}
    for place, piece in enumerate(formula.pieces):
        for at in {factor.feature for factor in piece} - {PERIOD}:
            found.setdefault(at, []).append(place)
    return dict(sorted(found.items()))


def _ratio(formula: Formula, places: Sequence[int], step: Vector) -> Estimate:
    """For a `step` in the pieces at these `places`."""
    variance = np.nan if formula.covariance is None else step @ formula.covariance[np.ix_(places, places)] @ step
    return as_ratio(around(float(step @ formula.coefficients[list(places)]), float(np.sqrt(np.abs(variance)))))


def quartiles(known: Vector, low: float, high: float) -> list[float]:
    """The lower and the upper, as R's `quantile` has them, within the range that the formula follows. That range
    stands in for them where they are equal, or the number has only two values."""
    ends = np.clip(np.quantile(known, [0.25, 0.75]), low, high).tolist()
    return ends if ends[0] < ends[1] and len(np.unique(known)) > 2 else [low, high]


def _typical(formula: Formula, values: Matrix) -> Matrix:
    """One row, in the first period, with each number's median and each category's commonest level."""
    row = np.zeros((1, len(formula.codings)))
    for at, (coding, own) in enumerate(zip(formula.codings, values.T, strict=True)):
        if len(known := own[~np.isnan(own)]):
            row[0, at] = commonest_first(known)[0] if coding.levels else np.quantile(known, 0.5, method="lower")
    return with_fills(row)


def _compared(factors: Sequence[Factor], values: Vector, typical: float) -> tuple[str, list[tuple[float, float]]]:
    """A feature's form, and each reference with the value that is set against it. A spline may be flat between the
    quartiles and steep beyond them, so its 5th and 95th percentiles are also set against the median."""
    if not (numbers := {factor for factor in factors if factor.level is None}):
        return "level", [(typical, level) for level in sorted({each.level or 0 for each in factors} - {GAP, typical})]
    known, ends = values[~np.isnan(values)], (min(f.low for f in numbers), max(f.high for f in numbers))
    lower, upper = quartiles(known, *ends)
    if len(numbers) == 1:
        return "logarithm" if numbers.pop().is_log else "line", [(lower, upper)]
    tails = [(typical, tail) for tail in np.clip(np.quantile(known, [0.05, 0.95]), *ends).tolist() if tail != typical]
    return "spline", list(dict.fromkeys([(lower, upper), *tails]))


def _by_period(formula: Formula, places: Sequence[int], pair: Matrix, unit: str) -> Iterator[tuple[str, Estimate]]:
    """The hazard ratio of the second row against the first, in each stretch of follow-up over which it is the same."""
    pieces, edges = [formula.pieces[place] for place in places], _edges(formula, -1)
    rows = (np.column_stack([pair[:, :-1], [period, period]]) for period in range(len(edges) - 1))
    steps = [np.diff(piece_values(pieces, each), axis=0)[0] for each in rows]
    starts = [at for at, step in enumerate(steps) if at == 0 or not np.array_equal(step, steps[at - 1])]
    during = periods([*(edges[at] for at in starts), np.inf], unit) if starts[1:] else [""]
    return zip(during, (_ratio(formula, places, steps[at]) for at in starts), strict=True)


def ratio_table(formula: Formula, columns: Sequence[Column], taught: Indices, unit: str) -> pd.DataFrame:
    """As `summary` in R's rms: each number's upper quartile against its lower, and each level against the commonest,
    in the `taught` rows. A feature that it interacts with is at its typical value, which `given` states."""
    by_name, codings = {column.name: column for column in columns}, formula.codings
    values = feature_values(codings, [by_name[coding.name].take(taught) for coding in codings])
    typical, labels = _typical(formula, values), [by_name[coding.name].label for coding in codings]
    lines = []
    for at, places in _places(formula).items():
        pieces, start = [formula.pieces[place] for place in places], (codings[at].name, labels[at])
        alone = [piece[0] for piece in pieces if len(piece) == 1]
        others = sorted({factor.feature for piece in pieces for factor in piece} - {at, PERIOD})
        given = ", ".join(f"{labels[each]} = {value_names(codings[each], [typical[0, each]])[0]}" for each in others)
        form, compared = _compared(alone, values[:, at], typical[0, at])
        shown = sorted({value for pair in compared for value in pair})
        names = dict(zip(shown, value_names(codings[at], shown), strict=True))
        lines += [
            (*start, form, names[pair[1]], names[pair[0]], during, given, *ratio)
            for pair in compared
            for during, ratio in _by_period(formula, places, varied(typical, at, pair), unit)
        ]
        gaps = [place for place, piece in zip(places, pieces, strict=True) if piece == (Factor(at, GAP),)]
        lines += [(*start, "gap", MISSING, "", "", "", *_ratio(formula, [place], np.ones(1))) for place in gaps]
    return pd.DataFrame(lines, columns=Tables.HAZARD_RATIOS.columns[1:])


def _factor(factor: Factor | None, formula: Formula) -> list[object]:
    """Its feature, level, low, high, base and fill."""
    if factor is None:
        return [None, None, *[np.nan] * 4]
    if factor.feature == PERIOD:
        return [TIME, None, *_edges(formula)[factor.level or 0 :][:2], np.nan, np.nan]
    coding = formula.codings[factor.feature]
    if factor.level is None:
        fill = factor.fill if factor.filled is None else np.nan
        return [coding.name, None, factor.low, factor.high, factor.base, fill]
    return [coding.name, MISSING if factor.level == GAP else (coding.levels or ())[factor.level], *[np.nan] * 4]


def _printed_numbers(formula: Formula) -> dict[int, dict[float, str]]:
    """Each feature's limits and bases, in digits that move none of its factors by a thousandth of its spread."""
    found = {}
    for at, places in _places(formula).items():
        factors = [each for place in places for each in formula.pieces[place] if each.feature == at]
        if own := [each for each in factors if each.level is None]:
            numbers = sorted({number for each in own for number in (each.low, each.high, each.base)})
            spreads = [each.low if each.is_log else each.high - each.low for each in own]
            texts = print_numbers(numbers, spread=min(formula.codings[at].scale, *spreads) / 10)
            found[at] = {number: text.replace("-", "−") for number, text in zip(numbers, texts, strict=True)}
    return found


def _words(factor: Factor, formula: Formula, label: str, texts: Mapping[float, str]) -> str:
    if factor.level is not None:
        return f"{label} is missing" if factor.level == GAP else f"{label} = {_factor(factor, formula)[1]}"
    held, base = f"{label} [{texts[factor.low]} to {texts[factor.high]}]", texts[factor.base]
    if factor.is_log:
        return f"ln({held} / {base})"
    return held if factor.base == 0 else f"{held} {'+' if factor.base < 0 else '−'} {base.removeprefix('−')}"


def _step(factor: Factor) -> float:
    """The step that a piece's hazard ratio is for: 1, unless that is more than the factor's whole range or lost in it.
    The ratio would then be absurd or print as 1, so it is for the power of ten that the range just holds."""
    if factor.level is not None:
        return 1.0
    width = (np.log(factor.high / factor.low) if factor.is_log else factor.high - factor.low) or 1
    return 1.0 if 1 <= round(width, 9) <= WIDEST else float(10.0 ** np.floor(np.log10(width) + 1e-9))


def formula_table(formula: Formula, labels: Mapping[str, str], unit: str) -> pd.DataFrame:
    """A line for each coefficient. `piece` is the expression that it multiplies."""
    lines, texts, during = [], _printed_numbers(formula), periods(_edges(formula, -1), unit)
    for place, piece in enumerate(formula.pieces):
        plain, second = [factor for factor in piece if factor.feature != PERIOD], piece[1] if piece[1:] else None
        parts = [
            _words(each, formula, labels[formula.codings[each.feature].name], texts.get(each.feature, {}))
            for each in plain
        ]
        words = " × ".join(f"({part})" for part in parts) if parts[1:] else parts[0]
        words += f", only {during[piece[-1].level or 0]}" if len(plain) < len(piece) else ""
        factors, step = [_factor(piece[0], formula), _factor(second, formula)], np.prod(list(map(_step, plain)))
        term = " × ".join(str(each[0]) for each in factors[: len(piece)])
        figures = formula.coefficients[place], *_ratio(formula, [place], np.array([step]))
        logs = piece[0].is_log, second is not None and second.is_log
        lines.append([term, words, *figures, *factors[0], *factors[1], *logs, step])
    return pd.DataFrame(lines, columns=Tables.FORMULA.columns)


def candidate_parameters(columns: Sequence[Column], formula: Formula | None) -> int:
    """One for each number that was offered and each level of a category but its first, kept or not, and every
    coefficient that the formula has beyond those."""
    offered = Counter(
        {each.name: len(np.unique(each.values[each.known])) - 1 if each.levels else 1 for each in columns}
    )
    if formula is None:
        return (+offered).total()
    plain = [piece[0] for piece in formula.pieces if len(piece) == 1 and piece[0].level != GAP]
    fitted = Counter(formula.codings[factor.feature].name for factor in plain)
    return (offered | fitted).total() + len(formula.pieces) - len(plain)


def baseline_table(formula: Formula, horizons: Sequence[float], strata: Sequence[str | None]) -> pd.DataFrame:
    """At the horizons, and where periods end. Under competing risks no one number gives the risk, so there is none."""
    hazards = formula.baselines if formula.competing is None else ()
    lines = [
        (name, time, float(hazard.at(time)))
        for name, hazard in zip(strata, hazards, strict=False)
        for time in sorted({*horizons, *_edges(formula)[1:-1]})
    ]
    return pd.DataFrame(lines, columns=Tables.FORMULA_BASELINE.columns)
