"""How far each row's score moved between two periods, and whether chance could have moved it so."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import stdtr, stdtrit

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean, sample
from anchormap.organizing.scoring.bands import ChangeFlag, first_flag
from anchormap.organizing.scoring.measures import Measure, group_members
from anchormap.organizing.scoring.scorer import Scorer, quadratic
from anchormap.organizing.scoring.table import Rows
from anchormap.runtime import Runtime

LEAST_ROWS = 10
"""Fewer rows than this can't show how far a measure usually moves."""
WITHDRAWN_BELOW = 0.1
"""A measure is called withdrawn if fewer than this share of its earlier reporters still give it."""
MOVEMENT_ROWS = 20_000
LEAST_SHIFT, LEAST_CHANGE = 0.1, 0.05
"""In standard deviations of a measure, and of the scores. Less is not worth naming, however sure it is."""
ANY_CHANGE, FALSE_DISCOVERIES, EVEN_SHARE = 0.05, 0.1, 0.15
USUAL_MEASURES = 4
"""The field's usual movement counts for so many of a row's own measures, in judging how restless the row is."""


@dataclass(frozen=True)
class Period:
    """Rows' reported z-scores and their sampling variances, which are 0 where unknown. Both are NaN at a gap."""

    z: Matrix
    noise: Matrix

    def where(self, known: Array) -> "Period":
        return Period(np.where(known, self.z, np.nan), np.where(known, self.noise, np.nan))


def _period(scorer: Scorer, rows: Rows) -> Period:
    z = scorer.reported(rows)
    return Period(z, z * 0 if rows.noise is None else rows.noise)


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
    unseen = 2 * scorer.gaussian.covariance * np.outer(is_unseen, is_unseen)
    return Movement(shift * ~is_rare, np.where(both >= LEAST_ROWS, seen, unseen), len(moves))


def _restlessness(before: Period, after: Period, usual: Movement, members: Matrix) -> tuple[Vector, Vector]:
    """How much more than usual a row's measures of unknown precision scatter about their group's common move, as a
    ratio of variances with its degrees of freedom. Small rows jump about, and no column says that they are small."""
    spread = np.sqrt(np.maximum(np.diag(usual.covariance), 0))
    is_known = (after.noise == 0) & (spread > 1e-6)
    moves = np.where(is_known, after.z - before.z - usual.shift, 0) / np.maximum(spread, 1e-6)
    sizes = is_known @ members
    scatter = (moves**2).sum(axis=1) - ((moves @ members) ** 2 / np.maximum(sizes, 1)).sum(axis=1)
    freedom = USUAL_MEASURES + np.maximum(sizes - 1, 0).sum(axis=1)
    return (USUAL_MEASURES + scatter) / freedom, freedom


def score_changes(scorer: Scorer, before: Period, after: Period, usual: Movement) -> dict[str, Vector]:
    """The change on the measures that a row reports in both periods, with its 90% interval and the `p` of no change.

    Known sampling error is counted as it is. Where it isn't known, noise can't be told from true movement, so all
    of a measure's usual movement counts as noise. The weights' doubt matters only as far as the row moved.
    """
    shared = ~np.isnan(before.z + after.z)
    before, after = before.where(shared), after.where(shared)
    first, second = (scorer.assess(rows.z, rows.noise) for rows in (before, after))
    slopes = scorer.judgement.slopes((first.filled + second.filled) / 2)
    whole = scorer.on_reported(slopes, after.z, None) * shared
    kept_before, kept = (scorer.on_reported(slopes, rows.z, rows.noise) * shared for rows in (before, after))
    levelled = scorer.judgement.weights * np.reshape(scorer.judgement.stretch, (-1, 1))
    ratio, freedom = _restlessness(before, after, usual, group_members(scorer.measures)[1])
    guessed = ratio * quadratic(kept * (after.noise == 0), usual.covariance)
    by_chance = np.nansum(kept_before**2 * before.noise + kept**2 * after.noise, axis=1) + guessed
    by_chance += quadratic(kept - kept_before, scorer.gaussian.covariance) + 1e-24
    variance = by_chance + quadratic((whole - kept) * (after.noise > 0), usual.covariance)
    variance += quadratic(second.filled - first.filled, np.atleast_2d(np.cov(levelled.T)))
    # Satterthwaite's, since only the guessed part of the variance is itself uncertain.
    freedom = np.minimum(freedom / np.maximum(guessed / by_chance, 1e-3) ** 2, max(usual.rows, LEAST_ROWS) - 1)
    # What the slopes don't explain, such as noise that crosses a threshold, is no evidence of a change.
    moved = second.score - first.score
    jump = np.abs(moved - (slopes * (second.filled - first.filled)).sum(axis=1))
    reach, start = (
        stdtrit(freedom, 0.95) * np.sqrt(variance) + jump,
        np.where(shared.any(axis=1), scorer.bounded(first.score), np.nan),
    )
    ends = {"change": 0, "change_low": -reach, "change_high": reach, "beyond_shift": -kept @ usual.shift}
    figures = {name: scorer.bounded(second.score + step) - start for name, step in ends.items()}
    figures["p"] = 2 * stdtr(freedom, -np.maximum(np.abs(moved) - jump, 0) / np.sqrt(by_chance)) + 0 * start
    return figures | {"precision": np.abs(kept).sum(axis=1) ** 2 / by_chance}


def verdicts(lines: pd.DataFrame, spread: float) -> Array:
    """Of the rows that are called better, at most one in ten is expected to be so by chance, and so of the worse.

    That is Benjamini and Hochberg's rule, with most of the allowance spent on the precise rows, where a change can
    show (Genovese et al. 2006). Nobody is named unless the changes as a whole are beyond chance, by Simes's test.
    `spread` is that of the scores.
    """
    found, known = np.full(len(lines), "unclear", object), lines[lines["p"].notna()]
    precision = known["precision"].clip(upper=known["precision"].quantile(0.9)) + 1e-300
    p = (known["p"] / (EVEN_SHARE + (1 - EVEN_SHARE) * precision / precision.mean())).clip(0, 1)
    if known.empty or scipy.stats.false_discovery_control(p).min() > ANY_CHANGE:
        return found
    for verdict, sign, nearest in (("better", 1, "change_low"), ("worse", -1, "change_high")):
        is_clear = (sign * known[nearest] > 0) & (sign * known["change"] >= LEAST_CHANGE * spread)
        found[known.index[scipy.stats.false_discovery_control((p / 2).where(is_clear, 1)) <= FALSE_DISCOVERIES]] = (
            verdict
        )
    return found


def row_changes(scorer: Scorer, first: Rows, later: Rows, old: Indices, new: Indices, spread: float) -> pd.DataFrame:
    """`old` and `new` are each line's places in the two tables, or -1."""
    paired = np.flatnonzero((old >= 0) & (new >= 0))
    some = sample(paired[np.argsort(old[paired])], MOVEMENT_ROWS, seed=0)
    usual = usual_movement(scorer, _period(scorer, first.at(old[some])), _period(scorer, later.at(new[some])))

    def part_lines(part: slice) -> pd.DataFrame:
        before, after = _period(scorer, first.at(old[part])), _period(scorer, later.at(new[part]))
        had, has = ~np.isnan(before.z), ~np.isnan(after.z)
        reasons: dict[StrEnum, Mask] = {
            ChangeFlag.NEW: old[part] < 0,
            ChangeFlag.GONE: new[part] < 0,
            ChangeFlag.NONE_SHARED: ~(had & has).any(axis=1),
            ChangeFlag.FEWER: (had & ~has).any(axis=1),
            ChangeFlag.MORE: (has & ~had).any(axis=1),
        }
        return pd.DataFrame(score_changes(scorer, before, after, usual) | {"flag": first_flag(reasons)})

    parts = [(part,) for part in chunks(len(old), width=len(scorer.measures) ** 2)]
    lines = pd.concat(Runtime().map("Comparing rows", part_lines, parts, share="threads"), ignore_index=True)
    lines.insert(lines.columns.get_loc("p"), "verdict", verdicts(lines, spread))
    return lines.drop(columns=["p", "precision"])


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
