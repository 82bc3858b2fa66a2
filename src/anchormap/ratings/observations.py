"""One form for all that is said of rows' worth: a contrast of some items' scores lay within some range.

| A rating | A card's score lay within half a point of it, or beyond it at an end of the scale |
| A label, or follow-up | A row's score was that value |
| A choice | One profile's score, less the other's, lay above zero, below it or near it |
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.ratings.cards import Card
from anchormap.ratings.posterior import Responses

T = TypeVar("T", "Items", Responses)
SLIP = 0.04
"""The chance that a choice is a wrong key, whatever the profiles."""
TIE_REACH = 0.7
"""The usual spread of the noisy difference between two profiles, from which ties get their width."""


@dataclass(frozen=True)
class Items:
    """Cards, rows or profiles. `terms` are what their scores may rest on. A rater was `shown` these z-scores of the
    measures, and these `means` of the groups; of a row with a label, nothing."""

    terms: Matrix
    shown: Matrix
    means: Matrix


@dataclass(frozen=True)
class Observations:
    """`contrasts` is (responses, items). The responses are of (score - level) / unit."""

    items: Items
    contrasts: sparse.csr_array
    responses: Responses
    level: float = 0.0
    unit: float = 1.0

    def design(self, basis: Matrix) -> Matrix:
        """For each response: its contrast of the `basis`'s sums of terms, and of the level."""
        return self.contrasts @ np.column_stack([self.items.terms @ basis, np.ones(len(self.items.terms))])

    def touching(self, items: Mask) -> Mask:
        return abs(self.contrasts) @ items > 0


def averaging(cards: Sequence[Card], rows: int) -> sparse.csr_array:
    """The matrix that takes rows to their cards' means."""
    sizes = np.array([len(card.members) for card in cards])
    members = np.concatenate([card.members for card in cards])
    return sparse.csr_array((np.repeat(1 / sizes, sizes), members, np.r_[0, sizes.cumsum()]), (len(cards), rows))


def holdouts(means: sparse.csr_array, folds: int, *, seed: int) -> tuple[Indices, Mask]:
    """Each card's fold, and for each fold the cards that share no row with it, which may be learned from."""
    fold = np.random.default_rng(seed).permutation(means.shape[0]) % folds
    return fold, (means @ (means.T @ sparse.csr_array(np.eye(folds)[fold]))).toarray().T == 0


def of_values(items: Items, values: Vector, counts: Vector, ends: tuple[float, float] | None) -> Observations:
    """A value for each item, which `counts` for so many. Ratings are whole numbers if their scale has `ends`."""
    level, unit, size = float(values.mean()), float(values.std()) or 1.0, len(values)
    reach = 0.005 * unit if ends is None or (values % 1).any() else 0.5
    low, high = values - reach, values + reach
    if ends is not None:
        low = np.where(values <= ends[0], -np.inf, np.minimum(low, ends[1] - 0.5))
        high = np.where(values >= ends[1], np.inf, np.maximum(high, ends[0] + 0.5))
    bounds = (low - level) / unit, (high - level) / unit
    responses = Responses(*bounds, counts**-0.5, np.zeros(size), np.zeros(size, int), np.ones(size, bool))
    return Observations(items, sparse.eye_array(size, format="csr"), responses, level, unit)


def of_choices(items: Items, pairs: Indices, signs: Vector, raters: Indices) -> Observations:
    """`signs` are 1 where the first of a pair was better, -1 where the second was, and 0 for a tie."""
    ties = np.bincount(raters, signs == 0) / (np.bincount(raters) + 2)
    reach, size = TIE_REACH * ndtri(0.5 + ties / 2)[raters], len(signs)
    low = np.select([signs > 0, signs == 0], [reach, -reach], -np.inf)
    high = np.select([signs < 0, signs == 0], [-reach, reach], np.inf)
    contrasts = sparse.csr_array(
        (np.tile([1.0, -1.0], size), pairs.ravel(), 2 * np.arange(size + 1)), (size, len(items.terms))
    )
    responses = Responses(low, high, np.full(size, np.sqrt(2)), np.full(size, SLIP), 1 + raters, np.ones(size, bool))
    return Observations(items, contrasts, responses)


def joined(parts: Sequence[Observations]) -> Observations:
    """All of them, on the scale of the first."""

    def stacked(each: Sequence[T]) -> T:
        return type(each[0])(*(np.concatenate([getattr(own, part.name) for own in each]) for part in fields(each[0])))

    items, responses = stacked([part.items for part in parts]), stacked([part.responses for part in parts])
    contrasts = sparse.block_diag([part.contrasts for part in parts], format="csr")
    return Observations(items, contrasts, responses, parts[0].level, parts[0].unit)
