"""Survival losses, as slopes for a whole stack."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.nets.stack import Pass


@dataclass(frozen=True)
class CoxLoss:
    """The negative log partial likelihood per event of each batch; tied times share one risk set.

    A batch with no event has no slope.
    """

    time: Vector
    event: Mask
    # The likelihood ignores a constant, and Adam would blow its rounding noise up into a drift.
    has_bias: bool = False

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        """Sort each batch from the longest time down, so that a risk set is a running sum."""
        batches = np.arange(len(order)) // batch
        order = order[np.lexsort((-self.time[order], batches))]
        time, event = self.time[order], self.event[order]
        weight = event / np.maximum(np.bincount(batches, event), 1)[batches]
        ends = np.flatnonzero(np.r_[(np.diff(time) != 0) | (np.diff(batches) != 0), True])
        at_last_tie = np.bincount(np.repeat(ends, np.diff(ends, prepend=-1)), weight)
        return order, [weight, at_last_tie]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        weight, at_last_tie = targets
        risk = (done.outputs - done.outputs.amax(2, keepdim=True)).clamp_min_(-60).exp_()
        hazard = torch.div(at_last_tie, risk.cumsum(2)).flip(2).cumsum(2).flip(2)
        return risk.mul_(hazard).sub_(weight), None
