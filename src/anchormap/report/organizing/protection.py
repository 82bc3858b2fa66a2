"""An expert's ratings are hours of work. Nothing overwrites them, or the deck that they belong to."""

import json
from collections.abc import Collection
from pathlib import Path

from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.report.organizing.workbook import SHEET
from anchormap.settings import Reading
from anchormap.store.transaction import current_file, require_writable

LARGEST_RATINGS_FILE = 5_000_000
ROUNDS = "model/rounds.json"
"""The names of a deck's cards, and whether it has been rated, for a quick look without loading it."""


def _read(path: Path, sheet: str | None = None) -> Table | None:
    try:
        return read_table(path, Reading(sheet=sheet)) if path.stat().st_size <= LARGEST_RATINGS_FILE else None
    except InputError:
        return None


def _cards_in(table: Table | None) -> set[str]:
    return set(table.text(name)) if table is not None and (name := table.match("card")) else set()


def _has_entries(table: Table, names: Collection[str]) -> bool:
    return any(table.columns[found].null_count < len(table) for name in names if (found := table.match(name)))


def workbooks(folder: Path) -> dict[str, tuple[set[str], bool]]:
    """The folder's workbooks of ours, each with its cards and whether anyone has written in it.

    One that can't be read, or has gained a column, counts as written in.
    """
    found = {}
    for path in sorted([*folder.glob("cards.xlsx"), *folder.glob("cards-round-*.xlsx")]):
        table = _read(path, SHEET)
        is_changed = table is None or len(table.columns) != _saved_state(folder).get("workbook_columns")
        found[path.name] = (_cards_in(table), is_changed or table is None or _has_entries(table, ("rating", "note")))
    return found


def _saved_state(folder: Path) -> dict:
    try:
        return dict(json.loads(current_file(folder, ROUNDS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _ratings_in(folder: Path, cards: set[str]) -> list[str]:
    files = [name for name, (_, is_filled) in workbooks(folder).items() if is_filled]
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".ods") and (table := _read(path)):
            files += [path.name] if _cards_in(table) & cards and _has_entries(table, ["rating"]) else []
    return list(dict.fromkeys(files))


def require_replaceable(folder: Path, *, by: Collection[str] = ()) -> None:
    """Refuse a folder that holds a rated deck, unless all its cards are among those of the new result."""
    require_writable(folder)
    state = _saved_state(folder)
    cards = set(state.get("cards", ()))
    if not folder.is_dir() or (cards and cards <= set(by)):
        return
    if (files := _ratings_in(folder, cards)) or state.get("is_rated"):
        where = f" (in {listing(files)})" if files else ""
        raise InputError(f"'{folder}' holds a deck with ratings{where}, which would be lost. Choose another --out.")
