"""A table's columns as an outcome."""

import numpy as np

from anchormap.arrays import Mask, Vector, name_rows
from anchormap.files.table import Table, is_date
from anchormap.files.words import GAP_WORDS, TRUTH, level_key
from anchormap.messages import InputError, count, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, category_column, number_column
from anchormap.tables.dates import looks_like_date, read_dates

_CENSORED = {"0", "false", "no", "censored", "censor", "alive", "living", "0:living", "0:alive", "none", "no event"}
_LOST = {"lost", "lost to follow-up", "lost to follow up", "lost to followup", "ltfu", "withdrew", "withdrawn"}


def _read_times(table: Table, name: str, given: OutcomeColumns) -> Vector:
    if given.start is not None:
        if (start := table.find(given.start, "--start")) == name:
            raise InputError(f"--start and --time both name '{name}'. They need a column each.")
        first, last = read_dates({each: table.columns[each] for each in (start, name)}, given.date_order)
        return last - first
    column = number_column(table, name)
    odd = [word for word in column.words if level_key(word) not in GAP_WORDS - {"infinity"}]
    if is_date(table.columns[name]) or any(map(looks_like_date, odd[:5])):
        raise InputError(
            f"Column '{name}' holds dates. Name the column of the dates when follow-up began with --start."
        )
    if odd:
        raise InputError(f"Column '{name}' holds {listing(odd, most=3)}. A follow-up time must be a number, or empty.")
    return column.values.copy()


def _rows_at(codes: Column, levels: list[str]) -> Mask:
    return np.isin(codes.values, [(codes.levels or ()).index(level) for level in levels])


def _named_rows(codes: Column, values: object, flag: str) -> Mask:
    """The rows at a value, at any of a list of them, or at any of `A,B`."""
    if not isinstance(values, list | tuple):
        values = [values] if codes.rows_at(str(values)) is not None else str(values).split(",")
    found = [codes.rows_at(str(value)) for value in values]
    if absent := [value for value, rows in zip(values, found, strict=True) if rows is None]:
        raise InputError(
            f"{flag} is {listing(absent)}, but column '{codes.name}' holds {listing(codes.levels or (), most=8)}."
        )
    return np.any(np.array(found), axis=0)


def _event_rows(codes: Column, levels: list[str], event_value: object) -> Mask:
    if event_value is not None:
        return _named_rows(codes, event_value, "--event-value")
    truths = [TRUTH.get(level_key(level)) for level in levels]
    if set(codes.labels) >= {"0", "1"} and level_key(codes.labels["0"]) in _CENSORED:
        truths = [TRUTH.get(codes.code(level)) for level in levels]
    if None in truths:
        causes = " The other causes will count as competing risks." * (len(levels) > 2)
        raise InputError(
            f"Column '{codes.name}' holds {listing(levels, most=8)}. Say which is the event with --event-value.{causes}"
        )
    return _rows_at(codes, [level for level, truth in zip(levels, truths, strict=True) if truth])


def _competing_rows(codes: Column, others: list[str], censored_value: object) -> Mask:
    """Of several codes beside the event's, all but those of censoring and lost follow-up are other causes."""
    if censored_value is not None:
        return _rows_at(codes, others) & ~_named_rows(codes, censored_value, "--censored-value")
    causes = [level for level in others if level_key(level) not in _CENSORED]
    if len(causes) == len(others) > 1:
        raise InputError(
            f"Beside the event, column '{codes.name}' holds {listing(others)}. Say which means censored "
            f"with --censored-value."
        )
    return _rows_at(codes, [level for level in causes if level_key(level) not in _LOST] if len(others) > 1 else [])


def read_outcome(table: Table, given: OutcomeColumns) -> Outcome:
    """Read the outcome columns. A time of 0 is valid, and a negative one is refused."""
    time, event = table.find(given.time or "", "--time"), table.find(given.event or "", "--event")
    if time == event:
        raise InputError(f"--time and --event both name '{time}'. They need a column each.")
    times, codes = _read_times(table, time, given), category_column(table, event)
    if (negative := times < 0).any():
        raise InputError(
            f"Follow-up in '{time}' is negative in {count(int(negative.sum()), 'row')} ({name_rows(negative)}). "
            "Correct them, or leave them empty."
        )
    levels = [level for level in codes.levels or () if level_key(level) not in GAP_WORDS]
    events = _event_rows(codes, levels, given.event_value)
    others = [level for level in levels if not events[_rows_at(codes, [level])].any()]
    times[~(events | _rows_at(codes, others))] = np.nan
    if not (events := events & ~np.isnan(times)).any():
        raise InputError(f"Column '{event}' marks no event in any row with a follow-up time.")
    return Outcome(times, events, _competing_rows(codes, others, given.censored_value) & ~np.isnan(times))


def structured_outcome(given: object, rows: int) -> Outcome:
    """An outcome from a structured array of event and time, as scikit-survival makes it."""
    y = np.asarray(given)
    if y.dtype.names is None or len(y.dtype.names) != 2:
        raise InputError("y should be a 1d array with two named fields: the event, then the time.")
    if y.shape != (rows,):
        raise InputError(f"The outcome has shape {y.shape}, and there are {rows:,} rows.")
    event, time = sorted(y.dtype.names, key=lambda name: (y.dtype[name].kind != "b", name.lower() == "time"))
    if not (np.isin(y[event], (0, 1)).all() and np.isfinite(y[time]).all() and (y[time] >= 0).all()):
        raise InputError(f"In the outcome, '{event}' must be true or false and '{time}' a number from 0 up.")
    return Outcome.of(y[time].astype(float), y[event].astype(bool))
