"""Rows as a model reads them from a table, and as it is then asked about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from anchormap.arrays import Array, Indices, Matrix
from anchormap.files.table import Table
from anchormap.messages import Notice
from anchormap.models.outputs import Outputs
from anchormap.models.predictions import Predictions
from anchormap.settings import Source
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding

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
    it, `images`, or the `answers` that came with them."""

    size: int
    columns: Mapping[str, Column] = field(default_factory=dict)
    stratum: Indices | None = None
    frame: pd.DataFrame | None = None
    ask: Callable[[pd.DataFrame], Predictions] | None = None
    images: Array | None = None
    answers: Outputs | None = None
    notices: tuple[Notice, ...] = ()
    device: str = "cpu"

    def matrix(self, codings: Sequence[Coding], code: Coder) -> Matrix:
        """These features, in a model's own form."""
        return code(codings, [self.columns[coding.name] for coding in codings])

    def with_columns(self, columns: Iterable[Column]) -> "Patients":
        return replace(self, columns={**self.columns, **{column.name: column for column in columns}})
