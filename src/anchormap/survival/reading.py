"""A table's columns as an outcome."""

import re
from dataclasses import dataclass

import numpy as np
import scipy

from anchormap.arrays import Array, Mask, Vector, name_rows
from anchormap.files.numbers import TRUTH, is_time_unit, level_key, read_literal, unit_key, units_in
from anchormap.files.table import Table, is_among, name_words
from anchormap.messages import FEW_ROWS, InputError, Notice, count, listing, say, shorten
from anchormap.people import inner_range, once_each
from anchormap.settings import OutcomeColumns
from anchormap.survival.design import read_design, refuse_repeats
from anchormap.survival.horizons import UNITS
from anchormap.survival.outcome import Outcome, tie_times
from anchormap.tables.columns import Column, by_level, category_column
from anchormap.tables.dates import clock_changes, clock_times, is_placeholder, read_dates, time_numbers
from anchormap.tables.questions import far_values

_CENSORED = {"0", "false", "no", "censored", "censor", "alive", "living", "0:living", "0:alive", "none", "no event"}
_LOST = {"lost", "lost to follow-up", "lost to follow up", "lost to followup", "ltfu", "withdrew", "withdrawn"}
_CENSORING_NAME = re.compile(
    r"\b(censor\w*|alive|living|surviv(e|es|ed|or|ing)|(event|disease) free)\b|cnsr\b|\b(free|survival)$"
)
_EVENT_WORDS = {"event", "death", "dead", "died", "relapse", "recurrence", "progression", "failure"}
_NEGATIONS = {"not", "non", "un", "no"}
# Gaps go with the outcome when their shares among the ended and the censored differ by this, and not by chance.
SHARE_APART, P_LIMIT = 0.1, 1e-3
# Tukey's far-out fence, in interquartile ranges.
FAR_OUT = 3


@dataclass(frozen=True)
class OutcomeReading:
    """An outcome, the sentence that says how it was read, and the doubts about that."""

    outcome: Outcome
    sentence: str
    notices: tuple[Notice, ...] = ()
    unit: str = ""


def _refuse_far(table: Table, name: str, rows: Mask, harm: str) -> None:
    if rows.any() and not is_among(name, table.real):
        texts = [text.removesuffix(" 00:00:00") for text in dict.fromkeys(table.text(name)[rows])]
        raise InputError(
            f"Column '{name}' holds {listing(texts, most=3)} in {count(int(rows.sum()), 'row')}, far from all other "
            f"values, which would {harm}. Correct them, or declare a code for a gap with "
            f"--missing '{name}={texts[0]}'. If they are real, give --real '{name}'."
        )


def _stand_for_none(days: Vector) -> Mask:
    """The dates such as 9999-12-31. A cohort whose dates were all moved to the next century has none."""
    if not len(distinct := np.unique(days[~np.isnan(days)])):
        return np.zeros(len(days), bool)
    low, high = np.quantile(distinct, [0.25, 0.75], method="lower")
    is_far = (distinct < low - FAR_OUT * (high - low)) | (distinct > high + FAR_OUT * (high - low))
    return np.isin(days, list(filter(is_placeholder, distinct[is_far])))


def _between_dates(table: Table, start: str, end: str, order: str | None) -> Vector:
    """In days. Ends that have no clock times are whole days after the start, since their hour isn't midnight."""
    first, last = read_dates(table, (start, end), order)
    _refuse_far(table, start, _stand_for_none(first), "start follow-up")
    _refuse_far(table, end, _stand_for_none(last), "end follow-up")
    began, ended = clock_times(table.columns[start]), clock_times(table.columns[end])
    is_hourless = (first == last) & (ended == 0)
    hours = ended - began - clock_changes(table.columns[end], table.columns[start])
    return np.round(last - first + hours * (ended.any() & ~is_hourless), 9)


def _read_times(table: Table, name: str, given: OutcomeColumns) -> tuple[Vector, str]:
    """Follow-up, and its unit if the file shows one."""
    if given.start is not None:
        if (start := table.find(given.start, "--start")) == name:
            raise InputError(f"--start and --time both name '{name}'. They need a column each.")
        return _between_dates(table, start, name, given.date_order), "days"
    if (column := time_numbers(table, name, has_start=False)) is None:
        raise InputError(
            f"Column '{name}' holds dates. Name the column of the dates when follow-up began with --start."
        )
    if units := units_in(odd := column.odd_words):
        bare = ["none"] * bool(column.known.any())
        raise InputError(f"Column '{name}' mixes units: {listing(units + bare)}. Write every time in one unit.")
    if column.limits:
        raise InputError(
            f"Column '{name}' holds {listing(column.limits, most=3)}, and a limit is no time. If a row was still "
            "free of the event at the bound, write the bound and mark the row as censored. If not, give its time, "
            "or leave it empty."
        )
    if odd:
        raise InputError(
            f"Column '{name}' holds {listing(odd, most=3)}. A follow-up time must be a number, or empty. "
            "--missing declares a code for a gap."
        )
    _refuse_far(table, name, np.isin(column.values, list(far_values(column.values))), "count as follow-up")
    return column.values.copy(), unit_key(column.unit) if is_time_unit(column.unit) else ""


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


def _refuse_censoring_name(codes: Column, outcome: Outcome, given: OutcomeColumns) -> None:
    """Ask about a name that says that 1 is no event, as CDISC's CNSR does. Cohorts use `cens` in both ways."""
    words, marked = name_words(codes.name), _levels_in(codes, outcome.event)[0]
    is_labelled = level_key(marked) not in TRUTH
    if given.event_value is not None or given.censored_value is not None or is_labelled:
        return
    other = next(iter(_levels_in(codes, outcome.known & ~outcome.event)), "0")
    fact = f"The name of column '{codes.name}' says that {marked} may mark the rows without the event."
    says_censored = bool(_CENSORING_NAME.search(" ".join(words))) or "cens" in words
    is_negated = bool(_NEGATIONS & set(words))
    says_spared = is_negated and bool(_EVENT_WORDS & set(words))
    if (says_censored and not is_negated) or (says_spared and not says_censored):
        raise InputError(f"{fact} Say which is the event: --event-value {other}, or --event-value {marked}.")


def _refuse_telling_gaps(time: str, event: str, *, timed: Mask, ended: Mask, stated: Mask) -> None:
    """Refuse gaps that go with the outcome. `stated` rows have a code, and `ended` ones an event of any cause."""
    way_past = "--allow-missing-outcomes goes on without those rows."
    censored, unstated = stated & ~ended, int((timed & ~stated).sum())
    if not censored.any() and unstated >= max(3, timed.sum() / 50):
        raise InputError(
            f"Column '{event}' is empty in {count(unstated, 'row')} and marks none as censored, so only events would "
            f"be left. If an empty cell means no event, write 0 there. {way_past}"
        )
    lost, rows = [int((own & ~timed).sum()) for own in (censored, ended)], [int(censored.sum()), int(ended.sum())]
    if not rows[0] or abs(lost[0] / rows[0] - lost[1] / rows[1]) <= SHARE_APART:
        return
    if scipy.stats.fisher_exact([lost, [rows[0] - lost[0], rows[1] - lost[1]]]).pvalue < P_LIMIT:
        raise InputError(
            f"Follow-up in '{time}' is missing for {lost[0]:,} of {count(rows[0], 'censored row')} and {lost[1]:,} of "
            f"{count(rows[1], 'event')}, so leaving those out would bias every figure. Give each row the end of its "
            f"follow-up: for the censored, the last contact. {way_past}"
        )


def _far_causes(codes: Column, stated: Mask, competing: Mask) -> Mask:
    """The rows at codes such as -99 that would count as competing causes."""
    numbers = by_level(codes.values, [read_literal(level, ".")[0] for level in codes.levels or ()], np.nan)
    return competing & np.isin(numbers, list(far_values(numbers[stated], repeats=1)))


def _span(outcome: Outcome, unit: str) -> str:
    """Round figures, which no one patient sets."""
    times = outcome.time[outcome.known]
    top = np.fmax(inner_range(outcome.time, outcome.person)[1], np.sort(times)[len(times) // 2])
    digits = 4 if (once_each(outcome.time, outcome.person) == top).sum() >= FEW_ROWS else 2
    median, top = float(f"{np.median(times):.{min(digits, 3)}g}"), float(f"{top:.{digits}g}")
    return f"Times have a median of {median:,.10g} and run up to about {top:,.10g} {unit}".strip()


def outcome_sentence(outcome: Outcome, *, codes: Column | None = None, unit: str = "") -> str:
    """The events, competing events, censored rows, times and rows left out. `codes` is their column."""

    def part(rows: Mask, noun: str) -> str:
        said = count(int(rows.sum()), noun)
        if codes is None:
            return said
        common = {level for level, n in codes.sizes.items() if n >= FEW_ROWS or level_key(level) in TRUTH}
        named = [level for level in _levels_in(codes, rows) if level in common or len(level) <= 2]
        return f"{said} ({shorten(codes.name)} = {', '.join(map(shorten, named[:8]))})" if named else said

    competing = [part(outcome.competing, "competing event")] if outcome.competing.any() else []
    censored = outcome.known & ~outcome.event & ~outcome.competing
    parts = [part(outcome.event, "event"), *competing, part(censored, "censored row")]
    left_out = count(int((~outcome.known).sum()), "row")
    gap = "a gap" if outcome.weight is None else "a gap or a weight of 0"
    span = _span(outcome, unit)
    people = f" They are of {outcome.people:,} ids, {outcome.events:,} with the event." * (outcome.person is not None)
    return f"Outcome: {listing(parts, quote=False)}.{people} {span}. {left_out} left out for {gap}."


def read_outcome(table: Table, given: OutcomeColumns, ids: Array | None = None, unit: str = "") -> OutcomeReading:
    """Read the outcome columns, and log how. A time of 0 is valid, and a negative one is refused."""
    time, event = table.find(given.time or "", "--time"), table.find(given.event or "", "--event")
    if time == event:
        raise InputError(f"--time and --event both name '{time}'. They need a column each.")
    codes = category_column(table, event)
    events = _event_rows(codes, codes.stated_levels, given)
    times, shown = _read_times(table, time, given)
    if (negative := times < 0).any():
        raise InputError(
            f"Follow-up in '{time}' is negative in {count(int(negative.sum()), 'row')} ({name_rows(negative)}). "
            "Correct them, or leave them empty. --missing declares a code for a gap."
        )
    others = [level for level in codes.stated_levels if not events[_rows_at(codes, [level])].any()]
    stated, timed = events | _rows_at(codes, others), ~np.isnan(times)
    if not (events & timed).any():
        raise InputError(f"Column '{event}' marks no event in any row with a follow-up time.")
    competing = _competing_rows(codes, others, given.censored_value)
    _refuse_far(table, event, _far_causes(codes, stated, competing), "count as a competing cause")
    outcome = Outcome(tie_times(np.where(stated, times, np.nan)), events & timed, competing & timed)
    refuse_repeats(table, outcome, given, ids)
    if not given.allow_missing_outcomes:
        _refuse_telling_gaps(time, event, timed=timed, ended=events | competing, stated=stated)
    _refuse_censoring_name(codes, outcome, given)
    outcome = read_design(outcome, table, given, ids)
    unit = unit or shown or next((each for each in UNITS if each in name_words(time)), "")
    say(sentence := outcome_sentence(outcome, codes=codes, unit=unit))
    return OutcomeReading(outcome, sentence, unit=unit)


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
