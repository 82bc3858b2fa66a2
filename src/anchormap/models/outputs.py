"""A model's answers with its embedding, and the form in which a user brings them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Protocol, runtime_checkable

from anchormap.arrays import Array, Indices, Matrix
from anchormap.files.table import Table
from anchormap.messages import Notice
from anchormap.models.predictions import Predictions


@dataclass(frozen=True)
class NetInputs:
    """A net's `inputs` for every row, the columns that belong to each feature, and the way to embed others."""

    inputs: Matrix
    features: dict[str, slice]
    embed: Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Outputs(Predictions):
    """A model's answers, with a row for each row of the table, and whatever else it can be asked.

    `embed` takes outside examples, and `filters` gives some rows' first convolution as (rows, filters,
    height, width). `second` embeds some rows with other nets that were trained alike. `dimensions` names the
    embedding's columns, if they came with names. `digest` is that of a net's weights.
    """

    embedding: Matrix
    embed: Callable[[object], Matrix] | None = None
    net_inputs: NetInputs | None = None
    filters: Callable[[Indices], Array] | None = None
    notices: tuple[Notice, ...] = ()
    second: Callable[[Indices], Matrix] | None = None
    dimensions: tuple[str, ...] = ()
    digest: str = ""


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

    def columns(self, table: Table) -> dict[str, Answer]:
        """The table's columns that hold the model's answers, each with what it holds."""

    def outputs(self, table: Table) -> Outputs:
        """The model's answers, checked against the table."""
