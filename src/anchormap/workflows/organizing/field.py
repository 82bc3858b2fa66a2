"""The fitted rows as the field against which any row gets its band and its rank."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.ratings.bands import NOT_RATED, BandRules
from anchormap.ratings.intervals import choose_rivals, rank_bounds, score_draws
from anchormap.ratings.sampling_error import with_sampling_error
from anchormap.ratings.scoring import Assessment
from anchormap.workflows.organizing.deck import PreparedTable
from anchormap.workflows.organizing.fitted_map import FittedMap


@dataclass(frozen=True)
class Field:
    """`scores` are the fitted rows', in rising order, and `cuts` the least score of each band from the second up.

    `draws` are the scores in each draw of the intervals, on the unbounded scale, and `line` pairs scores with it.
    """

    fitted: FittedMap
    rules: BandRules
    scores: Vector
    cuts: Vector
    draws: Matrix
    line: Matrix

    def band_of(self, score: Vector) -> Indices:
        return 1 + np.searchsorted(self.cuts, score.round(9), "right")

    def standing(self, values: Matrix, score: Vector, assessment: Assessment) -> dict[str, Array | pd.Series]:
        """Each row's band with its probability, and its rank in the field with a 90% interval."""
        scorer, band = self.fitted.scorer, self.band_of(score)
        centre = np.interp(score, *self.line) if self.fitted.paper else assessment.score
        chance, bounds = np.empty(len(score)), np.empty((2, len(score)))
        for part in chunks(len(score), width=len(scorer.judgement.intercept)):
            drawn = score_draws(centre, assessment, scorer.judgement, np.arange(len(score))[part])
            # The cuts stay as published. Cut anew, draws in which sparse rows spread out would move a well-known
            # row out of the band that its score is certainly in.
            bands = self.band_of(np.interp(drawn, *self.line[::-1]) if self.fitted.paper else scorer.bounded(drawn))
            chance[part] = np.mean(bands == band[part], axis=0)
            bounds[:, part] = rank_bounds(drawn, self.draws, len(self.scores))
        rank = 1 + len(self.scores) - np.searchsorted(self.scores, score.round(9), "right")
        ranks = rank, np.minimum(rank, bounds[0]), np.maximum(rank, bounds[1])
        is_rated, is_scored = self.rules.is_rated(values, scorer.measures), ~np.isnan(values).all(axis=1)
        return {
            "band": np.where(is_rated, band.astype(str), NOT_RATED).astype(object),
            "band_probability": np.where(is_rated, chance, np.nan),
        } | {
            name: pd.Series(own).where(is_scored).astype("Int64") for name, own in zip(FIELD_RANKS, ranks, strict=True)
        }


FIELD_RANKS = ("field_rank", "field_rank_low", "field_rank_high")


def make_field(prepared: PreparedTable, fitted: FittedMap, rules: BandRules, score: Vector) -> Field:
    """`score` is that of each fitted row."""
    values, scorer = prepared.rows.values, fitted.scorer
    scored, rated = (
        np.flatnonzero(~np.isnan(values).all(axis=1)),
        np.flatnonzero(rules.is_rated(values, scorer.measures)),
    )
    rows = np.sort(choose_rivals(score, scored))
    noise = None if prepared.rows.noise is None else prepared.rows.noise[rows]
    assessment = with_sampling_error(scorer.assess(prepared.z[rows]), scorer, noise)
    line = np.sort([score[rows], assessment.score])
    centre = np.interp(score[rows], *line) if fitted.paper else assessment.score
    draws = score_draws(centre, assessment, scorer.judgement, np.arange(len(rows)))
    return Field(fitted, rules, np.sort(score[scored].round(9)), rules.cuts(score[rated]), np.sort(draws), line)
