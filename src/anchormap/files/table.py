"""A table as it was read: named columns of text, numbers or dates, not yet given a meaning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, Notice, listing
from anchormap.options import several
from anchormap.settings import Reading

ROW_NAMES = "row names"
PADDING = " \t\r\n\x00\u00a0\u202f\u2009\u200b\u3000\ufeff"
_REPEAT = re.compile(r"(.+) \(column \d+\)")


@lru_cache(maxsize=2**17)
def name_key(name: str) -> str:
    """What two spellings of one name share: all but letter case and the kind of space."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def measure_key(name: str) -> str:
    """What the spellings of a long file's measure share. A symbol keeps its mixed case, as in `Ca` or `PaO2`."""
    bare = name.strip().removesuffix(".")
    is_symbol = not re.search(r"[^\W\d]{4}|\s", bare)
    return bare if is_symbol and bare not in (bare.lower(), bare.upper()) else name_key(bare)


def name_words(name: str) -> list[str]:
    """The words of a column's name: `patientID_2` has patient, id and 2."""
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def near_name(name: str, others: Sequence[str], *, cutoff: float = 0.9) -> str | None:
    """The one of `others` that is this name with a word more or less, or misspelled. Other digits make another name."""
    words, keys = set(re.findall(r"[^\W_]+", key := name_key(name))), {name_key(each): each for each in others[:2000]}
    for other, spelled in keys.items():
        if (own := set(re.findall(r"[^\W_]+", other))) and words and (words <= own or own <= words):
            return spelled
    alike = [other for other in keys if re.findall(r"\d+", other) == re.findall(r"\d+", key)]
    return next((keys[each] for each in get_close_matches(key, alike, 1, cutoff)), None)


@lru_cache(maxsize=64)
def _patterns(patterns: tuple[str, ...]) -> tuple[frozenset[str], list[str]]:
    keys = frozenset(name_key(part) for each in patterns for part in (each, *each.split(",")))
    return keys, [key for key in keys if "*" in key]


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """Whether an option names a column: by itself, among others between commas, or by a pattern such as `lab_*`."""
    key, (keys, starred) = name_key(name), _patterns(tuple(patterns))
    return key in keys or any(fnmatchcase(key, each) for each in starred)


@dataclass(frozen=True)
class Table:
    """Columns of equal length. Text is trimmed and an empty cell is null.

    `decimal` is the mark that the file's numbers show, or None where they show none.
    `categories` names the columns that the source itself declared to be categories.
    `folders` has, for each run of rows, where the paths in its cells start, and how many rows it has.
    `index` is a pandas frame's own, and `id_column` and `item_column` are those that the user named.
    `labels` has the value labels of a column by their codes. Its cells hold the labels if it is among
    `categories`, and otherwise the codes.
    `nested` has the columns of lists or records, which only an embedding is read from.
    `encoding` is the one that a text file was read in, and `beside` is how to read the files that go with the table.
    `missing` holds the codes for a gap, each as `CODE` or `COLUMN=CODE`. `outside 0 to 120` is a code too.
    `units` has those that the file declares for its columns.
    `real` names the columns whose far values the user vouches for, and `without` the fitted ones to do without.
    `may_lack` says that a fitted column may be absent because its measure was withdrawn.
    `source` has, where only some rows were chosen, their places in the file and the file's number of rows.
    `merged` has, where a patient's several rows were made one, the table as it was and each of its rows' place here.
    """

    name: str
    columns: dict[str, pa.Array]
    decimal: str | None = "."
    categories: frozenset[str] = frozenset()
    notices: tuple[Notice, ...] = ()
    folders: tuple[tuple[Path, int], ...] = ()
    index: pd.Index | None = None
    id_column: str | None = None
    item_column: str | None = None
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    nested: dict[str, pa.Array] = field(default_factory=dict)
    encoding: str | None = None
    beside: Reading = field(default_factory=Reading)
    missing: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    real: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    may_lack: bool = False
    source: tuple[Indices, int] | None = None
    merged: "tuple[Table, Indices] | None" = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def places(self, rows: int, what: str) -> Indices | slice:
        """Where its rows lie among `rows` others that follow the file's order."""
        chosen, total = self.source or (slice(None), len(self))
        if rows != total:
            raise InputError(f"{what} has {rows:,} rows and {self.name} has {total:,}. They must match.")
        return chosen

    @cached_property
    def person(self) -> Indices | None:
        """Each row's person, if any id repeats."""
        if self.id_column is None or self.id_column not in self.columns:
            return None
        codes, ids = coded_texts(self.columns[self.id_column])
        return codes if len(ids) < len(self) else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings

    @cached_property
    def _codes(self) -> dict[str | None, list[str]]:
        codes: dict[str | None, list[str]] = {}
        for text in self.missing:
            # Both a name and a code, such as `<=5`, may hold the sign.
            parts = ((self.match(text[: sign.start()]), text[sign.end() :]) for sign in re.finditer("=", text))
            column, code = next((pair for pair in parts if pair[0] is not None), (None, text))
            codes.setdefault(column, []).append(code.strip())
        return codes

    def codes(self, name: str) -> tuple[str, ...]:
        """What was declared to stand for a gap in this column."""
        codes = (*self._codes.get(None, ()), *self._codes.get(name, ()))
        # A code and its label name the same value, and either may have been declared.
        pairs = (pair for pair in self.labels.get(name, {}).items() if set(pair) & set(codes))
        return (*codes, *(text for pair in pairs for text in pair))

    def declaring(self, missing: Iterable[str]) -> "Table":
        """The table with more codes for a gap."""
        return replace(self, missing=(*self.missing, *more)) if (more := tuple(missing)) else self

    def match(self, name: str) -> str | None:
        """The column with this name or, failing that, the only one spelled nearly so."""
        if name in self.columns:
            return name
        near = self._spellings.get(name_key(str(name)), [])
        return near[0] if len(near) == 1 else None

    def find(self, name: str, option: str) -> str:
        """The column that `option` names, or a refusal that lists the likely ones."""
        if (found := self.match(name)) is not None:
            self._require_one(found, option)
            return found
        if name in self.nested:
            raise InputError(f"Column '{name}' ({option}) holds lists or records. Give each value a column of its own.")
        close = get_close_matches(str(name), list(self.columns)[:2000])
        hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(self.columns, most=12)}."
        raise InputError(f"{self.name} has no column '{name}' ({option}). {hint}")

    @cached_property
    def _repeats(self) -> dict[str, list[str]]:
        repeats: dict[str, list[str]] = {}
        for found in filter(None, map(_REPEAT.fullmatch, self.columns)):
            repeats.setdefault(found[1], []).append(found[0])
        return repeats

    def _require_one(self, name: str, option: str) -> None:
        cells = self.columns[name]
        if others := [each for each in self._repeats.get(name, ()) if not self.columns[each].equals(cells)]:
            places = listing([list(self.columns).index(each) + 1 for each in (name, *others)], quote=False)
            raise InputError(
                f"{self.name} has more than one column named '{name}' ({option}): columns {places}, "
                "whose values differ. Rename or remove all but one."
            )

    def find_all(self, patterns: str | Iterable[str], option: str) -> list[str]:
        """The columns that names or patterns such as `emb_*` stand for, each once.

        Commas part names, unless a column has that very name.
        """
        found: list[str] = []
        for pattern in several(patterns):
            if self.match(pattern) is None and "," in str(pattern):
                found += self.find_all(filter(None, map(str.strip, pattern.split(","))), option)
            elif self.match(pattern) is None and "*" in str(pattern):
                key = pattern.casefold()
                matches = [name for name in self.columns if fnmatchcase(name.casefold(), key)]
                found += matches or [self.find(pattern, option)]
            else:
                found.append(self.find(pattern, option))
        return list(dict.fromkeys(found))

    @property
    def named(self) -> list[str]:
        """The columns but for a first one of row names, and the nameless, empty ones that trailing commas make."""
        return [
            name
            for at, (name, cells) in enumerate(self.columns.items())
            if not is_row_names(name) or (at and cells.null_count < len(cells))
        ]

    def text(self, name: str) -> Array:
        """A column as Python strings, with None for an empty cell."""
        return as_text(self.columns[name]).to_numpy(zero_copy_only=False)

    def as_labels(self, name: str) -> pa.Array:
        """A column's cells, each by its label if it has one."""
        return _renamed(self.columns[name], {} if name in self.categories else self.labels.get(name, {}))

    def as_codes(self, name: str) -> pa.Array:
        """A column's cells, each by its code if it has one."""
        labels = self.labels.get(name, {}) if name in self.categories else {}
        return _renamed(self.columns[name], {label: code for code, label in labels.items()})

    @property
    def origins(self) -> tuple[tuple[Path, int], ...]:
        """`folders`, where a frame's paths start from the working folder."""
        return self.folders or ((Path(), len(self)),)

    def with_empty(self, names: Sequence[str]) -> "Table":
        """With more columns, so that a dictionary or an option can name what is elsewhere."""
        return replace(self, columns=dict.fromkeys(names, pa.nulls(len(self))) | self.columns)

    def take(self, rows: Indices) -> "Table":
        """The given rows; a negative number gives an empty row."""
        chosen = pa.array(rows, mask=np.asarray(rows) < 0)
        columns, nested = ({name: own[name].take(chosen) for name in own} for own in (self.columns, self.nested))
        return replace(self, columns=columns, nested=nested, merged=None)

    def only(self, rows: Indices) -> "Table":
        """Some rows, in rising order. They remember their places, for files that follow the table's order."""
        folders, sizes = zip(*self.origins, strict=True)
        kept = np.diff(rows.searchsorted(np.cumsum([0, *sizes]))).tolist()
        places, size = self.source or (np.arange(len(self)), len(self))
        index = None if self.index is None else self.index[rows]
        return replace(
            self.take(rows), folders=tuple(zip(folders, kept, strict=True)), index=index, source=(places[rows], size)
        )


def _renamed(cells: pa.Array, names: dict[str, str]) -> pa.Array:
    if not names:
        return cells
    texts = as_text(cells)
    return pc.coalesce(pa.array(names.values()).take(pc.index_in(texts, pa.array(list(names)))), texts)


def is_row_names(name: str) -> bool:
    """Whether a column has the name that we, or pandas, give to one that came without a heading."""
    return bool(re.fullmatch(rf"unnamed:? \d+|{ROW_NAMES}", name, re.IGNORECASE))


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def as_text(cells: pa.Array) -> pa.Array:
    """Cells as text. Whole numbers lose the `.0` that a spreadsheet's floats would give them."""
    if pa.types.is_floating(cells.type):
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 1e18))
        integers = pc.if_else(whole, cells, 0.0).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, cells.cast(pa.string()))
    return cells.cast(pa.string())


def coded_texts(cells: pa.Array) -> tuple[Indices, list[str]]:
    """Each cell's place among the distinct texts, or -1 if it is empty; and those texts."""
    coded = (cells if pa.types.is_integer(cells.type) else as_text(cells)).dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.cast(pa.string()).to_pylist()


def tidy_text(cells: pa.Array) -> pa.Array:
    """Text without padding, with accents composed and empty cells null."""
    trimmed = pc.utf8_trim(cells.cast(pa.string()), PADDING)
    if not pc.all(pc.string_is_ascii(trimmed), min_count=0).as_py():
        composed = (cell and unicodedata.normalize("NFC", cell) for cell in trimmed.to_pylist())
        trimmed = pa.array(composed, pa.string())
    return pc.if_else(pc.equal(pc.binary_length(trimmed), 0), None, trimmed)


def column_names(header: Sequence[object]) -> list[str]:
    """Tidy names, one for each column: an empty one is numbered, and so is a repeat."""
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, 1):
        name = " ".join(unicodedata.normalize("NFC", str(cell)).strip(PADDING).split())
        name = name or f"unnamed {position}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} (column {position})")
    return names


def is_date(cells: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(cells.type))
