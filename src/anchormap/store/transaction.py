"""Output that appears whole or not at all, and that never touches a file we didn't write.

Files are written to a hidden draft inside the folder. Renaming the draft to PENDING is the one step
that commits them. They then move to their places; if that is cut short, readers look in PENDING first
and the next writer finishes the move. Swapping the whole folder would be simpler, but users keep their
ratings in it, and their shells too.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from anchormap.messages import InputError, listing

MANIFEST = "model/files.json"
PENDING, DRAFT = ".anchormap-pending", ".anchormap-draft-"
OUR_NAMES = (
    "report.html",
    "summary.json",
    "cards.html",
    "cards.xlsx",
    "model/model.json",
    "model/arrays.npz",
)


def current_file(folder: Path, name: str) -> Path:
    """Where the latest committed version of a file is."""
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def _listed(manifest: Path) -> set[str]:
    """The files that a manifest claims. A damaged one claims none, and none can point outside."""
    try:
        paths = [PurePosixPath(name) for name in json.loads(manifest.read_bytes())]
    except (OSError, ValueError, TypeError):
        return set()
    return {str(path) for path in paths if not path.is_absolute() and not {"..", "\\", ":"} & _pieces(path)}


def _pieces(path: PurePosixPath) -> set[str]:
    return {*path.parts, *str(path)}


def _finish(folder: Path) -> None:
    """Move committed files into place. The manifest goes last, so this can be cut short and run again."""
    pending = folder / PENDING
    if names := _listed(pending / MANIFEST):
        for stale in _listed(folder / MANIFEST) - names:
            if (folder / stale).parent.resolve().is_relative_to(folder.resolve()):
                (folder / stale).unlink(missing_ok=True)
        for name in [*sorted(names - {MANIFEST}), MANIFEST]:
            if (pending / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                (pending / name).replace(folder / name)
    shutil.rmtree(pending, ignore_errors=True)


def _refuse_foreign(folder: Path, names: set[str]) -> None:
    ours = _listed(current_file(folder, MANIFEST)) | _listed(folder / MANIFEST)
    if foreign := sorted(name for name in names - ours if os.path.lexists(folder / name)):
        raise InputError(
            f"'{folder}' holds {listing(foreign)}, which anchormap didn't write and won't replace. "
            "Choose another --out."
        )


def is_ours(path: Path) -> bool:
    """Whether a file belongs to a saved result."""
    path = path.resolve()
    return any(path.relative_to(folder).as_posix() in _listed(folder / MANIFEST) for folder in path.parents[:2])


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a folder that the result could not be written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Can't write to '{folder}': '{existing}' is not a folder that you may change.")
    _refuse_foreign(folder, set(OUR_NAMES))


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def _commit(draft: Path, folder: Path, kept: set[str]) -> None:
    written = {path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()} | {MANIFEST}
    _refuse_foreign(folder, written)
    (draft / MANIFEST).write_text(json.dumps(sorted(written | kept), indent=0), encoding="utf-8")
    for name in written:
        _flush(draft / name)
    try:
        draft.rename(folder / PENDING)
        _finish(folder)
    except KeyboardInterrupt:
        _finish(folder)
        raise


@dataclass
class Draft:
    """Where to write, and the files of the earlier result that are to stay."""

    path: Path
    kept: set[str]


@contextmanager
def transaction(folder: Path) -> Iterator[Draft]:
    """A draft folder whose files replace the earlier result."""
    require_writable(folder)
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _finish(folder)
        for abandoned in folder.glob(f"{DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=folder, ignore_cleanup_errors=True) as path:
            draft = Draft(Path(path), set())
            yield draft
            _commit(draft.path, folder, draft.kept)
    except OSError as error:
        raise InputError(f"Can't write to '{folder}': {error.strerror or error}.") from error
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft file that takes the path's place only if the block succeeds."""
    draft = path.with_name(f"{DRAFT}{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Can't write '{path}': {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
