"""Scores as they might be, given the doubt in the weights and in each row's gaps.

A band's probability and a rank's interval are both read off these draws, against the published scores and cuts, so
they can't disagree.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.ratings.judgement import DRAWS, Judgement
from anchormap.ratings.scorer import Assessment

_NOISE = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
_TURNS = _NOISE[(np.arange(DRAWS)[:, None] + np.arange(DRAWS)) % DRAWS]


def score_draws(score: Vector, assessment: Assessment, judgement: Judgement) -> Matrix:
    """Unbounded scores as (rows, draws), each row's in rising order. A row takes the noise in an order of its own."""
    turn = (np.abs(score) * 1e6).round().astype(np.int64) % DRAWS
    own = np.sqrt(assessment.gap_variance + judgement.misfit**2)[:, None] * _TURNS[turn]
    spaced = np.linspace(0, len(judgement.intercept) - 1, DRAWS).astype(int)
    return np.sort(score[:, None] + judgement.deviations(assessment.filled, assessment.least)[:, spaced] + own)


def inner_bounds(drawn: Matrix) -> Matrix:
    """Each row's 90% interval, as (rows, 2). It lies within any range that holds 95% of the draws."""
    return drawn[:, [DRAWS // 20, -1 - DRAWS // 20]]


def ranks_against(field: Vector, score: Vector, bounds: Matrix, *, is_among: bool) -> Matrix:
    """The rank of each score, and the best and worst within its `bounds`, as (3, rows).

    `field` is rounded and in rising order. A row that `is_among` it doesn't count as its own rival.
    """
    own, best, worst = (
        1 + len(field) - np.searchsorted(field, each.round(9), "right") for each in (score, bounds[:, 1], bounds[:, 0])
    )
    return np.array([own, np.minimum(own, best), np.maximum(own, worst - is_among)], float)


def class_chances(score: Vector, assessment: Assessment, judgement: Judgement, classes: int) -> Matrix:
    """The chance that a rating of each row is nearest to each class's place, 1 and up, as (rows, classes).

    The row's gaps and the rater's own scatter are normal about each draw of the weights.
    """
    below = np.empty((len(score), classes - 1))
    for part in chunks(len(score), width=len(judgement.intercept)):
        drawn = judgement.draws(assessment.filled[part], assessment.least[part])
        drawn += score[part, None] - drawn.mean(axis=1, keepdims=True)
        spread = np.sqrt(assessment.gap_variance[part] + judgement.misfit**2 + judgement.noise**2)[:, None]
        below[part] = np.column_stack(
            [ndtr((place + 0.5 - drawn) / spread).mean(axis=1) for place in range(1, classes)]
        )
    return np.diff(below, axis=1, prepend=0, append=1)


def ranked(score: pd.Series, groups: Indices | None = None) -> pd.Series:
    """Each row's rank, perhaps within its group. Equal scores share the better one."""
    among = score.round(9) if groups is None else score.round(9).groupby(groups)
    return among.rank(method="min", ascending=False).astype("Int64")
