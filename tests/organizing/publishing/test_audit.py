"""The audit workbook, recalculated by LibreOffice."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import anchormap as am
from anchormap.organizing.publishing.audit import write_audit
from benchmarks.sampling_error import Registry
from tests.organizing.publishing.indices import declared
from tests.support import program, rated_with_veto, without_figures

WEIGHTS = {"mortality": 5, "readmission": 3, "experience": 2, "waiting": 0}
QUICK = {"map": False, "quiet": True}
HOSTILE = ["=1+1", "#N/A", "+SUM(A1)", "007"]


def small(hospitals):
    table = hospitals[0].head(150).copy()
    table.loc[:3, "id"], table.loc[:3, "name"] = HOSTILE, HOSTILE
    table.loc[20, "readmission_1"] = 15_000
    dictionary = hospitals[1].assign(name="=2+" + hospitals[1]["column"], weight=np.tile([1, 2, 1, 4, 0.5], 4))
    return table, am.make_cards(table, id="id", dictionary=dictionary, cards=12, quiet=True)


@pytest.fixture(scope="module")
def atlases(hospitals, deck):
    table, few = small(hospitals)
    registry = Registry(150, seed=0)
    period = registry.period()
    period.loc[period["mortality_1_n"].nsmallest(30).index[[0, -1]], "mortality_1"] = [83, 64]
    counted = am.make_cards(period, id="id", dictionary=registry.counted, cards=12, quiet=True)
    equal = dict.fromkeys(registry.counted["group"], 1)
    shown = deck.tables["card_groups"].groupby("card")["percentile"].min()
    found = {
        "stated": am.organize(
            few, group_weights=WEIGHTS, min_groups=2, min_measures=3, require_group="mortality,waiting", **QUICK
        ),
        "filled": am.organize(few, group_weights=WEIGHTS, gaps="fill", cuts=[-0.3, 0.4], **QUICK),
        "cases": am.organize(counted, group_weights=equal, **QUICK),
        "cases-filled": am.organize(counted, group_weights=equal, gaps="fill", **QUICK),
        "veto": am.organize(*rated_with_veto(deck, hospitals[0], hospitals[2], "waiting_2"), **QUICK),
        "weakest": am.organize(deck, (1 + 9 * shown / shown.max()).round(), gaps="reweight", **QUICK),
        "geometric": declared(mean="geometric", group_weights={"A": 2, "B": 1, "A/near": 3}),
        "ranks": declared(scale="rank"),
        "nested": declared(scale="z"),
        "logged": declared(is_nested=False, scale="z"),
    }
    assert "vetoes" in found["veto"].tables
    assert found["weakest"].tables["measure_weights"]["weight_in_weakest"].any()
    return table, found


def appealed(path, row, **cells):
    book = load_workbook(path)
    book["Appeal"]["B1"] = row
    for place, value in cells.items():
        sheet, cell = place.split("_")
        book[sheet][cell] = value
    return book


@pytest.fixture(scope="module")
def recalculated(atlases, tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("audit"), atlases[0]
    for name, atlas in atlases[1].items():
        write_audit(atlas, folder / f"{name}.xlsx")
    appealed(folder / "stated.xlsx", table["id"][9], Reported_C11=5.0, Reported_D11=None).save(
        folder / "corrected.xlsx"
    )
    appealed(folder / "stated.xlsx", "007", Weights_B5=0.5).save(folder / "reweighted.xlsx")
    appealed(folder / "geometric.xlsx", "r20", Reported_C22=9e6, Weights_B2=1 / 3).save(folder / "amended.xlsx")
    appealed(folder / "geometric.xlsx", "r1", Reported_F3=7).save(folder / "completed.xlsx")
    command = [program("soffice"), f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    subprocess.run(
        [*command, "--convert-to", "xlsx", "--outdir", folder / "out", *folder.glob("*.xlsx")],
        check=True,
        capture_output=True,
    )
    return lambda name, sheet, **how: pd.read_excel(
        folder / "out" / f"{name}.xlsx", sheet, dtype=object, na_filter=False, **how
    )


def numbers(column):
    return pd.to_numeric(column.mask(column == "")).to_numpy(float)


@pytest.mark.parametrize(
    "name", ["stated", "filled", "cases", "cases-filled", "veto", "weakest", "geometric", "ranks", "nested", "logged"]
)
def test_every_score_and_band_is_rebuilt(atlases, recalculated, name):
    scores, found = atlases[1][name].scores, recalculated(name, "Scores")
    assert numbers(found["score"]) == pytest.approx(scores["score"].to_numpy(), abs=1e-9, nan_ok=True)
    assert found["band"].astype(str).tolist() == scores["band"].tolist()


def test_a_declared_index_follows_a_correction_and_other_weights(atlases, recalculated):
    found, appeal = recalculated("geometric", "Scores"), recalculated("amended", "Appeal", header=None).set_index(0)[1]
    for name, own in atlases[1]["geometric"].tables["subindices"].set_index("id").items():
        assert numbers(found[f"sub-index of {name}"]) == pytest.approx(own.to_numpy(), abs=1e-9, nan_ok=True)
    expected = declared(mean="geometric", group_weights={"A/near": 3}).why(row="r20", set={"income": 5000})
    assert appeal["score"] == pytest.approx(expected.tables["what_if"]["score"][0])
    assert appeal["score"] != pytest.approx(found["score"][20], abs=0.01)


def test_a_band_needs_three_quarters_of_the_weight(atlases, recalculated):
    index, appeal = atlases[1]["geometric"], recalculated("completed", "Appeal", header=None).set_index(0)[1]
    assert index.scores["not_rated_because"][1] == "reports too little of the weight"
    assert recalculated("geometric", "Scores")["meets the reporting rules"][1] == "no"
    expected = index.why(row="r1", set={"schools": 7}).tables["what_if"].iloc[0]
    assert (appeal["band"], appeal["rank, as recalculated"]) == (int(expected["band"]), expected["field_rank"])


def test_a_ranks_interval_and_its_sensitivity_stand_together(atlases, recalculated):
    atlas, found = atlases[1]["cases"], recalculated("cases", "Scores")
    tried = atlas.tables["sensitivity"]
    for end in ("rank_low", "rank_high"):
        np.testing.assert_array_equal(numbers(found[f"published {end} under other choices"]), tried[end].astype(float))
    at = (tried["rank_high"] - tried["rank_low"]).idxmax()
    own, other = (f"{table['rank_low'][at]} to {table['rank_high'][at]}" for table in (atlas.scores, tried))
    said = f"(90% interval {own}; under other weights or treatment of gaps, {other})"
    assert said in atlas.why(row=tried["id"][at]).findings[0]


def test_users_text_stays_text(recalculated):
    scores, appeal = recalculated("stated", "Scores"), recalculated("stated", "Appeal", header=None)
    assert scores["id"][:4].tolist() == scores["name"][:4].tolist() == HOSTILE
    assert appeal[0].iloc[-1] == "=2+waiting_5"
    assert appeal[1][1] == 2


def test_an_appeal_sees_what_each_measure_adds_and_what_a_correction_does(atlases, recalculated):
    (table, found), appeal = atlases, recalculated("corrected", "Appeal", header=None).set_index(0)
    row = table.iloc[[9]].assign(id="new", mortality_1=5.0, mortality_2=np.nan)
    expected = found["stated"].apply(row).iloc[0]
    assert abs(expected["score"] - found["stated"].scores["score"][9]) > 0.01
    assert appeal[1]["score"] == pytest.approx(expected["score"]) == appeal[8][-20:].sum()
    assert str(appeal[1]["band"]) == expected["band"]
    cuts = np.array(found["stated"].summary["bands"]["cuts"])
    assert appeal[1]["short of the next band by"] == pytest.approx(
        cuts[cuts > expected["score"]][0] - expected["score"]
    )


def test_other_weights_can_be_tried(atlases, recalculated):
    expected = am.organize(atlases[1]["stated"].deck, group_weights=WEIGHTS | {"waiting": 5}, **QUICK).scores
    assert numbers(recalculated("reweighted", "Scores")["score"]) == pytest.approx(
        expected["score"].to_numpy(), nan_ok=True
    )
    assert recalculated("reweighted", "Appeal", header=None)[1][1] == 5


def test_the_workbook_stays_with_its_report_through_a_further_round(atlas, ratings, tmp_path):
    with without_figures():
        am.save(atlas, tmp_path, quiet=True)
    published = (tmp_path / "audit.xlsx").read_bytes()
    am.save(am.more_cards(atlas, cards=2), tmp_path, quiet=True)
    assert (tmp_path / "audit.xlsx").read_bytes() == published
