"""How well held-out ratings were predicted."""

from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import betainc

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.ratings.consistency import Verdict
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.method import Learned
from anchormap.survival.cox import score_test
from anchormap.survival.outcome import Outcome
from anchormap.survival.pairs import concordance_statistic

LEAST_CHECKED = 12
"""With fewer held-out ratings than this, even a careful rater often fails the test of skill."""


class Skill(TypedDict):
    held_out: int
    spearman: float | None
    r_squared: float | None
    error: float | None
    concordance: NotRequired[float]


def spearman(first: Vector, second: Vector) -> float:
    """The rank correlation, or 0 if either side is constant."""
    return _correlation(_ranks(first, ones := np.ones(len(first))), _ranks(second, ones), ones)


def r_squared(values: Vector, predicted: Vector, weights: Vector | None = None) -> float:
    total = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((values - predicted) ** 2, weights=weights) / total) if total else 0.0


def _correlation(first: Vector, second: Vector, weights: Vector) -> float:
    (one, both), (_, other) = np.cov(first, second, aweights=weights)
    return float(both / np.sqrt(one * other)) if np.ptp(first) and np.ptp(second) else 0.0


def _ranks(values: Vector, weights: Vector) -> Vector:
    places = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(places, weights)
    return (sizes.cumsum() - sizes / 2)[places]


def skill(rating: Vector, predicted: Vector, weights: Vector) -> tuple[Skill, bool]:
    """The figures, and whether the predictions are clearly better than the ratings' mean.

    `weights` sum to the effective sample size.
    """
    if weights.sum() < 4:
        return Skill(held_out=len(rating), spearman=0.0, r_squared=0.0, error=None), False
    explained = r_squared(rating, predicted, weights)
    error = float(np.average(np.abs(rating - predicted), weights=weights))
    shape = weights.sum() / 2 - 1
    is_clear = explained > 0 and betainc(shape, shape, max(1 - _correlation(rating, predicted, weights), 0) / 2) < 0.01
    ranked = _correlation(_ranks(rating, weights), _ranks(predicted, weights), weights)
    return Skill(held_out=len(rating), spearman=ranked, r_squared=explained, error=error), is_clear


def survival_skill(outcome: Outcome, predicted: Vector) -> tuple[Skill, bool]:
    """The same by observed follow-up alone, for labels that came from a model and would flatter the predictions."""
    concordance = float(concordance_statistic(-predicted, outcome).value)
    figures = Skill(held_out=len(outcome), spearman=None, r_squared=None, error=None, concordance=concordance)
    return figures, concordance > 0.5 and score_test(predicted, outcome) < 0.02


def held_out_skill(evidence: Evidence, predicted: Vector) -> tuple[Skill, bool]:
    if evidence.relabel and evidence.outcome is not None:
        return survival_skill(evidence.outcome, predicted)
    known = ~np.isnan(predicted)
    return skill(evidence.values[known, 0], predicted[known], evidence.weights[known])


def judged_skill(learned: Learned) -> tuple[Skill, bool]:
    """Choices that passed their own check vouch for a score whose cards are too few to be checked."""
    figures, is_clear = held_out_skill(learned.judged, learned.predicted)
    checks = learned.judged.tables.get(Tables.RATER_CHECKS, {"verdict": ()})
    return figures, is_clear or (figures["held_out"] < LEAST_CHECKED and Verdict.CONSISTENT in set(checks["verdict"]))
