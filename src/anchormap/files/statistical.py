"""The files of Stata, SPSS and SAS."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from anchormap import limits
from anchormap.files.arrow_files import from_frame
from anchormap.files.numbers import GAP_WORDS, level_key
from anchormap.files.table import Table
from anchormap.messages import InputError, import_extra

STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


_SAS_SECONDS = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*|EURDFDT"
)
_SAS_DAYS = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEK(DAY|[UVW])|(WEEK|WORD)DAT[EX]|HDATE"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|NLDATE[A-Z]*|EURDF[A-Z]+|MINGUO|NENGO"
)
_SAS_SPANS = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(E|B|IS)8601(T[MZX]|LZ)|NLTIM[A-Z]*"
# A display format, the day from which it counts (none for a duration), and the unit and size of its step. pyreadstat
# would convert only the spellings that it lists, and take a duration for a time of day.
_CALENDARS = (
    (r"%-?tc[hmsap:._! ]+", "", "ms", 1),
    (rf"({_SAS_SPANS})[\d.]*", "", "s", 1),
    (r"%-?t?d.*", "1960-01-01", "D", 1),
    (r"%-?tc.*", "1960-01-01", "ms", 1),
    (r"%-?tm.*", "1960-01", "M", 1),
    (r"%-?tq.*", "1960-01", "M", 3),
    (r"%-?th.*", "1960-01", "M", 6),
    (r"%-?tw.*", "1960-01-01", "D", 365.25 / 52),
    (rf"({_SAS_SECONDS})[\d.]*", "1960-01-01", "s", 1),
    (rf"({_SAS_DAYS})[\d.]*", "1960-01-01", "D", 1),
)
_SPSS_CALENDARS = (
    (r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*", "1582-10-14", "s", 1),
    (r"[DM]?TIME[\d.]*", "", "s", 1),
)
_NO_ANSWER = re.compile(
    r"refus|declin|missing|unknown|do(n.?t| not) know|no (answer|response|data)"
    r"|not (known|asked|answered|stated|recorded|measured|done|ascertained)",
    re.IGNORECASE,
)


def _dated(values: pd.Series, form: str, suffix: str) -> pd.Series:
    """Numbers that are shown as dates or durations, as such."""
    for pattern, epoch, unit, step in _SPSS_CALENDARS if suffix in (".sav", ".zsav", ".por") else _CALENDARS:
        if re.fullmatch(pattern, form, re.IGNORECASE) and infer_dtype(values) in ("integer", "floating"):
            steps = np.floor(values.to_numpy(float, na_value=np.nan) * step).astype(f"timedelta64[{unit}]")
            return pd.Series((np.datetime64(epoch) + steps).astype("datetime64[s]") if epoch else steps)
    return values


def _code(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _labelled(values: pd.Series, labels: dict[str, str]) -> pd.Series:
    """Labels on every value make categories. With fewer, as on the ends of a scale, the numbers stay.

    Only a label such as "refused", on a code beyond the unlabelled values, stands for a gap: it becomes a word
    among the numbers, which is reported.
    """
    codes = values.map(_code, "ignore").astype(object)
    plain = values[values.notna() & ~codes.isin(list(labels))]
    if plain.empty or infer_dtype(plain) == "string":
        return codes.map(lambda code: labels.get(code, code), "ignore").astype("category")
    gaps = [code for code, label in labels.items() if level_key(label) in GAP_WORDS or _NO_ANSWER.search(label)]
    is_gap = codes.isin(gaps) & (values != 0) & ~values.between(plain.min(), plain.max())
    return codes.mask(is_gap, codes.map(labels)) if is_gap.any() else values


def statistical_tables(path: Path, encoding: str | None) -> Iterator[Table]:
    """SAS keeps value labels in a catalogue, which is read if it lies beside the file."""
    readstat = import_extra("pyreadstat", "readstat")
    suffix = path.suffix.lower()
    named = {"encoding": encoding.replace("_", "-")} if encoding and suffix != ".por" else {}
    read = partial(getattr(readstat, STATISTICAL[suffix]), **named)
    try:
        about = read(str(path), metadataonly=True)[1]
        limits.enforce_shape(path.name, about.number_rows or 1, about.number_columns)
        frame, about = read(str(path), disable_datetime_conversion=True)
        labels = dict(about.variable_value_labels)
        for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
            if suffix in (".sas7bdat", ".xpt") and catalogue.exists():
                formats = readstat.read_sas7bcat(str(catalogue), **named)[1].value_labels
                labels |= {name: formats[kind] for name, kind in about.variable_to_label.items() if kind in formats}
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise InputError(f"{path.name} can't be read: {error}.") from error
    labels = {
        name: {_code(code): label.strip() for code, label in own.items() if label.strip()}
        for name, own in labels.items()
    }
    for name, form in about.original_variable_types.items():
        frame[name] = _dated(frame[name], form or "", suffix)
        if name in labels and infer_dtype(frame[name]) in ("integer", "floating", "string"):
            frame[name] = _labelled(frame[name], labels[name])
    yield replace(from_frame(frame, path.name), labels=labels, encoding=encoding or about.file_encoding)
