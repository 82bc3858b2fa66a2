"""Tables with a row for each visit, in which one patient's outcome would count many times."""

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Array, Indices
from anchormap.files.table import Table, is_date
from anchormap.messages import InputError, count
from anchormap.survival.outcome import Outcome
from anchormap.survival.shapes import MOST_COLUMNS
from anchormap.tables.dates import looks_like_date
from anchormap.tables.features import is_id_name
from anchormap.tables.ids import repeated_people

# Two eyes, twins and recurrences end alike now and then, but not in nine of ten patients among this many.
LEAST_PATIENTS, NEARLY_ALL = 10, 0.9
# Where no id is given, the first rows show the pattern, and it must hold for a good part of them.
MOST_ROWS, LEAST_REPEATED = 20_000, 0.1


def _patients(person: Indices, outcome: Outcome) -> pd.DataFrame:
    """A line for each person with several rows."""
    rows = pd.DataFrame({"time": outcome.time, "ended": outcome.event | outcome.competing, "person": person})
    rows = rows[outcome.known & rows["person"].duplicated(keep=False)]
    rows["censored_at"] = rows["time"].mask(rows["ended"])
    lines = rows.groupby("person").agg(
        rows=("time", "size"),
        events=("ended", "sum"),
        first=("time", "min"),
        last=("time", "max"),
        censored_at=("censored_at", "max"),
    )
    return lines[lines["rows"] > 1]


def _pattern(patients: pd.DataFrame, *, is_id: bool) -> str | None:
    """How the rows of those with an event betray visits. Only copies of the outcome can show that a column is an id."""
    ended, spared = patients[patients["events"] > 0], patients[patients["events"] == 0]
    if len(ended) < LEAST_PATIENTS:
        return None
    are_all = ended["events"] == ended["rows"]
    if (are_all & (ended["first"] == ended["last"])).mean() >= NEARLY_ALL:
        return "the same time and event on all their rows"
    if is_id and are_all.all() and len(spared) >= LEAST_PATIENTS:
        return "the event on all their rows or on none"
    if is_id and ((ended["events"] == 1) & (ended["censored_at"] < ended["last"])).all():
        return "an event only ever on the last of their rows"
    return None


def _follows_time(cells: pa.Array, outcome: Outcome) -> bool:
    """Whether a column is the time in another form, whose equal values say nothing of patients."""
    if is_date(cells) or looks_like_date(str(cells[0])):
        return True
    numbers = pd.Series(cells.to_numpy(zero_copy_only=False))
    if numbers.dtype.kind not in "iuf":
        numbers = numbers.str.extract(r"(\d+\.?\d*)")[0].astype(float)
    ranks = pd.DataFrame({"own": numbers, "time": outcome.time}).rank()
    return bool(abs(ranks.corr().iloc[0, 1]) > 0.99)


def _refuse(name: str, patients: pd.DataFrame, pattern: str | None) -> None:
    if pattern:
        ended = patients[patients["events"] > 0]
        raise InputError(
            f"This looks like a row for each visit: patients who repeat in {name} have {pattern}. "
            f"{count(len(ended), 'patient')} with an event would count as {count(int(ended['rows'].sum()), 'row')}, "
            "with values measured after time zero. Give one row for each patient, with what was known at time zero; "
            "or read the rows as a history, with --id, --history-time and --landmark."
        )


def refuse_repeated_outcomes(table: Table, outcome: Outcome, ids: Array | None, own: tuple[str, ...]) -> None:
    """Judge by the ids if they repeat, or else by any column that could be an id. `own` are the outcome's columns."""
    if (person := repeated_people(ids)) is not None:
        _refuse("the id column", patients := _patients(person, outcome), _pattern(patients, is_id=True))
        return
    head = outcome.take(np.arange(rows := min(len(table), MOST_ROWS)))
    for name in [name for name in table.columns if name not in own][:MOST_COLUMNS]:
        if (cells := table.columns[name][:rows]).null_count:
            continue
        coded, is_id = cells.dictionary_encode(), is_id_name(name)
        if max(LEAST_PATIENTS, rows / 200) <= len(coded.dictionary) <= (1 - LEAST_REPEATED) * rows:
            patients = _patients(coded.indices.to_numpy(), head)
            if (pattern := _pattern(patients, is_id=is_id)) and (is_id or not _follows_time(cells, head)):
                _refuse(f"'{name}'", patients, pattern)
