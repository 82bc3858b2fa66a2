"""What `explain` found and fitted, as its later questions see it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import model_name
from anchormap.explaining.fitted import FittedAnchors
from anchormap.explaining.images import Samples
from anchormap.explaining.reuse.wording import inherited_cautions
from anchormap.explaining.settings import NewRows
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import InputError, Notice
from anchormap.models.model import FORMULA, NO_MODEL
from anchormap.results import Result
from anchormap.survival.horizons import given_horizons


@dataclass(frozen=True, repr=False, eq=False)
class Explained(Result):
    summary: ExplainSummary
    fitted: FittedAnchors
    samples: dict[str, Samples] = field(default_factory=dict, metadata=PRIVATE_FIELD)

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
        if Tables.ROWS not in self.tables:
            raise InputError("This model was opened without its patients' rows, which are saved beside `model/`.")
        return self.tables[Tables.ROWS]

    @property
    def noun(self) -> str:
        """What its counts are of."""
        return noun_of(self.summary)

    @property
    def origin(self) -> float:
        """The time from which its curves start."""
        return (self.summary["design"]["origin"] or 0.0) if "design" in self.summary else 0.0

    @property
    def is_cause_specific(self) -> bool:
        """Whether its predicted curves imagine other causes away."""
        return "design" in self.summary and self.summary["design"]["cause_specific"]

    def horizons(self, given: object = ()) -> tuple[float, ...]:
        """The times at which risks are given: those `given`, once checked, or else this result's own."""
        if "design" in self.summary and not self.is_cause_specific:
            return given_horizons(given, self.origin, self.summary["follow_up"]) or tuple(self.summary["horizons"])
        if given_horizons(given, 0, np.inf):
            raise InputError("--horizon needs real risks, and this result has only classes or cause-specific curves.")
        return ()

    def model_name(self, given: NewRows) -> str:
        """The model that answers, as a sentence calls it."""
        updates = "".join(f" as updated on {each.table}" for each in self.fitted.updates[-1:])
        return model_name(self.fitted.chosen(given), self.summary) + updates

    def stated_concordance(self, given: NewRows) -> float | None:
        """That model's, in the first cohort."""
        if (chosen := self.fitted.chosen(given)) not in (self.fitted.use, NO_MODEL):
            return self.tables[Tables.MODELS].set_index("model")["concordance"].get(chosen)
        return self.summary["concordance"]["test"]

    def model_sentence(self, given: NewRows) -> str:
        return "Model: none." if self.fitted.chosen(given) == NO_MODEL else f"Model: {self.model_name(given)}."

    def bearing(self, given: NewRows) -> list[Notice]:
        """The warnings, less those that are about another model. An update has kept only its own."""
        use, chosen = self.fitted.use, self.fitted.chosen(given)
        idle = {Code.NO_SIGNAL, Code.UNFAITHFUL} if chosen == use == FORMULA else set()
        idle |= {Code.MISCALIBRATED} if chosen != use else set()
        return [notice for notice in self.warnings if self.fitted.updates or notice.code not in idle]

    def cautions(self, given: NewRows) -> list[Notice]:
        """The earlier warnings that bear on this model's risks."""
        return inherited_cautions(self.bearing(given)) + [
            each for each in self.warnings if each.code == Code.IDLE_UPDATE
        ]
