"""What a deck's folder carries from one round to the next: changed workbooks, and the last report."""

import json
import shutil
from itertools import chain, count
from pathlib import Path

from anchormap.messages import InputError, listing
from anchormap.ratings.raters import RATER_TABLES
from anchormap.report.organizing.cards_page import cards_page
from anchormap.report.organizing.interview_page import interview_page
from anchormap.report.organizing.protection import AUDIT, ROUNDS, saved_rounds, workbooks
from anchormap.report.organizing.workbook import write_workbook
from anchormap.store.ownership import current_file, is_unchanged, recorded
from anchormap.store.saved import ARRAYS, TREE, saved_kind
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.result import Result

REPORT, INTERVIEW, EARLIER_ROUND = "report.html", "interview.html", "earlier-round.txt"
EARLIER_MODEL = "earlier-round"
_ADVICE = "Run `organize` with the new ratings to bring them up to date."
_BANNER = (
    b'<p class="warning" id="earlier-round">This report and its scores are from an earlier round of cards. '
    b"Run <code>organize</code> with the new ratings to bring them up to date.</p>"
)


def _continues(deck: Deck, folder: Path) -> bool:
    """Whether the folder holds this deck, or an earlier round of it."""
    return set() < set(saved_rounds(folder).get("cards", ())) <= set(deck.cards["card"])


def _write_workbook(deck: Deck, draft: Path, folder: Path) -> set[str]:
    """Write a workbook for the cards that no kept one has. Gives those kept.

    A workbook stays if it was changed, or if it already has every card, since it may be open right now.
    """
    names, found = [card.name for card in deck.card_list], workbooks(folder)
    is_complete = set().union(*(cards for cards, _ in found.values())) == set(names)
    kept = {name: cards for name, (cards, is_changed) in found.items() if is_changed or is_complete}
    if uncovered := [name for name in names if not any(name in cards for cards in kept.values())]:
        stem = f"cards-round-{deck.card_list[-1].round}"
        files = chain(["cards.xlsx", f"{stem}.xlsx"], (f"{stem}-{at}.xlsx" for at in count(2)))
        write_workbook(deck, uncovered, draft / next(file for file in files if file not in kept))
    return set(kept)


def _require_kept(deck: Deck, result: Result, folder: Path) -> None:
    """Refuse a deck that would take the place of stored ratings, or of another deck's scores."""
    state = saved_rounds(folder)
    lost = sorted(set(state.get("raters", ())) - {*deck.raters, *deck.former_raters})
    if lost or (state.get("is_rated") and not deck.raters):
        whose = f" of {listing(lost)}" if lost else ""
        raise InputError(
            f"'{folder}' stores ratings{whose} that this result lacks. Go on from the deck that `load` gives for "
            "that folder, or choose another."
        )
    if isinstance(result, Deck) and state and REPORT in recorded(folder) and not _continues(deck, folder):
        raise InputError(
            f"'{folder}' holds the scores of another deck, which this would replace. Choose another --out."
        )


def _keep_model(draft: Path, folder: Path) -> set[str]:
    """Scores that were published must still answer `apply`, `why` and `compare` while the next round is out."""
    names = {name: f"{EARLIER_MODEL}/{name}" for name in (TREE, ARRAYS)}
    if saved_kind(folder) == "Atlas":
        for name, copy in names.items():
            for root in (draft, folder):
                (root / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(current_file(folder, name), draft / copy)
        return set(names.values())
    return set(names.values()) & set(recorded(folder))


def write_expert_pages(deck: Deck, draft: Path) -> None:
    (draft / "cards.html").write_text(cards_page(deck), encoding="utf-8")
    (draft / INTERVIEW).write_text(interview_page(deck), encoding="utf-8")


def write_round(deck: Deck, result: Result, draft: Path, folder: Path) -> set[str]:
    """Write the round's state and the expert's workbook. Gives the files that stay."""
    _require_kept(deck, result, folder)
    is_rated = bool(deck.raters)
    was_rated = _continues(deck, folder) and bool(saved_rounds(folder).get("is_rated"))
    state = {"cards": list(deck.cards["card"]), "is_rated": is_rated or was_rated or deck.card_list[-1].round > 1}
    state |= {"raters": deck.raters, "interview": deck.interview.code}
    (draft / ROUNDS).write_text(json.dumps(state), encoding="utf-8")
    return _write_workbook(deck, draft, folder)


def keep_report(deck: Deck, draft: Path, folder: Path) -> set[str]:
    """Mark the report and tables of an organized folder as the earlier round's. Gives the files that stay."""
    manifest, report = recorded(folder), folder / REPORT
    if REPORT not in manifest or not _continues(deck, folder):
        return set()
    outdated = {f"tables/{name}.csv" for name in RATER_TABLES if deck.tables.keys() & RATER_TABLES}
    earlier = {name for name in manifest if name.startswith(("tables/", "figures/")) and not (draft / name).exists()}
    kept = (earlier - outdated) | {REPORT} | ({AUDIT} & set(manifest)) | _keep_model(draft, folder)
    if report.is_file() and (manifest[REPORT] is None or is_unchanged(report, REPORT, manifest)):
        page = report.read_bytes().replace(_BANNER, b"")
        (draft / REPORT).write_bytes(page.replace(b"<main>", b"<main>" + _BANNER, 1))
    lines = [f"These files are from an earlier round of cards. {_ADVICE}", "", *sorted(kept), ""]
    (draft / EARLIER_ROUND).write_text("\n".join(lines), encoding="utf-8")
    return kept


def what_stayed(deck: Deck, folder: Path) -> list[str]:
    """Sentences on the files that a new round left alone."""
    found, sentences = workbooks(folder), []
    if changed := [name for name, (_, is_changed) in found.items() if is_changed]:
        newest = [folder / name for name, (cards, _) in found.items() if deck.card_list[-1].name in cards]
        sentences.append(
            f"{listing(changed, quote=False)} stayed as filled in. "
            f"The cards still to rate are also in {listing(newest, quote=False)}."
        )
    if EARLIER_ROUND in recorded(folder):
        sentences.append(f"The report and scores stay, marked as from the earlier round. {_ADVICE}")
    if saved_kind(folder / EARLIER_MODEL):
        sentences.append(f"Until then, give {folder / EARLIER_MODEL} to `apply`, `why` and `compare`.")
    return sentences
