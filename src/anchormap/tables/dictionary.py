"""The data dictionary: what the user says about each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from anchormap.arrays import Array
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import TRUTH, level_key
from anchormap.files.reader import read_table
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.settings import Reading, Source
from anchormap.tables.columns import by_level, category_column, number_column, range_code, weight_column

PRECISION = ("cases", "standard_error")
GOALPOSTS = ("worst", "best")
FIELDS = (
    "name",
    "group",
    "higher_is_better",
    "weight",
    "type",
    "missing",
    "low",
    "high",
    *PRECISION,
    "transform",
    *GOALPOSTS,
)
TYPES = ("number", "category", "describe", "ignore")
# Names this alike differ by a letter or two.
SLIP = 0.85
_DIRECTIONS = {word: 2 * truth - 1 for word, truth in TRUTH.items()} | {"+1": 1, "-1": -1, "−1": -1}
_NUMBERS = ("weight", "low", "high", *GOALPOSTS)
_TRANSFORMS = {"log": "log", "ln": "log", "none": None}
_LIKELY_MEANT = {"transform": ("transform",), "goalpost": GOALPOSTS, "worst": ("worst",), "best": ("best",)}
"""Headings that start so would, if ignored, give a plausible index by another method."""
_BLANK = ("", "na", "n/a")


@dataclass(frozen=True)
class Entry:
    """One column's line. `direction` is 1 if higher is better, -1 if lower is, and 0 if unsaid.

    Numbers from `low` to `high` are possible. Those beyond the goalposts `worst` and `best` are held there.
    """

    name: str | None = None
    group: str | None = None
    direction: int = 0
    weight: float | None = None
    type: str | None = None
    missing: tuple[str, ...] = ()
    cases: str | None = None
    standard_error: str | None = None
    low: float = -np.inf
    high: float = np.inf
    transform: str | None = None
    worst: float | None = None
    best: float | None = None

    @property
    def codes(self) -> tuple[str, ...]:
        is_bounded = np.isfinite([self.low, self.high]).any()
        return (*self.missing, range_code(self.low, self.high)) if is_bounded else self.missing

    def cells(self, column: str) -> dict[str, object]:
        """Its fields as a dictionary's file has them."""
        cells: dict[str, Any] = dict(vars(self))
        cells |= {"higher_is_better": {1: "1", -1: "0"}.get(self.direction)}
        ends = {end: cells[end] for end in ("low", "high", *GOALPOSTS)}
        cells |= {end: None if own is None or np.isinf(own) else f"{own:.15g}" for end, own in ends.items()}
        cells |= {each: cells[each] and cells[each].removeprefix(beside_name(column, "")) for each in PRECISION}
        return cells | {"missing": "; ".join(self.missing)}


@dataclass(frozen=True)
class Dictionary:
    """Entries under the table's own column names."""

    entries: dict[str, Entry] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()

    def __getitem__(self, column: str) -> Entry:
        return self.entries.get(column, Entry())

    @property
    def codes(self) -> list[str]:
        """Its codes for a gap, as `--missing` would give them."""
        return [f"{column}={code}" for column, entry in self.entries.items() for code in entry.codes]

    @property
    def precision_columns(self) -> set[str]:
        """The columns that hold some measure's cases or standard error."""
        return {name for entry in self.entries.values() for name in (entry.cases, entry.standard_error) if name}

    def label(self, column: str) -> str:
        return self[column].name or column

    def unused_for(self, command: str, attributes: tuple[str, ...]) -> list[Notice]:
        """Report the fields that were filled in, and that this command has no use for."""
        given = [
            name
            for name in attributes
            if any(getattr(entry, name) != getattr(Entry, name) for entry in self.entries.values())
        ]
        names = listing(name.replace("direction", "higher_is_better") for name in given)
        return [Notice(Code.DICTIONARY, f"The dictionary's {names} had no effect on {command}.")] if given else []


def _entry(column: str, cells: dict[str, str], numbers: dict[str, float], table: Table) -> Entry:
    precision = _precision(column, cells, table)
    keys = {name: level_key(cell) for name, cell in cells.items() if level_key(cell) not in _BLANK}

    def refuse(name: str, allowed: str) -> InputError:
        return InputError(f"The dictionary's {name} for '{column}' is '{cells[name]}'. Write {allowed}.")

    if keys.get("higher_is_better", "1") not in _DIRECTIONS:
        raise refuse("higher_is_better", "1 for yes, and 0 or -1 for no, or leave it empty")
    if keys.get("type", "number") not in TYPES:
        raise refuse("type", "one of " + listing(TYPES))
    stated = {name: number for name, number in numbers.items() if name in keys}
    if not stated.get("weight", 0) >= 0:
        raise refuse("weight", "a number that is 0 or more")
    if unread := [name for name, number in stated.items() if np.isnan(number)]:
        raise refuse(unread[0], "a number, or leave it empty")
    weight, low, high = stated.get("weight"), stated.get("low", -np.inf), stated.get("high", np.inf)
    if low > high:
        raise refuse("high", f"a number above its low, which is {low:g}")
    direction = _DIRECTIONS.get(keys.get("higher_is_better", ""), 0)
    if keys.get("transform", "none") not in _TRANSFORMS:
        raise refuse("transform", "log, or leave it empty. A logarithm's base matters only with --scale none")
    transform, worst, best = _TRANSFORMS[keys.get("transform", "none")], stated.get("worst"), stated.get("best")
    if transform and (unlogged := [end for end in GOALPOSTS if stated.get(end, 1) <= 0]):
        raise refuse(unlogged[0], "a number above 0, in the measure's own unit: its logarithm is taken")
    if worst is not None and best is not None:
        if worst == best or direction * (best - worst) < 0:
            side = {1: "above", -1: "below", 0: "other than"}[direction]
            raise refuse("best", f"a number {side} its worst, which is {worst:g}, or correct higher_is_better")
        direction = 1 if best > worst else -1
    elif (worst, best) != (None, None) and not direction:
        raise InputError(f"The dictionary gives '{column}' one goalpost. Give the other too, or higher_is_better.")
    name, group = (" ".join(cells[each].split()) if each in keys else None for each in ("name", "group"))
    missing = tuple(filter(None, map(str.strip, re.split(r"[;|,]", cells.get("missing", "")))))
    return Entry(
        name,
        group,
        direction,
        weight,
        keys.get("type"),
        missing,
        **precision,
        low=low,
        high=high,
        transform=transform,
        worst=worst,
        best=best,
    )


def beside_name(measure: str, column: str) -> str:
    """What a long file's column is called, for one measure, once the file is made wide."""
    return f"{measure}: {column}"


def _precision(column: str, cells: dict[str, str], table: Table) -> dict[str, str]:
    found = {}
    for each in PRECISION:
        if level_key(name := cells.get(each, "").removeprefix("'")) not in _BLANK:
            option = f"the dictionary's {each} for '{column}'"
            found[each] = table.match(beside_name(column, name)) or table.find(name, option)
    if column in found.values():
        raise InputError(f"The dictionary takes the precision of '{column}' from itself. Name another column.")
    return found


def precision_pairs(source: Source | None, beside: Reading) -> tuple[tuple[str, str], ...]:
    """Each measure with the column of its cases or standard error, which a long file must keep."""
    if source is None:
        return ()
    sheet = read_table(source, beside, name="The dictionary")
    measures = sheet.text(sheet.find("column", "a dictionary needs one"))
    fields = [sheet.text(found) for each in PRECISION if (found := sheet.match(each))]
    pairs = (pair for names in fields for pair in zip(measures, names, strict=True) if all(pair))
    return tuple((measure.removeprefix("'"), name.removeprefix("'")) for measure, name in pairs)


def _refuse_misspelled(what: str, unknown: Sequence[str], unused: Sequence[str]) -> None:
    """A slip would silently undo what the user said, such as that a column is to be ignored."""
    for name in unknown:
        if near := get_close_matches(name_key(name), keys := [name_key(each) for each in unused], 1, SLIP):
            meant = unused[keys.index(near[0])]
            if re.findall(r"\d+", name) == re.findall(r"\d+", meant):
                raise InputError(
                    f"The dictionary has the {what} '{name}', where '{meant}' seems meant. Correct or remove it."
                )


def group_path(name: str) -> tuple[str, ...]:
    """What two spellings of a group such as `Connectivity/Physical` share."""
    return tuple(map(name_key, name.split("/")))


def _same_paths(groups: Array) -> Array:
    first = {group_path(name): name for name in groups[::-1] if name}
    return np.array([first[group_path(name)] if "/" in (name or "") else name for name in groups], object)


def read_dictionary(source: Source | None, table: Table, *, besides: tuple[str, ...] = ()) -> Dictionary:
    """Read a dictionary against its table, and report every line and field that has no effect."""
    if source is None:
        return Dictionary()
    sheet = read_table(source, table.beside, name="The dictionary")
    key = sheet.find("column", "a dictionary needs one")
    present = {name: heading for name in FIELDS if (heading := sheet.match(name))}
    texts = {name: sheet.text(heading) for name, heading in present.items()}
    if "group" in present:
        groups = category_column(sheet, present["group"])
        texts["group"] = _same_paths(by_level(groups.values, np.array(groups.levels, object), None))
    numbers = {name: number_column(sheet, present[name]).values.tolist() for name in _NUMBERS if name in present}
    if "weight" in present:
        numbers["weight"] = weight_column(sheet, present["weight"])
    entries: dict[str, Entry] = {}
    unknown = []
    for row, named in enumerate(sheet.text(key)):
        if (column := table.match(named or "") or table.match((named or "").removeprefix("'"))) is None:
            unknown += [] if named in besides else [named or f"row {row + 1}, which names none"]
            continue
        cells = {name: text[row] or "" for name, text in texts.items()}
        entry = _entry(column, cells, {name: own[row] for name, own in numbers.items()}, table)
        if entries.setdefault(column, entry) != entry:
            raise InputError(f"The dictionary describes '{column}' twice, in two ways. Keep one line.")
    if {"0", "-1"} <= {level_key(cell or "") for cell in texts.get("higher_is_better", ())}:
        raise InputError(
            "The dictionary's higher_is_better holds both 0 and -1, so 0 may mean lower or neither. Write -1 where "
            "lower is better, and leave the cell empty where neither is."
        )
    extra = [name for name in sheet.named if name not in (key, "note", *present.values())]
    _refuse_misspelled("column", unknown[:200], [name for name in table.columns if name not in entries][:2000])
    _refuse_misspelled("field", extra, [name for name in FIELDS if name not in present])
    for name in extra:
        meant = next((each for start, each in _LIKELY_MEANT.items() if name_key(name).startswith(start)), ())
        if meant and not present.keys() & meant:
            raise InputError(
                f"The dictionary has the field '{name}', where {listing(meant)} may be meant. Correct or remove it."
            )
    notices = list(sheet.notices)
    if unknown:
        message = f"The dictionary names columns that the table lacks: {listing(unknown)}."
        notices.append(Notice(Code.DICTIONARY, message))
    if extra:
        message = (
            f"The dictionary's {listing(extra)} had no effect. Its fields are {listing(FIELDS, most=len(FIELDS))}."
        )
        notices.append(Notice(Code.DICTIONARY, message))
    return Dictionary(entries, tuple(notices))
