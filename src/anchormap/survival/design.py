"""A study's design, as the user declared it and as its table shows it."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Array, Indices, Mask, Vector, name_rows
from anchormap.files.table import Table, coded_texts, is_among, is_date, name_words
from anchormap.messages import InputError, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.curves import kaplan_meier
from anchormap.survival.outcome import Outcome, tie_times
from anchormap.tables.columns import Column, category_column, number_column
from anchormap.tables.dates import looks_like_date, read_dates, time_numbers
from anchormap.tables.features import is_id_name
from anchormap.tables.ids import repeated_people
from anchormap.tables.standards import Standard

LEAST_AT_ORIGIN, SHARE_AT_ORIGIN, EARLY_RISK = 20, 0.02, 0.05
ENTRY_WORDS = {"start", "tstart", "entry", "enter", "t0", "tstop", "stop"}


def _refuse(rows: Mask, name: str, fact: str, way_out: str) -> None:
    if rows.any():
        raise InputError(f"Column '{name}' {fact} in {name_rows(rows)}. {way_out}")


def _entry(table: Table, name: str, outcome: Outcome, given: OutcomeColumns) -> Vector:
    if given.start is None or time_numbers(table, name, has_start=True) is not None:
        entry = number_column(table, name).values
    else:
        dates = (table.find(given.start, "--start"), name, table.find(given.time or "", "--time"))
        began, entered, _ = read_dates(table, dates, given.date_order)
        entry = entered - began
    way_out = "Give 0 for a row seen from the start."
    _refuse(outcome.known & ~(entry >= 0), name, "(--entry) is missing or negative", way_out)
    # An entry that round-off has parted from a time of exit is tied to it, as in R.
    both = tie_times(np.r_[outcome.time, entry])
    time, tied = both[: len(entry)], both[len(entry) :]
    way_out = "Give both on one scale, and remove rows that were never under observation."
    _refuse((tied >= time) & (entry > 0), name, f"(--entry) is at or after '{given.time}'", way_out)
    exits = pd.Series(outcome.time).groupby(time).first().reindex(tied).to_numpy()
    return np.where(np.isnan(exits) | (entry == 0), entry, exits)


def with_entry(outcome: Outcome, entry: Vector) -> Outcome:
    """Curves start at the first entry by which enough rows are at risk. A row that enters at 0 is at risk at 0."""
    if not (entry[outcome.known] > 0).any():
        return outcome
    outcome = replace(outcome, entry=np.where(entry > 0, entry, -1))
    known = outcome.take(outcome.known)
    entries = np.unique(entry[outcome.known])
    at_risk = known.n_at_risk(np.nextafter(entries, np.inf))
    enough = min(max(LEAST_AT_ORIGIN, SHARE_AT_ORIGIN * at_risk.max()), at_risk.max())
    origin = float(entries[np.argmax(at_risk >= enough)]) or -1.0
    curve = kaplan_meier(replace(known, origin=origin, event=known.event | known.competing))
    early = next(iter(curve.times[curve.values <= 1 - EARLY_RISK]), float(np.median(known.time)))
    return replace(outcome, origin=origin, early=float(early))


def looks_like_entry(column: Column, outcome: Outcome) -> bool:
    """Whether a feature all but never exceeds the time, where by chance it often would.

    Rows enter before they leave, so one that often equals the time, as a stay that death ends does, is no entry.
    One that is named like an entry need only pass the time far less often than by chance.
    """
    if column.levels is not None:
        return False
    rows = column.known & outcome.known
    values, times = column.values[rows], outcome.time[rows]
    above = (values > times).sum()
    if not (len(values) and ENTRY_WORDS & set(name_words(column.name))):
        if above > 0.002 * len(values) or (values < 0).any() or len(np.unique(values)) < 6:
            return False
        if ((values == times) & (times > 0)).mean() > 0.02:
            return False
    return np.searchsorted(np.sort(times), values).sum() / len(times) > max(10 * (above + 1), 0.01 * len(times))


def refuse_undeclared_entry(columns: Sequence[Column], outcome: Outcome) -> None:
    """Whether it is an entry or was recorded during follow-up, such a feature makes every figure wrong."""
    if outcome.entry is None and (names := [each.name for each in columns if looks_like_entry(each, outcome)]):
        raise InputError(
            f"{listing(names)} never passes the follow-up time, as by chance it would. If it is when rows came under "
            "observation, name it in --entry. If it was recorded later, --drop it. If it was known at time zero, "
            "name it in --vouch."
        )


def _weighted(outcome: Outcome, table: Table, name: str) -> Outcome:
    """A row of weight 0 counts as one without an outcome."""
    weight = number_column(table, name).values
    _refuse(outcome.known & ~(weight >= 0), name, "(--weights) is missing or negative", "Give each row a weight.")
    counts = outcome.known & (weight > 0)
    if not outcome.event[counts].any():
        raise InputError(f"Column '{name}' (--weights) is 0 in every row with an event.")
    return replace(outcome.without(~counts), weight=np.where(counts, weight / weight[counts].mean(), 0))


def read_strata(table: Table, name: str) -> Column:
    column = category_column(table, table.find(name, "--strata"))
    _refuse(~column.known, column.name, "(--strata) is empty", "Give each row a stratum.")
    return column


def read_design(outcome: Outcome, table: Table, given: OutcomeColumns, ids: Array | None) -> Outcome:
    """The outcome with its design. Entry at 0 for all is no late entry, and one stratum is none."""
    flags = {"--entry": given.entry, "--weights": given.weights, "--strata": given.strata}
    names = {flag: table.find(name, flag) for flag, name in flags.items() if name is not None}
    for flag, name in names.items():
        if name in (table.match(given.time or ""), table.match(given.event or "")):
            raise InputError(f"{flag} names '{name}', which is the outcome. It needs a column of its own.")
    if "--weights" in names:
        outcome = _weighted(outcome, table, names["--weights"])
    if "--entry" in names:
        outcome = with_entry(outcome, _entry(table, names["--entry"], outcome, given))
    if "--strata" in names and (strata := read_strata(table, names["--strata"]).values).any():
        outcome = replace(outcome, stratum=strata.astype(int))
    return replace(outcome, person=repeated_people(ids))


# Two eyes, twins and recurrences end alike now and then, but not in nine of ten patients among this many.
LEAST_PATIENTS, NEARLY_ALL = 10, 0.9
# A layout shows in a sample, so the check costs the same for any table.
MOST_ROWS, MOST_COLUMNS, MOST_IDS = 3_000, 200, 5
# A few rows start where another stopped by chance, and a few patients were away between two of theirs.
LEAST_LINKS, LINKED = 5, 0.8
MOST_ENDPOINTS = 20
GLANCED_ROWS = 100
_SIDES = {"left", "right", "l", "r", "od", "os"}


def _is_chained(starts: Vector, stops: Vector, person: Indices) -> bool:
    """Whether nearly every later row of a person, in this order, starts where the one before stopped."""
    is_later = (np.diff(person) == 0) & (starts[1:] > np.fmin.reduce(starts))
    links = is_later & np.isclose(starts[1:], stops[:-1], rtol=1e-9)
    return links.sum() >= max(LEAST_LINKS, LINKED * is_later.sum()) and (starts < stops).mean() >= NEARLY_ALL


def _sample(person: Indices, times: Vector) -> Indices:
    """All rows of the first patients, each patient's by time."""
    rows = np.flatnonzero(person <= np.sort(person)[:MOST_ROWS][-1])
    return rows[np.lexsort((times[rows], person[rows]))]


def _numbers(table: Table, rows: Indices) -> Iterator[tuple[str, Vector]]:
    """Not the columns of which a few rows hold words and no number: thousands of ids take long to read."""
    some, few = table.take(rows), table.take(rows[:: len(rows) // GLANCED_ROWS + 1])
    for name in list(table.columns)[:MOST_COLUMNS]:
        with suppress(InputError):
            if not (glanced := number_column(few, name)).words or not np.isnan(glanced.values).all():
                yield name, number_column(some, name).values


def chained_column(table: Table, others: Vector, person: Indices, *, is_start: bool) -> str | None:
    """The column of starts that go with these stops, or the reverse. A `person` of -1 is nobody."""
    rows = _sample(np.where(person < 0, person.max() + 1, person), others)
    for name, own in _numbers(table, rows := rows[person[rows] >= 0]):
        if _is_chained(*((own, others[rows]) if is_start else (others[rows], own)), person[rows]):
            return name
    return None


def _follows(cells: pa.Array, time: Vector) -> bool:
    """Whether a column is the time in another form, whose equal values say nothing of patients."""
    if is_date(cells) or looks_like_date(str(cells[0])):
        return True
    texts = pd.Series(cells[:MOST_ROWS].to_numpy(zero_copy_only=False)).astype(str)
    both = pd.DataFrame({"own": texts.str.extract(r"(\d+\.?\d*)")[0].astype(float), "time": time[:MOST_ROWS]})
    return bool(abs(both.corr("spearman").iloc[0, 1]) > 0.99)


def _people(table: Table, ids: Array | None, time: Vector) -> Iterator[tuple[str, Indices, bool]]:
    """The ids if they repeat, or else the columns likeliest to hold ids that do; and whether each surely does."""
    if (person := repeated_people(ids)) is not None:
        yield "the id column", person, True
        return
    sizes = {name: len(table.columns[name].unique()) for name in list(table.columns)[:MOST_COLUMNS]}
    names = [name for name, n in sizes.items() if max(LEAST_PATIENTS, len(table) / 200) <= n <= NEARLY_ALL * len(table)]
    are_ids = {name: is_id_name(name) or Standard.PATIENT.names(name) for name in names}
    whole = (name for name in names if not table.columns[name].null_count)
    for name in sorted(whole, key=lambda name: (not are_ids[name], -sizes[name]))[:MOST_IDS]:
        if are_ids[name] or not _follows(table.columns[name], time):
            yield f"'{name}'", coded_texts(table.columns[name])[0], are_ids[name]


def _as_visits(outcome: Outcome, person: Indices, *, is_id: bool, may_lack: bool) -> str | None:
    """How patients' rows betray visits. Only copies of the outcome can show that a column is an id."""
    if is_id and not may_lack and (~outcome.known & np.isin(person, person[outcome.known])).mean() > 0.2:
        return "an outcome on some of their rows, and none on others"
    rows = pd.DataFrame({"time": outcome.time, "ended": outcome.event | outcome.competing}, person)[outcome.known]
    own = rows[rows.index.duplicated(keep=False)].groupby(level=0)
    events, size, last = own["ended"].sum(), own.size(), own["time"].max()
    if (has_event := events > 0).sum() < LEAST_PATIENTS:
        return None
    if ((events == size) & (own["time"].min() == last))[has_event].mean() >= NEARLY_ALL:
        return "the same time and event on all their rows"
    if is_id and (events == size)[has_event].all() and (~has_event).sum() >= LEAST_PATIENTS:
        return "the event on all their rows or on none"
    censored_at = rows["time"][~rows["ended"]].groupby(level=0).max().reindex(last.index)
    if is_id and ((events == 1) & (censored_at < last))[has_event].all():
        return "an event only ever on the last of their rows"
    return None


def _varying(table: Table, person: Indices) -> dict[str, bool]:
    """The columns that differ between one person's rows, and whether each has few values that tell them all apart."""
    found, people = {}, len(np.unique(person))
    for name in list(table.columns)[:MOST_COLUMNS]:
        codes, levels = coded_texts(table.columns[name])
        if (pairs := len(np.unique(person * (len(levels) + 1) + codes + 1))) > people:
            found[name] = pairs == len(person) and len(levels) <= MOST_ENDPOINTS and codes.min() >= 0
    return dict(sorted(found.items(), key=lambda pair: not Standard.ENDPOINT.names(pair[0])))


def _choice(table: Table, name: str) -> str:
    return f"Choose by '{name}', as with --where {shlex.quote(f'{name} == {table.text(name)[0]}')}."


def way_to_choose(table: Table, person: Indices, outcome: OutcomeColumns | None = None) -> str:
    """How to keep one row of each person, if a column tells their rows apart."""
    own = {table.match(name or "") for name in ((outcome.time, outcome.event) if outcome else ())}
    names = (name for name, splits in _varying(table, person).items() if splits and name not in own)
    return next((_choice(table, name) for name in names), "Choose among them with --where.")


def _are_nested(times: pd.DataFrame) -> bool:
    """Whether one column of times never passes another, as progression never comes after death."""
    pairs = ((times[first], times[second]) for first, second in permutations(times, 2))
    return any((first < second).sum() >= LEAST_PATIENTS and not (first > second).any() for first, second in pairs)


def _endpoint_column(table: Table, time: Vector, person: Indices, given: OutcomeColumns) -> str | None:
    """The column that splits each patient's outcomes into kinds: by a standard, by their order in time, or since no
    number differs beside it. A flag may be a treatment, and sides are parts of the patient."""
    own = {table.match(name or "") for name in (given.time, given.event, given.start, given.entry)}
    varying = {name: splits for name, splits in _varying(table, person).items() if name not in own}
    levels = {name: {text.casefold() for text in table.text(name)} for name, splits in varying.items() if splits}
    meant = (*table.real, given.strata or "")
    if any(is_among(name, meant) or levels[name] <= _SIDES or {"eye", "side"} & {*name_words(name)} for name in levels):
        return None
    is_alone = not any(
        name in varying and name not in levels and not np.isnan(values).all() and not is_date(table.columns[name])
        for name, values in _numbers(table, np.arange(len(table)))
    )
    for name, texts in levels.items():
        times = pd.Series(time, pd.MultiIndex.from_arrays([person, table.text(name)])).unstack()
        is_kind = is_alone and not texts <= {"0", "1", "true", "false", "yes", "no"}
        differ = (times.nunique(axis=1) > 1).sum() >= LEAST_PATIENTS
        if Standard.ENDPOINT.names(name) or (differ and (is_kind or _are_nested(times))):
            return name
    return None


def _refuse_start_stop(name: str | None, given: OutcomeColumns) -> None:
    """Such a row says that its person lived to its start, and a risk from time zero can't be told from it."""
    if name is not None:
        raise InputError(
            f"These are start-stop rows: '{name}' of one row is '{given.time}' of the same person's row before. "
            "To read them as a history, give --id and a --landmark: the time from which to predict."
        )


def refuse_repeats(table: Table, outcome: Outcome, given: OutcomeColumns, ids: Array | None) -> None:
    """Refuse rows by which one patient's follow-up would count several times."""
    dates = [table.find(name, "--start") for name in (given.start, given.time) if name and given.start]
    began, ended = read_dates(table, dates, given.date_order) if dates else (np.zeros(len(table)), outcome.time)
    # Without any ids, start-stop rows still follow each other in the file.
    head = np.arange(min(len(table), MOST_ROWS))
    chained = (name for name, own in _numbers(table, head) if _is_chained(own, outcome.time[head], 0 * head))
    _refuse_start_stop(given.start if _is_chained(began[head], ended[head], 0 * head) else next(chained, None), given)
    for name, every, is_id in _people(table, ids, outcome.time):
        person = every[rows := _sample(every, ended)]
        is_dated = _is_chained(began[rows], ended[rows], person)
        _refuse_start_stop(given.start if is_dated else chained_column(table, ended, every, is_start=True), given)
        some, own = table.take(rows), outcome.take(rows)
        pattern = _as_visits(own, person, is_id=is_id, may_lack=given.allow_missing_outcomes)
        may_split = is_id or (np.bincount(person)[person] > 1).mean() >= NEARLY_ALL
        kinds = _endpoint_column(some, own.time, person, given) if may_split else None
        if kinds and (not pattern or Standard.ENDPOINT.names(kinds)):
            raise InputError(
                f"Patients who repeat in {name} have an outcome for each value of '{kinds}', and only one endpoint can "
                f"be meant. {_choice(some, kinds)} If they are outcomes of one kind, as of two eyes, give --real "
                f"{shlex.quote(kinds)}."
            )
        if pattern:
            raise InputError(
                f"This looks like a row for each visit: patients who repeat in {name} have {pattern}. Values measured "
                "after time zero would count as known then. Give one row for each patient, or read the rows as a "
                "history, with --id, --history-time and --landmark."
            )
