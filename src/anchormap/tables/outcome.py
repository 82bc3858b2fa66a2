"""Follow-up times and events."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anchormap.arrays import Indices, Mask, Vector
from anchormap.messages import InputError, count, listing
from anchormap.tables.columns import GAP_WORDS, TRUTH, Column, category_column, level_key, number_column
from anchormap.tables.table import Table


@dataclass(frozen=True)
class Outcome:
    """`time` is NaN where the time or the event is missing. `competing` marks events of other causes."""

    time: Vector
    event: Mask
    competing: Mask

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.time)

    def take(self, rows: Indices | Mask) -> "Outcome":
        return Outcome(self.time[rows], self.event[rows], self.competing[rows])


def name_rows(rows: Mask) -> str:
    """'rows 3, 8 and 12', counted from 1 below the header."""
    numbers = np.flatnonzero(rows) + 1
    return f"{'row' if len(numbers) == 1 else 'rows'} {listing(numbers.tolist(), most=5, quote=False)}"


def _read_times(table: Table, name: str) -> Vector:
    column = number_column(table, name)
    if odd := [word for word in column.words if level_key(word) not in GAP_WORDS - {"infinity"}]:
        raise InputError(f"Column '{name}' holds {listing(odd, most=3)}. A follow-up time must be a number, or empty.")
    return column.values


def _event_rows(codes: Column, event_value: object) -> Mask:
    levels = [level for level in codes.levels or () if level_key(level) not in GAP_WORDS]
    if event_value is None:
        truths = [TRUTH.get(level_key(level)) for level in levels]
        if None in truths:
            raise InputError(
                f"Column '{codes.name}' holds {listing(levels, most=8)}. Say which is the event with --event-value."
            )
        return _rows_at(codes, [level for level, truth in zip(levels, truths, strict=True) if truth])
    if (rows := codes.rows_at(str(event_value))) is None:
        raise InputError(
            f"--event-value is '{event_value}', but column '{codes.name}' holds {listing(levels, most=8)}."
        )
    return rows


def _rows_at(codes: Column, levels: list[str]) -> Mask:
    return np.isin(codes.values, [(codes.levels or ()).index(level) for level in levels])


def read_outcome(table: Table, *, time: str, event: str, event_value: object = None) -> Outcome:
    """Read the outcome columns. A time of 0 is valid, and a negative one is refused."""
    time, event = table.find(time, "--time"), table.find(event, "--event")
    if time == event:
        raise InputError(f"--time and --event both name '{time}'. They need a column each.")
    times = _read_times(table, time).copy()
    if (negative := times < 0).any():
        raise InputError(
            f"Follow-up in '{time}' is negative in {count(int(negative.sum()), 'row')} "
            f"({name_rows(negative)}). Correct them, or leave them empty."
        )
    codes = category_column(table, event)
    events = _event_rows(codes, event_value)
    gaps = [level for level in codes.levels or () if level_key(level) in GAP_WORDS]
    times[~codes.known | (_rows_at(codes, gaps) & ~events)] = np.nan
    events = events & ~np.isnan(times)
    if not events.any():
        raise InputError(f"Column '{event}' marks no event in any row with a follow-up time.")
    return Outcome(times, events, np.zeros(len(times), dtype=bool))


def structured_outcome(y: Any, rows: int) -> Outcome:
    """An outcome from a structured array of event and time, as scikit-survival makes it."""
    y = np.asarray(y)
    if y.dtype.names is None or len(y.dtype.names) != 2:
        raise InputError("This requires y to be passed, as a structured array of two fields: event, then time.")
    if y.shape != (rows,):
        raise InputError(f"The outcome has shape {y.shape}, and there are {rows:,} rows.")
    event, time = sorted(y.dtype.names, key=lambda name: (y.dtype[name].kind != "b", name.lower() == "time"))
    if not (np.isin(y[event], (0, 1)).all() and np.isfinite(y[time]).all() and (y[time] >= 0).all()):
        raise InputError(f"In the outcome, '{event}' must be true or false and '{time}' a number from 0 up.")
    return Outcome(y[time].astype(float), y[event].astype(bool), np.zeros(rows, dtype=bool))
