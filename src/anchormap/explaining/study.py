"""What a stage of explain gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS
from anchormap.evaluation.judge import Judge
from anchormap.explaining.anchors.views import OutcomeView
from anchormap.explaining.cohort import Cohort
from anchormap.messages import Notice
from anchormap.models.resampling import Resampled


@dataclass(frozen=True)
class Found:
    """Tables, warnings, and entries of the summary."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    summary: dict[str, Any] = field(default_factory=dict)

    def __or__(self, other: "Found") -> "Found":
        return Found(self.tables | other.tables, [*self.notices, *other.notices], self.summary | other.summary)

    @property
    def is_withheld(self) -> bool:
        return any(notice.urgency == WITHHOLDS for notice in self.notices)


@dataclass(frozen=True)
class Study:
    """What the later stages start from: the cohort, its models, the test rows' `judge` and the view rows' outcomes."""

    cohort: Cohort
    fitted: Resampled
    judge: Judge
    view: OutcomeView
    seed: int
