"""A model given as its answers: arrays, files, or columns of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Matrix, Vector, name_rows
from anchormap.files.arrow_files import from_frame
from anchormap.files.reader import PLAINLY, read_table
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.models.answers import (
    answers_table,
    as_numbers,
    is_table,
    named_columns,
    numbers_of,
    read_answers,
    read_matrix,
)
from anchormap.models.embedding import Embedding, read_embedding
from anchormap.models.model import Answer, ModelAnswers, Outputs, Score
from anchormap.models.predictions import CoxCurves, Curves, GridCurves
from anchormap.settings import Reading, Source
from anchormap.survival.curves import Steps
from anchormap.tables.columns import number_column

# Single precision, and curves saved to a few digits, may rise by this much.
ROUNDING = 1e-4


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
    values = np.column_stack([numbers_of(table, name) for name in columns])
    if (broken := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(f"{table.name} has a missing, NaN or infinite value in {name_rows(broken)}.")
    if is_survival:
        values[:, 1] = -np.log(np.maximum(values[:, 1], 1e-300))
    times, hazard = np.unique(values, axis=0).T
    if (np.diff(hazard, prepend=0) < 0).any():
        raise InputError(f"The cumulative hazard in {table.name} falls. It can only rise, from 0.")
    # Single precision turns 0.1 into a little more, and its step would then be missed at 0.1.
    if np.array_equal(single := times.astype(np.float32), times):
        times = np.minimum(times, single.astype(str).astype(float))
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


def _header_times(names: list[str]) -> Vector:
    return number_column(from_frame({"times": names}, "The header"), "times").values


def _turned(own: Table, table: Table) -> pd.DataFrame | None:
    """Curves with a row for each time, as pycox and lifelines give them, with a row for each patient instead.

    They are known by falling down every column. Where they fall along every row too, the number of patients decides.
    """
    first, *names = own.columns
    if np.isnan(_header_times([first])[0]) and names and (own.index is None or isinstance(own.index, pd.RangeIndex)):
        times = numbers_of(own, first)
    elif own.index is not None and own.index.dtype.kind in "iuf":
        times, names = own.index.to_numpy(float), [first, *names]
    else:
        return None
    values, size = np.array([numbers_of(own, name) for name in names]), (table.source or (0, len(table)))[1]
    falls_down, falls_along = ((np.diff(values, axis=axis) <= ROUNDING).all() for axis in (1, 0))
    is_turned = falls_down and (not falls_along or len(names) == size != len(own))
    return pd.DataFrame(values, names, times) if is_turned and (np.diff(times) > 0).all() else None


def read_curves(source: Source, times: ArrayLike | None, table: Table) -> GridCurves:
    """With a row for each row of the table, or one for each time."""
    at = None if times is None else as_numbers(times, "`times`").ravel()
    if is_table(source) and not named_columns(source, table, "--curves"):
        source = answers_table(source, table, "The table of curves")
        source = source if (turned := _turned(source, table)) is None else turned
    elif at is None:
        raise InputError("The curves come without times. Give `times`, or a table with them as header.")
    elif not named_columns(source, table, "--curves"):
        source = read_matrix(source, "The curves")
        source = source.T if source.ndim == 2 and len(source) == len(at) != source.shape[1] else source
    found = read_answers(source, table, "--curves")
    at = _header_times(list(found.names)) if at is None else at
    if times is None and np.isnan(at).any():
        raise InputError(f"The header of the curves holds {listing(np.array(found.names)[np.isnan(at)])}, not times.")
    return checked_curves(found.values, at)


def _read_probabilities(source: Source, table: Table) -> dict[str, Vector]:
    """Columns of probabilities, under names that end in their class's."""
    if isinstance(source, Mapping):
        found = {str(name): read_answers(each, table, "--probabilities").values[:, 0] for name, each in source.items()}
    elif (answers := read_answers(source, table, "--probabilities")).names:
        found = dict(zip(answers.names, answers.values.T, strict=True))
    else:
        raise InputError("The probabilities need their classes' names: give a frame, a mapping or columns.")
    if (outside := np.any([(own < -ROUNDING) | (own > 1 + ROUNDING) for own in found.values()], axis=0)).any():
        raise InputError(f"The probabilities leave 0 to 1 in {name_rows(outside)}.")
    return found


@dataclass(frozen=True, repr=False)
class ReadyModel:
    embedding: Source
    log_risk: Source = None
    baseline: Source = None
    curves: Source = None
    times: ArrayLike | None = None
    probabilities: Source = None
    score: Score = Score.CLAIMED
    dimensions: tuple[str, ...] = ()

    @property
    def is_frozen(self) -> bool:
        return self.log_risk is None and self.curves is None and self.probabilities is None

    def columns(self, table: Table) -> dict[str, Answer]:
        embedding = dict.fromkeys(named_columns(self.embedding, table, "--embedding"), Answer.EMBEDDING)
        predictions = named_columns(self.log_risk, table, "--log-risk")
        predictions += named_columns(self.probabilities, table, "--probabilities")
        return embedding | dict.fromkeys(predictions, Answer.PREDICTION)

    def outputs(self, table: Table) -> Outputs:
        embedding, log_risk = Embedding(np.empty((len(table), 0))), None
        if self.embedding is not None:
            embedding = read_embedding(self.embedding, table, self.dimensions)
        curves: Curves | None = None
        table, owner = table.merged or (table, None)

        def mean(values: Matrix) -> Matrix:
            """Over each patient's rows, as the embedding is."""
            return values if owner is None else pd.DataFrame(values).groupby(owner).mean().to_numpy()

        if self.log_risk is not None:
            risks = mean(read_answers(self.log_risk, table, "--log-risk").values)
            if risks.shape[1] != 1:
                raise InputError(f"The log risk has {risks.shape[1]} columns. Give one number for each row.")
            log_risk = risks[:, 0].astype(float)
            if self.baseline is not None:
                baseline = read_baseline(self.baseline, table.beside)
                curves = CoxCurves(log_risk, baseline, end=baseline.times[-1])
        if self.curves is not None:
            curves = replace(grid := read_curves(self.curves, self.times, table), values=mean(grid.values))
        probabilities = None if self.probabilities is None else _read_probabilities(self.probabilities, table)
        probabilities = probabilities and {name: mean(own).ravel() for name, own in probabilities.items()}
        return Outputs(
            embedding.values,
            notices=embedding.notices,
            bags=embedding.bags,
            dimensions=embedding.dimensions,
            log_risk=log_risk,
            curves=curves,
            probabilities=probabilities,
        )


def from_arrays(
    embedding: Source = None,
    *,
    log_risk: Source = None,
    baseline: Source = None,
    curves: Source = None,
    times: ArrayLike | None = None,
    probabilities: Source = None,
) -> ModelAnswers:
    """A model given as its answers, for `explain(model=...)`.

    Files and frames are joined by id if they hold the table's ids, in a column or as an index. Anything else follows
    the table's order.

    Args:
        embedding: An array of shape (rows, width), a file, a folder with a file for each patient or `item`, a column
            of lists, or columns such as `"emb_*"`. A patient's several vectors are averaged.
            Without one, nets are taught to imitate the `log_risk` or `curves`, and lend them theirs.
            Without those, it gets a Cox head.
        log_risk: A log hazard ratio for each row; or a file, or a column's name. A score on another scale gives an
            order and no risks.
        baseline: With `log_risk`: a table or file of `time` and `cumulative_hazard`.
        curves: Predicted survival of shape (rows, times); or a table or file with the times as header. A row for
            each time, as pycox and lifelines give it, will do too.
        times: The times of `curves`, if that is an array.
        probabilities: For a classifier: a frame, or columns such as `"p_*"`, whose names end in the class's.
    """
    if embedding is None and (probabilities is not None or (log_risk is None and curves is None)):
        raise InputError("Without --embedding, give your model's --log-risk or --curves. --probabilities needs one.")
    if baseline is not None and (log_risk is None or curves is not None):
        raise InputError("--baseline goes with --log-risk, and never with --curves.")
    return ReadyModel(embedding, log_risk, baseline, curves, times, probabilities)
