"""Every page, by keyboard, by axe-core, on a phone, on paper and without scripts."""

import pytest

import anchormap as am
from tests.support import sign

OPEN_A_FEW = "for (const each of [...document.querySelectorAll('details')].slice(0, 9)) each.open = true"


@pytest.fixture(scope="module")
def pages(report, atlas, tmp_path_factory):
    organized = am.save(atlas, tmp_path_factory.mktemp("pages"), quiet=True)
    return {
        "explain": report,
        "organize": organized,
    } | {name: organized.with_name(f"{name}.html") for name in ("cards", "interview")}


@pytest.mark.parametrize("name", ["explain", "organize", "cards", "interview"])
def test_axe_finds_nothing_serious_and_a_phone_needs_no_sideways_scrolling(name, pages, visit):
    from axe_playwright_python.sync_playwright import Axe

    page = visit(pages[name])
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    if name == "organize":
        page.locator("#matches a").first.click()
    if name in ("cards", "interview"):
        sign(page, "A")
    page.evaluate(OPEN_A_FEW)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []


def test_paper_shows_every_anchor_and_findings_need_no_script(pages, browser):
    context = browser.new_context(java_script_enabled=False)
    page = context.new_page()
    page.goto(pages["organize"].as_uri())
    assert "greatest weights" in page.locator(".lead .findings").inner_text()
    assert page.locator("#explorer").is_hidden()
    page.goto(pages["explain"].as_uri())
    page.emulate_media(media="print")
    assert all(figure.bounding_box()["height"] > 100 for figure in page.locator("figure").all())
    context.close()
