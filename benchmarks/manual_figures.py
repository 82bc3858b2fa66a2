"""The figures of the README and the manual."""

from pathlib import Path

import matplotlib.pyplot as plt

import anchormap as am
from anchormap.plot.style import RC
from benchmarks.organize_trust import with_chosen_cards
from benchmarks.shared import COLUMNS, DATA, hospitals

IMAGES = Path(__file__).parents[1] / "docs" / "images"

if __name__ == "__main__":
    plt.rcParams.update(RC)
    names = {"column": ["time"], "name": ["days"]}
    result = am.explain(DATA / "support/cohort.csv", dictionary=names, **COLUMNS)
    figure = plt.figure(figsize=(10, 3.3), layout="constrained")
    left, middle, right = (part.subplots() for part in figure.subfigures(1, 3))
    am.plot.feature_heatmap(result, "cluster 1", features=["cancer", "age", "dementia"], ax=left).set_title(
        "Who lies along it"
    )
    am.plot.survival_heatmap(result, "cluster 1", ax=middle).set_title("What the net predicts")
    am.plot.observed_curves(result, "cluster 1", ax=right).set_title("What happened")
    figure.savefig(IMAGES / "explain.png", dpi=130)

    deck, stars = hospitals()
    deck = with_chosen_cards(deck, stars, 0, 0)
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, stars), quiet=True)
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    am.plot.score_map(atlas, ax=left).set_title("Hospitals, scored by a simulated rater")
    am.plot.group_weights(atlas, ax=right).set_title("What counts")
    figure.savefig(IMAGES / "organize.png", dpi=130)
