"""What some rows say for each term, once other terms are allowed for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.regression.pieces import COURSES, Term
from anchormap.survival.cox import Likelihood, fit_cox
from anchormap.survival.outcome import Outcome

WIDE = {"linear": 1.0, "curve": 0.5, "interaction": 0.5, "time": 0.5, "gap": 1.0} | dict.fromkeys(COURSES, 0.25)
"""Beforehand, the size of a term that is only being allowed for."""
LIKELY = 0.1


def term_columns(terms: Sequence[Term], values: Matrix) -> Matrix:
    return np.hstack([np.empty((len(values), 0)), *(term.columns(values) for term in terms)])


def term_places(terms: Sequence[Term]) -> dict[Term, Indices]:
    ends = accumulate(term.loadings.shape[1] for term in terms)
    return {term: np.arange(end - term.loadings.shape[1], end) for term, end in zip(terms, ends, strict=True)}


def wide_ridge(terms: Sequence[Term]) -> Vector:
    return np.repeat([WIDE[term.kind] ** -2 for term in terms], [term.loadings.shape[1] for term in terms])


@dataclass(frozen=True)
class Signal:
    """A term's efficient `score`, with its `variance`."""

    score: Vector
    variance: Matrix

    @property
    def direction(self) -> Vector:
        """Its likeliest coefficients, if it is of a usual size."""
        return np.linalg.solve(self.variance + np.eye(len(self.score)) / LIKELY**2, self.score)

    def p_value(self, direction: Vector | None = None) -> float:
        """Two-sided along a direction that other rows gave, but 1 if the sign is the other. Without one, of any
        effect of a usual size, by a chi-squared law with the same first three moments (Pearson 1959): with two, the
        tail that an adjustment for many terms rests on would be too thin."""
        if direction is not None:
            z = direction @ self.score / np.sqrt(max(direction @ self.variance @ direction, 1e-300))
            return float(min(1, 2 * special.ndtr(-z)))
        sizes = np.maximum(np.linalg.eigvalsh(self.variance), 0)
        if (shares := sizes / (sizes + LIKELY**-2)).sum() < 1e-9:
            return 1.0
        first, second, third = ((shares**power).sum() for power in (1, 2, 3))
        freedom = second**3 / third**2
        return float(special.chdtrc(freedom, max((self.score @ self.direction - first) * second / third + freedom, 0)))


@dataclass(frozen=True)
class Evidence:
    """A quadratic stand-in for the log likelihood of many terms: its `slope` at zero, its `information`, and the
    slope's `variance`, which differs from that under a design."""

    places: dict[Term, Indices]
    slope: Vector
    information: Matrix
    variance: Matrix
    ridge: Vector
    events: float

    def signals(self, terms: Sequence[Term], given: Sequence[Term]) -> list[Signal]:
        return self._signals([self.places[term] for term in terms], given)

    def together(self, terms: Sequence[Term], given: Sequence[Term]) -> float:
        """The p-value of any of the terms having an effect."""
        return (
            self._signals([np.concatenate([self.places[term] for term in terms])], given)[0].p_value() if terms else 1.0
        )

    def _signals(self, tested: Sequence[Indices], given: Sequence[Term]) -> list[Signal]:
        """The variance grows by the share of the events that the `given` terms use up."""
        others = np.concatenate([self.places[term] for term in given] or [np.array([], int)])
        ridge = np.diag(self.ridge[others])
        inverse = np.linalg.inv(self.information[np.ix_(others, others)] + ridge)
        used, noise = len(others) - np.trace(inverse @ ridge), self.variance[np.ix_(others, others)] + ridge
        found = []
        for own in tested:
            through = self.information[np.ix_(own, others)] @ inverse
            cross = through @ self.variance[np.ix_(others, own)]
            variance = self.variance[np.ix_(own, own)] - cross - cross.T + through @ noise @ through.T
            found.append(
                Signal(self.slope[own] - through @ self.slope[others], variance / max(1 - used / self.events, 0.25))
            )
        return found


def outcome_evidence(fitted: Sequence[Term], more: Sequence[Term], values: Matrix, outcome: Outcome) -> Evidence:
    """Around a Cox fit of the `fitted` terms. A term of time is its feature times the share of the events so far."""
    x = term_columns(fitted, values)
    beta = fit_cox(x, outcome, ridge=wide_ridge(fitted), tolerance=1e-2).beta
    now, timed = Likelihood(x @ beta, outcome), [term for term in more if term.kind == "time"]
    terms = [*fitted, *(term for term in more if term.kind != "time"), *timed]
    x, z = (
        np.hstack([x, term_columns(terms[len(fitted) : len(terms) - len(timed)], values)]),
        term_columns(timed, values),
    )
    events = np.sort(outcome.time[outcome.event])
    clock = (events.searchsorted(now.sets.times) + events.searchsorted(now.sets.times, "right")) / len(events) - 1
    cross, timed_scores = now.cross_information(x, z, clock), now.scores(z, clock)
    information = np.block([[now.information(x), cross], [cross.T, now.cross_information(z, z, clock**2)]])
    slope, variance = (
        np.r_[now.residuals @ x, timed_scores.sum(axis=0)] + information[:, : len(beta)] @ beta,
        information,
    )
    if outcome.is_robust:
        variance = (scores := np.hstack([now.scores(x), timed_scores])).T @ scores
    return Evidence(term_places(terms), slope, information, variance, wide_ridge(terms), len(events))
