"""Ratings in the browser belong to their rater, and only a deliberate key or click sets one."""

import pandas as pd
import pytest

import anchormap as am


@pytest.fixture(scope="module")
def cards(deck, tmp_path_factory):
    return am.save(deck, tmp_path_factory.mktemp("cards"), quiet=True)


def rate(page, card, rating):
    page.locator(".card").nth(card).get_by_label(str(rating), exact=True).check()


def shown(page):
    return page.evaluate("[...document.querySelectorAll('input:checked')].map(input => +input.value)")


def sign(page, name):
    page.locator("#rater").clear()
    page.locator("#rater").press_sequentially(name)


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save ratings").click()
    return pd.read_csv(download.value.path()).dropna().drop(columns="card").to_numpy().tolist()


def test_a_second_rater_neither_inherits_nor_overwrites(cards, visit):
    first = visit(cards)
    rate(first, 0, 3)
    rate(first, 1, 4)
    sign(first, "Rater A")
    assert saved(first) == [[3, "Rater A"], [4, "Rater A"]]
    second = visit(cards)
    sign(second, "Rater AB")
    assert shown(second) == []
    rate(second, 0, 9)
    assert saved(second) == [[9, "Rater AB"]]
    first.reload()
    assert shown(first) == [3, 4]
    sign(second, "rater a")
    assert shown(second) == [3, 4]


def test_unnamed_ratings_of_an_earlier_visit_are_taken_only_on_request(cards, visit):
    rate(page := visit(cards), 0, 3)
    page.reload()
    sign(page, "B")
    assert saved(page) == []
    page.get_by_role("button", name="They are mine").click()
    assert saved(page) == [[3, "B"]]


@pytest.mark.parametrize("name", ["A", ""])
def test_ratings_left_by_the_first_release_s_page_are_their_rater_s(name, cards, deck, visit):
    page, card = visit(cards), deck.cards["card"][0]
    left = {f"anchormap/{card[:4]}/{card}": "7", f"anchormap/{card[:4]}/rater": name}
    page.evaluate("left => { sessionStorage.clear(); Object.assign(localStorage, left) }", left)
    page = visit(cards)
    assert (page.locator("#rater").input_value(), shown(page)) == (name, [7])
    sign(page, "B")
    rate(page, 0, 2)
    sign(page, name)
    assert shown(page) == [7]


def test_keys_that_scroll_set_no_rating(cards, visit):
    rate(page := visit(cards), 0, 5)
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Space", "Space", "Space", "ArrowRight", "8"):
        before = page.evaluate("scrollY")
        page.keyboard.press(key)
        assert shown(page) == [5]
        assert (page.evaluate("scrollY") != before) == (key not in ("ArrowRight", "8"))
    for key, expected in (("Space", [5]), ("ArrowDown", [5]), ("0", [5, 10]), ("Enter", [5, 10, 1])):
        page.get_by_role("button", name="Next unrated").click()
        page.keyboard.press(key)
        assert shown(page) == expected
