"""How far each row's score moved between two periods, and how far it could have moved by chance."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean, sample
from anchormap.ratings.flags import ChangeFlag, first_flag
from anchormap.ratings.preparation import Measure, standardise
from anchormap.ratings.sampling_error import quadratic, shrinkage
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime

LEAST_ROWS = 10
"""Fewer rows than this can't show how far a measure usually moves."""
MOVEMENT_ROWS = 20_000
LEAST_SHIFT = 0.1
"""In standard deviations. A smaller shift is not worth naming, however many rows show it."""
WITHDRAWN_BELOW = 0.1


@dataclass(frozen=True)
class Period:
    """Rows' reported z-scores and their sampling variances, which are 0 where unknown. Both are NaN at a gap."""

    z: Matrix
    noise: Matrix

    def where(self, known: Array) -> "Period":
        return Period(np.where(known, self.z, np.nan), np.where(known, self.noise, np.nan))


def _period(scorer: Scorer, rows: Rows, places: Indices) -> Period:
    """A place of -1 gives a row of gaps."""
    z = standardise(rows.values[places], scorer.measures)
    return Period(z, z * 0 if rows.noise is None else rows.noise[places]).where(places[:, None] >= 0)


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
    slopes = model.through_gaps(scorer.judgement.slopes((first.filled + second.filled) / 2), shared) * shared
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
    figures = {"score_before": start, "score": start + figures["change"]} | figures
    for name, rows in whole.items():
        if (more := (~np.isnan(rows.z) & ~shared).any(axis=1)).any():
            figures[name][more] = scorer.bounded(
                scorer.assess(_shrunk(scorer, Period(rows.z[more], rows.noise[more]))).score
            )
    return figures


def row_changes(scorer: Scorer, first: Rows, later: Rows, old: Indices, new: Indices) -> pd.DataFrame:
    """`old` and `new` are each line's places in the two tables, or -1."""
    paired = np.flatnonzero((old >= 0) & (new >= 0))
    some = sample(paired[np.argsort(old[paired])], MOVEMENT_ROWS, seed=0)
    usual = usual_movement(scorer, _period(scorer, first, old[some]), _period(scorer, later, new[some]))

    def lines(part: slice) -> pd.DataFrame:
        before, after = _period(scorer, first, old[part]), _period(scorer, later, new[part])
        found, had, has = score_changes(scorer, before, after, usual), ~np.isnan(before.z), ~np.isnan(after.z)
        # Rounding in the shrinkage must not make a row that stood still better or worse.
        sign = (found["change_low"] > 1e-9).astype(int) - (found["change_high"] < -1e-9)
        reasons: dict[StrEnum, Mask] = {
            ChangeFlag.NEW: old[part] < 0,
            ChangeFlag.GONE: new[part] < 0,
            ChangeFlag.NONE_SHARED: ~(had & has).any(axis=1),
            ChangeFlag.FEWER: (had & ~has).any(axis=1),
            ChangeFlag.MORE: (has & ~had).any(axis=1),
        }
        verdict = np.array(["unclear", "better", "worse"], object)[sign]
        return pd.DataFrame(found | {"verdict": verdict, "flag": first_flag(reasons)})

    parts = [(part,) for part in chunks(len(old), width=len(scorer.measures) ** 2)]
    return pd.concat(Runtime().map("Comparing rows", lines, parts, share="threads"), ignore_index=True)


def measure_change(measure: Measure, before: Array, after: Array, tests: int) -> dict[str, Any]:
    """Whether a measure shifted for the rows of both periods, as one of so many `tests`."""
    both = ~np.isnan(before + after)
    moves, had, has = after[both] - before[both], int((~np.isnan(before)).sum()), int((~np.isnan(after)).sum())
    line = {"measure": measure.name, "name": measure.label, "group": measure.group, "rows_before": had, "rows": has}
    line |= {"mean_before": np.nan, "mean": np.nan, "shift": np.nan, "status": "too few rows"}
    if both.any():
        line |= {"mean_before": before[both].mean(), "mean": after[both].mean()}
        line["shift"] = moves.mean() / measure.coding.scale
    if len(moves) >= LEAST_ROWS:
        chance = stdtrit(len(moves) - 1, 1 - 0.005 / tests) * moves.std(ddof=1) / np.sqrt(len(moves))
        line["status"] = "shifted" if abs(moves.mean()) > max(chance, LEAST_SHIFT * measure.coding.scale) else "steady"
    return line | ({"status": "withdrawn"} if has < WITHDRAWN_BELOW * had else {})
