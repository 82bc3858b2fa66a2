"""The paper's method on the hospitals, against the official stars, with the simulated rater."""

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import anchormap as am
from anchormap.organizing.mapping import neighbours
from anchormap.organizing.paper.trees import tree_fill
from anchormap.organizing.scoring.measures import are_directed
from anchormap.organizing.scoring.table import fit_fill, trust_in
from anchormap.tables.filling import fit_gaussian
from benchmarks.shared import hospitals, line, spearman


def plain_means(deck):
    study = deck.prepared
    z, weights = pd.DataFrame(study.z, study.rows.ids), [measure.weight for measure in study.layout.measures]
    return z.mean(axis=1), (z * weights).sum(axis=1) / (z.notna() * weights).sum(axis=1)


def stars_from_neighbours(atlas, stars, which):
    """R squared for the core rows' stars from their ten neighbours, on the first two axes of a map."""
    core = atlas.tables["core"].set_index("id").join(stars).dropna(subset="stars")
    truth = core["stars"].to_numpy()
    return r2_score(truth, truth[neighbours(core[[f"{which}_1", f"{which}_2"]].to_numpy())].mean(axis=1))


def fill_errors(deck, rows):
    """Root mean squared error on a hidden tenth of the known cells, in z units, among these rows."""
    z = deck.prepared.z
    hidden = ~np.isnan(z) & (np.random.default_rng(0).random(z.shape) < 0.1)
    seen = np.where(hidden, np.nan, z)
    model = fit_gaussian(seen)
    fill = fit_fill(seen, None, model, are_directed(deck.prepared.layout.measures))
    fills = {
        "column mean": 0 * z,
        "tree": tree_fill(seen, deck.prepared.measure_tree)[0],
        "conditional normal": model.fill(seen),
        "default": fill.used(np.nan_to_num(seen), trust_in(seen, None, model)),
    }
    return {name: float(np.sqrt(np.mean((filled - z)[rows][hidden[rows]] ** 2))) for name, filled in fills.items()}


if __name__ == "__main__":
    deck, stars = hospitals()
    ratings = am.datasets.simulate_ratings(deck, stars)
    for name, scores in zip(("plain mean", "weighted mean"), plain_means(deck), strict=True):
        line(f"Spearman with stars, {name}", spearman(scores, stars))
    for method in ("paper", "auto"):
        atlas, again = (am.organize(deck, ratings, method=method, seed=seed, quiet=True) for seed in (0, 1))
        scores = atlas.scores.set_index("id")["score"]
        line(f"Spearman with stars, --method {method}", spearman(scores, stars))
        line("  with another seed's scores", spearman(scores, again.scores.set_index("id")["score"]))
        maps = ("map", "autoencoder") if method == "paper" else ("map",)
        line(
            f"  stars from 10 neighbours: {', '.join(maps)}",
            *(stars_from_neighbours(atlas, stars, each) for each in maps),
        )
        line("  second axis not explained by the score", atlas.summary["diagnostics"]["second_axis_beyond_score"])
    everyone = fill_errors(deck, slice(None))
    for name, error in fill_errors(deck, deck.prepared.core).items():
        line(f"Error on hidden cells of core rows, and of all rows: {name}", error, everyone[name])
