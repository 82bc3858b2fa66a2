"""Dates as people write them. Day and month are never guessed."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Vector
from anchormap.files.table import as_text, is_date
from anchormap.files.words import GAP_WORDS, level_key
from anchormap.messages import InputError, listing

ORDERS = ("dmy", "mdy")
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_CLOCK = r"(?:[ T:]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?:Z|[-+]\d\d:?\d\d)?)?"
_NUMERIC = re.compile(rf"(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?(\d{{4}}|\d\d){_CLOCK}", re.IGNORECASE)
_PLAIN = re.compile(
    rf"(\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?:19|20)\d{{6}}|\d{{1,2}}[-. ]*[a-z]{{3,9}}[-., ]*(?:\d{{4}}|\d\d)"
    rf"|[a-z]{{3,9}}\.? \d{{1,2}},? \d{{4}}){_CLOCK}",
    re.IGNORECASE,
)
# Four digits are more likely a year than a day of 1902 to 1927.
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")


def looks_like_date(text: str) -> bool:
    return not text.isdigit() and bool(_NUMERIC.fullmatch(text) or _PLAIN.fullmatch(text))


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
    parsed = pd.to_datetime(date, dayfirst=not date[:4].isdigit()).as_unit("s")
    # Follow-up lies in the past, so a year of two digits does too.
    is_ahead = not has_century and parsed.year > pd.Timestamp.now().year + 1
    return parsed.replace(year=parsed.year - 100) if is_ahead else parsed


def _days(text: str, order: str, name: str) -> float:
    if level_key(text) in GAP_WORDS:
        return np.nan
    if _SERIAL.fullmatch(text):
        return float(re.split("[.,]", text)[0])
    try:
        return float((_parse(text, order) - SPREADSHEET_EPOCH.as_unit("s")).days)
    except (ValueError, OverflowError):
        raise InputError(
            f"Column '{name}' holds {listing([text])}, which is not a date. 2024-01-31 is the safest form."
        ) from None


def read_dates(columns: Mapping[str, pa.Array], order: str | None) -> list[Vector]:
    """Each column in whole days as a spreadsheet counts them, with NaN for a gap. Clock times are ignored.

    The columns are read together, since any of their dates may prove the order of day and month.
    """
    coded = {
        name: as_text(cells.cast(pa.date32(), safe=False) if is_date(cells) else cells).dictionary_encode()
        for name, cells in columns.items()
    }
    texts = {name: cells.dictionary.to_pylist() for name, cells in coded.items()}
    order = _order([text for own in texts.values() for text in own], order, list(columns))
    return [
        np.array([*(_days(text, order, name) for text in texts[name]), np.nan])[cells.indices.fill_null(-1).to_numpy()]
        for name, cells in coded.items()
    ]
