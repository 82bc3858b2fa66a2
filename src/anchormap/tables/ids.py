"""Ids, which are text throughout."""

import numpy as np
import pandas as pd

from anchormap.arrays import Array
from anchormap.messages import InputError
from anchormap.tables.outcome import name_rows
from anchormap.tables.table import Table


def read_ids(table: Table, name: str | None, *, start: int = 0) -> Array:
    """The id column or, without one, row numbers from `start` + 1."""
    if name is None:
        return np.arange(start + 1, start + len(table) + 1).astype(str).astype(object)
    ids = table.text(name)
    if (empty := pd.isna(ids)).any():
        raise InputError(f"Column '{name}' of {table.name} is empty in {name_rows(empty)}. Each needs an id.")
    return ids
