import numpy as np
import pytest
from scipy import sparse

from anchormap.ratings.cards import Card
from anchormap.ratings.observations import Observations, of_cards, of_weights


def test_a_held_out_card_takes_every_card_that_shares_its_rows():
    cards = [Card("x", 1, np.array(members)) for members in ([0, 1], [2, 3], [4, 5], [0, 2])]
    fold, used = of_cards(np.zeros((6, 1)), cards, np.zeros(4), np.ones(4)).holdouts(4, seed=0)
    assert used[fold].astype(int).tolist() == [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]]


def test_differences_that_share_their_rows_are_held_out_together():
    contrasts = sparse.csr_array([[1.0, -1, 0, 0], [1, 1, 0, 0], [0, 0, 1, -1]])
    fold, used = Observations(np.zeros((4, 1)), contrasts, np.zeros(3), np.ones(3)).holdouts(3, seed=0)
    assert used[fold].astype(int).tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


def test_a_stated_weight_is_shared_by_its_group_s_measures(deck):
    stated = of_weights(deck.prepared.layout.measures, np.array([0.5, 0.3, 0.2, 0]))
    assert stated.directions() @ stated.values == pytest.approx(np.repeat([0.1, 0.06, 0.04, 0], 5))
    assert stated.directions(np.tile([4, 1, 0, 0, 0], 4))[:6, 0] == pytest.approx([0.8, 0.2, 0, 0, 0, 0])


def test_directions_are_the_pseudo_inverse_of_any_contrasts(rng):
    z, contrasts = rng.normal(size=(5, 7)), rng.normal(size=(3, 5))
    observed = Observations(z, sparse.csr_array(contrasts), np.zeros(3), np.ones(3))
    assert observed.directions() == pytest.approx(np.linalg.pinv(contrasts @ z))
