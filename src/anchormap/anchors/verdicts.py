"""How far to trust each anchor.

Small p-values of features prove nothing here, since a projection is a function of the features even in an
untrained net. A verdict rests on observed outcomes, and on finding the anchor again.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from anchormap.arrays import Matrix, Vector, correlations

LEVEL = 0.05
RESAMPLED = 0.9
# The second ensemble saw the same batches and stopped on the same rows, so it agrees more readily than
# a fresh run would. Its bar is halfway from 0.9 to 1.
SECOND = 0.95
SAME = 0.95


def holm(p_values: Vector) -> Vector:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _twins(names: Sequence[str], table: Matrix, sign: int) -> list[str | None]:
    """For each anchor, the first earlier one whose projections are nearly the same, or nearly opposite."""
    return [
        next((names[other] for other in range(at) if sign * table[at, other] >= SAME), None) for at in range(len(names))
    ]


def verdict_table(anchors: pd.DataFrame, viewed: Matrix, trends: pd.DataFrame, found: Matrix) -> pd.DataFrame:
    """The anchors with their verdicts. `trends` has each anchor's p-value for a change in the outcome."""
    adjusted = holm(trends["trend_p"].to_numpy(float))
    # Resampling keeps the accidents of a random set of rows, and only its short length gives it away.
    is_unstable, length_p = (found[0] < RESAMPLED) | (found[1] < SECOND), anchors["length_p"].to_numpy(float)
    if (is_named := ~np.isnan(length_p)).any():
        is_unstable[is_named] |= stats.false_discovery_control(length_p[is_named]) > LEVEL
    verdict = np.select([adjusted > LEVEL, is_unstable], ["no_signal", "unstable"], "supported").astype(object)
    table = correlations(np.nan_to_num(viewed), np.nan_to_num(viewed))
    columns = {"trend_p": adjusted, "resampled": found[0], "second_ensemble": found[1]}
    twins = {
        name: np.array(_twins(list(anchors["anchor"]), table, sign), object)
        for name, sign in (("same_as", 1), ("opposite_of", -1))
    }
    return anchors.assign(verdict=verdict).join(trends.assign(**columns, **twins))
