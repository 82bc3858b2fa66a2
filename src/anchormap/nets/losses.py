"""What each kind of net learns, as gradients for a whole stack, and how it is judged on the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax, softmax
from torch import Tensor

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.nets.stack import Pass
from anchormap.nets.trainer import Loss
from anchormap.survival.concordance import harrell
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column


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


TIME_BINS = 20
VALIDATION_PAIRS = 30_000
# The default net's lasso, in standard errors of an idle input's slope. In simulations 0.25 to 0.5 do well, and 1 loses
# interactions.
SPARSITY = 0.25


@dataclass(frozen=True)
class Objective:
    """`score` takes the validation rows' outputs as (nets, outputs, rows). `cuts` are DeepHit's, and
    `sparsity` is the `Schedule`'s."""

    outputs: int
    loss: Loss
    score: Callable[[Array], Vector]
    cuts: Vector | None = None
    sparsity: float = 0.0


def _cox_score(outcome: Outcome, outputs: Array) -> Vector:
    return harrell(outputs[:, 0], outcome)


def _likelihood_score(outcome: Outcome, cuts: Vector | None, outputs: Array) -> Vector:
    """The log partial likelihood per event, each by the head of its period."""
    sets, log_risk = outcome.risk_sets, np.ascontiguousarray(outputs.T, float)
    log_risk, events = np.maximum(log_risk - log_risk.max(axis=0), -500), sets.ending(outcome.event)
    at_risk = sets.at_risk(np.exp(log_risk).reshape(len(log_risk), -1)).reshape(-1, *log_risk.shape[1:])
    own = np.tensordot(by_period(outcome.weights * outcome.event, outcome.time, cuts), log_risk)
    total = own - np.tensordot(by_period(events, sets.times, cuts)[events > 0], np.log(at_risk[events > 0]))
    return total / (events.sum() or 1)


def _pair_score(bins: Indices, first: Indices, second: Indices, outputs: Array) -> Vector:
    """Antolini's concordance at the level of bins, on fixed pairs."""
    risk = np.ascontiguousarray(softmax(outputs, axis=1).cumsum(axis=1).transpose(1, 2, 0))
    return (risk[bins, first] > risk[bins, second]).sum(axis=0) / max(len(bins), 1)


def _closeness(answers: Vector, outputs: Array) -> Vector:
    return -((outputs[:, 0] - answers) ** 2).mean(axis=1)


def _class_score(classes: Indices, outputs: Array) -> Vector:
    return log_softmax(outputs, axis=1)[:, classes, np.arange(len(classes))].mean(axis=1)


def _deephit(taught: Outcome, held: Outcome) -> Objective:
    """Bins hold equal shares of the training events."""
    edges = np.quantile(taught.time[taught.event], np.linspace(0, 1, TIME_BINS + 1)[1:], method="higher")
    cuts = np.r_[0, np.unique(edges[edges > 0])] if edges.max() > 0 else np.array([0, 1e-9])
    hit, outlived = hits_and_survivals(possible_bins(held, cuts), held.event)
    rng, (rows, bins) = np.random.default_rng(0), np.nonzero(hit)
    drawn = rng.integers(max(len(rows), 1), size=2 * VALIDATION_PAIRS)
    other = rng.integers(len(hit), size=2 * VALIDATION_PAIRS)
    pairs = np.flatnonzero(outlived[other, bins[drawn]])[:VALIDATION_PAIRS] if len(rows) else np.array([], int)
    score = partial(_pair_score, bins[drawn[pairs]], rows[drawn[pairs]], other[pairs])
    return Objective(len(cuts), DeepHitLoss(possible_bins(taught, cuts), taught.event), score, cuts)


def make_objective(
    net: str, target: Target | Vector, training: Indices, validating: Indices, periods: Vector | None = None
) -> Objective:
    """A vector as the target is another model's answers, to be imitated. Cox nets get a head for each of the periods
    that the cuts in `periods` part."""
    if isinstance(target, np.ndarray):
        return Objective(1, ImitationLoss(target[training]), partial(_closeness, target[validating]))
    if isinstance(target, Column):
        classes = np.arange(len(target.levels or ()))
        loss: Loss = LikelihoodLoss(target.values[training, None] == classes)
        return Objective(len(classes), loss, partial(_class_score, target.values[validating].astype(int)))
    taught, held = target.take(training), target.take(validating)
    if net == "deephit":
        return _deephit(taught, held)
    loss = (CoxLoss if target.is_plain else DesignCoxLoss)(taught, periods)
    # The paper stops on concordance, which under a design would cost more than the epoch did.
    score = (
        partial(_cox_score, held)
        if net == "deepsurv" and target.is_plain
        else partial(_likelihood_score, held, periods)
    )
    sparsity = SPARSITY / np.sqrt(taught.event.sum()) if net == "auto" else 0.0
    return Objective(1 if periods is None else len(periods) + 1, loss, score, sparsity=sparsity)
