"""Archipelago: which features act together, and what each set of them is worth (Tsang et al. 2020)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks

TOP_PAIRS = 3
LEAST_STRENGTH = 0.01
"""A pair interacts only if its squared mixed difference is at least this share of the function's variance."""


@dataclass(frozen=True)
class Hybrids:
    """A function with several outputs, on mixtures of `rows` and a `baseline`. A feature is a set of columns."""

    function: Callable[[Matrix], Matrix]
    rows: Matrix
    baseline: Vector
    features: Sequence[slice]

    def __call__(self, chosen: Mask, *, others: bool) -> Array:
        """For each line of `chosen` (sets, features): those features from the row and the rest from the
        baseline or, with `others`, the reverse. Gives (sets, rows, outputs)."""
        values = []
        for part in chunks(len(chosen), width=self.rows.size):
            columns = np.zeros((len(chosen[part]), 1, len(self.baseline)), bool)
            for feature, own in enumerate(self.features):
                columns[:, 0, own] = chosen[part, feature, None]
            mixed = np.where(columns != others, self.rows, self.baseline)
            values.append(self.function(mixed.reshape(-1, len(self.baseline))).reshape(*mixed.shape[:2], -1))
        return np.nan_to_num(np.concatenate(values))


def pair_strengths(hybrids: Hybrids) -> tuple[Indices, Indices, Matrix]:
    """Each pair of features, and its squared mixed difference as (pairs, outputs).

    It is averaged over the rows and over two contexts: all else from the row, and all else from the baseline.
    """
    size = len(hybrids.features)
    (first, second), single = np.triu_indices(size, 1), np.eye(size, dtype=bool)
    sets = np.vstack([np.zeros(size, bool), single, single[first] | single[second]])
    strengths = []
    for others in (False, True):
        none, one, both = np.split(hybrids(sets, others=others), [1, size + 1])
        strengths.append(((both - one[first] - one[second] + none) ** 2).mean(axis=1))
    return first, second, np.mean(strengths, axis=0)


def islands(size: int, first: Indices, second: Indices, strength: Vector, variance: float) -> list[Indices]:
    """The sets that the strongest pairs merge into."""
    top = np.argsort(-strength, kind="stable")[:TOP_PAIRS]
    top = top[strength[top] > LEAST_STRENGTH * variance]
    labels = connected_components(coo_array((np.ones(len(top)), (first[top], second[top])), (size, size)), False)[1]
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels[first[top]])]


def credit(hybrids: Hybrids, members: Indices) -> Matrix:
    """f(the baseline with this set from the row) - f(the baseline), as (rows, outputs)."""
    sets = np.zeros((2, len(hybrids.features)), bool)
    sets[1, members] = True
    return np.diff(hybrids(sets, others=False), axis=0)[0]
