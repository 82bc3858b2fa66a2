"""Bends, interactions and changes with time: suggested by a model and its training rows, and confirmed on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.regression.evidence import Evidence, outcome_evidence
from anchormap.regression.pieces import Feature, Term, interaction
from anchormap.survival.outcome import Outcome

PAIRED_FEATURES, MOST_SUGGESTED = 20, {"interaction": 6, "curve": 10, "time": 4}
# The training rows alone must reach the first p-value, or the second if the model shows the term too.
ALONE = {"interaction": 0.001, "curve": 0.01, "time": 0.005}
TOGETHER, IN_MODEL = 0.02, 0.05


@dataclass(frozen=True)
class Suggestion:
    """`p_value` is that of whatever suggested it, and is no evidence. Without a `direction` any shape is tested."""

    term: Term
    direction: Vector | None
    p_value: float


@dataclass(frozen=True)
class Catalogue:
    """Every term that may be tried."""

    features: Sequence[Feature]
    lines: list[Term]
    curves: list[Term]
    interactions: list[Term]
    times: list[Term]

    @property
    def additive(self) -> list[Term]:
        return [*self.lines, *self.curves]

    @property
    def size(self) -> int:
        return len(self.curves) + len(self.interactions) + len(self.times)


def make_catalogue(features: Sequence[Feature]) -> Catalogue:
    """The first features, which should be the strongest, are tried in pairs and over time."""
    used = [feature for feature in features if feature.whole or feature.gap]
    paired = sorted([feature for feature in used if feature.simple][:PAIRED_FEATURES], key=lambda feature: feature.at)
    return Catalogue(
        features,
        [feature.linear(is_bent=bool(feature.segments)) for feature in used],
        [feature.curve() for feature in used if feature.segments],
        [interaction(*pair) for pair in combinations(paired, 2)],
        [feature.over_time() for feature in paired],
    )


def _strongest(
    terms: Sequence[Term], given: Sequence[Term], rows: Evidence | None, model: Evidence | None
) -> Suggestion | None:
    """A Cox net has no effects of time, so only rows can suggest those."""
    model = model if terms and model is not None and terms[0] in model.places else None
    if not terms or (source := rows or model) is None:
        return None
    signals = source.signals(terms, given)
    seen = (
        [None] * len(terms) if model is None else model.signals(terms, [each for each in given if each in model.places])
    )
    found = []
    for term, signal, in_model in zip(terms, signals, seen, strict=True):
        p_value, is_shown = signal.p_value(), in_model is not None and in_model.p_value(signal.direction) <= IN_MODEL
        if p_value <= (TOGETHER if is_shown else ALONE[term.kind]):
            found.append(Suggestion(term, signal.direction, p_value))
    return min(found, key=lambda each: each.p_value, default=None)


def _in_turn(
    terms: Sequence[Term], given: Sequence[Term], rows: Evidence | None, model: Evidence | None
) -> list[Suggestion]:
    """Each given the stronger ones, so that a term's correlated stand-ins are not suggested beside it."""
    chosen: list[Suggestion] = []
    while terms and len(chosen) < MOST_SUGGESTED[terms[0].kind]:
        taken = [each.term for each in chosen]
        if (best := _strongest([term for term in terms if term not in taken], [*given, *taken], rows, model)) is None:
            break
        chosen.append(best)
    return chosen


def suggest(catalogue: Catalogue, taught: tuple[Matrix, Outcome] | None, model: Evidence | None) -> list[Suggestion]:
    """From the `taught` rows' values and outcomes, the model's evidence, or both."""
    additive = catalogue.additive
    rows = None if taught is None else outcome_evidence(additive, [*catalogue.interactions, *catalogue.times], *taught)
    pairs = _in_turn(catalogue.interactions, additive, rows, model)
    joint = [each.term for each in pairs]
    if joint and taught is not None:
        rows = outcome_evidence([*additive, *joint], catalogue.times, *taught)
    curves = _in_turn(catalogue.curves, [*catalogue.lines, *joint], rows, model)
    return [*curves, *pairs, *_in_turn(catalogue.times, [*additive, *joint], rows, model)]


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
        simpler = catalogue.lines if each.term.kind == "curve" else catalogue.additive
        given = [term for term in dict.fromkeys([*simpler, *terms]) if term is not each.term]
        p_values.append(evidence.signals([each.term], given)[0].p_value(each.direction))
    return np.array(p_values)
