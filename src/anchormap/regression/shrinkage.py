"""How far each term is shrunk, and which terms a short formula keeps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector
from anchormap.regression.evidence import outcome_evidence
from anchormap.regression.pieces import Feature, Term
from anchormap.survival.outcome import Outcome

MOST_TERMS, LEAST_SPREAD = 20, 0.02
LEAST_HELD = 0.9
"""The share of all features' strength that a short list must hold."""
POOLING, LEAST_BEND = 1.0, 0.035
FIRST_SIZE = {
    "linear": 0.25,
    "curve": 0.08,
    "interaction": 0.1,
    "gap": 0.25,
    "fading": 0.08,
    "swinging": 0.04,
    "fading curve": 0.04,
}


@dataclass(frozen=True)
class Shrinkage:
    """For each term: how large it is thought to be, what it adds to the log likelihood less what it costs by
    Akaike's rule, and its spread over the rows."""

    sizes: dict[Term, float]
    worth: dict[Term, float]
    spreads: dict[Term, float]

    def pays(self, term: Term) -> bool:
        """Whether it is worth its freedom, or is still of some size once shrunk."""
        return self.worth[term] > 0 or self.spreads[term] >= LEAST_BEND

    def ridge(self, terms: Sequence[Term]) -> Vector:
        """Terms are known by their kind and features, so a line may be written another way."""
        sizes = {(term.kind, term.features): size for term, size in self.sizes.items()}
        return np.repeat(
            [sizes[term.kind, term.features] ** -2 for term in terms], [term.loadings.shape[1] for term in terms]
        )


def shrinkage(terms: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None) -> Shrinkage:
    """Empirical Bayes by MacKay's updates. Each term's size is drawn toward that of its kind, since with few
    events a term's own evidence says little."""
    evidence = outcome_evidence(terms, (), values, outcome, cuts)
    kinds = pd.factorize(np.array([term.kind for term in terms]))[0]
    owner = np.repeat(np.arange(len(terms)), [len(places) for places in evidence.places.values()])
    # Weights and repeated rows hold less information than the likelihood takes them to.
    trust = min(1.0, np.trace(evidence.information) / max(np.trace(evidence.variance), 1e-12))
    first = np.array([FIRST_SIZE[term.kind] ** 2 for term in terms])
    variances, information, slope = first, trust * evidence.information, trust * evidence.slope
    for _ in range(15):
        inverse = np.linalg.inv(information + np.diag(1 / variances[owner]))
        beta = inverse @ slope
        squares, used = np.bincount(owner, beta**2), np.bincount(owner, 1 - inverse.diagonal() / variances[owner])
        usual = (np.bincount(kinds, squares)[kinds] + first / 4) / (np.bincount(kinds, used)[kinds] + 1 / 4)
        variances = (squares + POOLING * usual) / (used + POOLING)
    blocks = [np.ix_(own, own) for own in evidence.places.values()]
    gains = [
        beta[own] @ np.linalg.solve(inverse[block], beta[own])
        for own, block in zip(evidence.places.values(), blocks, strict=True)
    ]
    spreads = [
        np.sqrt(max(beta[own] @ evidence.information[block] @ beta[own], 0) / evidence.events)
        for own, block in zip(evidence.places.values(), blocks, strict=True)
    ]
    columns = (np.sqrt(variances * trust), np.array(gains) - 1.5 * used, spreads)
    return Shrinkage(*(dict(zip(terms, map(float, column), strict=True)) for column in columns))


def short_list(features: Sequence[Feature], found: Shrinkage, kept: Collection[Term]) -> list[Term]:
    """The terms that are `kept`, and the strongest features up to MOST_TERMS. Where many features each count a little,
    no short list holds their signal, and all stay."""
    curves = [term for term in found.sizes if term.kind == "curve"]
    curves = [term for term in curves if term in kept or found.pays(term)]
    strengths: dict[int, float] = {}
    for term in (term for term in found.sizes if term.kind in ("linear", "gap") or term in curves):
        strengths[term.features[0]] = strengths.get(term.features[0], 0) + found.spreads[term] ** 2
    joint, needed = [term for term in kept if term.kind == "interaction"], {at for term in kept for at in term.features}
    ordered = sorted(strengths, key=lambda at: (at not in needed, -strengths[at]))
    short = [
        at
        for at in ordered[: max(MOST_TERMS - len(joint), len(needed))]
        if at in needed or strengths[at] >= LEAST_SPREAD**2
    ]
    is_short = sum(strengths[at] for at in short) > LEAST_HELD * sum(strengths.values())
    chosen, bent = sorted(short if is_short else ordered), {term.features[0] for term in curves}
    lines = [features[at].linear(is_bent=at in bent) for at in chosen if features[at].whole]
    more = [term for term in found.sizes if (term.kind == "gap" or term in curves) and term.features[0] in chosen]
    return [*lines, *more, *joint]
