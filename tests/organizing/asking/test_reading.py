import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.settings import Reading


def read(deck, ratings):
    return deck_ratings(deck, ratings, Reading())


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda r: r.replace(r["card"][0], "99"), "unknown cards: '99'"),
        (lambda r: r.assign(card="ZZZZ" + r["card"].str[4:]), "another deck"),
        (lambda r: r.assign(rating=["good", *r["rating"][1:]]), "numbers, and also 'good'"),
        (lambda r: r.assign(rating=5), "are equal"),
        (lambda r: r.assign(rating=np.nan), "0 ratings"),
        (lambda r: r.assign(rating=[77, *r["rating"][1:]]), "'77' is not"),
        (lambda r: r.rename(columns={"card": "name"}), "no column 'card'"),
        (lambda r: pd.concat([r, r.head(1).assign(rating=0.5)]), "a second time"),
    ],
)
def test_bad_ratings_are_refused_by_cause(deck, ratings, change, said):
    with pytest.raises(am.InputError, match=said):
        read(deck, change(ratings))


def test_blank_cards_are_skipped_and_counted(deck, ratings):
    evidence = read(deck, ratings.assign(rating=ratings["rating"].where(ratings.index >= 3)))
    assert len(evidence.cards) == 29
    assert "Skipped 3 cards" in evidence.notices[0].message


def test_a_mapping_the_cards_table_and_two_rounds_of_files_give_the_same(deck, ratings):
    forms = [dict(ratings.to_numpy()), deck.cards.merge(ratings), [ratings.head(20), ratings.tail(20)]]
    for form in forms:
        assert read(deck, form).values.tolist() == ratings[["rating"]].to_numpy().tolist()


def test_classes_are_ordered_by_their_words_or_else_by_their_cards(deck, ratings):
    for low, high in (("poor", "Good"), ("red", "green")):
        assert read(deck, ratings.assign(rating=np.where(ratings["rating"] > 5, high, low))).classes == (low, high)


def test_descriptors_without_a_rating_are_averaged(deck, ratings):
    evidence = read(deck, ratings.rename(columns={"rating": "safety"}).assign(kindness=np.arange(32) % 10))
    assert evidence.descriptors == ("score_safety", "score_kindness")
    assert evidence.values[:, 0] == pytest.approx(evidence.values[:, 1:].mean(axis=1))


def test_raters_are_levelled_and_their_disputes_named(deck, ratings):
    first = ratings.assign(rating=ratings["rating"].clip(2, 8), rater="A")
    kind = first.assign(rating=first["rating"] + 2, rater="B").head(16)
    assert read(deck, [first, kind]).values[:, 0] == pytest.approx(first["rating"] + 1)
    kind.loc[3, "rating"] = 10 if first["rating"][3] < 5 else 1
    evidence = read(deck, [first.drop(columns="rater"), kind.drop(columns="rater")])
    assert list(evidence.tables["disputed_cards"]["card"]) == [first["card"][3]]
    expected = first["rating"].corr(kind["rating"], method="spearman")
    assert evidence.tables["raters"][["cards", "spearman"]].iloc[0].tolist() == pytest.approx([16, expected])


@pytest.mark.parametrize("names", [(None, None), ("A", "a"), (None, "A")])
def test_a_revised_rating_is_not_a_second_rater(deck, ratings, names):
    revised = ratings.assign(rating=ratings["rating"].mask(ratings.index < 2, 5.5))
    evidence = read(deck, [each.assign(rater=name) for each, name in zip((ratings, revised), names, strict=True)])
    assert (evidence.about["raters"], list(evidence.tables)) == (1, ["ratings"])
    assert list(evidence.values[:, 0]) == list(revised["rating"])
    assert "Took 2 ratings" in evidence.notices[0].message


def test_a_later_round_s_frame_revises_and_a_short_one_corrects(deck, ratings, hospitals):
    later = am.more_cards(deck, ratings, cards=2)
    added = pd.DataFrame({"card": later.cards["card"][32:], "rating": 5})
    revised = pd.concat([ratings.assign(rating=ratings["rating"].mask(ratings.index < 6, 5.5)), added])
    for frames in ([ratings, revised], revised):
        assert list(read(later, frames).values[:, 0]) == list(revised["rating"])
    assert list(read(deck, [ratings, revised.head(2)]).values[:3, 0]) == [5.5, 5.5, ratings["rating"][2]]
    others = [am.datasets.simulate_ratings(deck, hospitals[2], noise=0.5, seed=seed) for seed in range(3)]
    assert read(deck, others).about["raters"] == 3
