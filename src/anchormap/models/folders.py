"""A folder with a file of vectors for each patient or slide, joined to the table by the files' names."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.files.arrow_files import FEATHER, PARQUET
from anchormap.files.reader import is_array_file, read_table
from anchormap.files.table import Table
from anchormap.files.vectors import ARRAYS, TEXT, Vectors, headless_table, listed_vectors, read_vectors, vector_column
from anchormap.messages import InputError, Notice, count, listing
from anchormap.models.answers import is_named_as_id, numbers_of
from anchormap.tables.ids import locate_ids

SUFFIXES = (*ARRAYS, *TEXT, *PARQUET, *FEATHER)
# Tables often name the image, while its vectors lie under the same stem.
_IMAGE = re.compile(r"\.(svs|ndpi|mrxs|scn|bif|czi|vms|tiff?|png|jpe?g|dcm|nii(\.gz)?|nrrd)$", re.IGNORECASE)
AXES = ("x", "y")
EXPLICITLY = "Give the table a row for each file, with the file's name in a column, and name that with --item."


def vector_files(folder: Path) -> list[Path]:
    """Relative to it, with those of its subfolders. Systems keep their own notes under names that start with a dot."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts))


def _by_name(folder: Path) -> dict[str, list[Path]]:
    """A file goes by its path, name and stem. A subfolder's name stands for its files, unless a file has it."""
    files, folders = defaultdict(list), defaultdict(list)
    for path in vector_files(folder):
        for name in {path.stem, path.name, path.as_posix(), path.with_suffix("").as_posix(), str(folder / path)}:
            files[unicodedata.normalize("NFC", name)].append(path)
        folders[unicodedata.normalize("NFC", path.parent.name)].append(path)
    return folders | files


def _require_once(key: str, paths: list[Path], folder: Path) -> None:
    """They may be copies, or come from two encoders, so neither is chosen."""
    stems = [path.stem for path in paths]
    if twice := [path for path in paths if stems.count(path.stem) > 1]:
        raise InputError(
            f"'{folder}' has more than one file for '{key}': {listing(twice)}. Give a folder that has each once."
        )


def _near_notices(left: list[Path], ids: set[str]) -> tuple[Notice, ...]:
    """A name that only starts with an id may be that patient's slide, or another's."""
    near = [path for path in left if any(path.stem[: at.start()] in ids for at in re.finditer(r"[\W_]", path.stem))]
    said = f"We did not read {count(len(near), 'file')} whose names only start with an id. {EXPLICITLY}"
    return (Notice(Code.NO_VECTOR, said, f"Such as {listing(near, most=3)}."),) * bool(near)


def files_of(folder: Path, table: Table) -> tuple[list[tuple[int, Path]], tuple[Notice, ...]]:
    """Each row's files, if it has any, and the doubts about those left over. None is opened."""
    if (column := table.item_column or table.id_column) is None:
        return [], ()
    named, keys = _by_name(folder), table.text(column)
    rows = np.flatnonzero(pd.notna(keys))
    keys = np.array([key if key in named else _IMAGE.sub("", key.replace("\\", "/")) for key in keys[rows]], object)
    locate_ids(keys, np.array(list(named), object), table.name, f"'{folder}'")
    for key in keys:
        _require_once(key, named.get(key, []), folder)
    found = [(int(row), path) for row, key in zip(rows, keys, strict=True) for path in named.get(key, ())]
    left = sorted({path for paths in named.values() for path in paths} - {path for _, path in found})
    return found, () if table.item_column else _near_notices(left, set(keys))


def no_files(folder: Path, table: Table) -> InputError:
    if not (files := vector_files(folder)):
        return InputError(
            f"'{folder}' has no file of vectors. Those read are {listing(SUFFIXES, most=20, quote=False)}."
        )
    if (column := table.item_column or table.id_column) is None:
        return InputError(f"The files in '{folder}' are joined by their names. Name that column with --id or --item.")
    return InputError(
        f"No file in '{folder}', such as '{files[0].name}', is named as a value of column '{column}', such as "
        f"'{table.text(column)[0]}'. {EXPLICITLY}"
    )


def file_vectors(path: Path, table: Table) -> Vectors:
    """One item's. A single column of numbers is one vector, as numpy.savetxt writes it."""
    if is_array_file(path):
        if (found := read_vectors(path)).keys is not None:
            raise InputError(f"{path.name} holds {listing(found.keys)}. Name the one to use 'features'.")
        return found
    own = headless_table(path, table.beside.encoding) or read_table(path, table.beside)
    axes = [name for name in map(own.match, AXES) if name] if all(map(own.match, AXES)) else []
    points = np.column_stack([numbers_of(own, name) for name in axes]) if axes else None
    if own.nested:
        values = listed_vectors(own, vector_column(own)).values
    else:
        names = [name for name in own.named if name not in axes and not is_named_as_id(name, table)]
        values = np.array([numbers_of(own, name) for name in names or own.columns]).T
    return Vectors(values.T if values.shape[1] == 1 else values, coordinates=points)
