"""The result of `explain`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from anchormap.messages import Notice
from anchormap.tables.reader import Source, read_table
from anchormap.workflows.placing import Placer
from anchormap.workflows.results import notebook_html, warn
from anchormap.workflows.samples import Samples


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What a net has learned about a cohort.

    Attributes:
        findings: The main results, in plain sentences.
        warnings: Each has a `code` and a `message`. The most serious come first.
        summary: What `summary.json` holds: settings, versions, row counts and concordance.
        tables: Every table of the `tables/` folder, by name.
    """

    findings: tuple[str, ...]
    warnings: tuple[Notice, ...]
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    _samples: dict[str, Samples]
    _placer: Placer

    @property
    def anchors(self) -> pd.DataFrame:
        """A line for each anchor, from the shortest survival to the longest."""
        return self.tables["anchors"]

    @property
    def features(self) -> pd.DataFrame:
        """A line for each anchor and feature, the strongest first."""
        return self.tables["features"]

    @property
    def clusters(self) -> pd.DataFrame:
        """A line for each number of clusters that was tried."""
        return self.tables["clusters"]

    @property
    def rows(self) -> pd.DataFrame:
        """Each row's split, and its projection on each anchor."""
        return self.tables["rows"]

    def apply(
        self, table: Source, *, embedding: Any = None, images: Any = None, sheet: str | None = None
    ) -> pd.DataFrame:
        """Place new rows along the anchors, with the columns of `rows`.

        Args:
            table: A frame or a file, with the first table's columns in any order.
            embedding: For a model that you brought: the new rows' embedding, in any form that
                `from_arrays` takes. By default, the same columns as in the first table.
            images: For nets that learned from an array of images: those of the new rows.
            sheet: The sheet to read, if `table` is a workbook.
        """
        placed, notices = self._placer.place(read_table(table, sheet=sheet), embedding=embedding, images=images)
        warn(notices)
        return placed

    def __repr__(self) -> str:
        return "\n".join(["Explanation", *self.findings])

    def _repr_html_(self) -> str:
        return notebook_html(self.findings, self.warnings, self.anchors)
