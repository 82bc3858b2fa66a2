"""An expert's ratings are hours of work. Nothing overwrites them, or the deck that they belong to."""

import json
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.ratings.choices import holds_choices
from anchormap.report.organizing.workbook import SHEET, is_as_written
from anchormap.settings import Reading
from anchormap.store.ownership import MANIFEST, current_file, is_unchanged, read_manifest, recorded, refuse_changed
from anchormap.store.saved import load, saved_kind
from anchormap.store.transaction import require_writable
from anchormap.workflows.organizing.expert import as_deck

LARGEST_RATINGS_FILE = 5_000_000
AUDIT = "audit.xlsx"
ROUNDS = "model/rounds.json"
"""The names of a deck's cards, whether it has been rated and by whom, for a quick look without loading it."""
_HELD = {
    "Explanation": "a fitted result of `explain`",
    "UpdatedModel": "an updated model",
    "Deck": "a fitted result of `cards` or `organize`",
    "Atlas": "a fitted result of `cards` or `organize`",
    "Validation": "a result of `validate`",
    "Sheets": "a result of `why`",
    "Comparison": "a result of `compare`",
}
"""Each class of result in words. Those with the same words are one kind, and may follow each other in a folder."""
_DEMOS = {
    "survival": "A simulated cohort",
    "ratings": "Simulated hospitals",
    "histories": "A simulated cohort with visits",
    "images": "Handwritten digits with simulated survival times",
}
"""The table of each demo."""


def require_same_kind(folder: Path, kind: str) -> None:
    """Refuse a folder that holds another kind of result than the class named `kind`."""
    held = saved_kind(folder)
    if held is not None and _HELD.get(held, held) != _HELD.get(kind, kind):
        raise InputError(
            f"'{folder}' holds {_HELD.get(held, 'another kind of result')}, which this would replace. "
            "Choose another --out."
        )


def require_demo(folder: Path, name: str) -> None:
    """Refuse a folder that holds anything but this demo: simulated results never take the place of real ones."""
    if saved_kind(folder) is None:
        return
    result = load(folder)
    if result.summary.get("table") != _DEMOS[name] or "simulated" not in "".join(result.findings[:1]):
        raise InputError(
            f"'{folder}' holds a result other than this demo, which it would replace. Choose another --out."
        )


def _read(path: Path, sheet: str | None = None) -> Table | None:
    try:
        return read_table(path, Reading(sheet=sheet)) if path.stat().st_size <= LARGEST_RATINGS_FILE else None
    except InputError:
        return None


def _cards_in(table: Table | None) -> set[str]:
    return set(table.text(name)) if table is not None and (name := table.match("card")) else set()


def _has_entries(table: Table, names: Collection[str]) -> bool:
    return any(table.columns[found].null_count < len(table) for name in names if (found := table.match(name)))


def _is_untouched(path: Path, cards: set[str]) -> bool:
    """The first release kept no digests, so a workbook of its is compared with one that is made afresh."""
    manifest = recorded(path.parent)
    try:
        if path.name not in manifest or manifest[path.name]:
            # After a move that was cut short, it may still be the workbook of the result before.
            return any(
                is_unchanged(path, path.name, each) for each in (manifest, read_manifest(path.parent / MANIFEST))
            )
        deck = as_deck(load(path.parent))
        names = [card.name for card in deck.card_list if card.name in cards]
        return bool(names) and is_as_written(deck, names, path)
    except (InputError, OSError, BadZipFile):
        return False


def _workbook_paths(folder: Path) -> list[Path]:
    return sorted([*folder.glob("cards.xlsx"), *folder.glob("cards-round-*.xlsx")])


def workbooks(folder: Path) -> dict[str, tuple[set[str], bool]]:
    """The folder's workbooks, each with its cards and whether anyone has changed it."""
    found = {path: _cards_in(_read(path, SHEET)) for path in _workbook_paths(folder)}
    return {path.name: (cards, not _is_untouched(path, cards)) for path, cards in found.items()}


def require_unchanged(folder: Path) -> None:
    """Refuse, before any work is done, a folder whose report or tables someone has worked in."""
    refuse_changed(folder, besides=[path.name for path in _workbook_paths(folder)])


def saved_rounds(folder: Path) -> dict:
    try:
        return dict(json.loads(current_file(folder, ROUNDS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _ratings_in(folder: Path, cards: set[str], interview: str) -> list[str]:
    files = [name for name, (_, is_changed) in workbooks(folder).items() if is_changed]
    for path in sorted(folder.iterdir()):
        if (
            path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".ods")
            and path.name != AUDIT
            and (table := _read(path))
        ):
            shown = table.text(name) if (name := table.match("a")) and holds_choices(table) else ()
            is_answered = any(str(each).startswith(f"{interview}-") for each in shown)
            files += [path.name] * bool(is_answered or (_cards_in(table) & cards and _has_entries(table, ["rating"])))
    return list(dict.fromkeys(files))


def require_replaceable(folder: Path, *, by: Collection[str] = ()) -> None:
    """Refuse a folder that holds a rated deck, unless all its cards are among those of the new result."""
    require_writable(folder)
    state = saved_rounds(folder)
    cards = set(state.get("cards", ()))
    if not folder.is_dir() or (cards and cards <= set(by)):
        return
    if (files := _ratings_in(folder, cards, state.get("interview", ""))) or state.get("is_rated"):
        where = f" (in {listing(files)})" if files else ""
        raise InputError(f"'{folder}' holds a deck with notes or with ratings{where}. Choose another --out.")
