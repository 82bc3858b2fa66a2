import numpy as np
import pytest

from anchormap.organizing.scoring.field import inner_bounds, ranks_against
from anchormap.organizing.scoring.judgement import Judgement
from anchormap.organizing.scoring.scorer import Assessment, score_draws


def rank_intervals(score, variance):
    zero = np.zeros(len(score))
    assessment = Assessment(score, score[:, None], zero, score[:, None], zero[:, None], variance, variance)
    judgement = Judgement(np.zeros(2), np.ones((2, 1)), np.zeros(2), np.ones((1, 1)), 0)
    bounds = inner_bounds(score_draws(score, assessment, judgement))
    return ranks_against(np.sort(score.round(9)), score, bounds, is_among=True)


def test_certain_scores_have_exact_ranks():
    assert (rank_intervals(-np.arange(200.0), np.zeros(200)) == np.arange(1, 201)).all()


def test_intervals_hold_nine_true_ranks_in_ten(rng):
    score, variance = rng.normal(size=5_000), rng.uniform(0.01, 0.2, 5_000)
    truth = (-(score + np.sqrt(variance) * rng.normal(size=5_000))).argsort().argsort() + 1
    _, low, high = rank_intervals(score, variance)
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(0.9, abs=0.025)
