"""The `model/` folder, and what is private beside it: each one JSON file and one npz. Never pickle."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.tables import OF_PATIENTS, OF_RATERS
from anchormap.messages import InputError
from anchormap.options import Json
from anchormap.results import Result
from anchormap.store.legacy.upgrade import FORMAT_VERSION, completed, upgrade
from anchormap.store.records import RECORDS
from anchormap.store.transaction import settle
from anchormap.version import __version__


@dataclass
class Codec:
    """Every JSON object of the tree has one key that says what it is.

    What is patients' or raters' own goes through the `private` codec into its `parts`, and the tree only points
    there. Without that codec, decoding leaves it out.
    """

    classes: Mapping[str, type]
    arrays: dict[str, Array] = field(default_factory=dict)
    private: "Codec | None" = None
    parts: list[Json] = field(default_factory=list)

    def _entry(self, value: Any, *, is_private: bool) -> Json:
        if not is_private or self.private is None or value is None:
            return self.encode(value)
        self.private.parts.append(self.private.encode(value))
        return {"private": len(self.private.parts) - 1}

    def _entries(self, pairs: Iterable[Sequence[Any]]) -> dict[Any, Any]:
        found = {}
        for key, node in pairs:
            if not isinstance(node, dict) or "private" not in node:
                found[key] = self.decode(node)
            elif self.private is not None:
                found[key] = self.private.decode(self.private.parts[node["private"]])
        return found

    def encode(self, value: Any) -> Json:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.encode(each) for each in value]
        if isinstance(value, list):
            return {"list": [self.encode(each) for each in value]}
        if isinstance(value, dict):
            of_people = (*OF_PATIENTS, *OF_RATERS)
            are_rows = {key: isinstance(each, pd.DataFrame) and key in of_people for key, each in value.items()}
            return {"map": [[key, self._entry(each, is_private=are_rows[key])] for key, each in value.items()]}
        if isinstance(value, pd.DataFrame):
            return {"table": [[name, self._column(column)] for name, column in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        name = next(name for name, kind in self.classes.items() if type(value) is kind)
        return {
            name: {
                each.name: self._entry(getattr(value, each.name), is_private=each.metadata.get("is_private", False))
                for each in fields(value)
                if each.metadata.get("is_saved", True)
            }
        }

    def _array(self, array: Array) -> Json:
        if array.dtype.kind == "O":
            codes, texts = pd.factorize(array)
            return {"text": [texts.tolist(), self._array(codes.astype(np.int32))]}
        name = f"a{len(self.arrays)}"
        self.arrays[name] = array
        return {"array": name}

    def _column(self, column: pd.Series) -> Json:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return {"categories": [column.cat.categories.tolist(), self._array(column.cat.codes.to_numpy())]}
        if isinstance(column.dtype, pd.Int64Dtype):
            return {"integers": self._array(column.to_numpy(float, na_value=np.nan))}
        if pd.api.types.is_extension_array_dtype(column) and pd.api.types.is_numeric_dtype(column) and column.hasnans:
            return self._array(column.to_numpy(float, na_value=np.nan))
        return self._array(column.to_numpy())

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self.decode(each) for each in node)
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "float":
                return float(content)
            case "list":
                return [self.decode(each) for each in content]
            case "map":
                return self._entries(content)
            case "table":
                return pd.DataFrame({name: self.decode(column) for name, column in content})
            case "array":
                return self.arrays[content]
            case "text":
                return np.array([*content[0], None], dtype=object)[self.decode(content[1])]
            case "categories":
                return pd.Categorical.from_codes(self.decode(content[1]), content[0])
            case "integers":
                return pd.array(self.decode(content), dtype="Int64")
        return self.classes[kind](**self._entries(content.items()))


TREE, ARRAYS = "model/model.json", "model/arrays.npz"
PRIVATE, PRIVATE_RATERS = "private-patient-rows", "private-raters"


def _private_files(folder: Path, kind: str | None) -> tuple[Path, Path]:
    own = folder / (PRIVATE_RATERS if kind in ("Deck", "Atlas") else PRIVATE)
    return own / "rows.json", own / "rows.npz"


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
        _write(*_private_files(folder, type(result).__name__), {"model": checksum}, private.parts, private)


def _arrays(tree: dict[str, Any], path: Path) -> dict[str, Array]:
    if _checksum(tree["content"], path) != tree["sha256"]:
        raise ValueError("its checksum doesn't match")
    with np.load(path, allow_pickle=False) as stored:
        # We never compress, so a compressed member could only serve to unpack into too much memory.
        if any(member.compress_type != zipfile.ZIP_STORED for member in stored.zip.infolist()):
            raise ValueError("its arrays were packed by another program")
        return dict(stored)


def _private(folder: Path, model: dict[str, Any]) -> Codec | None:
    """The private parts, if this model's lie beside it."""
    path, arrays = _private_files(folder, model.get("kind"))
    if not path.is_file():
        return None
    if (tree := json.loads(path.read_bytes()))["model"] != model["sha256"]:
        return None
    parts = upgrade(tree["content"], model["format_version"])
    assert isinstance(parts, list)
    return Codec(RECORDS, _arrays(tree, arrays), parts=parts)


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

    The folder may also be a `model/` folder alone, which has none of explain's tables of patients, and names no rater.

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
