"""How well held-out ratings were predicted."""

from typing import TypedDict

import numpy as np
from scipy import stats
from sklearn.metrics import r2_score

from anchormap.arrays import Vector


class Skill(TypedDict):
    held_out: int
    spearman: float
    r_squared: float
    error: float | None


def spearman(first: Vector, second: Vector) -> float:
    """The rank correlation, or 0 if either side is constant."""
    return float(stats.spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else 0.0


def skill(rating: Vector, predicted: Vector) -> tuple[Skill, bool]:
    """The figures, and whether the predictions are clearly better than the ratings' mean."""
    if len(rating) < 4:
        return Skill(held_out=len(rating), spearman=0.0, r_squared=0.0, error=None), False
    r_squared, error = float(r2_score(rating, predicted)), float(np.abs(rating - predicted).mean())
    is_clear = r_squared > 0 and stats.pearsonr(rating, predicted, alternative="greater").pvalue < 0.01
    return Skill(held_out=len(rating), spearman=spearman(rating, predicted), r_squared=r_squared, error=error), is_clear
