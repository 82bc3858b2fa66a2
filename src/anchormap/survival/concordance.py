"""Harrell's concordance, under any design or for many scores at once, and Antolini's for curves that may cross."""

from collections.abc import Callable

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.survival.estimates import Statistic
from anchormap.survival.outcome import Outcome


def _below(ranks: Indices, weights: Vector, asked: Indices, start: Indices, stop: Indices) -> tuple[Vector, Vector]:
    """For each asked rank: the weight of the lower ranks from `start` to `stop`, with equal ones counting a half;
    and the weight of them all. A wavelet matrix answers every question at once, a bit at a time."""
    running = np.r_[0, np.cumsum(weights)]
    below, whole = np.zeros(len(asked)), running[stop] - running[start]
    for bit in reversed(range(int(max(ranks.max(initial=0), asked.max(initial=0))).bit_length())):
        is_zero, is_above = ranks >> bit & 1 == 0, asked >> bit & 1 == 1
        zeros, running = np.r_[0, np.cumsum(is_zero)], np.r_[0, np.cumsum(weights * is_zero)]
        below += is_above * (running[stop] - running[start])
        start, stop = (np.where(is_above, zeros[-1] + each - zeros[each], zeros[each]) for each in (start, stop))
        order = np.argsort(~is_zero, kind="stable")
        ranks, weights = ranks[order], weights[order]
    running = np.r_[0, np.cumsum(weights)]
    return below + (running[stop] - running[start]) / 2, whole


def concordance_statistic(risk: Vector, outcome: Outcome, by_event: Vector | None = None) -> Statistic:
    """Harrell's C as R's survival has it: an event is compared with the rows then at risk in its stratum, and a
    pair weighs the product of its weights, times `by_event` of the row that ends first."""
    sets, event, weights = outcome.risk_sets, outcome.event, outcome.weights
    rank, ends = np.unique(risk, return_inverse=True)[1], sets.last * 2 + ~event
    starts = np.zeros(len(ends), int) if sets.first is None else sets.first * 2
    cases = np.flatnonzero(event)[np.argsort(ends[event], kind="stable")]
    emphasis = 1.0 if by_event is None else by_event[cases]
    lower, pairs = _below(
        rank[cases], weights[cases] * emphasis, rank, *(np.searchsorted(ends[cases], at) for at in (starts, ends))
    )
    if not (total := weights @ pairs) > 0:
        return Statistic(0.5, np.zeros(len(ends)))
    value = 1 - weights @ lower / total
    influence = (1 - value) * pairs - lower
    # A row that enters after an event ends after it too, so its entry takes its weight back.
    late = np.flatnonzero(starts)
    rows, keys = np.r_[np.arange(len(ends)), late], np.r_[ends, starts[late] - 1]
    order, signed = np.argsort(keys, kind="stable"), np.r_[weights, -weights[late]]
    start = np.searchsorted(keys[order], ends[cases], side="right")
    lower, pairs = _below(rank[rows[order]], signed[order], rank[cases], start, np.full(len(cases), len(keys)))
    influence[cases] += emphasis * (lower - value * pairs)
    return Statistic(float(value), weights * influence / total)


def uno_weights(outcome: Outcome, moment: float) -> Vector:
    """For each row that ends by the `moment`, the inverse square of the chance in its stratum of being followed so
    far (Uno et al. 2011). Another cause is no loss to follow-up, and at a tied time losses come last."""
    sets, ended = outcome.risk_sets, outcome.event | outcome.competing
    lost = sets.ending(~ended) / np.maximum(sets.at_risk() - sets.ending(ended), 1e-12)
    staying = np.log(np.maximum(1 - lost, 1e-12))
    return (outcome.time <= moment) * np.exp(-2 * (sets.exposure(staying) - staying[sets.last]))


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


def _tied_events(survival: Vector, time: Vector) -> tuple[float, int]:
    """Two events at one time count in both orders: as 1 if their predictions are equal, and else a half."""
    sizes = (np.unique(each, axis=0, return_counts=True)[1] for each in (time, np.column_stack([time, survival])))
    pairs, equal = (int(each @ (each - 1)) for each in sizes)
    return (pairs + equal) / 2, pairs


def _within_step(survival: Vector, outcome: Outcome) -> tuple[float, int]:
    """Credit and pairs among the rows whose follow-up ends within one step of the curves."""
    time, event = outcome.time, outcome.event
    higher, tied, pairs = pair_counts(-survival[None], follow_up_order(outcome), event)
    credit, counted = _tied_events(survival[event], time[event])
    credit, counted = credit + higher[0] + tied[0] / 2, counted + pairs
    # An event and a censoring at one time also count in both orders.
    for moment in np.intersect1d(time[event], time[~event]):
        now = time == moment
        higher, tied, pairs = pair_counts(-survival[None, now], (~event[now]).astype(int), event[now])
        credit, counted = credit + higher[0] + tied[0] / 2, counted + pairs
    return float(credit), counted


def antolini(survival_at: Callable[[Indices, float], Vector], steps: Vector, outcome: Outcome) -> float:
    """How often a row with an event has the lower predicted survival, at that time, than one that outlives it.

    `survival_at` gives some rows' predictions at one time, and they change only at `steps`. Ties are handled
    as by pycox's default, `adj_antolini`. With no pair to compare, it is 1/2.
    """
    time, event = outcome.time, outcome.event
    order = np.argsort(time, kind="stable")
    step = np.searchsorted(steps, time[order], side="right")
    credit, pairs = 0.0, 0
    for number in np.unique(step[event[order]]):
        start, end = np.searchsorted(step, [number, number + 1])
        own, survival = order[start:end], survival_at(order[start:], float(time[order[start]]))
        within, later = _within_step(survival[: len(own)], outcome.take(own)), np.sort(survival[len(own) :])
        events = survival[: len(own)][event[own]]
        below = sum(np.searchsorted(later, events, side).sum() for side in ("left", "right")) / 2
        credit += within[0] + len(later) * len(events) - below
        pairs += within[1] + len(later) * len(events)
    return credit / pairs if pairs else 0.5
