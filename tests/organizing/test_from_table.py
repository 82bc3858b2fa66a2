"""`organize` given a table: one call to the report, and no cards."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

import anchormap as am
from tests.support import codes, message

WEIGHTS = {"Care": 3, "Cost": 1}
DICTIONARY = pd.DataFrame({"column": ["a", "b", "c"], "group": ["Care", "Care", "Cost"], "higher_is_better": [1, 1, 0]})
QUICK = {"map": False, "quiet": True}
READ = {"id": "id", "dictionary": DICTIONARY}
FLAGS = ("table.csv", "--id", "id", "--dictionary", "dictionary.csv", "--quiet")


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(50, 10, (60, 3)), columns=list("abc")).assign(id=[f"r{at}" for at in range(60)])


@pytest.fixture
def files(table, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    table.to_csv("table.csv", index=False)
    DICTIONARY.to_csv("dictionary.csv", index=False)
    pd.DataFrame(WEIGHTS.items(), columns=["group", "weight"]).to_csv("weights.csv", index=False)
    return tmp_path


def by_hand(table, care):
    z = (table[list("abc")] - table[list("abc")].mean()) / table[list("abc")].std(ddof=0)
    return care * (z["a"] + z["b"]) / 2 - (1 - care) * z["c"]


def test_a_table_gets_the_scores_that_its_deck_would_and_no_warning_about_cards(table):
    table.loc[::7, "a"] = np.nan
    deck = am.make_cards(table, quiet=True, **READ)
    direct = am.organize(table, group_weights=WEIGHTS, **READ, **QUICK)
    pd.testing.assert_frame_equal(direct.scores, am.organize(deck, group_weights=WEIGHTS, **QUICK).scores)
    assert "small_cards" in set(codes(deck)) - set(codes(direct))


def test_without_weights_the_groups_weigh_equally(table):
    np.testing.assert_allclose(am.organize(table, **READ, **QUICK).scores["score"], by_hand(table, 0.5))


@pytest.mark.parametrize("measures", [4, 14])
def test_without_groups_the_dictionary_weighs_the_measures(rng, measures):
    values, weights = rng.normal(size=(40, measures)) + rng.normal(size=(40, 1)), 1 + np.arange(measures)
    table = pd.DataFrame(values).add_prefix("CO2/m")
    dictionary = pd.DataFrame({"column": table.columns, "higher_is_better": 1, "weight": weights})
    atlas = am.organize(table.assign(id=range(40)), id="id", dictionary=dictionary, **QUICK)
    np.testing.assert_allclose(atlas.scores["score"], np.average(zscore(values), axis=1, weights=weights))


def test_a_weight_that_has_nothing_to_count_against_is_reported(table):
    atlas = am.organize(table, id="id", dictionary=DICTIONARY.assign(weight=[25, 25, 50]), **QUICK)
    assert "no effect on 'c'" in message(atlas, "dictionary")


def test_the_tables_codes_for_a_gap_are_not_read_into_the_weights(table):
    coded = table.assign(b=table["b"].mask(table.index == 0, 3))
    scores = am.organize(coded, missing=3, group_weights=WEIGHTS, **READ, **QUICK).scores["score"]
    np.testing.assert_allclose(scores[1:], by_hand(coded.replace(3, np.nan), 0.75)[1:])


def test_the_command_writes_no_cards_and_may_run_again_on_the_table_or_the_folder(files, table, command):
    command("organize", *FLAGS, "--no-map", "--out", "out")
    for start in ((*FLAGS, "--out", "out"), ("out",)):
        command("organize", *start, "--no-map", "--group-weights", "weights.csv")
        np.testing.assert_allclose(am.load("out").scores["score"], by_hand(table, 0.75))
    assert not [path for path in (files / "out").rglob("*") if path.name.startswith(("card", "interview", "profiles"))]
    assert "no cards to rate" in command("more-cards", "out", code=2).output
    assert "scores of another deck" in command("cards", *FLAGS, "--out", "out", code=2).output


def test_cards_that_may_be_out_with_an_expert_are_not_removed(files, table, command):
    command("cards", *FLAGS, "--out", "deck")
    assert "holds cards" in command("organize", *FLAGS, "--out", "deck", code=2).output
    with pytest.raises(am.InputError, match="holds cards"):
        am.save(am.organize(table, **READ, **QUICK), "deck")
    for words, said in (
        (("deck", "--dictionary", "dictionary.csv"), "Leave out --dictionary"),
        (("deck", "--out", "other"), "Leave out --out"),
        (FLAGS, "Give --out"),
        ((*FLAGS, "--out", "other", "--weights", "weights.csv"), "give --group-weights"),
        (("table.csv", "--out", "other"), "--id"),
        ((*FLAGS, "--out", "other", "--ratings", "weights.csv"), "need cards"),
    ):
        assert said in command("organize", *words, code=2).output


def test_labels_and_follow_up_need_no_cards_and_the_outcome_is_no_measure(table):
    worth = by_hand(table, 0.75)
    labels = pd.DataFrame({"id": table["id"], "grade": np.where(worth > 0, "good", "poor")})
    followed = table.assign(time=np.exp(worth), event=np.arange(60) % 5 > 0)
    for atlas in (
        am.organize(table, labels=labels, **READ, **QUICK),
        am.organize(followed, time="time", event="event", **READ, **QUICK),
    ):
        assert atlas.summary["measures"] == 3
        assert atlas.scores["score"].corr(worth) > 0.8
