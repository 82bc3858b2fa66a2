"""Follow-up in a few periods, each of which may have its own hazard ratios."""

from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.survival.outcome import Outcome

# Early, middle and late can be printed side by side, and each keeps enough events.
PERIODS = 3


def period_cuts(outcome: Outcome) -> Vector:
    """The ends of all periods but the last. They hold equally many events, as far as ties allow."""
    times = outcome.time[outcome.event]
    cuts = np.unique(np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower"))
    # Where most events share the last time, the only cut is the time before it.
    return cuts[cuts < times.max()] if cuts[0] < times.max() else np.unique(times)[-2:-1]


def episodes(outcome: Outcome, cuts: Vector) -> tuple[Indices, Indices, Outcome]:
    """A row for each period in which a row was at risk: whose it is, the period, and what happened in it."""
    starts, stops = np.r_[-1, cuts], np.r_[cuts, np.inf]
    entry = np.maximum(starts[:, None], np.full(len(outcome), -1.0) if outcome.entry is None else outcome.entry)
    period, rows = np.nonzero(np.minimum(outcome.time, stops[:, None]) > entry)
    own = outcome.take(rows)
    within, person = own.time <= stops[period], rows if own.person is None and own.is_robust else own.person
    time, entry = np.minimum(own.time, stops[period]), entry[period, rows]
    event, competing = own.event & within, own.competing & within
    return rows, period, replace(own, time=time, event=event, competing=competing, entry=entry, person=person)


def period_weights(outcome: Outcome, cuts: Vector) -> Vector:
    """Each period's share of the pairs that a concordance compares. The mean of a row's log risks by these is the
    one number that orders rows best."""
    sets = outcome.pooled.risk_sets
    pairs = np.bincount(np.searchsorted(cuts, sets.times), sets.ending(outcome.event) * sets.at_risk(), len(cuts) + 1)
    return pairs / pairs.sum()
