"""The one way in which every model is asked. A new kind needs its `codings` and `predict`, and no more."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix
from anchormap.files.table import Table
from anchormap.models.description import Description
from anchormap.models.outputs import Outputs
from anchormap.models.patients import Patients, Request
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.tables.changes import changed_table
from anchormap.tables.encoding import Coding, encode, encoding_notices
from anchormap.tables.rereading import reread_column, reread_columns

MOST_PLAYERS = 300
# Nets that give less of a model's variance than this don't speak for it.
LEAST_FIDELITY = 0.9


class Model:
    """Something that was fitted.

    Attributes:
        codings: The features that it reads.
        takes: What else may be given with a table, by the option's name.
        is_incidence: Whether its risks allow for other causes.
        is_order: Whether its log risk only orders the rows, so that no slope or hazard ratio follows from it.
        fidelity: How much of it the nets that lend it an embedding give, if any do.
        search: Every net that was tried, until it is saved.
        stand_in_frame: The made-up rows as it takes them, if it takes a frame.
        way_to_predictions: What a user must give, if it can't predict by itself.
    """

    codings: tuple[Coding, ...]
    takes: ClassVar[frozenset[str]] = frozenset()
    is_incidence: ClassVar[bool] = True
    is_order: bool = False
    fidelity: float | None = None
    search: pd.DataFrame | None = None
    stand_in_frame: pd.DataFrame | None = None
    way_to_predictions: str = ""

    @property
    def can_say_why(self) -> bool:
        """Whether `why` works with the saved folder alone."""
        is_faithful = self.fidelity is None or self.fidelity >= LEAST_FIDELITY
        return is_faithful and "embedding" not in self.takes and self.stand_in_frame is None

    def predict(self, patients: Patients) -> Predictions:
        raise NotImplementedError

    def bounds(self) -> dict[str, tuple[float, float]]:
        """For each number that it damps: the ends beyond which a value counts no further."""
        return {}

    def outputs(self, patients: Patients) -> Outputs:
        """Its predictions with its embedding, which has no width if it has none."""
        return with_predictions(Outputs(np.empty((patients.size, 0))), self.predict(patients))

    def read(self, request: Request) -> Patients:
        """What it needs of a later table."""
        columns, notices = reread_columns(request.table, self.codings, request.known_columns)
        notices += encoding_notices(self.codings, columns)
        by_name = {coding.name: column for coding, column in zip(self.codings, columns, strict=True)}
        return Patients(len(request.table), by_name, notices=tuple(notices))

    def players(self, patients: Patients) -> list[str]:
        """The features among which a prediction is shared out. Any others play as one."""
        return [coding.name for coding in self.codings]

    def traits(self, patients: Patients) -> Matrix:
        """That in whose mean a few rows must match a cohort, to stand for it: the level and spread of each input, and
        of the log risk."""
        risk = np.asarray(log_risk_of(self.predict(patients), np.arange(patients.size)))
        points = np.column_stack([patients.matrix(self.codings, encode)[:, :MOST_PLAYERS], risk])
        return np.column_stack([points, np.abs(points - points.mean(axis=0)), np.tanh(points - points.mean(axis=0))])

    def contributions(self, patients: Patients) -> Matrix | None:
        """What each feature adds to each row's log risk, if that is a sum."""
        return None

    def is_exact(self, patients: Patients) -> bool:
        """Whether its answers for altered rows are its own, and no imitation's. If it has none, they are refused."""
        return True

    def altered(self, patients: Patients, table: Table, changes: Mapping[str, str]) -> tuple[Patients, Table]:
        """The rows and their table, with some values changed."""
        table = changed_table(table, changes, self.codings)
        columns = (replace(reread_column(table, coding), name=coding.name) for coding in self.codings)
        return patients.with_columns(columns), table

    def description(self) -> Description:
        """What a page needs to work out its risks. It is empty if a page can't."""
        return []

    def with_stand_ins(self, rows: Indices, group: Indices) -> "Model":
        """With made-up rows in place of any fitted ones that it needs."""
        return self


def with_predictions(outputs: Outputs, found: Predictions) -> Outputs:
    return replace(outputs, log_risk=found.log_risk, curves=found.curves, probabilities=found.probabilities)


class Mean(Model):
    """The mean of the models that one recipe gave on several folds."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self.codings = models, models[0].codings

    def predict(self, patients: Patients) -> Predictions:
        return pool_predictions([model.predict(patients) for model in self.models], None)

    def players(self, patients: Patients) -> list[str]:
        return self.models[0].players(patients)

    def traits(self, patients: Patients) -> Matrix:
        return self.models[0].traits(patients)

    def description(self) -> Description:
        return [causes for model in self.models for causes in model.description()]


def mean_of(models: Sequence[Model]) -> Model:
    return models[0] if len(models) == 1 else Mean(models)
