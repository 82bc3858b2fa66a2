"""The result of `organize`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice
from anchormap.options import with_options
from anchormap.organizing.cautions import flag_notices
from anchormap.organizing.deck import AtlasSummary, Deck
from anchormap.organizing.mapping import place
from anchormap.organizing.paper.fitted_map import Map
from anchormap.organizing.publishing.appeals import explain_scores
from anchormap.organizing.publishing.comparison import Comparison, compare
from anchormap.organizing.reading import read_later
from anchormap.organizing.scoring.bands import BandRules
from anchormap.organizing.scoring.field import Field, score_later, score_notes
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.scores import score_table
from anchormap.organizing.settings import AppealSettings
from anchormap.results import Result, Sheets, beside, warn
from anchormap.runtime import Runtime
from anchormap.settings import Rereading, Source


@dataclass(frozen=True, repr=False, eq=False)
class Atlas(Result):
    """A score, a rank and, unless the map was left out, a place on it for every row.

    Attributes:
        findings: The main results, in plain sentences.
        warnings: Each has a `code` and a `message`. The most serious come first.
        summary: What `summary.json` holds: settings, validation and diagnostics.
        tables: Every table of the `tables/` folder, by name.
        deck: The deck that was rated.
    """

    summary: AtlasSummary
    deck: Deck
    fitted: Method
    rules: BandRules = field(default_factory=BandRules)
    classes: tuple[str, ...] = ()
    map: Map | None = None
    descriptors: dict[str, Scorer] = field(default_factory=dict)

    @property
    def regions(self) -> pd.DataFrame | None:
        """The map's regions, each with its description."""
        return self.tables.get(Tables.REGIONS)

    @cached_property
    def fitted_field(self) -> Field:
        scores, is_rated = self.scores["score"].to_numpy(), self.scores["band_probability"].notna().to_numpy()
        table = self.deck.prepared.on_scales(self.fitted.measures)
        return Field(table, self.fitted, self.rules, scores, is_rated)

    @property
    def scores(self) -> pd.DataFrame:
        """A line for each row, in the table's order."""
        return self.tables[Tables.SCORES]

    @property
    def contributions(self) -> pd.DataFrame:
        """What each measure group adds to each row's score."""
        return self.tables[Tables.CONTRIBUTIONS]

    @with_options(Rereading)
    def apply(self, table: Source | Sequence[Source], **options: Any) -> pd.DataFrame:
        """Score and place new rows, with the columns of `scores`, and `notes` on what was not taken as given.

        `table` is a frame or a file, or a list of them, laid out as the first were. The first table's codes for a gap
        still hold. `rank` is among the new rows, and `field_rank` against the fitted ones, whose bands' cuts and rules
        hold. A fitted row that would gain by withholding a measure is scored with its earlier value, and flagged.
        """
        scores, notices = place_rows(self, table, Rereading(**options), runtime=Runtime())
        warn(notices)
        return scores

    @with_options(Rereading)
    def compare(self, table: Source | Sequence[Source], **options: Any) -> Comparison:
        """Score a later period by the same rule, and say which rows got better or worse.

        `table` is as for `apply`. The result has `changes` and `measures`, and `save` writes its page.
        """
        return compare(self, self.summary["table"], self.fitted_field, table, Rereading(**options))

    def why(self, table: Source = None, *, row: object = (), **options: Any) -> Sheets:
        """The appeal sheet of each `row`, by its id. Without a table they are fitted rows.

        `set={"waiting": 20}` adds a what-if. The other options are those of `apply`.
        """
        return explain_scores(self, self.deck, self.fitted_field, table, AppealSettings(row=row, **options))

    def _preview(self) -> pd.DataFrame:
        return self.scores.sort_values("rank")


def place_rows(
    atlas: Atlas, source: Source, reading: Rereading, *, runtime: Runtime
) -> tuple[pd.DataFrame, list[Notice]]:
    field = atlas.fitted_field
    later = read_later(field.table, source, reading)
    counted, scored = score_later(field.method, later.rows, later.earlier, runtime)
    standing, on_map = field.standing(later.rows.values, scored), place(atlas.map, atlas.fitted, scored, runtime)
    scores = score_table(field, later.rows, counted, scored, standing, atlas.classes, atlas.descriptors, on_map)
    notices = [*atlas.withholding, *later.notices, *flag_notices(scores, field.table.layout.noun)]
    return beside({}, dict(scores), {"notes": score_notes(field, later.columns, counted)}), notices
