"""What the stages of explain start from, and what each gives to the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS
from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim
from anchormap.explaining.anchors.views import OutcomeView, outcome_view
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.fitting import fit_heads, fit_own_model, train_nets
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.summary import Entries
from anchormap.messages import Notice
from anchormap.models.resampling import Resampled, Role
from anchormap.runtime import Runtime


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
    is_brought: bool

    @property
    def is_withheld(self) -> bool:
        """Whether a fault of the data, such as a leak, undoes every finding."""
        return withholds(self.notices)


@dataclass(frozen=True)
class Found:
    """A stage's tables, warnings and entries of the summary. No stage reads another's entries."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    summary: Entries = field(default_factory=Entries)

    def __or__(self, other: "Found") -> "Found":
        return Found(self.tables | other.tables, [*self.notices, *other.notices], self.summary | other.summary)


def fit_study(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> Study:
    fit = train_nets if settings.model is None else fit_heads if cohort.has_head else fit_own_model
    fitted, notices, claim = fit(cohort, settings, runtime)
    rows, is_ours = cohort.rows(Role.VIEW), fitted.model.is_incidence
    view = outcome_view(cohort.target, fitted.predictions, rows, cohort.horizons, cohort.time_unit, is_ours=is_ours)
    judge = Judge(
        cohort.target, cohort.tested, cohort.ids, fitted.fold, settings.seed, cohort.input.keys.get("landmark")
    )
    return Study(
        cohort, fitted, judge, view, settings.seed, claim, [*cohort.notices, *notices], settings.model is not None
    )
