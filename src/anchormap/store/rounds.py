"""What a deck's folder carries from one round to the next: changed workbooks, and the last report."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, count
from pathlib import Path

from anchormap.files.reader import read_table
from anchormap.messages import InputError, listing
from anchormap.organizing.asking.answers import Answers
from anchormap.organizing.asking.expert import as_deck
from anchormap.organizing.asking.pages import cards_page, interview_page
from anchormap.organizing.asking.raters import RATER_TABLES
from anchormap.organizing.asking.workbook import SHEET, write_workbook
from anchormap.organizing.deck import Deck
from anchormap.settings import Reading
from anchormap.store.saved import ARRAYS, PRIVATE_RATERS, TREE, load, saved_kind
from anchormap.store.transaction import is_unchanged, locked, recorded, refuse_work, settle

LARGEST_RATINGS_FILE = 5_000_000
"""In bytes. A larger file is a table of data, and would be slow to look through."""
CARDS, REPORT, AUDIT = "cards.html", "report.html", "audit.xlsx"
_HELD = {
    "Explanation": "a fitted result of `explain`",
    "UpdatedModel": "an updated model",
    "Deck": "a fitted result of `cards` or `organize`",
    "Atlas": "a fitted result of `cards` or `organize`",
    "Validation": "a result of `validate`",
    "Sheets": "a result of `why`",
    "Comparison": "a result of `compare`",
    "ModelComparison": "a comparison of two models",
}
"""Each class of result in words. Those with the same words are one kind, and may follow each other in a folder."""


def require_same_kind(folder: Path, kind: str) -> None:
    """Refuse a folder that holds another kind of result than the class named `kind`."""
    held = saved_kind(folder)
    if held is not None and _HELD.get(held, held) != _HELD.get(kind, kind):
        raise InputError(
            f"'{folder}' holds {_HELD.get(held, 'another kind of result')}, which this would replace. "
            "Choose another --out."
        )


def _named_cards(path: Path, sheet: str | None = None) -> set[str]:
    """The cards, or the interview's profiles, that a file has lines for."""
    try:
        table = read_table(path, Reading(sheet=sheet))
    except InputError:
        return set()
    return set(table.text(name)) if (name := table.match("card") or table.match("a")) else set()


def workbooks(folder: Path) -> dict[str, bool]:
    """The folder's workbooks of cards, and whether anyone may have changed each."""
    paths = sorted([*folder.glob("cards.xlsx"), *folder.glob("cards-round-*.xlsx")])
    return {path.name: not is_unchanged(folder, path.name, recorded(folder)) for path in paths}


def workbook_cards(folder: Path) -> dict[str, set[str]]:
    return {name: _named_cards(folder / name, SHEET) for name in workbooks(folder)}


@contextmanager
def updating(folder: Path) -> Iterator[None]:
    """Hold a deck's folder from loading to saving, so that a command starts from the answers that another stored."""
    with locked(folder) if saved_kind(folder) else nullcontext():
        yield


def held_deck(folder: Path) -> Deck | None:
    """The deck that a folder holds. One that can't be opened may store answers, so it is refused."""
    if saved_kind(folder) not in ("Deck", "Atlas") and CARDS not in recorded(folder):
        return None
    try:
        return as_deck(load(folder))
    except InputError as error:
        raise InputError(
            f"'{folder}' holds a deck that can't be opened, and may store answers. Restore its 'model' folder from "
            "a copy, or choose another --out."
        ) from error


def _card_names(deck: Deck) -> set[str]:
    return {card.name for card in deck.card_list}


def continues(deck: Deck | None, held: Deck) -> bool:
    """Whether `deck` has all the cards of the held one, which has some."""
    return deck is not None and set() < _card_names(held) <= _card_names(deck)


def _answer_files(folder: Path, held: Deck) -> list[str]:
    """Answers that lie in the folder, and would mean nothing without their deck."""
    names, manifest = {*_card_names(held), *held.interview.names}, recorded(folder)
    others = [path for path in sorted(folder.iterdir()) if path.name not in manifest and path.is_file()]
    tables = [path for path in others if path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".ods")]
    found = [path.name for path in tables if path.stat().st_size <= LARGEST_RATINGS_FILE and names & _named_cards(path)]
    return sorted({*found, *(name for name, is_changed in workbooks(folder).items() if is_changed)})


def require_answers_kept(folder: Path, held: Deck, deck: Deck | None) -> None:
    """Refuse to put `deck`, or a result without one, in the place of answers to the `held` one."""
    if deck is None or not deck.raters:
        held.require_answers()
    if deck is not None and continues(deck, held):
        lacking = Answers(deck.answers, deck.choices).lacking(Answers(held.answers, held.choices))
        if lost := sorted(lacking - set(deck.former_raters)):
            raise InputError(
                f"'{folder}' stores ratings of {listing(lost)} that this result lacks. Go on from the deck that "
                "`load` gives for that folder, or choose another."
            )
    elif (files := _answer_files(folder, held)) or held.raters or any(card.round > 1 for card in held.card_list):
        where = f" (in {listing(files)})" if files else ""
        raise InputError(f"'{folder}' holds a deck with notes or with ratings{where}. Choose another --out.")


def require_no_cards(folder: Path, held: Deck | None) -> None:
    """Refuse to put a result without cards in the place of cards, which may be out with an expert."""
    if held is not None and held.card_list:
        raise InputError(
            f"'{folder}' holds cards, which this would remove. Give `organize` that folder in place of the table, "
            "or choose another --out."
        )


def require_unchanged(folder: Path) -> None:
    """Refuse, before any work is done, a folder whose report or tables someone has worked in."""
    refuse_work(folder, (), staying=workbooks(folder))


def require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Can't write to '{folder}': '{existing}' is not a folder that you may change.")
    settle(folder)
    refuse_work(folder, (REPORT, CARDS, "cards.xlsx", "summary.json", TREE, ARRAYS), staying=recorded(folder))


def require_replaceable(folder: Path, kind: str) -> None:
    """Refuse, before any work is done, a folder that a new result of the class named `kind` could not be written to."""
    require_same_kind(folder, kind)
    require_writable(folder)
    if (held := held_deck(folder)) is not None:
        require_answers_kept(folder, held, None)


EARLIER_ROUND, EARLIER_MODEL = "earlier-round.txt", "earlier-round"
_ADVICE = "Run `organize` with the new ratings to bring them up to date."
_BANNER = (
    b'<p class="warning" id="earlier-round">This report and its scores are from an earlier round of cards. '
    b"Run <code>organize</code> with the new ratings to bring them up to date.</p>"
)


def write_expert_pages(deck: Deck, draft: Path) -> None:
    (draft / CARDS).write_text(cards_page(deck), encoding="utf-8")
    (draft / "interview.html").write_text(interview_page(deck), encoding="utf-8")


def keep_workbooks(deck: Deck, draft: Path, folder: Path) -> set[str]:
    """Write a workbook for the cards that no kept one has. Gives those kept.

    A workbook stays if it was changed, or if it already has every card, since it may be open right now.
    """
    names, cards = [card.name for card in deck.card_list], workbook_cards(folder)
    is_complete = set().union(*cards.values()) == set(names)
    kept = {file for file, is_changed in workbooks(folder).items() if is_changed or is_complete}
    if uncovered := [name for name in names if not any(name in cards[file] for file in kept)]:
        stem = f"cards-round-{deck.card_list[-1].round}"
        files = chain(["cards.xlsx", f"{stem}.xlsx"], (f"{stem}-{at}.xlsx" for at in count(2)))
        write_workbook(deck, uncovered, draft / next(file for file in files if file not in kept))
    return kept


def keep_report(deck: Deck, draft: Path, folder: Path) -> set[str]:
    """Mark the report and tables of an organized folder as the earlier round's. Gives the files that stay."""
    manifest, report = recorded(folder), folder / REPORT
    outdated = {name for name in manifest if Path(name).stem in RATER_TABLES and deck.tables.keys() & RATER_TABLES}
    places = ("tables/", "figures/", f"{PRIVATE_RATERS}/", f"{EARLIER_MODEL}/", AUDIT)
    earlier = {name for name in manifest if name.startswith(places)}
    kept = {name for name in earlier - outdated if not (draft / name).exists()} | {REPORT}
    if saved_kind(folder) == "Atlas":
        # Scores that were published must still answer `apply`, `why` and `compare` while the next round is out.
        (draft / EARLIER_MODEL / TREE).parent.mkdir(parents=True)
        for name in (TREE, ARRAYS):
            shutil.copyfile(folder / name, draft / EARLIER_MODEL / name)
            kept.add(f"{EARLIER_MODEL}/{name}")
    if report.is_file() and (manifest[REPORT] is None or is_unchanged(folder, REPORT, manifest)):
        page = report.read_bytes().replace(_BANNER, b"")
        (draft / REPORT).write_bytes(page.replace(b"<main>", b"<main>" + _BANNER, 1))
    lines = [f"These files are from an earlier round of cards. {_ADVICE}", "", *sorted(kept), ""]
    (draft / EARLIER_ROUND).write_text("\n".join(lines), encoding="utf-8")
    return kept


def what_stayed(deck: Deck, folder: Path) -> list[str]:
    """Sentences on the files that a new round left alone."""
    sentences = []
    if changed := [name for name, is_changed in workbooks(folder).items() if is_changed]:
        newest = [folder / name for name, cards in workbook_cards(folder).items() if deck.card_list[-1].name in cards]
        sentences.append(
            f"{listing(changed, quote=False)} stayed as filled in. "
            f"The cards still to rate are also in {listing(newest, quote=False)}."
        )
    if EARLIER_ROUND in recorded(folder):
        sentences.append(f"The report and scores stay, marked as from the earlier round. {_ADVICE}")
    if saved_kind(folder / EARLIER_MODEL):
        sentences.append(f"Until then, give {folder / EARLIER_MODEL} to `apply`, `why` and `compare`.")
    return sentences
