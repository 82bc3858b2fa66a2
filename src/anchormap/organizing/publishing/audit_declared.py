"""A declared index in the audit workbook: each value on its scale, and the means from the groups up."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
from openpyxl.utils import get_column_letter as letter

from anchormap.files.sheets import Formula, Sheet
from anchormap.organizing.publishing.audit_frame import Audit
from anchormap.organizing.scoring.declared import DeclaredIndex
from anchormap.organizing.scoring.hierarchy import Group
from anchormap.organizing.scoring.measures import CLIP


def _mean(values: str, weights: str, *, is_geometric: bool = False) -> str:
    """The weighted mean of the cells that hold a number."""
    counted = f"ISNUMBER({values})*{weights}"
    mean = f"SUM(IF(ISNUMBER({values}),{values},0)*{weights})/SUM({counted})"
    if is_geometric:
        mean = f"PRODUCT(IF({counted}>0,{values}^({weights}/SUM({counted})),1))"
    return f'IF(SUM({counted})>0,{mean},"")'


@dataclass(frozen=True)
class DeclaredAudit(Audit):
    index: DeclaredIndex

    @cached_property
    def parents(self) -> list[Group]:
        return [group for group in self.index.root.walk() if group.children]

    def _shares(self, parent: Group) -> list[float]:
        own = np.array([self.index.weights[child.columns].sum() for child in parent.children])
        return list(own / (own.sum() or 1))

    def weights(self, sheet: Sheet) -> None:
        for at, parent in enumerate(self.parents):
            sheet.head(f"group within {parent.name}" if parent.name else "group", "weight", "as a share")
            share = Formula(f"B{{r}}/MAX(SUM(weights_{at}),1E-300)")
            lines = zip(parent.children, self._shares(parent), strict=True)
            sheet.block(f"weights_{at}", 2, ((child.name, own, share) for child, own in lines))

    def constants(self, sheet: Sheet) -> None:
        index, shares = self.index, np.zeros(len(self.measures))
        for columns in (group.columns for group in index.root.walk() if not group.children):
            # A group without weight keeps the dictionary's shares, for whoever gives it some.
            own = index.weights[columns]
            own = (
                own
                if own.any()
                else np.array([self.measures[at].weight * abs(self.measures[at].direction) for at in columns])
            )
            shares[columns] = own / (own.sum() or 1)
        self.lines(sheet, [("share_in_group", "Share of its group's weight", shares)])
        for name, level, ends in (("at_zero", 0, index.zero), ("at_one", 1, index.one)) * (index.scale != "rank"):
            values = [np.exp(end) if m.transform else end for m, end in zip(self.measures, ends, strict=True)]
            self.lines(sheet, [(name, f"The value that counts as {level}", values)])

    def _scaled(self) -> Formula:
        given, ends = self.of(self.source), ["at_zero", "at_one"]
        zero, one = ends if self.source == "Reported" else (f"IF(is_log=1,LN({end}),{end})" for end in ends)
        scaled = f"({given}-{zero})/({one}-{zero})"
        if bounds := {"range": (0, 1), "z": (-CLIP, CLIP)}.get(self.index.scale):
            scaled = "IF({0}<{1:g},{1:g},IF({0}>{2:g},{2:g},{0}))".format(scaled, *bounds)
        return Formula(f'IF(ISNUMBER({given}),{scaled},"")', len(self.measures))

    def _ranks(self) -> Iterator[Formula]:
        """MATCH halves a sorted column, where counting would read all of it for every row."""
        for at, (measure, ordered) in enumerate(zip(self.measures, self.index.ordered, strict=True)):
            given, column = f"{self.source}!{letter(at + 3)}{{r}}", letter(at + 3)
            value, fitted = f"{measure.direction or 1}*{given}", f"Ordered!{column}$2:{column}${len(ordered) + 1}"
            # A cell keeps 15 digits, so values that agree to 13 are ties.
            below, upto = (f"IFERROR(MATCH({value}{sign}(ABS({given})*1E-13+1E-300),{fitted},1),0)" for sign in "-+")
            yield Formula(f'IF(ISNUMBER({given}),MEDIAN(0,1,({below}+{upto}-1)/2/{max(len(ordered) - 1, 1)}),"")')

    def steps(self) -> None:
        if self.index.scale != "rank":
            self.rows("Normalised", [self._scaled()])
            return
        self.rows("Normalised", list(self._ranks()))
        sheet = Sheet(self.book, "Ordered", [12, 4, 14], columns=2 + len(self.measures), frozen="C2")
        sheet.head("place", "", *(measure.name for measure in self.measures))
        for place, line in enumerate(zip_longest(*self.index.ordered), 1):
            sheet.add(place, None, *line)

    def score(self, first: int) -> tuple[list[str], list[Formula], str]:
        """Siblings stand side by side, so that their parent's mean is over one range."""
        groups = [child for parent in self.parents for child in parent.children]
        cells = {group.name: f"{letter(at)}{{r}}" for at, group in enumerate(groups, first)}
        places = {parent.name: at for at, parent in enumerate(self.parents)}

        def mean(group: Group) -> str:
            if not group.children:
                return _mean(
                    self.of("Normalised"), f"share_in_group*INDEX(member,{self.groups.index(group.name) + 1},0)"
                )
            children = f"{cells[group.children[0].name]}:{cells[group.children[-1].name]}"
            is_geometric = group is self.index.root and self.index.mean == "geometric"
            return _mean(children, f"TRANSPOSE(weights_{places[group.name]})", is_geometric=is_geometric)

        heads = [*(f"sub-index of {group.name}" for group in groups), f"{self.index.mean} mean"]
        formulas = [Formula(mean(group), 1) for group in (*groups, self.index.root)]
        return heads, formulas, f"{letter(first + len(groups))}{{r}}"

    def appeal(self, sheet: Sheet) -> None:
        ends = {"at_zero": "counts as 0", "at_one": "counts as 1"} if self.index.scale != "rank" else {}
        constants = ends | {"share_in_group": "share in its group"}
        sheet.head("measure", "group", "reported", "normalised", *constants.values())
        for place, measure in enumerate(self.measures, 1):
            steps = (self.appellants(title, place + 2) for title in ("Reported", "Normalised"))
            sheet.add(
                measure.label, measure.group, *steps, *(Formula(f"INDEX({name},1,{place})") for name in constants)
            )
