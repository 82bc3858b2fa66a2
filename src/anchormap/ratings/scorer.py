"""From evidence about some of a table's rows to a scorer of any row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, sample
from anchormap.geometry.filling import GaussianModel
from anchormap.ratings.accounts import (
    Account,
    Design,
    fitted_ratings,
    log_likelihood,
    make_design,
    predictive_fit,
    sample_accounts,
)
from anchormap.ratings.cards import standard_groups
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import Judgement, holdouts, membership
from anchormap.ratings.preparation import Measure
from anchormap.ratings.sampler import Draws
from anchormap.ratings.scoring import Assessment, assess, on_scale
from anchormap.ratings.stated import group_means
from anchormap.ratings.vetoes import Suspect, Veto, levelled, screen

POPULATION_ROWS = 5_000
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


@dataclass(frozen=True)
class Scorer:
    """The linear judgement, and the scale that its scores stay on: (low, high, margin)."""

    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    judgement: Judgement
    scale: tuple[float, float, float]

    def assess(self, z: Matrix) -> Assessment:
        return assess(z, self.judgement, self.gaussian, self.measures)

    def bounded(self, score: Vector) -> Vector:
        return on_scale(score, *self.scale)


@dataclass(frozen=True)
class Population:
    """The rows that a judgement is fitted among. `filled` is a sample of them, without gaps."""

    z: Matrix
    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    filled: Matrix
    design: Design

    def card_terms(self, evidence: Evidence) -> Matrix:
        rows = np.unique(np.concatenate([card.members for card in evidence.cards]))
        averaging = membership(evidence.cards, len(self.z))[:, rows]
        shown = standard_groups(self.z, self.measures)[rows] if evidence.kind == "ratings" else None
        return evidence.within_strata(self.design.of_cards(averaging, self.gaussian.fill(self.z[rows])[0], shown))


def make_population(
    z: Matrix, ids: Array, core: Indices, measures: tuple[Measure, ...], gaussian: GaussianModel, *, seed: int
) -> Population:
    scored = np.flatnonzero(~np.isnan(z).all(axis=1))
    rows = sample(scored[np.argsort(ids[scored], kind="stable")], POPULATION_ROWS, seed=seed)
    filled, reported = gaussian.fill(z[rows])[0], (~np.isnan(z[core])).mean(axis=0)
    return Population(z, measures, gaussian, filled, make_design(measures, np.atleast_2d(np.cov(filled.T)), reported))


def _exact(population: Population, stated: Vector) -> Judgement:
    weights = group_means(population.measures)[1] @ stated
    scores = population.filled @ weights
    slope = STATED_SPREAD / max(scores.std(), 1e-12)
    intercept = np.full(2, 5.5 - slope * scores.mean())
    return Judgement(intercept, np.tile(slope * weights, (2, 1)), np.zeros(2), population.design.groups, 0.0)


def suspected_vetoes(population: Population, evidence: Evidence) -> list[Suspect]:
    """The likeliest vetoes by a quick normal fit, in which groups count for much and single measures for a little."""
    if evidence.kind != "ratings" or len(evidence.cards) < 16:
        return []
    cards, groups, ratings = population.card_terms(evidence), population.design.groups, evidence.values[:, 0]
    means = cards[:, :-2] @ groups
    terms = np.column_stack([0.25 * means, 0.25 * means.sum(axis=1), 0.06 * cards[:, :-2], 0.3 * cards[:, -2:]])
    kernel = terms @ terms.T + 100 + 0.3**2 * np.eye(len(cards))
    return screen(population.z, population.measures, evidence.cards, ratings, evidence.scale, kernel)


def _best_veto(
    draws: Draws, cards: Matrix, evidence: Evidence, suspects: Sequence[Suspect]
) -> tuple[int, tuple[Veto, ...]]:
    """The set of draws that predicts best, with its veto. The first used all cards, and each other those that
    a suspect lets pass."""
    fitted, ratings, vetoes = fitted_ratings(draws, cards), evidence.values[:, 0], []
    for own, suspect in zip(fitted[1:], suspects, strict=True):
        stops = suspect.stops
        vetoes.append(levelled(suspect.veto, own.mean(axis=0)[stops], ratings[stops], evidence.scale)[0])
        own[:, stops] -= vetoes[-1].loss(own[:, stops])
    likelihood = log_likelihood(fitted, draws.noise[..., None], ratings, evidence.ends)
    is_unseen = np.array([np.zeros(len(cards), bool), *(suspect.stops for suspect in suspects)])
    fits = predictive_fit(likelihood) + is_unseen * likelihood.var(axis=1)
    foot = evidence.scale[0] + FOOT * np.ptp(evidence.scale)
    bars = [FOOT_LOG_ODDS if ratings[suspect.stops].mean() <= foot else VETO_LOG_ODDS for suspect in suspects]
    prices = [0, *(bar + veto.price for bar, veto in zip(bars, vetoes, strict=True))]
    best = int((fits.sum(axis=1) - prices).argmax())
    return best, (vetoes[best - 1],) if best else ()


def _fitted(population: Population, evidence: Evidence, seed: int, open_mind: float) -> Judgement:
    cards, groups = population.card_terms(evidence), population.design.groups
    suspects = [
        each for each in suspected_vetoes(population, evidence) if each.stops.sum() >= LEAST_STOPPED and each.gain > 2
    ][:SUSPECTS]
    used = np.array([evidence.weights, *(evidence.weights * ~each.stops for each in suspects)])
    accounts, ratings = population.design.accounts(evidence.stated), evidence.values[:, 0]
    draws = sample_accounts(
        accounts, cards, ratings, used, chains=CHAINS, seed=seed, ends=evidence.ends, open_mind=open_mind
    )
    best, vetoes = _best_veto(draws, cards, evidence, suspects) if suspects else (0, ())
    # In order of their distance from the mean, so that the evenly spaced draws of the intervals spread as all do.
    away = (draws.coefficients[best] - draws.coefficients[best].mean(axis=0))[:, :-2]
    order = np.argsort(((away @ population.design.covariance) * away).sum(axis=1))
    coefficients, noise = draws.coefficients[best, order], float(np.sqrt(np.mean(draws.noise[best] ** 2)))
    weakest = coefficients[:, -2:].sum(axis=1) * (groups.shape[1] > 1)
    return Judgement(draws.intercept[best, order], coefficients[:, :-2], weakest, groups, noise, vetoes)


def fit_scorer(population: Population, evidence: Evidence, *, seed: int, open_mind: float = OPEN_MIND) -> Scorer:
    """Stated weights are exact if there is no other evidence, and otherwise a first guess."""
    low, high = evidence.scale
    margin = 0.1 * (high - low)
    if evidence.stated is not None and not evidence.cards:
        judgement = _exact(population, evidence.stated)
    else:
        judgement, margin = (
            _fitted(population, evidence, seed, open_mind),
            min(margin, 0.25 * float(evidence.values[:, 0].std())),
        )
    return Scorer(population.measures, population.gaussian, judgement, (low, high, margin))


def held_out_by_fit(
    population: Population, evidence: Evidence, *, seed: int, vetoes: Sequence[Veto] = (), only: Account | None = None
) -> Vector:
    """Each card's rating as predicted without it, and without any card that shares a row with it.

    The `vetoes` are taken as given. With `only`, no other account is tried.
    """
    cards, averaging = population.card_terms(evidence), membership(evidence.cards, len(population.z))
    fold, used = holdouts(averaging, min(len(cards), 64) if evidence.kind == "ratings" else LABEL_FOLDS, seed=seed)
    chances = [veto.chance(veto.of_cards(population.z, evidence.cards)) for veto in vetoes]
    used &= sum(chances, np.zeros(len(cards))) < 0.5
    is_possible = used.sum(axis=1) >= 2
    used[~is_possible] = True
    values = np.array([evidence.relabel(each) for each in used]) if evidence.relabel else evidence.values[:, 0]
    accounts = [only] if only else population.design.accounts(evidence.stated)
    draws = sample_accounts(
        accounts, cards, values, used * evidence.weights, chains=2, seed=seed, ends=evidence.ends, open_mind=OPEN_MIND
    )
    predicted = draws.intercept.mean(axis=1)[fold] + (cards * draws.coefficients.mean(axis=1)[fold]).sum(axis=1)
    predicted -= sum(chance * veto.loss(predicted) for veto, chance in zip(vetoes, chances, strict=True))
    return np.clip(np.where(is_possible[fold], predicted, np.nan), *evidence.scale)
