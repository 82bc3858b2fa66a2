"""The rows among which a judgement is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.ratings.accounts import Design, make_design
from anchormap.ratings.cards import centroids, group_scores, shown_measures
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import least_of
from anchormap.ratings.observations import Items, Observations, averaging, joined, of_choices, of_values
from anchormap.ratings.preparation import Measure, has_measures, standardise
from anchormap.ratings.table import PreparedTable

POPULATION_ROWS = 5_000


@dataclass(frozen=True)
class Population:
    """`rows` are a sample of the table's, and `filled` has them without gaps. The `seed` serves every fit."""

    table: PreparedTable
    rows: Indices
    filled: Matrix
    design: Design
    seed: int

    @property
    def z(self) -> Matrix:
        return self.table.z

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.table.layout.measures

    @cached_property
    def terms(self) -> Matrix:
        """Those of the sampled rows, as `Items` has them."""
        least = least_of(self.filled @ self.design.groups)
        return np.column_stack([self.filled, least, least])

    def _means(self, z: Matrix) -> Matrix:
        return np.array(list(group_scores(z, self.measures).values())).reshape(-1, len(z)).T

    @cached_property
    def _usual_means(self) -> tuple[Vector, Vector]:
        means = np.ma.masked_invalid(self._means(self.z[self.rows]))
        return means.mean(axis=0).filled(0), np.maximum(means.std(axis=0).filled(1), 1e-9)

    def _standard(self, means: Matrix) -> Matrix:
        """Groups' means against the table's own spread, as a rater is shown them."""
        return (means - self._usual_means[0]) / self._usual_means[1]

    def _cards(self, evidence: Evidence) -> Items:
        """The weakest group comes twice, as the expert sees it on the card and as its members have it.

        Taken from the filled measures instead, it misfits the most extreme cards, and single measures get the blame.
        """
        of_cards, cards = averaging(evidence.cards, len(self.z)), evidence.cards
        rows = np.unique(of_cards.indices)
        of_cards, filled = of_cards[:, rows], self.table.filled(rows)
        groups, shown, means = filled @ self.design.groups, np.empty((len(cards), 0)), np.empty((len(cards), 0))
        if evidence.is_rated:
            own = np.full((len(self.z), groups.shape[1]), np.nan)
            own[rows] = self._means(self.z[rows])
            groups = np.where(np.isnan(own[rows]), groups, self._standard(own[rows]))
            shown, means = shown_measures(self.z, cards), centroids(own, cards)
        terms = np.column_stack([of_cards @ filled, least_of(of_cards @ groups), of_cards @ least_of(groups)])
        return Items(evidence.within_strata(terms), shown, means)

    def profiles(self, values: Matrix) -> Items:
        """Rows without gaps, in the measures' own units."""
        z = standardise(values, self.measures)
        means = self._means(z)
        return Items(np.column_stack([z, least_of(self._standard(means)), np.zeros(len(z))]), z, means)

    def observed(self, evidence: Evidence) -> Observations:
        """The cards or rows first, and then the choices."""
        parts = []
        if evidence.cards:
            parts.append(of_values(self._cards(evidence), evidence.values[:, 0], evidence.weights, evidence.ends))
        if choices := evidence.choices:
            parts.append(of_choices(self.profiles(choices.profiles), choices.pairs, choices.signs, choices.sources))
        return joined(parts)


def make_population(table: PreparedTable, seed: int) -> Population:
    scored = np.flatnonzero(has_measures(table.z))
    rows = sample(scored[np.argsort(table.rows.ids[scored], kind="stable")], POPULATION_ROWS, seed=0)
    filled, reported = table.filled(rows), (~np.isnan(table.z[table.core])).mean(axis=0)
    design = make_design(table.layout.measures, np.atleast_2d(np.cov(filled.T)), reported)
    return Population(table, rows, filled, design, seed)
