"""A model given as its answers: arrays, files, or columns of the table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Array, Matrix, Vector, name_rows
from anchormap.files.array_files import is_array_file, read_array
from anchormap.files.frames import from_frame
from anchormap.files.reader import PLAINLY, is_path, read_table
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.models.alignment import answer_columns, without_labels
from anchormap.models.outputs import Answer, ModelAnswers, Outputs, Score
from anchormap.models.predictions import CoxCurves, Curves, GridCurves
from anchormap.settings import Reading, Source
from anchormap.survival.curves import Steps
from anchormap.tables.columns import number_column

# Single precision, and curves saved to a few digits, may rise by this much.
ROUNDING = 1e-4


def as_array(values: Any) -> Array:
    """Also of a tensor on any device. numpy has no bfloat16, so short floats become single ones."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def as_numbers(values: Any, what: str) -> Matrix:
    """An array, a frame or a tensor as floats, in its own precision if it has one."""
    try:
        array = as_array(values)
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}.") from error


def _require_rows(values: Matrix, table: Table, what: str) -> Matrix:
    """Refuse answers that don't match the table row for row, or that have gaps."""
    if len(values) != len(table):
        raise InputError(
            f"{what} has {len(values):,} rows and {table.name} has {len(table):,}. "
            "Give one for each row of the table, in the same order."
        )
    if (broken := ~np.isfinite(values).reshape(len(values), -1).all(axis=1)).any():
        raise InputError(f"{what} has a missing, NaN or infinite value in {name_rows(broken)}.")
    return values


def _numbers_in(table: Table, names: list[str]) -> Matrix:
    values = np.empty((len(table), len(names)), order="F")
    for at, name in enumerate(names):
        values[:, at] = number_column(table, name).values
    return values


def named_columns(source: Source, table: Table, option: str) -> list[str]:
    """The columns that `source` names, if it is a name, a pattern or a list of them."""
    if isinstance(source, list | tuple) and source and all(isinstance(each, str) for each in source):
        return table.find_all(source, option)
    if not isinstance(source, str) or is_array_file(source):
        return []
    if table.match(source) is not None:
        return [table.find(source, option)]
    return [] if Path(source).is_file() else table.find_all(source, option)


def _is_table(source: Source) -> bool:
    return hasattr(source, "columns") or (is_path(source) and not is_array_file(source))


def _read_answers(source: Source, table: Table, what: str) -> tuple[Matrix, list[str]]:
    """A table of answers as numbers, and the names of their columns."""
    own = read_table(without_labels(source, table, what), table.beside, name=what)
    return _numbers_in(own, names := answer_columns(own, table)), names


def read_values(source: Source, table: Table, option: str) -> Matrix:
    """(rows, width) numbers from wherever `source` says, checked against the table."""
    what = f"The {option.removeprefix('--').replace('-', ' ')}"
    if names := named_columns(source, table, option):
        values = _numbers_in(table, names)
    elif _is_table(source) and not isinstance(source, pd.DataFrame):
        values = _read_answers(source, table, what)[0]
    else:
        values = as_numbers(read_array(source) if is_path(source) else without_labels(source, table, what), what)
    if values.ndim not in (1, 2) or values.size == 0:
        raise InputError(f"{what} has shape {values.shape}. Give a row of numbers for each row.")
    return _require_rows(values.reshape(len(values), -1), table, what)


def _require_times(times: Vector, what: str) -> Vector:
    if not (np.isfinite(times).all() and (times >= 0).all() and (np.diff(times) > 0).all()):
        raise InputError(f"The times of {what} must be numbers from 0 up, each above the last.")
    return times.astype(float)


def read_baseline(source: Source, reading: Reading = PLAINLY) -> Steps:
    """A cumulative baseline hazard from a table of `time` and `cumulative_hazard`."""
    table = read_table(source, reading, name="The baseline")
    is_survival = table.match("baseline_survival") and not table.match("cumulative_hazard")
    names = ("time", "baseline_survival" if is_survival else "cumulative_hazard")
    columns = [table.find(name, "a baseline needs it") for name in names]
    values = _require_rows(_numbers_in(table, columns), table, table.name)
    if is_survival:
        values[:, 1] = -np.log(np.maximum(values[:, 1], 1e-300))
    times, hazard = np.unique(values, axis=0).T
    if (np.diff(hazard, prepend=0) < 0).any():
        raise InputError(f"The cumulative hazard in {table.name} falls. It can only rise, from 0.")
    return Steps(_require_times(times, table.name), hazard, start=0.0)


def checked_curves(values: Matrix, times: Vector) -> GridCurves:
    """Curves of shape (rows, times), refused unless they are probabilities that never rise."""
    if values.shape[1] != len(times):
        raise InputError(f"The curves have {values.shape[1]:,} columns and there are {len(times):,} times.")
    times = _require_times(times, "the curves")
    if (outside := ((values < -ROUNDING) | (values > 1 + ROUNDING)).any(axis=1)).any():
        raise InputError(f"The curves leave 0 to 1 in {name_rows(outside)}. Give survival probabilities.")
    if (rising := (np.diff(values, axis=1) > ROUNDING).any(axis=1)).any():
        raise InputError(
            f"The curves rise in {name_rows(rising)}. Give survival, not risk, with a row for each row "
            "and a column for each time."
        )
    return GridCurves(times, values)


def read_curves(source: Source, times: ArrayLike | None, table: Table) -> GridCurves:
    if times is None:
        if not _is_table(source):
            raise InputError("The curves come without times. Give `times`, or a table with them as header.")
        where = Path(source).name if is_path(source) else "the curves"
        source, names = _read_answers(source, table, "The table of curves")
        if (header := number_column(from_frame({"times": names}, "The header"), "times")).words:
            raise InputError(f"The header of {where} holds {listing(header.words, most=3)}, not times.")
        times = header.values
    return checked_curves(read_values(source, table, "--curves"), as_numbers(times, "`times`").ravel())


def _read_probabilities(source: Source, table: Table) -> dict[str, Vector]:
    """Columns of probabilities, under names that end in their class's."""
    if not (names := named_columns(source, table, "--probabilities")):
        if not (is_path(source) or hasattr(source, "columns") or hasattr(source, "keys")):
            raise InputError("The probabilities need their classes' names: give a frame, a mapping or columns.")
        if isinstance(source, Mapping):
            source = {name: without_labels(each, table, f"The probability '{name}'") for name, each in source.items()}
        source, names = _read_answers(source, table, "The table of probabilities")
    values = read_values(source, table, "--probabilities")
    if (outside := ((values < -ROUNDING) | (values > 1 + ROUNDING)).any(axis=1)).any():
        raise InputError(f"The probabilities leave 0 to 1 in {name_rows(outside)}.")
    return dict(zip(names, values.T, strict=True))


@dataclass(frozen=True, repr=False)
class ReadyModel:
    embedding: Source
    log_risk: Source = None
    baseline: Source = None
    curves: Source = None
    times: ArrayLike | None = None
    probabilities: Source = None
    score: Score = Score.CLAIMED

    def columns(self, table: Table) -> dict[str, Answer]:
        embedding = dict.fromkeys(named_columns(self.embedding, table, "--embedding"), Answer.EMBEDDING)
        predictions = named_columns(self.log_risk, table, "--log-risk")
        predictions += named_columns(self.probabilities, table, "--probabilities")
        return embedding | dict.fromkeys(predictions, Answer.PREDICTION)

    def outputs(self, table: Table) -> Outputs:
        embedding, log_risk = np.empty((len(table), 0)), None
        if self.embedding is not None:
            embedding = read_values(self.embedding, table, "--embedding")
        curves: Curves | None = None
        if self.log_risk is not None:
            risks = read_values(self.log_risk, table, "--log-risk")
            if risks.shape[1] != 1:
                raise InputError(f"The log risk has {risks.shape[1]} columns. Give one number for each row.")
            log_risk = risks[:, 0].astype(float)
            if self.baseline is not None:
                curves = CoxCurves(log_risk, read_baseline(self.baseline, table.beside))
        if self.curves is not None:
            curves = read_curves(self.curves, self.times, table)
        probabilities = None if self.probabilities is None else _read_probabilities(self.probabilities, table)
        return Outputs(embedding, log_risk=log_risk, curves=curves, probabilities=probabilities)


def from_arrays(
    embedding: Source = None,
    *,
    log_risk: Source = None,
    baseline: Source = None,
    curves: Source = None,
    times: ArrayLike | None = None,
    probabilities: Source = None,
) -> ModelAnswers:
    """A model given as its answers, for `explain(model=...)`. Rows follow the table's order.

    An id column or a pandas index is checked against the table's, and is never taken for an answer.

    Args:
        embedding: An array of shape (rows, width), a file, or columns of the table such as `"emb_*"`.
            Without one, nets are taught to imitate the `log_risk` or `curves`, and lend them theirs.
        log_risk: A log hazard ratio for each row; or a file, or a column's name. A score on another scale gives an
            order and no risks.
        baseline: With `log_risk`: a table or file of `time` and `cumulative_hazard`.
        curves: Predicted survival of shape (rows, times); or a table or file with the times as header.
        times: The times of `curves`, if that is an array.
        probabilities: For a classifier: a frame, or columns such as `"p_*"`, whose names end in the class's.
    """
    if embedding is None and (probabilities is not None or (log_risk is None and curves is None)):
        raise InputError("Without --embedding, give your model's --log-risk or --curves. --probabilities needs one.")
    if baseline is not None and (log_risk is None or curves is not None):
        raise InputError("--baseline goes with --log-risk, and never with --curves.")
    return ReadyModel(embedding, log_risk, baseline, curves, times, probabilities)
