"""Nothing is replaced unless anchormap wrote it and it is unchanged."""

import errno
import json
import os
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.comments import Comment

import anchormap as am
from anchormap.store.transaction import LOCK, transaction
from tests.support import contents, save_undrawn


def write(folder, label, names):
    with transaction(folder) as draft:
        for name in ["model/model.json", *names]:
            (draft.path / name).parent.mkdir(exist_ok=True)
            (draft.path / name).write_text(label)


def as_first_release(folder):
    manifest = folder / "model/files.json"
    manifest.write_text(json.dumps(list(json.loads(manifest.read_text()))))


@pytest.fixture(scope="module")
def saved_atlas(deck, ratings, tmp_path_factory):
    return save_undrawn(am.organize(deck, ratings, map=False), tmp_path_factory.mktemp("atlas")).parent


@pytest.fixture
def organized(saved_atlas, tmp_path):
    return shutil.copytree(saved_atlas, tmp_path / "atlas")


@pytest.fixture(scope="module")
def second_round(deck, ratings):
    return am.more_cards(deck, ratings, cards=2)


@pytest.mark.parametrize("name", ["report.html", "tables/stale.csv"])
def test_a_changed_file_is_neither_replaced_nor_removed(name, tmp_path):
    write(tmp_path, "old", ["report.html", "tables/stale.csv"])
    (tmp_path / name).write_text("my notes")
    before = contents(tmp_path)
    with pytest.raises(am.InputError, match=f"changed '{name}'"):
        write(tmp_path, "new", ["report.html"])
    assert contents(tmp_path) == before
    (tmp_path / name).rename(tmp_path / "mine")
    write(tmp_path, "new", ["report.html"])
    assert set(contents(tmp_path)) == {"report.html", "mine", "model/model.json", "model/files.json", LOCK}


def test_a_folder_without_digests_is_rewritten_and_its_files_are_copied_once(tmp_path):
    write(tmp_path, "old", ["report.html", "tables/stale.csv"])
    as_first_release(tmp_path)
    (tmp_path / "tables/stale.csv").write_text("my notes")
    for label in ("new", "newer"):
        write(tmp_path, label, ["report.html"])
    found = {name: text for name, text in contents(tmp_path).items() if not name.startswith(("model/", LOCK))}
    assert found == {"report.html": b"newer", "earlier/report.html": b"old", "earlier/tables/stale.csv": b"my notes"}


@pytest.mark.parametrize("has_digests", [True, False])
@pytest.mark.parametrize("held", ["tables/b.csv", "tables/stale.csv", "model/files.json"])
def test_a_file_held_open_is_named_and_the_folder_stays_as_it_was(held, has_digests, tmp_path, monkeypatch):
    def as_on_windows(real):
        def call(*paths, **options):
            if tmp_path / held in map(Path, paths):
                raise PermissionError(errno.EACCES, "Access is denied")
            return real(*paths, **options)

        return call

    write(tmp_path, "old", ["report.html", "tables/b.csv", "tables/gone.csv", "tables/stale.csv"])
    if not has_digests:
        as_first_release(tmp_path)
    before = contents(tmp_path)
    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    with pytest.raises(am.InputError, match=f"{Path(held).name}'.*close it"):
        write(tmp_path, "new", ["report.html", "tables/a.csv", "tables/b.csv"])
    assert contents(tmp_path) == before


def test_the_draft_has_a_folder_s_ordinary_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    with transaction(tmp_path) as draft:
        (draft.path / "model").mkdir()
        assert draft.path.stat().st_mode == (tmp_path / "plain").stat().st_mode


EDITS = {
    "sheet": lambda book: book.create_sheet("Mine").append(["a thought"]),
    "comment": lambda book: setattr(book["Measures"]["A2"], "comment", Comment("doubtful", "")),
}


@pytest.mark.parametrize("has_digests", [True, False])
@pytest.mark.parametrize("edit", [*EDITS, None])
def test_only_a_workbook_known_to_be_untouched_is_replaced(edit, has_digests, deck, second_round, tmp_path):
    path = save_undrawn(deck, tmp_path).with_suffix(".xlsx")
    if not has_digests:
        as_first_release(tmp_path)
    if edit:
        EDITS[edit](book := openpyxl.load_workbook(path))
        book.save(path)
    before = path.read_bytes()
    for _ in range(2):
        save_undrawn(second_round, tmp_path)
    stays = bool(edit) or not has_digests
    assert (path.read_bytes() == before) == stays
    assert len(pd.read_excel(tmp_path / "cards-round-2.xlsx" if stays else path)) == (2 if stays else 34)


def test_a_new_round_keeps_the_report_and_scores_and_marks_them(organized, second_round):
    scores = organized / "tables/scores.csv"
    original = scores.read_bytes()
    scores.write_bytes(original + b"my notes\n")
    figures = contents(organized / "figures")
    for _ in range(2):
        save_undrawn(second_round, organized)
    assert (scores.read_bytes(), contents(organized / "figures")) == (original + b"my notes\n", figures)
    assert (organized / "report.html").read_text(encoding="utf-8").count("from an earlier round") == 1
    assert "tables/scores.csv" in (organized / "earlier-round.txt").read_text()


def test_apply_replaces_only_its_own_unchanged_output(saved_atlas, hospitals, ratings, command, tmp_path):
    def apply(rows, code=0):
        hospitals[0].head(rows).to_csv(tmp_path / "new.csv", index=False)
        return command("apply", saved_atlas, tmp_path / "new.csv", "--out", out, code=code).stderr

    ratings.to_csv(out := tmp_path / "out.csv", index=False)
    assert "didn't write" in apply(50, code=2)
    pd.testing.assert_frame_equal(pd.read_csv(out), ratings, check_dtype=False)
    out.write_text("")
    for rows in (50, 60):
        apply(rows)
        assert len(pd.read_csv(out)) == rows
    out.write_bytes(edited := out.read_bytes().replace(b"H00001", b"H00001 (closed)"))
    assert "has been changed" in apply(70, code=2)
    assert out.read_bytes() == edited
    said = command("apply", saved_atlas, tmp_path / "new.csv", "--embedding", out, "--out", out, code=2).stderr
    assert "is an input" in said
