"""Who is still seen at each time, and how sure a summary of the rows is."""

from collections.abc import Callable

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome


def censoring_curve(outcome: Outcome) -> Steps:
    """The chance of not yet being censored. At a tied time, events leave before censorings."""
    sets, ended = outcome.pooled.risk_sets, outcome.event | outcome.competing
    exposed = sets.at_risk() - sets.ending(ended)
    return Steps(sets.times, np.cumprod(np.maximum(1 - sets.ending(~ended) / np.maximum(exposed, 1e-12), 0)))


def jackknife(statistics: Callable[[Mask], Vector], group: Indices) -> Matrix:
    """Each statistic of all rows with its 95% interval, as (3, statistics), by leaving out a group at a time."""
    whole, labels = statistics(np.ones(len(group), bool)), np.unique(group)
    without = np.array([statistics(group != label) for label in labels])
    margin = special.stdtrit(len(labels) - 1, 0.975) * np.sqrt((len(labels) - 1) * without.var(axis=0))
    return np.array([whole, whole - margin, whole + margin])
