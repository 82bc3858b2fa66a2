"""What a deck's folder carries from one round to the next: changed workbooks, and the last report."""

import shutil
from itertools import chain, count
from pathlib import Path

from anchormap.messages import listing
from anchormap.ratings.raters import RATER_TABLES
from anchormap.report.organizing.cards_page import cards_page
from anchormap.report.organizing.interview_page import interview_page
from anchormap.report.organizing.protection import AUDIT, CARDS, REPORT, workbook_cards, workbooks
from anchormap.report.organizing.workbook import write_workbook
from anchormap.store.ownership import is_unchanged, recorded
from anchormap.store.saved import ARRAYS, TREE, saved_kind
from anchormap.workflows.organizing.deck import Deck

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
    outdated = {f"tables/{name}.csv" for name in RATER_TABLES if deck.tables.keys() & RATER_TABLES}
    earlier = {name for name in manifest if name.startswith(("tables/", "figures/", f"{EARLIER_MODEL}/", AUDIT))}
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
