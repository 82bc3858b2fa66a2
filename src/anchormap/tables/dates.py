"""Dates as people write them. Day and month are never guessed."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Indices, Vector
from anchormap.files.numbers import GAP_WORDS, level_key
from anchormap.files.table import Table, coded_texts, is_date
from anchormap.messages import InputError, listing
from anchormap.tables.columns import Column, number_column, without_codes

ORDERS = ("dmy", "mdy")
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_CLOCK = r"(?:[ T:]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?:Z|[-+]\d\d:?\d\d)?)?"
_NUMERIC = re.compile(rf"(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?(\d{{4}}|\d\d){_CLOCK}", re.IGNORECASE)
_PLAIN = re.compile(
    rf"(\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?:19|20)\d{{6}}|\d{{1,2}}[-. ]*[a-z]{{3,9}}[-., ]*(?:\d{{4}}|\d\d)"
    rf"|[a-z]{{3,9}}\.? \d{{1,2}},? \d{{4}}){_CLOCK}",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"(?i)[ T:](\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)?(?:Z|[-+]\d\d:?\d\d)?$")
_OFFSET = re.compile(r"(?i):[\d. APM]+([-+])(\d\d):?(\d\d)$")
# Four digits are more likely a year than a day of 1902 to 1927.
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
# So many days are 90 years, which no cohort waits for its first visit. As a spreadsheet's date, they are in 1990.
LEAST_SERIAL = 33_000


def looks_like_date(text: str) -> bool:
    return not text.isdigit() and bool(_NUMERIC.fullmatch(text) or _PLAIN.fullmatch(text))


def time_numbers(table: Table, name: str, *, has_start: bool) -> Column | None:
    """A column of times as numbers, or None if it holds dates. Counted from a start date, these may be digits too."""
    if is_date(table.columns[name]):
        return None
    column = number_column(table, name)
    are_serial = has_start and column.known.any() and column.present.min() >= LEAST_SERIAL
    return None if are_serial or any(map(looks_like_date, column.odd_words[:5])) else column


def _order(texts: list[str], given: str | None, names: list[str]) -> str:
    """The order of day and month that the cells prove, or else the user's."""
    parts = [found for text in texts if (found := _NUMERIC.fullmatch(text))]
    proofs = {
        order: next((found.string for found in parts if int(found[at]) > 12), None)
        for at, order in enumerate(ORDERS, 1)
    }
    proven = [order for order, proof in proofs.items() if proof]
    if len({*proven, *filter(None, [given])}) > 1:
        said = f"--date-order is {given}, but " if len(proven) == 1 else "Day and month swap places: "
        raise InputError(f"{said}{listing(names)} hold {listing(filter(None, proofs.values()))}.")
    if not (proven or given) and (doubtful := [found.string for found in parts if int(found[1]) != int(found[2])]):
        raise InputError(
            f"In {listing(names)}, is '{doubtful[0]}' day first or month first? No date there tells. "
            "Say which with --date-order dmy or mdy."
        )
    return given or next(iter(proven), "dmy")


def _parse(text: str, order: str) -> pd.Timestamp:
    if found := _NUMERIC.fullmatch(text):
        day, month = found.group(1, 2) if order == "dmy" else found.group(2, 1)
        date, has_century = f"{day} {pd.Timestamp(2000, int(month), 1).month_name()} {found[3]}", len(found[3]) == 4
    elif found := _PLAIN.fullmatch(text):
        date = re.sub(r"(?<=\d)(?=[A-Za-z])|(?<=[A-Za-z])(?=\d)", " ", found[1])
        has_century = bool(re.search(r"\d{4}", found[1]))
    else:
        raise ValueError(text)
    # By now the year comes first or the month is a word. Unlike `to_datetime`, this reaches the year 9999.
    parsed = pd.Timestamp(date).as_unit("s")
    # Follow-up lies in the past, so a year of two digits does too.
    is_ahead = not has_century and parsed.year > pd.Timestamp.now().year + 1
    return parsed.replace(year=parsed.year - 100) if is_ahead else parsed


def _days(text: str, order: str, name: str) -> float:
    if level_key(text) in GAP_WORDS:
        return np.nan
    if _SERIAL.fullmatch(text):
        return float(re.split("[.,]", text)[0])
    try:
        return float(_parse(text, order).toordinal() - SPREADSHEET_EPOCH.toordinal())
    except (ValueError, OverflowError):
        raise InputError(
            f"Column '{name}' holds {listing([text])}, which is not a date. 2024-01-31 is the safest form."
        ) from None


def _refuse_half_swapped(name: str, texts: Sequence[str], days: Vector) -> None:
    """A spreadsheet set to the other order of day and month swaps the dates that it can, and leaves the rest text."""
    left = [found for text in texts if (found := _NUMERIC.fullmatch(text))]
    if not left or any(max(int(found[1]), int(found[2])) <= 12 for found in left):
        return
    taken = {
        text: _date(day)
        for text, day in zip(texts, days, strict=False)
        if not (np.isnan(day) or _NUMERIC.fullmatch(text))
    }
    swapped = [text for text, date in taken.items() if date.day != date.month]
    if len(swapped) >= 3 and all(date.day <= 12 for date in taken.values() if 1900 < date.year < 2099):
        raise InputError(
            f"Column '{name}' mixes text such as '{left[0].string}' with dates such as '{swapped[0]}', none past the "
            "12th of a month: a spreadsheet seems to have swapped their day and month. Import the original file "
            "again with that column as text."
        )


def _date(day: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(SPREADSHEET_EPOCH.date()) + int(day))


def _coded_days(table: Table, name: str, order: str) -> list[float]:
    """The declared codes that are dates, since a date may be written in many ways."""
    days = []
    for code in filter(looks_like_date, table.codes(name)):
        with suppress(InputError):
            days.append(_days(code, order, name))
    return days


def read_dates(table: Table, names: Sequence[str], order: str | None) -> list[Vector]:
    """Each column in whole days as a spreadsheet counts them, with NaN for a gap. Clock times are ignored.

    The columns are read together, since any of their dates may prove the order of day and month.
    """
    columns = (without_codes(table, name)[0] for name in names)
    coded = [coded_texts(c.cast(pa.date32(), safe=False) if is_date(c) else c) for c in columns]
    order = _order([text for _, own in coded for text in own], order, list(names))
    read = []
    for name, (codes, own) in zip(names, coded, strict=True):
        days = np.array([*(_days(text, order, name) for text in own), np.nan])
        days[np.isin(days, _coded_days(table, name, order))] = np.nan
        _refuse_half_swapped(name, own, days)
        read.append(days[codes])
    return read


def clock_times(cells: pa.Array) -> Vector:
    """The share of its day that has passed at each date, which is 0 without a clock time."""
    codes, distinct = coded_texts(cells)
    texts = pd.Series(distinct, dtype=object)
    clock = texts.str.extract(_TIME_OF_DAY)
    hours, minutes, seconds = (clock[at].astype(float) for at in range(3))
    hours = hours.where(clock[3].isna(), hours % 12 + 12 * clock[3].isin(["PM", "pm"]))
    shares = ((hours + minutes / 60 + seconds.fillna(0) / 3600) / 24).fillna(0)
    # A spreadsheet's serial number has the time in its decimals.
    serials = texts.where(texts.str.fullmatch(_SERIAL), "nan").str.replace(",", ".").astype(float)
    return np.append((serials % 1).fillna(shares), 0.0)[codes]


def clock_changes(later: pa.Array, earlier: pa.Array, rows: Indices | slice = slice(None)) -> Vector:
    """How far, in days, the clocks went forward since these `rows` of `earlier`, where both state an offset from UTC.

    Dates that are all at midnight are whole days apart in any zone.
    """

    def offsets(cells: pa.Array) -> Vector:
        codes, distinct = coded_texts(cells)
        parts = pd.Series(distinct, dtype=object).str.replace(r"(?i)Z$", "+0000", regex=True).str.extract(_OFFSET)
        minutes = parts[0].map({"+": 1, "-": -1}) * (60 * parts[1].astype(float) + parts[2].astype(float))
        return np.append(minutes / (24 * 60), np.nan)[codes]

    return np.nan_to_num(offsets(later) - offsets(earlier)[rows]) * clock_times(later).any()


def is_placeholder(day: float) -> bool:
    """Whether a date is of the kind that stands for none, as 9999-12-31 does for those still alive."""
    return not 1900 < _date(day).year < 2099
