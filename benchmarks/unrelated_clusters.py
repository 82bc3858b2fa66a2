"""How often an anchor is supported when real clusters have unrelated outcomes, by the stage of anchors alone.

python -m benchmarks.unrelated_clusters [--runs N] [--effort quick|full] [--widths N ...]
"""

import argparse
from itertools import product
from types import SimpleNamespace

import numpy as np

from anchormap.effort import EFFORTS
from anchormap.explaining.anchors.clustering import find_clusters
from anchormap.explaining.anchors.directions import make_anchor_sets
from anchormap.explaining.anchors.outcomes import Trends
from anchormap.explaining.settings import ClusterSettings
from anchormap.models.resampling import Fit, Part
from anchormap.runtime import Runtime
from anchormap.survival.estimates import LEVEL, holm
from anchormap.survival.outcome import Outcome
from benchmarks.shared import line

ROWS = 300


def has_signal(width, is_frozen, seed, runtime):
    """Whether any anchor passes the test of trend. The later checks, and a run's warnings, only take support away."""
    rng, rows, folds = np.random.default_rng(seed), np.arange(ROWS), runtime.effort.folds if is_frozen else 1
    kinds = rng.integers(2, 7)
    centers = 8 / np.sqrt(2 * width) * rng.normal(size=(kinds, width))
    outputs = SimpleNamespace(embedding=centers[rng.integers(kinds, size=ROWS)] + rng.normal(size=(ROWS, width)))
    death, end, outputs.second = rng.exponential(size=ROWS), rng.uniform(0, 2.5, ROWS), None
    outcome, fits = Outcome.of(np.minimum(death, end), death <= end), []
    for at in range(folds):
        rest = rows[rows % folds != at]
        part = Part(rest, rows[:0], rest if is_frozen else rows, rows[at::folds], at, folds)
        fits.append(Fit(part, SimpleNamespace(search=None), outputs))
    clusters = find_clusters(fits, outcome, ClusterSettings(seed=seed), runtime)
    sets = make_anchor_sets(fits, clusters.labels, [], seed=seed)
    projections = np.array([own.project(outputs.embedding) for own in sets])[rows % folds, rows]
    trends = Trends(outcome, clusters.inflation(folds))
    p_values = np.array([trends.of(each)["trend_p"] for each in projections.T])
    return holm((p_values * clusters.trials).clip(max=1)).min() <= LEVEL


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effort", choices=EFFORTS, default="full")
    parser.add_argument("--widths", type=int, nargs="+", default=[8, 32, 192])
    given = parser.parse_args()
    runtime = Runtime(1, quiet=True, effort=EFFORTS[given.effort])
    line("Width", "Model", "Runs", "Any signal")
    for width, is_frozen in product(given.widths, (False, True)):
        found = sum(has_signal(width, is_frozen, seed, runtime) for seed in range(given.runs))
        line(width, "frozen, with a head" if is_frozen else "brought, no split", given.runs, int(found))
