import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.settings import Reading
from anchormap.workflows.organizing.expert import deck_ratings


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
    assert evidence.others == ("score_safety", "score_kindness")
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
