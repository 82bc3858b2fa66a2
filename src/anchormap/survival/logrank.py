"""The log-rank test between every pair of groups."""

from itertools import combinations

import numpy as np
from scipy import special

from anchormap.arrays import Indices
from anchormap.survival.cox import score_test
from anchormap.survival.outcome import Outcome


def pairwise_logrank(outcome: Outcome, group: Indices) -> dict[tuple[int, int], float]:
    """The two-sided p-value for each pair of groups, with the hypergeometric variance for ties.

    A pair that gives the test nothing to compare has p = 1. With weights or repeated ids, it is the robust score test.
    """
    sets = outcome.risk_sets
    members = {int(label): group == label for label in np.unique(group)}
    at_risk = {label: sets.at_risk(rows) for label, rows in members.items()}
    events = {label: sets.ending(rows & outcome.event) for label, rows in members.items()}
    p_values = {}
    for first, second in combinations(members, 2):
        if outcome.is_robust:
            pair = members[first] | members[second]
            p_value = score_test(members[first][pair].astype(float), outcome.take(pair))
            p_values[first, second] = float(np.nan_to_num(p_value, nan=1))
            continue
        both, died = at_risk[first] + at_risk[second], events[first] + events[second]
        share = at_risk[first] / np.maximum(both, 1)
        excess = (events[first] - died * share).sum()
        variance = (died * share * (1 - share) * (both - died) / np.maximum(both - 1, 1)).sum()
        p_values[first, second] = float(special.chdtrc(1, excess**2 / variance)) if variance > 0 else 1.0
    return p_values
