from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.page import _ends
from anchormap.store.legacy.upgrade import completed_organize

pytestmark = pytest.mark.filterwarnings("ignore:Marked in the `flag` column")


def test_bands_are_equal_shares_with_the_chances_of_a_plain_simulation(atlas, rng):
    scores, scorer, cuts = atlas.scores, atlas.fitted, atlas.summary["bands"]["cuts"]
    rated, band = scores["band"] != "not rated", 1 + np.digitize(scores["score"].round(9), cuts)
    assert list(scores["band"][rated]) == list(band[rated].astype(str))
    assert scores["band"][rated].value_counts(normalize=True).to_numpy() == pytest.approx(0.2, abs=0.015)
    found = scorer.assess(atlas.deck.prepared.z)
    drawn = np.tile(scorer.judgement.draws(found.filled, found.least), 8)
    drawn = (drawn - drawn.mean(axis=0)) / drawn.std(axis=0) * found.score.std() * scorer.judgement.narrowing
    spread = np.sqrt(found.gap_variance + scorer.judgement.misfit**2)
    drawn += rng.normal(found.score - drawn.mean(axis=1), spread, drawn.T.shape).T
    stays = pd.DataFrame(1 + np.digitize(scorer.bounded(drawn), cuts)).eq(band, axis=0).mean(axis=1)
    assert (stays - scores["band_probability"]).abs().mean() < 0.025


def test_a_score_without_doubt_is_certainly_in_its_band(deck):
    weights = {"mortality": 4, "readmission": 2, "experience": 2, "waiting": 1}
    scores = am.organize(deck, group_weights=weights, map=False, quiet=True).scores
    assert set(scores.query("observed == 20")["band_probability"]) == {1}


def test_a_row_that_hides_a_group_is_flagged_or_not_rated(deck, ratings, atlas, hospitals):
    table = hospitals[0]
    mortality = list(table.filter(like="mortality"))
    strict = am.organize(deck, ratings, bands=3, min_groups=4, require_group="Mortality", map=False, quiet=True)
    has = table.iloc[:, 3:].notna().T.groupby(lambda name: name.rpartition("_")[0]).any().T
    assert list(strict.scores["band"] != "not rated") == list(has["mortality"] & (has.sum(axis=1) >= 4))
    assert np.ptp(strict.scores["band"].value_counts()[["1", "2", "3"]].to_numpy()) <= 1
    rows = table[(atlas.scores["flag"] == "") & (atlas.scores["observed"] > 16)].head(3).copy()
    columns = ["band", "band_probability"]
    assert strict.apply(rows)[columns].to_numpy().tolist() == strict.scores.loc[rows.index, columns].to_numpy().tolist()
    assert list(atlas.apply(rows)["field_rank"]) == list(atlas.scores["rank"][rows.index])
    rows.loc[rows.index[0], mortality] = np.nan
    assert list(atlas.apply(rows.assign(id=list("abc"))).loc[0, ["flag", "missing_groups"]]) == [
        "missing group",
        "mortality",
    ]
    assert strict.apply(rows)["band"][0] == "not rated"


def test_a_result_from_before_bands_gets_them_when_it_is_opened(atlas):
    older = replace(atlas, tables=atlas.tables | {"scores": atlas.scores.loc[:, :"flag"]})
    pd.testing.assert_frame_equal(completed_organize(older).scores, atlas.scores)


def test_rows_that_are_surely_there_lead_the_lists(atlas):
    last = atlas.scores["rank"].max()
    scores = atlas.scores.assign(surely=atlas.scores["rank"].map({3: "top", last - 10: "bottom"}).fillna(""))
    ends = _ends(replace(atlas, tables=atlas.tables | {"scores": scores.fillna({"band_probability": 0.5})}))
    assert [[line["rank"] for line in part[:2]] for part in ends.values()] == [[3, 1], [last - 10, last]]


@pytest.mark.parametrize(
    ("rule", "words"),
    [({"require_group": "deaths"}, "'deaths', but the groups are"), ({"min_groups": 9}, "--min-groups is 9")],
)
def test_impossible_rules_are_refused(deck, ratings, rule, words):
    with pytest.raises(am.InputError, match=words):
        am.organize(deck, ratings, **rule)


def test_a_band_needs_three_quarters_of_the_weight_and_only_the_rated_are_ranked(deck, hospitals):
    weights = pd.Series({"mortality": 3, "readmission": 2, "experience": 2, "waiting": 1})
    atlas = am.organize(deck, group_weights=weights.to_dict(), map=False, quiet=True)
    has = hospitals[0].iloc[:, 3:].notna().T.groupby(lambda name: name.rpartition("_")[0]).any().T
    scores, held = atlas.scores, has[weights.index] @ weights
    assert {5, 6} <= set(held)
    assert list(scores["not_rated_because"] == "reports too little of the weight") == list(held.between(1, 5))
    ranks = scores["score"].where(scores["band"] != "not rated").rank(ascending=False, method="min")
    for own in (scores["rank"], atlas.tables["sensitivity"]["rank"], atlas.apply(hospitals[0])["field_rank"]):
        np.testing.assert_array_equal(own.astype(float), ranks)
    assert atlas.tables["sensitivity"]["rank_high"].max() == ranks.max()
