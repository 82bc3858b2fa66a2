"""The fitted rows as the field against which any row gets its band and its rank.

A band's probability and a rank's interval are read off the same draws, against the published scores and cuts, so they
can't disagree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, sample
from anchormap.messages import InputError, count
from anchormap.organizing.scoring.bands import (
    NOT_RATED,
    SURE,
    BandRules,
    Unrated,
    band_of,
    equal_cuts,
    first_flag,
    group_counts,
    has_few,
    missing_groups,
)
from anchormap.organizing.scoring.judgement import DRAWS
from anchormap.organizing.scoring.measures import CLIP, group_members
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.scorer import Sampler, Scored
from anchormap.organizing.scoring.table import PreparedTable, Rows, peer_groups
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from anchormap.tables.encoding import joined_notes, remarks

RANKS = ("rank", "rank_low", "rank_high")
FIELD_RANKS = ("field_rank", "field_rank_low", "field_rank_high")
FIELD_ROWS = 5_000
"""Of a larger table, so many rows stand for it in the method's sampler, and say how guesses move the cuts."""
RECUTS = 6
PEERS_PER_BAND = 3
"""A smaller peer group gets no bands of its own."""


class Standing(NamedTuple):
    """Each row's band with its chance, the `bounds` of its score's 90% interval, and the `reason` if it isn't rated."""

    band: Indices
    chance: Vector
    bounds: Matrix
    reason: Array


def _chances(drawn: Matrix, band: Indices, cuts: Sequence[float] | Vector) -> Vector:
    edges = np.r_[-np.inf, cuts, np.inf] - 5e-10
    return ((drawn >= edges[band - 1, None]) & (drawn < edges[band, None])).mean(axis=1)


def inner_bounds(drawn: Matrix) -> Matrix:
    """Each row's 90% interval, as (rows, 2). It lies within any range that holds 95% of the draws."""
    return drawn[:, [DRAWS // 20, -1 - DRAWS // 20]]


def ranks_against(field: Vector, score: Vector, bounds: Matrix, *, is_among: bool) -> Matrix:
    """The rank of each score, and the best and worst within its `bounds`, as (3, rows).

    `field` is rounded and in rising order. A row that `is_among` it doesn't count as its own rival.
    """
    own, best, worst = (
        1 + len(field) - np.searchsorted(field, each.round(9), "right") for each in (score, bounds[:, 1], bounds[:, 0])
    )
    return np.array([own, np.minimum(own, best), np.maximum(own, worst - is_among)], float)


def _rank_columns(names: Sequence[str], ranks: Matrix, is_ranked: Mask) -> dict[str, pd.Series]:
    return {name: pd.Series(own).where(is_ranked).astype("Int64") for name, own in zip(names, ranks, strict=True)}


@dataclass(frozen=True)
class Field:
    """`scores` are the fitted rows', or NaN. `is_rated` says which of them got a band."""

    table: PreparedTable
    method: Method
    rules: BandRules
    scores: Vector
    is_rated: Mask

    @cached_property
    def cuts(self) -> Vector:
        return np.array(self.rules.cuts or equal_cuts(self.scores[self.is_rated], self.rules.bands))

    @cached_property
    def ranked_scores(self) -> Vector:
        """The `scores`, with NaN for the rows that take no rank."""
        return np.where(self.is_rated | self.rules.ranks_unrated, self.scores, np.nan)

    @cached_property
    def ordered(self) -> Vector:
        return np.sort(self.ranked_scores[~np.isnan(self.ranked_scores)].round(9))

    @cached_property
    def group_shares(self) -> Vector:
        """Each group's share of the weight, in the order of `group_members`."""
        lines = self.method.group_weights(self.table.filled(self.table.core[:FIELD_ROWS])).set_index("group")
        shares = lines["weight"].reindex(group_members(self.table.layout.measures)[0]).fillna(0).clip(lower=0)
        return shares.to_numpy() / (shares.sum() or 1)

    def is_light(self, values: Matrix) -> Mask:
        """Whether the groups that each row reports hold too little of the weight."""
        if not self.rules.least_weight:
            return np.zeros(len(values), bool)
        lacks = group_counts(np.where(self.method.counts, values, np.nan), self.table.layout.measures) == 0
        return lacks @ self.group_shares > 1 - self.rules.least_weight + 1e-9

    def is_ranked(self, scored: Scored, standing: Standing) -> Mask:
        return scored.is_scored if self.rules.ranks_unrated else standing.reason == ""

    @cached_property
    def some(self) -> Indices:
        rising = np.argsort(self.scores, kind="stable")[: np.count_nonzero(~np.isnan(self.scores))]
        return np.sort(sample(rising, FIELD_ROWS, seed=0))

    @cached_property
    def draws(self) -> Sampler:
        return self.method.sampler(self.table.rows.take(self.some), self.scores[self.some])

    def unmet(self, values: Matrix, scored: Scored) -> dict[StrEnum, Mask]:
        """The reasons against a band that don't depend on the cuts."""
        is_sparse = scored.is_sparse | has_few(self.table, values, self.method.counts)
        return {
            Unrated.NO_SCORE: ~scored.is_scored,
            **self.rules.unmet(values, self.table.layout.measures),
            Unrated.LIGHT: self.is_light(values),
            Unrated.SPARSE: is_sparse & self.rules.leaves_out_guesses,
        }

    def standing(self, values: Matrix, scored: Scored) -> Standing:
        band, chance, bounds = band_of(scored.score, self.cuts), np.empty(len(values)), np.empty((len(values), 2))
        for part in chunks(len(values), width=8 * DRAWS):
            drawn = self.draws(scored, part)
            chance[part], bounds[part] = _chances(drawn, band[part], self.cuts), inner_bounds(drawn)
        reasons = self.unmet(values, scored) | {Unrated.GUESS: chance < self.rules.least_chance}
        return Standing(band, chance, bounds, first_flag(reasons))

    def peers(self, rows: Rows) -> list[Indices]:
        """The peer groups of the fitted rows and of these, numbered alike."""
        names = (each.describing[self.table.layout.peers or ""] for each in (self.table.rows, rows))
        return np.split(peer_groups(np.concatenate(list(names))), [len(self.scores)])

    def peer_cuts(self, rows: Rows) -> Matrix:
        """The cuts among the fitted rows of each row's peer group, or NaN, as (rows, cuts)."""
        fitted, own = self.peers(rows)
        cuts = np.full((max(fitted.max(), own.max()) + 1, self.rules.bands - 1), np.nan)
        for group in np.flatnonzero(np.bincount(fitted[self.is_rated]) >= PEERS_PER_BAND * self.rules.bands):
            cuts[group] = equal_cuts(self.scores[self.is_rated & (fitted == group)], self.rules.bands)
        return cuts[own]

    def columns(self, rows: Rows, scored: Scored, standing: Standing) -> dict[str, Array | pd.Series]:
        """Those of `scores` that say how each row stands against the field."""
        band, chance, bounds, reason = standing
        is_rated, is_sure = reason == "", (reason == "") & (chance >= SURE)
        ends = [is_sure & (band == self.rules.bands), is_sure & (band == 1)]
        ranks = ranks_against(self.ordered, scored.score, bounds, is_among=False)
        ranks[2] = np.maximum(ranks[0], ranks[2] - np.isin(scored.score.round(9), self.ordered))
        columns: dict[str, Array | pd.Series] = {
            "band": np.array([NOT_RATED, *map(str, range(1, self.rules.bands + 1))], object)[band * is_rated],
            "band_probability": np.where(is_rated, chance, np.nan),
            **_rank_columns(FIELD_RANKS, ranks, self.is_ranked(scored, standing)),
            "missing_groups": missing_groups(rows.values, self.table.layout.measures),
            "surely": np.array(["", "top", "bottom"], object)[np.select(ends, [1, 2])],
            "not_rated_because": reason,
        }
        if self.table.layout.peers is not None:
            cuts = self.peer_cuts(rows)
            own = pd.Series(1 + (scored.score.round(9)[:, None] >= cuts).sum(axis=1), dtype="Int64")
            columns["peer_band"] = own.where(is_rated & ~np.isnan(cuts[:, 0]))
        return columns


def own_ranks(scored: Scored, standing: Standing, is_ranked: Mask) -> dict[str, pd.Series]:
    """Rows' ranks among themselves, with 90% intervals."""
    ordered = np.sort(scored.score[is_ranked].round(9))
    ranks = ranks_against(ordered, scored.score, standing.bounds, is_among=True)
    return _rank_columns(RANKS, ranks, is_ranked)


def _settled_cuts(field: Field, scored: Scored) -> Vector:
    """Which bands are guesses depends on the cuts, and the cuts part the rows that are left."""
    bands, may_be = field.rules.bands, ~np.any(list(field.unmet(field.table.rows.values, scored).values()), axis=0)
    cuts = equal_cuts(scored.score[may_be if may_be.sum() >= bands else scored.is_scored], bands)
    if not field.rules.leaves_out_guesses:
        return cuts
    some = field.some[may_be[field.some]]
    score, drawn = scored.score[some], field.draws(scored, some)
    for _ in range(RECUTS):
        is_known = _chances(drawn, band_of(score, cuts), cuts) >= field.rules.least_chance
        if is_known.all() or is_known.sum() < max(bands, len(some) / 4):
            break
        cuts = equal_cuts(score[is_known], bands)
    return cuts


def fit_field(table: PreparedTable, method: Method, rules: BandRules, scored: Scored) -> tuple[Field, Standing]:
    """The field of the table's own rows, whose rules then hold its cuts; and how they stand in it."""
    field = Field(table, method, rules, np.where(scored.is_scored, scored.score, np.nan), scored.is_scored)
    if (enough := int((~field.is_light(table.rows.values)).sum())) < rules.bands and rules.least_weight:
        raise InputError(
            f"A band needs {rules.needs}, which leaves {count(enough, 'row')} for {rules.bands} bands. "
            "Give a rule of your own, such as --min-groups 1."
        )
    if not rules.are_fixed:
        field = replace(field, rules=replace(rules, cuts=tuple(_settled_cuts(field, scored).tolist())))
    standing = field.standing(table.rows.values, scored)
    return replace(field, is_rated=standing.reason == ""), standing


GAP_REMARKS = {"fill": "was filled in", "reweight": "was left out"}


def score_later(method: Method, rows: Rows, earlier: Rows, runtime: Runtime) -> tuple[Rows, Scored]:
    """The rows with their `earlier` values in their gaps wherever that lowers the score, and their scores.

    `earlier` has a line for each row, all gaps for a new one.
    """
    has, gains = ~np.isnan(rows.values), np.zeros(len(rows.ids), bool)
    withheld = ~np.isnan(earlier.values) & ~has & has.any(axis=1, keepdims=True)

    def with_earlier(cells: Mask) -> Rows:
        noise = None if rows.noise is None or earlier.noise is None else np.where(cells, earlier.noise, rows.noise)
        return replace(rows, values=np.where(cells, earlier.values, rows.values), noise=noise)

    if len(some := np.flatnonzero(withheld.any(axis=1))):
        now, then = (method.score(each.take(some), runtime).score for each in (rows, with_earlier(withheld)))
        gains[some] = now > then + 1e-9
    counted = with_earlier(withheld & gains[:, None])
    return counted, method.score(counted, runtime)._replace(is_withheld=gains)


def _own_remarks(field: Field, columns: Sequence[Column], counted: Rows) -> Iterator[tuple[str, Mask]]:
    is_held = field.method.is_held(counted)
    for at, (measure, column) in enumerate(zip(field.table.layout.measures, columns, strict=True)):
        yield f"{measure.name} was carried forward", ~column.known & ~np.isnan(counted.values[:, at])
        is_beyond = (counted.values[:, at] < measure.limits[0]) | (counted.values[:, at] > measure.limits[1])
        yield f"{measure.name} was held at its goalpost", is_beyond
        yield f"{measure.name} was held at {CLIP:g} standard deviations", is_held[:, at] & ~is_beyond
        if counted.noise is not None and measure.precision and measure.precision.typical:
            is_typical = np.isclose(counted.noise[:, at], measure.precision.typical / measure.coding.scale**2, atol=0)
            yield f"{measure.name} counts as being of typical precision", is_typical
    if (peers := field.table.layout.peers) is not None:
        fitted, own = field.peers(counted)
        yield f"{peers} is an unseen category", ~np.isin(own, fitted)


def score_notes(field: Field, columns: Sequence[Column], counted: Rows) -> Array:
    """The column `notes`. `columns` are the measures as read, and the `counted` rows have what was carried forward."""
    codings, gap = [measure.coding for measure in field.table.layout.measures], field.method.gap_treatment
    used = [replace(column, values=own) for column, own in zip(columns, counted.values.T, strict=True)]
    said = [*_own_remarks(field, columns, counted), *remarks(codings, used, gap=GAP_REMARKS[gap])]
    return joined_notes(said, len(counted.ids))
