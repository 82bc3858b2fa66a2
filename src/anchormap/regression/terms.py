"""Bends, interactions and changes with time: which to test, and what some rows say of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.regression.evidence import Evidence, outcome_evidence
from anchormap.regression.pieces import Feature, Term, interaction
from anchormap.survival.estimates import holm
from anchormap.survival.outcome import Outcome

PAIRED_FEATURES, MOST_SUGGESTED = 30, {"interaction": 6, "curve": 10, "time": 6}
# A term is suggested at these p-values, which are laxer than any at which it could be supported.
SUGGESTED = {"interaction": 0.005, "curve": 0.02, "time": 0.01}
SHARES = {"curve": 0.5, "interaction": 0.3, "time": 0.2}
"""Each kind's share of the chance of a false term. Bends are few and hard to see, so they get the most."""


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
        [feature.missing() for feature in features if feature.gap],
        [feature.curve() for feature in features if feature.segments],
        [interaction(*pair) for pair in combinations(paired, 2)],
        [feature.over_time() for feature in paired],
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
    evidence, p_values = outcome_evidence([*catalogue.additive, *joint], timed, values, outcome), []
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
