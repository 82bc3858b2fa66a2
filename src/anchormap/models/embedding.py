"""A ready embedding: each row's vector, which is the mean of its bag where it has several.

The tiles of an item, such as a slide, are averaged first, and then a patient's items. So a biopsy counts as much as a
resection, and a folder of tiles gives the same vectors as a file of its slides' means.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask, Matrix, chunks, name_rows
from anchormap.catalogue.codes import Code
from anchormap.files.arrow_files import PARQUET, holds_vectors
from anchormap.files.reader import is_array_file, is_path
from anchormap.files.table import Table, name_words
from anchormap.files.vectors import Vectors, headless_table, listed_vectors, read_vectors, vector_column
from anchormap.messages import InputError, Notice, count, listing
from anchormap.models.answers import (
    Labels,
    answers_table,
    as_numbers,
    index_labels,
    is_table,
    joined,
    named_columns,
    numbers_of,
    pairs_of,
)
from anchormap.models.folders import AXES, file_vectors, files_of, no_files, vector_files
from anchormap.models.model import Bag
from anchormap.runtime import progress
from anchormap.settings import Source

WHAT = "The embedding"
ITEM_WORDS = {"slide", "item", "wsi"}
"""A file's column with one of these in its name tells a patient's items apart."""


@dataclass(frozen=True)
class Embedding:
    """`values` is (the table's rows, width), and NaN for a row that has no vector."""

    values: Matrix
    dimensions: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    bags: Iterable[Bag] | None = None


class _Item(NamedTuple):
    row: int
    name: str
    read: Callable[[], Vectors]


@dataclass(frozen=True)
class _Bags:
    """Only one item's vectors are held at a time."""

    items: list[_Item]

    def __iter__(self) -> Iterator[Bag]:
        for row, name, read in progress("Reading vectors", self.items):
            found = read()
            yield Bag(row, name, np.atleast_2d(found.values).astype(np.float32, copy=False), found.coordinates)


@dataclass(frozen=True)
class _Found:
    """The table's row for each of some `files`, or else for each of some `vectors`, with the name of its item."""

    rows: Indices
    names: Array | None = None
    vectors: Vectors | None = None
    files: tuple[Callable[[], Vectors], ...] = ()
    dimensions: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()

    def items(self, table: Table, owner: Indices) -> list[_Item]:
        """Several rows of one patient may name the same item, which counts once."""
        if (names := self.names) is None:
            own = table.item_column or (None if owner.max() + 1 < len(owner) else table.id_column)
            numbers = (table.source or (np.arange(len(table)),))[0] + 1
            names = (table.text(own) if own else np.char.add("row ", numbers.astype(str)))[self.rows]
        lines = pd.DataFrame({"owner": owner[self.rows], "name": names, "row": self.rows}).fillna("")
        items = []
        for (row, name), at in lines.groupby(["owner", "name"]).indices.items():
            is_copy = (self.rows[at] != self.rows[at[0]]) & (self.names is not None)
            read = self.files[at[0]] if self.vectors is None else partial(_some, self.vectors, at[~is_copy])
            items.append(_Item(int(row), str(name), read))
        return sorted(items, key=lambda item: item[:2])


def _some(vectors: Vectors, at: Indices) -> Vectors:
    return Vectors(vectors.values[at], coordinates=None if vectors.coordinates is None else vectors.coordinates[at])


def _item_names(labels: Labels, lines: Indices, rows: Indices) -> Array | None:
    """Only where a row has several lines does the file say what its items are."""
    names = [name for name in labels if ITEM_WORDS & set(name_words(name))]
    return labels[names[0]][lines] if names and len(set(rows)) < len(rows) else None


def _from_vectors(found: Vectors, table: Table, what: str) -> _Found:
    labels = found.labels if found.keys is None else {table.item_column or table.id_column or "id": found.keys}
    sizes = np.ones(len(found.values), int) if found.sizes is None else found.sizes
    rows, lines, _ = pairs_of(labels, len(sizes), table, what, are_bags=True)
    names, counts = _item_names(labels, lines, rows), sizes[lines]
    limits.enforce_shape(what, int(counts.sum()), found.values[:1].size)
    at = np.arange(counts.sum()) + (sizes.cumsum()[lines] - counts.cumsum()).repeat(counts)
    vectors = _some(replace(found, values=found.values.reshape(len(found.values), -1)), at)
    return _Found(rows.repeat(counts), None if names is None else names.repeat(counts), vectors)


def _from_table(own: Table, table: Table, wanted: tuple[str, ...]) -> _Found:
    if any(map(holds_vectors, own.nested.values())):
        labels = {
            name: own.text(name)
            for name, cells in own.columns.items()
            if cells.null_count < len(cells) and cells.type != "double"
        }
        labels |= {} if own.index is None else index_labels(own.index)
        return _from_vectors(replace(listed_vectors(own, vector_column(own)), labels=labels), table, own.name)
    answers, (rows, lines, _) = joined(own, table, wanted, are_bags=True)
    first, key = next(iter(own.columns)), table.item_column or table.id_column
    if key and first in np.delete(table.text(key), rows):
        raise InputError(
            f"The line of '{first}' stands as the header of {own.name}. Give the file a header, or let it start with "
            "that line and hold only plain numbers after the id."
        )
    names, values, points = list(answers.names), answers.values, None
    # Tiles come with their places, and those are no dimensions.
    if len(axes := [name for name in names if name.lower() in AXES]) == len(AXES) < len(names) and len(set(rows)) < len(
        rows
    ):
        is_axis = np.isin(names, axes)
        names, values, points = [name for name in names if name not in axes], values[:, ~is_axis], values[:, is_axis]
    labels = {name: own.text(name) for name in own.columns if name not in names}
    said = f"The embedding is without {listing(answers.left_out)}, which hold words or the table's own values."
    notices = (Notice(Code.LEFT_OUT, said),) * bool(answers.left_out)
    return _Found(rows, _item_names(labels, lines, rows), Vectors(values, {}, points), (), tuple(names), notices)


def _from_folder(folder: Path, table: Table, wanted: tuple[str, ...]) -> _Found:
    files, notices = files_of(folder, table)
    if files:
        rows, names = np.array([row for row, _ in files]), np.array([path.as_posix() for _, path in files], object)
        beside = replace(table, columns={}, nested={}, index=None)
        return _Found(
            rows, names, None, tuple(partial(file_vectors, folder / path, beside) for _, path in files), (), notices
        )
    # The parts of one Parquet table hold their ids within.
    if all(path.suffix.lower() in PARQUET for path in vector_files(folder)) and any(folder.iterdir()):
        return _from_table(answers_table(folder, table, WHAT), table, wanted)
    raise no_files(folder, table)


def _find(source: Source, table: Table, wanted: tuple[str, ...] = ()) -> _Found:
    if isinstance(source, str) and source in table.nested:
        found = listed_vectors(table, source)
        return _Found(np.arange(len(table)).repeat(1 if found.sizes is None else found.sizes), None, found)
    if names := named_columns(source, table, "--embedding"):
        values = np.array([numbers_of(table, name) for name in names]).T
        rows = np.flatnonzero(~np.isnan(values).all(axis=1) | np.isnan(values).all())
        return _Found(rows, None, Vectors(values[rows]), dimensions=tuple(names))
    if is_path(source):
        if (path := Path(source)).is_dir():
            return _from_folder(path, table, wanted)
        if is_array_file(path):
            return _from_vectors(read_vectors(path), table, path.name)
        source = headless_table(path, table.beside.encoding) or source
    if is_table(source):
        return _from_table(source if isinstance(source, Table) else answers_table(source, table, WHAT), table, wanted)
    if (values := as_numbers(source, WHAT)).ndim not in (1, 2) or values.size == 0:
        raise InputError(f"{WHAT} has shape {values.shape}. Give a row of numbers for each row.")
    return _from_vectors(Vectors(values), table, WHAT)


def has_vector(source: Source, table: Table) -> Mask:
    """For each row. No file of a folder is opened."""
    return np.isin(np.arange(len(table)), _find(source, table).rows)


def _means(bags: _Bags, size: int) -> tuple[Matrix, int]:
    """Each row's mean of its items' means, and the number of vectors."""
    sums, total = np.empty((size, 0)), 0
    for row, item, vectors, _ in bags:
        if not total:
            limits.enforce_shape(WHAT, size, vectors.shape[1])
            sums, first = np.zeros((size, vectors.shape[1])), item
        if vectors.shape[1] != sums.shape[1]:
            raise InputError(
                f"The vectors of {item} are {vectors.shape[1]:,} wide, and those of {first} are {sums.shape[1]:,}. "
                "Give those of one encoder."
            )
        # A product is several times as fast as `mean`, and a block is too short for single precision to drift.
        parts = (vectors[part] for part in chunks(len(vectors), width=vectors.shape[1]))
        with np.errstate(invalid="ignore", over="ignore"):
            summed = sum((np.ones(len(part), np.float32) @ part).astype(float) for part in parts)
        if not np.isfinite(summed).all():
            raise InputError(f"{item} has a missing, NaN or infinite value. Write it again, or leave it out.")
        sums[row] += summed / len(vectors)
        total += len(vectors)
    counts = np.bincount([item.row for item in bags.items], minlength=size)
    return (sums / np.where(counts, counts, np.nan)[:, None]).astype(np.float32), total


def read_embedding(source: Source, table: Table, wanted: tuple[str, ...] = ()) -> Embedding:
    """From wherever `source` says. A file that has the `wanted` columns gives those, in that order."""
    whole, owner = table.merged or (table, np.arange(len(table)))
    found = _find(source, whole, wanted)
    if found.vectors is not None:
        if not (values := as_numbers(found.vectors.values, WHAT)).size:
            raise InputError(f"{WHAT} holds no numbers. Give a row of them for each row.")
        if (broken := ~np.isfinite(values).all(axis=1)).any():
            rows = name_rows(np.isin(np.arange(len(whole)), found.rows[broken]))
            what = Path(source).name if is_path(source) and Path(source).is_file() else WHAT
            raise InputError(f"{what} has a missing, NaN or infinite value for {rows} of {table.name}.")
        if np.bincount(owner[found.rows]).max() == 1:
            placed = np.full((len(table), values.shape[1]), np.nan, values.dtype)
            placed[owner[found.rows]] = values
            return Embedding(placed, found.dimensions, found.notices)
    values, total = _means(bags := _Bags(found.items(whole, owner)), len(table))
    if total == (people := len({item.row for item in bags.items})):
        return Embedding(values, found.dimensions, found.notices)
    how = f"within each of {count(len(bags.items), 'item')} and then " * (people < len(bags.items) < total)
    said = f"The {total:,} vectors were averaged {how}for each of {count(people, 'patient')}."
    return Embedding(values, found.dimensions, (*found.notices, Notice(Code.AVERAGED, said)), bags)
