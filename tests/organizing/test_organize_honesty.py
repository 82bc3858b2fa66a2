"""Classes, fills, rater tables and warnings say what the scores say."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from tests.support import message

CLASSES = ["poor", "fair", "good", "excellent"]


@pytest.fixture(scope="module")
def classed(deck, ratings):
    """One rater's classes, on a deck whose earlier round had two raters."""
    two = [ratings.assign(rater="A"), ratings.assign(rating=11 - ratings["rating"], rater="B").head(8)]
    later = am.more_cards(deck, two, cards=1)
    assert "raters" in later.tables
    classes = pd.qcut(ratings["rating"].rank(method="first"), 4, CLASSES).astype(str)
    return am.organize(later, ratings.assign(rating=classes), withdraw=["A", "B"], map=False, quiet=True)


def test_class_chances_equal_those_of_a_plain_simulation(classed, rng):
    scorer, chances = classed.fitted, classed.scores[[f"p_{name}" for name in CLASSES]].to_numpy()
    rows = scorer.assess(classed.deck.prepared.z)
    drawn = np.tile(scorer.judgement.draws(rows.filled, rows.least), 8)
    spread = np.sqrt(rows.gap_variance + scorer.judgement.misfit**2)
    drawn += rng.normal(rows.score - drawn.mean(axis=1), spread, drawn.T.shape).T
    places = rng.normal(drawn, scorer.judgement.noise).round().clip(1, 4)
    assert chances == pytest.approx((places[:, :, None] == np.arange(1, 5)).mean(axis=1), abs=0.05)
    assert classed.scores.query("`class` == 'excellent'")["rank"].max() < len(chances) / 2


def test_the_rater_tables_are_those_of_the_ratings_that_stand(classed):
    assert not {"raters", "disputed_cards"} & set(classed.tables)
    assert list(classed.tables["ratings"]["rater"].unique()) == ["rater"]


def test_a_small_table_is_named_as_the_cause_and_its_fills_stay_in_range(rng):
    worth = rng.normal(size=51)
    shares = pd.DataFrame(1 / (1 + np.exp(-4 * (worth[:, None] + rng.normal(0, 0.2, (51, 12)))))).add_prefix("share_")
    shares["share_0"] = shares["share_0"].where(abs(worth) < 0.15)
    deck = am.make_cards(shares.rename_axis("id").reset_index(), id="id", cards=4, quiet=True)
    atlas = am.organize(deck, dict(zip(deck.cards["card"], [3, 8, 5, 6], strict=True)), map=False, quiet=True)
    assert "51 rows fill only 4 separate cards" in message(atlas, "no_signal")
    assert "mean nothing" not in message(atlas, "no_signal")
    fills = atlas.tables["fills"]["share_0"].dropna().astype(float)
    assert len(fills) == shares["share_0"].isna().sum()
    assert fills.between(shares["share_0"].min(), shares["share_0"].max()).all()
