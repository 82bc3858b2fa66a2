"""From evidence about some of a table's rows to a linear scorer of any row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.ratings.accounts import Account, weighed_fits
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.gaps import Fill, Reweight
from anchormap.ratings.judgement import DRAWS, Judgement
from anchormap.ratings.observations import Observations, averaging, holdouts, of_values
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import are_directed, group_means, group_members
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.veto_search import Suspect, clear_veto, suspected_vetoes

CARD_FOLDS, LABEL_FOLDS = 16, 8
OPEN_MIND = 0.1
"""The least share of the draws in which any measure may count for anything."""
CHOSEN_MIDDLE, CHOSEN_SPREAD = 5.5, 1.5
"""Choices have no scale of their own, so their scores get this mean and standard deviation."""
MEASURE_MISFIT, WEAKEST_MISFIT = 0.8, 0.23
"""A rater who departs from weighing whole groups does so in more ways than the fit can find. So these shares of the
spread that single measures and the weakest group add count again, as doubt about each row."""
CARD_NARROWING = 0.68
"""The prior leaves a little doubt about every measure that cards hardly vary. Summed over a row that is too much for a
rater who weighs groups, and for the others the misfit counts it."""
LEAST_WEAKEST, CHOSEN_WEAKEST_Z = 0.04, 1.0
"""The weakest group is left out of a score to whose spread it adds less than this share. Choices leave more doubt of
it, so it must also stand so many of its errors above nothing."""


class Fit(NamedTuple):
    """A judgement, what it was fitted to, the vetoes that were suspected, and the items that its own veto stops."""

    judgement: Judgement
    observed: Observations
    suspects: list[Suspect]
    stopped: Mask


def exact_judgement(population: Population, shares: Vector) -> Judgement:
    weights = np.tile(group_means(population.measures) @ shares, (2, 1))
    return Judgement(np.zeros(2), weights, np.zeros(2), population.design.groups, 0.0)


def _accounts(population: Population, evidence: Evidence) -> list[Account]:
    return population.design.accounts(evidence.stated, has_choices=evidence.choices is not None)


def _draws(
    population: Population, evidence: Evidence, observed: Observations, used: Mask, open_mind: float
) -> tuple[Matrix, float]:
    """Draws of the coefficients, and the noise, in the responses' units."""
    fits = weighed_fits(_accounts(population, evidence), observed, used, open_mind)
    pairs = np.diff(np.round(np.cumsum([0, *(share for *_, share in fits)]) * DRAWS / 2).astype(int))
    draws = np.vstack([own.on_terms(fit.draws(n)) for (own, fit, _), n in zip(fits, pairs, strict=True) if n])
    # An account near stated weights may take a group below nothing, and no measure may count against a row.
    draws[:, :-3] -= np.minimum(draws[:, :-3].mean(axis=0), 0) * are_directed(population.measures)
    return draws, sum(share * float(np.median(fit.noise / fit.responses.spread)) for _, fit, share in fits)


def _with_misfit(judgement: Judgement, filled: Matrix, least_z: float) -> Judgement:
    linear, least = filled @ judgement.weights.mean(axis=0), judgement.least(filled)
    by_weakest = judgement.weakest.mean() * least.std()
    if by_weakest <= max(LEAST_WEAKEST * linear.std(), least_z * judgement.weakest.std() * least.std()):
        intercept = judgement.intercept + judgement.weakest * least.mean()
        judgement, by_weakest = replace(judgement, intercept=intercept, weakest=np.zeros(len(intercept))), 0.0
    # Measures without a direction have no group to depart from.
    sums = np.column_stack([filled @ judgement.groups, filled[:, ~judgement.groups.any(axis=1)], np.ones(len(filled))])
    by_measures = (linear - sums @ np.linalg.lstsq(sums, linear, rcond=None)[0]).std()
    return replace(judgement, misfit=float(np.hypot(MEASURE_MISFIT * by_measures, WEAKEST_MISFIT * by_weakest)))


def found_veto(
    population: Population, observed: Observations, scale: tuple[float, float] | None
) -> tuple[list[Suspect], Suspect | None, Mask]:
    """The suspects, the one that is clear, and the items that it stops."""
    suspects = suspected_vetoes(population, observed, scale)
    found = clear_veto(suspects, observed)
    return suspects, found, found.stops if found else np.zeros(len(observed.items.terms), bool)


def fit_judgement(population: Population, evidence: Evidence, *, open_mind: float = OPEN_MIND) -> Fit:
    observed, groups = population.observed(evidence), population.design.groups
    low, high = ((end - observed.level) / observed.unit for end in evidence.scale)
    suspects, found, stopped = found_veto(population, observed, (low, high) if evidence.cards else None)
    draws, noise = _draws(population, evidence, observed, ~observed.touching(stopped), open_mind)
    weakest, vetoes = draws[:, -3:-1].sum(axis=1), (found.veto,) if found else ()
    judgement = Judgement(draws[:, -1], draws[:, :-3], weakest, groups, noise, vetoes)
    judgement = _with_misfit(judgement, population.filled, CHOSEN_WEAKEST_Z if evidence.choices else 0.0)
    scores = judgement.mean_score(population.filled)
    judgement = replace(judgement, narrowing=CARD_NARROWING if evidence.is_rated or evidence.choices else 1.0)
    if evidence.cards:
        judgement = judgement.rescaled(observed.level, observed.unit)
    else:
        unit = CHOSEN_SPREAD / max(scores.std(), 1e-12)
        judgement = judgement.rescaled(CHOSEN_MIDDLE - unit * scores.mean(), unit)
    return Fit(judgement.levelled(population.filled), observed, suspects, stopped)


def treating_gaps(population: Population, judgement: Judgement, way: str) -> Fill | Reweight:
    """A measure without weight has no say either way."""
    weights = judgement.weights.mean(axis=0)
    if way == "reweight":
        return Reweight(weights[:, None] * group_members(population.measures)[1])
    return population.table.fill.only_from(weights != 0)


def as_scorer(population: Population, evidence: Evidence, judgement: Judgement, gaps: str = "fill") -> Scorer:
    low, high = (-np.inf, np.inf) if evidence.is_exact else evidence.scale
    margin = min(0.1 * (high - low), 0.25 * float(evidence.values[:, 0].std()) if evidence.cards else 1.0)
    way = treating_gaps(population, judgement, gaps)
    return Scorer(
        population.measures, population.table.gaussian, judgement, (low, high, margin), way, shrinks_first=True
    )


def descriptor_scorer(population: Population, evidence: Evidence, column: int) -> Scorer:
    """A further column of the ratings need not be a merit, so any measure may count against it."""
    known, free = ~np.isnan(evidence.values[:, column]), population.design.free
    cards = tuple(card for card, is_known in zip(evidence.cards, known, strict=True) if is_known)
    own = Evidence(evidence.kind, cards, evidence.values[known][:, [column]])
    observed = population.observed(own)
    unsigned = replace(free, terms=replace(free.terms, is_signed=np.zeros_like(free.terms.is_signed)))
    mean = np.tile(free.on_terms(unsigned.fit(observed).mean), (2, 1))
    judgement = Judgement(mean[:, -1], mean[:, :-3], mean[:, -3:-1].sum(axis=1), population.design.groups, 0.0)
    return as_scorer(population, own, judgement.rescaled(observed.level, observed.unit))


def held_out_by_fit(population: Population, evidence: Evidence, fit: Fit, *, only: Account | None = None) -> Vector:
    """Each card's rating as predicted without it, and without any card that shares a row with it.

    The `fit`'s veto is taken as given. With `only`, no other account is tried, and no veto.
    """
    size, observed = len(evidence.cards), fit.observed
    folds = min(size, CARD_FOLDS if evidence.is_rated else LABEL_FOLDS)
    fold, may_learn = holdouts(averaging(evidence.cards, len(population.z)), folds, seed=population.seed)
    accounts, predicted = [only] if only else _accounts(population, evidence), np.full(size, np.nan)
    passed = ~observed.touching(fit.stopped & (only is None))
    for at, others in enumerate(may_learn):
        if (used := passed & np.r_[others, np.ones(len(passed) - size, bool)]).sum() < 2:
            continue
        if evidence.relabel:
            observed = of_values(observed.items, evidence.relabel(others), evidence.weights, None)
        fits = weighed_fits(accounts, observed, used, OPEN_MIND)
        values = sum(share * own.design[:size][fold == at] @ own.mean for _, own, share in fits)
        predicted[fold == at] = observed.level + observed.unit * values
    for veto in fit.judgement.vetoes:
        predicted -= ~passed[:size] * veto.loss(predicted)
    return predicted.clip(*evidence.scale)
