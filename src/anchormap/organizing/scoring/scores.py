"""The tables with a line for every row: scores and ranks, contributions and fills."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.organizing.paper.fitted_map import Placement, in_blocks
from anchormap.organizing.scoring.bands import band_of, row_flags
from anchormap.organizing.scoring.field import FIELD_RANKS, Field, Standing, own_ranks
from anchormap.organizing.scoring.fitting import exact_judgement, treating_gaps
from anchormap.organizing.scoring.measures import group_columns, group_members
from anchormap.organizing.scoring.method import Method, Scored, fills_in_range
from anchormap.organizing.scoring.panel import class_chances, ranked
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.table import PreparedTable, Rows, peer_groups
from anchormap.results import beside
from anchormap.runtime import Runtime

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


MOST_GROUPS = 12
"""Of more groups than this, only the heaviest are moved and left out."""


class Choice(StrEnum):
    """The kinds of choice, each with a `keeps_` column."""

    QUARTER = "quarter"
    EQUAL = "equal"
    LEFT_OUT = "left_out"
    GAPS = "gaps"


Tried = tuple[Choice, str, float, Vector]


def _reweighted(scorer: Scorer, scored: Scored) -> Iterator[Tried]:
    """One group at a time counts for more, less or nothing. The fills stay as published."""
    names, members = group_members(scorer.measures)
    weights, parts = np.abs(scorer.judgement.weights.mean(axis=0)) @ members, scored.assessment.contributions
    counted = scorer.gaps.counted(~np.isnan(scored.z), members)
    # A group's veto, and its turn as the weakest, go with it. What it got from missing groups is taken back first.
    weight = counted @ weights
    parts = parts * (weight / weights.sum())[:, None]
    total = parts.sum(axis=1)
    for at in np.argsort(-weights, kind="stable")[: min(MOST_GROUPS, np.count_nonzero(weights))]:
        for times in (1.25, 0.75, 0.0) if np.count_nonzero(weights) > 1 else ():
            left = weight + (times - 1) * weights[at] * counted[:, at]
            mean = (total + (times - 1) * parts[:, at]) / np.where(left > 1e-12, left, np.nan)
            score = scorer.bounded(scorer.base + mean * weights.sum())
            yield Choice.QUARTER if times else Choice.LEFT_OUT, names[at], times, score


def _scores(scorer: Scorer, z: Matrix, noise: Matrix | None = None) -> list[Vector]:
    return [np.where(scorer.is_scored(z), scorer.bounded(scorer.assess(z, noise).score), np.nan)]


def _rescored(population: Population, field: Field, runtime: Runtime) -> Iterator[Tried]:
    scorer, rated = field.method.linear, field.is_rated
    z = scorer.reported(field.table.rows)

    def scores(other: Scorer) -> Vector:
        arrays = [z] if (noise := field.table.rows.noise) is None else [z, noise]
        return in_blocks(partial(_scores, other), arrays, runtime)[0]

    if groups := len(group_columns(scorer.measures)):
        equal, endless = exact_judgement(population, np.ones(groups) / groups), (-np.inf, np.inf, 1.0)
        score = scores(
            replace(scorer, judgement=equal, scale=endless, gaps=treating_gaps(population, equal, scorer.gaps.name))
        )
        if scorer.scale != endless:
            score = (score - np.nanmean(score[rated])) / np.nanstd(score[rated])
            score = score * field.scores[rated].std() + field.scores[rated].mean()
        yield Choice.EQUAL, "", np.nan, score
    other = "fill" if scorer.gaps.name == "reweight" else "reweight"
    yield Choice.GAPS, "", np.nan, scores(replace(scorer, gaps=treating_gaps(population, scorer.judgement, other)))


def _bands(field: Field, score: Vector, band: Vector) -> Vector:
    """Fixed cuts stay. Otherwise each band keeps its share of the rated rows."""
    known, cuts = field.is_rated & ~np.isnan(score), field.cuts
    if not field.rules.are_fixed and known.any():
        below = (band[field.is_rated, None] <= np.arange(1, field.rules.bands)).mean(axis=0)
        cuts = np.r_[np.sort(score[known].round(9)), np.inf][(below * known.sum()).round().astype(int)]
    return np.where(known, band_of(score, cuts), np.nan)


def _ranks(score: Vector) -> Vector:
    return pd.Series(score.round(9)).rank(method="min", ascending=False).to_numpy()


def sensitivity_tables(
    population: Population, field: Field, scored: Scored, runtime: Runtime
) -> dict[str, pd.DataFrame]:
    """A choice under which a row has no score doesn't keep its band."""
    is_rated, rank = field.is_rated, _ranks(field.scores)
    band = np.where(is_rated, band_of(field.scores, field.cuts), np.nan)
    ends = {"band_low": band, "band_high": band, "rank_low": rank, "rank_high": rank}
    keeps: dict[Choice, Mask] = {}
    lines = []
    for source in (_reweighted(field.method.linear, scored), _rescored(population, field, runtime)):
        for choice, group, times, score in source:
            score = np.where(scored.is_scored, score, np.nan)
            tried = {"band": _bands(field, score, band), "rank": _ranks(score)}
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
