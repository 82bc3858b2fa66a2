import numpy as np
import pytest
from scipy.cluster.vq import kmeans, vq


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
    assert len(atlas.tables["regions"]) == 6
    for line in atlas.tables["regions"].itertuples():
        own = atlas.scores.loc[atlas.scores["region"] == line.region, ["score", "map_1", "map_2"]]
        assert [line.rows, line.mean_score, line.map_1, line.map_2] == pytest.approx([len(own), *own.mean()])
