"""What each kind of net learns, and how it is judged on the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_softmax, softmax

from anchormap.arrays import Array, Indices, Vector
from anchormap.nets.losses import (
    CoxLoss,
    DeepHitLoss,
    DesignCoxLoss,
    ImitationLoss,
    LikelihoodLoss,
    by_period,
    hits_and_survivals,
    possible_bins,
)
from anchormap.nets.trainer import Loss
from anchormap.survival.concordance import harrell
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column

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
