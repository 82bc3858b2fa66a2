"""Stored ratings stay, and of two answers the later stands."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.settings import Reading
from anchormap.store.legacy.upgrade import completed_organize
from anchormap.store.saved import write_model


def hand_in(deck, ratings, withdraw=()):
    return deck.storing(deck_ratings(deck, ratings, Reading(), withdraw).answers)


def standing(deck):
    table = deck_ratings(deck, None, Reading()).tables["ratings"]
    return {name: list(own["rating"]) for name, own in table.groupby("rater")}


def file(path, frame):
    frame.to_csv(path, index=False)
    return path


@pytest.fixture
def other(ratings):
    return ratings.assign(rating=np.roll(ratings["rating"], 7))


@pytest.fixture
def revised(ratings):
    return ratings.assign(rating=ratings["rating"].mask(ratings.index < 2, 5.5))


@pytest.mark.parametrize("kind", ["numbers", "classes", "descriptors"])
@pytest.mark.parametrize("names", [("A", "B"), (None, None), ("A", None)])
def test_files_one_by_one_equal_all_at_once(kind, names, deck, ratings, other, tmp_path):
    change = {
        "numbers": lambda own: own,
        "classes": lambda own: own.assign(rating=np.where(own["rating"] > 5, "good", "poor")),
        "descriptors": lambda own: own.rename(columns={"rating": "safety"}).assign(care=np.arange(32) % 7),
    }[kind]
    frames = [change(own).assign(rater=name) for own, name in zip((ratings, other), names, strict=True)]
    files = [file(tmp_path / f"{at}.csv", own) for at, own in enumerate(frames)]
    write_model(hand_in(deck, files[0]), tmp_path)
    together = deck_ratings(deck, files, Reading())
    for given in (files[1], files):
        apart = deck_ratings(am.load(tmp_path), given, Reading())
        assert apart.about == {"raters": 2, "rated_cards": 32}
        assert (apart.classes, apart.descriptors) == (together.classes, together.descriptors)
        assert apart.values == pytest.approx(together.values)


def test_a_file_with_blanks_adds_to_its_rater_s_ratings(deck, ratings):
    halves = (ratings.assign(rater="A", rating=ratings["rating"].where(ratings.index % 2 == at)) for at in (0, 1))
    assert standing(hand_in(hand_in(deck, next(halves)), next(halves))) == {"A": list(ratings["rating"])}


@pytest.mark.parametrize("rating", ["number", "class"])
def test_a_result_with_only_a_table_of_ratings_keeps_them(rating, deck, ratings, other):
    if rating == "class":
        ratings, other = (own.assign(rating=np.where(own["rating"] > 5, "good", "poor")) for own in (ratings, other))
    later = am.more_cards(deck, ratings.assign(rater="A"), cards=1)
    bare = replace(later, answers=None, tables=later.tables | {"ratings": later.tables["ratings"].iloc[:, :3]})
    assert standing(hand_in(completed_organize(bare), other.assign(rater="B"))) == standing(
        hand_in(later, other.assign(rater="B"))
    )


@pytest.mark.parametrize("text", ["", "card,rating\n", "card,rating,rater\n{card},,B\n"])
def test_an_empty_file_is_refused_by_name(text, deck, ratings, tmp_path):
    (tmp_path / "nothing.csv").write_text(text.format(card=ratings["card"][0]))
    with pytest.raises(am.InputError, match=r"nothing\.csv"):
        hand_in(deck, [ratings, tmp_path / "nothing.csv"])


@pytest.mark.parametrize("times", [("2026-03-01T10:00:00+02:00", "2026-03-01T09:00:00Z"), (None, None)])
def test_the_later_time_stands_and_otherwise_the_later_argument(times, deck, ratings, revised, tmp_path):
    old = file(tmp_path / "x (1).csv", ratings.assign(rater="A", answered=times[0]))
    new = file(tmp_path / "x.csv", revised.assign(rater="A", answered=times[1]))
    for first, second in ((old, new), (new, old)):
        expected = {"A": list((revised if times[0] or second == new else ratings)["rating"])}
        for start, given in ((deck, [first, second]), (hand_in(deck, first), second)):
            assert standing(hand_in(start, given)) == expected
            assert "revised" in [notice.code for notice in deck_ratings(start, given, Reading()).notices]


def test_two_files_without_names_are_two_raters_and_if_much_alike_refused(deck, ratings, revised, other, tmp_path):
    (tmp_path / "b").mkdir()
    for name in ("y.csv", "b/x.csv"):
        both = standing(hand_in(deck, [file(tmp_path / "x.csv", ratings), file(tmp_path / name, other)]))
        assert sorted(both.values()) == sorted([list(ratings["rating"]), list(other["rating"])])
        for alike in (revised, revised.head(1)):
            with pytest.raises(am.InputError, match="differs on few cards"):
                hand_in(deck, [tmp_path / "x.csv", file(tmp_path / name, alike)])


@pytest.mark.parametrize(("name", "raters"), [("A", ["A"]), ("B", ["A", "B"])])
def test_names_settle_whose_two_like_files_are(name, raters, deck, ratings, revised, tmp_path):
    stored = hand_in(deck, file(tmp_path / "x.csv", ratings))
    files = [file(tmp_path / "x.csv", ratings.assign(rater="A")), file(tmp_path / "y.csv", revised.assign(rater=name))]
    found = standing(hand_in(stored, files))
    assert (list(found), found[name]) == (raters, list(revised["rating"]))


def test_a_copy_without_a_name_is_not_a_second_rater(deck, ratings, tmp_path):
    files = [file(tmp_path / "a.csv", ratings.assign(rater="A")), file(tmp_path / "copy.csv", ratings)]
    for first, second in (files, files[::-1]):
        for result in (hand_in(deck, [first, second]), hand_in(hand_in(deck, first), second)):
            assert result.raters == ["A"]


def test_an_edited_file_revises_but_a_stranger_s_of_the_same_name_is_refused(deck, ratings, revised, other, tmp_path):
    path = tmp_path / "ratings-round-1.csv"
    stored = hand_in(deck, file(path, ratings))
    assert standing(hand_in(stored, file(path, revised))) == {"rater": list(revised["rating"])}
    assert standing(hand_in(stored, file(path, revised.assign(rater="A")))) == {"A": list(revised["rating"])}
    with pytest.raises(am.InputError, match="--withdraw 'rater'"):
        hand_in(stored, file(path, other))
    assert standing(hand_in(stored, path, ["rater"])) == {"rater": list(other["rating"])}


def test_a_rater_is_withdrawn_by_name_or_number_and_the_others_keep_theirs(deck, ratings, other):
    both = hand_in(hand_in(deck, ratings.assign(rater="Zoe")), other.assign(rater="Abe"))
    for name in ("zoe", "Rater 1"):
        left = hand_in(both, None, [name]).answers
        assert set(zip(left["rater"], left["rater_number"], strict=True)) == {("Abe", 2)}
    with pytest.raises(am.InputError, match="'Zoey', who has no stored ratings"):
        hand_in(both, None, ["Zoey"])
    with pytest.raises(am.InputError, match="they are also in"):
        hand_in(both, ratings.assign(rater="Zoe"), ["Zoe"])


def test_numbers_follow_neither_names_nor_the_order_of_files(deck, ratings, other):
    def number(files):
        return hand_in(deck, files).answers.sort_values(["rater_number", "card"])["rating"].tolist()

    expected = number([ratings.assign(rater="A"), other.assign(rater="B")])
    assert number([other.assign(rater="A"), ratings.assign(rater="B")]) == expected


def test_classes_that_nothing_orders_are_refused(hospitals):
    deck = am.make_cards(hospitals[0].head(60), id="id", cards=6, quiet=True)
    with pytest.raises(am.InputError, match="Nothing tells which of the classes"):
        hand_in(deck, pd.DataFrame({"card": deck.cards["card"], "rating": list("AABBCC")}))
