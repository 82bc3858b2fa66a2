"""The tables with a line for every row: scores and ranks, contributions and fills."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.tables import Tables
from anchormap.geometry.fitted_map import Placement
from anchormap.ratings.field import FIELD_RANKS, Field, Standing, own_ranks
from anchormap.ratings.flags import row_flags
from anchormap.ratings.intervals import class_chances, ranked
from anchormap.ratings.method import Method, Scored, fills_in_range
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.table import PreparedTable, Rows, peer_groups
from anchormap.workflows.result import beside

MAP_AXES = ["map_1", "map_2", "map_3"]


def _if_scored(scored: Scored, columns: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    return {name: pd.Series(own).where(scored.is_scored, None).to_numpy() for name, own in columns}


def score_table(
    field: Field,
    rows: Rows,
    counted: Rows,
    scored: Scored,
    standing: Standing,
    classes: Sequence[str],
    descriptors: Mapping[str, Scorer],
    on_map: Placement | None,
) -> pd.DataFrame:
    """`scores`. The `counted` rows also have the values that were carried forward."""
    table, method = field.table, field.method
    columns: dict[str, Any] = _if_scored(scored, [("score", scored.score)]) | own_ranks(scored, standing)
    columns["observed"] = (~np.isnan(rows.values)).sum(axis=1)
    columns["core"] = pd.Index(rows.ids).isin(table.rows.ids[table.core])
    if on_map:
        columns |= _if_scored(scored, [*zip(MAP_AXES, on_map.coordinates.T, strict=True), ("region", on_map.region)])
    columns["flag"] = row_flags(
        table, rows.values, method.linear.counts, scored.is_withheld, on_map.is_far if on_map else False
    )
    if (peers := table.layout.peers) is not None:
        score, groups = pd.Series(columns["score"]), peer_groups(rows.describing[peers])
        columns |= {"peer_rank": ranked(score, groups), "peer_rows": score.groupby(groups).transform("count")}
    if classes:
        chances = class_chances(scored.unbounded, scored.assessment, method.linear.judgement, len(classes))
        each = ((f"p_{name}", own) for name, own in zip(classes, chances.T, strict=True))
        columns |= _if_scored(scored, [("class", np.array(classes, object)[chances.argmax(axis=1)]), *each])
    further = {
        name: own.bounded(own.assess(own.reported(counted), counted.noise).score) for name, own in descriptors.items()
    }
    columns |= _if_scored(scored, (further | (on_map.descriptors if on_map else {})).items())
    against = field.columns(rows, scored, standing)
    columns |= {name: own for name, own in against.items() if rows is not table.rows or name not in FIELD_RANKS}
    return beside({"id": rows.ids}, rows.describing, columns)


def part_tables(table: PreparedTable, method: Method, scored: Scored) -> dict[str, pd.DataFrame]:
    """What the fitted rows' scores are made of."""
    ids, names, is_gap = {"id": table.rows.ids}, [measure.name for measure in table.layout.measures], np.isnan(scored.z)
    filled, doubt = method.fills(scored.z, scored.assessment)
    fills = {Tables.FILLS: fills_in_range(filled, table), Tables.FILL_UNCERTAINTY: doubt.astype(np.float32)}
    del filled, doubt
    parts = _if_scored(scored, zip(method.parts, scored.contributions.T, strict=True))
    tables: dict[str, pd.DataFrame] = {Tables.CONTRIBUTIONS: beside(ids, parts)}
    for name, own in fills.items():
        own[~is_gap] = np.nan
        tables[name] = beside(ids, dict(zip(names, own.T, strict=True)))
    return tables


def reordered(prepared: PreparedTable) -> pd.DataFrame:
    rows, measures = prepared.core[prepared.row_tree.order], prepared.layout.measures
    columns = {measures[at].name: prepared.z[rows, at] for at in prepared.measure_tree.order}
    return beside({"id": prepared.rows.ids[rows]}, columns)
