"""The log-rank test between every pair of groups."""

from itertools import combinations

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Vector
from anchormap.survival.curves import sums_from


def pairwise_logrank(time: Vector, event: Mask, group: Indices) -> dict[tuple[int, int], float]:
    """The two-sided p-value for each pair of groups, with the hypergeometric variance for ties.

    A pair that gives the test nothing to compare has p = 1.
    """
    times, index = np.unique(time, return_inverse=True)
    members = {int(label): group == label for label in np.unique(group)}
    at_risk = {label: sums_from(index[rows], len(times)) for label, rows in members.items()}
    events = {label: np.bincount(index[rows & event], minlength=len(times)) for label, rows in members.items()}
    p_values = {}
    for first, second in combinations(members, 2):
        both, died = at_risk[first] + at_risk[second], events[first] + events[second]
        share = at_risk[first] / np.maximum(both, 1)
        excess = (events[first] - died * share).sum()
        variance = (died * share * (1 - share) * (both - died) / np.maximum(both - 1, 1)).sum()
        p_values[first, second] = float(special.chdtrc(1, excess**2 / variance)) if variance > 0 else 1.0
    return p_values
