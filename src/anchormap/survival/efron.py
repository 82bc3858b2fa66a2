"""Efron's (1977) likelihood and baseline, for all that gives or judges risks. Where many times are tied, as in whole
years, Breslow's pulls coefficients toward 0 and risks down, and a true model would seem to be miscalibrated."""

from functools import cached_property

import numpy as np
from scipy import sparse

from anchormap.arrays import Array, Matrix, Vector
from anchormap.survival.cox import Likelihood
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome


class Efron(Likelihood):
    """Tied events happen in `turns`, and by each a share of all of them has `left` the risk set. Each turn has their
    mean weight, as in R's coxph. `at_risk` and `hazard` are by turn, and not by time."""

    def __init__(self, log_risk: Vector, outcome: Outcome) -> None:
        super().__init__(log_risk, outcome)
        self.turns = self.sets.last[outcome.event]
        sizes, order = np.bincount(self.turns), np.argsort(self.turns, kind="stable")
        self.ties, self.left = sizes[self.turns], np.empty(len(order))
        self.left[order] = (np.arange(len(order)) - (np.cumsum(sizes) - sizes).repeat(sizes)) / self.ties[order]
        self.events = self.events[self.turns] / self.ties
        self.at_risk = self.at_risk[self.turns] - self.left * self.sets.ending(self.risk * outcome.event)[self.turns]
        self.hazard = self.events / self.at_risk

    def by_time(self, by_turn: Array) -> Array:
        shape, size = (len(self.sets.times), len(self.turns)), len(self.turns)
        return sparse.csc_array((np.ones(size), self.turns, np.arange(size + 1)), shape) @ by_turn

    def exposure(self, by_turn: Matrix) -> Matrix:
        """For each row, the sum over the turns at which it is at risk."""
        spared = self.by_time(self.left[:, None] * by_turn)[self.sets.last]
        return self.sets.exposure(self.by_time(by_turn)) - self.outcome.event[:, None] * spared

    def at_event(self, by_turn: Matrix) -> Matrix:
        """For each row with an event, the mean over the turns that may be its own; 0 for the others."""
        return self.outcome.event[:, None] * self.by_time(by_turn / self.ties[:, None])[self.sets.last]

    @cached_property
    def expected(self) -> Vector:
        return self.outcome.weights * self.risk * self.exposure(self.hazard[:, None])[:, 0]

    def means(self, x: Matrix) -> Matrix:
        sums = self.sets.sums(own := self.risk[:, None] * x)[self.turns]
        tied = self.sets.ending(own * self.outcome.event[:, None])[self.turns]
        return (sums - self.left[:, None] * tied) / self.at_risk[:, None]

    def influence(self, x: Matrix) -> Matrix:
        """Each row's part of the slope."""
        means = self.means(x)
        exposed = self.risk[:, None] * self.exposure(self.hazard[:, None] * means)
        return self.residuals[:, None] * x - self.outcome.weights[:, None] * (self.at_event(means) - exposed)

    def scores(self, x: Matrix, by_time: Vector | None = None) -> Matrix:
        assert by_time is None
        return self.outcome.by_person(self.influence(x))


def efron(log_risk: Vector, outcome: Outcome) -> Steps:
    """The cumulative baseline hazard of one stratum, from the origin."""
    now = Efron(log_risk, outcome.pooled)
    jumps = now.by_time(now.hazard) * (now.sets.times > outcome.origin) * np.exp(-log_risk.max())
    return Steps(now.sets.times[jumps > 0], np.cumsum(jumps)[jumps > 0], start=0.0)
