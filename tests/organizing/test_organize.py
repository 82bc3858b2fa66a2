import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.models.weights import lipschitz_bounds
from anchormap.nets.rating_nets import run_rating_nets
from anchormap.organizing.scoring.field import FIELD_RANKS
from anchormap.store.saved import write_model
from tests.support import codes, message


@pytest.fixture(params=["atlas", "paper"])
def either(request):
    return request.getfixturevalue(request.param)


def test_cards_are_means_of_at_least_eleven_real_rows(deck, hospitals):
    members = deck.card_members.merge(hospitals[0]).groupby("card")
    assert deck.cards["rows"].min() >= 11
    assert list(members.size()) == list(deck.cards["rows"])
    assert members["waiting_2"].mean().to_numpy() == pytest.approx(deck.cards["waiting_2"].to_numpy())


def test_shuffled_rows_give_the_same_cards(deck, hospitals):
    shuffled = am.make_cards(hospitals[0].sample(frac=1, random_state=0), id="id", dictionary=hospitals[1], quiet=True)
    pd.testing.assert_frame_equal(shuffled.cards, deck.cards)


def test_scores_follow_the_true_quality_on_the_ratings_scale(either, hospitals):
    scores = either.scores.set_index("id")
    assert scores["score"].corr(hospitals[2], method="spearman") > 0.88
    assert scores["score"].between(1, 10).all()
    assert scores["rank"][scores["score"].idxmax()] == 1
    assert scores["score"].corr(scores["map_1"]) > 0.7
    assert "no_signal" not in codes(either)
    assert (scores["score"].to_numpy() - either.contributions.iloc[:, 1:].sum(axis=1)).std() < 1e-9


@pytest.mark.filterwarnings("ignore:Marked in the `flag` column")
def test_apply_gives_the_fitted_values(either, hospitals):
    table = hospitals[0]
    applied = either.apply(table[table.columns[::-1]])
    pd.testing.assert_frame_equal(applied.drop(columns=[*FIELD_RANKS, "notes"]), either.scores, atol=1e-8)
    np.testing.assert_array_equal(
        applied[list(FIELD_RANKS)].astype(float), either.scores[["rank", "rank_low", "rank_high"]].astype(float)
    )
    values = ["score", "map_1", "map_2", "map_3"]
    assert either.apply(table.head(2))[values].to_numpy() == pytest.approx(either.scores[values].head(2).to_numpy())


def test_rows_without_measures_have_no_score_and_wild_ones_are_flagged(atlas, hospitals):
    table = hospitals[0].head(30).copy()
    table.iloc[0, 3:] = np.nan
    table.iloc[1, 3:] = np.where(np.arange(20) % 2, 1e3, 1e-3)
    with pytest.warns(UserWarning, match="`flag` column"):
        scores = atlas.apply(table)
    assert list(scores["flag"][:2]) == ["no measures", "unlike the core"]
    assert scores.loc[0, ["score", "rank", "map_1"]].isna().all()


@pytest.mark.parametrize("factor", [100, 0.01])
def test_a_change_of_units_is_refused_by_name(atlas, hospitals, factor):
    with pytest.raises(am.InputError, match="'mortality_2' ran from"):
        atlas.apply(hospitals[0].assign(mortality_2=hospitals[0]["mortality_2"] * factor))


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_shuffled_ratings_have_no_signal(deck, ratings, method, rng):
    shuffled = ratings.assign(rating=rng.permutation(ratings["rating"]))
    assert codes(am.organize(deck, shuffled, method=method, map=False, quiet=True))[0] == "no_signal"


def test_the_nets_keep_their_lipschitz_bounds(paper, rng):
    inputs = rng.normal(size=(60, 20)) * np.logspace(-2, 0, 60)[:, None]
    for net in paper.fitted.nets.nets[::7]:
        meta, outputs = next(run_rating_nets([net], inputs, "cpu"))
        steps = np.linalg.norm(np.diff(inputs, axis=0), axis=1)
        for values, bound in zip((meta, outputs[0].T), lipschitz_bounds(net), strict=True):
            assert 0 < (np.linalg.norm(np.diff(values, axis=0), axis=1) / steps).max() <= bound


def test_classes_and_descriptors_get_outputs_of_their_own(deck, ratings):
    given = ratings.assign(rating=np.where(ratings["rating"] > 5, "good", "poor"), speed=-deck.cards["waiting_1"])
    scores = am.organize(deck, given, quiet=True).scores
    assert (scores["p_good"] + scores["p_poor"]).to_numpy() == pytest.approx(1)
    assert scores.groupby("class")["score"].mean().idxmax() == "good"
    assert scores["score_speed"].corr(pd.Series(deck.prepared.rows.values[:, 15])) < -0.5
    bare = am.organize(deck, given, map=False)
    pd.testing.assert_frame_equal(bare.scores, scores[bare.scores.columns].assign(flag=bare.scores["flag"]))
    assert "score_speed" in bare.scores


def test_sparse_labels_score_the_other_rows(deck, hospitals):
    labels = hospitals[2].iloc[::5].reset_index()
    atlas = am.organize(
        deck, labels=pd.concat([labels, pd.DataFrame({"id": ["stray"], "quality": [1]})]), map=False, quiet=True
    )
    assert atlas.scores.set_index("id")["score"].drop(labels["id"]).corr(hospitals[2]) > 0.92
    assert "'stray'" in message(atlas, "unknown_ids")
    with pytest.raises(am.InputError, match="one of the measures"):
        am.organize(deck, labels=hospitals[0][["id", "waiting_1"]])


def test_repeated_ids_and_too_few_rows_are_refused(hospitals):
    with pytest.raises(am.InputError, match="repeats the id 'H00001'"):
        am.make_cards(pd.concat([hospitals[0], hospitals[0].head(1)]), id="id")
    with pytest.raises(am.InputError, match="needs 12 rows"):
        am.make_cards(hospitals[0].head(11), id="id")


@pytest.mark.filterwarnings("ignore:Marked in the `flag` column")
@pytest.mark.parametrize("method", ["auto", "paper"])
def test_leaving_out_the_map_changes_nothing_else(method, hospitals, tmp_path):
    table, dictionary, quality = hospitals[0].head(150), *hospitals[1:]
    deck = am.make_cards(table, id="id", dictionary=dictionary, cards=12)
    ratings = am.datasets.simulate_ratings(deck, quality)
    write_model(am.organize(deck, ratings, method=method, map=False), tmp_path)
    bare, mapped = am.load(tmp_path), am.organize(deck, ratings, method=method)
    assert set(mapped.scores) - set(bare.scores) == {"map_1", "map_2", "map_3", "region"}
    assert bare.findings == mapped.findings
    for ask in (
        lambda atlas: atlas.scores[bare.scores.columns].drop(columns="flag"),
        lambda atlas: atlas.contributions,
        lambda atlas: atlas.apply(table.head(9))[["score", "rank_low", "band", *FIELD_RANKS]],
        lambda atlas: atlas.why(row="H00002").attributions,
        lambda atlas: atlas.compare(table[1:]).changes,
    ):
        pd.testing.assert_frame_equal(ask(bare), ask(mapped))
    for draw in (am.plot.score_map, lambda atlas: am.plot.diagnostic(atlas, "core_map")):
        with pytest.raises(am.InputError, match="needs a map"):
            draw(bare)


def test_the_commands_need_no_torch_without_a_map(deck, ratings, hospitals, tmp_path):
    am.save(deck, tmp_path / "deck", quiet=True)
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    hospitals[0].head(20).to_csv(tmp_path / "new.csv", index=False)
    script = """
import sys
from anchormap.cli.main import main
for words in ("organize deck --ratings ratings.csv --no-map", "apply deck new.csv --out placed.csv"):
    main(words.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "placed.csv")["score"].count() == 20
