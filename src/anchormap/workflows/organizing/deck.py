"""The result of `make_cards`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.files.frames import from_frame
from anchormap.geometry.filling import GaussianModel
from anchormap.geometry.trees import Tree
from anchormap.messages import Notice
from anchormap.ratings.cards import Card, centroids, group_profiles, measure_profiles
from anchormap.ratings.preparation import Measure, own_units, standardise
from anchormap.ratings.sampling_error import shrinkage
from anchormap.ratings.scorer import Population, make_population
from anchormap.tables.columns import category_column
from anchormap.tables.joining import Join
from anchormap.workflows.organizing.summary import DeckSummary
from anchormap.workflows.result import Result, beside


@dataclass(frozen=True)
class Layout:
    """How a deck's files were read, so that later ones can be read alike."""

    join: Join
    measures: tuple[Measure, ...]
    describing: tuple[str, ...]
    known_columns: tuple[str, ...]
    peers: str | None


@dataclass(frozen=True)
class Rows:
    """A table's ids, its measures in their own units, and its describing columns as text.

    `noise` has the sampling variance of each value's z-score, if that of any measure is known.
    """

    ids: Array
    values: Matrix
    describing: dict[str, Array]
    decimal: str | None
    missing: tuple[str, ...] = ()
    noise: Matrix | None = None

    def z(self, measures: Sequence[Measure], gaussian: GaussianModel) -> Matrix:
        """The z-scores that rows are judged by: noisy ones are shrunk."""
        z = standardise(self.values, measures)
        return z if self.noise is None else shrinkage(measures, gaussian).shrink(z, self.noise)


@dataclass(frozen=True)
class PreparedTable:
    """All that was learned from the table before any rating. `core` is in the order of its ids."""

    layout: Layout
    rows: Rows
    core: Indices
    row_tree: Tree
    measure_tree: Tree
    tree_map: Matrix
    gaussian: GaussianModel
    notices: tuple[Notice, ...]

    @cached_property
    def z(self) -> Matrix:
        return self.rows.z(self.layout.measures, self.gaussian)

    @property
    def judged_values(self) -> Matrix:
        """The measures in their own units, as cards show them: noisy ones are shrunk."""
        if self.rows.noise is None:
            return self.rows.values
        return np.where(self.rows.noise > 0, own_units(self.z, self.layout.measures), self.rows.values)

    @property
    def worth(self) -> Vector:
        """Each row's plain mean over the measures that have a direction."""
        return known_mean(self.z[:, [measure.direction != 0 for measure in self.layout.measures]], axis=1)

    def population(self, *, seed: int) -> Population:
        return make_population(self.z, self.rows.ids, self.core, self.layout.measures, self.gaussian, seed=seed)


def peer_groups(values: Array) -> Indices:
    """A number for each row's peer group, whatever its spelling. Rows that name none are a group too."""
    column = category_column(from_frame({"peers": values}, "--peers"), "peers")
    limits.enforce("The --peers column", len(column.levels or ()), limits.CATEGORIES, "categories")
    return np.nan_to_num(column.values, nan=len(column.levels or ())).astype(int)


def card_tables(prepared: PreparedTable, cards: tuple[Card, ...]) -> dict[str, pd.DataFrame]:
    measures, rows, values = prepared.layout.measures, prepared.rows, prepared.judged_values
    names, sizes = [card.name for card in cards], [len(card.members) for card in cards]
    means = dict(zip((measure.name for measure in measures), centroids(values, cards).T, strict=True))
    members = np.concatenate([card.members for card in cards])
    return {
        Tables.CARDS: beside({"card": names, "round": [card.round for card in cards], "rows": sizes}, means),
        Tables.CARD_MEMBERS: pd.DataFrame({"card": np.repeat(np.array(names, object), sizes), "id": rows.ids[members]}),
        Tables.CARD_GROUPS: group_profiles(prepared.z, measures, cards),
        Tables.CARD_MEASURES: measure_profiles(values, measures, cards),
    }


@dataclass(frozen=True, repr=False, eq=False)
class Deck(Result):
    """A table, and the cards on which an expert rates it.

    Attributes:
        findings: What the cards cover, in plain sentences.
        warnings: Each has a `code` and a `message`.
        summary: What `summary.json` holds.
        tables: Every table of the `tables/` folder, by name.
        answers: Every rating handed in so far, which later commands add to.
        former_raters: Those whose stored ratings were withdrawn, or have since been given a name.
    """

    summary: DeckSummary
    prepared: PreparedTable
    card_list: tuple[Card, ...]
    answers: pd.DataFrame | None = None
    former_raters: tuple[str, ...] = ()

    @property
    def raters(self) -> list[str]:
        """Those whose ratings are stored."""
        return [] if self.answers is None else sorted(set(self.answers["rater"]))

    def storing(self, answers: pd.DataFrame | None) -> "Deck":
        """The deck with these answers in place of its own, if there are any."""
        if answers is None:
            return self
        former = {*self.former_raters, *self.raters} - set(answers["rater"])
        return replace(self, answers=answers, former_raters=tuple(sorted(former)))

    @property
    def cards(self) -> pd.DataFrame:
        """A line for each card: its name, round and rows, and its mean of each measure."""
        return self.tables[Tables.CARDS]

    @property
    def card_members(self) -> pd.DataFrame:
        """The ids behind each card."""
        return self.tables[Tables.CARD_MEMBERS]
