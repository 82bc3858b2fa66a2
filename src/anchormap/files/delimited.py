"""CSV and TSV files, plain or gzipped, as rows of cells."""

import codecs
import csv
import gzip
import io
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from anchormap import limits
from anchormap.files.header import HEAD_ROWS, Row, grid_tables, is_comment, read_head
from anchormap.files.numbers import shown_decimal
from anchormap.files.table import Table
from anchormap.messages import InputError

SEPARATORS = "\t;,|"
SAMPLE_BYTES = 32 * 2**20


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def codec_name(encoding: str) -> str:
    """The standard name of an encoding that the user gave."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding is '{encoding}', which is unknown. Give a name such as utf-8, windows-1251 or shift-jis."
        ) from None
    return codecs.lookup(encoding).name


def _encoding(path: Path, given: str | None) -> str:
    """A byte order mark outranks --encoding, so that our own files can be read beside the user's."""
    with _open(path) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if (found := json.detect_encoding(sample)) in ("utf-8-sig", "utf-16", "utf-32"):
        return found.removesuffix("-sig")
    if given or found != "utf-8":
        return given or found
    try:
        codecs.utf_8_decode(sample, "strict", len(sample) < SAMPLE_BYTES)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _count_rows(path: Path) -> int:
    """Count bytes and lines without keeping them, so that a file past a limit never fills the memory."""
    limits.enforce(path.name, path.stat().st_size, limits.UNPACKED_BYTES, "bytes unpacked")
    size = lines = 0
    with _open(path) as stream:
        while block := stream.read(2**22):
            size, lines = size + len(block), lines + (block.count(b"\n") or block.count(b"\r"))
            limits.enforce(path.name, size, limits.UNPACKED_BYTES, "bytes unpacked")
            limits.enforce(path.name, lines - HEAD_ROWS, limits.ROWS, "rows")
    return lines - HEAD_ROWS


def _lines(text: IO[str], name: str) -> Iterator[str]:
    while line := text.readline(limits.LINE_CHARACTERS + 1):
        if len(line) > limits.LINE_CHARACTERS:
            limits.enforce(f"A line of {name}", len(line), limits.LINE_CHARACTERS, "characters")
        yield line


def _separator(head: list[str]) -> str:
    """The separator that cuts the most lines into one same number of fields."""

    def regularity(separator: str) -> tuple[int, int]:
        rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, lines = max(widths.items(), key=lambda item: item[1], default=(0, 0))
        # A header that is one field short, as R writes it, still agrees with its rows.
        has_header = width > 2 and widths[width - 1] == 1 and separator in head[0]
        return lines + has_header, -SEPARATORS.index(separator)

    best = max(SEPARATORS, key=regularity)
    return best if 2 * regularity(best)[0] >= min(sum(1 for line in head if line.strip()), 4) else ","


def _rows(lines: Iterator[str], separator: str, name: str) -> Iterator[Row]:
    # The strict reader refuses a quote that never closes, which would swallow the rows after it,
    # but also a space after a closing quote, which is harmless.
    padded = f'" {separator}'
    trimmed = (line.replace(padded, f'"{separator}') for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{name} can't be read at line {reader.line_num:,}: {error}. Look for a stray quote on or above that line."
        ) from error


def _is_well_quoted(line: str, separator: str) -> bool:
    try:
        list(_rows(iter([line]), separator, ""))
    except InputError:
        return False
    return True


def _decimal(table: Table, separator: str) -> str | None:
    """The file's decimal mark. Without proof, only the usual pairs with a separator are assumed."""
    columns = list(table.columns.values())[:300]
    cells = (cell for column in columns for cell in column.drop_null()[:200].to_pylist())
    marked = [cell for cell in cells if "." in cell or "," in cell]
    uses_commas = any("," in cell and cell[0].isdigit() for cell in marked)
    usual = separator == "," or (separator != ";" and not uses_commas)
    return shown_decimal(marked) or ("." if usual else None)


def delimited_tables(path: Path, given_encoding: str | None) -> Iterator[Table]:
    """The file's table in blocks of rows."""
    encoding = _encoding(path, given_encoding)
    with io.TextIOWrapper(_open(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
        lines = _lines(text, path.name)
        head = read_head(lines)
        if head and head[0].lower().startswith("sep="):
            head[0] = "\n"
        comments = next((at for at, line in enumerate(head) if not is_comment(line)), 0)
        separator = _separator([line[:100_000] for line in head[max(0, comments - 1) :]])
        # Comments are prose, whose quotes need not pair.
        head[:comments] = [
            line if _is_well_quoted(line, separator) else line.replace('"', "") for line in head[:comments]
        ]
        tables = grid_tables(_rows(chain(head, lines), separator, path.name), path.name)
        rows = _count_rows(path)
        first = next(tables)
        limits.enforce_shape(path.name, rows, len(first.columns))
        decimal = _decimal(first, separator)
        for table in chain([first], tables):
            yield replace(table, decimal=decimal, encoding=encoding)
