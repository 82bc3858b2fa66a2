"""Ratings in the browser belong to their rater, and only a deliberate key or click sets one."""

import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.settings import Reading
from tests.support import download, sign


@pytest.fixture(scope="module")
def cards(deck, tmp_path_factory):
    return am.save(deck, tmp_path_factory.mktemp("cards"), quiet=True)


def rate(page, card, rating):
    page.locator(".card").nth(card).get_by_label(str(rating), exact=True).check()


def shown(page):
    return page.evaluate("[...document.querySelectorAll('input:checked')].map(input => +input.value)")


def saved(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Save ratings").click()
    return (
        pd.read_csv(started.value.path()).dropna(subset="rating").drop(columns=["card", "answered"]).to_numpy().tolist()
    )


def test_a_second_rater_neither_inherits_nor_overwrites(cards, visit):
    first = sign(visit(cards), "Rater A")
    rate(first, 0, 3)
    rate(first, 1, 4)
    assert saved(first) == [[3, "Rater A"], [4, "Rater A"]]
    second = sign(visit(cards), "Rater AB")
    assert shown(second) == []
    rate(second, 0, 9)
    assert saved(second) == [[9, "Rater AB"]]
    assert shown(sign(second, "rater a")) == [3, 4]


@pytest.mark.parametrize("name", ["cards.html", "interview.html"])
def test_nothing_is_shown_until_a_name_is_given_each_time(name, cards, visit):
    page = visit(cards.with_name(name))
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        assert sign(page, "A").locator("#sitting").is_visible()
        leave()
        assert page.get_by_label("Your name").input_value() == ""
        assert sign(page, "  ").locator("#sitting").is_hidden()
    assert page.evaluate("localStorage.length") == 0


def test_a_slow_ten_rates_one_card(cards, visit):
    page = visit(cards)
    page.clock.install()
    sign(page, "A").get_by_role("button", name="Next unrated").click()
    page.keyboard.press("1")
    page.clock.run_for(60_000)
    page.keyboard.type("01\n4")
    assert shown(page) == [10, 1, 4]


def test_a_digit_needs_no_focused_button_but_rates_only_a_card_in_view(cards, visit):
    rate(page := sign(visit(cards), "A"), 0, 5)
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("6")
    page.evaluate("scrollBy(0, 3000)")
    page.keyboard.press("7")
    assert shown(page) == [6]


def test_keys_that_scroll_set_no_rating(cards, visit):
    rate(page := sign(visit(cards), "A"), 0, 5)
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Space", "Space", "Space", "ArrowRight", "8"):
        before = page.evaluate("scrollY")
        page.keyboard.press(key)
        assert shown(page) == [5]
        assert (page.evaluate("scrollY") != before) == (key not in ("ArrowRight", "8"))
    for key, expected in (("Space", [5]), ("ArrowDown", [5]), ("0", [5, 10]), ("Enter", [5, 10])):
        page.get_by_role("button", name="Next unrated").click()
        page.keyboard.press(key)
        assert shown(page) == expected


def focused(page):
    return page.evaluate("cards.indexOf(document.activeElement.closest('.card'))")


def test_digits_rate_card_after_card_and_undo_goes_back(cards, visit):
    page = sign(visit(cards), "A")
    page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("3107")
    assert (shown(page), focused(page)) == ([3, 10, 7], 3)
    for _ in range(3):
        page.keyboard.down("4")
    page.keyboard.up("4")
    rate(page, 0, 9)
    assert shown(page) == [9, 10, 7, 4]
    page.get_by_role("button", name="Undo").click()
    assert (shown(page), focused(page)) == ([3, 10, 7, 4], 0)
    page.keyboard.press("Backspace")
    page.keyboard.press("Control+z")
    assert (shown(page), focused(page)) == ([3, 10], 2)
    sign(page, "B")
    assert page.get_by_role("button", name="Undo").is_disabled()


def test_next_unrated_passes_a_skipped_card_and_comes_back_to_it(cards, visit):
    page = sign(visit(cards), "A")
    for _ in range(2):
        page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("5" * 33)
    assert shown(page) == [5] * 31
    page.keyboard.press("Enter")
    assert focused(page) == 0


@pytest.mark.parametrize(("name", "file"), [("?", "ratings-round-1.csv"), ("../Dr Ñ: B", "ratings-dr-ñ-b-round-1.csv")])
def test_saving_names_the_file_and_says_so(name, file, cards, visit):
    rate(page := sign(visit(cards), name), 0, 3)
    with page.expect_download() as started:
        page.get_by_role("button", name="Save ratings").click()
    assert started.value.suggested_filename == file
    assert f"{file}, with 1 of 32" in page.locator("#said").inner_text()


def test_the_later_answer_stands_by_the_time_that_the_page_gave_it(cards, deck, visit, tmp_path):
    sign(page := visit(cards), "A")
    page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("234567")
    earlier = download(page, tmp_path / "x (1).csv")
    rate(page, 0, 9)
    page.locator(".clear").nth(1).click()
    rate(page, 6, 8)
    page.get_by_role("button", name="Undo").click()
    later = download(page, tmp_path / "x.csv")
    assert pd.read_csv(later)["answered"].count() == 6
    for files in ([earlier, later], [later, earlier]):
        assert list(deck_ratings(deck, files, Reading()).values[:, 0]) == [9, 4, 5, 6, 7]


def test_a_returning_rater_goes_to_the_new_cards_and_can_open_their_own_file(deck, ratings, visit, tmp_path):
    name = '=A, "<b>'
    sign(page := visit(am.save(deck, tmp_path, quiet=True)), name)
    page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("23456")
    own = download(page, tmp_path / "own.csv")
    page.evaluate("localStorage.clear()")
    later = am.more_cards(deck, [own, ratings.assign(rater="Other")], cards=3)
    page = sign(visit(am.save(later, tmp_path, quiet=True)), name)
    assert page.locator(".card.new").evaluate_all("all => all.map(card => card.id)") == list(later.cards["card"][32:])
    page.get_by_role("button", name="Next unrated").click()
    assert (shown(page), focused(page)) == ([], 32)
    page.locator("#open").set_input_files(own)
    page.get_by_text("5 of 35 rated").wait_for()
    assert (shown(page), page.locator("#rater").inner_text()) == ([2, 3, 4, 5, 6], name)
    assert pd.read_csv(download(page, tmp_path / "again.csv")).head(32).equals(pd.read_csv(own))
    sign(page, "Other").locator("#open").set_input_files(own)
    page.get_by_text("was not opened").wait_for()
    assert saved(page) == []


def start(page):
    sign(page, "A").get_by_role("button", name="Next unrated").click()
    return page


def standing(deck, files):
    """The ratings that stand, which must not depend on the files' order, or on their coming one by one."""
    found = []
    for ordered in (files, files[::-1]):
        stored = deck.storing(deck_ratings(deck, [ordered[0]], Reading()).answers)
        for own, given in ((deck, ordered), (stored, ordered[1:])):
            found.append(list(deck_ratings(own, given, Reading()).values[:, 0]))
    assert all(each == found[0] for each in found)
    return found[0]


def test_enter_after_a_digit_rates_no_card(cards, visit):
    (page := start(visit(cards))).keyboard.type("7\n5\n1\n\n10\n")
    assert shown(page) == [7, 5, 1, 10]


def test_an_undo_after_a_save_stands(cards, deck, visit, tmp_path):
    (page := start(visit(cards))).keyboard.type("234567")
    rate(page, 0, 9)
    first = download(page, tmp_path / "first.csv")
    for _ in range(2):
        page.get_by_role("button", name="Undo").click()
    assert standing(deck, [first, download(page, tmp_path / "second.csv")]) == shown(page) == [2, 3, 4, 5, 6]


def test_clear_takes_back_only_what_this_browser_has_shown(cards, deck, visit, tmp_path):
    (page := start(visit(cards))).keyboard.type("234567")
    first = download(page, tmp_path / "first.csv")
    home = page.evaluate("({...localStorage})")
    page.evaluate("localStorage.clear()")
    start(page).keyboard.type("998888")
    page.locator(".clear").nth(0).click()
    second = download(page, tmp_path / "second.csv")
    assert standing(deck, [first, second]) == [2, 9, 8, 8, 8, 8]
    page.evaluate("home => { localStorage.clear(); Object.assign(localStorage, home) }", home)
    sign(page, "A").locator(".clear").nth(1).click()
    assert standing(deck, [first, second, download(page, tmp_path / "third.csv")]) == [2, 9, 8, 8, 8, 8]
    page.locator("#open").set_input_files(second)
    page.get_by_text("Opened second.csv").wait_for()
    page.locator(".clear").nth(1).click()
    assert standing(deck, [first, second, download(page, tmp_path / "fourth.csv")]) == [2, 8, 8, 8, 8]
