"""The one interface of a kind of input. Each class here is what a plain table does, and a kind overrides what differs.

A kind gives a function that makes `Rows`, which is listed in `cohort.KINDS`, and a `SavedInput`, which is listed in
the store's records. Its sentences and figures are listed as any capability's are.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.attribution.shapley import Game
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Judge
from anchormap.explaining.settings import CohortSettings, NewRows, WhySettings
from anchormap.explaining.summary import Entries
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice
from anchormap.models.model import Request
from anchormap.models.predictions import Predictions
from anchormap.results import chosen_rows, sheet_ids
from anchormap.runtime import Runtime
from anchormap.settings import OutcomeColumns
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import OutcomeReading, read_outcome
from anchormap.tables.columns import Column
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.encoding import Coding
from anchormap.tables.printing import changed_table

Frames = Mapping[str, pd.DataFrame]
Stated = Mapping[str, Any]
"""Some entries of a summary, or of the settings in it."""
IdReader = Callable[[Table], Array]


@dataclass(frozen=True)
class Later:
    """The `table` that a saved model reads, with what reading it showed and adds to a `summary`.

    `keys` tell one id's rows apart, if it `may_repeat`. `notes` are each row's, and one that `is_void` gets no figures.
    """

    table: Table
    notices: Sequence[Notice] = ()
    summary: Stated = field(default_factory=dict)
    keys: Mapping[str, Vector] = field(default_factory=dict)
    notes: Array | None = None
    is_void: Mask | None = None
    may_repeat: bool = False

    def marked(self, lines: pd.DataFrame) -> pd.DataFrame:
        """What `apply` writes for these rows, with their keys and notes."""
        lines = lines.copy()
        if self.is_void is not None:
            lines.loc[self.is_void, lines.select_dtypes("float").columns] = np.nan
            lines.loc[self.is_void, "notes"] = ""
        if self.notes is not None:
            lines["notes"] = ["; ".join(filter(None, pair)) for pair in zip(self.notes, lines["notes"], strict=True)]
        for name, values in self.keys.items():
            lines.insert(2, name, values)
        return lines

    def indexed(self, curves: pd.DataFrame) -> pd.DataFrame:
        """The same for curves by id, which are also by the keys if an id may repeat."""
        if self.is_void is not None:
            curves.loc[self.is_void] = np.nan
        keys = [pd.Index(values, name=name) for name, values in self.keys.items()]
        return curves.set_index(keys, append=True) if self.may_repeat else curves


@dataclass(frozen=True, kw_only=True)
class Chosen(Later):
    """The `rows` of the table that get a sheet, with their `ids` and `notes`.

    A player that is no column has its label in `names`, and the column whose value stands for it in `shown`. A
    what-if may change it if it is among the `sources`.
    """

    rows: Indices
    ids: Array
    names: Mapping[str, str] = field(default_factory=dict)
    shown: Mapping[str, str] = field(default_factory=dict)
    sources: Sequence[Coding] = ()

    def cohort_curves(self, tables: Frames) -> list[pd.DataFrame | None]:
        """The observed risk that each of these rows is set against."""
        return [tables.get(Tables.COHORT_CURVE)] * len(self.rows)

    def changed(self, table: Table, coding: Coding, value: str) -> Table:
        """The table of these rows, with another value of one of the `sources`."""
        return changed_table(table, {coding.name: value}, [coding])

    def tables(self, answer: Callable[[Array], tuple[pd.DataFrame, Game]]) -> dict[str, pd.DataFrame]:
        """Those that the sheets gain. Given every row's id, `answer` has their lines at the main horizon, and game."""
        return {}


@dataclass(frozen=True)
class SavedInput:
    """What a saved model keeps of its input, to read new rows as the first were. `first` are that run's settings.

    Attributes:
        is_tabular: Whether the models learned from columns, by which a patient is then known again.
        is_streamed: Whether new rows can be read a block at a time.
    """

    is_tabular: ClassVar[bool] = True
    is_streamed: ClassVar[bool] = True

    @property
    def owners(self) -> dict[str, str]:
        """For each feature that was made, and that no later table has: what it was made of."""
        return {}

    @property
    def stand_in(self) -> Array | None:
        """The one made-up row of an `array` that a patient's is set against."""
        return None

    def array(self, request: Request) -> Array | None:
        """What a model is fed of new rows, beside their columns."""
        return None

    def strata(self, named: str | None) -> str | None:
        """The column that has the strata of a later table, where the user has `named` one."""
        return named

    def described(self, rows: pd.DataFrame) -> Indices | slice:
        """Which of the fitted rows describe the cohort."""
        return slice(None)

    def without_rows(self) -> "SavedInput":
        return self

    def require_own(self, given: NewRows) -> None:
        """Refuse the options of another kind."""
        if given.history is not None or given.landmarks:
            raise InputError("This model learned from no history. Omit --history and --landmark.")

    def later(self, table: Table, given: NewRows, first: Stated) -> Later:
        """The rows that `apply` answers for."""
        self.require_own(given)
        return Later(table)

    def judged(
        self, table: Table, given: NewRows, columns: OutcomeColumns, ids: IdReader
    ) -> tuple[Later, OutcomeReading]:
        """The rows that `validate` judges, and their outcomes."""
        self.require_own(given)
        return Later(table), read_outcome(table, columns, ids(table))

    def chosen(
        self, table: Table, given: WhySettings, first: Stated, ids: IdReader, fitted: pd.DataFrame | None
    ) -> Chosen:
        """The rows that `why` explains. If the table is of the `fitted` rows, those are their lines."""
        self.require_own(given)
        rows = chosen_rows(given.ids, every := ids(table), table.name, may_take_all=fitted is None)
        return Chosen(table, rows=rows, ids=sheet_ids(every[rows]))


class Input:
    """The first cohort's input: what a model is fed, and what it adds to a result.

    Attributes:
        is_tabular: Whether models learn from the columns. Only then is there a formula, or a search for leaks.
        is_costly: Whether training takes so long that one split stands in for folds.
        array: What a model is fed beside the columns, with a row for each row.
        smaller: Formulas that show what this input adds, each with the test of its features.
    """

    is_tabular: ClassVar[bool] = True
    is_costly: ClassVar[bool] = False
    array: Array | None = None
    smaller: ClassVar[Mapping[str, Callable[[Column], bool]]] = {}

    @property
    def keys(self) -> dict[str, Vector]:
        """What tells one id's rows apart, if this input made several of a patient."""
        return {}

    @property
    def owners(self) -> dict[str, str]:
        """For each feature that it made: what of."""
        return {}

    def loaded(self, table: Table, runtime: Runtime) -> "Input":
        """With its `array`, which is read only once the table has passed every check."""
        return self

    def saved(self, background: Indices) -> SavedInput:
        """The `background` rows stand for the population."""
        return SavedInput()

    def first_rows(self, groups: dict[str, Indices]) -> dict[str, Indices]:
        """Of some named groups of rows, those that describe their patients."""
        return groups

    def tables(self, tables: Frames, outcome: Outcome, horizons: Sequence[float]) -> dict[str, pd.DataFrame]:
        """Those that it adds to a result's, or replaces."""
        return {}

    def summary(self, judge: Judge, predictions: Predictions, rivals: Mapping[str, Predictions]) -> Entries:
        """`predictions` are the delivered model's, and the `rivals` include the `smaller` formulas'."""
        return Entries()


@dataclass(frozen=True)
class Rows:
    """What a cohort is made of, with the `roles` that the user gave, and the columns that the input has `claimed`.

    `settings` name this table's columns. An input that makes its own rows has `read` their outcome too, and may
    have follow-up cut at the end of a `window`.
    """

    table: Table
    roles: Indices
    dictionary: Dictionary
    settings: CohortSettings
    input: Input
    claimed: Mapping[str, str] = field(default_factory=dict)
    read: OutcomeReading | None = None
    window: float | None = None


def table_rows(table: Table, roles: Indices, settings: CohortSettings) -> Rows:
    dictionary = read_dictionary(settings.dictionary, table)
    return Rows(table.declaring(dictionary.codes), roles, dictionary, settings, Input())
