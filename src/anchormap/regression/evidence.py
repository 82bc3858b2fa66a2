"""What some rows say for each term, once other terms are allowed for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.regression.likelihood import Design, Point, loaded
from anchormap.regression.pieces import COURSES, Term, term_columns, term_places
from anchormap.survival.outcome import Outcome

WIDE = {"linear": 1.0, "curve": 0.5, "interaction": 0.5, "time": 0.5, "gap": 1.0} | dict.fromkeys(COURSES, 0.25)
"""Beforehand, the size of a term that is only being allowed for."""
LIKELY = 0.1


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
        every, left = np.concatenate([np.array([], int), *tested]), max(1 - used / self.events, 0.25)
        through = self.information[np.ix_(every, others)] @ inverse
        scores = self.slope[every] - through @ self.slope[others]
        halves, found, start = through @ noise / 2 - self.variance[np.ix_(every, others)], [], 0
        for own in tested:
            part = slice(start, start := start + len(own))
            half = through[part] @ halves[part].T
            found.append(Signal(scores[part], (self.variance[own[:, None], own] + half + half.T) / left))
        return found


def _with_times(point: Point, z: Matrix) -> tuple[Vector, Matrix, Matrix | None]:
    """The slope, the information and, under a design, the units' scores: of a point's terms, and then of the columns
    `z` times the share of the events so far."""
    ((period, now),), outcome = point, point.design.outcome
    x, events = period.x, np.sort(outcome.time[outcome.event])
    clock = (events.searchsorted(now.sets.times) + events.searchsorted(now.sets.times, "right")) / len(events) - 1
    means, timed_scores = now.event_means(x), outcome.by_person(now.scores(z, clock))
    expected = outcome.weights * now.risk * now.sets.exposure(clock * now.hazard)
    timed_means = now.event_means(z) * clock[now.events > 0, None]
    cross = period.loadings.T @ (x.T @ (z * expected[:, None]) - means.T @ timed_means)
    own = loaded(now.information(x, means), period.loadings)
    return (
        np.r_[point.slope(), timed_scores.sum(axis=0)],
        np.block([[own, cross], [cross.T, now.cross_information(z, z, clock**2)]]),
        np.hstack([point.scores(), timed_scores]) if outcome.is_robust else None,
    )


def outcome_evidence(
    fitted: Sequence[Term], more: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None
) -> Evidence:
    """Around a Cox fit of the `fitted` terms, which may differ in the periods between the `cuts`."""
    beta, point = Design.of(fitted, values, outcome, cuts).peak(wide_ridge(fitted), 1e-2)
    timed, terms = [term for term in more if term.kind == "time"], [*fitted, *(t for t in more if t.kind != "time")]
    if len(terms) > len(fitted):
        point = Point(Design.of(terms, values, outcome, cuts), point.likelihoods)
    if timed:
        slope, information, scores = _with_times(point, term_columns(timed, values))
    else:
        slope, information, scores = point.slope(), point.information(), point.scores() if outcome.is_robust else None
    slope, variance = slope + information[:, : len(beta)] @ beta, information if scores is None else scores.T @ scores
    terms += timed
    return Evidence(term_places(terms), slope, information, variance, wide_ridge(terms), outcome.event.sum())
