"""The result of `explain`."""

from dataclasses import dataclass

import pandas as pd

from anchormap.anchors.samples import Samples
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table
from anchormap.settings import Source
from anchormap.tables.drift import judge_units
from anchormap.workflows.explaining.fitted import FittedAnchors
from anchormap.workflows.explaining.settings import NewRows
from anchormap.workflows.explaining.summary import ExplainSummary
from anchormap.workflows.result import Result, warn


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """What a net has learned about a cohort."""

    summary: ExplainSummary
    samples: dict[str, Samples]
    fitted: FittedAnchors

    @property
    def anchors(self) -> pd.DataFrame:
        """A line for each anchor, from the shortest survival to the longest."""
        return self.tables[Tables.ANCHORS]

    @property
    def features(self) -> pd.DataFrame:
        """A line for each anchor and feature, the strongest first."""
        return self.tables[Tables.FEATURES]

    @property
    def clusters(self) -> pd.DataFrame:
        """A line for each number of clusters that was tried."""
        return self.tables[Tables.CLUSTERS]

    @property
    def rows(self) -> pd.DataFrame:
        """Each row's split, and its projection on each anchor."""
        return self.tables[Tables.ROWS]

    def apply(
        self,
        table: Source,
        *,
        embedding: Source = None,
        images: Source = None,
        sheet: str | None = None,
        encoding: str | None = None,
        missing: object = (),
        same_units: bool = False,
    ) -> pd.DataFrame:
        """Place new rows along the anchors, with the columns of `rows`.

        Args:
            table: A frame or a file, with the first table's columns in any order.
            embedding: For a model that you brought: the new rows' embedding, in any form that
                `from_arrays` takes. By default, the same columns as in the first table.
            images: For nets that learned from an array of images: those of the new rows.
            sheet: The sheet to read, if `table` is a workbook.
            encoding: That of a text file, such as `windows-1251`.
            missing: Codes for a gap, beside those that the first table had.
            same_units: Place rows far from the fitted ones: their units and codes are the same.
        """
        given = NewRows(embedding=embedding, images=images, sheet=sheet, encoding=encoding, missing=missing)
        read = read_table(table, given)
        drift = judge_units(read, self.fitted.models[-1].codings, same_units=same_units)
        placed, notices = self.fitted.place(read, given)
        warn([*drift, *notices])
        return placed
