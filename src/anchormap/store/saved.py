"""The `model/` folder, and the patients' rows beside it: each one JSON file and one npz. Never pickle."""

import hashlib
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from anchormap.arrays import Array
from anchormap.messages import InputError
from anchormap.options import Json
from anchormap.store.codec import Codec
from anchormap.store.records import RECORDS
from anchormap.store.transaction import settle
from anchormap.store.upgrade import FORMAT_VERSION, completed, upgrade
from anchormap.version import __version__
from anchormap.workflows.result import Result

TREE, ARRAYS = "model/model.json", "model/arrays.npz"
PRIVATE = "private-patient-rows"
PRIVATE_TREE, PRIVATE_ARRAYS = f"{PRIVATE}/rows.json", f"{PRIVATE}/rows.npz"


def _checksum(content: Json, arrays: Path) -> str:
    with arrays.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(json.dumps(content).encode())
    return digest.hexdigest()


def _write(tree: Path, arrays: Path, header: dict[str, Json], content: Json, codec: Codec) -> str:
    tree.parent.mkdir(exist_ok=True)
    np.savez(arrays, **codec.arrays)  # type: ignore[arg-type]
    checksum = _checksum(content, arrays)
    tree.write_text(json.dumps(header | {"sha256": checksum, "content": content}), encoding="utf-8")
    return checksum


def write_model(result: Result, folder: Path) -> None:
    codec = Codec(RECORDS, private=(private := Codec(RECORDS)))
    header: dict[str, Json] = {
        "format_version": FORMAT_VERSION,
        "kind": type(result).__name__,
        "written_by": __version__,
    }
    checksum = _write(folder / TREE, folder / ARRAYS, header, codec.encode(result), codec)
    if private.parts:
        _write(folder / PRIVATE_TREE, folder / PRIVATE_ARRAYS, {"model": checksum}, private.parts, private)


def _arrays(tree: dict[str, Any], path: Path) -> dict[str, Array]:
    if _checksum(tree["content"], path) != tree["sha256"]:
        raise ValueError("its checksum doesn't match")
    with np.load(path, allow_pickle=False) as stored:
        # We never compress, so a compressed member could only serve to unpack into too much memory.
        if any(member.compress_type != zipfile.ZIP_STORED for member in stored.zip.infolist()):
            raise ValueError("its arrays were packed by another program")
        return dict(stored)


def _private(folder: Path, model: dict[str, Any]) -> Codec | None:
    """The patients' rows, if this model's lie beside it."""
    if not (path := folder / PRIVATE_TREE).is_file():
        return None
    if (tree := json.loads(path.read_bytes()))["model"] != model["sha256"]:
        return None
    parts = upgrade(tree["content"], model["format_version"])
    assert isinstance(parts, list)
    return Codec(RECORDS, _arrays(tree, folder / PRIVATE_ARRAYS), parts=parts)


def _tree_file(folder: Path) -> Path:
    """A `model/` folder may have been sent alone, and under any name."""
    settle(folder)
    return folder / TREE if (folder / TREE).is_file() else folder / Path(TREE).name


def _read(folder: Path) -> Any:
    tree = json.loads((path := _tree_file(folder)).read_bytes())
    if (version := tree["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"'{folder}' has format version {version}, from a newer anchormap; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade anchormap to open it."
        )
    codec = Codec(RECORDS, _arrays(tree, path.with_name(Path(ARRAYS).name)), _private(folder, tree))
    return completed(codec.decode(upgrade(tree["content"], version)), version)


def load(folder: str | Path) -> Any:
    """Open what `save` or a command wrote: an `Explanation`, a `Deck` or an `Atlas`. It runs no code.

    The folder may also be a `model/` folder alone, which has none of explain's tables of patients.

    Raises:
        InputError: If the folder holds no result, a damaged one, or one from a newer release.
    """
    folder = Path(folder)
    if not _tree_file(folder).is_file():
        raise InputError(f"'{folder}' holds no saved result: it has no {TREE}.")
    try:
        return _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model in '{folder}' is damaged ({error}). Restore it from a copy, or run the command again."
        ) from error


def saved_kind(folder: Path) -> str | None:
    """The class of the folder's result, without loading it."""
    if not (path := _tree_file(folder)).is_file():
        return None
    with path.open("rb") as stream:
        found = re.search(rb'"kind": "(\w+)"', stream.read(200))
    return found[1].decode() if found else None
