"""Users' text in the files that we write: CSV that a spreadsheet won't run, and XML that opens."""

import os
import re
from codecs import BOM_UTF8
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_MOVED_BYTES = 2**22


def _inert(texts: pa.Array) -> pa.Array:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, r"^[-+=@\t\r]"), pc.match_substring_regex(texts, r"^[-+][\d.]*(e[-+]?\d+)?$")
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _cells(column: pd.Series) -> pa.Array:
    cells = pa.array(column, from_pandas=True)
    return _inert(cells.cast(pa.string())) if column.dtype.kind == "O" else cells


def _mark_as_utf8(stream: IO[bytes]) -> None:
    """Put the byte order mark before what has been written, unless it is there."""
    if stream.tell():
        stream.seek(0)
        if stream.read(len(BOM_UTF8)) == BOM_UTF8:
            stream.seek(0, os.SEEK_END)
            return
    for start in reversed(range(0, stream.seek(0, os.SEEK_END), _MOVED_BYTES)):
        stream.seek(start)
        block = stream.read(_MOVED_BYTES)
        stream.seek(start + len(BOM_UTF8))
        stream.write(block)
    stream.seek(0)
    stream.write(BOM_UTF8)
    stream.seek(0, os.SEEK_END)


def write_csv(table: pd.DataFrame, stream: IO[bytes], *, header: bool = True) -> None:
    """UTF-8, with text in quotes, a gap empty, and every number in the fewest digits that give it back.

    Excel needs a byte order mark to show accents, and some programs trip on one, so only a file with text beyond
    ASCII gets it. A later block may be the first with such text, so a stream for several must be readable too.
    """
    names = _inert(pa.array(list(table.columns), pa.string())).to_pylist()
    cells = pa.table([_cells(column) for _, column in table.items()], names)
    texts = [pa.array(names, pa.string()), *(column for column in cells.columns if pa.types.is_string(column.type))]
    if not all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts):
        _mark_as_utf8(stream)
    csv.write_csv(cells, stream, csv.WriteOptions(include_header=header))


_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""All that XML 1.0 has no way to write (section 2.2). One of them makes a whole file unreadable."""


def xml_text(text: str) -> str:
    return _FORBIDDEN.sub(" ", text)
