"""The real interview, answered in a browser by a simulated rater."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.organizing.asking.pages import interview_page
from anchormap.organizing.scoring.measures import standardise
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
    assert page.locator("#measures").is_hidden()
    page.get_by_text("Details").click()
    for _ in range(5):
        pair = profiles.loc[page.evaluate(NAMES)]
        lines = [line.locator("td").all_inner_texts()[:2] for line in page.locator("#measures .measure").all()]
        shown = [[float(text.strip("$%").replace(",", "")) for text in line] for line in lines]
        assert shown == pytest.approx(pair.loc[:, pair.nunique() > 1].to_numpy().T)
        page.get_by_role("button", name="About the same").click()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """300 measures with long names, in 12 groups. Those of the last have no direction."""
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(120, 12)), 25, axis=1) + rng.normal(size=(120, 300))
    table = pd.DataFrame(values.round(2)).add_prefix("m").rename_axis("id").reset_index()
    dictionary = pd.DataFrame({"column": table.columns[1:], "higher_is_better": ([1, 0] * 138)[:275] + [None] * 25})
    dictionary["group"] = [f"Group {at // 25} of the things that are measured" for at in range(300)]
    dictionary["name"] = dictionary["column"] + " is a measure with a long name" * 4
    deck, path = am.make_cards(table, id="id", dictionary=dictionary, quiet=True), tmp_path_factory.mktemp("wide")
    (path / "interview.html").write_text(interview_page(deck), encoding="utf-8")
    return deck, path / "interview.html"


SCREENS = """() => [...pool.pairs, ...pool.probes].filter((_, at) => at % 23 === 0).map(({ a, b }) => {
  showProfiles(pool, [a, b], noun);
  const names = (selector) => [...document.querySelectorAll(selector)].map((own) => own.textContent);
  const box = (selector) => document.querySelector(selector).getBoundingClientRect();
  const beside = innerWidth - document.documentElement.scrollWidth;
  const spare = Math.min(box(".choices").top - box("summary").bottom, beside);
  return [a, b, spare, names("#profiles .group bdi"), names("#profiles .measure bdi").map((own) => own.split(" ")[0])];
})"""


def test_with_300_measures_a_question_fits_a_phone_and_hides_nothing_that_decides_it(wide, visit):
    deck, page = wide[0], visit(wide[1])
    page.set_viewport_size({"width": 390, "height": 664})
    sign(page, "Professor Doctor Wilhelmina Featherstonehaugh-Cholmondeley")
    measures = deck.prepared.layout.measures
    names, groups = np.array([[measure.name, measure.group] for measure in measures]).T
    z, sizes = standardise(deck.interview.values, measures), []
    for a, b, spare, groups_seen, seen in page.evaluate(SCREENS):
        differs, lowest = z[a] != z[b], np.minimum(z[a], z[b])[:275]
        sizes.append(differs.sum())
        assert spare >= 0
        assert set(groups_seen) == set(groups[differs])
        assert set(seen) <= set(names[differs])
        if differs.sum() <= 12:
            assert set(seen) == set(names[differs])
        if lowest.min() < -2:
            assert lowest[np.isin(names[:275], seen)].min() == pytest.approx(lowest.min(), abs=1e-3)
    assert {12, 100} <= set(sizes)


def test_small_values_under_a_logarithm_keep_their_digits():
    table = pd.DataFrame(np.exp(np.random.default_rng(0).normal(0, 4, (120, 3))), columns=["x", "y", "z"])
    dictionary = pd.DataFrame({"column": list(table), "group": list(table), "higher_is_better": 1, "transform": "log"})
    ladder = am.make_cards(table.reset_index(), id="index", dictionary=dictionary, quiet=True).interview.ladder
    assert ladder[0] == pytest.approx(np.sort(table, axis=0)[2], rel=0.05)


def test_a_browser_that_cannot_unpack_the_questions_says_so(interview, visit):
    page = visit(interview)
    page.wait_for_selector("#start:enabled")
    assert page.locator("#outdated").is_hidden()
    page.add_init_script("delete window.DecompressionStream")
    page.reload()
    assert "too old" in page.get_by_role("alert").inner_text()
    assert page.get_by_role("button", name="Start").is_disabled()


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
