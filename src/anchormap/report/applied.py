"""The file that `apply` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anchormap.messages import InputError, Notice
from anchormap.report.csv_files import write_csv
from anchormap.runtime import Runtime
from anchormap.store.saved import load
from anchormap.store.transaction import is_ours, whole_file
from anchormap.tables.reader import read_tables, stack
from anchormap.workflows.atlas import Atlas, place_rows
from anchormap.workflows.deck import Deck


def _require_free(out: Path, tables: Sequence[Path]) -> None:
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz") or out.is_dir():
        raise InputError(f"--out is '{out}', but `apply` writes one CSV file. Give a name that ends in .csv.")
    if out.exists() and (is_ours(out) or any(table.exists() and out.samefile(table) for table in tables)):
        raise InputError(f"--out would overwrite '{out}', which is an input or part of a result. Choose another.")


def write_applied(
    folder: Path, tables: Sequence[Path], out: Path, *, embedding: Any, images: Any, sheet: str | None, **running: Any
) -> tuple[int, list[Notice]]:
    """Place the tables' rows and write them. Gives their number, and the warnings."""
    _require_free(out, tables)
    result, runtime = load(folder), Runtime(**running)
    if isinstance(result, Deck):
        raise InputError(f"'{folder}' holds cards that have no scores yet. Run `organize` on it first.")
    if isinstance(result, Atlas):
        placed, notices = place_rows(result, list(tables), sheet=sheet, device=runtime.device)
    else:
        table = stack(read_tables(list(tables), sheet=sheet))
        placed, notices = result._placer.place(table, embedding=embedding, images=images, device=runtime.device)
    with whole_file(out) as draft, draft.open("wb") as stream:
        write_csv(placed, stream)
    return len(placed), notices
