"""How close predicted survival comes to what happened, and how sure a summary of it is."""

from collections.abc import Callable

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.survival.curves import Steps, kaplan_meier
from anchormap.survival.outcome import Outcome


def censoring_curve(outcome: Outcome) -> Steps:
    """The chance of not yet being censored. At a tied time, events leave before censorings."""
    sets = outcome.risk_sets
    exposed = sets.at_risk() - sets.ending(outcome.event)
    return Steps(sets.times, np.cumprod(1 - sets.ending(~outcome.event) / np.maximum(exposed, 1)))


def brier_errors(survival: Vector | float, moment: float, outcome: Outcome, censoring: Steps) -> Vector:
    """Each row's squared error at one time, weighted by the inverse chance of being seen (Graf et al. 1999)."""
    died, alive = outcome.event & (outcome.time <= moment), outcome.time > moment
    seen = np.where(died, censoring.at(np.nextafter(outcome.time, -np.inf)), censoring.at(moment))
    return (died | alive) * (alive - np.asarray(survival)) ** 2 / np.maximum(seen, 1e-12)


def survival_interval(outcome: Outcome, moment: float) -> tuple[float, float, float]:
    """Kaplan-Meier survival at one time, with Greenwood's 95% interval on the log-log scale.

    All three are NaN if follow-up ends sooner with the curve above 0.
    """
    survival = float(kaplan_meier(outcome).at(moment)) if len(outcome) else np.nan
    if not len(outcome) or (outcome.time.max() < moment and survival > 0):
        return np.nan, np.nan, np.nan
    if survival in (0, 1):
        return survival, np.nan, np.nan
    sets = outcome.risk_sets
    events, at_risk = (each[sets.times <= moment] for each in (sets.ending(outcome.event), sets.at_risk()))
    margin = special.ndtri(0.975) * np.sqrt((events / (at_risk * (at_risk - events))).sum()) / -np.log(survival)
    return survival, float(survival ** np.exp(margin)), float(survival ** np.exp(-margin))


def jackknife(statistics: Callable[[Mask], Vector], group: Indices) -> Matrix:
    """Each statistic of all rows with its 95% interval, as (3, statistics), by leaving out a group at a time."""
    whole, labels = statistics(np.ones(len(group), bool)), np.unique(group)
    without = np.array([statistics(group != label) for label in labels])
    margin = special.stdtrit(len(labels) - 1, 0.975) * np.sqrt((len(labels) - 1) * without.var(axis=0))
    return np.array([whole, whole - margin, whole + margin])
