"""The rows that `--where` chooses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from anchormap.files.table import Table
from anchormap.messages import InputError, shorten
from anchormap.tables.columns import typed_column
from anchormap.tables.conditions import rows_meeting


def chosen_rows(table: Table, condition: str | None) -> Table:
    """The rows for which the condition is true. They remember their places, for files that follow the table's order."""
    if condition is None:
        return table
    rows = np.flatnonzero(rows_meeting(condition, lambda name: typed_column(table, table.find(name, "--where"))))
    if not len(rows):
        raise InputError(f"No row of {table.name} meets --where '{shorten(condition)}'.")
    folders, sizes = zip(*table.origins, strict=True)
    kept = np.diff(rows.searchsorted(np.cumsum([0, *sizes]))).tolist()
    return replace(
        table.take(rows),
        folders=tuple(zip(folders, kept, strict=True)),
        index=None if table.index is None else table.index[rows],
        source=(rows, len(table)),
    )


@contextmanager
def counted_among_chosen(condition: str | None) -> Iterator[None]:
    """A refusal counts and numbers the chosen rows, not the file's, and must say so."""
    try:
        yield
    except InputError as error:
        if condition is None:
            raise
        raise InputError(f"Among the rows where {shorten(condition)}: {error}") from error
