"""Files of vectors, as encoders of slides, scans and text write them. Reading one never runs its code."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import Array, Indices, Matrix
from anchormap.files.arrow_files import from_frame, holds_vectors
from anchormap.files.grids import open_text
from anchormap.files.table import Table
from anchormap.messages import InputError, listing, shorten

HDF5, TORCH, TEXT = (".h5", ".hdf5"), (".pt", ".pth"), (".csv", ".tsv", ".txt")
ARRAYS = (*HDF5, *TORCH, ".safetensors", ".npy", ".npz")
# CLAM and TRIDENT write the first of each.
FEATURES, COORDINATES = ("features", "feats", "embeddings", "embedding", "vectors"), ("coords", "coordinates")


@dataclass(frozen=True)
class Vectors:
    """`values` is (vectors, width) and `coordinates` (vectors, axes). `labels` are what may be the ids of its lines.

    A line has one vector, unless `sizes` counts them. `keys` name the lines of a file that has an array for each.
    """

    values: Matrix
    labels: Mapping[str, Array] = field(default_factory=dict)
    coordinates: Matrix | None = None
    sizes: Indices | None = None
    keys: Array | None = None


def as_array(values: Any) -> Array:
    """Also of a tensor on any device. numpy has no bfloat16, so short floats become single ones."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def _hdf5(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        arrays = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
        # A compressed file may be far smaller than its arrays.
        limits.enforce(path.name, sum(each.nbytes for each in arrays.values()), limits.ARRAY_BYTES, "bytes unpacked")
        return {name: each.asstr()[()] if each.dtype.kind == "O" else each[()] for name, each in arrays.items()}


def _torch(path: Path) -> dict[str, Any]:
    """TRIDENT saves numpy's arrays in these files, so those are let in beside tensors, if they hold no objects."""
    import torch

    rebuild = np.empty(0).__reduce__()[0]
    harmless: list[Any] = [np.ndarray, np.dtype, rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    try:
        with torch.serialization.safe_globals([*harmless, *(type(np.dtype(code)) for code in "efdilqUS")]):
            held = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path.name} is damaged, or holds Python objects, which could run code if they were read. "
            "Save only the tensor, or a dict of tensors."
        ) from error
    if isinstance(held, list | tuple):
        return {f"arr_{at}": each for at, each in enumerate(held)}
    return {str(name): each for name, each in held.items()} if isinstance(held, Mapping) else {FEATURES[0]: held}


def _safetensors(path: Path) -> dict[str, Any]:
    """bfloat16 is the upper half of a single float. The library's own way to read it would load torch."""
    from safetensors import deserialize

    def array(dtype: str, shape: list[int], data: bytes) -> Array:
        if dtype == "BF16":
            return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)
        return np.frombuffer(data, bool if dtype == "BOOL" else f"<{dtype[0].lower()}{int(dtype[1:]) // 8}").reshape(
            shape
        )

    return {name: array(**each) for name, each in sorted(deserialize(path.read_bytes()), key=lambda pair: pair[0])}


def _numpy(path: Path) -> dict[str, Any]:
    """A `.npy` file stays on disk until its rows are asked for."""
    try:
        if isinstance(held := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
            return {FEATURES[0]: held}
        with held:
            return dict(held)
    except ValueError as error:
        raise InputError(
            f"{path.name} is not a whole array of numbers, as numpy.save writes one. Python objects aren't read, "
            "since they could run code: save ids as text, with `.astype(str)`."
        ) from error


def read_arrays(path: Path) -> dict[str, Array]:
    if not path.exists():
        raise InputError(f"There is no file '{path}'.")
    suffix = path.suffix.lower()
    read = _hdf5 if suffix in HDF5 else _torch if suffix in TORCH else _numpy if "np" in suffix else _safetensors
    try:
        size = 0 if suffix in (*HDF5, ".npy") else path.stat().st_size
        if size and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        limits.enforce(path.name, size, limits.ARRAY_BYTES, "bytes unpacked")
        return {name: each if isinstance(each, np.ndarray) else as_array(each) for name, each in read(path).items()}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # What a damaged file makes these libraries raise has no common class.
        raise InputError(f"{path.name} can't be read: {shorten(str(error), 120)}. Write it again.") from error


def _matrix(array: Array, what: str) -> Array:
    """Without the axes of one that a batch leaves."""
    while array.ndim > 2 and 1 in array.shape[:-1]:
        array = array.squeeze(array.shape.index(1))
    if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim not in (1, 2):
        raise InputError(f"{what} holds {array.dtype} of shape {array.shape}. Give rows of numbers.")
    return array


def _one_width(widths: Array, what: str) -> int:
    if len(distinct := pd.unique(widths)) != 1:
        raise InputError(f"{what} has vectors {listing(distinct, quote=False) or 0} wide. Give them one width.")
    return int(distinct[0])


def _keyed(arrays: Mapping[str, Array], name: str) -> Vectors:
    """An array for each line: under its id, or in order where numpy has numbered them."""
    bags = [np.atleast_2d(_matrix(each, f"'{key}' in {name}")) for key, each in arrays.items()]
    what = f"{name}, in which none of {listing(arrays, most=4)} is named '{FEATURES[0]}',"
    _one_width(np.array([bag.shape[1] for bag in bags]), what)
    is_numbered = list(arrays) == [f"arr_{at}" for at in range(len(arrays))]
    keys = None if is_numbered else np.array(list(arrays), object)
    return Vectors(np.concatenate(bags), sizes=np.array([len(bag) for bag in bags]), keys=keys)


def read_vectors(path: Path) -> Vectors:
    """A file of `ARRAYS`. Its `values` have one axis if the file's have."""
    arrays = read_arrays(path)
    places = [name for name in arrays if name.lower() in COORDINATES]
    floats = [name for name, each in arrays.items() if each.dtype.kind == "f" and each.ndim and name not in places]
    others = [name for name in arrays if name not in places]
    if not others:
        raise InputError(
            f"{path.name} holds no vectors, only {listing(arrays) or 'groups'}. Give the file of features."
        )
    named = [name for name in arrays if name.lower() in FEATURES] or floats or others
    if len(named) > 1:
        return _keyed(arrays, path.name)
    values = _matrix(arrays.pop(named[0]), path.name)
    labels = {
        name: from_frame({name: each.astype(str) if each.dtype.kind == "S" else each}, path.name).text(name)
        for name, each in arrays.items()
        if each.shape == values.shape[:1] and each.dtype.kind in "iuSUO"
    }
    # Beside a slide's one vector, TRIDENT keeps the coordinates of all the tiles that it was made of.
    points = [arrays[name].reshape(-1, arrays[name].shape[-1]) for name in places if arrays[name].ndim > 1]
    return Vectors(
        values, labels, next((each for each in points if values.ndim == 2 and len(each) == len(values)), None)
    )


def vector_column(table: Table) -> str:
    names = [name for name, cells in table.nested.items() if holds_vectors(cells) and name.lower() not in COORDINATES]
    if len(names := [name for name in names if name.lower() in FEATURES] or names) != 1:
        raise InputError(f"{table.name} has lists in {listing(table.nested)}. Name the one to use '{FEATURES[0]}'.")
    return names[0]


def listed_vectors(table: Table, name: str) -> Vectors:
    """A column that has a list of numbers in each cell, or a list of such lists. An empty cell has no vector."""
    cells, lines, what = table.nested[name], np.arange(len(table)), f"Column '{name}' of {table.name}"
    widths = np.zeros(0, int)
    while "list" in type(cells.type).__name__.lower():
        widths = pc.list_value_length(cells).fill_null(0).to_numpy()
        cells, lines = cells.flatten(), lines.repeat(widths) if pa.types.is_nested(cells.type.value_type) else lines
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        raise InputError(f"{what} holds {cells.type}. Give lists of numbers.")
    values = cells.to_numpy(zero_copy_only=False).reshape(-1, _one_width(widths[widths > 0], what))
    return Vectors(values, sizes=np.bincount(lines[widths > 0], minlength=len(table)))


def headless_table(path: Path, encoding: str | None) -> Table | None:
    """Text whose first line is a vector already, perhaps after an id. Whole numbers there are a header, as pandas
    writes one."""
    if path.suffix.lower() not in (*TEXT, ".gz") or not path.is_file():
        return None
    try:
        with open_text(path, encoding) as text:
            lines = iter(lambda: text.readline(limits.LINE_CHARACTERS), "")
            first = next((line.strip() for line in lines if line.strip() and not line.startswith("#")), "")
            separator = next((each for each in "\t;," if each in first), r"\s+")
            cells = [cell.strip(' "') for cell in re.split(separator, first) if cell.strip()]
            numbers = [cell.replace(",", ".") for cell in cells[len(cells) > 1 :]]
            if pd.isna(pd.to_numeric(numbers, errors="coerce")).any() or all(map(str.isdigit, numbers)):
                return None
            limits.enforce(path.name, path.stat().st_size, limits.ARRAY_BYTES, "bytes")
            text.seek(0)
            decimal = "," if separator != "," and "," in first else "."
            frame = pd.read_csv(text, sep=separator, decimal=decimal, header=None, comment="#", dtype={0: str})
    except (OSError, EOFError, UnicodeError, pd.errors.ParserError) as error:
        raise InputError(f"{path.name} can't be read: {shorten(str(error), 120)}") from error
    frame = frame.dropna(how="all").dropna(how="all", axis=1).rename(columns=lambda at: f"column {at + 1}")
    return replace(from_frame(frame, path.name), decimal=decimal)
