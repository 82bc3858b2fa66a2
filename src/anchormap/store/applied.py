"""The file that `apply` writes."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from anchormap.catalogue.codes import Code
from anchormap.explaining.explanation import UpdatedModel
from anchormap.explaining.reuse.applying import Placed, place_files
from anchormap.explaining.settings import ApplySettings
from anchormap.files.writing import write_csv
from anchormap.messages import InputError, Notice, say
from anchormap.organizing.atlas import Atlas, place_rows
from anchormap.organizing.deck import Deck
from anchormap.runtime import Runtime
from anchormap.store.saved import load
from anchormap.store.transaction import digest, is_ours, read_manifest, whole_file


def _record(out: Path) -> Path:
    """The digest lies beside the file, since the model's folder may be read-only, or another one next time."""
    return out.with_name(f".{out.name}.anchormap")


def _written_digest(out: Path) -> str | None:
    return read_manifest(_record(out)).get("sha256")


def _require_free(out: Path, inputs: Sequence[Path]) -> None:
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz") or out.is_dir():
        raise InputError(f"--out is '{out}', but `apply` writes one CSV file. Give a name that ends in .csv.")
    if out.exists() and (is_ours(out) or any(path.exists() and out.samefile(path) for path in inputs)):
        raise InputError(f"--out would overwrite '{out}', which is an input or part of a result. Choose another.")
    try:
        if out.exists() and out.stat().st_size and digest(out) != _written_digest(out):
            fact = "has been changed since `apply` wrote it" if _written_digest(out) else "`apply` didn't write"
            raise InputError(f"--out would overwrite '{out}', which {fact}. Choose another, or delete it first.")
    except OSError as error:
        raise InputError(f"Can't read '{out}': {error.strerror}. Close it if it is open.") from error


@contextmanager
def _applied_file(out: Path) -> Iterator[IO[bytes]]:
    with whole_file(out) as draft:
        with draft.open("w+b") as stream:
            yield stream
        written = digest(draft)
        # Looked at again, since placing the rows may have taken hours.
        _require_free(out, ())
    with whole_file(_record(out)) as draft:
        draft.write_text(json.dumps({"sha256": written}), encoding="utf-8")


def _first_of_each(found: Sequence[tuple[int, int, list[Notice]]]) -> list[Notice]:
    """A count in a warning is of one block of rows. Of several blocks, each kind is told for its first."""
    if len(found) == 1:
        return found[0][2]
    told: dict[str, Notice] = {}
    for first, last, notices in found:
        for notice in notices:
            where = "" if notice.code == Code.DRIFT else f"First in rows {first:,} to {last:,}: "
            told.setdefault(notice.code, replace(notice, message=where + notice.message))
    return list(told.values())


def write_applied(folder: Path, tables: Sequence[Path], out: Path, settings: ApplySettings) -> tuple[int, list[Notice]]:
    """Place the tables' rows and write them as they come. Gives their number, and the warnings."""
    arrays = [
        Path(source)
        for source in (settings.embedding, settings.images, settings.curves, settings.log_risk, settings.history)
        if isinstance(source, str | Path) and os.path.lexists(source)
    ]
    _require_free(out, [*tables, *arrays])
    result, runtime = load(folder), Runtime.of(settings)
    result = result.model if isinstance(result, UpdatedModel) else result
    if isinstance(result, Deck):
        raise InputError(f"'{folder}' holds cards that have no scores yet. Run `organize` on it first.")
    blocks: Iterable[Placed]
    if isinstance(result, Atlas):
        blocks = [place_rows(result, list(tables), settings, runtime=runtime)]
    else:
        say(result.model_sentence(settings))
        given = replace(settings, horizon=result.horizons(settings.horizon))
        blocks = place_files(result, tables, given, runtime)
    rows, found = 0, []
    with _applied_file(out) as stream:
        for placed, notices in blocks:
            write_csv(placed, stream, header=rows == 0)
            found.append((rows + 1, rows := rows + len(placed), notices))
    return rows, [*([] if isinstance(result, Atlas) else result.cautions(settings)), *_first_of_each(found)]
