"""Cox's partial likelihood with Breslow's or Efron's ties, its peak, its baseline, and the log-rank test.

Strata, weights, late entry and repeated ids come with the `Outcome`, so every fit and test here takes them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator
from scipy.special import chdtrc

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.survival.curves import Steps
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, around, as_ratio
from anchormap.survival.horizons import episodes
from anchormap.survival.outcome import Outcome


class Likelihood:
    """The log partial likelihood of these log risks, and its derivatives by the coefficients of any inputs."""

    def __init__(self, log_risk: Vector, outcome: Outcome) -> None:
        self.outcome, self.sets = outcome, outcome.risk_sets
        self.log_risk = np.maximum(log_risk - log_risk.max(), -500)
        self.risk, self.events = np.exp(self.log_risk), self.sets.ending(outcome.event)
        self.at_risk = self.sets.at_risk(self.risk)
        self.hazard = self.events / self.at_risk

    @property
    def value(self) -> float:
        return float((self.outcome.weights * self.outcome.event) @ self.log_risk - self.events @ np.log(self.at_risk))

    @cached_property
    def expected(self) -> Vector:
        """Each row's expected events, weighted."""
        return self.outcome.weights * self.risk * self.sets.exposure(self.hazard)

    @cached_property
    def residuals(self) -> Vector:
        """The martingale residuals, weighted: the gradient by each log risk."""
        return self.outcome.weights * self.outcome.event - self.expected

    def means(self, x: Matrix) -> Matrix:
        """The inputs' mean in each risk set, by risk."""
        return self.sets.sums(self.risk[:, None] * x) / self.at_risk[:, None]

    def event_means(self, x: Matrix) -> Matrix:
        """The same at each time with events, times the root of those events."""
        times = np.flatnonzero(self.events > 0)
        means = np.empty((len(times), x.shape[1]), order="F")
        # Running sums go down the columns, and are twice as quick for a few that stay in the processor's cache.
        for part in chunks(x.shape[1], width=16 * len(x)):
            means[:, part] = self.means(x[:, part])[times]
        means *= np.sqrt(self.events[times, None])
        return means

    def information(self, x: Matrix, event_means: Matrix | None = None) -> Matrix:
        """In chunks, so that a wide `x` is not copied."""
        means = self.event_means(x) if event_means is None else event_means
        roots, information = np.sqrt(np.maximum(self.expected, 0)), -(means.T @ means)
        for part in chunks(len(x), width=x.shape[1]):
            scaled = x[part] * roots[part, None]
            information += scaled.T @ scaled
        return information

    def cross_information(self, x: Matrix, z: Matrix, by_time: Vector) -> Matrix:
        """The same between x, and z times a function of time."""
        expected = self.outcome.weights * self.risk * self.sets.exposure(by_time * self.hazard)
        return x.T @ (z * expected[:, None]) - self.means(x).T @ (self.means(z) * (by_time * self.events)[:, None])

    def influence(self, x: Matrix, by_time: Vector | None = None) -> Matrix:
        """Each row's part of the gradient (Lin and Wei 1989), for x or for x times a function of time."""
        by_time = np.ones(len(self.hazard)) if by_time is None else by_time
        means, weights, hazard = self.means(x), self.outcome.weights, by_time * self.hazard
        at_events = (weights * self.outcome.event * by_time[self.sets.last])[:, None] * (x - means[self.sets.last])
        exposed = x * self.sets.exposure(hazard)[:, None] - self.sets.exposure(hazard[:, None] * means)
        return at_events - (weights * self.risk)[:, None] * exposed

    def scores(self, x: Matrix, by_time: Vector | None = None) -> Matrix:
        """The same for each independent unit."""
        return self.outcome.by_person(self.influence(x, by_time))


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

    def influence(self, x: Matrix, by_time: Vector | None = None) -> Matrix:
        assert by_time is None
        means = self.means(x)
        exposed = self.risk[:, None] * self.exposure(self.hazard[:, None] * means)
        return self.residuals[:, None] * x - self.outcome.weights[:, None] * (self.at_event(means) - exposed)


@dataclass(frozen=True)
class CoxFit:
    """`is_finite` is false if a coefficient runs off, as where a group has no events. The `inverse` of the penalised
    information is the `covariance`, unless that is robust."""

    beta: Vector
    covariance: Matrix
    log_likelihood: float
    is_finite: bool
    inverse: Matrix

    def contrast(self, weights: Vector) -> Estimate:
        """A sum of coefficients, as a log hazard ratio with its Wald interval."""
        return around(float(weights @ self.beta), np.sqrt(max(weights @ self.covariance @ weights, 0)))


@dataclass(frozen=True)
class Block:
    """Some `rows` that are compared only with each other, as in one period. Their log risk is the `offset` plus
    x @ loadings @ beta. Where many coefficients share a few columns, sums over rows are thus taken only of those."""

    x: Matrix
    outcome: Outcome
    loadings: Matrix | None = None
    rows: Indices | None = None
    offset: Vector | float = 0.0

    def move(self, beta: Vector) -> Vector:
        """In the precision of x, so that a wide one is not copied."""
        by_column = beta if self.loadings is None else self.loadings @ beta
        return (self.x @ by_column.astype(self.x.dtype)).astype(float)

    def load(self, by_column: Array) -> Array:
        return by_column if self.loadings is None else by_column @ self.loadings

    def load_information(self, information: Matrix) -> Matrix:
        if self.loadings is None:
            return information
        few = sparse.csr_array(self.loadings.T)
        return few @ (few @ information).T


@dataclass(frozen=True)
class Point:
    """A design's likelihood at some coefficients, which is the sum of its blocks'."""

    design: "Design"
    likelihoods: Sequence[Likelihood]

    def __iter__(self) -> Iterator[tuple[Block, Likelihood]]:
        return zip(self.design.blocks, self.likelihoods, strict=True)

    @property
    def value(self) -> float:
        return sum(now.value for now in self.likelihoods)

    @cached_property
    def gradient(self) -> Vector:
        return np.sum([each.load(now.residuals.astype(each.x.dtype) @ each.x) for each, now in self], axis=0)

    @cached_property
    def information(self) -> Matrix:
        return np.sum([each.load_information(now.information(each.x)) for each, now in self], axis=0)

    def inverse(self, ridge: Vector | float) -> Matrix:
        """Of the penalised information."""
        whole = self.information + np.diag(np.broadcast_to(ridge, self.design.width))
        return np.linalg.inv(whole) if np.all(ridge > 0) else np.linalg.pinv(whole, hermitian=True)

    def scores(self) -> Matrix:
        """Each independent unit's part of the gradient."""
        scores = np.zeros((len(outcome := self.design.outcome), self.design.width))
        for each, now in self:
            scores[slice(None) if each.rows is None else each.rows] += each.load(now.influence(each.x))
        return outcome.by_person(scores)


# A coefficient that runs off gains about 1 in a Newton step. After a few more, rounding would pass for its peak.
NEWTON_STEPS = 30
Start = tuple[Vector, Matrix | LinearOperator]
"""Coefficients, and the inverse of their penalised information."""


def _times(inverse: Matrix | LinearOperator, updates: Sequence[tuple[Vector, Vector]], vector: Vector) -> Vector:
    """(inverse + the sum of a b' + b a' over the updates) @ vector. To add them up would cost the width squared."""
    return sum((a * (b @ vector) + b * (a @ vector) for a, b in updates), inverse @ vector)


@dataclass(frozen=True)
class Design:
    """A Cox model of an outcome's rows. A fit maximises its log likelihood less half of `ridge` times each
    coefficient's square.

    Attributes:
        reuse: The steps that one information serves. It costs as much as dozens of gradients in a large design, so in
            between its inverse follows the gradients by the BFGS update.
        most_spread: A fit is given up once log risks lie further apart.
    """

    blocks: Sequence[Block]
    outcome: Outcome
    ties: type[Likelihood] = Likelihood
    reuse: int = 1
    most_spread: float = np.inf

    @property
    def width(self) -> int:
        first = self.blocks[0]
        return (first.x if first.loadings is None else first.loadings).shape[1]

    def at(self, beta: Vector) -> Point:
        return Point(self, [self.ties(each.offset + each.move(beta), each.outcome) for each in self.blocks])

    def peak(self, ridge: Vector | float, tolerance: float, start: Start | None = None) -> tuple[Vector, Point, bool]:
        """Newton's method with halved steps, and whether it came to move no log risk by the `tolerance`."""
        now = self.at(beta := np.zeros(self.width) if start is None else start[0])
        inverse, gradient = now.inverse(ridge) if start is None else start[1], now.gradient - ridge * beta
        updates: list[tuple[Vector, Vector]] = []
        for steps in range(1, NEWTON_STEPS * self.reuse + 1):
            if any(each.log_risk.min() < -self.most_spread for each in now.likelihoods):
                break
            step = _times(inverse, updates, gradient)
            if (furthest := max(np.abs(each.move(step)).max(initial=0) for each in self.blocks)) < tolerance:
                return beta, now, True
            step, before = step / max(1, furthest / 10), now.value - (ridge * beta) @ beta / 2
            while (now := self.at(tried := beta + step)).value - (ridge * tried) @ tried / 2 < before - 1e-6:
                step /= 2
            beta, fall = tried, gradient - (gradient := now.gradient - ridge * tried)
            if steps % self.reuse == 0:
                inverse, updates = now.inverse(ridge), []
            elif (bend := fall @ step) > 0:
                along = _times(inverse, updates, fall)
                updates.append((step, ((1 + fall @ along / bend) / 2 * step - along) / bend))
        return beta, now, False

    def fit(self, ridge: Vector | float, tolerance: float, start: Start | None = None) -> CoxFit:
        """The peak after one more exact step, with a robust covariance where the outcome needs one."""
        beta, now, is_finite = self.peak(ridge, tolerance, start)
        covariance = inverse = now.inverse(ridge)
        if is_finite:
            beta = beta + inverse @ (now.gradient - ridge * beta)
        if self.outcome.is_robust:
            covariance = (influence := now.scores() @ inverse).T @ influence
        return CoxFit(beta, covariance, now.value, is_finite, inverse)

    def lbfgs(self, ridge: float, bounds: Matrix | None = None) -> Vector:
        """The coefficients alone, for a design of any width, within `bounds` of shape (coefficients, 2)."""
        scale = 1 / np.sqrt(self.outcome.event.sum() + ridge)

        def loss(scaled: Vector) -> tuple[float, Vector]:
            now = self.at(beta := scale * scaled)
            return ridge / 2 * beta @ beta - now.value, scale * (ridge * beta - now.gradient.astype(float))

        options = {"maxiter": 100, "ftol": 1e-12 if self.blocks[0].x.dtype == float else 1e-8}
        start, bounds = np.zeros(self.width), None if bounds is None else bounds / scale
        return scale * minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_cox(
    x: Matrix,
    outcome: Outcome,
    *,
    ridge: Vector | float = 0.0,
    offset: Vector | float = 0.0,
    ties: type[Likelihood] = Likelihood,
) -> CoxFit:
    """Cox's model of x, as (rows, inputs). The `offset` is a part of the log risk that is not fitted."""
    return Design([Block(x - x.mean(axis=0, dtype=float), outcome, offset=offset)], outcome, ties).fit(ridge, 1e-7)


def fit_linear_cox(inputs: Matrix, outcome: Outcome, *, ridge: float, offset: Vector | float = 0.0) -> Vector:
    """The same coefficients without their errors, for standardised inputs of any width."""
    return Design([Block(inputs, outcome, offset=offset)], outcome).lbfgs(ridge)


def score_test(x: Vector, outcome: Outcome) -> float:
    """The p-value of Cox's score test, robust where the design needs it; NaN if the rows compare nothing."""
    if not outcome.event.any() or not x.std() > 1e-12:
        return np.nan
    null, z = Likelihood(np.zeros(len(x)), outcome), ((x - x.mean()) / x.std())[:, None]
    if (variance := null.information(z).item()) < 1e-9:
        return np.nan
    variance = (null.scores(z) ** 2).sum() if outcome.is_robust else variance
    return float(chdtrc(1, (null.residuals @ z).item() ** 2 / max(variance, 1e-300)))


@dataclass(frozen=True)
class HazardRatio:
    """With its 95% Wald interval, and the p-value of the score test, which holds even if the ratio runs off."""

    ratio: float
    low: float
    high: float
    p_value: float


def hazard_ratio(x: Vector, outcome: Outcome, *, per: float | None = None) -> HazardRatio:
    """The hazard ratio for a step of `per` in x, by default one standard deviation."""
    if np.isnan(p_value := score_test(x, outcome)):
        return HazardRatio(*NO_ESTIMATE, 1.0)
    spread = float(np.sqrt(np.cov(x, aweights=outcome.weight, bias=True)))
    fit = fit_cox(x[:, None] / (per or spread), outcome)
    if not fit.is_finite or not 0 < fit.covariance.item() * (spread / (per or spread)) ** 2 < 1e4:
        return HazardRatio(np.inf if fit.beta[0] > 0 else 0.0, np.nan, np.nan, p_value)
    return HazardRatio(*as_ratio(fit.contrast(np.ones(1))), p_value)


def breslow(log_risk: Vector, outcome: Outcome) -> Steps:
    """The cumulative baseline hazard of one stratum, from the origin."""
    sets = outcome.pooled.risk_sets
    events = sets.ending(outcome.event) * (sets.times > outcome.origin)
    hazard = np.cumsum(events / sets.at_risk(np.exp(log_risk)))
    return Steps(sets.times[events > 0], hazard[events > 0], start=0.0)


def efron(log_risk: Vector, outcome: Outcome) -> Steps:
    """The cumulative baseline hazard of one stratum, from the origin."""
    now = Efron(log_risk, outcome.pooled)
    jumps = now.by_time(now.hazard) * (now.sets.times > outcome.origin) * np.exp(-log_risk.max())
    return Steps(now.sets.times[jumps > 0], np.cumsum(jumps)[jumps > 0], start=0.0)


def baselines(
    log_risk: Array,
    outcome: Outcome,
    strata: int,
    method: Callable[[Vector, Outcome], Steps] = breslow,
    cuts: Vector | None = None,
) -> tuple[Steps, ...]:
    """One for each of the strata; none at all if one of them has no rows here. The log risk may be (rows, periods),
    for the periods that the `cuts` part."""
    rows, period, outcome = episodes(outcome, cuts)
    log_risk = log_risk if log_risk.ndim == 1 else log_risk[rows, period]
    if outcome.stratum is None:
        return (method(log_risk, outcome),)
    groups = pd.Series(outcome.stratum).groupby(outcome.stratum).indices.values()
    return tuple(method(log_risk[own], outcome.take(own)) for own in groups) if len(groups) == strata else ()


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
        p_values[first, second] = float(chdtrc(1, excess**2 / variance)) if variance > 0 else 1.0
    return p_values
