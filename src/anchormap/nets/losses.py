"""The losses of explain, as slopes for a whole stack."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.nets.stack import Pass
from anchormap.nets.trainer import Loss
from anchormap.survival.outcome import Outcome


def by_period(values: Vector, times: Vector, cuts: Vector | None) -> Matrix:
    """As (times, periods): each value in the period of its time, and 0 in the others."""
    if cuts is None:
        return values[:, None]
    return values[:, None] * (np.searchsorted(cuts, times)[:, None] == np.arange(len(cuts) + 1))


@dataclass(frozen=True)
class CoxLoss:
    """The negative log partial likelihood per event of each batch; tied times share one risk set.

    With `cuts`, an event and its risk set are weighed by the head of its period. A batch with no event has no slope.
    """

    outcome: Outcome
    cuts: Vector | None = None
    # The likelihood ignores a constant, and Adam would blow its rounding noise up into a drift.
    has_bias: bool = False

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        """Sort each batch from the longest time down, so that a risk set is a running sum."""
        batches = np.arange(len(order)) // batch
        order = order[np.lexsort((-self.outcome.time[order], batches))]
        time, event = self.outcome.time[order], self.outcome.event[order]
        weight = event / np.maximum(np.bincount(batches, event), 1)[batches]
        ends = np.flatnonzero(np.r_[(np.diff(time) != 0) | (np.diff(batches) != 0), True])
        at_last_tie = np.bincount(np.repeat(ends, np.diff(ends, prepend=-1)), weight)
        return order, [by_period(each, time, self.cuts) for each in (weight, at_last_tie)]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        weight, at_last_tie = (each.T.contiguous() for each in targets)
        risk = (done.outputs - done.outputs.amax(2, keepdim=True)).clamp_min_(-60).exp_()
        hazard = torch.div(at_last_tie, risk.cumsum(2)).flip(2).cumsum(2).flip(2)
        return risk.mul_(hazard).sub_(weight), None


@dataclass(frozen=True)
class DesignCoxLoss:
    """The same with late entry, weights or strata, where a risk set is no running sum: each batch gets a matrix of
    who is at risk for whom."""

    outcome: Outcome
    cuts: Vector | None = None
    has_bias: bool = False

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        """Rows of different strata tell each other nothing, so a batch is filled from as few as it can be."""
        sets, outcome = self.outcome.risk_sets, self.outcome
        if outcome.stratum is not None:
            strata = pd.factorize(outcome.stratum[order])[0]
            turn = pd.Series(strata).groupby(strata).cumcount().to_numpy() // batch
            order = order[np.lexsort((strata, turn))]
        batches, weights = np.arange(len(order)) // batch, outcome.weights[order]
        events = weights * outcome.event[order]
        first = np.zeros(len(order), int) if sets.first is None else sets.first[order]
        return order, [
            first,
            sets.last[order],
            weights,
            by_period(events / np.maximum(np.bincount(batches, events), 1e-9)[batches], outcome.time[order], self.cuts),
        ]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        (first, last, weights), events = targets[:3], targets[3].T.contiguous()
        at_risk = ((first[:, None] <= last) & (last <= last[:, None])).to(weights)
        risk = (done.outputs - done.outputs.amax(2, keepdim=True)).clamp_min_(-60).exp_().mul_(weights)
        return (torch.div(events, risk @ at_risk) @ at_risk.T).mul_(risk).sub_(events), None


@dataclass(frozen=True)
class ImitationLoss:
    """Half the mean squared distance from another model's `answers`."""

    answers: Vector
    has_bias: bool = True

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        return order, [self.answers[order]]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        return (done.outputs - targets[0]).div_(len(targets[0])), None


@dataclass(frozen=True)
class LikelihoodLoss:
    """The mean negative log of the probability that a softmax gives to what is `possible` for each row.

    That is one class or time bin or, for a censored row, every bin after it was last seen.
    """

    possible: Mask
    has_bias: bool = True

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        return order, [self.possible[order].astype(float)]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        return _likelihood_slope(done.outputs.softmax(1), targets[0].T), None


def _likelihood_slope(probabilities: Tensor, possible: Tensor) -> Tensor:
    posterior = probabilities * possible
    posterior /= posterior.sum(1, keepdim=True).clamp_min_(1e-30)
    return (probabilities - posterior).div_(probabilities.shape[2])


@dataclass(frozen=True)
class DeepHitLoss:
    """alpha times the likelihood loss, plus the rest times the ranking loss of Lee et al. (2018).

    The ranking loss sums exp((F_j - F_i) / sigma) at i's bin over pairs in which j outlives i's event.
    That factorises within each bin, so it costs rows by bins and not rows by rows.
    """

    possible: Mask
    event: Mask
    alpha: float = 0.2
    sigma: float = 0.1
    has_bias: bool = True

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        possible = self.possible[order]
        return order, [each.astype(float) for each in (possible, *hits_and_survivals(possible, self.event[order]))]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        possible, hit, outlived = (each.T.contiguous() for each in targets)
        probabilities = done.outputs.softmax(1)
        running = probabilities.new_ones(len(possible), len(possible)).tril_()
        growth = (running / self.sigma @ probabilities).exp_()
        later, earlier = outlived * growth, hit / growth
        by_risk = later * earlier.sum(2, keepdim=True) - earlier * later.sum(2, keepdim=True)
        slope = (running.T * ((1 - self.alpha) / self.sigma / possible.shape[1] ** 2) @ by_risk).mul_(probabilities)
        slope.addcmul_(probabilities, slope.sum(1, keepdim=True), value=-1)
        return slope.add_(_likelihood_slope(probabilities, possible), alpha=self.alpha), None


def possible_bins(outcome: Outcome, cuts: Vector) -> Mask:
    """For each row, the bins in which its event may lie. The last bin is beyond the last cut.

    An event at a cut lies in the bin that ends there. A censored row counts as followed to the nearest cut.
    """
    bins = np.arange(len(cuts))
    own = np.searchsorted(cuts[1:], outcome.time, side="left")
    nearest = np.searchsorted((cuts[:-1] + cuts[1:]) / 2, outcome.time, side="right")
    return np.where(outcome.event[:, None], bins == own[:, None], bins >= nearest[:, None])


def hits_and_survivals(possible: Mask, event: Mask) -> tuple[Matrix, Matrix]:
    """For each row and bin: whether its event fell there, and whether it is known to have outlived it."""
    return possible & event[:, None], possible.cumsum(axis=1) == 0


@dataclass(frozen=True)
class WithUniformity:
    """A loss plus `weight` times log mean exp(-2 |u - v|^2) over a batch's pairs of unit embeddings
    (Wang and Isola 2020), which spreads them over the sphere."""

    loss: Loss
    weight: float

    @property
    def has_bias(self) -> bool:
        return self.loss.has_bias

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        return self.loss.arrange(order, batch)

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        inverse = (done.embedding**2).sum(1, keepdim=True).clamp_min_(1e-12).rsqrt_()
        unit = done.embedding * inverse
        pairs = torch.bmm(4 * unit.mT, unit).exp_()
        pairs.diagonal(dim1=1, dim2=2).zero_()
        pull = torch.bmm(unit, pairs) * (8 * self.weight / pairs.sum((1, 2), keepdim=True).clamp_min_(1e-30))
        return self.loss.slopes(done, nets, *targets)[0], (pull - unit * (pull * unit).sum(1, keepdim=True)) * inverse
