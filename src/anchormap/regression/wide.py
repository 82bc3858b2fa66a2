"""A ridge on every feature, of a table too wide for terms."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Indices
from anchormap.regression.fitting import with_baselines
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import GAP, Factor, Piece, feature_values
from anchormap.survival.cox import fit_linear_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import CLIP, encode, learn_coding


def wide_line(columns: Sequence[Column], outcome: Outcome, taught: Indices) -> Formula:
    """A gap is at the median, with a piece of its own. Coefficients so shrunken have no useful intervals."""
    codings, own = tuple(learn_coding(column, taught) for column in columns), outcome.take(taught)
    inputs = encode(codings, columns := [column.take(taught) for column in columns])
    beta = fit_linear_cox(inputs, own, ridge=1 + inputs.shape[1] ** 2 / own.event.sum())
    pieces: list[Piece] = []
    scales = []
    for at, coding in enumerate(codings):
        low, high = (coding.mean + side * CLIP * np.nan_to_num(coding.scale, posinf=0) for side in (-1, 1))
        factors = [Factor(at, level) for level in range(len(coding.levels or ()))]
        factors += [Factor(at, None, low, high, coding.median, coding.median)] * (coding.levels is None)
        pieces += [(factor,) for factor in (*factors, *[Factor(at, GAP)] * coding.marks_gaps)]
        scales += [coding.scale] * len(factors) + [1.0] * coding.marks_gaps
    formula = Formula(codings, tuple(pieces), beta / np.array(scales), None)
    return with_baselines(formula, feature_values(codings, columns), own, outcome.strata)
