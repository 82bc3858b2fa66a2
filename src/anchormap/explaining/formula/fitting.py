"""Terms fitted to rows that may have gaps.

Terms share their pieces, and a term that changes with time has the same pieces in every period. So sums over rows are
taken of the few distinct pieces, and only then are the terms' loadings applied.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.explaining.formula.pieces import (
    GAP,
    Factor,
    Formula,
    Piece,
    Term,
    by_periods,
    feature_values,
    piece_values,
    term_loadings,
    with_fills,
)
from anchormap.survival.cox import CoxFit, Efron, Likelihood, baselines, efron, fit_linear_cox
from anchormap.survival.horizons import episodes, period_weights
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import CLIP, encode, learn_coding
from anchormap.tables.filling import Filler

# A coefficient that runs off, as for an arm without events, gains about 1 in a step until its ridge holds it.
MOST_STEPS = 200
# Most fits end within this many steps. In one that doesn't, the information changes too fast for the slopes to follow.
FRESH_STEPS = 8
# Only a feature that gives the outcome away spreads log risks so far, and it would go on until they overflow.
MOST_SPREAD = 300


def loaded(information: Matrix, loadings: Matrix) -> Matrix:
    """That of the terms, from that of their pieces."""
    few = sparse.csr_array(loadings.T)
    return few @ (few @ information).T


@dataclass(frozen=True)
class Period:
    """The `rows` that are at risk in a period, their pieces `x`, and what happened to them in it."""

    rows: Indices
    x: Matrix
    loadings: Matrix
    outcome: Outcome


@dataclass(frozen=True)
class Design:
    """Some terms on the rows of an outcome."""

    periods: Sequence[Period]
    outcome: Outcome
    ties: type[Likelihood] = Likelihood

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        values: Matrix,
        outcome: Outcome,
        cuts: Vector | None = None,
        beside: Matrix | None = None,
    ) -> "Design":
        """Any columns `beside` the terms come last."""
        plain, loadings = by_periods(*term_loadings(terms), 1 if cuts is None else len(cuts) + 1)
        x = piece_values(plain, values)
        if beside is not None:
            x = np.hstack([x, beside])
            loadings = np.array([linalg.block_diag(own, np.eye(beside.shape[1])) for own in loadings])
        x -= x.mean(axis=0)
        if cuts is None:
            return cls([Period(np.arange(len(x)), x, loadings[0], replace(outcome, person=None))], outcome)
        rows, period, cut = episodes(outcome, cuts)
        cut = replace(cut, person=None, entry=None if outcome.entry is None else cut.entry)
        owns = {at: period == at for at in np.unique(period)}
        return cls([Period(rows[own], x[rows[own]], loadings[at], cut.take(own)) for at, own in owns.items()], outcome)

    def log_risks(self, beta: Vector) -> list[Vector]:
        return [each.x @ (each.loadings @ beta) for each in self.periods]

    def at(self, log_risks: Sequence[Vector]) -> "Point":
        return Point(self, [self.ties(own, each.outcome) for own, each in zip(log_risks, self.periods, strict=True)])

    def peak(
        self, ridge: Vector, tolerance: float, start: tuple[Vector, Matrix] | None = None
    ) -> tuple[Vector, "Point"]:
        """The coefficients at which the log likelihood, less half of `ridge` times their squares, is highest.

        The information costs as much as dozens of slopes. So it is seldom taken, or comes with the coefficients to
        `start` from as their covariance, and its inverse then follows the slopes by the BFGS update.
        """
        beta = np.zeros(self.periods[0].loadings.shape[1]) if start is None else start[0]
        now = self.at(log_risks := self.log_risks(beta))
        inverse = penalised_inverse(now.information(), ridge) if start is None else start[1]
        slope = now.slope() - ridge * beta
        for steps in range(1, MOST_STEPS):
            moves = self.log_risks(step := inverse @ slope)
            if now.runs_off or (furthest := max(np.abs(each).max(initial=0) for each in moves)) < tolerance:
                break
            share, before = 2 / max(1, furthest / 10), now.value() - (ridge * beta) @ beta / 2
            while True:
                share /= 2
                tried = beta + share * step
                now = self.at(moved := [own + share * move for own, move in zip(log_risks, moves, strict=True)])
                if not now.value() - (ridge * tried) @ tried / 2 < before - 1e-6:
                    break
            fall = slope - (slope := now.slope() - ridge * tried)
            beta, log_risks, step = tried, moved, share * step
            if steps % FRESH_STEPS == 0:
                inverse = penalised_inverse(now.information(), ridge)
            elif (bend := fall @ step) > 0:
                half = np.outer(step, (1 + fall @ (along := inverse @ fall) / bend) / 2 * step - along) / bend
                inverse = inverse + half + half.T
        return beta, now


def penalised_inverse(information: Matrix, ridge: Vector) -> Matrix:
    whole = information + np.diag(np.broadcast_to(ridge, len(information)))
    return np.linalg.inv(whole) if np.all(ridge > 0) else np.linalg.pinv(whole, hermitian=True)


@dataclass(frozen=True)
class Point:
    """A design's likelihood at some coefficients, which is the sum of its periods'."""

    design: Design
    likelihoods: Sequence[Likelihood]

    def __iter__(self) -> Iterator[tuple[Period, Likelihood]]:
        return zip(self.design.periods, self.likelihoods, strict=True)

    @property
    def runs_off(self) -> bool:
        return any(now.log_risk.min() < -MOST_SPREAD for now in self.likelihoods)

    def value(self) -> float:
        return sum(now.value for now in self.likelihoods)

    def slope(self) -> Vector:
        return np.sum([now.residuals @ each.x @ each.loadings for each, now in self], axis=0)

    def information(self) -> Matrix:
        return np.sum([loaded(now.information(each.x), each.loadings) for each, now in self], axis=0)

    def scores(self) -> Array:
        """Each independent unit's part of the slope."""
        outcome = self.design.outcome
        scores = np.zeros((len(outcome), self.design.periods[0].loadings.shape[1]))
        for each, now in self:
            scores[each.rows] += now.scores(each.x) @ each.loadings
        return outcome.by_person(scores)


# With gaps in fewer rows than this, the doubt about them would not show in an interval.
LEAST_GAPS = 0.02


def _pooled(fits: Sequence[CoxFit]) -> CoxFit:
    """Rubin's rules."""
    if len(fits) == 1:
        return fits[0]
    betas = np.array([fit.beta for fit in fits])
    covariance = np.mean([fit.covariance for fit in fits], axis=0) + (1 + 1 / len(fits)) * np.cov(betas.T)
    return replace(fits[0], beta=betas.mean(axis=0), covariance=covariance)


@dataclass(frozen=True)
class Sample:
    """Some rows' `features` and outcome. Where they have gaps, a fit is pooled over so many `imputations`."""

    filler: Filler
    features: Matrix
    outcome: Outcome
    imputations: int = 0

    @cached_property
    def values(self) -> Matrix:
        """With each gap at its expected value, which uses no outcome."""
        return with_fills(self.features, self.filler.expected(self.features))

    @cached_property
    def completions(self) -> list[Matrix]:
        """Gaps are drawn given the causes and the cumulative hazard too, or every effect would be diluted (White and
        Royston 2009)."""
        if not self.imputations or np.isnan(self.features).any(axis=1).mean() < LEAST_GAPS:
            return [self.values]
        outcome = self.outcome
        exposure = Likelihood(np.zeros(len(outcome)), outcome).expected / outcome.weights
        beside = np.column_stack([outcome.event, outcome.competing, exposure, outcome.weights])
        return [
            with_fills(self.features, fills) for fills in self.filler.draws(self.features, beside, self.imputations)
        ]

    def cox(
        self,
        terms: Sequence[Term],
        ridge: Vector,
        cuts: Vector | None = None,
        *,
        beside: Matrix | None = None,
        ties: type[Likelihood] = Likelihood,
    ) -> CoxFit:
        """The coefficients of the terms, and then of any columns `beside` them."""
        fits, start = [], None
        for values in self.completions:
            design = replace(Design.of(terms, values, self.outcome, cuts, beside), ties=ties)
            beta, point = design.peak(ridge, 1e-3, start)
            covariance = inverse = penalised_inverse(point.information(), ridge)
            if not point.runs_off:
                beta = beta + inverse @ (point.slope() - ridge * beta)
            if self.outcome.is_robust:
                covariance = (influence := point.scores() @ inverse).T @ influence
            fits.append(CoxFit(beta, covariance, point.value(), is_finite=not point.runs_off))
            start = start or (beta, inverse)
        return _pooled(fits)

    def formula(self, terms: Sequence[Term], ridge: Vector, cuts: Vector | None = None) -> Formula:
        """Only the features in it fill each other's gaps."""
        fit, (pieces, loadings) = self.cox(terms, ridge, cuts, ties=Efron), term_loadings(terms)
        used, codings = {at for term in terms for at in term.features}, self.filler.codings
        return Formula(
            codings,
            pieces,
            loadings @ fit.beta,
            loadings @ fit.covariance @ loadings.T,
            filler=replace(self.filler, unseen=tuple(at for at in range(len(codings)) if at not in used)),
            cuts=cuts,
            weights=np.ones(1) if cuts is None else period_weights(self.outcome, cuts),
            holds_first=True,
        )


def with_baselines(formula: Formula, features: Matrix, outcome: Outcome, strata: int) -> Formula:
    log_risks = formula.log_risks(features)
    if formula.cuts is None:
        return replace(formula, baselines=baselines(log_risks[:, 0], outcome, strata, efron))
    rows, period, outcome = episodes(outcome, formula.cuts)
    return replace(formula, baselines=baselines(log_risks[rows, period], outcome, strata, efron))


def wide_line(columns: Sequence[Column], outcome: Outcome, taught: Indices) -> Formula:
    """A gap is at the median, with a piece of its own. Coefficients so shrunken have no useful intervals."""
    codings, own = tuple(learn_coding(column, taught) for column in columns), outcome.take(taught)
    inputs = encode(codings, columns := [column.take(taught) for column in columns])
    beta = fit_linear_cox(inputs, own, ridge=1 + inputs.shape[1] ** 2 / own.event.sum())
    pieces: list[Piece] = []
    scales = []
    for at, coding in enumerate(codings):
        low, high = (coding.mean + side * CLIP * np.nan_to_num(coding.scale, posinf=0) for side in (-1, 1))
        factors = [Factor(at, level) for level in range(len(coding.levels or ()))]
        factors += [Factor(at, None, low, high, coding.median, coding.median)] * (coding.levels is None)
        pieces += [(factor,) for factor in (*factors, *[Factor(at, GAP)] * coding.marks_gaps)]
        scales += [coding.scale] * len(factors) + [1.0] * coding.marks_gaps
    formula = Formula(codings, tuple(pieces), beta / np.array(scales), None)
    return with_baselines(formula, feature_values(codings, columns), own, outcome.strata)
