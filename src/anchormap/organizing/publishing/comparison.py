"""A later period against a saved one, by the same rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NotRequired, cast

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, Notice, count, listing, plural, shorten
from anchormap.organizing.publishing.changes import (
    LEAST_ROWS,
    FieldChange,
    as_given,
    field_change,
    measure_change,
    row_changes,
)
from anchormap.organizing.reading import Later, read_later
from anchormap.organizing.scoring.bands import NOT_RATED, ChangeFlag
from anchormap.organizing.scoring.field import Field, score_later, score_notes
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.table import PreparedTable
from anchormap.pages.printing import print_signed
from anchormap.results import Result, RunSummary, beside, run_summary
from anchormap.runtime import Runtime
from anchormap.settings import Rereading, Source
from anchormap.tables.ids import locate_ids
from anchormap.tables.printing import Form

NAMED = 3
SIDES = {"ahead": "ahead of", "behind": "behind"}


def change_digits(changes: pd.DataFrame) -> int:
    """Decimals that show about a hundredth of the scores' standard deviation."""
    spread = np.nan_to_num(changes["score_before"].std())
    return int(np.clip(2 - np.floor(np.log10(3 * spread or 1)), 0, 9))


def _field_finding(moved: FieldChange | None, compared: int, noun: str, digits: int) -> str:
    among = f"{count(compared, noun)} with measures in both periods"
    if moved is None:
        return f"Too few {plural(noun)} have measures in both periods to say how the field moved: {compared}."
    if not moved["rose"] + moved["fell"]:
        return f"No score changed, among the {among}."
    start = {1: "The field rose", -1: "The field fell", 0: "The field as a whole shows no clear move"}[
        moved["direction"]
    ]
    digits += bool(moved["direction"]) and not round(moved["median"], digits)
    median, low, high = (print_signed(own, digits) for own in (moved["median"], moved["low"], moved["high"]))
    return (
        f"{start}: of {among}, {moved['rose']:,} rose and {moved['fell']:,} fell. "
        f"The median change is {median} (90% interval {low} to {high})."
    )


def furthest(changes: pd.DataFrame, side: str) -> pd.DataFrame:
    """The rows that are clearly `ahead` of the field or `behind` it, the furthest first. If none is, then the rated
    ones on that side."""
    lead = changes["beyond_shift"] * (1 if side == "ahead" else -1)
    is_clear = changes["against_field"] == side
    is_rated = changes[["band_before", "band"]].ne(NOT_RATED).all(axis=1)
    return changes.loc[
        lead[is_clear if is_clear.any() else is_rated & (lead > 1e-9)].sort_values(ascending=False).index
    ]


def _unlike_findings(changes: pd.DataFrame, table: PreparedTable, digits: int, is_exact: bool) -> Iterator[str]:
    titles, noun = changes.get(table.title or "id", changes["id"]).fillna(changes["id"]), table.layout.noun
    for side, words in SIDES.items():
        if (rows := furthest(changes, side)).empty:
            continue
        first, led = rows[:NAMED], ", led by" if len(rows) > NAMED else ":"
        each = zip(titles[first.index], first["beyond_shift"].abs(), strict=True)
        names = listing((f"{shorten(title, 50)} (by {lead:,.{digits}f})" for title, lead in each), quote=False)
        yield (
            f"{count(len(rows), noun)} moved clearly {words} the field{led} {names}."
            if (rows["against_field"] == side).all()
            else f"Furthest {words} the field: {names}."
            + ("" if is_exact else " Moves of this size can't be told from noise.")
        )
    if changes["against_field"].isin(list(SIDES)).any():
        yield "Of those called clearly ahead or behind, up to one in ten may still be so by chance."
    if is_exact:
        yield "The values are taken as exact. If they come from samples, part of each move is noise."


def change_findings(
    rows: dict[str, int], moved: FieldChange | None, changes: pd.DataFrame, table: PreparedTable, is_exact: bool
) -> tuple[str, ...]:
    noun, digits = table.layout.noun, change_digits(changes)
    findings = [_field_finding(moved, rows["compared"], noun, digits)]
    if moved:
        findings += _unlike_findings(changes, table, digits, is_exact)
    bands = changes[["band_before", "band"]].apply(pd.to_numeric, errors="coerce").dropna()
    if len(steps := bands["band"] - bands["band_before"]):
        findings.append(
            f"Of the {len(steps):,} rated in both, {(steps > 0).sum():,} moved up a band or more and "
            f"{(steps < 0).sum():,} down. Near a cut, one such move may be noise."
        )
    findings.append(f"New {plural(noun)}: {rows[ChangeFlag.NEW]:,}; gone: {rows[ChangeFlag.GONE]:,}.")
    if differing := rows[ChangeFlag.FEWER] + rows[ChangeFlag.MORE]:
        findings.append(
            f"The reported measures differ between the periods for {count(differing, noun)}, whose change counts only "
            "the measures of both, and so isn't the difference between the two scores."
        )
    if rows["withheld"]:
        findings.append(
            f"For {count(rows['withheld'], noun)} that would gain by no longer reporting a measure, the "
            "earlier value counts."
        )
    return tuple(findings)


def change_notices(method: Method, lines: pd.DataFrame) -> list[Notice]:
    notices, printed = [], {measure.name: measure.printed for measure in method.measures}
    if len(withdrawn := lines[lines["status"] == "withdrawn"]):
        message = (
            f"Withdrawn, or nearly: {listing(withdrawn['measure'])}. Their loss moves scores, but counts as no change."
        )
        notices.append(Notice(Code.WITHDRAWN, message))
    if len(shifted := lines[lines["status"] == "shifted"].sort_values("shift", key=abs, ascending=False)):
        each = (
            f"'{line.name}' from {printed[line.measure](line.mean_before)} to {printed[line.measure](line.mean)}"
            for line in shifted.itertuples()
        )
        message = (
            f"The field's mean shifted on {listing(each, most=4, quote=False)}. That counts as change, so "
            "check that no definition changed."
        )
        notices.append(Notice(Code.SHIFTED, message))
    if exact := [measure.label for measure in method.measures if measure.counts_as_exact]:
        message = (
            f"No sampling error is known for {listing(exact, most=3)}, so a change there is called clear only if it is "
            "far larger than is usual, for the field and for the row itself."
        )
        notices.append(Notice(Code.SAMPLING_ERROR, message))
    if method.compared_by is not method:
        message = "These scores are the default method's, from the same ratings: the paper's nets give no interval."
        notices.append(Notice(Code.OTHER_SCORE, message))
    return notices


class ComparisonSummary(RunSummary):
    """`rows` counts the verdicts of the compared rows, and the flags. Too few rows have no `field`.

    `exact` says that the weights were stated and that no measure has a sampling error."""

    table: str
    before: str
    rows: dict[str, int]
    field: NotRequired[FieldChange]
    exact: NotRequired[bool]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """How the field moved in a later period, and who moved unlike it."""

    summary: ComparisonSummary
    noun: str = "row"
    forms: dict[str, Form] = field(default_factory=dict)

    @property
    def changes(self) -> pd.DataFrame:
        """A line for each row of the later table, and then for each row that is gone."""
        return self.tables[Tables.CHANGES]

    @property
    def measures(self) -> pd.DataFrame:
        """Whether each measure shifted for everyone, or was withdrawn."""
        return self.tables[Tables.MEASURE_CHANGES]


def _at(values: Array, places: Indices) -> Array:
    return pd.Series(values).reindex(places).to_numpy()


def change_table(
    field: Field, bands: Array, later: Later, places: Indices, runtime: Runtime
) -> tuple[pd.DataFrame, int]:
    """The table, and how many rows' withheld values were carried forward.

    `bands` are the saved rows', and `places` has each later row's place among them, or -1.
    """
    first, rows, scorer = field.table.rows, later.rows, field.method.compared_by
    gone = np.delete(np.arange(len(first.ids)), places[places >= 0])
    old, new = np.r_[places, gone], np.r_[np.arange(len(places)), np.full(len(gone), -1)]
    describing = {name: np.r_[rows.describing[name], values[gone]] for name, values in first.describing.items()}
    counted, published = score_later(field.method, rows, later.earlier, runtime)
    now = published if field.method is scorer else score_later(scorer, rows, later.earlier, runtime)[1]
    before, after = (np.where(each.is_scored, each.score, np.nan) for each in (scorer.score(first, runtime), now))
    band = np.asarray(field.columns(rows, published, field.standing(rows.values, published))["band"])
    figures = {"score_before": _at(before, old), "score": _at(after, new)}
    figures |= dict(row_changes(scorer, first, rows, old, new, float(np.nanstd(before))))
    figures |= {"band_before": _at(bands, old), "band": _at(band, new)}
    figures["notes"] = np.r_[score_notes(field, later.columns, counted), np.full(len(gone), "", object)]
    return beside({"id": np.r_[rows.ids, first.ids[gone]]}, describing, figures), int(now.is_withheld.sum())


def compare(saved: Result, before: str, field: Field, source: Source, reading: Rereading) -> Comparison:
    runtime, first, layout = Runtime(), field.table.rows, field.table.layout
    with runtime.stage("read"):
        later = read_later(field.table, source, reading, may_lack=True)
    if ((places := locate_ids(later.rows.ids, first.ids, later.name, before)) < 0).all():
        raise InputError(
            f"No id of {later.name}, such as '{later.rows.ids[0]}', is among the saved rows, which have "
            f"'{first.ids[0]}'. `compare` needs the same rows in both periods; `apply` scores new ones."
        )
    with runtime.stage("compare"):
        changes, withheld = change_table(field, saved.tables[Tables.SCORES]["band"].to_numpy(), later, places, runtime)
        stayed = places >= 0
        lines = pd.DataFrame(
            measure_change(
                measure, first.values[places[stayed], at], later.rows.values[stayed, at], len(layout.measures)
            )
            for at, measure in enumerate(layout.measures)
        )
    is_stated = cast("dict[str, Any]", saved.summary)["evidence"]["kind"] == "weights"
    is_exact = is_stated and all(measure.counts_as_exact for measure in field.method.measures)
    if is_exact:
        changes = as_given(changes)
    verdicts, flags = changes["verdict"][changes["change"].notna()].value_counts(), changes["flag"].value_counts()
    rows = {"compared": int(verdicts.sum()), "withheld": withheld}
    rows |= {"better": 0, "worse": 0, "unclear": 0} | {str(each): int(size) for each, size in verdicts.items()}
    rows |= {each: int((changes["against_field"] == each).sum()) for each in ("ahead", "behind")}
    rows |= {flag.value: int(flags.get(flag, 0)) for flag in ChangeFlag}
    summary: ComparisonSummary = {
        **run_summary("compare", reading.summary(), runtime),
        "table": later.name,
        "before": before,
        "rows": rows,
        "exact": is_exact,
    }
    if rows["compared"] >= LEAST_ROWS:
        summary["field"] = field_change(changes["change"].to_numpy())
    findings = change_findings(rows, summary.get("field"), changes, field.table, is_exact)
    tables: dict[str, pd.DataFrame] = {Tables.CHANGES: changes, Tables.MEASURE_CHANGES: lines}
    notices = (*change_notices(field.method, lines), *later.notices, *saved.withholding)
    forms = {measure.name: measure.form for measure in layout.measures}
    return Comparison(findings, notices, summary, tables, layout.noun, forms)
