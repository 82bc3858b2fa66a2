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


def focused(page):
    return page.evaluate("cards.indexOf(document.activeElement.closest('.card'))")


def test_digits_rate_card_after_card_and_undo_goes_back(cards, visit):
    page = visit(cards)
    page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("3107")
    assert (shown(page), focused(page)) == ([3, 10, 7], 3)
    for _ in range(3):
        page.keyboard.down("4")
    page.keyboard.up("4")
    rate(page, 0, 9)
    sign(page, "A")
    page.keyboard.press("Backspace")
    page.keyboard.type("A")
    assert shown(page) == [9, 10, 7, 4]
    page.get_by_role("button", name="Undo").click()
    assert (shown(page), focused(page)) == ([3, 10, 7, 4], 0)
    page.keyboard.press("Backspace")
    page.keyboard.press("Control+z")
    assert (shown(page), focused(page)) == ([3, 10], 2)
    sign(page, "B")
    assert page.get_by_role("button", name="Undo").is_disabled()


def test_next_unrated_passes_a_skipped_card_and_comes_back_to_it(cards, visit):
    page = visit(cards)
    for _ in range(2):
        page.get_by_role("button", name="Next unrated").click()
    page.keyboard.type("5" * 33)
    assert shown(page) == [5] * 31
    page.keyboard.press("Enter")
    assert focused(page) == 0


@pytest.mark.parametrize(("name", "file"), [("", "ratings-round-1.csv"), ("../Dr Ñ: B", "ratings-dr-ñ-b-round-1.csv")])
def test_saving_names_the_file_and_says_so(name, file, cards, visit):
    rate(page := visit(cards), 0, 3)
    sign(page, name)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save ratings").click()
    assert download.value.suggested_filename == file
    assert f"{file}, with 1 of 32" in page.locator("#said").inner_text()


def test_a_later_round_knows_each_rater_s_ratings_and_shows_them_to_no_other(deck, ratings, visit, tmp_path):
    name, given = 'A "<b>', [7.5, *ratings["rating"][1:]]
    files = [ratings.assign(rater=name, rating=given), ratings.head(6).assign(rating=[1, 2, 1, 2, 1, 2])]
    later = am.more_cards(deck, files, cards=3)
    page = visit(am.save(later, tmp_path, quiet=True))
    assert page.locator(".card:has-text('New')").evaluate_all("all => all.map(card => card.id)") == list(
        later.cards["card"][32:]
    )
    assert shown(page) == []
    rate(page, 32, 4)
    page.get_by_role("button", name=f"I am {name}").click()
    assert saved(page) == [[rating, name] for rating in (*given, 4)]
    assert "round-2.csv" in page.locator("#said").inner_text()
    page.get_by_role("button", name="Next unrated").click()
    assert focused(page) == 33
    rate(page, 0, 2)
    assert "handed in as 7.5" in page.locator("legend").first.inner_text()
    sign(page, "B")
    assert saved(page) == []
    page.get_by_role("button", name="without a name are mine").click()
    assert saved(page) == [[rating, "B"] for rating in (1, 2, 1, 2, 1, 2)]


def test_classes_handed_in_are_not_shown_as_ratings(deck, ratings, visit, tmp_path):
    classes = ratings.assign(rater="A", rating=(ratings["rating"] > 5).map({True: "good", False: "poor"}))
    page = visit(am.save(am.more_cards(deck, classes, cards=2), tmp_path, quiet=True))
    sign(page, "A")
    assert shown(page) == []
