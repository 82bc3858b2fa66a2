"""A model's answers follow the table row for row. Whatever ids or index they carry must say so too.

They are refused, never reordered: an index that was reset on one side looks just like one that was shuffled.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from anchormap.arrays import Array, name_rows
from anchormap.files.frames import from_frame
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError
from anchormap.tables.features import is_id_name
from anchormap.tables.ids import locate_ids


def _is_id(name: str, table: Table) -> bool:
    is_named = table.id_column is not None and name_key(name) == name_key(table.id_column)
    return is_named or (is_id_name(name) and not name.lower().startswith("p_"))


def _text(labels: pd.Index | pd.Series) -> Array:
    cells = list(map(str, labels)) if isinstance(labels, pd.MultiIndex) else labels.to_numpy()
    return from_frame({"labels": cells}, "The index").text("labels")


def _require_same_ids(ids: Iterable[tuple[str, Array]], table: Table, what: str) -> bool:
    """Whether there was any id to compare."""
    shared = [(column, own) for name, own in ids if (column := table.match(name)) and len(own) == len(table)]
    for column, own in shared:
        codes, distinct = pd.factorize(table.text(column))
        if (differs := locate_ids(own, distinct, what, table.name) != codes).any():
            raise InputError(f"{what} and {table.name} differ on '{column}' in {name_rows(differs)}. Sort them alike.")
    return bool(shared)


def _is_numbering(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _contradicts(index: pd.Index, table: Table) -> bool:
    """Whether the index names the table's rows in another order, or names other rows among them.

    Labels that the table doesn't know say nothing, and neither does a fresh numbering beside a subset's labels.
    """
    keys = [] if table.index is None else [_text(table.index)]
    if not _is_numbering(index):
        keys += [table.text(name) for name in table.columns if _is_id(name, table) or is_row_names(name)]
    own = _text(index)
    if any(np.array_equal(own, key) for key in keys):
        return False
    if any(set(own) == set(key) for key in keys):
        return True
    if table.index is None or _is_numbering(index) or _is_numbering(table.index) or index.name != table.index.name:
        return False
    return not set(own).isdisjoint(keys[0])


def require_order(values: object, table: Table, what: str) -> None:
    """Refuse a pandas frame or series whose rows, by its id columns or else its index, aren't the table's."""
    if not isinstance(values, pd.DataFrame | pd.Series) or len(values) != len(table):
        return
    index = values.index
    labelled = [(name, index.get_level_values(at)) for at, name in enumerate(index.names)]
    labelled += list(values.items()) if isinstance(values, pd.DataFrame) else []
    ids = [(str(name), _text(labels)) for name, labels in labelled if _is_id(str(name), table)]
    if _require_same_ids(ids, table, what) or (table.index is not None and index.equals(table.index)):
        return
    if _contradicts(index, table):
        raise InputError(
            f"{what} has a pandas index that doesn't follow the rows of {table.name}. Sort them alike, as with "
            "`.loc[table.index]`. If the rows are in the same order already, use `.set_axis(table.index)` or "
            "`.to_numpy()`."
        )


def without_labels(values: object, table: Table, what: str) -> object:
    """A pandas frame or series, once checked, without its id columns and index. Anything else is as it was."""
    require_order(values, table, what)
    if isinstance(values, pd.DataFrame):
        values = values.loc[:, [not (_is_id(str(name), table) or is_row_names(str(name))) for name in values.columns]]
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values


def answer_columns(answers: Table, table: Table) -> list[str]:
    """The columns of a file of answers, but for its ids, which are checked."""
    ids = [name for name in answers.columns if _is_id(name, table)]
    _require_same_ids(((name, answers.text(name)) for name in ids), table, answers.name)
    return [name for name in answers.named if name not in ids]
