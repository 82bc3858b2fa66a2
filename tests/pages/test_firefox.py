"""Firefox stores a local page's ratings and prints in its own way. Marionette drives it; Playwright can't."""

import base64
import os
import shutil
import socket
import subprocess
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import anchormap as am
from tests.support import SHEETS, TASTE, profile_worth, skip_or_fail

pytestmark = pytest.mark.browser
A4, LETTER = {"width": 21.0, "height": 29.7}, {"width": 21.59, "height": 27.94}
FIGURES = """
    const text = (node) => node.textContent.normalize("NFKC").replace(/\\s/g, "");
    const longest = (nodes) => [...nodes].map(text).sort((a, b) => b.length - a.length)[0];
    return [...document.querySelectorAll("figure:has(figcaption strong):has(svg text)")]
        .filter((figure) => !figure.closest(".screen-only"))
        .map((each) => [text(each.querySelector("figcaption strong")), longest(each.querySelectorAll("svg text"))]);
"""


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads, tmp_path_factory):
    if not (path := os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")):
        skip_or_fail("Firefox is not on the PATH; set FIREFOX to its location")
    try:
        from marionette_driver.marionette import Marionette
    except ModuleNotFoundError:
        skip_or_fail("marionette-driver is not installed; it is in the test extra")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    prefs = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }
    workspace = str(tmp_path_factory.mktemp("firefox"))
    driver = Marionette(bin=path, port=port, headless=True, prefs=prefs, workspace=workspace, gecko_log=workspace)
    driver.start_session()
    yield driver
    driver.cleanup()


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def press(firefox, keys):
    firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()


def sign(firefox, name):
    from marionette_driver import Wait

    if find(firefox, "#other").is_displayed():
        find(firefox, "#other").click()
    Wait(firefox, timeout=30).until(lambda _: find(firefox, "#start").is_enabled())
    find(firefox, "#name").send_keys(name)
    find(firefox, "#start").click()


def saved(firefox, file):
    from marionette_driver import Wait

    find(firefox, "#save").click()
    Wait(firefox, timeout=30).until(lambda _: file.exists() and file.stat().st_size)
    return file


def shown(firefox):
    return [int(each.get_property("value")) for each in firefox.find_elements("css selector", "input:checked")]


def printed(firefox, page, paper=LETTER):
    """The text on each sheet of the page's PDF, with ligatures spelled out."""
    if not shutil.which("pdftotext"):
        skip_or_fail("pdftotext (Poppler) is not on the PATH")
    firefox.navigate(page.as_uri())
    # The driver has no method for this command of WebDriver's.
    pdf = page.with_suffix(".pdf")
    pdf.write_bytes(base64.b64decode(firefox._send_message("WebDriver:Print", {"page": paper}, key="value")))
    text = subprocess.run(["pdftotext", "-raw", pdf, "-"], capture_output=True, encoding="utf-8", check=True).stdout
    return unicodedata.normalize("NFKC", text).split("\f")


def test_ratings_are_kept_by_rater_into_the_next_round_and_saved(firefox, deck, ratings, downloads, tmp_path):
    from marionette_driver import Keys

    firefox.navigate(am.save(deck, tmp_path, quiet=True).as_uri())
    sign(firefox, "A")
    find(firefox, "#next").click()
    press(firefox, f"385{Keys.BACK_SPACE}{Keys.SPACE}")
    sign(firefox, "B")
    assert shown(firefox) == []
    find(firefox, "#next").click()
    press(firefox, "9")
    am.save(am.more_cards(deck, ratings.assign(rater="C"), cards=2), tmp_path, quiet=True)
    firefox.refresh()
    sign(firefox, "B")
    assert shown(firefox) == [9]
    sign(firefox, "A")
    file = saved(firefox, downloads / "ratings-a-round-2.csv")
    assert pd.read_csv(file).dropna()[["rating", "rater"]].to_numpy().tolist() == [[3, "A"], [8, "A"]]


def test_the_interview_leads_from_its_first_question_to_the_weights(firefox, deck, downloads, tmp_path):
    firefox.navigate(am.save(deck, tmp_path, quiet=True).with_name("interview.html").as_uri())
    sign(firefox, "A")
    worth = profile_worth(deck, TASTE)
    for _ in range(30):
        a, b = (each.get_attribute("data-profile") for each in firefox.find_elements("css selector", "[data-profile]"))
        press(firefox, "a" if worth[a] > worth[b] else "b")
    atlas = am.organize(deck, saved(firefox, downloads / "answers-a.csv"), map=False, quiet=True)
    assert len(atlas.tables["rater_choices"]) == 30
    weights = atlas.tables["group_weights"].set_index("group")["weight"]
    assert weights.to_dict() == pytest.approx({group: own / 9 for group, own in TASTE.items()}, abs=0.06)


def test_each_card_prints_whole_on_one_sheet(firefox, deck, tmp_path):
    sheets = printed(firefox, am.save(deck, tmp_path, quiet=True))
    for card in deck.cards["card"]:
        assert sum(f"Card {card}" in sheet and f"Your rating of {card}" in sheet for sheet in sheets) == 1
    assert "Save ratings" not in "".join(sheets)


@pytest.mark.parametrize("name", SHEETS)
@pytest.mark.parametrize("size", [A4, LETTER])
def test_a_sheet_prints_whole_on_one_page(name, size, firefox, pages, tmp_path):
    [sheet] = filter(str.strip, printed(firefox, Path(shutil.copy(pages[name], tmp_path)), size))
    assert "Made with anchormap" in sheet
    assert name != "calculator" or find(firefox, "output").text in sheet


@pytest.mark.parametrize("name", ["trained", "paper"])
def test_a_report_prints_every_figure_on_the_sheet_of_its_caption(name, firefox, request, tmp_path):
    if name == "trained":
        pages = [Path(shutil.copy(request.getfixturevalue("report"), tmp_path))]
    else:
        pages = [am.save(request.getfixturevalue(name), tmp_path, quiet=True), tmp_path / "private-raters/notes.html"]
    seen = 0
    for page in pages:
        sheets = ["".join(sheet.split()) for sheet in printed(firefox, page)]
        figures = Counter(tuple(each) for each in firefox.execute_script(FIGURES))
        seen += figures.total()
        for (caption, label), times in figures.items():
            assert sum(sheet.count(caption) for sheet in sheets if label in sheet) >= times, (caption, label)
    assert seen > 10
