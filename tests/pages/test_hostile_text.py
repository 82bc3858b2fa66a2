"""Users' text stays text in pages, figures, workbooks, CSV files and file names."""

import csv
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest

import anchormap as am
from tests.support import explain_ready, sign

SCRIPT = "</script><img src=x onerror=alert(1)>"
HOSTILE = [SCRIPT, "<b>age", "$a$ \\frac{", "=SUM(A1)", "../../a/b", "年龄 {{7*7}}", "@cmd\x07"]


def assert_inert(folder, page):
    assert [path.name for path in folder.parent.iterdir()] == [folder.name]
    assert page.locator("main img, main b").count() == 0
    for path in folder.glob("tables/*.csv"):
        cells = [cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    return " ".join(
        text for path in folder.glob("figures/*.svg") for text in ElementTree.parse(path).getroot().itertext()
    )


@pytest.mark.whole
def test_explain(embedded, visit, tmp_path):
    table = embedded.rename(
        columns=dict(zip(["cancer", "age", "creatinine", "bmi", "sodium", "time"], HOSTILE, strict=False))
    )
    table = table.assign(id="=" + table["id"], ward=np.resize(HOSTILE[3:5], 600), smoker=np.resize(HOSTILE, 600))
    result = explain_ready(
        table, time=HOSTILE[5], group="ward", clusters="none", concept={SCRIPT: "`=SUM(A1)` > 27", "$a$": "censored"}
    )
    page = visit(am.save(result, tmp_path / "out", quiet=True))
    drawn = assert_inert(tmp_path / "out", page)
    assert SCRIPT in page.locator("main").inner_text()
    assert all(text in drawn for text in ("<b>age", "$a$ \\frac{", "=SUM(A1)", "年龄"))


def test_organize(hospitals, visit, tmp_path):
    table, dictionary, quality = hospitals
    table = table.assign(name=np.resize(HOSTILE, 700), id="=" + table["id"]).rename(columns={"size": SCRIPT})
    dictionary = dictionary.assign(name=np.resize(HOSTILE, 20), group=np.repeat(HOSTILE[:4], 5))
    deck = am.make_cards(table, id="id", dictionary=dictionary, cards=12, quiet=True)
    ratings = am.datasets.simulate_ratings(deck, quality.rename(lambda name: f"={name}"))
    atlas = am.organize(deck, [ratings.assign(rater=name) for name in HOSTILE[:4:3]], quiet=True)
    page = visit(am.save(atlas, tmp_path / "out", quiet=True))
    page.get_by_role("searchbox").fill("=H00001")
    page.get_by_role("searchbox").press("Enter")
    assert page.locator("#row h3").first.inner_text() == SCRIPT
    assert "<b>age" in page.get_by_label("Colour by").text_content()
    assert "=SUM(A1)" in assert_inert(tmp_path / "out", page)
    assert SCRIPT in sign(visit(tmp_path / "out/cards.html"), "A").locator("main").inner_text()
    page = sign(visit(tmp_path / "out/interview.html"), SCRIPT)
    assert page.locator("#rater").inner_text() == SCRIPT
    assert SCRIPT in page.locator("#profiles").inner_text()
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "out/cards.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith("=")} == {"s"}
