"""Designs that the user didn't declare, known by the shape of a column whatever its name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from anchormap.arrays import Array, Indices, Vector
from anchormap.files.table import Table, coded_texts
from anchormap.messages import InputError
from anchormap.settings import OutcomeColumns
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, number_column
from anchormap.tables.dates import read_dates
from anchormap.tables.ids import repeated_people

MOST_COLUMNS, LEAST_LINKS = 200, 5


def _numbers(table: Table, skipped: Sequence[str | None]) -> Iterator[tuple[str, Vector]]:
    for name in list(table.columns)[:MOST_COLUMNS]:
        if name not in skipped:
            with suppress(InputError):
                yield name, number_column(table, name).values


def _is_chained(starts: Vector, stops: Vector, person: Indices) -> bool:
    """Whether nearly every later row of a person starts where their last one stopped."""
    order = np.lexsort((starts, person))
    is_later = np.diff(person[order]) == 0
    links = np.isclose(starts[order][1:], stops[order][:-1], rtol=1e-9) & is_later
    return links.sum() >= max(LEAST_LINKS, 0.8 * is_later.sum())


def chained_column(table: Table, others: Vector, person: Indices, *, is_start: bool) -> str | None:
    """The column of starts that go with these stops, or the reverse."""
    for name, own in _numbers(table, ()):
        starts, stops = (own, others) if is_start else (others, own)
        if (starts < stops).mean() >= 0.9 and _is_chained(starts, stops, person):
            return name
    return None


def _people(table: Table, ids: Array | None) -> Iterator[Indices]:
    """What may tell one person's rows: the ids if they repeat, or else any column of many repeated values."""
    if (person := repeated_people(ids)) is not None:
        yield person
        return
    for cells in list(table.columns.values())[:MOST_COLUMNS]:
        person, distinct = coded_texts(cells)
        if len(table) / 100 < len(distinct) < len(table) and not cells.null_count:
            yield person


def _follow_on(starts: Vector, stops: Vector) -> bool:
    """Without any ids: whether nearly every row that starts late starts where the row above stopped."""
    is_late = starts[1:] > np.nanmin(starts)
    return (is_late & (starts[1:] == stops[:-1])).sum() >= max(LEAST_LINKS, 0.8 * is_late.sum())


def _intervals(table: Table, outcome: Outcome, given: OutcomeColumns) -> Iterator[tuple[str, Vector, Vector]]:
    time = table.find(given.time or "", "--time")
    if given.start is not None:
        start = table.find(given.start, "--start")
        first, last = read_dates(table, (start, time), given.date_order)
        yield start, first, last
    for name, starts in _numbers(table, (time, table.match(given.event or ""))):
        if (starts < outcome.time).sum() >= 0.98 * outcome.known.sum() and np.isin(starts, outcome.time).any():
            yield name, starts, outcome.time


def refuse_start_stop(table: Table, outcome: Outcome, given: OutcomeColumns, ids: Array | None) -> None:
    """Such a row says that its person lived to its start, and a risk from time zero can't be told from it."""
    people: list[Indices] | None = None
    for name, starts, stops in _intervals(table, outcome, given):
        # A chain needs the starts that are not the first to be among the stops.
        if np.isin(starts[starts > np.nanmin(starts)], stops).sum() < LEAST_LINKS:
            continue
        people = list(_people(table, ids)) if people is None else people
        if _follow_on(starts, stops) or any(_is_chained(starts, stops, person) for person in people):
            raise InputError(
                f"These are start-stop rows: '{name}' of one row is '{given.time}' of the same person's row before. "
                "To read them as a history, give --id and a --landmark: the time from which to predict."
            )


def looks_like_entry(column: Column, outcome: Outcome) -> bool:
    """Whether a feature all but never exceeds the time, where by chance it often would.

    Rows enter before they leave, so one that often equals the time, as a stay that death ends does, is no entry.
    """
    if column.levels is not None:
        return False
    rows = column.known & outcome.known
    values, times = column.values[rows], outcome.time[rows]
    if (above := (values > times).sum()) > 0.002 * len(values) or (values < 0).any() or len(np.unique(values)) < 6:
        return False
    if ((values == times) & (times > 0)).mean() > 0.02:
        return False
    return np.searchsorted(np.sort(times), values).sum() / len(times) > max(10 * (above + 1), 0.01 * len(times))
