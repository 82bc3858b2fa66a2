"""The real interview, answered in a browser by a simulated rater."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.organizing.scoring.population import make_population
from anchormap.settings import Reading
from tests.support import TASTE, codes, download, profile_worth, sign

NAMES = "[...document.querySelectorAll('[data-profile]')].map(each => each.dataset.profile)"


@pytest.fixture(scope="module")
def interview(deck, tmp_path_factory):
    return am.save(deck, tmp_path_factory.mktemp("interview"), quiet=True).with_name("interview.html")


def answer(page, worth, times):
    for _ in range(times):
        a, b = page.evaluate(NAMES)
        page.keyboard.press("a" if worth[a] > worth[b] else "b")


def choices(deck, files):
    return list(deck_ratings(deck, files, Reading()).tables["rater_choices"]["choice"])


def test_from_the_first_question_to_the_scores(interview, deck, visit, command, tmp_path):
    page, worth = sign(visit(interview), "Okonkwo"), profile_worth(deck, TASTE)
    while page.locator("#end").is_hidden():
        answer(page, worth, 1)
    shares = pd.Series(TASTE) / 9
    told = dict(line.split("\t\t") for line in page.locator("#weights tr").all_inner_texts())
    assert {group: float(own[:-1]) / 100 for group, own in told.items()} == pytest.approx(dict(shares), abs=0.08)
    file = download(page, tmp_path / "answers.csv")
    assert list(pd.read_csv(file)) == ["rater", "a", "b", "choice", "answered"]
    command("organize", am.save(deck, tmp_path / "out", quiet=True).parent, "--ratings", file)
    atlas, exact = am.load(tmp_path / "out"), am.organize(deck, group_weights=TASTE, gaps="fill", map=False, quiet=True)
    assert atlas.scores["score"].corr(exact.scores["score"], method="spearman") > 0.98
    assert not {"no_signal", "careless"} & set(codes(atlas))
    assert atlas.tables["rater_checks"]["repeated"][0] >= 2
    assert "Okonkwo" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_page_s_fit_is_python_s(interview, deck, visit, tmp_path):
    answer(page := sign(visit(interview), "A"), profile_worth(deck, TASTE), 8)
    population = make_population(deck.prepared, 0)
    observed = population.observed(deck_ratings(deck, download(page, tmp_path / "a.csv"), Reading()))
    fit = population.design.free.fit(observed)
    own = np.array(page.evaluate("[...states.at(-1).belief.mean]"))
    scores = [population.terms[:, :-1] @ population.design.free.basis[:-1, :-1] @ each for each in (own, fit.mean[:-2])]
    assert np.corrcoef(scores)[0, 1] > 0.995
    assert scores[0].std() == pytest.approx(scores[1].std(), rel=0.25)


def test_a_question_shows_each_differing_measure_as_the_table_of_profiles_has_it(interview, deck, visit):
    page, profiles = sign(visit(interview), "A"), deck.tables["profiles"].set_index("profile")
    for _ in range(5):
        pair = profiles.loc[page.evaluate(NAMES)]
        lines = [
            line.locator("td").all_inner_texts()[:2]
            for line in page.locator("#profiles tbody tr:not([class=group], .heading)").all()
        ]
        shown = [[float(text.strip("$%").replace(",", "")) for text in line] for line in lines]
        assert shown == pytest.approx(pair.loc[:, pair.nunique() > 1].to_numpy().T)
        page.get_by_role("button", name="About the same").click()


def test_always_a_is_told_so(interview, deck, visit, tmp_path):
    page = sign(visit(interview), "A")
    page.keyboard.type("a" * 60)
    assert "follow no pattern" in page.locator("#end").inner_text()
    assert page.locator("#weights").inner_text() == ""
    atlas = am.organize(deck, download(page, tmp_path / "a.csv"), map=False, quiet=True)
    assert "the same answer to all 60" in atlas.warnings[0].message
    assert "weight" not in " ".join(atlas.findings)


def test_undo_wrong_keys_and_a_double_click(interview, visit):
    page = sign(visit(interview), "A")
    first = page.evaluate(NAMES)
    page.get_by_role("button", name="B is better").dblclick()
    for key in ("x", "Control+a", "1"):
        page.keyboard.press(key)
    assert page.get_by_role("status").inner_text().startswith("1 answered")
    page.get_by_role("button", name="Undo").click()
    assert page.evaluate(NAMES) == first


def test_answers_stay_with_their_rater_and_a_saved_file_goes_on(interview, deck, visit, tmp_path):
    answer(page := sign(visit(interview), "Ñ, B"), profile_worth(deck, TASTE), 7)
    following, file = page.evaluate(NAMES), download(page, tmp_path / "own.csv")
    assert sign(page, "C").get_by_role("status").inner_text().startswith("0 answered")
    page.locator("#open").set_input_files(file)
    page.get_by_text("was not opened").wait_for()
    page.evaluate("localStorage.clear()")
    page.reload()
    page.wait_for_selector("#open:enabled").set_input_files(file)
    page.get_by_text("7 answered").wait_for()
    assert (page.locator("#rater").inner_text(), page.evaluate(NAMES)) == ("Ñ, B", following)
    assert download(page, tmp_path / "again.csv").read_bytes() == file.read_bytes()


def test_answers_that_were_saved_and_then_undone_do_not_come_back(interview, deck, visit, tmp_path):
    (page := sign(visit(interview), "A")).keyboard.type("abbaabab")
    first = download(page, tmp_path / "first.csv")
    for _ in range(7):
        page.keyboard.press("Backspace")
    page.keyboard.type("ass")
    page.keyboard.press("Backspace")
    second = download(page, tmp_path / "second.csv")
    for files in ([first, second], [second, first]):
        assert choices(deck, files) == ["a", "a", "same"]
    stored = deck.storing(None, deck_ratings(deck, second, Reading()).chosen)
    assert choices(stored, first) == ["a", "a", "same"]
    page.locator("#open").set_input_files(first)
    page.get_by_text("Opened first.csv").wait_for()
    assert page.get_by_role("status").inner_text().startswith("3 answered")


def test_two_tabs_lose_no_answer(interview, visit):
    tabs = [sign(visit(interview), "A") for _ in range(2)]
    for at in range(4):
        tabs[at % 2].get_by_text(f"{at} answered").wait_for()
        tabs[at % 2].keyboard.press("a")
    tabs[0].get_by_text("4 answered").wait_for()


def test_enter_and_space_answer_only_on_a_button_reached_by_the_keyboard(interview, visit):
    (page := sign(visit(interview), "A")).get_by_role("button", name="B is better").click()
    page.keyboard.type("\n a\n ")
    assert page.get_by_role("status").inner_text().startswith("2 answered")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.get_by_role("status").inner_text().startswith("3 answered")


def test_undo_leaves_a_later_answer_from_another_browser(interview, deck, visit, tmp_path):
    (page := sign(visit(interview), "A")).keyboard.type("ab")
    first, home = download(page, tmp_path / "first.csv"), page.evaluate("({...localStorage})")
    page.evaluate("localStorage.clear()")
    sign(page, "A").keyboard.type("as")
    second = download(page, tmp_path / "second.csv")
    page.evaluate("home => { localStorage.clear(); Object.assign(localStorage, home) }", home)
    sign(page, "A").keyboard.press("Backspace")
    assert choices(deck, [first, second, download(page, tmp_path / "third.csv")]) == ["a", "same"]
