"""The largest input that we accept. Each limit is checked before the memory is spent."""

from anchormap.messages import InputError

ROWS = 20_000_000
COLUMNS = 100_000
CELLS = 500_000_000
CATEGORIES = 1_000
ANCHORS = 200
MEASURES = 500
CARDS = 256
SHEETS = 500
LINE_CHARACTERS = 10_000_000
IMAGE_PIXELS = 100_000_000
UNPACKED_BYTES = 4 * 2**30
ARCHIVE_BYTES = 2**30
ARRAY_BYTES = 2 * 2**30
WORKBOOK_CELLS = 30_000_000


def enforce(subject: str, amount: int, limit: int, unit: str) -> None:
    """Refuse an amount above its limit, and name the limit."""
    if amount > limit:
        raise InputError(f"{subject} is past the limit of {limit:,} {unit}: it has at least {amount:,}.")


def enforce_shape(subject: str, rows: int, columns: int) -> None:
    """Refuse a table with too many rows, columns or cells."""
    enforce(subject, columns, COLUMNS, "columns")
    enforce(subject, rows, ROWS, "rows")
    enforce(subject, rows * columns, CELLS, "cells")
