"""What `check` prints and writes."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from anchormap.messages import InputError, count, shorten
from anchormap.report.csv_files import write_csv
from anchormap.store.transaction import whole_file
from anchormap.workflows.check import Check

PRINTED = 300


def _encoding_line(name: str, encoding: str) -> str:
    shown = re.sub(r"^(CP|WINDOWS-)(?=125\d$)", "Windows-", encoding.upper())
    advice = "" if shown.startswith("UTF") else " If its letters look wrong, name another with --encoding."
    return f"{name} was read in the encoding {shown}.{advice}"


def check_text(check: Check) -> str:
    """A line for each column. Of very many, those with something to say."""
    lines = check.columns
    shown = lines if len(lines) <= PRINTED else lines[lines["note"] != ""].head(PRINTED)
    cells = [("column", "read as", "gaps", "values", "note")] + [
        (
            shorten(line.column, 44),
            line.read_as,
            "" if pd.isna(line.gaps) else f"{line.gaps:,}",
            shorten(line.values, 36),
            line.note,
        )
        for line in shown.itertuples()
    ]
    widths = [max(len(line[at]) for line in cells) for at in range(4)]
    body = [
        f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d:{widths[3]}}  {note}".rstrip()
        for a, b, c, d, note in cells
    ]
    if more := len(lines) - len(shown):
        body.append(f"and {count(more, 'more column')}; a draft dictionary lists them all")
    encodings = [_encoding_line(name, encoding) for name, encoding in check.encodings.items()]
    return "\n".join([f"{check.name}: {count(check.rows, 'row')}, {count(len(lines), 'column')}", *body, *encodings])


def write_draft(checks: Sequence[Check], path: Path) -> None:
    if path.exists():
        raise InputError(f"'{path}' exists, and may hold your edits. Choose another name for the draft dictionary.")
    if path.suffix.lower() != ".csv":
        raise InputError(f"The draft dictionary is a CSV file, so its name should end in .csv, unlike '{path}'.")
    lines = pd.concat([check.draft.astype(object) for check in checks]).drop_duplicates("column")
    with whole_file(path) as draft, draft.open("wb") as stream:
        write_csv(lines.replace("", None).astype("string"), stream)
