"""Nothing is replaced unless anchormap wrote it and it is unchanged. A digest of each file says both."""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from anchormap.messages import InputError, listing

MANIFEST, PENDING = "model/files.json", ".anchormap-pending"

Manifest = dict[str, str | None]
"""Each file's digest as it was written. The first release listed only the names, which gives None."""


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def current_file(folder: Path, name: str) -> Path:
    """Where the latest committed version of a file is."""
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and not {"..", "\\", ":"} & {*path.parts, *name}


def read_manifest(path: Path) -> Manifest:
    """The files that a manifest claims. A damaged one claims none, and none can point outside."""
    try:
        listed = json.loads(path.read_bytes())
        digests = listed if isinstance(listed, dict) else dict.fromkeys(listed)
        return {name: written for name, written in digests.items() if _is_inside(name)}
    except (OSError, ValueError, TypeError):
        return {}


def recorded(folder: Path) -> Manifest:
    """The files of a folder's result, with those of the one before if a move was cut short."""
    return read_manifest(folder / MANIFEST) | read_manifest(current_file(folder, MANIFEST))


def is_unchanged(path: Path, name: str, manifest: Manifest) -> bool:
    """Nobody works in `model/`: a file that differs there is damaged, and a new run repairs it."""
    return name in manifest and (
        name.startswith(("model/", "private-patient-rows/rows.")) or (path.is_file() and digest(path) == manifest[name])
    )


def is_ours(path: Path) -> bool:
    """Whether a file belongs to a saved result."""
    path = path.resolve()
    return any(path.relative_to(folder).as_posix() in recorded(folder) for folder in path.parents[:2])


def refuse_foreign(folder: Path, names: Collection[str]) -> None:
    if foreign := sorted(name for name in set(names) - set(recorded(folder)) if os.path.lexists(folder / name)):
        raise InputError(
            f"'{folder}' holds {listing(foreign)}, which anchormap didn't write and won't replace. "
            "Choose another --out."
        )


def refuse_changed(folder: Path, *, besides: Collection[str]) -> None:
    """Refuse a folder in which someone has changed a file of the result, other than those that are to stay."""
    manifest = recorded(folder)
    paths = {name: current_file(folder, name) for name, written in manifest.items() if written and name not in besides}
    try:
        changed = [name for name, path in paths.items() if path.exists() and not is_unchanged(path, name, manifest)]
    except OSError as error:
        raise InputError(f"Can't read '{error.filename}': {error.strerror}. Close it if it is open.") from error
    if changed:
        raise InputError(
            f"Someone has changed {listing(changed)} in '{folder}', and anchormap won't replace their work. "
            "Rename, move or delete what was changed, and run the command again."
        )
