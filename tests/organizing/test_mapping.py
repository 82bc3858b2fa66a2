"""The map of a score that has no nets of its own."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import anchormap as am
from benchmarks.organize_map import smoothness

AXES = ["map_1", "map_2", "map_3"]


def planted(rows, seed):
    """Three groups of four measures that follow them loosely, and a fourth that will get no weight."""
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.normal(size=(rows, 4)), 4, axis=1) + rng.normal(size=(rows, 16))
    table = pd.DataFrame(values, columns=[f"{group}_{at}" for group in "abcd" for at in range(4)])
    return table.assign(id=[f"row {at}" for at in range(rows)])


@pytest.fixture(scope="module")
def table():
    table = planted(400, seed=0)
    table.iloc[:40, 1:16:2] = np.nan
    return table


@pytest.fixture(scope="module")
def weighted(table):
    names = table.columns[:-1]
    dictionary = pd.DataFrame({"column": names, "group": names.str[0], "higher_is_better": 1})
    deck = am.make_cards(table, id="id", dictionary=dictionary, quiet=True)
    return am.organize(deck, group_weights={"a": 1, "b": 1, "c": 1, "d": 0}, quiet=True)


def test_three_axes_hold_the_score_and_three_groups(weighted):
    score, groups, *_ = smoothness(weighted)
    assert score > 0.9
    assert groups > 0.8


def test_new_rows_lie_along_the_first_axis_by_their_scores(weighted):
    placed = weighted.apply(planted(100, seed=1))
    assert placed["score"].corr(placed["map_1"]) > 0.9
    assert np.abs(placed[AXES[1:]].corrwith(placed["score"])).max() < 0.3


def test_a_group_without_weight_moves_no_row(weighted):
    rows = planted(20, seed=2)
    other = rows.assign(**{f"d_{at}": -rows[f"d_{at}"] for at in range(4)})
    assert weighted.apply(other)[AXES].to_numpy() == pytest.approx(weighted.apply(rows)[AXES].to_numpy(), abs=1e-9)


def test_look_alikes_are_the_well_reported_rows_nearest_in_the_nets_features(weighted, table):
    inputs = weighted.deck.prepared.z[40:] * weighted.fitted.counts
    features = weighted.map.meta_features.read(inputs, "cpu")[0][:, :10]
    expected = table["id"].to_numpy()[40:][cdist(features, features).argsort(axis=1)[:, 1:6]]
    found = weighted.tables["nearest"].set_index("id")
    assert (found.iloc[40:].to_numpy() == expected).all()
    assert not found.isin(table["id"][:40].tolist()).any(axis=None)


@pytest.mark.parametrize("levels", [2, 3])
def test_a_table_of_few_distinct_rows_is_drawn_in_order_of_score(levels):
    table = pd.DataFrame(np.random.default_rng(0).integers(levels, size=(60, 2)), columns=["a", "b"])
    dictionary = pd.DataFrame({"column": ["a", "b"], "group": ["a", "b"], "higher_is_better": 1})
    deck = am.make_cards(table.assign(id=range(60)), id="id", dictionary=dictionary, quiet=True)
    scores = am.organize(deck, group_weights={"a": 2, "b": 1}, quiet=True).scores
    assert scores["score"].corr(scores["map_1"]) > 0.99
    assert len(scores[AXES].round(6).drop_duplicates()) == levels**2
