"""A table's columns as an outcome."""

import re
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Mask, Vector, name_rows
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import read_literal, units_in
from anchormap.files.table import Table, is_date
from anchormap.files.words import TRUTH, level_key
from anchormap.messages import InputError, Notice, count, listing, say, shorten
from anchormap.settings import OutcomeColumns
from anchormap.survival.design import read_design
from anchormap.survival.horizons import UNITS
from anchormap.survival.incomplete import refuse_telling_gaps, refuse_visits
from anchormap.survival.outcome import Outcome
from anchormap.survival.risk_sets import tie_times
from anchormap.survival.shapes import refuse_start_stop
from anchormap.tables.columns import Column, by_level, category_column, number_column
from anchormap.tables.dates import far_dates, looks_like_date, read_dates
from anchormap.tables.features import name_words
from anchormap.tables.missing_codes import FarValue, far_notices, far_numbers

_CENSORED = {"0", "false", "no", "censored", "censor", "alive", "living", "0:living", "0:alive", "none", "no event"}
_LOST = {"lost", "lost to follow-up", "lost to follow up", "lost to followup", "ltfu", "withdrew", "withdrawn"}
_CENSORING_NAME = re.compile(r"\b(cnsr|cens|censor\w*|alive|living|survived|survivor|(event|disease) free)\b|cnsr\b")


@dataclass(frozen=True)
class OutcomeReading:
    """An outcome, the sentence that says how it was read, and the doubts about that."""

    outcome: Outcome
    sentence: str
    notices: tuple[Notice, ...] = ()
    unit: str = ""


def _read_times(table: Table, name: str, given: OutcomeColumns) -> tuple[Vector, str, list[FarValue]]:
    """Follow-up, its unit if the cells show one, and the values that may be codes."""
    if given.start is not None:
        if (start := table.find(given.start, "--start")) == name:
            raise InputError(f"--start and --time both name '{name}'. They need a column each.")
        first, last = read_dates(table, (start, name), given.date_order)
        return last - first, "days", [*far_dates(table, start, first), *far_dates(table, name, last)]
    column = number_column(table, name)
    odd = column.odd_words
    if is_date(table.columns[name]) or any(map(looks_like_date, odd[:5])):
        raise InputError(
            f"Column '{name}' holds dates. Name the column of the dates when follow-up began with --start."
        )
    if units := units_in(odd):
        bare = ["none"] * bool(column.known.any())
        raise InputError(f"Column '{name}' mixes units: {listing(units + bare)}. Write every time in one unit.")
    if odd:
        raise InputError(
            f"Column '{name}' holds {listing(odd, most=3)}. A follow-up time must be a number, or empty. "
            "--missing declares a code for a gap."
        )
    return column.values.copy(), column.unit, far_numbers(name, column.values)


def _rows_at(codes: Column, levels: list[str]) -> Mask:
    return np.isin(codes.values, [(codes.levels or ()).index(level) for level in levels])


def _named_rows(codes: Column, values: object, flag: str) -> Mask:
    """The rows at a value, at any of a list of them, or at any of `A,B`."""
    if not isinstance(values, list | tuple):
        parts = str(values).split(",")
        is_list = values not in (codes.levels or ()) and all(codes.rows_at(part) is not None for part in parts)
        values = parts if is_list or codes.rows_at(str(values)) is None else [values]
    found = [codes.rows_at(str(value)) for value in values]
    if absent := [value for value, rows in zip(values, found, strict=True) if rows is None]:
        raise InputError(
            f"{flag} is {listing(absent)}, but column '{codes.name}' holds {listing(codes.levels or (), most=8)}."
        )
    return np.any(np.array(found), axis=0)


def _event_rows(codes: Column, levels: list[str], given: OutcomeColumns) -> Mask:
    if given.event_value is not None:
        return _named_rows(codes, given.event_value, "--event-value")
    if given.censored_value is not None and len(levels) == 2:
        return _rows_at(codes, levels) & ~_named_rows(codes, given.censored_value, "--censored-value")
    truths = [TRUTH.get(level_key(level)) for level in levels]
    if set(codes.labels) >= {"0", "1"} and level_key(codes.labels["0"]) in _CENSORED:
        truths = [TRUTH.get(codes.code(level)) for level in levels]
    if None in truths:
        causes = " The other causes will count as competing risks, unless --missing names them." * (len(levels) > 2)
        raise InputError(
            f"Column '{codes.name}' holds {listing(levels, most=8)}. Say which is the event with --event-value.{causes}"
        )
    return _rows_at(codes, [level for level, truth in zip(levels, truths, strict=True) if truth])


def _competing_rows(codes: Column, others: list[str], censored_value: object) -> Mask:
    """Of several codes beside the event's, all but those of censoring and lost follow-up are other causes."""
    if censored_value is not None:
        return _rows_at(codes, others) & ~_named_rows(codes, censored_value, "--censored-value")
    causes = [level for level in others if level_key(level) not in _CENSORED]
    if len(causes) == len(others) > 1:
        raise InputError(
            f"Beside the event, column '{codes.name}' holds {listing(others)}. Say which means censored "
            f"with --censored-value."
        )
    return _rows_at(codes, [level for level in causes if level_key(level) not in _LOST] if len(others) > 1 else [])


def _levels_in(codes: Column, rows: Mask) -> list[str]:
    return [(codes.levels or ())[int(at)] for at in np.unique(codes.values[rows])]


def _censoring_doubt(codes: Column, outcome: Outcome, given: OutcomeColumns) -> list[Notice]:
    """CDISC's CNSR is 1 for the censored, but `cens` is 1 for the event in many cohorts, so the name only warns."""
    words = name_words(codes.name)
    if given.event_value is not None or given.censored_value is not None or {"not", "non", "un"} & set(words):
        return []
    if not _CENSORING_NAME.search(" ".join(words)):
        return []
    marked = _levels_in(codes, outcome.event)[0]
    other = next(iter(_levels_in(codes, outcome.known & ~outcome.event)), "0")
    message = (
        f"'{codes.name}' = {marked} was read as the event, but the column's name says that it may mark the censored "
        f"rows. If it does, every result is wrong: give --event-value {other}. If not, --event-value {marked} "
        "ends this warning."
    )
    return [Notice(Code.EVENT_VALUE, message)]


def _far_causes(codes: Column, rows: Mask, outcome: Outcome) -> list[FarValue]:
    """Codes such as -99 that would count as competing causes."""
    numbers = by_level(codes.values, [read_literal(level, ".")[0] for level in codes.levels or ()], np.nan)
    causes = {f"{number:.15g}" for number in np.unique(numbers[outcome.competing])}
    return [far for far in far_numbers(codes.name, numbers[rows], repeats=1) if far[1] in causes]


def outcome_sentence(outcome: Outcome, *, codes: Column | None = None, unit: str = "") -> str:
    """The events, competing events, censored rows, range of follow-up and rows left out. `codes` is their column."""

    def part(rows: Mask, noun: str) -> str:
        said = count(int(rows.sum()), noun)
        if codes is None or not rows.any():
            return said
        return f"{said} ({shorten(codes.name)} = {', '.join(map(shorten, _levels_in(codes, rows)[:8]))})"

    parts = [
        part(outcome.event, "event"),
        *[part(outcome.competing, "competing event")] * bool(outcome.competing.any()),
    ]
    parts.append(part(outcome.known & ~outcome.event & ~outcome.competing, "censored row"))
    first = np.nanmin(outcome.time) if outcome.entry is None else max(outcome.entry[outcome.known].min(), 0)
    span = f"{first:,.7g} to {np.nanmax(outcome.time):,.7g} {unit}".strip()
    left_out = count(int((~outcome.known).sum()), "row")
    gap = "a gap" if outcome.weight is None else "a gap or a weight of 0"
    return f"Outcome: {listing(parts, quote=False)}. Follow-up runs from {span}. {left_out} left out for {gap}."


def _refuse_negative(times: Vector, name: str, far: list[FarValue]) -> None:
    if (negative := times < 0).any():
        hint = f" If {far[0][1]} stands for a gap, give --missing '{far[0][0]}={far[0][1]}'." if far else ""
        raise InputError(
            f"Follow-up in '{name}' is negative in {count(int(negative.sum()), 'row')} ({name_rows(negative)}). "
            f"Correct them, or leave them empty.{hint}"
        )


def read_outcome(table: Table, given: OutcomeColumns, ids: Array | None = None) -> OutcomeReading:
    """Read the outcome columns, and log how. A time of 0 is valid, and a negative one is refused."""
    time, event = table.find(given.time or "", "--time"), table.find(given.event or "", "--event")
    if time == event:
        raise InputError(f"--time and --event both name '{time}'. They need a column each.")
    (times, unit, far), codes = _read_times(table, time, given), category_column(table, event)
    _refuse_negative(times, time, far)
    events = _event_rows(codes, codes.stated_levels, given)
    others = [level for level in codes.stated_levels if not events[_rows_at(codes, [level])].any()]
    stated, timed = events | _rows_at(codes, others), ~np.isnan(times)
    if not (events & timed).any():
        raise InputError(f"Column '{event}' marks no event in any row with a follow-up time.")
    competing = _competing_rows(codes, others, given.censored_value)
    if not given.allow_missing_outcomes:
        if ids is not None:
            refuse_visits(ids, stated & timed)
        refuse_telling_gaps(time, event, timed=timed, ended=events | competing, stated=stated)
    outcome = Outcome(tie_times(np.where(stated, times, np.nan)), events & timed, competing & timed)
    refuse_start_stop(table, outcome, given, ids)
    outcome = read_design(outcome, table, given, ids)
    notices = (*_censoring_doubt(codes, outcome, given), *far_notices([*far, *_far_causes(codes, stated, outcome)]))
    say(sentence := outcome_sentence(outcome, codes=codes, unit=unit), notices)
    return OutcomeReading(
        outcome, sentence, notices, unit or next((each for each in UNITS if each in name_words(time)), "")
    )


def structured_outcome(given: object, rows: int) -> Outcome:
    """An outcome from a structured array of event and time, as scikit-survival makes it."""
    y = np.asarray(given)
    if y.dtype.names is None or len(y.dtype.names) != 2:
        raise InputError("y should be a 1d array with two named fields: the event, then the time.")
    if y.shape != (rows,):
        raise InputError(f"The outcome has shape {y.shape}, and there are {rows:,} rows.")
    event, time = sorted(y.dtype.names, key=lambda name: (y.dtype[name].kind != "b", name.lower() == "time"))
    if not (np.isin(y[event], (0, 1)).all() and np.isfinite(y[time]).all() and (y[time] >= 0).all()):
        raise InputError(f"In the outcome, '{event}' must be true or false and '{time}' a number from 0 up.")
    return Outcome.of(tie_times(y[time].astype(float)), y[event].astype(bool))
