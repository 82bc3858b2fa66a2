"""A later period against a saved one, by the same rule."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from anchormap.arrays import Array, Indices, chunks, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, Notice, count, listing
from anchormap.ratings.changes import LEAST_ROWS, period, score_changes, usual_movement
from anchormap.ratings.preparation import Measure
from anchormap.ratings.scorer import Scorer
from anchormap.runtime import Runtime
from anchormap.settings import Rereading, Source
from anchormap.tables.ids import locate_ids
from anchormap.workflows.organizing.deck import Rows
from anchormap.workflows.organizing.later_rows import read_later
from anchormap.workflows.result import Line, Result, RunSummary, beside, run_summary

if TYPE_CHECKING:
    from anchormap.workflows.organizing.atlas import Atlas

MOVEMENT_ROWS = 20_000
LEAST_SHIFT = 0.1
"""In standard deviations. A smaller shift is not worth naming, however many rows show it."""
WITHDRAWN_BELOW = 0.1


class ChangeFlag(StrEnum):
    """The values of the `flag` column."""

    NEW = "new"
    GONE = "gone"
    NONE_SHARED = "no shared measures"
    FEWER = "measures withdrawn"
    MORE = "measures added"


class ComparisonSummary(RunSummary):
    """`rows` counts the verdicts of the compared rows, and the flags."""

    table: str
    before: str
    rows: dict[str, int]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Who got better or worse in a later period."""

    summary: ComparisonSummary

    @property
    def changes(self) -> pd.DataFrame:
        """A line for each row of the later table, and then for each row that is gone."""
        return self.tables[Tables.CHANGES]

    @property
    def measures(self) -> pd.DataFrame:
        """Whether each measure shifted for everyone, or was withdrawn."""
        return self.tables[Tables.MEASURE_CHANGES]


def _measure_line(measure: Measure, before: Array, after: Array, tests: int) -> Line:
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


def _figures(scorer: Scorer, first: Rows, later: Rows, old: Indices, new: Indices) -> dict[str, Array]:
    """`old` and `new` are each line's places in the two tables, or -1."""
    paired = np.flatnonzero((old >= 0) & (new >= 0))
    some = sample(paired[np.argsort(old[paired])], MOVEMENT_ROWS, seed=0)
    sides = (first, old), (later, new)
    usual = usual_movement(scorer, *(period(scorer, rows.values, rows.noise, at[some]) for rows, at in sides))
    names = ("score_before", "score", "change", "change_low", "change_high", "beyond_shift")
    figures = {name: np.empty(len(old)) for name in names} | {"flag": np.empty(len(old), object)}

    def fill(part: slice) -> None:
        before, after = (
            period(scorer, rows.values, rows.noise, at[part]).where(at[part, None] >= 0) for rows, at in sides
        )
        found, had, has = score_changes(scorer, before, after, usual), ~np.isnan(before.z), ~np.isnan(after.z)
        reasons = {
            ChangeFlag.NEW: old[part] < 0,
            ChangeFlag.GONE: new[part] < 0,
            ChangeFlag.NONE_SHARED: ~(had & has).any(axis=1),
            ChangeFlag.FEWER: (had & ~has).any(axis=1),
            ChangeFlag.MORE: (has & ~had).any(axis=1),
        }
        found["flag"] = np.array([*map(str, reasons), ""], object)[
            np.select(list(reasons.values()), list(range(len(reasons))), -1)
        ]
        for name, values in found.items():
            figures[name][part] = values

    parts = chunks(len(old), width=len(scorer.measures) ** 2)
    Runtime().map("Comparing rows", fill, [(part,) for part in parts], share="threads")
    return figures


def row_changes(scorer: Scorer, first: Rows, later: Rows, places: Indices) -> pd.DataFrame:
    gone = np.delete(np.arange(len(first.ids)), places[places >= 0])
    figures = _figures(scorer, first, later, np.r_[places, gone], np.r_[np.arange(len(places)), np.full(len(gone), -1)])
    # Rounding in the shrinkage must not make a row that stood still better or worse.
    sign = (figures["change_low"] > 1e-9).astype(int) - (figures["change_high"] < -1e-9)
    figures |= {"verdict": np.array(["unclear", "better", "worse"], object)[sign]}
    figures["flag"] = figures.pop("flag")
    describing = {name: np.r_[later.describing[name], values[gone]] for name, values in first.describing.items()}
    return beside({"id": np.r_[later.ids, first.ids[gone]]}, describing, figures)


def _findings(rows: dict[str, int]) -> tuple[str, ...]:
    findings = [
        f"Of {count(rows['compared'], 'row')} with measures in both periods, {rows['better']:,} got better and "
        f"{rows['worse']:,} got worse. For the other {rows['unclear']:,} the change is unclear.",
        f"Even if nothing had changed, up to about {rows['compared'] / 20:,.0f} could be called better by "
        f"chance, and as many worse.",
        f"Rows that are new: {rows[ChangeFlag.NEW]:,}. Rows that are gone: {rows[ChangeFlag.GONE]:,}.",
    ]
    if differing := rows[ChangeFlag.FEWER] + rows[ChangeFlag.MORE]:
        findings.append(
            f"The reported measures differ between the periods for {count(differing, 'row')}. A change counts only "
            "the measures of both, so for these it isn't the difference between the two scores."
        )
    return tuple(findings)


def _notices(atlas: "Atlas", lines: pd.DataFrame) -> list[Notice]:
    notices = []
    if len(withdrawn := lines[lines["status"] == "withdrawn"]):
        message = (
            f"Withdrawn, or nearly: {listing(withdrawn['measure'])}. Their loss moves scores, but counts as no change."
        )
        notices.append(Notice(Code.WITHDRAWN, message))
    if len(shifted := lines[lines["status"] == "shifted"].sort_values("shift", key=abs, ascending=False)):
        each = (f"'{line.measure}' from {line.mean_before:.4g} to {line.mean:.4g}" for line in shifted.itertuples())
        message = (
            f"The whole field shifted on {listing(each, most=4, quote=False)}. That counts in the rows' changes, so "
            "check that no definition changed. The column `beyond_shift` leaves it out."
        )
        notices.append(Notice(Code.SHIFTED, message))
    if exact := [measure.name for measure in atlas.fitted.scorer.measures if measure.counts_as_exact]:
        message = (
            f"No sampling error is known for {listing(exact, most=3)}, so there the usual movement between the periods "
            f"counts as "
            "noise. Better and worse then mean more than rows usually move, and small rows are called so too often."
        )
        notices.append(Notice(Code.SAMPLING_ERROR, message))
    if atlas.fitted.paper:
        message = "These scores are the default method's, from the same ratings: the paper's nets give no interval."
        notices.append(Notice(Code.OTHER_SCORE, message))
    return notices + [notice for notice in atlas.warnings if notice.code == Code.NO_SIGNAL]


def compare(atlas: "Atlas", source: Source, reading: Rereading) -> Comparison:
    runtime, scorer, first, before = Runtime(), atlas.fitted.scorer, atlas.deck.prepared.rows, atlas.summary["table"]
    with runtime.stage("read"):
        name, later, notices = read_later(atlas.deck.prepared.layout, source, reading, may_lack=True)
    if ((places := locate_ids(later.ids, first.ids, name, before)) < 0).all():
        raise InputError(
            f"No id of {name}, such as '{later.ids[0]}', is among the saved rows, which have '{first.ids[0]}'. "
            "`compare` needs the same rows in both periods; `apply` scores new ones."
        )
    with runtime.stage("compare"):
        changes, stayed = row_changes(scorer, first, later, places), places >= 0
        lines = pd.DataFrame(
            _measure_line(measure, first.values[places[stayed], at], later.values[stayed, at], len(scorer.measures))
            for at, measure in enumerate(scorer.measures)
        )
    verdicts, flags = changes["verdict"][changes["change"].notna()].value_counts(), changes["flag"].value_counts()
    rows = {"compared": int(verdicts.sum())} | {
        each: int(verdicts.get(each, 0)) for each in ("better", "worse", "unclear")
    }
    rows |= {flag.value: int(flags.get(flag, 0)) for flag in ChangeFlag}
    summary: ComparisonSummary = {
        **run_summary("compare", reading.summary(), runtime),
        "table": name,
        "before": before,
        "rows": rows,
    }
    tables: dict[str, pd.DataFrame] = {Tables.CHANGES: changes, Tables.MEASURE_CHANGES: lines}
    return Comparison(_findings(rows), (*_notices(atlas, lines), *notices), summary, tables)
