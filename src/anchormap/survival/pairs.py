"""Concordance under any design, with each row's influence on it."""

import numpy as np

from anchormap.arrays import Indices, Vector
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
