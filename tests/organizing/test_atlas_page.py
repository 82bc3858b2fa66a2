"""The organize report in a browser: its search, its table, its addresses and its paper."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.catalogue.codes import Code
from anchormap.messages import Notice
from anchormap.organizing import page as atlas_data
from anchormap.organizing.findings import _surely
from anchormap.organizing.scoring.bands import RowFlag

NAMES = ["Lakeside Clinic Hospital", "LAKESIDE CLINIC", "St. Mary's", "ST MARYS", "Saint-Rémy & Co"]
WEIGHTS = {"mortality": 4, "readmission": 2, "patient_experience": 2, "waiting": 1}
ZOOM = "map.view"
IS_IN_VIEW = """detail.axes.map((axis) => axis[data.ids.indexOf(address().get('row'))])
    .every((own, at) => map.view[2 * at] <= own && own <= map.view[2 * at + 1])"""
OFF_SCREEN = """[...document.querySelectorAll('table, .drawing, select, button')]
    .filter((each) => each.getBoundingClientRect().right > innerWidth).map((each) => each.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def named_deck(hospitals):
    table, dictionary = hospitals[0].head(300).copy(), hospitals[1].replace({"experience": "patient_experience"})
    table.loc[:4, "name"] = NAMES
    table.loc[1, list(table.filter(like="mortality"))] = np.nan
    table.loc[4, "id"] = "a&b #5=é"
    return am.make_cards(table, id="id", dictionary=dictionary, cards=12, quiet=True)


@pytest.fixture(scope="module")
def named(named_deck):
    return am.organize(named_deck, group_weights=WEIGHTS, map=False, quiet=True)


@pytest.fixture(scope="module")
def mapped(named_deck, tmp_path_factory):
    atlas = am.organize(named_deck, group_weights=WEIGHTS, quiet=True)
    return am.save(atlas, tmp_path_factory.mktemp("mapped"), quiet=True)


@pytest.fixture(scope="module")
def report(named, tmp_path_factory):
    return am.save(named, tmp_path_factory.mktemp("report"), quiet=True)


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("searchbox").press("Enter")


def listed(page):
    return page.locator("#matches a").evaluate_all("links => links.map((link) => link.dataset.id)")


def test_search_puts_exact_names_first_and_leaves_namesakes_to_the_reader(report, visit):
    page = visit(report)
    find(page, "st marys")
    assert sorted(listed(page)) == ["H00003", "H00004"]
    assert "H00003" in page.locator("#matches").inner_text()
    assert page.locator("#row h3").count() == 0
    find(page, "lakeside clinic")
    assert listed(page) == ["H00002", "H00001"]
    assert "id: H00002" in page.locator("#row").inner_text()
    find(page, "nowhere")
    assert page.get_by_role("status").inner_text() == "No row matches."


def test_a_large_tables_page_keeps_each_name_with_its_rank(named, visit, tmp_path, monkeypatch):
    monkeypatch.setattr("anchormap.organizing.page.FULL_ROWS", 100)
    page = visit(am.save(named, tmp_path, quiet=True))
    page.wait_for_selector("#matches a")
    held = page.evaluate("data.ids.map((id, row) => [id, data.names[row], columns.rank[row]])")
    assert held != (lines := named.scores[["id", "name", "rank"]].to_numpy(object, na_value=None).tolist())
    assert sorted(held) == sorted(lines)


def test_the_table_sorts_and_its_pages_reach_every_match(named, report, visit):
    page = visit(report)
    for ascending in (False, True):
        page.get_by_role("button", name="Score").click()
        assert listed(page) == list(named.scores.sort_values("score", ascending=ascending)["id"][:10])
    page.get_by_role("searchbox").fill("hospital 12")
    found = listed(page)
    while page.get_by_role("button", name="Next").is_enabled():
        page.get_by_role("button", name="Next").click()
        found += listed(page)
    assert found[0] == "H00012"
    assert sorted(found) == [name for name in named.scores["id"] if "12" in name]


def test_an_address_keeps_the_row_the_colour_and_the_zoom_and_back_works(mapped, visit):
    page = visit(mapped)
    find(page, "saint remy co")
    page.get_by_label("Colour by").select_option(label="Added by patient experience")
    whole = page.evaluate(ZOOM)
    page.get_by_role("button", name="Zoom in").click()
    page.wait_for_url("**zoom=*")
    zoom = page.evaluate(ZOOM)
    alike = page.locator(".peers a").evaluate_all("links => links.map((link) => link.dataset.id)")
    nearest = pd.read_csv(mapped.parent / "tables" / "nearest.csv", index_col="id")
    assert alike == list(nearest.loc["a&b #5=é"])
    page.get_by_role("link", name="How was it made?").click()
    page.locator(".peers a").first.click()
    assert page.evaluate(IS_IN_VIEW)
    assert page.locator("#row h3").first.inner_text() != NAMES[4]
    page.go_back()
    page.go_back()
    page.get_by_role("heading", name=NAMES[4]).wait_for()
    page.reload()
    page.get_by_role("heading", name=NAMES[4]).wait_for()
    assert page.get_by_label("Colour by").input_value() == "group.patient_experience"
    assert page.evaluate(ZOOM) == pytest.approx(zoom, rel=1e-4)
    page.get_by_role("button", name="Reset zoom").click()
    assert page.evaluate(ZOOM) == pytest.approx(whole)
    page.go_back()
    page.get_by_text("Choose a row above").wait_for()
    page.goto(f"{mapped.as_uri()}#row=gone&colour=gone&zoom=1_x")
    page.get_by_text("No row has the id “gone”").wait_for()


def test_those_surely_at_the_top_are_named_first_and_can_be_listed(named, report, visit):
    page, sure = visit(report), named.scores.query("surely == 'top'").sort_values("rank")
    assert sure["name"].iloc[0] in page.locator(".findings").first.inner_text()
    page.get_by_role("link", name=f"All {len(sure)} that are surely at the top").click()
    assert listed(page) == list(sure["id"][:10])
    assert page.get_by_role("status").inner_text() == f"1 to 10 of {len(sure)}"
    page.get_by_label("Show").select_option(label="Not rated")
    assert listed(page) == list(named.scores.query("band == 'not rated'")["id"][:10])


def test_the_first_screen_has_flags_and_what_rating_gained(named_deck, hospitals, visit, tmp_path, undrawn):
    ratings = am.datasets.simulate_ratings(named_deck, hospitals[2])
    atlas = am.organize(named_deck, ratings, map=False, quiet=True)
    scores = atlas.scores.assign(surely=np.where(atlas.scores.index == 0, "top", ""), flag=RowFlag.FEW_MEASURES)
    findings = (_surely(scores, named_deck.prepared), *atlas.findings[1:])
    notes = (Notice(Code.NO_SIGNAL, "Check `worst`."),)
    page = visit(am.save(replace(atlas, findings=findings, warnings=notes), tmp_path, quiet=True))
    first, _, worth = page.locator(".lead li").all()[:3]
    assert f"{NAMES[0]} [reports few measures]" in first.inner_text()
    assert re.search(r"held-out error .* the cards (beat|did)", worth.inner_text())
    assert worth.bounding_box()["y"] < 800
    assert page.locator(".warning code").inner_text() == "worst"
    assert "`" not in page.inner_text("main")


def test_search_and_filter_never_hide_each_others_results(named, report, visit):
    page, worst = visit(report), named.scores.loc[named.scores["rank"].idxmax()]
    page.get_by_label("Show").select_option("top")
    find(page, worst["id"])
    assert listed(page) == [worst["id"]]
    page.get_by_label("Show").select_option("top")
    assert len(listed(page)) == min(10, (named.scores["surely"] == "top").sum())
    line = named.tables["sensitivity"].dropna().loc[lambda own: own["rank_low"] < own["rank_high"]].iloc[0]
    find(page, line["id"])
    assert f"{line['rank_low']} to {line['rank_high']} under other choices" in page.locator("#row").inner_text()


def test_a_small_tables_map_names_its_points_and_axes(mapped, visit):
    page = visit(mapped)
    assert page.locator("#regions svg").first.text_content().count("Simulated hospital") > 20
    assert "higher score" in page.locator("#axes").inner_text()
    assert "higher score" in page.locator(".across").inner_text().lower()
    page.wait_for_function("() => map?.named?.length > 20")


def test_a_column_of_words_that_seldom_repeat_names_the_rows(named_deck):
    table, words = named_deck.prepared, np.array(["".join(each) for each in product("abcdefg", repeat=3)][:300], object)
    describing = {"town": np.repeat(words[:100], 3), "code": table.rows.ids, "country": words}
    layout, rows = replace(table.layout, describing=tuple(describing)), replace(table.rows, describing=describing)
    assert replace(table, layout=layout, rows=rows).title == "country"


def test_bars_add_up_from_their_base_and_own_up_to_a_missing_group(named, report, visit):
    page = visit(report)
    find(page, "H00002")
    *parts, score = (float(text.replace("−", "-")) for text in page.locator("#parts .number").all_inner_texts())
    assert [sum(parts), score] == pytest.approx([named.scores["score"][1]] * 2, abs=0.03)
    assert "mortality (no data" in page.locator("#parts").inner_text()
    assert "patient_experience" not in page.locator("main").inner_text()


def test_a_page_without_a_map_never_speaks_of_one(report, visit):
    page = visit(report)
    find(page, "H00002")
    assert "What raises and lowers" in page.locator("#row").inner_text()
    assert not re.search(r"\b(map|regions?|nets)\b", page.locator("main").text_content())


def test_a_row_prints_with_the_report_or_alone(mapped, visit):
    page = visit(mapped)
    find(page, "H00002")
    page.evaluate("window.print = () => {}")
    page.emulate_media(media="print")
    assert [page.locator(part).is_visible() for part in ("#parts", "#map", "#ends", "#rows")] == [1, 1, 1, 0]
    page.emulate_media(media="screen")
    page.get_by_role("button", name="Print this row").click()
    page.emulate_media(media="print")
    assert b"/Count 1\n" in page.pdf(format="A4").replace(b"\r", b"")
    assert page.locator("#ends").is_visible()


def test_the_first_screen_has_a_picture_and_a_phone_hides_nothing(mapped, visit):
    page = visit(mapped)
    for part in (".findings", "figure"):
        box = page.locator(part).first.bounding_box()
        assert box["y"] + box["height"] < 800
    page.set_viewport_size({"width": 360, "height": 700})
    find(page, "H00002")
    page.evaluate("for (const each of document.querySelectorAll('details')) each.open = true")
    assert page.evaluate(OFF_SCREEN) == []


def test_search_reaches_a_row_that_the_map_leaves_out(named, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(atlas_data, "MAP_ROWS", 20)
    page = visit(am.save(named, tmp_path, quiet=True))
    page.get_by_role("searchbox").wait_for()
    row = next(row for row in range(5, 300) if row not in page.evaluate("detail.rows"))
    find(page, named.scores["name"][row])
    text = page.locator("#row").inner_text()
    assert f"ranks {named.scores['rank'][row]} of {named.scores['rank'].count()}" in text
    assert "anchormap why" in text
