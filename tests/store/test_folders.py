"""Output appears whole or not at all, and what was saved opens again."""

import errno
import hashlib
import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.store.legacy.upgrade import upgrade
from anchormap.store.records import RECORDS
from anchormap.store.saved import write_model
from anchormap.store.transaction import LOCK, settle, transaction
from tests.support import contents, without_figures

FIXTURES = Path(__file__).parent / "saved"


def write(folder, label, names):
    with transaction(folder) as draft:
        (draft.path / "model").mkdir()
        for name in names:
            (draft.path / name).write_text(label)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("step", range(13))
def test_a_kill_before_any_rename_leaves_the_old_result_or_the_new(step, tmp_path):
    names = ["report.html", "summary.json", "model/model.json", "model/arrays.npz"]
    write(tmp_path, "old", [*names, "stale.csv"])
    (tmp_path / "ratings.csv").write_text("mine")
    if (child := os.fork()) == 0:
        steps = iter(range(99))
        for name in ("rename", "replace"):
            real = getattr(Path, name)
            setattr(Path, name, lambda *paths, real=real: os._exit(9) if next(steps) == step else real(*paths))
        write(tmp_path, "new", names)
        os._exit(0)
    os.waitpid(child, 0)
    left = {name: (tmp_path / name).read_text() for name in [*names, "stale.csv"] if (tmp_path / name).exists()}
    assert len(set(left.values())) <= 1
    assert "report.html" not in left or set(names) <= set(left)
    settle(tmp_path)
    assert {(tmp_path / name).read_text() for name in names} == {"new" if step else "old"}
    write(tmp_path, "next", names)
    assert set(contents(tmp_path)) == {*names, "model/files.json", "ratings.csv", LOCK}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_ctrl_c_and_a_full_disk_leave_the_folder_as_it_was(fault, deck, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise fault

    am.save(deck, tmp_path, quiet=True)
    before = contents(tmp_path)
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises((KeyboardInterrupt, am.InputError)):
        am.save(deck, tmp_path, quiet=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["report.html", "tables/cards.csv"])
def test_a_file_that_is_not_ours_is_never_replaced(name, deck, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / name).write_text("thesis")
    with pytest.raises(am.InputError, match="didn't write"):
        am.save(deck, tmp_path, quiet=True)
    assert contents(tmp_path) | {LOCK: b""} == {name: b"thesis", LOCK: b""}


def test_a_manifest_cannot_delete_outside_its_folder(tmp_path):
    write(tmp_path / "out", "old", [])
    (tmp_path / "precious").write_text("x")
    (tmp_path / "out/model/files.json").write_text(
        json.dumps(["../precious", str(tmp_path / "precious"), "model/files.json"])
    )
    write(tmp_path / "out", "new", [])
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("kind", ["trained", "deck", "atlas"])
def test_a_result_comes_back_whole(kind, request, tmp_path):
    result = request.getfixturevalue(kind)
    write_model(result, tmp_path)
    loaded = am.load(tmp_path)
    assert (loaded.findings, loaded.warnings, loaded.summary) == (result.findings, result.warnings, result.summary)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table.reset_index(drop=True), check_dtype=not table.empty)


HARMS = {
    "newer anchormap": ("model.json", lambda data: data.replace(b'"format_version": ', b'"format_version": 9')),
    "damaged.*checksum": ("model.json", lambda data: data.replace(b"H00001", b"H00002")),
    "damaged.*doesn't match": ("arrays.npz", lambda data: data[:-9]),
    "damaged": ("model.json", lambda data: data[:50]),
}


@pytest.mark.parametrize("said", HARMS)
def test_a_newer_or_damaged_model_gets_a_clear_message(said, deck, tmp_path):
    write_model(deck, tmp_path)
    path, harm = tmp_path / "model" / HARMS[said][0], HARMS[said][1]
    path.write_bytes(harm(path.read_bytes()))
    with pytest.raises(am.InputError, match=said):
        am.load(tmp_path)


def reseal(folder):
    """Gives a changed model the checksum that anyone could work out."""
    tree = json.loads((path := folder / "model/model.json").read_text())
    digest = hashlib.sha256((folder / "model/arrays.npz").read_bytes() + json.dumps(tree["content"]).encode())
    path.write_text(json.dumps(tree | {"sha256": digest.hexdigest()}))
    return folder


def test_loading_builds_no_unlisted_class_and_unpickles_nothing(deck, tmp_path):
    write_model(deck, tmp_path)
    tree = tmp_path / "model/model.json"
    tree.write_text(tree.read_text().replace('{"Deck":', '{"os.system":'))
    with pytest.raises(am.InputError, match=r"damaged.*os\.system"):
        am.load(reseal(tmp_path))
    np.savez(tmp_path / "model/arrays.npz", a0=np.array([print], dtype=object))
    with pytest.raises(am.InputError, match=r"damaged.*pickle"):
        am.load(reseal(tmp_path))


def test_every_kind_of_record_is_in_a_saved_folder():
    """As it was saved, or as the upgrade makes it."""
    paths = list(FIXTURES.glob("format-*/*/*/*.json"))
    trees = [json.loads(path.read_text()) for path in paths]
    upgraded = [upgrade(tree["content"], tree["format_version"]) for tree in trees if "format_version" in tree]
    saved = json.dumps([trees, upgraded])
    assert [name for name in RECORDS if f'{{"{name}":' not in saved] == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_folders_saved_by_every_release_still_open_and_work(folder, tmp_path):
    """Figures read only the tables, so they are drawn for only a few."""
    result = am.load(shutil.copytree(folder, tmp_path / "copy"))
    with nullcontext() if folder.name == "deepsurv" or folder.match("format-1/atlas") else without_figures():
        assert am.save(result, tmp_path / "again", quiet=True).stat().st_size > 5_000
    if isinstance(result, am.Deck):
        assert len(am.more_cards(result, folder / "ratings.csv", cards=2).cards) == len(result.cards) + 2
    elif (folder / "new.csv").exists():
        placed = result.apply(folder / "new.csv", **{path.stem: path for path in folder.glob("[ih]*.*")})
        if "landmark" in placed:
            placed = pd.read_csv(folder / "placed.csv")[["id", "landmark"]].merge(placed, how="left")
        expected = pd.read_csv(folder / "placed.csv").select_dtypes("float").dropna(axis=1, how="all")
        assert placed[expected.columns].to_numpy(float) == pytest.approx(expected.to_numpy(), abs=1e-4, nan_ok=True)
