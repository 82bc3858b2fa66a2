"""The method of Cloninger et al. 2016, on real hospitals and colleges, with the simulated rater."""

import pandas as pd
import pytest

import anchormap as am
from benchmarks.organize_map import CMS, smoothness
from benchmarks.organize_quality import fill_errors, plain_means, stars_from_neighbours
from benchmarks.shared import hospitals, spearman
from tests.support import LABEL_FAULTS, ROOT, codes, effort, run_examples


@pytest.fixture(scope="module")
def starred(data):
    return hospitals()


@pytest.fixture(scope="module")
def paper(starred):
    with effort("full"):
        return am.organize(starred[0], am.datasets.simulate_ratings(*starred), method="paper", quiet=True)


def test_the_papers_method_beats_the_plain_means(starred, paper):
    deck, stars = starred
    found = spearman(paper.scores.set_index("id")["score"], stars)
    assert found >= 0.80
    assert found > max(spearman(mean, stars) for mean in plain_means(deck))


def test_the_map_beats_the_autoencoders_and_is_no_parabola(starred, paper):
    assert stars_from_neighbours(paper, starred[1], "map") > stars_from_neighbours(paper, starred[1], "autoencoder")
    assert paper.summary["diagnostics"]["second_axis_beyond_score"] > 0.6


def test_the_map_of_stated_weights_is_smooth_in_the_score_and_the_groups(starred):
    score, groups, _, widely = smoothness(am.organize(starred[0], group_weights=CMS, quiet=True))
    assert score >= 0.90
    assert groups >= 0.60
    assert widely >= 0.50


def test_the_default_fill(starred):
    """The target goes with a column mean of 0.91, which is that of the core rows."""
    errors = fill_errors(starred[0], starred[0].prepared.core)
    assert errors["column mean"] == pytest.approx(0.91, abs=0.01)
    assert errors["default"] <= 0.76


def test_the_report_on_real_names(paper, visit, tmp_path):
    page = visit(am.save(paper, tmp_path, quiet=True))
    page.get_by_role("searchbox").fill("marshall medical center south")
    page.locator("#matches a").click()
    assert "id: 010005" in page.locator("#row").inner_text()
    assert page.evaluate(LABEL_FAULTS) == []


def test_the_2013_file_has_other_units(data, paper):
    with pytest.raises(am.InputError, match=r"units.*'IMM_2' ran from"):
        paper.apply(data / "hospitals/2013/hospitals.csv")


def test_the_2013_hospitals_run_with_the_defaults(data, starred):
    folder = data / "hospitals/2013"
    deck = am.make_cards(folder / "hospitals.csv", id="provider_id", dictionary=folder / "dictionary.csv", quiet=True)
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, starred[1]), map=False, quiet=True)
    assert (atlas.scores["score"].isna() == (atlas.scores["observed"] == 0)).all()
    assert "no_measures" in codes(atlas)
    assert "no_signal" not in codes(atlas)


def test_the_colleges_with_earnings_as_a_sparse_label(data):
    path = data / "tables/college_scorecard.csv"
    deck = am.make_cards(path, id="instnm", drop="md_earn_wne_p10", quiet=True)
    earnings = pd.read_csv(path, index_col="instnm", na_values="PrivacySuppressed")["md_earn_wne_p10"].dropna()
    scores = am.organize(deck, labels=earnings[::10].reset_index(), map=False, quiet=True).scores.set_index("id")[
        "score"
    ]
    assert spearman(scores, earnings.drop(earnings.index[::10])) > 0.65


def test_the_four_files_as_published_become_cards(data, command, tmp_path):
    files = sorted((data / "hospitals/as-published").iterdir())
    flags = ["--id", "Provider ID", "--id", "Provider Number"]
    flags += ["--long", "Measure ID", "Score", "--long", "Measure Name", "Excess Readmission Ratio"]
    command("check", *files, *flags, "--out", tmp_path / "draft.csv")
    command("cards", *files, *flags, "--dictionary", tmp_path / "draft.csv", "--out", tmp_path / "deck")
    cards = pd.read_csv(tmp_path / "deck/tables/cards.csv")
    assert {"OP_10", "READM-30-HF-HRRP"} <= set(cards)
    assert not [name for name in cards if name.startswith(("ZIP", "Phone", "Number of"))]


def test_the_reporting_rule_of_cms_rates_as_many_as_it_did(starred):
    deck = starred[0]
    rule = {"min_groups": 3, "min_measures": 3, "require_group": "mortality,safety,readmission"}
    weights = {measure.group: 1 for measure in deck.prepared.layout.measures}
    scores = am.organize(deck, group_weights=weights, map=False, quiet=True, **rule).scores
    assert scores["band_probability"].notna().sum() == pytest.approx(3_648, abs=10)


def test_the_tutorial_publishes_a_ranking(data, command, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    for name, published in {"imaging": "HQI_HOSP_IMG", "readmissions": "READMISSION REDUCTION"}.items():
        (tmp_path / f"{name}.csv").symlink_to(data / f"hospitals/as-published/{published}.csv")
    run_examples(ROOT / "docs/organize.md", command)
    weights = am.load("out/hospitals").tables["group_weights"].set_index("group")["weight"]
    assert weights.to_dict() == pytest.approx({"readmission": 0.75, "imaging": 0.25})
    assert (tmp_path / "out/appeal/report.html").exists()
