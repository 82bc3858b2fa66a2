"""The output folder."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from anchormap.catalogue.tables import OF_RATERS, PRIVATE_TABLES, Tables
from anchormap.explaining.audit.comparison import ModelComparison
from anchormap.explaining.explanation import Explanation, UpdatedModel
from anchormap.explaining.formula.calculator import calculator, calculator_page
from anchormap.explaining.reuse.validation import Validation
from anchormap.files.writing import write_csv
from anchormap.messages import InputError
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.deck import Deck
from anchormap.organizing.publishing.audit import write_audit
from anchormap.organizing.publishing.comparison import Comparison
from anchormap.results import Line, Result, Sheets
from anchormap.runtime import Runtime
from anchormap.store.rounds import (
    AUDIT,
    CARDS,
    REPORT,
    continues,
    held_deck,
    keep_report,
    keep_workbooks,
    require_answers_kept,
    require_no_cards,
    require_same_kind,
    require_writable,
    write_expert_pages,
)
from anchormap.store.saved import PRIVATE, PRIVATE_RATERS, load, saved_kind, write_model
from anchormap.store.transaction import recorded, transaction

if TYPE_CHECKING:
    from anchormap.pages.drawing import Picture


def _write_calculator(result: Explanation, draft: Path) -> Line | None:
    if form := calculator(result):
        (draft / "calculator.html").write_text(calculator_page(result, form), encoding="utf-8")
    return form


def _page(result: Result, draft: Path, runtime: Runtime) -> tuple[str, list["Picture"]]:
    from anchormap.explaining.anchors.section import items_page
    from anchormap.explaining.audit.comparison_page import model_comparison_page
    from anchormap.explaining.explorer.page import EXPLORER, explorer_page
    from anchormap.explaining.page import explain_page, validation_page
    from anchormap.explaining.reuse.sheet import patient_page
    from anchormap.organizing.page import atlas_page
    from anchormap.organizing.publishing.comparison_page import comparison_page
    from anchormap.organizing.publishing.pages import appeal_page

    if isinstance(result, Atlas):
        return atlas_page(result)
    if isinstance(result, Comparison):
        return comparison_page(result)
    if isinstance(result, ModelComparison):
        return model_comparison_page(result)
    if isinstance(result, UpdatedModel):
        return validation_page(result, has_calculator=bool(_write_calculator(result.model, draft)))
    if isinstance(result, Validation):
        return validation_page(result)
    if isinstance(result, Sheets):
        return appeal_page(result) if result.summary["of"] == "organize" else patient_page(result)
    assert isinstance(result, Explanation)
    if result.explored is not None:
        (draft / PRIVATE).mkdir(exist_ok=True)
        page = explorer_page(result.explored, result.summary, result.withholding)
        (draft / PRIVATE / EXPLORER).write_text(page, encoding="utf-8")
    if Tables.ANCHOR_ITEMS in result.tables:
        (draft / PRIVATE).mkdir(exist_ok=True)
        (draft / PRIVATE / f"{Tables.ANCHOR_ITEMS}.html").write_text(items_page(result), encoding="utf-8")
    return explain_page(result, _write_calculator(result, draft), runtime)


def write_report(result: Result, draft: Path, runtime: Runtime) -> None:
    """Pages are imported only here, since cards have no figures, and start sooner without matplotlib."""
    from anchormap.organizing.page import analyst_page
    from anchormap.pages.drawing import with_figures

    pages = {draft / REPORT: _page(result, draft, runtime)}
    if isinstance(result, Atlas):
        (draft / PRIVATE_RATERS).mkdir(exist_ok=True)
        pages[draft / PRIVATE_RATERS / "notes.html"] = analyst_page(result)
    pictures = [picture for _, own in pages.values() for picture in own]
    svgs = runtime.forked("Figures", [picture.draw for picture in pictures])
    drawn = {picture.name: svg for picture, svg in zip(pictures, svgs, strict=True)}
    for path, (page, _) in pages.items():
        path.write_text(with_figures(page, drawn), encoding="utf-8")
    (draft / "figures").mkdir()
    for name, svg in drawn.items():
        (draft / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")


def _write_data(result: Result, draft: Path) -> None:
    for name, table in result.tables.items():
        folder = draft / (PRIVATE if name in PRIVATE_TABLES else PRIVATE_RATERS if name in OF_RATERS else "tables")
        folder.mkdir(exist_ok=True)
        with (folder / f"{name}.csv").open("wb") as stream:
            write_csv(table, stream)
    write_model(result, draft)


def _write_result(result: Result, deck: Deck | None, draft: Path, runtime: Runtime) -> None:
    """The data and a ranking's workbook are written while the report is drawn."""
    tasks = {"The tables": lambda _: _write_data(result, draft)}
    if isinstance(result, Atlas) and not result.fitted.no_workbook:
        tasks["The workbook"] = lambda _: write_audit(result, draft / AUDIT)
    with ExitStack() as begun:
        awaited = [begun.enter_context(runtime.beside(*task)) for task in tasks.items()]
        if not isinstance(result, Deck):
            with runtime.stage("report"):
                write_report(result, draft, runtime)
        with runtime.stage("write"):
            if deck is not None:
                write_expert_pages(deck, draft)
            for finish in awaited:
                finish()


def _write_summary(result: Result, draft: Path, runtime: Runtime) -> None:
    summary = result.summary | {
        "seconds": result.summary["seconds"] | runtime.seconds,
        "findings": result.findings,
        "warnings": [{"code": notice.code, "message": notice.message} for notice in result.warnings],
    }
    (draft / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")


def _require_not_source(result: Result, folder: Path) -> None:
    """An update of an update is of the same kind as the model that it came from."""
    if not isinstance(result, UpdatedModel) or saved_kind(folder) is None:
        return
    if len(updates := result.model.fitted.updates) > 1 and len(load(folder).model.fitted.updates) < len(updates):
        raise InputError(f"'{folder}' holds an earlier model, which this update would replace. Choose another --out.")


def save(result: Result, folder: str | Path, *, quiet: bool = False) -> Path:
    """Write all that the command writes, and return the path of the page to open.

    It waits for any other command in the folder, which keeps its earlier result until the new one is whole.
    Files of your own, and files that anyone has changed, are never replaced.

    Raises:
        InputError: If the folder can't be written, or holds answers that this result lacks, or a changed report or
            table that it would replace.
    """
    if not isinstance(result, Result):
        raise InputError(f"`save` takes a result of anchormap, not a {type(result).__name__}.")
    folder, runtime = Path(folder), Runtime(quiet=quiet)
    deck = result.deck if isinstance(result, Atlas) else result if isinstance(result, Deck) else None
    require_writable(folder)
    with transaction(folder) as draft:
        if (held := held_deck(folder)) is not None:
            require_answers_kept(folder, held, deck)
        require_same_kind(folder, type(result).__name__)
        if deck is not None and not deck.card_list:
            require_no_cards(folder, held)
            deck = None
        _require_not_source(result, folder)
        _write_result(result, deck, draft.path, runtime)
        _write_summary(result, draft.path, runtime)
        if held is not None:
            # Looked at again, and last, since someone may have saved their ratings while we wrote.
            require_answers_kept(folder, held, deck)
        if deck is not None:
            draft.kept.update(keep_workbooks(deck, draft.path, folder))
        if isinstance(result, Deck) and held is not None and REPORT in recorded(folder):
            if not continues(result, held):
                raise InputError(
                    f"'{folder}' holds the scores of another deck, which this would replace. Choose another --out."
                )
            draft.kept.update(keep_report(result, draft.path, folder))
    return folder / (CARDS if isinstance(result, Deck) else REPORT)
