"""Stored answers outlast a damaged folder, a second command, and a kill."""

import os
import shutil
import threading

import pytest

import anchormap as am
from anchormap.store.rounds import updating
from anchormap.store.transaction import locked, transaction
from tests.support import contents, save_undrawn


@pytest.fixture(scope="module")
def small(hospitals):
    deck = am.make_cards(hospitals[0].head(120), id="id", dictionary=hospitals[1], cards=8, quiet=True)
    return deck, am.datasets.simulate_ratings(deck, hospitals[2])


def organized(deck, ratings):
    return am.organize(deck, ratings, map=False, quiet=True)


@pytest.fixture(scope="module")
def rated(small, tmp_path_factory):
    answers = small[1].assign(rater="A", answered="2026-01-01T00:00:00Z").head(6)
    return save_undrawn(organized(small[0], answers), tmp_path_factory.mktemp("rated")).parent


@pytest.fixture
def folder(rated, tmp_path):
    return shutil.copytree(rated, tmp_path / "deck")


@pytest.mark.parametrize("kept", [None, 0, 150], ids=["missing", "empty", "cut"])
@pytest.mark.parametrize("name", ["model.json", "arrays.npz", "files.json", "*"])
def test_new_cards_never_erase_the_answers_of_a_damaged_folder(name, kept, folder, small, command):
    for path in list(folder.glob(f"model/{name}")):
        path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    before = contents(folder)
    assert "--out" in command("cards", "unread.csv", "--id", "id", "--out", folder, code=2).stderr
    with pytest.raises(am.InputError):
        am.save(small[0], folder, quiet=True)
    assert contents(folder) == before


@pytest.mark.parametrize("change", ["more", "revised"])
def test_a_result_from_before_a_rater_s_next_answers_is_not_saved_over_them(change, folder, small):
    stale, answers = am.load(folder), small[1].assign(rater="A", answered="2026-02-01T00:00:00Z")
    save_undrawn(organized(stale, answers.tail(2) if change == "more" else answers.head(1).assign(rating=5.5)), folder)
    with pytest.raises(am.InputError, match="stores ratings of 'A'"):
        save_undrawn(stale, folder)


def test_a_rater_who_is_withdrawn_may_come_back_with_fewer_ratings(folder, small):
    fewer = small[1].assign(rater="A").tail(5)
    save_undrawn(am.organize(am.load(folder), fewer, withdraw="A", map=False, quiet=True), folder)
    assert len(am.load(folder).deck.answers) == 5


def test_a_command_waits_for_another_and_keeps_its_answers(folder, small, command, tmp_path):
    small[1].assign(rater="C").to_csv(file := tmp_path / "c.csv", index=False)
    second = threading.Thread(target=command, args=("more-cards", folder, "--ratings", file, "--cards", 1, "--quiet"))
    with updating(folder):
        second.start()
        second.join(0.5)
        save_undrawn(organized(am.load(folder), small[1].assign(rater="B")), folder)
    second.join()
    assert am.load(folder).raters == ["A", "B", "C"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_frees_the_lock_though_a_worker_lives_on(tmp_path):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        with locked(tmp_path):
            if os.fork() == 0:
                os.read(reading, 1)
            os._exit(9)
    os.waitpid(child, 0)
    release = threading.Timer(10, os.close, [writing])
    release.start()
    with locked(tmp_path):
        assert release.is_alive()
    release.cancel()
    os.close(writing)
    os.close(reading)


def test_the_folder_and_its_subfolders_stay_the_same_folders(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path / "model")
    for label in ("old", "new"):
        with transaction(tmp_path) as draft:
            (draft.path / "model").mkdir()
            (draft.path / "model/model.json").write_text(label)
    assert sorted(os.listdir()) == ["files.json", "model.json"]  # noqa: PTH208
