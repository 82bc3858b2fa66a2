"""The result of `organize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_tables
from anchormap.messages import Notice, count
from anchormap.ratings.intervals import rank_intervals
from anchormap.ratings.preparation import standardise
from anchormap.runtime import Runtime
from anchormap.settings import Reading, Source
from anchormap.tables.joining import join_tables
from anchormap.tables.rereading import reread_columns
from anchormap.workflows.organizing.deck import Deck, PreparedTable, Rows, peer_groups
from anchormap.workflows.organizing.fitted_map import FittedMap, Placement
from anchormap.workflows.organizing.regions import Regions
from anchormap.workflows.result import Result, beside, warn

FEW_MEASURES = 0.25


def _flags(study: PreparedTable, observed: Array, is_far: Mask) -> Array:
    usual = np.median((~np.isnan(study.rows.values[study.core])).sum(axis=1))
    reasons = {"no measures": observed == 0, "few measures": observed < FEW_MEASURES * usual, "unlike the core": is_far}
    return np.select(list(reasons.values()), list(reasons), "").astype(object)


def _ranks(score: pd.Series, mapper: FittedMap, placed: Placement) -> dict[str, Any]:
    """Equal scores share the better rank. The nets' spread is no interval, so the paper's method takes
    the linear fit's doubt, around the nets' own order."""
    rank, scored = score.round(9).rank(method="min", ascending=False), np.flatnonzero(score.notna())
    centre, bounds = placed.assessment.score.copy(), np.full((2, len(score)), np.nan)
    if mapper.tree is not None:
        centre[scored[np.argsort(placed.score[scored], kind="stable")]] = np.sort(centre[scored])
    if len(scored):
        bounds[:, scored] = rank_intervals(centre, placed.assessment, mapper.scorer.judgement, scored)
    ranks = {"rank": rank, "rank_low": np.minimum(rank, bounds[0]), "rank_high": np.maximum(rank, bounds[1])}
    return {name: values.astype("Int64") for name, values in ranks.items()}


def score_tables(
    study: PreparedTable, rows: Rows, mapper: FittedMap, regions: Regions, placed: Placement
) -> dict[str, pd.DataFrame]:
    """`scores` and `contributions`. A row with no measure has no score."""
    observed = (~np.isnan(rows.values)).sum(axis=1)

    def if_scored(values: Array) -> Array:
        return np.where(observed > 0, values, None if values.dtype.kind == "O" else np.nan)  # type: ignore[arg-type]

    score = pd.Series(if_scored(placed.score))
    columns = {"score": score} | _ranks(score, mapper, placed)
    columns |= {"observed": observed, "core": pd.Index(rows.ids).isin(study.rows.ids[study.core])}
    columns |= {f"map_{axis + 1}": if_scored(values) for axis, values in enumerate(placed.coordinates.T)}
    columns |= {"region": if_scored(regions.of(placed.coordinates)), "flag": _flags(study, observed, placed.is_far)}
    if (peers := study.layout.peers) is not None:
        groups = score.round(9).groupby(peer_groups(rows.describing[peers]))
        columns["peer_rank"] = groups.rank(method="min", ascending=False).astype("Int64")
        columns["peer_rows"] = groups.transform("count")
    if mapper.classes:
        likeliest = placed.others[:, : len(mapper.classes)].argmax(axis=1)
        columns["class"] = if_scored(np.array(mapper.classes, dtype=object)[likeliest])
    columns |= {name: if_scored(values) for name, values in zip(mapper.others, placed.others.T, strict=True)}
    parts = {name: if_scored(values) for name, values in zip(mapper.groups, placed.contributions.T, strict=True)}
    return {
        "scores": beside({"id": rows.ids}, rows.describing, columns),
        "contributions": beside({"id": rows.ids}, parts),
    }


def flag_notices(scores: pd.DataFrame) -> list[Notice]:
    flags, notices = scores["flag"].value_counts(), []
    for flag, code, what in (
        ("no measures", "no_measures", "with no measure, and so no score"),
        ("few measures", "few_measures", "with few measures, whose ranks say little"),
        ("unlike the core", "unusual_rows", "far from every row that the cards were made from"),
    ):
        if number := int(flags.get(flag, 0)):
            notices.append(Notice(code, f"Marked in the `flag` column: {count(number, 'row')} {what}."))
    if flags.get("unlike the core", 0) > len(scores) / 4:
        notices.append(Notice(Code.DRIFT, "Over a quarter of these rows are unlike any that the cards were made from."))
    return notices


@dataclass(frozen=True, repr=False, eq=False)
class Atlas(Result):
    """A score, a rank and a place on a map for every row.

    Attributes:
        findings: The main results, in plain sentences.
        warnings: Each has a `code` and a `message`. The most serious come first.
        summary: What `summary.json` holds: settings, validation and diagnostics.
        tables: Every table of the `tables/` folder, by name.
        deck: The deck that was rated.
    """

    deck: Deck
    fitted: FittedMap
    regions: Regions

    @property
    def scores(self) -> pd.DataFrame:
        """A line for each row, in the table's order."""
        return self.tables[Tables.SCORES]

    @property
    def contributions(self) -> pd.DataFrame:
        """What each measure group adds to each row's score."""
        return self.tables[Tables.CONTRIBUTIONS]

    def apply(self, table: Source | Sequence[Source], *, sheet: str | None = None) -> pd.DataFrame:
        """Score and place new rows, with the columns of `scores` and ranks among the new rows.

        Args:
            table: A frame or a file, or a list of them, laid out as the first were.
            sheet: The sheet to read from a workbook.
        """
        scores, notices = place_rows(self, table, Reading(sheet=sheet), runtime=Runtime())
        warn(notices)
        return scores

    def _preview(self) -> pd.DataFrame:
        return self.scores.sort_values("rank")


def place_rows(
    atlas: Atlas, source: Source, reading: Reading, *, runtime: Runtime
) -> tuple[pd.DataFrame, list[Notice]]:
    study = atlas.deck.prepared
    layout = study.layout
    ids, table = join_tables(read_tables(source, reading), layout.join)
    columns, notices = reread_columns(table, [measure.coding for measure in layout.measures], layout.known_columns)
    blank = np.full(len(ids), None)
    describing = {name: table.text(found) if (found := table.match(name)) else blank for name in layout.describing}
    rows = Rows(ids, np.column_stack([column.values for column in columns]), describing, table.decimal)
    placed = atlas.fitted.place(standardise(rows.values, layout.measures), runtime)
    scores = score_tables(study, rows, atlas.fitted, atlas.regions, placed)["scores"]
    return scores, [*notices, *table.notices, *flag_notices(scores)]
