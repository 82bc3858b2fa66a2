"""90% intervals for ranks, and the chances of classes. They count both the doubt in the ratings and each row's gaps."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from anchormap.arrays import Indices, Matrix, Vector, chunks, sample
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.scorer import Assessment

DRAWS = 300
FIELD_ROWS = 5_000
"""A draw's ranks are read off this many rows, which is all of them unless the table is larger."""
_NOISE = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))


def _deviations(assessment: Assessment, judgement: Judgement, rows: Indices) -> Matrix:
    """How far each draw of the rater's weights moves the scores, as (rows, draws)."""
    scores = judgement.draws(assessment.filled[rows], assessment.least[rows])
    return scores - scores.mean(axis=1, keepdims=True)


def score_draws(score: Vector, assessment: Assessment, judgement: Judgement, rows: Indices) -> Matrix:
    """Scores as they might be, as (draws, rows). Each row takes the noise in an order of its own."""
    shift = (np.abs(score[rows]) * 1e6).round().astype(np.int64)
    gaps = np.sqrt(assessment.gap_variance[rows]) * _NOISE[(np.arange(DRAWS)[:, None] + shift) % DRAWS]
    spaced = np.linspace(0, len(judgement.intercept) - 1, DRAWS).astype(int)
    return score[rows] + _deviations(assessment, judgement, rows)[:, spaced].T + gaps


def class_chances(score: Vector, assessment: Assessment, judgement: Judgement, classes: int) -> Matrix:
    """The chance that a rating of each row is nearest to each class's place, 1 and up, as (rows, classes).

    The row's gaps and the rater's own scatter are normal about each draw of the weights.
    """
    below = np.empty((len(score), classes - 1))
    for part in chunks(len(score), width=len(judgement.intercept)):
        drawn = score[part, None] + _deviations(assessment, judgement, np.arange(len(score))[part])
        spread = np.sqrt(assessment.gap_variance[part] + judgement.noise**2)[:, None]
        below[part] = np.column_stack(
            [ndtr((place + 0.5 - drawn) / spread).mean(axis=1) for place in range(1, classes)]
        )
    return np.diff(below, axis=1, prepend=0, append=1)


def ranked(score: pd.Series, groups: Indices | None = None) -> pd.Series:
    """Each row's rank, perhaps within its group. Equal scores share the better one."""
    among = score.round(9) if groups is None else score.round(9).groupby(groups)
    return among.rank(method="min", ascending=False).astype("Int64")


def choose_rivals(score: Vector, rows: Indices) -> Indices:
    return sample(rows[np.argsort(score[rows], kind="stable")], FIELD_ROWS, seed=0)


def rank_bounds(drawn: Matrix, field: Matrix, rows: int) -> Matrix:
    """The 5th and 95th percentiles of the rank of each column of `drawn`, as (2, columns).

    `field` has the draws of the rivals, each draw in rising order. They stand for `rows` rows.
    """
    rivals = field.shape[1]
    better = rivals - np.array(
        [np.searchsorted(each, own + 1e-9, "right") for each, own in zip(field, drawn, strict=True)]
    )
    # A count among sampled rivals has an error of its own, which is zero if they are all the rows.
    variance = (better + 1) * (rivals - better + 1) * (1 / rivals - 1 / rows)
    bounds = np.sort(better + np.sqrt(variance) * _NOISE[::-1, None], axis=0)[[DRAWS // 20 - 1, -(DRAWS // 20)]]
    return np.clip(np.round(1 + bounds * rows / rivals), 1, rows)


def rank_intervals(score: Vector, assessment: Assessment, judgement: Judgement, rows: Indices) -> Matrix:
    """The 5th and 95th percentiles of the rank among `rows`, as (2, rows). `score` is unbounded.

    In each draw the rater's weights are the same for every row, and every row's gaps are drawn afresh.
    """
    field = np.sort(score_draws(score, assessment, judgement, choose_rivals(score, rows)))
    parts = chunks(len(rows), width=len(judgement.intercept))
    return np.hstack(
        [rank_bounds(score_draws(score, assessment, judgement, rows[part]), field, len(rows)) for part in parts]
    )
