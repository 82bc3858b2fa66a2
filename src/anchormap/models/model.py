"""The one way in which every model is asked: what it reads, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix
from anchormap.files.table import Table
from anchormap.messages import Notice
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.models.weights import Description
from anchormap.settings import Source
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode, encoding_notices
from anchormap.tables.printing import changed_table
from anchormap.tables.rereading import reread_column, reread_columns

NET, FORMULA, NO_MODEL = "net", "formula", "none"
"""The names of a result's models: the one that is explained, which may be the user's, and its simple rival."""


@dataclass(frozen=True)
class NetInputs:
    """A net's `inputs` for every row, the columns that belong to each feature, and the way to embed others."""

    inputs: Matrix
    features: dict[str, slice]
    embed: Callable[[Matrix], Matrix]


class Shuffler(NamedTuple):
    """A net's `groups` of inputs, and the `risk` of some rows when one group, or none, comes from as many donors. Its
    arguments are the rows, the group, the donors and the device."""

    groups: tuple[str, ...]
    risk: Callable[[Indices, str | None, Indices, str], Array]


class Bag(NamedTuple):
    """The `vectors` (tiles, width) of one `item`, such as a slide, and their `coordinates` (tiles, 2) if it has any.

    A `row` of the table may have several items.
    """

    row: int
    item: str
    vectors: Matrix
    coordinates: Matrix | None = None


@dataclass(frozen=True)
class Outputs(Predictions):
    """A model's answers, with a row for each row of the table, and whatever else it can be asked.

    `embed` takes outside examples, and `filters` gives some rows' first convolution as (rows, filters,
    height, width). `second` embeds some rows with other nets that were trained alike. `dimensions` names the
    embedding's columns, if they came with names. `digest` is that of a net's weights. Where a row's embedding is the
    mean of several vectors, each pass over `bags` reads those again, an item at a time.
    """

    embedding: Matrix
    embed: Callable[[object], Matrix] | None = None
    net_inputs: NetInputs | None = None
    filters: Callable[[Indices], Array] | None = None
    notices: tuple[Notice, ...] = ()
    second: Callable[[Indices], Matrix] | None = None
    dimensions: tuple[str, ...] = ()
    digest: str = ""
    shuffler: Shuffler | None = None
    bags: Iterable[Bag] | None = None


class Score(Enum):
    """`CLAIMED` is a log risk on the user's word alone."""

    LOG_HAZARD = auto()
    ORDER = auto()
    CLAIMED = auto()


class Answer(StrEnum):
    """What a column of the table may hold of a model's."""

    EMBEDDING = "the embedding"
    PREDICTION = "a prediction"


@runtime_checkable
class ModelAnswers(Protocol):
    """A model that the user brings, as the `from_` functions return it."""

    @property
    def score(self) -> Score:
        """What kind of number its log risk is."""

    def columns(self, table: Table) -> dict[str, Answer]:
        """The table's columns that hold the model's answers, each with what it holds."""

    def outputs(self, table: Table) -> Outputs:
        """The model's answers, checked against the table."""


Coder = Callable[[Sequence[Coding], Sequence[Column]], Matrix]


@dataclass(frozen=True)
class Request:
    """What a model is to read: a table, or some `rows` of it.

    Attributes:
        given: What goes with the whole table, by the option's name: its embedding, images, log risk or curves, or
            the user's model again.
        source: What the table was read from. It `is_fitted` if it was made of the saved rows.
        known_columns: Those that the first table had.
        needs_embedding: Whether rows that can't be placed are refused.
    """

    whole: Table
    given: Mapping[str, Source] = field(default_factory=dict)
    source: Source = None
    rows: Indices | None = None
    is_fitted: bool = False
    known_columns: tuple[str, ...] = ()
    needs_embedding: bool = True

    @cached_property
    def table(self) -> Table:
        return self.whole if self.rows is None else replace(self.whole.take(self.rows), index=None)

    @property
    def chosen(self) -> Indices | slice:
        return slice(None) if self.rows is None else self.rows


@dataclass(frozen=True)
class Patients:
    """Whatever some rows have that a model may take: features by name, a `frame` and the user's model to `ask` with
    it, an `array` such as their images, or the `answers` that came with them."""

    size: int
    columns: Mapping[str, Column] = field(default_factory=dict)
    stratum: Indices | None = None
    frame: pd.DataFrame | None = None
    ask: Callable[[pd.DataFrame], Outputs] | None = None
    array: Array | None = None
    answers: Outputs | None = None
    notices: tuple[Notice, ...] = ()
    device: str = "cpu"

    def matrix(self, codings: Sequence[Coding], code: Coder) -> Matrix:
        """These features, in a model's own form."""
        return code(codings, [self.columns[coding.name] for coding in codings])

    def with_columns(self, columns: Iterable[Column]) -> "Patients":
        return replace(self, columns={**self.columns, **{column.name: column for column in columns}})


MOST_PLAYERS = 300
# Nets that give less of a model's variance than this don't speak for it.
LEAST_FIDELITY = 0.9


class FittedModel:
    """A model as a result holds it. A user's own `Model` stands behind one of these.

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
    takes: frozenset[str] = frozenset()
    is_incidence: bool = True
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

    def remarks(self, patients: Patients) -> Iterable[tuple[str, Mask]]:
        """What it has to note of some rows beyond their columns, and of which."""
        return ()

    def outputs(self, patients: Patients) -> Outputs:
        """Its predictions with its embedding, which has no width if it has none."""
        return with_predictions(Outputs(np.empty((patients.size, 0))), self.predict(patients))

    def read(self, request: Request) -> Patients:
        """What it needs of a later table."""
        columns, notices = reread_columns(request.table, self.codings, request.known_columns)
        notices += encoding_notices(self.codings, columns)
        by_name = {coding.name: column for coding, column in zip(self.codings, columns, strict=True)}
        return Patients(len(request.table), by_name, notices=tuple(notices))

    def taken(self) -> list[str]:
        """The columns that it is known to take."""
        return [coding.name for coding in self.codings]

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

    def with_stand_ins(self, rows: Indices, group: Indices) -> "FittedModel":
        """With made-up rows in place of any fitted ones that it needs."""
        return self


def with_predictions(outputs: Outputs, found: Predictions) -> Outputs:
    return replace(outputs, log_risk=found.log_risk, curves=found.curves, probabilities=found.probabilities)


class Mean(FittedModel):
    """The mean of the models that one recipe gave on several folds."""

    def __init__(self, models: Sequence[FittedModel]) -> None:
        first = models[0]
        self.models, self.codings, self.takes = models, first.codings, first.takes
        self.is_order, self.is_incidence = first.is_order, first.is_incidence
        self.way_to_predictions = first.way_to_predictions
        self.fidelity = min((model.fidelity for model in models if model.fidelity is not None), default=None)

    def taken(self) -> list[str]:
        return self.models[0].taken()

    def predict(self, patients: Patients) -> Predictions:
        return pool_predictions([model.predict(patients) for model in self.models], None)

    def is_exact(self, patients: Patients) -> bool:
        return self.models[0].is_exact(patients)

    def players(self, patients: Patients) -> list[str]:
        return self.models[0].players(patients)

    def traits(self, patients: Patients) -> Matrix:
        return self.models[0].traits(patients)

    def description(self) -> Description:
        return [causes for model in self.models for causes in model.description()]


def mean_of(models: Sequence[FittedModel]) -> FittedModel:
    return models[0] if len(models) == 1 else Mean(models)
