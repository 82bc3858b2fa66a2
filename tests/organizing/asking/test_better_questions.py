import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.cards import group_scores
from benchmarks.organize_trust import agreement, coverage, scorer_of, with_chosen_cards, with_random_cards
from tests.support import codes, fill_in, message


def test_group_weights_find_the_simulated_raters(atlas):
    weights = atlas.tables["group_weights"].set_index("group")
    assert weights.index[0] == "mortality"
    assert weights.loc["mortality", "weight_low"] < 0.4 < weights.loc["mortality", "weight_high"]
    assert weights["weight"].sum() == pytest.approx(1)


def test_improving_a_measure_never_lowers_a_score(deck, hospitals, rng):
    scorer = scorer_of(deck, am.datasets.simulate_ratings(deck, hospitals[2], noise=3))
    z = np.where(rng.random(deck.prepared.z.shape) < 0.3, np.nan, deck.prepared.z)
    before = scorer.assess(z).score
    for measure in range(20):
        assert (scorer.assess(z + 0.7 * np.eye(20)[measure]).score >= before - 1e-12).all()


def test_rank_intervals_equal_those_of_a_plain_simulation(atlas, rng):
    scorer, scores = atlas.fitted, atlas.scores.query("band != 'not rated'")
    rows = scorer.assess(atlas.deck.prepared.z)
    drawn = np.tile(scorer.judgement.draws(rows.filled, rows.least), 4)
    drawn = (drawn - drawn.mean(axis=0)) / drawn.std(axis=0) * rows.score.std() * scorer.judgement.narrowing
    drawn += rng.normal(
        rows.score - drawn.mean(axis=1), np.sqrt(rows.gap_variance + scorer.judgement.misfit**2), drawn.T.shape
    ).T
    expected = 0.5 + (
        rows.score[scores.index] > np.quantile(drawn[scores.index], [0.95, 0.05], axis=1)[:, :, None]
    ).sum(axis=2)
    misses = (scores[["rank_low", "rank_high"]].to_numpy(float).T - expected) / (expected[1] - expected[0] + 1)
    assert misses.mean(axis=1) == pytest.approx(0, abs=0.02)
    assert np.abs(misses).mean() < 0.05
    assert list(scores["rank"]) == list(scores["score"].rank(ascending=False, method="min"))


def test_rank_intervals_widen_with_gaps_and_cover_the_truth(atlas, hospitals):
    found = coverage(atlas.fitted, atlas.deck.prepared.z, hospitals[2].to_numpy())
    sparse, full = found.query("observed <= 10"), found.query("observed == 20")
    assert sparse["width"].median() > 1.5 * full["width"].median()
    assert 0.85 < sparse["covered"].mean() < 0.97


def test_chosen_cards_beat_random_ones_for_a_rater_of_two_measures(deck):
    truth = pd.Series(np.nansum(deck.prepared.z[:, [2, 17]], axis=1), deck.prepared.rows.ids)
    chosen = with_chosen_cards(deck, truth, 0.5, 0)
    assert list(chosen.cards["round"].value_counts()) == [32, 16, 16]
    assert chosen.card_members.groupby("card")["id"].nunique().min() >= 11
    assert agreement(chosen, truth, 0.5, 0) > agreement(with_random_cards(deck, 0), truth, 0.5, 0)


def test_a_rater_who_judges_by_the_worst_group_is_recognised(deck):
    groups = pd.DataFrame(group_scores(deck.prepared.z, deck.prepared.layout.measures), deck.prepared.rows.ids)
    assert agreement(with_chosen_cards(deck, groups.min(axis=1), 0, 0), groups.min(axis=1), 0, 0) > 0.92


def test_more_cards_says_when_more_would_not_help(deck, hospitals):
    exact = deck.card_members["id"].map(hospitals[2]).groupby(deck.card_members["card"]).mean()
    assert "enough_cards" not in codes(am.more_cards(deck, am.datasets.simulate_ratings(deck, hospitals[2], noise=1)))
    assert "enough_cards" in codes(am.more_cards(deck, exact, cards=1))


def test_a_second_round_leaves_the_filled_workbook_alone(deck, ratings, hospitals, command, tmp_path):
    am.save(deck, tmp_path, quiet=True)
    fill_in(tmp_path / "cards.xlsx", ratings)
    filled = (tmp_path / "cards.xlsx").read_bytes()
    assert (
        "cards-round-2.xlsx"
        in command("more-cards", tmp_path, "--ratings", tmp_path / "cards.xlsx", "--cards", 4).stderr
    )
    fill_in(tmp_path / "cards-round-2.xlsx", am.datasets.simulate_ratings(am.load(tmp_path), hospitals[2]))
    command("more-cards", tmp_path, "--ratings", tmp_path / "cards.xlsx", tmp_path / "cards-round-2.xlsx", "--cards", 2)
    assert (tmp_path / "cards.xlsx").read_bytes() == filled
    assert len(am.load(tmp_path).tables["ratings"]) == 36
    assert len(pd.read_excel(tmp_path / "cards-round-3.xlsx")) == 2


def test_peers_get_cards_and_ranks_of_their_own(deck, hospitals):
    table, dictionary, quality = hospitals
    large = am.datasets.simulate_hospitals(2_500)[0]
    assert "rows with size 'small'" in message(am.make_cards(large, id="id", quiet=True), "coverage")
    peered = am.make_cards(table, id="id", dictionary=dictionary, peers="size", quiet=True)
    sizes = peered.card_members.merge(table).groupby("card")["size"]
    assert sizes.nunique().max() == 1
    assert 9 <= (sizes.first() == "small").sum() <= 13
    scores = am.organize(peered, am.datasets.simulate_ratings(peered, quality), map=False, quiet=True).scores
    assert list(scores["peer_rank"]) == list(scores.groupby("size")["rank"].rank(method="min"))


def test_survival_can_stand_in_for_the_expert(cohort):
    deck = am.make_cards(cohort, id="id", drop=["time", "event"], quiet=True)
    atlas = am.organize(deck, time="time", event="event", map=False, quiet=True)
    assert atlas.scores["score"].between(0, atlas.summary["evidence"]["horizon"]).all()
    assert set(atlas.tables["group_weights"]["group"][:3]) == {"creatinine", "age", "albumin"}
    assert "no_signal" not in codes(atlas)
    with pytest.raises(am.InputError, match="'age' is one of the measures"):
        am.organize(deck, time="age", event="event")
