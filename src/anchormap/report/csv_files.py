"""Tables as CSV files that a spreadsheet won't run."""

from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def _inert(texts: pa.Array) -> pa.Array:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, r"^[-+=@\t\r]"), pc.match_substring_regex(texts, r"^[-+][\d.]*(e[-+]?\d+)?$")
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _cells(column: pd.Series) -> pa.Array:
    cells = pa.array(column, from_pandas=True)
    return _inert(cells.cast(pa.string())) if column.dtype.kind == "O" else cells


def write_csv(table: pd.DataFrame, stream: IO[bytes], *, header: bool = True) -> None:
    """UTF-8, with text in quotes, a gap empty, and every number in the fewest digits that give it back."""
    names = _inert(pa.array(list(table.columns), pa.string())).to_pylist()
    cells = pa.table([_cells(column) for _, column in table.items()], names)
    csv.write_csv(cells, stream, csv.WriteOptions(include_header=header))
