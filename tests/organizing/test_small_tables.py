import pytest

import anchormap as am
from tests.support import codes


@pytest.mark.parametrize(("rows", "cards"), [(20, 20), (51, 32)])
def test_on_request_a_small_table_gets_cards_of_single_rows(hospitals, rows, cards, tmp_path):
    table, dictionary, quality = hospitals
    deck = am.make_cards(table.head(rows), id="id", dictionary=dictionary, card_rows=1, quiet=True)
    assert len(deck.cards) == cards
    assert sorted(deck.card_members["id"]) == list(table["id"].head(rows))
    assert "small_cards" in codes(deck)
    shown = deck.tables["card_measures"]
    assert list(shown["value"].notna()) == list(shown["reporting"] > 0)
    assert "fewer than 11 rows" in am.save(deck, tmp_path, quiet=True).read_text(encoding="utf-8")
    deck = am.more_cards(deck, am.datasets.simulate_ratings(deck, quality), cards=8)
    later = deck.card_list[cards:]
    assert len({tuple(card.members) for card in later}) == 8
    assert {len(card.members) for card in later} == {2}
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, quality), map=False, quiet=True)
    assert "no_signal" not in codes(atlas)
    assert atlas.scores.set_index("id")["score"].corr(quality) > 0.8


@pytest.mark.parametrize(("rows", "peers"), [(12, None), (20, None), (51, None), (51, "size"), (95, "size")])
def test_no_card_of_any_round_shows_a_row_s_own_value(hospitals, rows, peers):
    table, dictionary, quality = hospitals
    deck = am.make_cards(table.head(rows), id="id", dictionary=dictionary, peers=peers, quiet=True)
    assert len(deck.cards) == rows // 3
    deck = am.more_cards(deck, am.datasets.simulate_ratings(deck, quality), cards=4)
    assert deck.cards["rows"].min() == 3
    assert deck.tables["card_measures"].dropna(subset="value")["reporting"].min() == 2


def test_cards_of_three_still_give_a_checked_score(hospitals):
    table, dictionary, quality = hospitals
    deck = am.make_cards(table.head(51), id="id", dictionary=dictionary, quiet=True)
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, quality), map=False, quiet=True)
    assert "no_signal" not in codes(atlas)
    assert atlas.scores.set_index("id")["score"].corr(quality) > 0.8
