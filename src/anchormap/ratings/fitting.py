"""From evidence about some of a table's rows to a linear scorer of any row."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Vector
from anchormap.ratings.accounts import Account, predictive_fit, sample_accounts
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.observations import Observations
from anchormap.ratings.population import Population
from anchormap.ratings.sampler import Draws, FitData
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.vetoes import Suspect, Veto, levelled, screen

CHAINS = 24
LABEL_FOLDS = 8
SUSPECTS, LEAST_STOPPED = 3, 3
VETO_LOG_ODDS = 7.5
"""How much better a veto must predict the ratings. It is the best of several hundred that were tried."""
FOOT, FOOT_LOG_ODDS = 0.2, 5.25
"""Less is asked of one whose cards lie in this lowest share of the scale, where simulated false vetoes seldom did."""
OPEN_MIND = 0.1
"""The least share of the draws in which any measure may count for anything."""
STATED_SPREAD = 1.5
"""The standard deviation of scores from stated weights alone, about the middle of a scale from 1 to 10."""


def _exact(population: Population, stated: Observations) -> Judgement:
    weights = stated.directions() @ stated.values
    scores = population.filled @ weights
    slope = STATED_SPREAD / max(scores.std(), 1e-12)
    intercept = np.full(2, 5.5 - slope * scores.mean())
    return Judgement(intercept, np.tile(slope * weights, (2, 1)), np.zeros(2), population.design.groups, 0.0)


def suspected_vetoes(population: Population, evidence: Evidence) -> list[Suspect]:
    """The likeliest vetoes by a quick normal fit, in which groups count for much and single measures for a little."""
    if not evidence.is_rated or len(evidence.cards) < 16:
        return []
    cards = population.terms(evidence)
    means = cards[:, :-2] @ population.design.groups
    terms = np.column_stack([0.25 * means, 0.25 * means.sum(axis=1), 0.06 * cards[:, :-2], 0.3 * cards[:, -2:]])
    kernel = terms @ terms.T + 100 + 0.3**2 * np.eye(len(cards))
    return screen(population.z, population.measures, evidence, kernel)


def _best_veto(
    draws: Draws, data: FitData, scale: tuple[float, float], suspects: Sequence[Suspect]
) -> tuple[int, tuple[Veto, ...]]:
    """The set of draws that predicts best, with its veto. The first used all cards, and each other those that
    a suspect lets pass."""
    fitted, ratings, vetoes = draws.fitted(data.design), data.ratings, []
    for own, suspect in zip(fitted[1:], suspects, strict=True):
        stops = suspect.stops
        vetoes.append(levelled(suspect.veto, own.mean(axis=0)[stops], ratings[stops], scale)[0])
        own[:, stops] -= vetoes[-1].loss(own[:, stops])
    likelihood = data.log_likelihood(fitted, draws.noise)
    is_unseen = np.array([np.zeros(len(ratings), bool), *(suspect.stops for suspect in suspects)])
    fits = predictive_fit(likelihood) + is_unseen * likelihood.var(axis=1)
    foot = scale[0] + FOOT * np.ptp(scale)
    bars = [FOOT_LOG_ODDS if ratings[suspect.stops].mean() <= foot else VETO_LOG_ODDS for suspect in suspects]
    prices = [0, *(bar + veto.price for bar, veto in zip(bars, vetoes, strict=True))]
    best = int((fits.sum(axis=1) - prices).argmax())
    return best, (vetoes[best - 1],) if best else ()


def _fitted(population: Population, evidence: Evidence, open_mind: float) -> Judgement:
    observed, groups = evidence.observed(population.z), population.design.groups
    suspects = [
        each for each in suspected_vetoes(population, evidence) if each.stops.sum() >= LEAST_STOPPED and each.gain > 2
    ][:SUSPECTS]
    used = np.array([observed.counts, *(observed.counts * ~each.stops for each in suspects)])
    data = FitData(population.terms(evidence), observed.values, used, evidence.ends)
    accounts = population.design.accounts(evidence.stated)
    draws = sample_accounts(accounts, data, chains=CHAINS, seed=population.seed, open_mind=open_mind)
    best, vetoes = _best_veto(draws, data, evidence.scale, suspects) if suspects else (0, ())
    # In order of their distance from the mean, so that the evenly spaced draws of the intervals spread as all do.
    away = (draws.coefficients[best] - draws.coefficients[best].mean(axis=0))[:, :-2]
    order = np.argsort(((away @ population.design.covariance) * away).sum(axis=1))
    coefficients, noise = draws.coefficients[best, order], float(np.sqrt(np.mean(draws.noise[best] ** 2)))
    weakest = coefficients[:, -2:].sum(axis=1) * (groups.shape[1] > 1)
    return Judgement(draws.intercept[best, order], coefficients[:, :-2], weakest, groups, noise, vetoes)


def fit_scorer(population: Population, evidence: Evidence, *, open_mind: float = OPEN_MIND) -> Scorer:
    """Stated weights are exact if there is no other evidence, and otherwise a first guess."""
    low, high = evidence.scale
    margin = 0.1 * (high - low)
    if evidence.stated is not None and not evidence.cards:
        judgement = _exact(population, evidence.stated)
    else:
        judgement = _fitted(population, evidence, open_mind)
        margin = min(margin, 0.25 * float(evidence.values[:, 0].std()))
    return Scorer(population.measures, population.table.gaussian, judgement, (low, high, margin))


def held_out_by_fit(
    population: Population, evidence: Evidence, *, vetoes: Sequence[Veto] = (), only: Account | None = None
) -> Vector:
    """Each card's rating as predicted without it, and without any card that shares a row with it.

    The `vetoes` are taken as given. With `only`, no other account is tried.
    """
    cards, observed, seed = population.terms(evidence), evidence.observed(population.z), population.seed
    fold, used = observed.holdouts(min(len(cards), 64) if evidence.is_rated else LABEL_FOLDS, seed=seed)
    chances = [veto.chance(veto.of_cards(population.z, evidence.cards)) for veto in vetoes]
    used &= sum(chances, np.zeros(len(cards))) < 0.5
    is_possible = used.sum(axis=1) >= 2
    used[~is_possible] = True
    values = np.array([evidence.relabel(each) for each in used]) if evidence.relabel else observed.values
    accounts = [only] if only else population.design.accounts(evidence.stated)
    data = FitData(cards, values, used * observed.counts, evidence.ends)
    draws = sample_accounts(accounts, data, chains=2, seed=seed, open_mind=OPEN_MIND)
    predicted = draws.intercept.mean(axis=1)[fold] + (cards * draws.coefficients.mean(axis=1)[fold]).sum(axis=1)
    predicted -= sum(chance * veto.loss(predicted) for veto, chance in zip(vetoes, chances, strict=True))
    return np.clip(np.where(is_possible[fold], predicted, np.nan), *evidence.scale)
