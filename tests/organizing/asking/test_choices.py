"""The interview's answers as evidence: read, stored, checked and fitted. Every rater is simulated."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.settings import Reading
from tests.support import TASTE, chosen, codes, message, profile_worth, save_undrawn

OTHER = {"mortality": 0.2, "readmission": 5, "experience": 0.2, "waiting": 3}


@pytest.fixture(scope="module")
def answers(deck):
    return chosen(deck, profile_worth(deck, TASTE))


@pytest.fixture(scope="module")
def ranked(deck, answers):
    return am.organize(deck, answers, quiet=True)


def organized(deck, ratings, **more):
    return am.organize(deck, ratings, map=False, quiet=True, **more)


def test_choices_alone_give_the_whole_result(ranked, tmp_path):
    scores = ranked.scores.dropna(subset="score")
    assert ((scores["rank_low"] <= scores["rank"]) & (scores["rank"] <= scores["rank_high"])).all()
    assert scores[["map_1", "band_probability"]].notna().mean().min() > 0.8
    assert list(ranked.tables["group_weights"].nlargest(2, "weight")["group"]) == ["mortality", "experience"]
    assert f"{scores.set_index('id')['score']['H00007']:.2f}" in " ".join(ranked.why(row="H00007").findings)
    folder = save_undrawn(ranked, tmp_path).parent
    assert (folder / "audit.xlsx").exists()
    assert organized(am.load(folder), None).scores["score"].equals(ranked.scores["score"])


def test_profiles_are_within_the_field_and_follow_neither_order_nor_units(deck, hospitals):
    table, dictionary, _ = hospitals
    profiles = deck.tables["profiles"].drop(columns="profile")
    assert (profiles.min() > table[profiles.columns].min()).all()
    assert (profiles.max() < table[profiles.columns].max()).all()
    other = table[::-1].assign(waiting_1=table["waiting_1"] * 1000)
    again = am.make_cards(other, id="id", dictionary=dictionary, cards=8, quiet=True).tables["profiles"]
    assert again["waiting_1"].to_numpy() == pytest.approx(1000 * profiles["waiting_1"])


@pytest.mark.parametrize("seed", range(4))
def test_a_coin_is_left_out_and_alone_gives_no_finding(seed, deck, answers, ranked):
    coin = answers.assign(rater="B", choice=np.random.default_rng(seed).choice(["a", "b"], len(answers)))
    assert "follow no judgement" in message(organized(deck, coin), "no_signal")
    both = organized(deck, [answers, coin])
    number = both.tables["rater_choices"].set_index("rater")["rater_number"]["B"].iloc[0]
    assert message(both, "careless").startswith(f"Rater {number} gave 60")
    assert both.scores["score"].equals(ranked.scores["score"])


@pytest.mark.parametrize("size", [14, 60])
def test_answers_like_a_coins_leave_stated_weights_and_another_rater_alone(size, deck, answers, ranked):
    coin = answers.head(size).assign(rater="B", choice=np.random.default_rng(0).choice(["a", "b"], size))
    stated = organized(deck, coin, group_weights=TASTE)
    assert stated.scores["score"].equals(organized(deck, None, group_weights=TASTE).scores["score"])
    assert "left out" in message(stated, "careless")
    assert stated.deck.raters == ["B"]
    assert organized(deck, [answers, coin]).scores["score"].equals(ranked.scores["score"])


def test_a_tie_that_was_used_to_pass_does_not_condemn_a_rater(deck, answers):
    passing = organized(deck, answers.assign(choice=answers["choice"].mask(answers.index % 3 == 1, "same")))
    assert list(passing.tables["rater_checks"]["verdict"]) == ["consistent"]
    assert "no_signal" not in codes(passing)


def test_raters_who_disagree_widen_the_intervals(deck, answers, ranked):
    both = organized(deck, [answers, chosen(deck, profile_worth(deck, OTHER), "B")])
    assert both.tables["rater_weights"]["rater"].nunique() == 2
    widths = [(own.scores["rank_high"] - own.scores["rank_low"]).median() for own in (ranked, both)]
    assert widths[1] > 1.5 * widths[0]


def test_choices_move_the_weights_of_rated_cards(deck, ratings, atlas):
    both = organized(deck, [ratings.assign(rater="A"), chosen(deck, profile_worth(deck, OTHER), "B")])
    before, after = (own.tables["group_weights"].set_index("group")["weight"] for own in (atlas, both))
    assert after["readmission"] > before["readmission"] + 0.05
    assert both.deck.raters == ["A", "B"]


def test_an_earlier_save_adds_nothing_and_a_changed_answer_stands(deck, answers):
    later = answers.copy()
    later.loc[19, ["choice", "answered"]] = "same", "2026-02-01T00:00:00Z"
    for files in ([answers.head(20), later], [later, answers.head(20).assign(rater=" a ")]):
        kept = deck_ratings(deck, files, Reading()).chosen
        assert (len(kept), list(kept["choice"]).count("same"), kept["rater"].nunique()) == (60, 1, 1)


def test_stored_choices_are_withdrawn_only_on_request(deck, answers, ranked, tmp_path):
    save_undrawn(ranked, tmp_path)
    with pytest.raises(am.InputError, match="that this result lacks"):
        save_undrawn(organized(deck, answers.assign(rater="B")), tmp_path)
    with pytest.raises(am.InputError, match="they are also in"):
        organized(ranked.deck, answers, withdraw="A")
    assert organized(ranked.deck, answers.assign(rater="B"), withdraw="A").deck.raters == ["B"]
    assert len(am.more_cards(ranked.deck, None, cards=2).choices) == 60


def test_a_few_answers_give_no_finding(deck, answers):
    assert "no_signal" in codes(organized(deck, answers.head(4)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"choice": "left"}, "'a', 'b' or 'same'"),
        ({"a": "ZZZZ-P1"}, "another deck"),
        ({"rater": None}, "without a `rater`"),
        ({"choice": None}, "0 answers"),
    ],
)
def test_a_faulty_file_is_refused(change, cause, deck, answers):
    with pytest.raises(am.InputError, match=cause):
        organized(deck, answers.assign(**change))


def test_a_file_saved_again_by_a_spreadsheet_gives_the_same_choices(deck, answers, tmp_path):
    typed = answers.assign(choice=answers["choice"].str.upper()).rename(columns=str.title)
    typed.to_csv(tmp_path / "a.csv", sep=";", index=False, encoding="utf-16")
    pd.testing.assert_frame_equal(*(deck_ratings(deck, own, Reading()).chosen for own in (answers, tmp_path / "a.csv")))
