"""The `model/` folder: one JSON file with a format version, and one npz. Never pickle."""

import hashlib
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from anchormap.messages import InputError
from anchormap.options import Json
from anchormap.store.codec import Codec
from anchormap.store.ownership import current_file
from anchormap.store.records import RECORDS
from anchormap.store.upgrade import FORMAT_VERSION, upgrade
from anchormap.version import __version__
from anchormap.workflows.result import Result

TREE, ARRAYS = "model/model.json", "model/arrays.npz"


def _checksum(content: Json, arrays: Path) -> str:
    with arrays.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(json.dumps(content).encode())
    return digest.hexdigest()


def write_model(result: Result, folder: Path) -> None:
    codec = Codec(RECORDS)
    content = codec.encode(result)
    (folder / TREE).parent.mkdir(exist_ok=True)
    np.savez(folder / ARRAYS, **codec.arrays)  # type: ignore[arg-type]
    header = {"format_version": FORMAT_VERSION, "kind": type(result).__name__, "written_by": __version__}
    tree = header | {"sha256": _checksum(content, folder / ARRAYS), "content": content}
    (folder / TREE).write_text(json.dumps(tree), encoding="utf-8")


def _read(folder: Path) -> Any:
    tree = json.loads(current_file(folder, TREE).read_bytes())
    if tree["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"'{folder}' has format version {tree['format_version']}, from a newer anchormap; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade anchormap to open it."
        )
    arrays = current_file(folder, ARRAYS)
    if _checksum(tree["content"], arrays) != tree["sha256"]:
        raise ValueError("its checksum doesn't match")
    with np.load(arrays, allow_pickle=False) as stored:
        # We never compress, so a compressed member could only serve to unpack into too much memory.
        if any(member.compress_type != zipfile.ZIP_STORED for member in stored.zip.infolist()):
            raise ValueError("its arrays were packed by another program")
        return Codec(RECORDS, dict(stored)).decode(upgrade(tree["content"], tree["format_version"]))


def load(folder: str | Path) -> Any:
    """Open what `save` or a command wrote: an `Explanation`, a `Deck` or an `Atlas`. It runs no code.

    Raises:
        InputError: If the folder holds no result, a damaged one, or one from a newer release.
    """
    folder = Path(folder)
    if not current_file(folder, TREE).is_file():
        raise InputError(f"'{folder}' holds no saved result: it has no {TREE}.")
    try:
        return _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model in '{folder}' is damaged ({error}). Restore it from a copy, or run the command again."
        ) from error


def saved_kind(folder: Path) -> str | None:
    """The class of the folder's result, without loading it."""
    if not (path := current_file(folder, TREE)).is_file():
        return None
    with path.open("rb") as stream:
        found = re.search(rb'"kind": "(\w+)"', stream.read(200))
    return found[1].decode() if found else None
