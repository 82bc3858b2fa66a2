"""Arrays from `.npy` and `.npz` files. Nothing in them is ever unpickled."""

import zipfile
from pathlib import Path

import numpy as np

from anchormap import limits
from anchormap.arrays import Array
from anchormap.messages import InputError, listing
from anchormap.settings import Source


def is_array_file(source: Source) -> bool:
    return Path(source).suffix.lower() in (".npy", ".npz")


def _load(path: Path) -> Array:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        if len(loaded.files) != 1:
            raise InputError(f"{path.name} holds {listing(loaded.files)}. Save the one to use as a .npy file.")
        size = loaded.zip.infolist()[0].file_size
        limits.enforce(path.name, size, limits.ARCHIVE_BYTES, "bytes unpacked")
        return loaded[loaded.files[0]]


def read_array(source: Source) -> Array:
    """The file's array. A `.npy` file stays on disk until its rows are asked for."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file '{path}'.")
    try:
        array = _load(path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a whole array of numbers, as numpy.save writes one.") from error
    if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim == 0:
        raise InputError(f"{path.name} holds {array.dtype} of shape {array.shape}. Give rows of numbers.")
    return array
