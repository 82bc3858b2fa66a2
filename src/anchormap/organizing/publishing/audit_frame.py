"""What the audit workbook has under any method: the reported values, the rules for a band, and the appeal.

A row has the same line on every sheet, and a measure the same column. Each step is one array formula for a row, which
keeps the file small and quick to write.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from openpyxl import Workbook
from openpyxl.utils import get_column_letter as letter

from anchormap.catalogue.tables import Tables
from anchormap.files.sheets import Formula, Sheet
from anchormap.messages import plural
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.scoring.bands import NOT_RATED, Unrated
from anchormap.organizing.scoring.measures import CLIP, Measure, group_members
from anchormap.pages.rendering import render_text

MeasureLine = tuple[str, str, Iterable[Any]]
"""A line of the sheet Measures: its name in formulas, its meaning, and its cells."""
_TRIED = ("rank_low under other choices", "rank_high under other choices")
_PUBLISHED = ("score", "band", "band_probability", "rank", "rank_low", "rank_high", *_TRIED, "peer_rank", "peer_band")


@dataclass(frozen=True)
class Audit(ABC):
    """The workbook of the first `held` rows. A subclass has a method's own formulas."""

    atlas: Atlas
    book: Workbook
    held: int

    @abstractmethod
    def weights(self, sheet: Sheet) -> None:
        """Add its lines to the sheet Weights."""

    @abstractmethod
    def constants(self, sheet: Sheet) -> None:
        """Add its lines to the sheet Measures."""

    @abstractmethod
    def steps(self) -> None:
        """Add the sheets that lead on from the `source`."""

    @abstractmethod
    def score(self, first: int) -> tuple[list[str], list[Formula], str]:
        """The headings and formulas of the score's parts, from the column `first` on; and the score's formula."""

    @abstractmethod
    def appeal(self, sheet: Sheet) -> None:
        """Add a line for each of the appellant's measures."""

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.atlas.fitted.measures

    @property
    def groups(self) -> list[str]:
        return group_members(self.measures)[0]

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        prepared = self.atlas.deck.prepared
        return list(zip(prepared.rows.ids[: self.held], prepared.titles, strict=False))

    @property
    def source(self) -> str:
        """The sheet of the values that are scaled."""
        is_plain = all(measure.is_plain for measure in self.measures)
        return "Reported" if is_plain else "Transformed"

    def of(self, sheet: str, width: int = 0) -> str:
        """A row's cells on a sheet."""
        return f"{sheet}!C{{r}}:{letter(2 + (width or len(self.measures)))}{{r}}"

    def appellants(self, sheet: str, column: int) -> Formula:
        cell = f"INDEX({sheet}!{letter(column)}1:{letter(column)}{self.held + 1},line)"
        return Formula(f'IF({cell}="","",{cell})')

    def rows(self, title: str, lines: Iterator[Sequence[Any]] | Sequence[Formula], heads: Sequence[str] = ()) -> None:
        heads = heads or [measure.name for measure in self.measures]
        sheet = Sheet(self.book, title, [12, 36, 14], columns=2 + len(heads), frozen="C2")
        sheet.head("id", "name", *heads)
        for names in self.names:
            sheet.add(*names, *(lines if isinstance(lines, Sequence) else next(lines)))

    def lines(self, sheet: Sheet, lines: Iterable[MeasureLine]) -> None:
        for name, meaning, values in lines:
            sheet.block(name, 3, [(name, meaning, *values)], len(self.measures))


def _weights(audit: Audit) -> None:
    field, rules = audit.atlas.fitted_field, audit.atlas.rules
    audit.weights(sheet := Sheet(audit.book, "Weights", [58, 18], columns=7))
    sheet.head("rule", "value")
    sheet.block("min_groups", 2, [("A band needs so many groups", max(rules.min_groups, 1))])
    sheet.block("min_measures", 2, [("each with so many measures", rules.min_measures)])
    if rules.least_weight:
        sheet.block("least_weight", 2, [("and with this share of the published weight", rules.least_weight)])
        sheet.head("group", "published share")
        sheet.block("published_share", 2, zip(audit.groups, field.group_shares, strict=True))
    for at, names in enumerate(rules.any_of, 1):
        sheet.head(f"A band needs one of these groups (rule {at})", "1 if it serves")
        sheet.block(f"required_{at}", 2, ((name, int(name in names)) for name in audit.groups))
    sheet.head("band", "starts at")
    sheet.block("cuts", 2, enumerate(field.cuts.tolist(), 2))


def _measure_lines(audit: Audit) -> Iterator[MeasureLine]:
    measures = audit.measures
    yield "label", "Name", [m.label for m in measures]
    yield "group", "Group", [m.group for m in measures]
    yield "direction", "1 if higher counts as better, -1 if lower", [m.direction or 1 for m in measures]
    yield "counts", "1 if it has weight as published", audit.atlas.fitted.counts * 1
    if audit.source != "Reported":
        limits = np.array([m.limits for m in measures])
        least, most = np.where(np.isfinite(limits), limits, np.nan).T
        yield "least", "A lower value counts as this", least
        yield "most", "A higher value counts as this", most
        yield "is_log", "1 if its logarithm is taken", [int(m.transform == "log") for m in measures]


def _measures(audit: Audit) -> None:
    width, members = len(audit.measures), group_members(audit.measures)[1]
    sheet = Sheet(audit.book, "Measures", [16, 40, 14], columns=2 + width, frozen="C2")
    sheet.head("in formulas", "meaning", *(m.name for m in audit.measures))
    audit.lines(sheet, _measure_lines(audit))
    audit.constants(sheet)
    lines = (("member", f"1 if in {name}", *own) for name, own in zip(audit.groups, members.T, strict=True))
    sheet.block("member", 3, lines, width)


def _values(audit: Audit) -> None:
    audit.rows("Reported", (own.tolist() for own in audit.atlas.deck.prepared.rows.values))
    if audit.source != "Reported":
        given = audit.of("Reported")
        held = f"IF(ISNUMBER(least)*({given}<least),least,IF(ISNUMBER(most)*({given}>most),most,{given}))"
        formula = f'IF(ISNUMBER({given}),IF(is_log=1,LN({held}),{held}),"")'
        audit.rows(audit.source, [Formula(formula, len(audit.measures))])


def _needs(audit: Audit) -> Iterator[str]:
    rules, known = audit.atlas.rules, f"ISNUMBER({audit.of('Reported')})"
    counted = f"(MMULT({known}*1,TRANSPOSE(member))>=min_measures)*1"
    yield f"SUM({counted})>=min_groups"
    yield from (f"SUM(MMULT({counted},required_{at}))>0" for at in range(1, len(rules.any_of) + 1))
    if rules.least_weight:
        yield f"SUM(MMULT((MMULT({known}*counts,TRANSPOSE(member))=0)*1,published_share))<=1-least_weight+1E-9"


def _scores(audit: Audit) -> list[str]:
    """Gives the sheet's headings."""
    scores = audit.atlas.scores[: audit.held]
    if (tried := audit.atlas.tables.get(Tables.SENSITIVITY)) is not None:
        scores = scores.assign(**{name: tried[name.split()[0]] for name in _TRIED})
    kept = [name for name in _PUBLISHED if name in scores]
    published = scores[kept].astype(object).where(scores[kept].notna(), None).to_numpy().tolist()
    parts, sums, score = audit.score(7 + len(kept))
    band = f'IF(AND(ISNUMBER(C{{r}}),E{{r}}="yes",F{{r}}=""),1+SUMPRODUCT((ROUND(C{{r}},9)>=cuts)*1),"{NOT_RATED}")'
    own = [Formula(score), Formula(band), Formula(f'IF(AND({",".join(_needs(audit))}),"yes","no")', 1)]
    doubts = [reason if reason in (Unrated.SPARSE, Unrated.GUESS) else None for reason in scores["not_rated_because"]]
    heads = ["score", "band", "meets the reporting rules", "too much doubt"]
    heads += [*(f"published {name}" for name in kept), *parts]
    audit.rows("Scores", ((*own, doubt, *line, *sums) for doubt, line in zip(doubts, published, strict=True)), heads)
    return heads


def _appeal(audit: Audit, heads: Sequence[str]) -> None:
    sheet, last = Sheet(audit.book, "Appeal", [52, 22, 13], columns=10), audit.held + 1
    sheet.block("appellant", 2, [("Type an id here, with ' before any leading zero", audit.names[0][0])])
    line = Formula(f'1+MATCH(TRUE,EXACT(Scores!A2:A{last},appellant&""),0)', 1)
    sheet.block("line", 2, [("Its line on every sheet", line)])
    for column, head in enumerate(["name", *heads], 2):
        sheet.add(head, audit.appellants("Scores", column))
    # A row takes a rank if this column holds a number: its score, or else its band.
    ranked, own = ("C", "B4") if audit.atlas.rules.ranks_unrated else ("D", "B5")
    above = f"SUM(IF(ISNUMBER(Scores!{ranked}2:{ranked}{last}),(Scores!C2:C{last}>B4+1E-9)*1,0))"
    sheet.add("rank, as recalculated", Formula(f'IF(ISNUMBER({own}),1+{above},"")', 1))
    short = 'IF(ISNUMBER(B5),IF(B5>ROWS(cuts),"",INDEX(cuts,B5)-B4),"")'
    sheet.add("short of the next band by", Formula(short))
    audit.appeal(sheet)


def _guide(audit: Audit, steps: str) -> None:
    prepared, sheet = audit.atlas.deck.prepared, Sheet(audit.book, "Read me", [14, 150])
    counts = {"rows": len(prepared.rows.ids), "nouns": plural(prepared.layout.noun)}
    for line in render_text("audit_guide.txt", audit=audit, steps=steps, clip=CLIP, **counts).split("\n"):
        sheet.add(*line.split("|", 1))


def fill_book(audit: Audit, steps: str) -> None:
    """`steps` names the guide's account of the method."""
    _guide(audit, steps)
    _appeal(audit, _scores(audit))
    _weights(audit)
    _measures(audit)
    _values(audit)
    audit.steps()
