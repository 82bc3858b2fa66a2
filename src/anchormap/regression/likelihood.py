"""Cox's likelihood of many terms at once.

Terms share their pieces, and a term that changes with time has the same pieces in every period. So sums over rows are
taken of the few distinct pieces, and only then are the terms' loadings applied.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.regression.pieces import Term, by_periods, piece_values, term_loadings
from anchormap.survival.cox import Likelihood
from anchormap.survival.outcome import Outcome
from anchormap.survival.periods import episodes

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
