"""Through the commands: raters stay stored and unnamed, and no result takes the place of another kind."""

import shutil
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import anchormap as am
from anchormap.cli.demos import require_demo
from anchormap.store.rounds import require_same_kind
from tests.support import contents

SAVED = Path(__file__).parents[2] / "store/saved/format-2"
KINDS = {
    "deepsurv": {"Explanation"},
    "deck": {"Deck", "Atlas"},
    "atlas": {"Deck", "Atlas"},
    "validation": {"Validation"},
    "sheets": {"Sheets"},
    "comparison": {"Comparison"},
}


@pytest.fixture(scope="module")
def organized(deck, hospitals, command, tmp_path_factory):
    """Two simulated raters who disagree. One is named in a column and in a title, and one by a file's name."""
    folder, inbox = tmp_path_factory.mktemp("panel"), tmp_path_factory.mktemp("inbox")
    table = hospitals[0].set_index("id")
    first, second = (am.datasets.simulate_ratings(deck, -table[name]) for name in ("mortality_1", "waiting_1"))
    (inbox / "a.csv").write_text("Ratings by Dr Okonkwo\n\n" + first.assign(rater="Okonkwo").to_csv(index=False))
    second.to_csv(inbox / "lindqvist.csv", index=False)
    am.save(deck, folder, quiet=True)
    command("more-cards", folder, "--ratings", inbox / "lindqvist.csv", "--cards", 1)
    second.head(1).assign(rating=5.5).to_csv(inbox / "lindqvist.csv", index=False)
    command("organize", folder, "--ratings", *inbox.iterdir(), "--no-map", "--quiet")
    return folder


def test_only_the_private_folder_names_a_rater(organized):
    ratings = pd.read_csv(organized / "private-raters/ratings.csv")
    assert ratings.groupby(["rater", "rater_number"]).size().to_dict() == {("rater", 1): 32, ("Okonkwo", 2): 32}
    public = {name: data for name, data in contents(organized).items() if not name.startswith("private-raters/")}
    with ZipFile(organized / "cards.xlsx") as book:
        public |= {name: book.read(name) for name in book.namelist()}
    assert [name for name, data in public.items() if b"okonkwo" in data.lower() or b"lindqvist" in data.lower()] == []
    assert b"Rater 1 and Rater 2" in public["report.html"]
    assert b"for Rater 2" in public["summary.json"]
    assert b'aria-labelledby="caption-reordered-table"' in (organized / "private-raters/notes.html").read_bytes()
    assert b"caption-reordered-table" not in public["report.html"]


def test_a_published_folder_answers_but_takes_no_more_ratings(organized, hospitals, command, tmp_path):
    folder = shutil.copytree(organized, tmp_path / "public", ignore=shutil.ignore_patterns("private-raters"))
    whole, public, rows = am.load(organized), am.load(folder), hospitals[0].head(5)
    assert (whole.deck.raters, public.deck.raters) == (["Okonkwo", "rater"], [])
    pd.testing.assert_frame_equal(public.apply(rows), whole.apply(rows))
    more = ["--ratings", organized / "private-raters/ratings.csv"]
    for words in (["organize", folder], ["organize", folder, *more], ["more-cards", folder, *more]):
        assert "private-raters/ back" in command(*words, code=2).stderr


def test_the_cards_page_is_the_same_whoever_has_rated(deck, atlas, tmp_path):
    plain, rated = (am.save(each, tmp_path / str(at), quiet=True) for at, each in enumerate((deck, atlas.deck)))
    assert atlas.deck.raters
    assert plain.read_bytes() == rated.read_bytes()


def test_a_new_round_keeps_the_ratings_and_the_published_model(organized, command, tmp_path):
    folder, scores = shutil.copytree(organized, tmp_path / "copy"), am.load(organized).scores
    command("more-cards", folder, "--cards", 1)
    assert am.load(folder).raters == ["Okonkwo", "rater"]
    command("more-cards", folder, "--withdraw", "Okonkwo", "--cards", 1)
    assert am.load(folder).raters == ["rater"]
    pd.testing.assert_frame_equal(am.load(folder / "earlier-round").scores, scores)


def test_a_deck_without_the_stored_ratings_is_not_saved_over_them(deck, ratings, tmp_path):
    am.save(am.more_cards(deck, ratings.assign(rater="A"), cards=1), tmp_path, quiet=True)
    before, stored = contents(tmp_path), am.load(tmp_path)
    with pytest.raises(am.InputError, match="stores ratings of 'A'"):
        am.save(replace(stored, answers=stored.answers.assign(rater="B")), tmp_path, quiet=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("held", KINDS)
def test_no_kind_replaces_another(held, command, tmp_path):
    folder = shutil.copytree(SAVED / held, tmp_path / "result")
    for kind in set().union(*KINDS.values()):
        if kind in KINDS[held]:
            require_same_kind(folder, kind)
        else:
            with pytest.raises(am.InputError, match="which this would replace"):
                require_same_kind(folder, kind)
    if "Deck" not in KINDS[held]:
        assert "would replace" in command("cards", "unread.csv", "--id", "id", "--out", folder, code=2).stderr
    for name in ("survival", "ratings", "images"):
        assert "other than this demo" in command("demo", name, "--out", folder, code=2).stderr
    assert contents(folder) == contents(SAVED / held)


def test_a_demo_may_follow_itself_but_not_another(command, tmp_path, undrawn):
    command("demo", "ratings", "--out", tmp_path, "--quiet")
    for place in (tmp_path, tmp_path / "appeal"):
        require_demo(place, "ratings")
        with pytest.raises(am.InputError, match="other than this demo"):
            require_demo(place, "survival")
