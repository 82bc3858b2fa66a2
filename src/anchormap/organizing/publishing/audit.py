"""`audit.xlsx`: live formulas from each reported value to its score and band. Those of the linear score are here."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from openpyxl import Workbook
from openpyxl.utils import get_column_letter as letter

from anchormap.catalogue.tables import Tables
from anchormap.files.sheets import Formula, Sheet
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.publishing.audit_declared import DeclaredAudit
from anchormap.organizing.publishing.audit_frame import Audit, MeasureLine, fill_book
from anchormap.organizing.scoring.declared import DeclaredIndex
from anchormap.organizing.scoring.measures import CLIP, group_members, weights
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.table import Fill

MOST_CELLS, OF_LARGER = 1_000_000, 100_000
"""A table of more cells than a spreadsheet can recalculate gets a workbook with its first rows."""


def audited_rows(atlas: Atlas) -> int:
    values = atlas.deck.prepared.rows.values
    return len(values) if values.size <= MOST_CELLS else max(OF_LARGER // values.shape[1], 10)


def _measure_lines(scorer: Scorer, *, is_noisy: bool) -> Iterator[MeasureLine]:
    measures, members, own = scorer.measures, group_members(scorer.measures)[1], scorer.judgement.weights.mean(axis=0)
    width, given = len(measures), weights(measures) * np.abs([m.direction for m in measures])
    own = np.where(members @ (np.abs(own) @ members) > 0, own, given)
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


@dataclass(frozen=True)
class LinearAudit(Audit):
    scorer: Scorer

    @property
    def is_noisy(self) -> bool:
        return self.atlas.deck.prepared.rows.noise is not None

    def weights(self, sheet: Sheet) -> None:
        scorer, judgement = self.scorer, self.scorer.judgement
        totals = np.abs(judgement.weights.mean(axis=0)) @ group_members(scorer.measures)[1]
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
        for name, line in constants.items():
            sheet.block(name, 2, [line])
        if judgement.vetoes:
            sheet.head("veto", "certain below", "possible below", "level", "keeps", "share of raters")
        for at, veto in enumerate(judgement.vetoes, 1):
            said = self.atlas.tables[Tables.VETOES]["description"].iloc[at - 1]
            sheet.add(f"{at}: {said}", veto.low, veto.high, veto.level, veto.keep, veto.share)
            for column, name in enumerate(("low", "high", "level", "keep", "share"), 2):
                sheet.name(f"veto_{at}_{name}", column)

    def constants(self, sheet: Sheet) -> None:
        scorer, width, members = self.scorer, len(self.measures), group_members(self.measures)[1]
        self.lines(sheet, _measure_lines(scorer, is_noisy=self.is_noisy))
        if scorer.judgement.weakest.any():
            mixes = ((scorer.parts[(own @ members).argmax()], own) for own in scorer.judgement.groups.T)
            sheet.block(
                "standing_mix",
                3,
                (("standing_mix", f"Part in the standing of {name}", *own) for name, own in mixes),
                width,
            )

    def steps(self) -> None:
        rows, width, groups = self.atlas.fitted_field.table.rows, len(self.scorer.measures), len(self.scorer.parts)
        given, z, trust, suggested = map(self.of, (self.source, "Standard", "Trust", "Suggested"))
        raw, bound = f"({given}-centre)*direction/deviation", f"{CLIP:g}"
        if rows.noise is not None and self.scorer.shrinks_first:
            bound += f"*(1+{self.of('Noise')}/true_variance)"
        held = f"IF(ABS({raw})>{bound},SIGN({raw})*{bound},{raw})"
        self.rows("Standard", [Formula(f"IF(ISNUMBER({given}),{held},0)", width)])
        share = "1"
        if rows.noise is not None:
            self.rows("Noise", (np.where(own > 0, own, np.nan).tolist() for own in rows.noise))
            share = f"true_variance/(true_variance+{self.of('Noise')})"
        self.rows("Trust", [Formula(f"ISNUMBER({given})*{share}", width)])
        if isinstance(self.scorer.gaps, Fill):
            names = [measure.name for measure in self.measures]
            sheet = Sheet(self.book, "Fill", [12, 30, 14], columns=2 + width, frozen="C2")
            sheet.head("in formulas", "what this measure says of:", *names)
            for name, matrix in (("gains", self.scorer.gaps.gains), ("damping", self.scorer.gaps.damping)):
                lines = ((name, of, *np.where(own == 0, np.nan, own)) for of, own in zip(names, matrix, strict=True))
                sheet.block(name, 3, lines, width)
            self.rows("Suggested", [Formula(f"MMULT({trust}*{z},gains+0)/(1+MMULT({trust},damping+0))", width)])
            held = f"IF({suggested}>fill_high,fill_high,IF({suggested}<fill_low,fill_low,{suggested}))"
            self.rows("Used", [Formula(f"{trust}*{z}+(1-{trust})*{held}", width)])
            return
        means, present = self.of("Groups", groups), f"MMULT(({trust}>0)*ABS(weight),TRANSPOSE(member))"
        overall = (
            f"MMULT(IF(ISNUMBER({means}),{means},0),group_weight)/MAX(MMULT(ISNUMBER({means})*1,group_weight),1E-300)"
        )
        each = Formula(f'IF({present}>0,MMULT({trust}*{z}*weight,TRANSPOSE(member))/{present},"")', groups)
        self.rows("Groups", [each, Formula(overall, 1)], [*self.scorer.parts, "weighted mean of these"])
        stand_in = f"MMULT(IF(ISNUMBER({means}),{means},Groups!{letter(3 + groups)}{{r}}),member)*SIGN(weight)"
        self.rows("Used", [Formula(f"IF({trust}>0,{trust}*{z},{stand_in})", width)])

    def score(self, first: int) -> tuple[list[str], list[Formula], str]:
        scorer, (used, trust) = self.scorer, map(self.of, ("Used", "Trust"))
        heads = ["start", *(f"added by {name}" for name in scorer.parts)]
        added, means = f"MMULT({used}*weight,TRANSPOSE(member))", self.of("Groups", len(scorer.parts))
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
                    f"lost to veto {at}",
                    f"IF(ISNUMBER({standing}),{chance}*MAX(0,(1-{name}keep)*{total}-{name}level),0)",
                )
            )
        if losses:
            total = column("after vetoes", "-".join([total, *losses]))
        if np.isfinite(self.scorer.scale[0]):
            inner = f"MEDIAN(bend_low,bend_high,{total})"
            total = f"{inner}+({total}-{inner})/(1+ABS({total}-{inner})/margin)"
        return heads, formulas, f'IF(SUMPRODUCT(({trust}>0)*(weight<>0))>0,{total},"")'

    def appeal(self, sheet: Sheet) -> None:
        ends = sheet.lines + 2, sheet.lines + 1 + len(self.scorer.measures)
        groups, trusts, own, passed = (f"{column}${ends[0]}:{column}${ends[1]}" for column in "BFHJ")
        further, adds = [], [Formula("G{r}*H{r}")]
        if not isinstance(self.scorer.gaps, Fill):
            of_group = f"EXACT({groups},B{{r}})*ABS({own})"
            further = ["weight with that of its group's gaps"]
            adds = [
                Formula(f"G{{r}}*J{{r}}*total_weight/MAX(SUMPRODUCT(ABS({passed})),1E-300)"),
                Formula(f"(F{{r}}>0)*H{{r}}*SUMPRODUCT({of_group})/MAX(SUMPRODUCT({of_group}*({trusts}>0)),1E-300)"),
            ]
        mean = "mean of all" if self.source == "Reported" else "mean of all, transformed"
        sheet.head("measure", "group", "reported", mean, "z-score", "trust", "used", "weight", "adds", *further)
        for place, measure in enumerate(self.scorer.measures, 1):
            given, *steps = (self.appellants(title, place + 2) for title in ("Reported", "Standard", "Trust", "Used"))
            centre, weight = (Formula(f"INDEX({name},1,{place})") for name in ("centre", "weight"))
            sheet.add(measure.label, measure.group, given, centre, *steps, weight, *adds)


def write_audit(atlas: Atlas, path: Path) -> None:
    """Any other method says why it has `no_workbook`."""
    book, method, held = Workbook(write_only=True), atlas.fitted, audited_rows(atlas)
    if isinstance(method, DeclaredIndex):
        fill_book(DeclaredAudit(atlas, book, held, method), "declared")
    else:
        assert isinstance(method, Scorer)
        fill_book(LinearAudit(atlas, book, held, method), "linear")
    book.calculation.fullCalcOnLoad = True
    book.save(path)
