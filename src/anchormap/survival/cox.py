"""Cox's partial likelihood and Breslow's baseline, with tied times sharing one risk set."""

import numpy as np

from anchormap.arrays import Mask, Vector
from anchormap.survival.curves import Steps, sums_from


def breslow(log_risk: Vector, time: Vector, event: Mask) -> Steps:
    """The cumulative baseline hazard, which is 0 before the first event."""
    times, index = np.unique(time, return_inverse=True)
    events = np.bincount(index, event, minlength=len(times))
    hazard = np.cumsum(events / sums_from(index, len(times), np.exp(log_risk)))
    return Steps(times[events > 0], hazard[events > 0], start=0.0)
