"""Nothing is replaced unless anchormap wrote it and it is unchanged. A digest of each file says both."""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from anchormap.messages import InputError, listing
from anchormap.store.legacy.folders import as_digests

MANIFEST = "model/files.json"

Manifest = dict[str, str | None]
"""Each file's digest as it was written, if that is known."""


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and not {"..", "\\", ":"} & {*path.parts, *name}


def read_manifest(path: Path) -> Manifest:
    """The files that a manifest claims. A damaged one claims none, and none can point outside."""
    try:
        return {name: own for name, own in as_digests(json.loads(path.read_bytes())).items() if _is_inside(name)}
    except (OSError, ValueError, TypeError):
        return {}


def recorded(folder: Path) -> Manifest:
    return read_manifest(folder / MANIFEST)


def is_unchanged(folder: Path, name: str, manifest: Manifest) -> bool:
    """Nobody works in a model's files: one that differs is damaged."""
    if name in manifest and name.startswith(("model/", "private-patient-rows/rows.")):
        return True
    try:
        return digest(folder / name) == manifest.get(name)
    except OSError as error:
        raise InputError(f"Can't read '{folder / name}': {error.strerror}. Close it if it is open.") from error


def is_ours(path: Path) -> bool:
    """Whether a file belongs to a saved result."""
    path = path.resolve()
    return any(path.relative_to(folder).as_posix() in recorded(folder) for folder in path.parents[:2])


def refuse_work(folder: Path, needed: Collection[str], *, staying: Collection[str]) -> None:
    """Refuse a folder in which a `needed` name is taken, or a file of the result that isn't `staying` was changed."""
    manifest = recorded(folder)
    if foreign := sorted(name for name in set(needed) - set(manifest) if os.path.lexists(folder / name)):
        raise InputError(
            f"'{folder}' holds {listing(foreign)}, which anchormap didn't write, as far as '{MANIFEST}' tells, and "
            "won't replace. Choose another --out, or restore that list if it is lost."
        )
    leaving = [name for name, own in manifest.items() if own and name not in staying and (folder / name).exists()]
    if changed := [name for name in leaving if not is_unchanged(folder, name, manifest)]:
        raise InputError(
            f"Someone has changed {listing(changed)} in '{folder}', and anchormap won't replace their work. "
            "Rename, move or delete what was changed, and run the command again."
        )
