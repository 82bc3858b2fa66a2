"""How the field moved between two periods, how far each row did, and whether chance could have moved it so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import pandas as pd
import scipy
from scipy.special import stdtr, stdtrit

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean, sample
from anchormap.organizing.scoring.bands import ChangeFlag, first_flag
from anchormap.organizing.scoring.measures import Measure, group_members, has_measures, own_units, standardise
from anchormap.organizing.scoring.method import Compared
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
FIELD_MOVED = 0.01
TRIMMED = 0.2
"""The share of moves at each end that the field's shift leaves out, so that those who move unlike it don't set it."""
USUAL_MEASURES = 4
"""The field's usual movement counts for so many of a row's own measures, in judging how restless the row is."""


@dataclass(frozen=True)
class Period:
    """Rows with their z-scores and their sampling variances, which are 0 where unknown. Both are NaN at a gap."""

    rows: Rows
    z: Matrix
    noise: Matrix


def _period(method: Compared, rows: Rows, known: Mask | bool = True) -> Period:
    noise = None if rows.noise is None else np.where(known, rows.noise, np.nan)
    rows = replace(rows, values=np.where(known, rows.values, np.nan), noise=noise)
    z = method.reported(rows) if isinstance(method, Scorer) else standardise(rows.values, method.measures, np.inf)
    return Period(rows, z, z * 0 if noise is None else noise)


@dataclass(frozen=True)
class Movement:
    """The z-scores' typical `shift` between the periods with the covariance of its error, and the `covariance` of
    their moves beyond known noise."""

    shift: Vector
    shift_error: Matrix
    covariance: Matrix
    rows: int


def usual_movement(before: Period, after: Period, measures: Sequence[Measure]) -> Movement:
    """A measure that too few rows report in both periods is taken to move as far as two rows differ."""
    moves = after.z - before.z
    known, centred = (~np.isnan(moves)).astype(float), np.nan_to_num(moves - known_mean(moves, axis=0))
    both = known.T @ known
    seen = centred.T @ centred / np.maximum(both - 1, 1)
    counts, is_rare = np.maximum(np.diag(both), 1), np.diag(both) < LEAST_ROWS
    error = seen * both / np.outer(counts, counts) * np.outer(~is_rare, ~is_rare)
    seen -= np.diag(np.nan_to_num(known_mean(before.noise + after.noise, axis=0)))
    is_unseen = is_rare & ~(before.noise > 0).any(axis=0)
    unseen = (1 + np.eye(len(measures))) * np.outer(is_unseen, is_unseen)
    whole = standardise(after.rows.values, measures, np.inf) - standardise(before.rows.values, measures, np.inf)
    shift = [
        0 if rare else scipy.stats.trim_mean(own[~np.isnan(own)], TRIMMED)
        for own, rare in zip(whole.T, is_rare, strict=True)
    ]
    return Movement(np.array(shift, float), error, np.where(both >= LEAST_ROWS, seen, unseen), len(moves))


def _restlessness(
    before: Period, after: Period, usual: Movement, shift: Vector, members: Matrix
) -> tuple[Vector, Vector]:
    """How much more than usual a row's measures of unknown precision scatter about their group's common move, as a
    ratio of variances with its degrees of freedom. Small rows jump about, and no column says that they are small."""
    spread = np.sqrt(np.maximum(np.diag(usual.covariance), 0))
    is_known = (after.noise == 0) & (spread > 1e-6)
    moves = np.where(is_known, after.z - before.z - shift, 0) / np.maximum(spread, 1e-6)
    sizes = is_known @ members
    scatter = (moves**2).sum(axis=1) - ((moves @ members) ** 2 / np.maximum(sizes, 1)).sum(axis=1)
    freedom = USUAL_MEASURES + np.maximum(sizes - 1, 0).sum(axis=1)
    return (USUAL_MEASURES + scatter) / freedom, freedom


class Step(NamedTuple):
    """Unbounded scores, with their slopes on the reported z-scores and the part of the change that is `linear` in them.

    `chance` is variance that a row would show without moving, and `doubt` is that of the size of a real move.
    """

    start: Vector
    end: Vector
    slopes_before: Matrix
    slopes: Matrix
    linear: Vector
    chance: Vector | float = 0.0
    doubt: Vector | float = 0.0


def _fitted_step(scorer: Scorer, before: Period, after: Period, usual: Movement) -> Step:
    """Shrinkage hides part of a noisy move. The weights' doubt matters only as far as the row moved."""
    first, second = (scorer.assess(rows.z, rows.noise) for rows in (before, after))
    slopes, shared = scorer.judgement.slopes((first.filled + second.filled) / 2), ~np.isnan(after.z)
    whole = scorer.on_reported(slopes, after.z, None) * shared
    kept_before, kept = (scorer.on_reported(slopes, rows.z, rows.noise) * shared for rows in (before, after))
    levelled, moves = (
        scorer.judgement.weights * np.reshape(scorer.judgement.stretch, (-1, 1)),
        second.filled - first.filled,
    )
    doubt = quadratic((whole - kept) * (after.noise > 0), usual.covariance)
    doubt += quadratic(moves, np.atleast_2d(np.cov(levelled.T)))
    chance = quadratic(kept - kept_before, scorer.gaussian.covariance)
    return Step(first.score, second.score, kept_before, kept, (slopes * moves).sum(axis=1), chance, doubt)


def _step(method: Compared, before: Period, after: Period, usual: Movement) -> Step:
    if isinstance(method, Scorer):
        return _fitted_step(method, before, after, usual)
    slopes = np.nan_to_num(method.gradient(before.rows.values) + method.gradient(after.rows.values)) / 2
    linear = np.nansum(slopes * (after.z - before.z), axis=1)
    return Step(method.unbounded(before.rows), method.unbounded(after.rows), slopes, slopes, linear)


def score_changes(
    method: Compared, before: Period, after: Period, usual: Movement, *, is_shifted: bool
) -> pd.DataFrame:
    """The `change` between two periods that have the same gaps, from `low` to `high` at 90%, and the `p` of none.

    Known sampling error is counted as it is. Where it isn't known, noise can't be told from true movement, so all
    of a measure's usual movement counts as noise. If `before` `is_shifted` with the field, that has an error too.
    """
    step, members = _step(method, before, after, usual), group_members(method.measures)[1]
    ratio, freedom = _restlessness(before, after, usual, usual.shift * (not is_shifted), members)
    guessed = ratio * quadratic(step.slopes * (after.noise == 0), usual.covariance)
    by_chance = np.nansum(step.slopes_before**2 * before.noise + step.slopes**2 * after.noise, axis=1) + guessed
    by_chance += step.chance + is_shifted * quadratic(step.slopes, usual.shift_error) + 1e-24
    # Satterthwaite's, since only the guessed part of the variance is itself uncertain.
    freedom = np.minimum(freedom / np.maximum(guessed / by_chance, 1e-3) ** 2, max(usual.rows, LEAST_ROWS) - 1)
    # What the slopes don't explain, such as noise that crosses a threshold, is no evidence of a change.
    moved = step.end - step.start
    jump = np.abs(moved - step.linear)
    reach = stdtrit(freedom, 0.95) * np.sqrt(by_chance + step.doubt) + jump
    start = np.where(has_measures(after.z), method.bounded(step.start), np.nan)
    figures = {
        name: method.bounded(step.end + own) - start for name, own in (("change", 0), ("low", -reach), ("high", reach))
    }
    figures["p"] = 2 * stdtr(freedom, -np.maximum(np.abs(moved) - jump, 0) / np.sqrt(by_chance)) + 0 * start
    return pd.DataFrame(figures | {"precision": np.abs(step.slopes).sum(axis=1) ** 2 / by_chance})


def verdicts(lines: pd.DataFrame, spread: float, up: str, down: str) -> Array:
    """Of the rows that are said to move `up`, at most one in ten is expected to be so by chance, and so of `down`.

    That is Benjamini and Hochberg's rule, with most of the allowance spent on the precise rows, where a change can
    show (Genovese et al. 2006). Nobody is named unless the changes as a whole are beyond chance, by Simes's test.
    `spread` is that of the scores.
    """
    found, known = np.full(len(lines), "unclear", object), lines[lines["p"].notna()]
    precision = known["precision"].clip(upper=known["precision"].quantile(0.9)) + 1e-300
    p = (known["p"] / (EVEN_SHARE + (1 - EVEN_SHARE) * precision / precision.mean())).clip(0, 1)
    if known.empty or scipy.stats.false_discovery_control(p).min() > ANY_CHANGE:
        return found
    for verdict, sign, nearest in ((up, 1, "low"), (down, -1, "high")):
        is_clear = (sign * known[nearest] > 0) & (sign * known["change"] >= LEAST_CHANGE * spread)
        found[known.index[scipy.stats.false_discovery_control((p / 2).where(is_clear, 1)) <= FALSE_DISCOVERIES]] = (
            verdict
        )
    return found


def moved_with_field(rows: Rows, measures: Sequence[Measure], shift: Vector, ends: tuple[Vector, Vector]) -> Rows:
    """The rows as if each measure had shifted as the field's did, but not beyond the `ends` of what any row reports.

    So a row at a ceiling, or one that lacks the measure that moved, is not expected to move.
    """
    moved = own_units(standardise(rows.values, measures, np.inf) + shift, measures).clip(*ends)
    return replace(rows, values=np.where(shift == 0, rows.values, moved))


def row_changes(method: Compared, first: Rows, later: Rows, old: Indices, new: Indices, spread: float) -> pd.DataFrame:
    """Each row's change on the measures of both periods, and its change beyond the field's shift in those.

    `old` and `new` are each line's places in the two tables, or -1.
    """
    paired, measures = np.flatnonzero((old >= 0) & (new >= 0)), method.measures
    some = sample(paired[np.argsort(old[paired])], MOVEMENT_ROWS, seed=0)
    usual = usual_movement(_period(method, first.at(old[some])), _period(method, later.at(new[some])), measures)
    low, high = (end(end.reduce(first.values), end.reduce(later.values)) for end in (np.fmin, np.fmax))

    def part_lines(part: slice) -> pd.DataFrame:
        earlier, now = first.at(old[part]), later.at(new[part])
        had, has = ~np.isnan(earlier.values), ~np.isnan(now.values)
        reasons: dict[StrEnum, Mask] = {
            ChangeFlag.NEW: old[part] < 0,
            ChangeFlag.GONE: new[part] < 0,
            ChangeFlag.NONE_SHARED: ~(had & has).any(axis=1),
            ChangeFlag.FEWER: (had & ~has).any(axis=1),
            ChangeFlag.MORE: (has & ~had).any(axis=1),
        }
        moved = moved_with_field(earlier, measures, usual.shift, (low, high))
        before, expected, after = (_period(method, rows, had & has) for rows in (earlier, moved, now))
        own = score_changes(method, before, after, usual, is_shifted=False)
        beyond = score_changes(method, expected, after, usual, is_shifted=True)
        return pd.concat({"own": own, "beyond": beyond}, axis=1).assign(flag=first_flag(reasons))

    parts = [(part,) for part in chunks(len(old), width=len(measures) ** 2)]
    lines = pd.concat(Runtime().map("Comparing rows", part_lines, parts, share="threads"), ignore_index=True)
    own, beyond = (cast(pd.DataFrame, lines[name]) for name in ("own", "beyond"))
    has_field = own["change"].count() >= LEAST_ROWS
    columns = {"change": own["change"], "change_low": own["low"], "change_high": own["high"]}
    columns |= {"beyond_shift": beyond["change"], "beyond_low": beyond["low"], "beyond_high": beyond["high"]}
    return pd.DataFrame(columns).assign(
        verdict=verdicts(own, spread, "better", "worse"),
        against_field=verdicts(beyond, spread, "ahead", "behind") if has_field else "unclear",
        flag=lines["flag"],
    )


def as_given(changes: pd.DataFrame) -> pd.DataFrame:
    """Where weights and values are both taken as exact, so is a change: it has no interval, and its sign is plain.

    The plain words claim nothing beyond the table, so those that do stay with the moves that are beyond chance.
    """
    plain = {}
    for figure, ends, verdict, words in (
        ("change", "change", "verdict", {1: "rose", -1: "fell", 0: "unchanged"}),
        ("beyond_shift", "beyond", "against_field", {1: "above", -1: "below", 0: "level"}),
    ):
        sign = changes[figure].round(9).apply(np.sign)
        plain[verdict] = changes[verdict].mask(changes[verdict].eq("unclear") & sign.notna(), sign.map(words))
        plain[f"{ends}_low"] = plain[f"{ends}_high"] = changes[figure]
    return changes.assign(**plain)


class FieldChange(TypedDict):
    """The `median` change with its 90% interval, how many rows `rose` and `fell`, and the field's `direction`."""

    median: float
    low: float
    high: float
    rose: int
    fell: int
    direction: int


def field_change(changes: Vector) -> FieldChange:
    """By the sign test, so that a few large moves can't pass for the field's."""
    ordered = np.sort(changes[~np.isnan(changes)].round(9)) + 0.0
    rose, fell, median = int((ordered > 0).sum()), int((ordered < 0).sum()), float(np.median(ordered))
    outer = max(int(scipy.stats.binom.ppf(0.05, len(ordered), 0.5)) - 1, 0)
    is_clear = 2 * scipy.stats.binom.cdf(min(rose, fell), rose + fell, 0.5) < FIELD_MOVED
    low, high = float(ordered[outer]), float(ordered[-1 - outer])
    direction = int(is_clear) * (1 if low > 0 else -1 if high < 0 else 0)
    return FieldChange(median=median, low=low, high=high, rose=rose, fell=fell, direction=direction)


def measure_change(measure: Measure, before: Array, after: Array, tests: int) -> dict[str, Any]:
    """Whether a measure shifted for the rows of both periods, as one of so many `tests`."""
    both = ~np.isnan(before + after)
    moves = (measure.transformed(after[both]) - measure.transformed(before[both])) / measure.coding.scale
    had, has = int((~np.isnan(before)).sum()), int((~np.isnan(after)).sum())
    line = {"measure": measure.name, "name": measure.label, "group": measure.group, "rows_before": had, "rows": has}
    line |= {"mean_before": np.nan, "mean": np.nan, "shift": np.nan, "status": "too few rows"}
    if both.any():
        line |= {"mean_before": before[both].mean(), "mean": after[both].mean()}
        line["shift"] = moves.mean()
    if len(moves) >= LEAST_ROWS:
        chance = stdtrit(len(moves) - 1, 1 - 0.005 / tests) * moves.std(ddof=1) / np.sqrt(len(moves))
        line["status"] = "shifted" if abs(moves.mean()) > max(chance, LEAST_SHIFT) else "steady"
    return line | ({"status": "withdrawn"} if has < WITHDRAWN_BELOW * had else {})
