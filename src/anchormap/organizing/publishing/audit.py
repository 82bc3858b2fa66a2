"""`audit.xlsx`: live formulas from each reported value to its score and band.

A row has the same line on every sheet, and a measure the same column. Each step is one array formula for a row, which
keeps the file small and quick to write.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from openpyxl import Workbook
from openpyxl.utils import get_column_letter as letter

from anchormap.catalogue.tables import Tables
from anchormap.files.sheets import Formula, Sheet
from anchormap.messages import plural
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.scoring.bands import NOT_RATED, Unrated
from anchormap.organizing.scoring.measures import CLIP, group_members, weights
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.table import Fill
from anchormap.pages.rendering import render_text

MOST_CELLS, OF_LARGER = 1_000_000, 100_000
"""A table of more cells than a spreadsheet can recalculate gets a workbook with its first rows."""


def audited_rows(atlas: Atlas) -> int:
    values = atlas.deck.prepared.rows.values
    return len(values) if values.size <= MOST_CELLS else max(OF_LARGER // values.shape[1], 10)


@dataclass(frozen=True)
class _Audit:
    atlas: Atlas
    book: Workbook

    @property
    def scorer(self) -> Scorer:
        """Any other method says why it has `no_workbook`."""
        return cast(Scorer, self.atlas.fitted)

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        prepared = self.atlas.deck.prepared
        return list(zip(prepared.rows.ids[: audited_rows(self.atlas)], prepared.titles, strict=False))

    @property
    def is_noisy(self) -> bool:
        return self.atlas.deck.prepared.rows.noise is not None

    def of(self, sheet: str, width: int = 0) -> str:
        """A row's cells on a sheet."""
        return f"{sheet}!C{{r}}:{letter(2 + (width or len(self.scorer.measures)))}{{r}}"

    def rows(self, title: str, lines: Iterator[Sequence[Any]] | Sequence[Formula], heads: Sequence[str] = ()) -> None:
        heads = heads or [measure.name for measure in self.scorer.measures]
        sheet = Sheet(self.book, title, [12, 36, 14], columns=2 + len(heads), frozen="C2")
        sheet.head("id", "name", *heads)
        for names in self.names:
            sheet.add(*names, *(lines if isinstance(lines, Sequence) else next(lines)))


def _weights(audit: _Audit) -> None:
    scorer, judgement, rules = audit.scorer, audit.scorer.judgement, audit.atlas.rules
    totals = np.abs(judgement.weights.mean(axis=0)) @ group_members(scorer.measures)[1]
    sheet = Sheet(audit.book, "Weights", [58, 18], columns=7)
    mix = float(judgement.groups.sum(axis=0).mean()) if judgement.weakest.any() else 0.0
    share = Formula(f"B{{r}}/(SUM(group_weight)+weakest_weight*{mix!r})")
    sheet.head("group", "weight", "as a share")
    sheet.block("group_weight", 2, ((name, own, share) for name, own in zip(scorer.parts, totals, strict=True)))
    sheet.head("constant", "value")
    constants = {
        "total_weight": ("The groups' weights are scaled to add up to", totals.sum()),
        "weakest_weight": ("The weakest group counts again, times", judgement.weakest.mean()),
        "start": ("The score of an average row", scorer.base),
    }
    if np.isfinite(scorer.scale[0]):
        low, high, margin = scorer.scale
        constants |= {"bend_low": ("Scores bend below", low + margin), "bend_high": ("and above", high - margin)}
        constants["margin"] = "but never go further beyond than", margin
    constants |= {"min_groups": ("A band needs so many groups", max(rules.min_groups, 1))}
    constants |= {"min_measures": ("each with so many measures", rules.min_measures)}
    for name, line in constants.items():
        sheet.block(name, 2, [line])
    for at, names in enumerate(rules.any_of, 1):
        sheet.head(f"A band needs one of these groups (rule {at})", "1 if it serves")
        sheet.block(f"required_{at}", 2, ((name, int(name in names)) for name in scorer.parts))
    sheet.head("band", "starts at")
    sheet.block("cuts", 2, enumerate(audit.atlas.fitted_field.cuts.tolist(), 2))
    if judgement.vetoes:
        sheet.head("veto", "certain below", "possible below", "level", "keeps", "share of raters")
    for at, veto in enumerate(judgement.vetoes, 1):
        said = audit.atlas.tables[Tables.VETOES]["description"].iloc[at - 1]
        sheet.add(f"{at}: {said}", veto.low, veto.high, veto.level, veto.keep, veto.share)
        for column, name in enumerate(("low", "high", "level", "keep", "share"), 2):
            sheet.name(f"veto_{at}_{name}", column)


def _measure_lines(scorer: Scorer, *, is_noisy: bool) -> Iterator[tuple[str, str, Iterable[Any]]]:
    """The Measures sheet's lines, each with its name in formulas and its meaning."""
    measures, members, own = scorer.measures, group_members(scorer.measures)[1], scorer.judgement.weights.mean(axis=0)
    width, given = len(measures), weights(measures) * np.abs([m.direction for m in measures])
    own = np.where(members @ (np.abs(own) @ members) > 0, own, given)
    yield "label", "Name", [m.label for m in measures]
    yield "group", "Group", [m.group for m in measures]
    yield "direction", "1 if higher counts as better, -1 if lower", [m.direction or 1 for m in measures]
    yield "centre", "Mean", [m.coding.mean for m in measures]
    yield "deviation", "Standard deviation", [m.coding.scale for m in measures]
    yield "share_in_group", "Share of its group's weight", own / np.maximum(members @ (np.abs(own) @ members), 1e-300)
    scaled = "share_in_group*MMULT(TRANSPOSE(group_weight),member)*total_weight/SUM(group_weight)"
    yield "weight", "The score's rise for a z-score of 1", [Formula(scaled, width)]
    if is_noisy:
        yield "true_variance", "Variance of z-scores without sampling error", np.diag(scorer.gaussian.covariance)
    if isinstance(scorer.gaps, Fill):
        yield "fill_low", "Least suggested z-score", scorer.gaps.low
        yield "fill_high", "Greatest suggested z-score", scorer.gaps.high
    for at, veto in enumerate(scorer.judgement.vetoes, 1):
        yield f"veto_{at}_watches", f"1 if veto {at} looks at it", np.isin(np.arange(width), veto.columns) * 1


def _measures(audit: _Audit) -> None:
    scorer, width = audit.scorer, len(audit.scorer.measures)
    names, members = [m.name for m in scorer.measures], group_members(scorer.measures)[1]
    sheet = Sheet(audit.book, "Measures", [16, 40, 14], columns=2 + width, frozen="C2")
    sheet.head("in formulas", "meaning", *names)
    for name, meaning, values in _measure_lines(scorer, is_noisy=audit.is_noisy):
        sheet.block(name, 3, [(name, meaning, *values)], width)
    lines = (("member", f"1 if in {name}", *own) for name, own in zip(scorer.parts, members.T, strict=True))
    sheet.block("member", 3, lines, width)
    if scorer.judgement.weakest.any():
        mixes = ((scorer.parts[(own @ members).argmax()], own) for own in scorer.judgement.groups.T)
        sheet.block(
            "standing_mix", 3, (("standing_mix", f"Part in the standing of {name}", *own) for name, own in mixes), width
        )
    if isinstance(scorer.gaps, Fill):
        sheet = Sheet(audit.book, "Fill", [12, 30, 14], columns=2 + width, frozen="C2")
        sheet.head("in formulas", "what this measure says of:", *names)
        for name, matrix in (("gains", scorer.gaps.gains), ("damping", scorer.gaps.damping)):
            lines = ((name, of, *np.where(own == 0, np.nan, own)) for of, own in zip(names, matrix, strict=True))
            sheet.block(name, 3, lines, width)


def _steps(audit: _Audit) -> None:
    """From the reported values to those that are used."""
    rows, width, groups = audit.atlas.fitted_field.table.rows, len(audit.scorer.measures), len(audit.scorer.parts)
    given, z, trust, suggested = map(audit.of, ("Reported", "Standard", "Trust", "Suggested"))
    audit.rows("Reported", (own.tolist() for own in rows.values))
    raw, bound = f"({given}-centre)*direction/deviation", f"{CLIP:g}"
    if rows.noise is not None and audit.scorer.shrinks_first:
        bound += f"*(1+{audit.of('Noise')}/true_variance)"
    held = f"IF(ABS({raw})>{bound},SIGN({raw})*{bound},{raw})"
    audit.rows("Standard", [Formula(f"IF(ISNUMBER({given}),{held},0)", width)])
    share = "1"
    if rows.noise is not None:
        audit.rows("Noise", (np.where(own > 0, own, np.nan).tolist() for own in rows.noise))
        share = f"true_variance/(true_variance+{audit.of('Noise')})"
    audit.rows("Trust", [Formula(f"ISNUMBER({given})*{share}", width)])
    if isinstance(audit.scorer.gaps, Fill):
        audit.rows("Suggested", [Formula(f"MMULT({trust}*{z},gains+0)/(1+MMULT({trust},damping+0))", width)])
        held = f"IF({suggested}>fill_high,fill_high,IF({suggested}<fill_low,fill_low,{suggested}))"
        audit.rows("Used", [Formula(f"{trust}*{z}+(1-{trust})*{held}", width)])
        return
    means, present = audit.of("Groups", groups), f"MMULT(({trust}>0)*ABS(weight),TRANSPOSE(member))"
    overall = f"MMULT(IF(ISNUMBER({means}),{means},0),group_weight)/MAX(MMULT(ISNUMBER({means})*1,group_weight),1E-300)"
    each = Formula(f'IF({present}>0,MMULT({trust}*{z}*weight,TRANSPOSE(member))/{present},"")', groups)
    audit.rows("Groups", [each, Formula(overall, 1)], [*audit.scorer.parts, "weighted mean of these"])
    stand_in = f"MMULT(IF(ISNUMBER({means}),{means},Groups!{letter(3 + groups)}{{r}}),member)*SIGN(weight)"
    audit.rows("Used", [Formula(f"IF({trust}>0,{trust}*{z},{stand_in})", width)])


def _sums(audit: _Audit, first: int) -> tuple[list[str], list[Formula], str]:
    """The headings and formulas of the score's parts, from the column `first` on; and the cell of their total."""
    scorer, (used, trust) = audit.scorer, map(audit.of, ("Used", "Trust"))
    heads = ["start", *(f"added by {name}" for name in scorer.parts)]
    added, means = f"MMULT({used}*weight,TRANSPOSE(member))", audit.of("Groups", len(scorer.parts))
    if not isinstance(scorer.gaps, Fill):
        counted = f"MAX(MMULT(ISNUMBER({means})*1,group_weight),1E-300)"
        added = f"IF(ISNUMBER({means}),{means},0)*TRANSPOSE(group_weight)*total_weight/{counted}"
    formulas = [Formula("start"), Formula(added, len(scorer.parts))]

    def column(head: str, text: str, width: int = 0) -> str:
        heads.append(head)
        formulas.append(Formula(text, width))
        return f"{letter(first + len(heads) - 1)}{{r}}"

    if scorer.judgement.weakest.any():
        column("added by the weakest group", f"weakest_weight*MIN(MMULT({used},TRANSPOSE(standing_mix)))", 1)
    total, losses = column("sum", f"SUM({letter(first)}{{r}}:{letter(first + len(heads) - 1)}{{r}})"), []
    for at, veto in enumerate(scorer.judgement.vetoes, 1):
        name, seen = f"veto_{at}_", f"{trust}*veto_{at}_watches"
        standing = column(
            f"standing on veto {at}",
            f'IF(SUM({seen})>0,{"AVERAGE" if veto.is_mean else "MIN"}(IF({seen}>0,{used},"")),"")',
            1,
        )
        chance = f"{name}share*MEDIAN(0,1,({name}high-{standing})/({name}high-{name}low))"
        losses.append(
            column(
                f"lost to veto {at}", f"IF(ISNUMBER({standing}),{chance}*MAX(0,(1-{name}keep)*{total}-{name}level),0)"
            )
        )
    if losses:
        total = column("after vetoes", "-".join([total, *losses]))
    return heads, formulas, total


def _scores(audit: _Audit) -> list[str]:
    """Gives the sheet's headings."""
    scores, rules, trust = audit.atlas.scores[: len(audit.names)], audit.atlas.rules, audit.of("Trust")
    kept = [
        name
        for name in ("score", "band", "band_probability", "rank", "rank_low", "rank_high", "peer_rank", "peer_band")
        if name in scores
    ]
    published = scores[kept].astype(object).where(scores[kept].notna(), None).to_numpy().tolist()
    heads, sums, total = _sums(audit, 7 + len(kept))
    if np.isfinite(audit.scorer.scale[0]):
        inner = f"MEDIAN(bend_low,bend_high,{total})"
        total = f"{inner}+({total}-{inner})/(1+ABS({total}-{inner})/margin)"
    counted = f"(MMULT(({trust}>0)*1,TRANSPOSE(member))>=min_measures)*1"
    needs = [
        f"SUM({counted})>=min_groups",
        *(f"SUM(MMULT({counted},required_{at}))>0" for at in range(1, len(rules.any_of) + 1)),
    ]
    own = [
        Formula(f'IF(SUMPRODUCT(({trust}>0)*(weight<>0))>0,{total},"")'),
        Formula(
            f'IF(AND(ISNUMBER(C{{r}}),E{{r}}="yes",F{{r}}=""),1+SUMPRODUCT((ROUND(C{{r}},9)>=cuts)*1),"{NOT_RATED}")'
        ),
        Formula(f'IF(AND({",".join(needs)}),"yes","no")', 1),
    ]
    doubts = [reason if reason in (Unrated.SPARSE, Unrated.GUESS) else None for reason in scores["not_rated_because"]]
    heads = [
        "score",
        "band",
        "meets the reporting rules",
        "too much doubt",
        *(f"published {name}" for name in kept),
        *heads,
    ]
    audit.rows("Scores", ((*own, doubt, *line, *sums) for doubt, line in zip(doubts, published, strict=True)), heads)
    return heads


def _appeal(audit: _Audit, heads: Sequence[str]) -> None:
    sheet, last = Sheet(audit.book, "Appeal", [52, 22, 13], columns=10), len(audit.names) + 1

    def at(title: str, column: int) -> Formula:
        cell = f"INDEX({title}!{letter(column)}1:{letter(column)}{last},line)"
        return Formula(f'IF({cell}="","",{cell})')

    sheet.block("appellant", 2, [("Type an id here, with ' before any leading zero", audit.names[0][0])])
    sheet.block(
        "line", 2, [("Its line on every sheet", Formula(f'1+MATCH(TRUE,EXACT(Scores!A2:A{last},appellant&""),0)', 1))]
    )
    for column, head in enumerate(["name", *heads], 2):
        sheet.add(head, at("Scores", column))
    sheet.add(
        "rank, as recalculated",
        Formula(f'IF(B4="","",1+SUM(IF(ISNUMBER(Scores!C2:C{last}),(Scores!C2:C{last}>B4+1E-9)*1,0)))', 1),
    )
    sheet.add("short of the next band by", Formula('IF(B4="","",IF(B4>=MAX(cuts),"",MIN(IF(cuts>B4,cuts,""))-B4))', 1))
    ends = sheet.lines + 2, sheet.lines + 1 + len(audit.scorer.measures)
    groups, trusts, own, passed = (f"{column}${ends[0]}:{column}${ends[1]}" for column in "BFHJ")
    further, adds = [], [Formula("G{r}*H{r}")]
    if not isinstance(audit.scorer.gaps, Fill):
        of_group = f"EXACT({groups},B{{r}})*ABS({own})"
        further = ["weight with that of its group's gaps"]
        adds = [
            Formula(f"G{{r}}*J{{r}}*total_weight/MAX(SUMPRODUCT(ABS({passed})),1E-300)"),
            Formula(f"(F{{r}}>0)*H{{r}}*SUMPRODUCT({of_group})/MAX(SUMPRODUCT({of_group}*({trusts}>0)),1E-300)"),
        ]
    sheet.head("measure", "group", "reported", "mean of all", "z-score", "trust", "used", "weight", "adds", *further)
    for place, measure in enumerate(audit.scorer.measures, 1):
        given, *steps = (at(title, place + 2) for title in ("Reported", "Standard", "Trust", "Used"))
        centre, weight = (Formula(f"INDEX({name},1,{place})") for name in ("centre", "weight"))
        sheet.add(measure.label, measure.group, given, centre, *steps, weight, *adds)


def _guide(audit: _Audit) -> None:
    prepared, sheet = audit.atlas.deck.prepared, Sheet(audit.book, "Read me", [14, 150])
    counts = {"held": len(audit.names), "rows": len(prepared.rows.ids), "nouns": plural(prepared.layout.noun)}
    text = render_text("audit_guide.txt", scorer=audit.scorer, is_noisy=audit.is_noisy, clip=CLIP, **counts)
    for line in text.split("\n"):
        sheet.add(*line.split("|", 1))


def write_audit(atlas: Atlas, path: Path) -> None:
    audit = _Audit(atlas, Workbook(write_only=True))
    _guide(audit)
    _appeal(audit, _scores(audit))
    _weights(audit)
    _measures(audit)
    _steps(audit)
    audit.book.calculation.fullCalcOnLoad = True
    audit.book.save(path)
