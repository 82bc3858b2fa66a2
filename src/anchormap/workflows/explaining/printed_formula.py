"""A formula as tables from which a risk can be worked out by hand."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import GAP, PERIOD, Factor
from anchormap.survival.estimates import around, as_ratio
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.wording.terms import periods

WIDEST = 1_000
"""In a wider range, a step of 1 moves a hazard ratio in its fourth decimal or not at all."""
TIME = "(time)"


def _edges(formula: Formula) -> list[float]:
    return [0.0, *([] if formula.cuts is None else formula.cuts.tolist()), np.inf]


def _factor(factor: Factor | None, formula: Formula) -> list[object]:
    """Its feature, level, low, high, base and fill."""
    if factor is None:
        return [None, None, *[np.nan] * 4]
    if factor.feature == PERIOD:
        return [TIME, None, *_edges(formula)[factor.level or 0 :][:2], np.nan, np.nan]
    coding = formula.codings[factor.feature]
    if factor.level is None:
        return [
            coding.name,
            None,
            factor.low,
            factor.high,
            factor.base,
            factor.fill if factor.filled is None else np.nan,
        ]
    return [coding.name, "(missing)" if factor.level == GAP else (coding.levels or ())[factor.level], *[np.nan] * 4]


def _words(factor: Factor, formula: Formula, labels: Mapping[str, str], *, is_alone: bool) -> str:
    name, label = _factor(factor, formula)[1], labels[formula.codings[factor.feature].name]
    if factor.level == GAP:
        return f"{label} is missing"
    if factor.level is not None:
        return f"{label} = {name}"
    low, high = print_numbers([factor.low, factor.high], spread=formula.codings[factor.feature].scale)
    return f"each 1 of {label} from {low} to {high}" if is_alone else f"each 1 of {label}"


def _steps(formula: Formula) -> dict[int, float]:
    """The step of each number that a hazard ratio is for: 1, unless that is more than its whole range or lost in it.
    The ratio would then overflow or print as 1, so it is for the power of ten that the range just holds."""
    ends: dict[int, list[float]] = {}
    for factor in (factor for piece in formula.pieces for factor in piece if factor.level is None):
        ends.setdefault(factor.feature, []).extend((factor.low, factor.high))
    widths = {at: max(own) - min(own) or 1 for at, own in ends.items()}
    return {
        at: 1.0 if 1 <= round(each, 9) <= WIDEST else float(10.0 ** np.floor(np.log10(each) + 1e-9))
        for at, each in widths.items()
    }


def formula_table(formula: Formula, labels: Mapping[str, str], unit: str) -> pd.DataFrame:
    """A line for each piece, in the order of their terms."""
    variances = np.full(len(formula.pieces), np.nan) if formula.covariance is None else formula.covariance.diagonal()
    lines, sizes, during = [], _steps(formula), periods([-1, *_edges(formula)[1:]], unit)
    for piece, coefficient, error in zip(formula.pieces, formula.coefficients, np.sqrt(np.abs(variances)), strict=True):
        plain = [factor for factor in piece if factor.feature != PERIOD]
        factors = [_factor(piece[0], formula), _factor(piece[1] if piece[1:] else None, formula)]
        words = " × ".join(_words(factor, formula, labels, is_alone=len(plain) == 1) for factor in plain)
        words += f", more {during[piece[-1].level or 0]}" if len(plain) < len(piece) else ""
        steps = [sizes[factor.feature] if factor.level is None else 1.0 for factor in plain]
        if set(steps) != {1}:
            words += f" (hazard ratio for {' × '.join(print_numbers(steps))})"
        ratio = as_ratio(around(coefficient * np.prod(steps), float(error * np.prod(steps))))
        term = " × ".join(str(each[0]) for each in factors[: len(piece)])
        lines.append([term, words, coefficient, *ratio, *factors[0], *factors[1]])
    return pd.DataFrame(lines, columns=Tables.FORMULA.columns)


def baseline_table(formula: Formula, horizons: Sequence[float], strata: Sequence[str | None]) -> pd.DataFrame:
    """At the horizons, and where periods end. Under competing risks no one number gives the risk, so there is none."""
    hazards = formula.baselines if formula.competing is None else ()
    lines = [
        (name, time, float(hazard.at(time)))
        for name, hazard in zip(strata, hazards, strict=False)
        for time in sorted({*horizons, *_edges(formula)[1:-1]})
    ]
    return pd.DataFrame(lines, columns=Tables.FORMULA_BASELINE.columns)
