"""Vetoes: a rater who marks a row down, whatever else it does, once one thing is bad enough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.ratings.preparation import Measure, own_units


@dataclass(frozen=True)
class Veto:
    """It looks at the mean, or else the worst, of the z-scores that a row reports in `columns`.

    The threshold lies anywhere from `low` to `high`. Below it a score is at most `level + keep * score`.
    `share` is that of the raters who hold it.
    """

    group: str
    columns: Indices
    is_mean: bool
    low: float = 0.0
    high: float = 0.0
    level: float = 0.0
    keep: float = 1.0
    share: float = 1.0

    def standing(self, z: Matrix) -> Vector:
        own = z[:, self.columns]
        return np.nan_to_num(known_mean(own, axis=1) if self.is_mean else np.fmin.reduce(own, axis=1), nan=np.inf)

    def chance(self, standing: Vector) -> Vector:
        return self.share * np.clip((self.high - standing) / (self.high - self.low), 0, 1)

    def loss(self, score: Array) -> Array:
        """What a vetoed row loses."""
        return np.maximum((1 - self.keep) * score - self.level, 0)


def _described(veto: Veto, measures: Sequence[Measure], z: Matrix) -> str:
    threshold, standing = (veto.low + veto.high) / 2, veto.standing(z)
    if len(veto.columns) == 1:
        measure = measures[veto.columns[0]]
        value = own_units(np.array([threshold]), [measure])[0]
        return f"'{measure.label}' is {'below' if measure.direction > 0 else 'above'} about {measure.printed(value)}"
    if veto.is_mean:
        return (
            f"{veto.group} as a whole is in about the worst {np.mean(standing[np.isfinite(standing)] < threshold):.0%}"
        )
    return f"any measure of {veto.group} is more than about {-threshold:.1f} standard deviations worse than average"


def veto_table(vetoes: Sequence[Veto], measures: Sequence[Measure], z: Matrix, typical: float) -> pd.DataFrame:
    """`typical` is an average row's score before any veto."""
    lines = []
    for veto in vetoes:
        loss, rows = float(veto.loss(np.array(typical))), int((veto.standing(z) < (veto.low + veto.high) / 2).sum())
        lines.append((veto.group, _described(veto, measures, z), veto.low, veto.high, loss, rows, veto.share))
    return pd.DataFrame(lines, columns=Tables.VETOES.columns)
