"""How a table will be read, and what `check` prints and writes of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from anchormap import limits
from anchormap.catalogue.tables import Tables
from anchormap.cli.options import CheckSettings
from anchormap.explaining.histories.source import checked_measures
from anchormap.files.reader import read_tables, stack
from anchormap.files.table import Table
from anchormap.files.writing import write_csv
from anchormap.messages import InputError, Notice, count, shorten
from anchormap.options import several
from anchormap.settings import Source
from anchormap.store.transaction import whole_file
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import Column
from anchormap.tables.conditions import chosen_rows
from anchormap.tables.dictionary import FIELDS, PRECISION, Dictionary, precision_pairs, read_dictionary
from anchormap.tables.features import ReadAs, code_notices, range_notices, select_features
from anchormap.tables.ids import read_ids
from anchormap.tables.joining import join_tables, make_join
from anchormap.tables.measures import doubtful_measures


@dataclass(frozen=True)
class Check:
    """One table's columns as they will be read, and a dictionary to edit."""

    name: str
    rows: int
    columns: pd.DataFrame
    draft: pd.DataFrame
    notices: tuple[Notice, ...]
    encodings: dict[str, str]


def _values(column: Column) -> str:
    if column.levels is not None:
        return ", ".join(column.levels[:4]) + ", …" * (len(column.levels) > 4)
    known = column.present
    return f"{known.min():.6g} to {known.max():.6g} {column.unit}".strip()


def _draft(lines: pd.DataFrame, doubts: dict[str, str], dictionary: Dictionary) -> pd.DataFrame:
    """Columns that are left out, or that look like no measure, are marked so that they only describe rows."""
    draft, widened = [], set()
    for line in lines.itertuples():
        entry, kind = dictionary[line.column], "describe" if line.read_as == ReadAs.LEFT_OUT else line.read_as
        cells = entry.cells(line.column) | {"type": entry.type or ("describe" if line.column in doubts else kind)}
        draft.append({"column": line.column} | cells | {"name": line.name, "note": line.note})
        widened |= {getattr(entry, field) for field in PRECISION} - {cells[field] for field in PRECISION}
    return pd.DataFrame(draft, columns=["column", *FIELDS, "note"])[~lines["column"].isin(widened)]


def _lines(inputs: pd.DataFrame, table: Table, doubts: dict[str, str]) -> pd.DataFrame:
    """The inputs in the table's own order, with the doubts among their notes."""
    lines = inputs.set_index("column").loc[list(table.columns)].reset_index()
    remarks = lines["column"].map({name: f"looks like {why}" for name, why in doubts.items()}).fillna("")
    return lines.assign(note=["; ".join(filter(None, pair)) for pair in zip(remarks, lines["note"], strict=True)])


def _outcome_notices(table: Table, settings: CheckSettings, id_column: str | None) -> tuple[Notice, ...]:
    if not (settings.time or settings.event):
        return ()
    if not (settings.time and settings.event):
        raise InputError("An outcome needs both --time and --event.")
    return read_outcome(table, settings, read_ids(table, id_column)).notices


def _check(
    table: Table,
    settings: CheckSettings,
    besides: tuple[str, ...] = (),
    files: Sequence[Table] = (),
    id_column: str | None = None,
) -> Check:
    dictionary = read_dictionary(settings.dictionary, table, besides=besides)
    table = table.declaring(dictionary.codes)
    outcome_notices = _outcome_notices(table, settings, id_column)
    # The outcome's far values have been judged with it.
    table = replace(table, real=(*table.real, *filter(None, (settings.time, settings.event))))
    roles, is_cohort = {} if id_column is None else {id_column: "the id"}, settings.time is not None
    table = replace(table, id_column=id_column)
    features = select_features(table, dictionary, roles=roles, most_categories=limits.ROWS, pools_rare=is_cohort)
    doubts, values = doubtful_measures(features.columns, dictionary), {c.name: _values(c) for c in features.columns}
    lines = _lines(features.table(for_terminal=True), table, doubts)
    lines["values"] = lines["column"].map(values).fillna("")
    draft = _draft(_lines(features.table(), table, doubts), doubts, dictionary)
    notices = [
        *outcome_notices,
        *range_notices(features.columns),
        *table.notices,
        *dictionary.notices,
        *code_notices([c for c in features.columns if c.name not in doubts]),
    ]
    encodings = {file.name: file.encoding for file in files or [table] if file.encoding}
    return Check(table.name, len(table), lines, draft, tuple(notices), encodings)


def _history_check(table: Table, settings: CheckSettings) -> Check:
    """A line for each measure."""
    file, dictionary, measures, notices = checked_measures(table, settings)
    lines = [(*line, "" if column is None else _values(column)) for *line, column in measures]
    found = pd.DataFrame(lines, columns=[*Tables.INPUTS.columns, "values"]).astype({"gaps": "Int64"})
    draft, encodings = (
        _draft(found.assign(note=""), {}, dictionary),
        {file.name: file.encoding} if file.encoding else {},
    )
    return Check(file.name, len(file), found, draft, tuple(notices), encodings)


def check(tables: Sequence[Source], settings: CheckSettings) -> list[Check]:
    """Each file on its own or, with an id, the table that `cards` would make of them."""
    read = [chosen_rows(each, settings.where) for each in read_tables(list(tables), settings)]
    if settings.history is not None:
        history = _history_check(table := stack(read), settings)
        id_column = table.find(several(settings.id)[0], "--id")
        return [_check(table, settings, tuple(history.columns["column"]), id_column=id_column), history]
    if not (settings.id or settings.long):
        return [_check(table, settings) for table in read]
    join = make_join(settings.id, settings.long)
    if len(read) == 1 and not join.long:
        return [_check(read[0], settings, id_column=read[0].find(join.ids[0], "--id"))]
    join = replace(join, beside=precision_pairs(settings.dictionary, read[0].beside))
    return [_check(join_tables(read, join)[1], settings, join.ids, read)]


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
