import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.attribution.shapley import fewest_improvements
from tests.organizing.publishing.indices import declared, regions

pytestmark = pytest.mark.filterwarnings("ignore:Marked in the `flag` column")
SAVED = Path(__file__).parents[2] / "store/saved/format-1"


def test_contributions_add_up_and_improvements_reach_the_next_band(atlas, hospitals):
    scores, table = atlas.scores.set_index("id"), hospitals[0].set_index("id")
    ids = list(scores[scores["observed"] > 12].groupby("band").head(2).index)
    sheets = atlas.why(row=ids)
    parts, lines = sheets.attributions.groupby("id", sort=False), sheets.tables["scores"]
    assert set(parts["feature"].first()) == {"(base)"}
    assert parts["contribution"].sum().to_numpy() == pytest.approx(scores["score"][ids].to_numpy(), abs=1e-9)
    assert list(lines["field_rank_high"]) == list(scores["rank_high"][ids])
    assert list(lines["band_probability"]) == list(scores["band_probability"][ids])
    steps = sheets.tables["improvements"].groupby("id")
    assert len(steps) >= 6
    for id, own in steps:
        rows = pd.concat([table.loc[[id]]] * 2).set_axis(["all", "fewer"]).rename_axis("id")
        rows[list(own["feature"])] = [list(own["target"]), [*own["target"][:-1], own["value"].iloc[-1]]]
        after = atlas.apply(rows.reset_index())
        assert after["score"][0] == pytest.approx(own["score"].iloc[-1])
        assert list(after["band"].astype(int) - int(scores["band"][id])) == [1, 0]


def test_the_largest_gain_goes_first_and_the_last_step_is_the_least():
    ladders = {at: np.array([1.0, 2.0, 3.0]) for at in range(3)}
    score = lambda rows: rows @ [1, 5, 2]  # noqa: E731
    assert fewest_improvements(score, np.zeros(3), ladders, 18) == [(1, 3, 15), (2, 2, 19)]
    assert fewest_improvements(score, np.zeros(3), ladders, 25) == []


def test_a_what_if_is_what_apply_gives(atlas, hospitals):
    row, columns = hospitals[0].head(1), ["score", "band", "band_probability", "field_rank"]
    found = atlas.why(row, set={"mortality_1": 11, "waiting_1": None}).tables["what_if"]
    pd.testing.assert_frame_equal(found[columns], atlas.apply(row.assign(mortality_1=11, waiting_1=np.nan))[columns])
    for wrong, words in (
        ({"row": "nobody"}, "no row with the id"),
        ({"set": "beds=3"}, "'beds'"),
        ({"set": "waiting_1=low"}, "numbers"),
    ):
        with pytest.raises(am.InputError, match=words):
            atlas.why(row, **wrong)


@pytest.mark.parametrize("name", ["atlas", "atlas-paper"])
def test_old_results_explain_their_old_scores(name, command, tmp_path):
    command("why", SAVED / name, SAVED / name / "new.csv", "--out", tmp_path)
    sums = pd.read_csv(tmp_path / "tables/attributions.csv").groupby("id", sort=False)["contribution"].sum()
    assert sums.to_numpy() == pytest.approx(pd.read_csv(SAVED / name / "placed.csv")["score"].to_numpy(), abs=1e-4)


def test_a_sheet_needs_no_torch(tmp_path):
    script = "import sys, anchormap as am; a = am.load(sys.argv[1]); am.save(a.why(row=a.scores.id[0]), sys.argv[2])"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules", SAVED / "atlas", tmp_path], check=True
    )


def test_a_sheet_prints_on_one_page(atlas, visit, tmp_path):
    page = visit(am.save(atlas.why(row=["H00001", "H00002"], set="waiting_1=30"), tmp_path, quiet=True))
    assert page.locator(".measures td.name").count() == 40
    assert b"/Count 2\n" in page.pdf(format="A4").replace(b"\r", b"")


def test_a_shrunken_score_is_explained_too(hospitals, rng):
    table, dictionary, quality = hospitals
    table = table.assign(error=rng.uniform(0.1, 2, len(table)) * table["mortality_1"].std())
    dictionary = dictionary.assign(standard_error=np.where(dictionary.iloc[:, 0] == "mortality_1", "error", None))
    deck = am.make_cards(table, id="id", dictionary=dictionary, quiet=True)
    assert deck.prepared.rows.noise is not None
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, quality), map=False, quiet=True)
    rows, columns = table.dropna(subset="mortality_1").head(3), ["score", "band_probability", "field_rank_high"]
    sheets = atlas.why(row=rows["id"], set="mortality_1=11")
    sums = sheets.attributions.groupby("id")["contribution"].sum()
    assert sums.to_numpy() == pytest.approx(atlas.scores["score"][rows.index].to_numpy())
    pd.testing.assert_frame_equal(sheets.tables["what_if"][columns], atlas.apply(rows.assign(mortality_1=11))[columns])


def test_a_what_if_takes_cases_and_refuses_an_impossible_rate(hospitals, rng):
    table, dictionary, _ = hospitals
    cases = rng.integers(10, 400, len(table))
    table = table.assign(cases=cases, mortality_1=rng.binomial(cases, rng.beta(20, 80, len(table))) / cases)
    dictionary = dictionary.assign(cases=np.where(dictionary.iloc[:, 0] == "mortality_1", "cases", None))
    deck = am.make_cards(table, id="id", dictionary=dictionary, quiet=True)
    weights = {"mortality": 4, "readmission": 2, "experience": 2, "waiting": 1}
    atlas, rows = am.organize(deck, group_weights=weights, map=False, quiet=True), table.head(3)
    scores = atlas.why(row=rows["id"], set="cases=5000").tables["what_if"]["score"].to_numpy()
    assert scores == pytest.approx(atlas.apply(rows.assign(cases=5000))["score"].to_numpy())
    assert scores != pytest.approx(atlas.scores["score"][:3].to_numpy())
    with pytest.raises(am.InputError, match="allow a rate from 0 to 1 "):
        atlas.why(row=rows["id"], set="mortality_1=1.4")


def test_a_what_if_takes_names_and_values_as_the_sheet_prints_them(hospitals):
    table, dictionary, _ = hospitals
    deck = am.make_cards(table.head(200), id="id", dictionary=dictionary, quiet=True)
    atlas, label = am.organize(deck, group_weights={"mortality": 1}, map=False, quiet=True), dictionary["name"][0]
    scores = [
        atlas.why(row="H00001", set=change).tables["what_if"]["score"][0]
        for change in ({"mortality_1": 11}, {label: "11%"}, {f"{label[:-2]}…": "11 %"}, {"mortality_1": 12})
    ]
    assert scores[0] == scores[1] == scores[2] > scores[3]
    with pytest.raises(am.InputError, match="as the table has it"):
        atlas.why(row="H00001", set={"waiting_1": "11%"})


def test_the_report_and_the_sheet_credit_only_what_is_reported_under_stated_weights(deck):
    atlas = am.organize(deck, group_weights={"mortality": 3, "waiting": 1, "experience": 1}, quiet=True)
    row = atlas.scores.query("missing_groups == 'waiting'")["id"].iloc[0]
    parts = atlas.why(row=row).attributions.query("feature not in ('(base)', '(gaps)')")
    by_sheet = parts.groupby(parts["feature"].str[:-2])["contribution"].sum()
    by_report = atlas.tables["contributions"].set_index("id").loc[row]
    assert by_report["waiting"] == 0
    assert by_report[by_sheet.index].to_numpy(float) == pytest.approx(by_sheet.to_numpy(), abs=1e-6)
    assert set(atlas.tables["region_profiles"]["aspect"]) == {"mortality", "waiting", "experience"}


def test_a_sheet_follows_a_declared_index_and_marks_what_was_carried_forward(tmp_path, visit):
    index = declared(mean="geometric")
    row = regions().iloc[[20]]
    later = index.why(row.assign(waiting=np.nan))
    sheets, own = index.why(row=["r20", "r1"]), later.tables["peer_values"].set_index("feature")
    assert own.index[own["carried"]].tolist() == ["waiting"]
    assert own["normalised"]["waiting"] == pytest.approx((60 - row["waiting"].item()) / 50)
    parts = later.attributions.groupby(later.attributions["feature"].map(own["group"]))["contribution"].sum()
    assert parts.to_dict() == pytest.approx(index.contributions.iloc[20][parts.index].to_dict())
    assert later.attributions["contribution"].sum() == pytest.approx(index.scores["score"][20])
    assert not sheets.tables["peer_values"]["carried"].any()
    assert "90% interval" not in sheets.findings[0]
    assert "under other weights" in sheets.findings[0]
    assert "no rank" in sheets.findings[1]
    page = (path := am.save(later, tmp_path, quiet=True)).read_text()
    assert visit(path).get_by_title("carried forward").is_visible()
    assert f"</span> {index.tables['subindices']['A'][20]:.3f}</li>" in page
