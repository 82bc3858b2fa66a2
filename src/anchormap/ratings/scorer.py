"""From evidence about some of a table's rows to a scorer of any row."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, sample
from anchormap.geometry.filling import GaussianModel
from anchormap.ratings.cards import standard_groups
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import (
    Design,
    Judgement,
    fit_judgement,
    held_out_ratings,
    make_design,
    membership,
)
from anchormap.ratings.preparation import Measure
from anchormap.ratings.scoring import Assessment, assess, on_scale

POPULATION_ROWS = 5_000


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
    return Population(z, measures, gaussian, filled, make_design(measures, np.cov(filled.T), reported))


def fit_scorer(population: Population, evidence: Evidence, *, seed: int) -> Scorer:
    judgement = fit_judgement(population.design, population.card_terms(evidence), evidence, seed=seed)
    low, high = evidence.scale
    margin = min(0.1 * (high - low), 0.25 * float(evidence.values[:, 0].std()))
    return Scorer(population.measures, population.gaussian, judgement, (low, high, margin))


def held_out_by_fit(population: Population, evidence: Evidence, *, seed: int) -> Vector:
    terms, averaging = population.card_terms(evidence), membership(evidence.cards, len(population.z))
    return np.clip(held_out_ratings(population.design, terms, averaging, evidence, seed=seed), *evidence.scale)
