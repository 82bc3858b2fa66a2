"""Output that appears whole or not at all.

Files are written to a hidden draft inside the folder. Renaming the draft to PENDING is the one step
that commits them. They then move to their places. If one can't, all move back; if the move is cut short,
readers look in PENDING first and the next writer finishes it. Swapping the whole folder would be simpler,
but users keep their ratings in it, and their shells too.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from anchormap.messages import InputError
from anchormap.store.ownership import (
    MANIFEST,
    PENDING,
    Manifest,
    digest,
    is_unchanged,
    read_manifest,
    recorded,
    refuse_changed,
    refuse_foreign,
)

DRAFT = ".anchormap-draft-"
OUR_NAMES = ("report.html", "summary.json", "cards.html", "cards.xlsx", "model/model.json", "model/arrays.npz")


def _cannot_write(path: Path, error: OSError) -> InputError:
    advice = " If it is open in another program, close it." if isinstance(error, PermissionError) else ""
    return InputError(f"Can't write '{path}': {error.strerror or error}.{advice}")


def earlier_place(folder: Path, name: str) -> Path:
    """A free place for the copy of a file that we wrote, but can't tell to be unchanged."""
    places = (folder / ("earlier" if at == 1 else f"earlier-{at}") / name for at in count(1))
    free = next(
        place for place in places if not os.path.lexists(place) and not place.parents[name.count("/")].is_file()
    )
    free.parent.mkdir(parents=True, exist_ok=True)
    return free


def _spare_copy(folder: Path, name: str, before: Manifest) -> Path | None:
    """A copy of the file that is about to go. It outlasts the move unless it is sure to hold nobody's work."""
    old, new, spare = folder / name, folder / PENDING / name, folder / PENDING / ".replaced" / name
    if not old.exists():
        return None
    if not is_unchanged(old, name, before) and not (new.exists() and digest(new) == digest(old)):
        spare = earlier_place(folder, name)
    spare.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy2(old, spare))


def _move_back(place: Path, new: Path | None, spare: Path | None) -> None:
    if new:
        place.replace(new)
    if spare:
        spare.replace(place)


def _move_in(folder: Path, name: str, before: Manifest, undo: ExitStack) -> None:
    """Put a committed file in its place, or remove one that the new result lacks."""
    place, new, spare = folder / name, folder / PENDING / name, None
    is_written = new.exists()
    try:
        spare = _spare_copy(folder, name, before)
        if is_written:
            place.parent.mkdir(exist_ok=True)
            new.replace(place)
        else:
            place.unlink(missing_ok=True)
    except OSError as error:
        if spare:
            spare.unlink()
        raise _cannot_write(place, error) from error
    undo.callback(_move_back, place, new if is_written else None, spare)


def _finish(folder: Path) -> None:
    """Move all committed files into place, or none. The manifest goes last, so this can be run again."""
    pending, before = folder / PENDING, read_manifest(folder / MANIFEST)
    if after := read_manifest(pending / MANIFEST):
        stale = [
            name
            for name in before
            if name not in after and (folder / name).parent.resolve().is_relative_to(folder.resolve())
        ]
        written = [name for name in after if name != MANIFEST and (pending / name).exists()]
        with ExitStack() as undo:
            for name in [*stale, *written, MANIFEST]:
                _move_in(folder, name, before, undo)
            undo.pop_all()
    shutil.rmtree(pending, ignore_errors=True)


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a folder that the result could not be written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Can't write to '{folder}': '{existing}' is not a folder that you may change.")
    refuse_foreign(folder, OUR_NAMES)


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def _commit(draft: Path, folder: Path, kept: set[str]) -> None:
    written = {path.relative_to(draft).as_posix(): digest(path) for path in draft.rglob("*") if path.is_file()}
    refuse_foreign(folder, [*written, MANIFEST])
    refuse_changed(folder, besides=kept - set(written))
    manifest = {name: old for name, old in recorded(folder).items() if name in kept} | written | {MANIFEST: None}
    (draft / MANIFEST).write_text(json.dumps(manifest, indent=0, sort_keys=True), encoding="utf-8")
    for name in (*written, MANIFEST):
        _flush(draft / name)
    try:
        draft.rename(folder / PENDING)
        _finish(folder)
    except KeyboardInterrupt:
        _finish(folder)
        raise
    except InputError:
        (folder / PENDING).rename(draft)
        raise


@dataclass
class Draft:
    """Where to write, and the files of the earlier result that stay unless they are written anew."""

    path: Path
    kept: set[str]


@contextmanager
def transaction(folder: Path) -> Iterator[Draft]:
    """A draft folder whose files replace the earlier result."""
    require_writable(folder)
    # Not tempfile's: on Windows its folders are their owner's alone, and files keep that when moved out.
    is_new, draft = not folder.exists(), Draft(folder / f"{DRAFT}{os.getpid()}", set())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _finish(folder)
        for abandoned in folder.glob(f"{DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft.path.mkdir()
        yield draft
        _commit(draft.path, folder, draft.kept)
    except OSError as error:
        raise InputError(f"Can't write to '{folder}': {error.strerror or error}.") from error
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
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
        raise _cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
