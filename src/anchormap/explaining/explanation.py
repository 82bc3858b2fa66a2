"""The result of `explain`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.explaining.explained import Explained
from anchormap.explaining.reuse.applying import place_whole
from anchormap.explaining.reuse.updating import update
from anchormap.explaining.reuse.validation import Validation, validate
from anchormap.explaining.reuse.why import explain_rows
from anchormap.explaining.settings import ApplySettings, NewRows, ValidateSettings, WhySettings
from anchormap.files.reader import read_table
from anchormap.messages import InputError, say
from anchormap.models.model import Request
from anchormap.models.predictions import require_times
from anchormap.models.ready import as_numbers
from anchormap.options import with_options
from anchormap.results import Sheets, warn
from anchormap.settings import Source
from anchormap.tables.rereading import judge_units


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Explained):
    """What a net has learned about a cohort."""

    @with_options(NewRows)
    def apply(self, table: Source, **options: Any) -> pd.DataFrame:
        """Place new rows along the anchors, with the columns of `rows`, then `log_risk`, each `risk_T`, and `notes`.

        `table` is a frame or a file, with the first table's columns in any order. By default, the horizons are this
        result's. With a history, a patient has a line for each landmark that they have reached.
        """
        given = replace(given := NewRows(**options), horizon=self.horizons(given.horizon))
        say(self.model_sentence(given))
        placed, notices = place_whole(self, read_table(table, given), table, given)
        warn([*self.cautions(given), *notices])
        return placed

    def predict_survival(self, table: Source, *, times: ArrayLike | None = None, **options: Any) -> pd.DataFrame:
        """Each row's chance of being free of the event, with a line for each id and a column for each time.

        By default the times are all those at which a curve steps. The options are those of `apply`. With several
        landmarks, the lines are by id and landmark.
        """
        given = ApplySettings(**options)
        read = (later := self.fitted.input.later(read_table(table, given), given, self.summary["settings"])).table
        drift = [*later.notices, *judge_units(read, self.fitted.given_codings, same_units=given.same_units)]
        self.fitted.require_model(given)
        patients = self.fitted.read(Request(read, source=table), given)
        if (curves := self.fitted.model(given).predict(patients).curves) is None or not self.horizons():
            raise InputError(
                f"This result predicts no real risks over time. {self.fitted.reader.way_to_predictions}".strip()
            )
        at = curves.times if times is None else as_numbers(times, "`times`").ravel()
        self.horizons([] if times is None else at[~(at <= self.origin)])
        require_times(curves, list(at))
        warn([*self.cautions(given), *drift, *patients.notices])
        return later.indexed(
            pd.DataFrame(curves.survival(np.arange(len(read)), at), pd.Index(self.fitted.ids(read), name="id"), at)
        )

    def validate(self, table: Source, **options: Any) -> Validation:
        """Judge this result on another cohort, with no training. The options are the flags of `anchormap validate`,
        and `model` as for `apply`. With `update=True` the result is also the recalibrated model."""
        validation, trial = validate(self, table, settings := ValidateSettings(**options))
        if not settings.update:
            return validation
        page, model = update(self, trial, validation, settings)
        assert isinstance(model, Explanation)
        return UpdatedModel(page.findings, page.warnings, page.summary, page.tables, model)

    def why(self, table: Source = None, *, row: object = (), **options: Any) -> Sheets:
        """What raises and lowers the risk of each `row`, by its id. Without a table they are fitted rows.

        `set={"age": 70}` adds a what-if. The other options are those of `apply`.
        """
        return explain_rows(self, table, WhySettings(row=row, **options))


@dataclass(frozen=True, repr=False, eq=False)
class UpdatedModel(Validation):
    """A validation with an update. It answers for the recalibrated `model`, with the arguments of `Explanation`."""

    model: Explanation

    def apply(self, table: Source, **options: Any) -> pd.DataFrame:
        """New rows' projections and updated risks."""
        return self.model.apply(table, **options)

    def predict_survival(self, table: Source, **options: Any) -> pd.DataFrame:
        """Their updated curves."""
        return self.model.predict_survival(table, **options)

    def validate(self, table: Source, **options: Any) -> Validation:
        """Judge the updated model on a further cohort."""
        return self.model.validate(table, **options)

    def why(self, table: Source = None, **options: Any) -> Sheets:
        """What raises and lowers the updated risk of some rows of a table."""
        return self.model.why(table, **options)
