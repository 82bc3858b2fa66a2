"""How far each row's score moved between two periods, and how far it could have moved by chance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean
from anchormap.ratings.preparation import standardise
from anchormap.ratings.sampling_error import quadratic, score_slopes, shrinkage
from anchormap.ratings.scorer import Scorer

LEAST_ROWS = 10
"""Fewer rows than this can't show how far a measure usually moves."""


@dataclass(frozen=True)
class Period:
    """Rows' reported z-scores and their sampling variances, which are 0 where unknown. Both are NaN at a gap."""

    z: Matrix
    noise: Matrix

    def where(self, known: Array) -> "Period":
        return Period(np.where(known, self.z, np.nan), np.where(known, self.noise, np.nan))


def period(scorer: Scorer, values: Matrix, noise: Matrix | None, rows: Indices) -> Period:
    z = standardise(values[rows], scorer.measures)
    return Period(z, z * 0 if noise is None else noise[rows])


def _shrunk(scorer: Scorer, rows: Period) -> Matrix:
    return shrinkage(scorer.measures, scorer.gaussian).shrink(rows.z, rows.noise) if (rows.noise > 0).any() else rows.z


@dataclass(frozen=True)
class Movement:
    """The z-scores' mean `shift` between the periods, and the `covariance` of their moves beyond known noise."""

    shift: Vector
    covariance: Matrix
    rows: int


def usual_movement(scorer: Scorer, before: Period, after: Period) -> Movement:
    """A measure that too few rows report in both periods is taken to move as far as two rows differ."""
    moves = after.z - before.z
    known, shift = (~np.isnan(moves)).astype(float), np.nan_to_num(known_mean(moves, axis=0))
    centred, both = np.nan_to_num(moves - shift), known.T @ known
    seen = centred.T @ centred / np.maximum(both - 1, 1)
    seen -= np.diag(np.nan_to_num(known_mean(before.noise + after.noise, axis=0)))
    is_rare = np.diag(both) < LEAST_ROWS
    is_unseen = is_rare & ~(before.noise > 0).any(axis=0)
    unseen = 2 * np.linalg.inv(scorer.gaussian.precision) * np.outer(is_unseen, is_unseen)
    return Movement(shift * ~is_rare, np.where(both >= LEAST_ROWS, seen, unseen), len(moves))


def score_changes(scorer: Scorer, before: Period, after: Period, usual: Movement) -> dict[str, Vector]:
    """Both scores, and the change on the measures that a row reports in both periods, with its 90% interval.

    Known sampling error is counted as it is. Where it isn't known, noise can't be told from true movement, so all
    of a measure's usual movement counts as noise. The weights' doubt matters only as far as the row moved.
    """
    shared = ~np.isnan(before.z + after.z)
    whole = {"score_before": before, "score": after}
    before, after, model = before.where(shared), after.where(shared), shrinkage(scorer.measures, scorer.gaussian)
    old, new = _shrunk(scorer, before), _shrunk(scorer, after)
    first, second = scorer.assess(old), scorer.assess(new)
    slopes = model.through_gaps(score_slopes(scorer.judgement, (first.filled + second.filled) / 2), shared) * shared
    kept_before, kept = (model.on_reported(slopes, rows.noise) for rows in (before, after))
    variance = np.nansum(kept_before**2 * before.noise + kept**2 * after.noise, axis=1)
    variance += quadratic(kept - kept_before, model.covariance)
    variance += quadratic(np.where(after.noise > 0, slopes - kept, kept), usual.covariance)
    variance += quadratic(second.filled - first.filled, np.atleast_2d(np.cov(scorer.judgement.weights.T)))
    # What the slopes don't explain, such as noise that crosses a threshold, is no evidence of a change.
    jump = np.abs(second.score - first.score - np.nansum(slopes * (new - old), axis=1))
    reach = stdtrit(max(usual.rows, LEAST_ROWS) - 1, 0.95) * np.sqrt(variance) + jump
    start = np.where(shared.any(axis=1), scorer.bounded(first.score), np.nan)
    ends = {"change": 0, "change_low": -reach, "change_high": reach, "beyond_shift": -kept @ usual.shift}
    figures = {name: scorer.bounded(second.score + step) - start for name, step in ends.items()}
    figures |= {"score_before": start, "score": start + figures["change"]}
    for name, rows in whole.items():
        if (more := (~np.isnan(rows.z) & ~shared).any(axis=1)).any():
            figures[name][more] = scorer.bounded(
                scorer.assess(_shrunk(scorer, Period(rows.z[more], rows.noise[more]))).score
            )
    return figures
