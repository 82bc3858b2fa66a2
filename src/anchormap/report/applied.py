"""The file that `apply` writes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from anchormap.catalogue.codes import Code
from anchormap.messages import InputError, Notice
from anchormap.report.csv_files import write_csv
from anchormap.runtime import Runtime
from anchormap.store.saved import load
from anchormap.store.transaction import is_ours, whole_file
from anchormap.workflows.explaining.settings import ApplySettings
from anchormap.workflows.explaining.streaming import Placed, place_files
from anchormap.workflows.organizing.atlas import Atlas, place_rows
from anchormap.workflows.organizing.deck import Deck


def _require_free(out: Path, tables: Sequence[Path]) -> None:
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz") or out.is_dir():
        raise InputError(f"--out is '{out}', but `apply` writes one CSV file. Give a name that ends in .csv.")
    if out.exists() and (is_ours(out) or any(table.exists() and out.samefile(table) for table in tables)):
        raise InputError(f"--out would overwrite '{out}', which is an input or part of a result. Choose another.")


def _first_of_each(found: Sequence[tuple[int, int, list[Notice]]]) -> list[Notice]:
    """A count in a warning is of one block of rows. Of several blocks, each kind is told for its first."""
    if len(found) == 1:
        return found[0][2]
    told: dict[str, Notice] = {}
    for first, last, notices in found:
        for notice in notices:
            where = "" if notice.code == Code.DRIFT else f"First in rows {first:,} to {last:,}: "
            told.setdefault(notice.code, Notice(notice.code, where + notice.message))
    return list(told.values())


def write_applied(folder: Path, tables: Sequence[Path], out: Path, settings: ApplySettings) -> tuple[int, list[Notice]]:
    """Place the tables' rows and write them as they come. Gives their number, and the warnings."""
    _require_free(out, tables)
    result, runtime = load(folder), Runtime.of(settings)
    if isinstance(result, Deck):
        raise InputError(f"'{folder}' holds cards that have no scores yet. Run `organize` on it first.")
    blocks: Iterable[Placed]
    if isinstance(result, Atlas):
        blocks = [place_rows(result, list(tables), settings, runtime=runtime)]
    else:
        blocks = place_files(result.fitted, tables, settings, runtime)
    rows, found = 0, []
    with whole_file(out) as draft, draft.open("w+b") as stream:
        for placed, notices in blocks:
            write_csv(placed, stream, header=rows == 0)
            found.append((rows + 1, rows := rows + len(placed), notices))
    return rows, _first_of_each(found)
