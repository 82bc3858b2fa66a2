"""A table with a what-if's values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from anchormap.files.table import Table, name_key
from anchormap.files.words import TRUTH
from anchormap.messages import InputError, listing
from anchormap.tables.encoding import Coding
from anchormap.tables.rereading import reread_column


def changed_table(table: Table, changes: Mapping[str, str], codings: Sequence[Coding]) -> Table:
    """The rows with the what-if's values, each of which must be one that its column can hold."""
    by_name = {name_key(each.name): each for each in codings} | {each.name: each for each in codings}
    columns = dict(table.columns)
    for name, value in changes.items():
        if (coding := by_name.get(name) or by_name.get(name_key(name))) is None:
            used = listing((each.name for each in codings), most=20)
            raise InputError(f"--set names '{name}', which the model doesn't use. It uses {used}.")
        is_yes_or_no = coding.levels is None and coding.extent == (0, 1)
        text = str(TRUTH.get(value.lower(), value)) if is_yes_or_no else value
        cells = pa.array([text or None] * len(table), pa.string())
        column = reread_column(Table(table.name, {coding.name: cells}), coding)
        if coding.levels is None and column.odd_words:
            raise InputError(f"--set gives '{value}' for '{coding.name}', which holds numbers.")
        if coding.levels is not None and (column.pooled or (column.known[0] and coding.codes(column)[0] < 0)):
            held = listing(coding.levels, most=12)
            raise InputError(f"--set gives '{value}' for '{coding.name}', which holds {held}.")
        typed = cells if coding.levels else pa.array(column.values, from_pandas=True)
        columns[table.match(coding.name) or coding.name] = typed
    return replace(table, columns=columns)
