"""A formula as tables from which a risk can be worked out by hand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import GAP, Factor
from anchormap.survival.estimates import around, as_ratio
from anchormap.tables.printing import print_numbers

WIDEST = 1_000
"""In a wider range, a step of 1 moves a hazard ratio in its fourth decimal or not at all."""


def _factor(factor: Factor | None, formula: Formula) -> list[object]:
    """Its feature, level, low, high, base and fill."""
    if factor is None:
        return [None, None, *[np.nan] * 4]
    coding = formula.codings[factor.feature]
    if factor.level is None:
        return [coding.name, None, factor.low, factor.high, factor.base, factor.fill]
    return [coding.name, "(missing)" if factor.level == GAP else (coding.levels or ())[factor.level], *[np.nan] * 4]


def _words(factor: Factor, formula: Formula, labels: Sequence[str], *, is_alone: bool) -> str:
    name, label = _factor(factor, formula)[1], labels[factor.feature]
    if factor.level == GAP:
        return f"{label} is missing"
    if factor.level is not None:
        return f"{label} = {name}"
    low, high = print_numbers([factor.low, factor.high], spread=formula.codings[factor.feature].scale)
    return f"each 1 of {label} from {low} to {high}" if is_alone else f"each 1 of {label}"


def _step(factor: Factor, formula: Formula) -> float:
    """The step that a hazard ratio is for: 1, unless that is more than the feature's whole range or lost in it. The
    ratio would then overflow or print as 1, so it is for the power of ten that the range just holds."""
    if factor.level is not None:
        return 1.0
    own = [each for piece in formula.pieces for each in piece if each.feature == factor.feature and each.level is None]
    width = max(each.high for each in own) - min(each.low for each in own)
    return 1.0 if 1 <= round(width, 9) <= WIDEST else float(10.0 ** np.floor(np.log10(width) + 1e-9))


def formula_table(formula: Formula, labels: Sequence[str]) -> pd.DataFrame:
    """A line for each piece, in the order of their terms."""
    lines, errors = [], np.sqrt(np.maximum(formula.covariance.diagonal(), 0))
    for piece, coefficient, error in zip(formula.pieces, formula.coefficients, errors, strict=True):
        term = " × ".join(formula.codings[factor.feature].name for factor in piece)
        words = " × ".join(_words(factor, formula, labels, is_alone=len(piece) == 1) for factor in piece)
        steps = [_step(factor, formula) for factor in piece]
        if set(steps) != {1}:
            words += f" (hazard ratio for {' × '.join(print_numbers(steps))})"
        ratio = as_ratio(around(coefficient * np.prod(steps), float(error * np.prod(steps))))
        factors = [*_factor(piece[0], formula), *_factor(piece[1] if piece[1:] else None, formula)]
        lines.append([term, words, coefficient, *ratio, *factors])
    return pd.DataFrame(lines, columns=Tables.FORMULA.columns)


def baseline_table(formula: Formula, horizons: Sequence[float], strata: Sequence[str | None]) -> pd.DataFrame:
    """Under competing risks no one number gives the risk, so there is none."""
    hazards = formula.baselines if formula.competing is None else ()
    lines = [
        (name, time, float(hazard.at(time)))
        for name, hazard in zip(strata, hazards, strict=False)
        for time in sorted(horizons)
    ]
    return pd.DataFrame(lines, columns=Tables.FORMULA_BASELINE.columns)
