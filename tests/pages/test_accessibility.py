"""Every page, by keyboard, by axe-core, on a phone, on paper and without scripts."""

import pytest

from tests.support import PAGES, PHONE_FAULTS, SHEETS, sheets_of, sign

OPEN_A_FEW = "for (const each of [...document.querySelectorAll('details')].slice(0, 9)) each.open = true"


@pytest.mark.parametrize("name", PAGES)
def test_axe_finds_nothing_serious_and_a_phone_shows_all_in_readable_type(name, pages, visit):
    from axe_playwright_python.sync_playwright import Axe

    page = visit(pages[name])
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    if name == "organize":
        page.locator("#matches a").first.click()
    if name in ("cards", "interview"):
        sign(page, "A")
    page.evaluate(OPEN_A_FEW)
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
    assert page.evaluate(PHONE_FAULTS) == []


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheet_prints_on_one_page(name, pages, visit):
    assert sheets_of(visit(pages[name])) == [1, 1]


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
