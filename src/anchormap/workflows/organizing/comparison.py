"""A later period against a saved one, by the same rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Indices
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, Notice
from anchormap.ratings.changes import measure_change, row_changes
from anchormap.ratings.flags import ChangeFlag
from anchormap.ratings.method import Method
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime
from anchormap.settings import Rereading, Source
from anchormap.tables.ids import locate_ids
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.reading import read_later
from anchormap.workflows.organizing.wording.comparison import change_findings, change_notices
from anchormap.workflows.result import Result, RunSummary, beside, run_summary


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


def change_table(scorer: Scorer, first: Rows, later: Rows, places: Indices) -> pd.DataFrame:
    """`places` has each later row's place among the first, or -1."""
    gone = np.delete(np.arange(len(first.ids)), places[places >= 0])
    old, new = np.r_[places, gone], np.r_[np.arange(len(places)), np.full(len(gone), -1)]
    describing = {name: np.r_[later.describing[name], values[gone]] for name, values in first.describing.items()}
    figures = dict(row_changes(scorer, first, later, old, new))
    return beside({"id": np.r_[later.ids, first.ids[gone]]}, describing, figures)


def compare(deck: Deck, method: Method, warnings: Sequence[Notice], source: Source, reading: Rereading) -> Comparison:
    """`warnings` are those of the saved scores."""
    runtime, scorer, first, before = Runtime(), method.linear, deck.prepared.rows, deck.summary["table"]
    with runtime.stage("read"):
        name, later, notices = read_later(deck.prepared.layout, source, reading, may_lack=True)
    if ((places := locate_ids(later.ids, first.ids, name, before)) < 0).all():
        raise InputError(
            f"No id of {name}, such as '{later.ids[0]}', is among the saved rows, which have '{first.ids[0]}'. "
            "`compare` needs the same rows in both periods; `apply` scores new ones."
        )
    with runtime.stage("compare"):
        changes, stayed = change_table(scorer, first, later, places), places >= 0
        lines = pd.DataFrame(
            measure_change(measure, first.values[places[stayed], at], later.values[stayed, at], len(scorer.measures))
            for at, measure in enumerate(scorer.measures)
        )
    verdicts, flags = changes["verdict"][changes["change"].notna()].value_counts(), changes["flag"].value_counts()
    rows = {"compared": int(verdicts.sum())}
    rows |= {each: int(verdicts.get(each, 0)) for each in ("better", "worse", "unclear")}
    rows |= {flag.value: int(flags.get(flag, 0)) for flag in ChangeFlag}
    summary: ComparisonSummary = {
        **run_summary("compare", reading.summary(), runtime),
        "table": name,
        "before": before,
        "rows": rows,
    }
    tables: dict[str, pd.DataFrame] = {Tables.CHANGES: changes, Tables.MEASURE_CHANGES: lines}
    notices += [notice for notice in warnings if notice.code == Code.NO_SIGNAL]
    return Comparison(change_findings(rows), (*change_notices(method, lines), *notices), summary, tables)
