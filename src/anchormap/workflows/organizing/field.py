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

    `draws` and `drawn_cuts` are the same in each draw of the intervals, on the unbounded scale. Cutting each draw
    anew leaves out doubt that moves all rows alike, which changes no band. `line` pairs scores with that scale.
    """

    fitted: FittedMap
    rules: BandRules
    scores: Vector
    cuts: Vector
    draws: Matrix
    drawn_cuts: Matrix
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
            bands = 1 + sum(drawn.round(9) >= cut[:, None] for cut in self.drawn_cuts)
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
    rivals, rated_rivals = choose_rivals(score, scored), choose_rivals(score, rated)
    rows = np.union1d(rivals, rated_rivals)
    noise = None if prepared.rows.noise is None else prepared.rows.noise[rows]
    assessment = with_sampling_error(scorer.assess(prepared.z[rows]), scorer, noise)
    line = np.sort([score[rows], assessment.score])
    centre = np.interp(score[rows], *line) if fitted.paper else assessment.score
    draws = score_draws(centre, assessment, scorer.judgement, np.arange(len(rows)))
    return Field(
        fitted,
        rules,
        np.sort(score[scored].round(9)),
        rules.cuts(score[rated]),
        np.sort(draws[:, np.isin(rows, rivals)]),
        rules.cuts(draws[:, np.isin(rows, rated_rivals)]),
        line,
    )
