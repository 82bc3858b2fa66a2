import pandas as pd
import pytest

import anchormap as am
from tests.support import LABEL_FAULTS, contents, download, fill_in, sign


@pytest.fixture
def folder(deck, tmp_path):
    return am.save(deck, tmp_path / "deck", quiet=True).parent


def test_rate_reload_save_organize_and_find_a_row(folder, ratings, atlas, visit, command, tmp_path):
    page = sign(visit(folder / "cards.html"), "A")
    for card, rating in ratings.to_numpy():
        page.locator(f"[data-card='{card}']").get_by_label(str(int(rating)), exact=True).check()
    page.reload()
    sign(page, "A")
    assert page.get_by_role("status").inner_text() == "32 of 32 rated"
    command("organize", folder, "--ratings", download(page, tmp_path / "ratings.csv"))
    assert pd.read_csv(folder / "tables/scores.csv")["score"].to_numpy() == pytest.approx(
        atlas.scores["score"], abs=1e-4
    )

    page = visit(folder / "report.html")
    page.get_by_role("searchbox").fill("simulated HOSPITAL 00123")
    page.get_by_role("searchbox").press("Enter")
    assert (
        f"ranks {atlas.scores['rank'][122]} of {(atlas.scores['band'] != 'not rated').sum()}"
        in page.locator("#row").inner_text()
    )
    peers = atlas.tables["nearest"].iloc[122, 1:]
    assert all(peer in text for peer, text in zip(peers, page.locator(".peers li").all_inner_texts(), strict=True))
    page.get_by_label("Colour by").select_option(label="Minutes to triage")
    assert float(page.locator("#legend").inner_text().split("\n")[-1].split()[0]) > 150
    assert page.evaluate(LABEL_FAULTS) == []


@pytest.mark.usefixtures("undrawn")
def test_the_workbook_is_read_back_as_it_is_and_never_overwritten(folder, deck, ratings, hospitals, command, tmp_path):
    fill_in(folder / "cards.xlsx", ratings)
    filled = (folder / "cards.xlsx").read_bytes()
    hospitals[0].to_csv(tmp_path / "table.csv", index=False)
    before = contents(folder)
    assert "cards.xlsx" in command("cards", tmp_path / "table.csv", "--id", "id", "--out", folder, code=2).stderr
    assert contents(folder) == before
    am.save(deck, folder, quiet=True)
    command("organize", folder, "--ratings", folder / "cards.xlsx", "--no-map")
    assert (folder / "cards.xlsx").read_bytes() == filled
    assert list(pd.read_csv(folder / "private-raters/ratings.csv")["rating"]) == list(ratings["rating"])
    assert "score_" not in (folder / "tables/scores.csv").read_text().splitlines()[0]


def test_a_deck_is_replaced_only_while_it_has_no_ratings(folder, hospitals, ratings, trained, deck):
    other = am.make_cards(hospitals[0], id="id", cards=8, quiet=True)
    am.save(other, folder, quiet=True)
    assert list(pd.read_excel(folder / "cards.xlsx")["card"]) == list(other.cards["card"])
    am.save(deck, folder, quiet=True)
    ratings.to_csv(folder / "mine.csv", index=False)
    for result in (other, trained):
        with pytest.raises(am.InputError, match=r"with ratings \(in 'mine.csv'\)"):
            am.save(result, folder, quiet=True)


def test_any_row_finds_itself_on_the_changes_page(atlas, hospitals, visit, tmp_path):
    later = hospitals[0].assign(mortality_1=hospitals[0]["mortality_1"][::-1].to_numpy())
    result = atlas.compare(later)
    line = result.changes.set_index("id").loc["H00456"]
    page = visit(am.save(result, tmp_path, quiet=True))
    page.get_by_role("searchbox").fill("hospital 00456")
    page.reload()
    shown = page.locator("#matches tr").inner_text()
    assert "H00456" in shown
    assert f"{line['band_before']} → {line['band']}" in shown
