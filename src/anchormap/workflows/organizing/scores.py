"""The tables with a line for every row: scores and ranks, contributions, fills and nearest rows."""

from enum import StrEnum

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from anchormap.arrays import Array, Mask, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.ratings.bands import missing_groups
from anchormap.ratings.intervals import rank_intervals
from anchormap.workflows.organizing.deck import PreparedTable, Rows, peer_groups
from anchormap.workflows.organizing.field import FIELD_RANKS, Field
from anchormap.workflows.organizing.fitted_map import FittedMap, Placement
from anchormap.workflows.organizing.regions import Regions
from anchormap.workflows.result import beside

FEW_MEASURES = 0.25
NEAREST = 5


class RowFlag(StrEnum):
    """The values of the `flag` column."""

    NO_MEASURES = "no measures"
    FEW_MEASURES = "few measures"
    UNUSUAL = "unlike the core"
    MISSING_GROUP = "missing group"


def row_flags(prepared: PreparedTable, observed: Array, missing: Array, is_far: Mask) -> Array:
    usual = np.median((~np.isnan(prepared.rows.values[prepared.core])).sum(axis=1))
    reasons = {
        RowFlag.NO_MEASURES: observed == 0,
        RowFlag.FEW_MEASURES: observed < FEW_MEASURES * usual,
        RowFlag.UNUSUAL: is_far,
        RowFlag.MISSING_GROUP: missing != "",
    }
    return np.select(list(reasons.values()), [flag.value for flag in reasons], "").astype(object)


def _ranks(score: pd.Series, fitted: FittedMap, placed: Placement) -> dict[str, pd.Series]:
    """Equal scores share the better rank. The nets' spread is no interval, so the paper's method takes
    the linear fit's doubt, around the nets' own order."""
    rank, scored = score.round(9).rank(method="min", ascending=False), np.flatnonzero(score.notna())
    centre, bounds = placed.assessment.score.copy(), np.full((2, len(score)), np.nan)
    if fitted.paper:
        centre[scored[np.argsort(placed.score[scored], kind="stable")]] = np.sort(centre[scored])
    if len(scored):
        bounds[:, scored] = rank_intervals(centre, placed.assessment, fitted.scorer.judgement, scored)
    ranks = {"rank": rank, "rank_low": np.minimum(rank, bounds[0]), "rank_high": np.maximum(rank, bounds[1])}
    return {name: values.astype("Int64") for name, values in ranks.items()}


def score_tables(
    prepared: PreparedTable, rows: Rows, field: Field, regions: Regions, placed: Placement
) -> dict[str, pd.DataFrame]:
    """`scores` and `contributions`. A row with no measure has no score."""
    fitted, observed = field.fitted, (~np.isnan(rows.values)).sum(axis=1)
    missing = missing_groups(rows.values, prepared.layout.measures)

    def if_scored(values: Array) -> Array:
        return np.where(observed > 0, values, None if values.dtype.kind == "O" else np.nan)  # type: ignore[arg-type]

    score = pd.Series(if_scored(placed.score))
    columns = {"score": score} | _ranks(score, fitted, placed)
    columns |= {"observed": observed, "core": pd.Index(rows.ids).isin(prepared.rows.ids[prepared.core])}
    columns |= {f"map_{axis + 1}": if_scored(values) for axis, values in enumerate(placed.coordinates.T)}
    columns |= {
        "region": if_scored(regions.of(placed.coordinates)),
        "flag": row_flags(prepared, observed, missing, placed.is_far),
    }
    if (peers := prepared.layout.peers) is not None:
        groups = score.round(9).groupby(peer_groups(rows.describing[peers]))
        columns["peer_rank"] = groups.rank(method="min", ascending=False).astype("Int64")
        columns["peer_rows"] = groups.transform("count")
    if fitted.classes:
        likeliest = placed.others[:, : len(fitted.classes)].argmax(axis=1)
        columns["class"] = if_scored(np.array(fitted.classes, dtype=object)[likeliest])
    columns |= {name: if_scored(values) for name, values in zip(fitted.others, placed.others.T, strict=True)}
    standing = field.standing(rows.values, placed.score, placed.assessment) | {"missing_groups": missing}
    columns |= {name: own for name, own in standing.items() if rows is not prepared.rows or name not in FIELD_RANKS}
    parts = {name: if_scored(values) for name, values in zip(fitted.groups, placed.contributions.T, strict=True)}
    return {
        Tables.SCORES: beside({"id": rows.ids}, rows.describing, columns),
        Tables.CONTRIBUTIONS: beside({"id": rows.ids}, parts),
    }


def _in_range(fills: Matrix, values: Matrix) -> Matrix:
    """Fills held within each measure's reported values, whose ends are rounded inward to the fills' precision."""
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    least, most = low.astype(fills.dtype), high.astype(fills.dtype)
    least, most = (
        np.where(least < low, np.nextafter(least, most), least),
        np.where(most > high, np.nextafter(most, least), most),
    )
    return np.clip(fills, least, most)


def fill_tables(prepared: PreparedTable, placed: Placement) -> dict[str, pd.DataFrame]:
    names = [measure.name for measure in prepared.layout.measures]
    tables = {
        Tables.FILLS: _in_range(placed.fills, prepared.rows.values),
        Tables.FILL_UNCERTAINTY: placed.fill_uncertainty,
    }
    return {
        name: beside({"id": prepared.rows.ids}, dict(zip(names, values.T, strict=True)))
        for name, values in tables.items()
    }


def nearest_rows(scores: pd.DataFrame) -> pd.DataFrame:
    """Each scored row's nearest others on the map."""
    scored = scores[scores["score"].notna()]
    points, ids = scored[["map_1", "map_2", "map_3"]].to_numpy(), scored["id"].to_numpy()
    # A little fixed noise parts equal rows, which would make the search slow and list a row as its own peer.
    points = points + np.random.default_rng(0).normal(0, 1e-9, points.shape)
    near = KDTree(points).query(points, NEAREST + 1)[1][:, 1:]
    return pd.DataFrame({"id": ids} | {f"nearest_{at}": ids[rows] for at, rows in enumerate(near.T, 1)})
