"""The tables with a line for every row: scores and ranks, contributions and fills."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Matrix, Vector, chunks
from anchormap.catalogue.tables import Tables
from anchormap.organizing.paper.fitted_map import Placement
from anchormap.organizing.scoring.bands import band_of, ranked, row_flags
from anchormap.organizing.scoring.field import FIELD_RANKS, Field, Standing, own_ranks
from anchormap.organizing.scoring.measures import own_units
from anchormap.organizing.scoring.method import Choice, Method, Tried
from anchormap.organizing.scoring.scorer import Scored, Scorer
from anchormap.organizing.scoring.table import PreparedTable, Rows, peer_groups
from anchormap.results import beside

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
    table, method, is_ranked = field.table, field.method, field.is_ranked(scored, standing)
    columns: dict[str, Any] = _if_scored(scored, [("score", scored.score)]) | own_ranks(scored, standing, is_ranked)
    columns["observed"] = (~np.isnan(rows.values)).sum(axis=1)
    columns["core"] = pd.Index(rows.ids).isin(table.rows.ids[table.core])
    if on_map:
        columns |= _if_scored(scored, [*zip(MAP_AXES, on_map.coordinates.T, strict=True), ("region", on_map.region)])
    columns["flag"] = row_flags(
        table, rows.values, method.counts, scored.is_withheld, on_map.is_far if on_map else False
    )
    if (peers := table.layout.peers) is not None:
        groups, rivals = peer_groups(rows.describing[peers]), np.where(is_ranked, scored.score, np.nan)
        columns["peer_rank"] = pd.Series(ranked(rivals, groups), dtype="Int64")
        columns["peer_rows"] = pd.Series(rivals).groupby(groups).transform("count")
    if classes:
        chances = method.class_chances(scored, len(classes))
        each = ((f"p_{name}", own) for name, own in zip(classes, chances.T, strict=True))
        columns |= _if_scored(scored, [("class", np.array(classes, object)[chances.argmax(axis=1)]), *each])
    further = {name: own.bounded(own.unbounded(counted)) for name, own in descriptors.items()}
    columns |= _if_scored(scored, (further | (on_map.descriptors if on_map else {})).items())
    against = field.columns(rows, scored, standing)
    columns |= {name: own for name, own in against.items() if rows is not table.rows or name not in FIELD_RANKS}
    return beside({"id": rows.ids}, rows.describing, columns)


def _fills_in_range(filled: Matrix, table: PreparedTable) -> Matrix:
    """Fills in their own units, within each measure's reported values. Those ends are rounded inward to 32 bits."""
    low, high = np.nanmin(table.rows.values, axis=0), np.nanmax(table.rows.values, axis=0)
    least, most = low.astype(np.float32), high.astype(np.float32)
    least = np.where(least < low, np.nextafter(least, most), least)
    most = np.where(most > high, np.nextafter(most, least), most)
    fills = np.empty(filled.shape, np.float32)
    for part in chunks(len(filled), width=filled.shape[1]):
        fills[part] = own_units(filled[part], table.layout.measures)
    return np.clip(fills, least, most, out=fills)


def part_tables(table: PreparedTable, method: Method, scored: Scored) -> dict[str, pd.DataFrame]:
    """What the fitted rows' scores are made of."""
    ids, names, is_gap = {"id": table.rows.ids}, [measure.name for measure in table.layout.measures], np.isnan(scored.z)
    filled, doubt = method.fills(scored)
    fills = {Tables.FILLS: _fills_in_range(filled, table), Tables.FILL_UNCERTAINTY: doubt.astype(np.float32)}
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


def _bands(field: Field, score: Vector, band: Vector) -> Vector:
    """Fixed cuts stay. Otherwise each band keeps its share of the rated rows."""
    known, cuts = field.is_rated & ~np.isnan(score), field.cuts
    if not field.rules.are_fixed and known.any():
        below = (band[field.is_rated, None] <= np.arange(1, field.rules.bands)).mean(axis=0)
        cuts = np.r_[np.sort(score[known].round(9)), np.inf][(below * known.sum()).round().astype(int)]
    return np.where(known, band_of(score, cuts), np.nan)


def sensitivity_tables(field: Field, alternatives: Iterable[Tried]) -> dict[str, pd.DataFrame]:
    """A choice under which a row has no score doesn't keep its band."""
    is_rated, rank = field.is_rated, ranked(field.ranked_scores)
    band = np.where(is_rated, band_of(field.scores, field.cuts), np.nan)
    ends = {"band_low": band, "band_high": band, "rank_low": rank, "rank_high": rank}
    keeps: dict[Choice, Mask] = {}
    lines = []
    for choice, group, times, score in alternatives:
        score = np.where(np.isnan(field.ranked_scores), np.nan, score)
        tried = {"band": _bands(field, score, band), "rank": ranked(score)}
        ends = {name: (np.fmin if "low" in name else np.fmax)(own, tried[name[:4]]) for name, own in ends.items()}
        keeps[choice] = keeps.get(choice, is_rated) & (tried["band"] == band)
        moved = np.abs(tried["band"] - band)[is_rated]
        lines.append((choice.value, group, times, np.mean(moved == 0), np.mean(moved > 1)))
    columns = {name: pd.Series(own).astype("Int64") for name, own in ({"band": band, "rank": rank} | ends).items()}
    columns |= {f"keeps_{choice}": pd.Series(own, dtype="Int64").where(is_rated) for choice, own in keeps.items()}
    return {
        Tables.SENSITIVITY: Tables.SENSITIVITY.arranged(pd.DataFrame({"id": field.table.rows.ids} | columns)),
        Tables.SENSITIVITY_CHOICES: pd.DataFrame(lines, columns=Tables.SENSITIVITY_CHOICES.columns),
    }
