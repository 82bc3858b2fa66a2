import numpy as np

from anchormap.organizing.asking.cards import Card
from anchormap.organizing.scoring.evidence import averaging, holdouts


def test_a_held_out_card_takes_every_card_that_shares_its_rows():
    cards = [Card("x", 1, np.array(members)) for members in ([0, 1], [2, 3], [4, 5], [0, 2])]
    fold, used = holdouts(averaging(cards, 6), 4, seed=0)
    assert used[fold].astype(int).tolist() == [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]]
