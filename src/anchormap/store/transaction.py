"""Output that appears whole or not at all, from one command at a time.

Files are written to a hidden draft inside the folder, and renaming it to PENDING commits them. Then all old files
move out before any new one moves in, so the two are never side by side; whoever next opens the folder finishes
moves that were cut short. Swapping the whole folder would be simpler, but it may be a mount point, and users keep
their ratings in it, and their shells too.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock, Timeout

from anchormap.messages import InputError, listing, say
from anchormap.store.legacy import as_digests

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
    if name in manifest and name.startswith(("model/", "private-patient-rows/rows.", "private-raters/rows.")):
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


DRAFT, PENDING, LOCK = ".anchormap-draft-", ".anchormap-pending", ".anchormap-lock"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " If it is open in another program, close it." if isinstance(error, PermissionError) else ""
        raise InputError(f"Can't write '{path}': {error.strerror or error}.{advice}") from error


def earlier_place(folder: Path, name: str) -> Path:
    """A free place for a file that must make way, and isn't known to be unchanged."""
    places = (folder / ("earlier" if at == 1 else f"earlier-{at}") / name for at in count(1))
    free = next(each for each in places if not os.path.lexists(each) and not each.parents[name.count("/")].is_file())
    free.parent.mkdir(parents=True, exist_ok=True)
    return free


def _moves(folder: Path) -> list[tuple[Path, Path]]:
    """What is left to do. Pages leave first and arrive last, and the manifests mark the end of each half."""
    pending, before = folder / PENDING, recorded(folder)
    after = recorded(pending)
    arriving = {name for name in after if (pending / name).exists()}
    stale = {name for name in before.keys() - after.keys() if folder.resolve() in (folder / name).resolve().parents}
    leaving = {name for name in arriving | stale if after and (folder / name).exists()}
    moves = []
    for name in sorted(leaving, key=lambda name: (name == MANIFEST, not name.endswith(".html"))):
        is_spent = is_unchanged(folder, name, before)
        moves.append((folder / name, pending / ".replaced" / name if is_spent else earlier_place(folder, name)))
    in_order = sorted(arriving, key=lambda name: (name == MANIFEST, name.endswith(".html")))
    return moves + [(pending / name, folder / name) for name in in_order]


def _finish(folder: Path) -> None:
    """Put all committed files in their places, or none."""
    with _writing(folder), ExitStack() as undo:
        for _, target in (moves := _moves(folder)):
            target.parent.mkdir(parents=True, exist_ok=True)
        for source, target in moves:
            with _writing(target if source.is_relative_to(folder / PENDING) else source):
                source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
    shutil.rmtree(folder / PENDING, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder, and keep other commands out of it. It nests, and the system frees it after a kill."""
    with _writing(folder):
        lock = FileLock(folder.resolve() / LOCK, is_singleton=True)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another command in '{folder}'.")
            held = lock.acquire()
    with held:
        _finish(folder)
        yield


def settle(folder: Path) -> None:
    """Before reading a folder: see any committed result into its place."""
    if (folder / PENDING / MANIFEST).exists():
        with locked(folder):
            pass


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


class Draft(NamedTuple):
    """Where to write, and the files of the earlier result that stay unless they are written anew."""

    path: Path
    kept: set[str]


def _commit(folder: Path, draft: Path, kept: set[str]) -> None:
    written = {path.relative_to(draft).as_posix(): digest(path) for path in draft.rglob("*") if path.is_file()}
    refuse_work(folder, [*written, MANIFEST], staying=kept - set(written))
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


@contextmanager
def transaction(folder: Path) -> Iterator[Draft]:
    """A draft folder whose files replace the earlier result."""
    # Not tempfile's: on Windows its folders are their owner's alone, and files keep that when moved out.
    draft = Draft(folder / f"{DRAFT}{os.getpid()}", set())
    with locked(folder), _writing(folder):
        for abandoned in folder.glob(f"{DRAFT}*/"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft.path.mkdir()
        try:
            yield draft
            _commit(folder, *draft)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft file that takes the path's place only if the block succeeds."""
    draft = path.with_name(f"{DRAFT}{os.getpid()}{path.suffix}")
    try:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            _flush(draft)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
