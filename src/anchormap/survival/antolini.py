"""Antolini's concordance, for curves that may cross."""

from collections.abc import Callable

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.survival.concordance import follow_up_order, pair_counts
from anchormap.survival.outcome import Outcome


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
