"""A bound for a hazard ratio whose likelihood has no peak, as when one group has no events."""

import numpy as np
from scipy.optimize import brentq

from anchormap.arrays import Mask
from anchormap.survival.cox import Likelihood
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Z
from anchormap.survival.outcome import Outcome

FAR = 20.0
"""A log ratio at which the likelihood has all but reached its limit, and sums over risk sets are still accurate."""


def one_sided_ratio(members: Mask, outcome: Outcome, *, is_high: bool) -> Estimate:
    """The members' hazard ratio against the rest, which is 0 or infinite, with its 95% profile likelihood interval.

    Weights and repeated ids hold less information than the likelihood takes them to, and a group without events
    has no robust variance. So the likelihood must fall further, by Kish's design effect with each person as one unit.
    """
    side, weights = 1 if is_high else -1, outcome.by_person(outcome.weights)
    limit = Likelihood(side * FAR * members, outcome).value - Z**2 / 2 * (weights @ weights) / weights.sum()

    def excess(beta: float) -> float:
        return Likelihood(beta * members, outcome).value - limit

    if excess(-side * FAR) >= 0:
        return NO_ESTIMATE
    bound = float(np.exp(brentq(excess, -FAR, FAR)))
    return (np.inf, bound, np.inf) if is_high else (0.0, 0.0, bound)
