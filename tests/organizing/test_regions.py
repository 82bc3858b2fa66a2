import re

import numpy as np
import pytest
from scipy.cluster.vq import kmeans, vq
from scipy.stats import spearmanr

from anchormap.organizing.regions import Aspect, axis_changes, describe_region, map_axes, region_profiles, standings

CLAUSE = r"(.+): (\S+?)(?: to (−?[\d.,]+))?[^\d]*? for (all|8 in 10)( that report it)?"


def check_description(text, values, measures):
    """Reads a description as its reader would, and counts the rows."""
    for clause in text.split("; "):
        label, low, high, who, has_gaps = re.fullmatch(CLAUSE, clause).groups()
        low, high = (float(end.replace("−", "-").replace(",", "")) for end in (low, high or low))
        own = values[:, [measure.label for measure in measures].index(label)]
        own = own[~np.isnan(own)] if has_gaps else own
        assert ((own >= low) & (own <= high)).mean() >= (1 if who == "all" else 0.8)


def test_a_regions_description_is_true_of_its_rows(atlas):
    prepared = atlas.deck.prepared
    assert atlas.regions["description"].is_unique
    for line in atlas.regions.itertuples():
        own = prepared.rows.values[atlas.scores["region"] == line.region]
        check_description(line.description, own, prepared.layout.measures)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_rounding_keeps_a_description_true_in_any_unit(atlas, unit):
    rng, measures = np.random.default_rng(0), atlas.deck.prepared.layout.measures[:2]
    for _ in range(20):
        values = unit * (rng.normal(size=(60, 2)) + rng.choice([0, -5, 1000]))
        inside = values[:, 0] > np.median(values[:, 0])
        text = describe_region(values, measures, inside)
        assert text.startswith(measures[0].label)
        check_description(text, values[inside], measures)


def test_a_region_drawn_by_lot_is_not_described(atlas):
    rng, measures = np.random.default_rng(0), atlas.deck.prepared.layout.measures
    texts = [describe_region(rng.normal(size=(50, len(measures))), measures, np.arange(50) < 10) for _ in range(20)]
    assert texts.count("No one measure sets it apart") >= 18


def test_an_axis_is_named_for_what_changes_along_it():
    rng = np.random.default_rng(0)
    places, noise = rng.normal(size=(2, 300, 2))
    means = np.column_stack([-places[:, 1] + noise[:, 0], noise[:, 1], np.exp(places[:, 1])])
    means[:50, 0] = np.nan
    ways = [Aspect(name, np.array([at]), name != "beds") for at, name in enumerate(["safety", "noise", "beds"])]
    lines = map_axes(means, ways, places[:, 0], places)
    assert lines["map_1"][1] == pytest.approx(spearmanr(means[50:, 0], places[50:, 0])[0])
    inverse = np.linalg.inv(spearmanr(np.column_stack([means[:, 0], places[:, ::-1]])[50:])[0])
    assert lines["map_2"][1] == pytest.approx(-inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]))
    assert axis_changes(lines, "map_1", 4) == ["higher score"]
    assert axis_changes(lines, "map_2", 4) == ["higher beds", "worse safety"]


def test_the_papers_regions_are_the_k_means_of_the_core_rows_in_order_of_score(paper):
    scores = paper.scores.dropna(subset="score")
    core, points = scores["core"].to_numpy(bool), scores[["map_1", "map_2"]].to_numpy()
    plane = (points - points[core].mean(axis=0)) / points[core].std(axis=0)
    region = scores["region"].str.removeprefix("region ").astype(int).to_numpy() - 1
    centers = np.array([plane[core & (region == number)].mean(axis=0) for number in range(5)])
    nearest, distances = vq(plane, centers)
    assert (nearest == region).mean() > 0.99
    rival = vq(plane[core], kmeans(plane[core], 5, iter=50, seed=0)[0])[1]
    assert (distances[core] ** 2).sum() < 1.02 * (rival**2).sum()
    assert scores["score"][core].groupby(region[core]).mean().is_monotonic_increasing


def test_the_regions_table_sums_up_their_rows(atlas):
    assert len(atlas.tables["regions"]) == 5
    for line in atlas.tables["regions"].itertuples():
        own = atlas.scores.loc[atlas.scores["region"] == line.region, ["score", "map_1", "map_2"]]
        assert [line.rows, line.mean_score, line.map_1, line.map_2] == pytest.approx([len(own), *own.mean()])


def test_a_region_is_set_against_the_tables_median():
    means = np.column_stack([np.arange(20.0), np.arange(20) % 2])
    ways, region = [Aspect(name, np.array([0]), True) for name in ("safety", "cost")], np.repeat(["a", "b"], [12, 8])
    profiles = region_profiles(means, ways, means[:, 0], region)
    assert standings(profiles, "a") == "Of those with data, 17% are better than the median in safety."
    assert standings(profiles.drop(columns="above_median"), "a") == ""
