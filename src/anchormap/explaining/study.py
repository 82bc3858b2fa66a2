"""What the stages of explain start from, and what each gives to the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS
from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim
from anchormap.explaining.anchors.views import OutcomeView
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.summary import Entries
from anchormap.messages import Notice
from anchormap.models.resampling import Resampled


def withholds(notices: Sequence[Notice]) -> bool:
    return any(notice.urgency == WITHHOLDS for notice in notices)


@dataclass(frozen=True)
class Study:
    """The cohort, its models, the test rows' `judge` and the view rows' outcomes. `claim` is the most that the models
    can be held to, and `notices` are from reading and fitting."""

    cohort: Cohort
    fitted: Resampled
    judge: Judge
    view: OutcomeView
    seed: int
    claim: Claim
    notices: Sequence[Notice]

    @property
    def is_withheld(self) -> bool:
        """Whether a fault of the data, such as a leak, undoes every finding."""
        return withholds(self.notices)


@dataclass(frozen=True)
class Found:
    """A stage's tables, warnings and entries of the summary. They go to the result, and never to another stage."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    summary: Entries = field(default_factory=Entries)

    def __or__(self, other: "Found") -> "Found":
        return Found(self.tables | other.tables, [*self.notices, *other.notices], self.summary | other.summary)
