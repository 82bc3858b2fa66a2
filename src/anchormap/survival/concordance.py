"""Harrell's concordance in n log n, for many risk scores at once."""

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.survival.outcome import Outcome
from anchormap.survival.pairs import concordance_statistic

_BLOCK = 16


def _inversions(keys: Array, counted: Array) -> Vector:
    """For each row of `keys`: over its counted places, how many earlier places hold a greater key.

    A merge sort of all rows together. Key, side and flag share one integer, so that each merge is
    one call of numpy's vectorised sort.
    """
    scores, size = keys.shape
    merges = max(0, int(np.ceil(np.log2(size / _BLOCK))))
    block = -(-size // 2**merges)
    packed = np.full((scores, block * 2**merges), (int(keys.max()) + 1) * 4, np.int32)
    packed[:, :size] = keys * 4 + counted
    places = np.ascontiguousarray(packed.reshape(scores, -1, block).transpose(2, 0, 1))
    greater = np.zeros(places.shape, np.int8)
    for shift in range(1, block):
        greater[shift:] += places[:-shift] > places[shift:] | 3
    total = (greater * (places & 1)).sum(axis=(0, 2), dtype=np.int64)
    for _ in range(merges):
        halves = packed.reshape(scores, -1, 2, block)
        halves[:, :, 1] |= 2
        merged = packed.reshape(scores, -1, 2 * block)
        merged.sort(axis=-1)
        right = (merged >> 1) & 1
        left_after = np.cumsum(right, axis=-1, dtype=np.int32)
        left_after += block - 1 - np.arange(2 * block, dtype=np.int32)
        total += (left_after * (right & merged)).sum(axis=(1, 2), dtype=np.int64)
        packed &= ~2
        block *= 2
    return total


def _run_ends(ordered: Array) -> Array:
    """For each place in sorted rows, the last place that holds the same value."""
    places = np.arange(ordered.shape[1], dtype=np.int32)
    is_last = np.ones(ordered.shape, bool)
    is_last[:, :-1] = ordered[:, 1:] != ordered[:, :-1]
    return np.minimum.accumulate(np.where(is_last, places, places[-1])[:, ::-1], axis=1)[:, ::-1]


def pair_counts(scores: Matrix, keys: Indices, counted: Mask) -> tuple[Vector, Vector, int]:
    """Among pairs of a counted row and a row with a greater key: how many have the first score
    higher, how many have it equal, and how many there are.

    `scores` is (number of scores, rows) and `keys` holds small whole numbers.
    """
    pairs = int((len(keys) - np.cumsum(np.bincount(keys)))[keys[counted]].sum())
    tags = (keys * 2 + counted).astype(np.int32)
    order = np.argsort(scores, axis=1)
    ordered, tagged = np.take_along_axis(scores, order, axis=1), tags[order]
    tied = np.zeros(len(scores), np.int64)
    rises = ordered[:, 1:] != ordered[:, :-1]
    if (ties := ~rises.all(axis=1)).any():
        rank = np.pad(np.cumsum(rises[ties], axis=1), ((0, 0), (1, 0)))
        joint = np.sort(rank << 32 | tagged[ties], axis=1)
        tagged[ties] = joint & 0xFFFFFFFF
        tied[ties] = ((_run_ends(rank) - _run_ends(joint >> 1)) * (joint & 1)).sum(axis=1)
    return _inversions(tagged >> 1, tagged & 1), tied, pairs


def follow_up_order(outcome: Outcome) -> Indices:
    """Ranks under which a row censored at an event's time outlives that event, and tied events tie."""
    return outcome.risk_sets.last * 2 + ~outcome.event


def harrell(risks: Matrix, outcome: Outcome) -> Vector:
    """Harrell's C for each row of `risks`, which is (number of scores, rows).

    Equal risks count a half, and two events at one time are not compared. With no pair to compare, C is 1/2.
    """
    if not outcome.event.any():
        return np.full(len(risks), 0.5)
    if not outcome.is_plain:
        return np.array([concordance_statistic(risk, outcome).value for risk in risks])
    higher, tied, pairs = pair_counts(risks, follow_up_order(outcome), outcome.event)
    return (higher + tied / 2) / pairs if pairs else np.full(len(risks), 0.5)
