"""What some rows say for each term, once other terms are allowed for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.explaining.formula.fitting import term_design
from anchormap.explaining.formula.pieces import Feature, Term, by_coefficient, interaction, term_columns, term_places
from anchormap.survival.cox import Point, fit_cox
from anchormap.survival.estimates import LEVEL, holm
from anchormap.survival.outcome import Outcome

WIDE = {"linear": 1.0, "curve": 0.5, "interaction": 0.5, "time": 0.5, "gap": 1.0, "early": 0.5, "late": 0.5}
"""Beforehand, the size of a term that is only being allowed for."""
LIKELY = 0.1


def wide_ridge(terms: Sequence[Term]) -> Vector:
    return by_coefficient(terms, [WIDE[term.kind] ** -2 for term in terms])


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
        if not terms:
            return 1.0
        return self._signals([np.concatenate([self.places[term] for term in terms])], given)[0].p_value()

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
    ((block, now),), outcome = point, point.design.outcome
    x, events = block.x, np.sort(outcome.time[outcome.event])
    clock = (events.searchsorted(now.sets.times) + events.searchsorted(now.sets.times, "right")) / len(events) - 1
    means, timed_scores = now.event_means(x), now.scores(z, clock)
    expected = outcome.weights * now.risk * now.sets.exposure(clock * now.hazard)
    timed_means = now.event_means(z) * clock[now.events > 0, None]
    cross = block.load((z * expected[:, None]).T @ x - timed_means.T @ means).T
    own = block.load_information(now.information(x, means))
    return (
        np.r_[point.gradient, timed_scores.sum(axis=0)],
        np.block([[own, cross], [cross.T, now.cross_information(z, z, clock**2)]]),
        np.hstack([point.scores(), timed_scores]) if outcome.is_robust else None,
    )


def outcome_evidence(
    fitted: Sequence[Term], more: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None
) -> Evidence:
    """Around a Cox fit of the `fitted` terms, which may differ in the periods between the `cuts`."""
    beta, point, _ = term_design(fitted, values, outcome, cuts).peak(wide_ridge(fitted), 1e-2)
    timed, terms = [term for term in more if term.kind == "time"], [*fitted, *(t for t in more if t.kind != "time")]
    if len(terms) > len(fitted):
        point = Point(term_design(terms, values, outcome, cuts), point.likelihoods)
    if timed:
        slope, information, scores = _with_times(point, term_columns(timed, values))
    else:
        slope, information, scores = point.gradient, point.information, point.scores() if outcome.is_robust else None
    slope, variance = slope + information[:, : len(beta)] @ beta, information if scores is None else scores.T @ scores
    terms += timed
    return Evidence(term_places(terms), slope, information, variance, wide_ridge(terms), outcome.event.sum())


@dataclass(frozen=True)
class NestedTest:
    """The log likelihoods `without` and `with_more` columns, and the coefficients of those."""

    without: float
    with_more: float
    beta: Vector
    covariance: Matrix
    p_value: float

    @property
    def line(self) -> dict[str, object]:
        """Of the table of added value."""
        figures = {"without": self.without, "with": self.with_more, "gain": 2 * (self.with_more - self.without)}
        return {"measure": "likelihood_ratio", **figures, "p_value": self.p_value}


def likelihood_ratio(base: Matrix, more: Matrix, outcome: Outcome, inflation: float = 1.0) -> NestedTest:
    """Whether `more` columns add to a Cox model of the `base`; none of them shrunk. Under weights or repeated ids the
    ratio has no chi-squared law, so the p-value is a robust Wald's. Either is divided by the `inflation`."""
    small, large = (fit_cox(x, outcome, ridge=1e-4) for x in (base, np.hstack([base, more])))
    statistic, new = 2 * (large.log_likelihood - small.log_likelihood), slice(base.shape[1], None)
    beta, covariance = large.beta[new], large.covariance[new, new] * inflation
    tested = beta @ np.linalg.pinv(covariance) @ beta if outcome.is_robust else statistic / inflation
    # Columns that the base already holds take a share of its coefficients, which a Wald test would find.
    p_value = float(special.chdtrc(len(beta), max(tested, 0))) if statistic > 1e-3 else 1.0
    return NestedTest(small.log_likelihood, large.log_likelihood, beta, covariance, p_value)


PAIRED_FEATURES, MOST_SUGGESTED = 30, {"interaction": 6, "curve": 10, "time": 10}
# A term is suggested at these p-values, which are no stricter than any at which it could be supported.
SUGGESTED = {"interaction": 0.005, "curve": LEVEL, "time": LEVEL}
SHARES = {"curve": 0.5, "interaction": 0.3, "time": 0.2}
"""Each kind's share of the chance of a false term. Bends are few and hard to see, so they get the most."""
JOINTLY = 0.005
"""The level of a kind's first joint test. It is small since it adds to Bonferroni's chance of a false term."""


@dataclass(frozen=True)
class Suggestion:
    """Without a `direction` any shape is tested. One that `is_planned` was named beforehand."""

    term: Term
    direction: Vector | None = None
    is_planned: bool = False


@dataclass(frozen=True)
class Catalogue:
    """Every term that may be tried. The list follows from the features alone, and not from the outcome."""

    features: Sequence[Feature]
    lines: list[Term]
    gaps: list[Term]
    curves: list[Term]
    interactions: list[Term]
    times: list[Term]

    def straight(self) -> list[Term]:
        """The features' lines, each in its own one piece."""
        return [feature.linear() for feature in self.features if feature.whole]

    @property
    def additive(self) -> list[Term]:
        return [*self.lines, *self.gaps, *self.curves]

    @property
    def candidates(self) -> list[Term]:
        return [*self.curves, *self.interactions, *self.times]


def make_catalogue(features: Sequence[Feature]) -> Catalogue:
    """The first features, which should be the strongest, are tried in pairs and over time."""
    paired = [feature for feature in features if feature.simple][:PAIRED_FEATURES]
    return Catalogue(
        features,
        [feature.linear(is_bent=bool(feature.segments)) for feature in features if feature.whole],
        [Term.of("gap", feature.at, feature.gap) for feature in features if feature.gap],
        [feature.curve() for feature in features if feature.segments],
        [interaction(*pair) for pair in combinations(paired, 2)],
        [Term.of("time", feature.at, feature.simple) for feature in paired],
    )


def in_turn(terms: Sequence[Term], given: Sequence[Term], evidence: Evidence) -> list[Suggestion]:
    """The strongest terms, each given the stronger ones, so that its correlated stand-ins are not suggested too."""
    chosen: list[Suggestion] = []
    terms, given = [term for term in terms if term not in given], list(given)
    while terms and len(chosen) < MOST_SUGGESTED[terms[0].kind]:
        signals = evidence.signals(terms, given)
        best = int(np.argmin([signal.p_value() for signal in signals]))
        if signals[best].p_value() > SUGGESTED[terms[0].kind]:
            break
        chosen.append(Suggestion(terms[best], signals[best].direction))
        given.append(terms.pop(best))
    return chosen


def suggest(catalogue: Catalogue, planned: Sequence[Term], evidence: Evidence) -> list[Suggestion]:
    """Terms beyond the `planned`, from the `evidence` of them all."""
    given = [term for term in planned if term.kind != "curve"]
    pairs = in_turn(catalogue.interactions, [*catalogue.additive, *given], evidence)
    given += [each.term for each in pairs]
    bends = [term for term in planned if term.kind == "curve"]
    curves = in_turn(catalogue.curves, [*catalogue.lines, *catalogue.gaps, *bends, *given], evidence)
    return [*curves, *pairs, *in_turn(catalogue.times, [*catalogue.additive, *given], evidence)]


def confirm(suggestions: Sequence[Suggestion], catalogue: Catalogue, values: Matrix, outcome: Outcome) -> Vector:
    """Each term's p-value, given the simpler terms and the other suggestions; not yet adjusted for their number.

    An interaction or a change with time is tested beside every feature's curve, suggested or not: a product of
    correlated features would otherwise stand in for a bend.
    """
    if not suggestions:
        return np.array([])
    terms = [each.term for each in suggestions]
    joint, timed = ([term for term in terms if term.kind == kind] for kind in ("interaction", "time"))
    return _alone(suggestions, catalogue, outcome_evidence([*catalogue.additive, *joint], timed, values, outcome))


def _alone(suggestions: Sequence[Suggestion], catalogue: Catalogue, evidence: Evidence) -> Vector:
    terms, p_values = [each.term for each in suggestions], []
    for each in suggestions:
        simpler = [*catalogue.lines, *catalogue.gaps] if each.term.kind == "curve" else catalogue.additive
        given = [term for term in dict.fromkeys([*simpler, *terms]) if term is not each.term]
        p_values.append(evidence.signals([each.term], given)[0].p_value(each.direction))
    return np.array(p_values)


def adjusted(suggestions: Sequence[Suggestion], p_values: Vector, tried: Sequence[Term] = ()) -> Vector:
    """The planned terms are a family of their own, by Holm. So are the others, if other rows suggested them. If these
    rows did, each counts as one of all that were `tried`, by Bonferroni with each kind's share."""
    is_planned, found = np.array([each.is_planned for each in suggestions], bool), np.ones(len(p_values))
    found[is_planned], found[~is_planned] = holm(p_values[is_planned]), holm(p_values[~is_planned])
    if not (sizes := Counter(term.kind for term in tried)):
        return found
    whole = sum(SHARES[kind] for kind in sizes)
    tests = np.array([sizes[each.term.kind] * whole / SHARES[each.term.kind] for each in suggestions])
    return np.where(is_planned, found, np.minimum(p_values * tests, 1))


def _stepped_down(
    suggestions: Sequence[Suggestion], p_values: Vector, catalogue: Catalogue, evidence: Evidence
) -> Vector:
    """The level at which a bend, or a change with time, is confirmed in its turn: by its own test, and by that of all
    of its kind that are left together, at k times JOINTLY for the k-th. Other terms get 1.

    Several features may each bend a little, as vital signs do. Bonferroni would leave them all straight.
    """
    found, pairs = np.ones(len(p_values)), [each.term for each in suggestions if each.term.kind == "interaction"]
    for terms, simpler in (
        (catalogue.curves, [*catalogue.lines, *catalogue.gaps]),
        (catalogue.times, catalogue.additive),
    ):
        given, level, turn = [*simpler, *pairs], 0.0, 0
        for at, each in enumerate(suggestions):
            if each.term not in terms:
                continue
            if not each.is_planned:
                left = evidence.together([term for term in terms if term not in given], given)
                turn += 1
                level = max(level, left * LEVEL / (JOINTLY * turn))
                found[at] = min(max(level, p_values[at]), 1)
            given.append(each.term)
    return found


def confirm_own(suggestions: Sequence[Suggestion], catalogue: Catalogue, values: Matrix, outcome: Outcome) -> Vector:
    """Adjusted p-values in the very rows that made the suggestions, so of any shape and as one of all candidates.

    The suggested products are fitted first: beside a product that is only approximated, its features seem to bend.
    """
    if not suggestions:
        return np.array([])
    joint = [each.term for each in suggestions if each.term.kind == "interaction"]
    times = catalogue.times if any(each.term.kind == "time" for each in suggestions) else []
    evidence = outcome_evidence([*catalogue.additive, *joint], times, values, outcome)
    alone = _alone([Suggestion(each.term) for each in suggestions], catalogue, evidence)
    in_turns = _stepped_down(suggestions, alone, catalogue, evidence)
    return np.minimum(adjusted(suggestions, alone, catalogue.candidates), in_turns)
