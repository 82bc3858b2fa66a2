import numpy as np

from anchormap.ratings.intervals import FIELD_ROWS, rank_intervals
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.scorer import Assessment


def certain_intervals(rows):
    """Intervals for rows in rank order, when neither the ratings nor gaps leave any doubt."""
    score, zero = -np.arange(rows, dtype=float), np.zeros(rows)
    assessment = Assessment(score, score[:, None], zero, score[:, None], zero[:, None], zero)
    judgement = Judgement(np.zeros(2), np.ones((2, 1)), np.zeros(2), np.ones((1, 1)), 0)
    return rank_intervals(score, assessment, judgement, np.arange(rows))


def test_certain_scores_have_exact_ranks():
    assert (certain_intervals(200) == np.arange(1, 201)).all()


def test_ranks_read_off_a_sample_count_its_error():
    low, high = certain_intervals(rows := 10 * FIELD_ROWS)
    rank = np.arange(1, rows + 1)
    assert (low < high).all()
    assert ((low <= rank) & (rank <= high)).mean() > 0.8
    assert (high - low).max() < 0.03 * rows
