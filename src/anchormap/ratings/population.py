"""The rows among which a judgement is fitted."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Indices, Matrix, sample
from anchormap.ratings.accounts import Design, make_design
from anchormap.ratings.cards import standard_groups
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.preparation import Measure, has_measures
from anchormap.ratings.table import PreparedTable

POPULATION_ROWS = 5_000


@dataclass(frozen=True)
class Population:
    """`filled` is a sample of the table's rows, without gaps. The `seed` serves every fit among them."""

    table: PreparedTable
    filled: Matrix
    design: Design
    seed: int

    @property
    def z(self) -> Matrix:
        return self.table.z

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.table.layout.measures

    def fill(self, rows: Indices) -> Matrix:
        return self.table.gaussian.fill(self.z[rows])

    def terms(self, evidence: Evidence) -> Matrix:
        """What each of the evidence's observations may rest on."""
        contrasts = evidence.observed(self.z).contrasts
        rows = np.unique(contrasts.indices)
        shown = standard_groups(self.z, self.measures)[rows] if evidence.is_rated else None
        return evidence.within_strata(self.design.of_cards(contrasts[:, rows], self.fill(rows), shown))


def make_population(table: PreparedTable, seed: int) -> Population:
    scored = np.flatnonzero(has_measures(table.z))
    rows = sample(scored[np.argsort(table.rows.ids[scored], kind="stable")], POPULATION_ROWS, seed=seed)
    filled, reported = table.gaussian.fill(table.z[rows]), (~np.isnan(table.z[table.core])).mean(axis=0)
    return Population(
        table, filled, make_design(table.layout.measures, np.atleast_2d(np.cov(filled.T)), reported), seed
    )
