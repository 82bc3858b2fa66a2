"""How well a row's neighbours on the map predict its score and its groups' means, over tables and seeds."""

import sys

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import anchormap as am
from anchormap.organizing.asking.cards import group_scores
from benchmarks.shared import DATA, hospitals, line

CMS = dict.fromkeys(["mortality", "safety", "readmission", "patient_experience"], 22) | dict.fromkeys(
    ["effectiveness", "timeliness", "imaging"], 4
)


def smoothness(atlas, axes=("map_1", "map_2", "map_3")):
    """R squared among well-reported rows, of the score and of the groups' reported means by weight: from ten
    neighbours, and then from 200 or a tenth of the rows."""
    prepared = atlas.deck.prepared
    rows = prepared.is_well_reported & atlas.scores["score"].notna().to_numpy()
    groups = pd.DataFrame(group_scores(prepared.z[rows], prepared.layout.measures))
    weights = atlas.tables["group_weights"].set_index("group")["weight"][groups.columns]
    values, points = np.column_stack([atlas.scores["score"][rows], groups]), atlas.scores.loc[rows, list(axes)]
    near, figures = KDTree(points).query(points, 1 + min(200, len(points) // 10))[1][:, 1:], []
    for own in (near[:, :10], near):
        errors = values - np.ma.masked_invalid(values[own]).mean(axis=1).filled(0)
        each = 1 - np.nanmean(errors**2, axis=0) / np.nanvar(values, axis=0)
        figures += [each[0], np.average(each[1:], weights=weights)]
    return np.array(figures)


def cases():
    deck, stars = hospitals()
    yield "Hospitals of 2016-10, CMS's weights", deck, {"group_weights": CMS}
    yield "The same, 32 cards", deck, {"ratings": am.datasets.simulate_ratings(deck, stars)}
    folder = DATA / "hospitals/2013"
    deck = am.make_cards(folder / "hospitals.csv", id="provider_id", dictionary=folder / "dictionary.csv", quiet=True)
    groups = [measure.group for measure in deck.prepared.layout.measures]
    yield "Hospitals of 2013, CMS's weights", deck, {"group_weights": dict.fromkeys(groups, 0) | CMS}
    yield "The same, nine equal groups", deck, {"group_weights": dict.fromkeys(groups, 1)}
    dictionary = pd.DataFrame(
        {"column": ["le", "eys", "mys", "gnipc"], "group": ["health", "education", "education", "income"]}
    ).assign(higher_is_better=1, transform=["", "", "", "log"])
    deck = am.make_cards(DATA / "indices/hdi/hdi_2022.csv", id="iso3", dictionary=dictionary, quiet=True)
    yield "Countries of 2022, three equal groups", deck, {"group_weights": dict.fromkeys(dictionary["group"], 1)}


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 5)
    line("Median (worst)", "Score", "Groups", "Score, 200", "Groups, 200", "Score, two axes", "Groups, two axes")
    for name, deck, evidence in cases():
        atlases = (am.organize(deck, seed=seed, quiet=True, **evidence) for seed in seeds)
        runs = np.array([np.r_[smoothness(each), smoothness(each, ("map_1", "map_2"))[:2]] for each in atlases])
        line(name, *(f"{np.median(own):.2f} ({own.min():.2f})" for own in runs.T))
