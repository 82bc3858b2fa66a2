"""The fitted rows as the field against which any row gets its band and its rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.ratings.bands import NOT_RATED, BandRules, missing_groups
from anchormap.ratings.intervals import choose_rivals, rank_bounds, rank_intervals, ranked, score_draws
from anchormap.ratings.method import Method, Scored
from anchormap.ratings.preparation import has_measures
from anchormap.ratings.scorer import Assessment
from anchormap.ratings.table import PreparedTable

FIELD_RANKS = ("field_rank", "field_rank_low", "field_rank_high")


@dataclass(frozen=True)
class Field:
    """`scores` are the fitted rows', in rising order, and `cuts` the least score of each band from the second up.

    `draws` are the scores in each draw of the intervals, on the unbounded scale, and `line` pairs scores with it.
    """

    table: PreparedTable
    method: Method
    rules: BandRules
    scores: Vector
    cuts: Vector
    draws: Matrix
    line: Matrix

    def band_of(self, score: Vector) -> Indices:
        return 1 + np.searchsorted(self.cuts, score.round(9), "right")

    def standing(self, values: Matrix, score: Vector, assessment: Assessment) -> dict[str, Array | pd.Series]:
        """Each row's band with its probability, and its rank in the field with a 90% interval."""
        scorer, band = self.method.linear, self.band_of(score)
        centre = self.method.to_linear(score, assessment, self.line)
        chance, bounds = np.empty(len(score)), np.empty((2, len(score)))
        for part in chunks(len(score), width=len(scorer.judgement.intercept)):
            drawn = score_draws(centre, assessment, scorer.judgement, np.arange(len(score))[part])
            # The cuts stay as published. Cut anew, draws in which sparse rows spread out would move a well-known
            # row out of the band that its score is certainly in.
            bands = self.band_of(self.method.from_linear(drawn, self.line))
            chance[part] = np.mean(bands == band[part], axis=0)
            bounds[:, part] = rank_bounds(drawn, self.draws, len(self.scores))
        rank = 1 + len(self.scores) - np.searchsorted(self.scores, score.round(9), "right")
        is_rated, is_scored = self.rules.is_rated(values, scorer.measures), has_measures(values)
        return {
            "band": np.where(is_rated, band.astype(str), NOT_RATED).astype(object),
            "band_probability": np.where(is_rated, chance, np.nan),
            **_with_bounds(FIELD_RANKS, pd.Series(rank).where(is_scored), bounds),
            "missing_groups": missing_groups(values, scorer.measures),
        }


def _with_bounds(names: Sequence[str], rank: pd.Series, bounds: Matrix) -> dict[str, pd.Series]:
    ranks = rank, np.minimum(rank, bounds[0]), np.maximum(rank, bounds[1])
    return {name: own.astype("Int64") for name, own in zip(names, ranks, strict=True)}


def make_field(table: PreparedTable, method: Method, rules: BandRules, score: Vector) -> Field:
    """`score` is that of each fitted row."""
    values, scorer = table.rows.values, method.linear
    scored, is_rated = np.flatnonzero(has_measures(values)), rules.is_rated(values, scorer.measures)
    rows = np.sort(choose_rivals(score, scored))
    assessment = scorer.assess(table.z[rows], table.rows.take(rows).noise)
    line = np.sort([score[rows], assessment.score])
    centre = method.to_linear(score[rows], assessment, line)
    draws = np.sort(score_draws(centre, assessment, scorer.judgement, np.arange(len(rows))))
    return Field(table, method, rules, np.sort(score[scored].round(9)), rules.cuts(score[is_rated]), draws, line)


def own_ranks(method: Method, scored: Scored) -> dict[str, pd.Series]:
    """Rows' ranks among themselves, with 90% intervals."""
    score, assessment, is_scored = scored.score, scored.assessment, has_measures(scored.z)
    rows, bounds = np.flatnonzero(is_scored), np.full((2, len(score)), np.nan)
    if len(rows):
        centre = method.to_linear(score, assessment, np.sort([score[rows], assessment.score[rows]]))
        bounds[:, rows] = rank_intervals(centre, assessment, method.linear.judgement, rows)
    return _with_bounds(
        ("rank", "rank_low", "rank_high"), ranked(pd.Series(score).where(is_scored)).astype(float), bounds
    )
