"""The output folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from anchormap.messages import InputError
from anchormap.report.csv_files import write_csv
from anchormap.report.explain_page import explain_page
from anchormap.runtime import Runtime
from anchormap.store.saved import write_model
from anchormap.store.transaction import transaction
from anchormap.workflows.explanation import Explanation


def _write_tables(result: Any, draft: Path) -> None:
    (draft / "tables").mkdir()
    for name, table in result.tables.items():
        write_csv(table, draft / "tables" / f"{name}.csv")


def _write_summary(result: Any, draft: Path, runtime: Runtime) -> None:
    summary = result.summary | {
        "seconds": result.summary["seconds"] | runtime.seconds,
        "findings": result.findings,
        "warnings": [asdict(notice) for notice in result.warnings],
    }
    (draft / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")


def save(result: Explanation, folder: str | Path, *, quiet: bool = False) -> Path:
    """Write all that the command writes, and return the path of the page to open.

    The folder keeps its earlier result until the new one is whole, and files of your own are never touched.
    """
    if not isinstance(result, Explanation):
        raise InputError(f"`save` takes a result of anchormap, not a {type(result).__name__}.")
    folder, runtime = Path(folder), Runtime(quiet=quiet)
    with transaction(folder) as draft:
        with runtime.stage("report"):
            page, pictures = explain_page(result, runtime)
            (draft / "report.html").write_text(page, encoding="utf-8")
            (draft / "figures").mkdir()
            for picture in pictures:
                (draft / "figures" / f"{picture.name}.svg").write_text(picture.svg, encoding="utf-8")
        with runtime.stage("write"):
            _write_tables(result, draft)
            write_model(result, draft)
        _write_summary(result, draft, runtime)
    return folder / "report.html"
