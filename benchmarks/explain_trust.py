"""Whether the verdicts can be trusted: on shuffled outcomes, across seeds, and on planted subgroups."""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import anchormap as am
from anchormap.arrays import correlations
from benchmarks.shared import COLUMNS, DATA, line, view_projections

PLANTED = {"cancer", "creatinine", "age", "albumin"}


def is_supported(result):
    return (result.anchors["verdict"] == "supported").to_numpy()


def shuffled(seed):
    cohort = pd.read_csv(DATA / "rotterdam-gbsg/cohort.csv").drop(columns="split").sample(800, random_state=seed)
    cohort[["time", "event"]] = cohort[["time", "event"]].sample(frac=1, random_state=seed).to_numpy()
    result = am.explain(cohort, id="id", time="time", event="event", seed=seed, jobs=1, quiet=True)
    return (
        result.fitted.use != "none",
        is_supported(result).any(),
        "supported" in set(result.tables["terms"]["verdict"]),
    )


def found_in_every_other_seed(results):
    """For each supported anchor of each run, its worst best match among the other runs."""
    worst = []
    for own in results:
        matches = [
            correlations(view_projections(own), view_projections(other)).max(axis=1)
            for other in results
            if other is not own
        ]
        worst += list(np.min(matches, axis=0)[is_supported(own)])
    return np.array(worst)


def planted_lead(rows, seed):
    """Whether some anchor is supported, and a planted feature leads every one that is."""
    cohort = am.datasets.simulate_cohort(rows, seed=100 + seed)
    result = am.explain(cohort, id="id", time="time", event="event", seed=seed, quiet=True)
    leaders = result.features.groupby("anchor", sort=False)["feature"].first()[is_supported(result)]
    return len(leaders) > 0 and set(leaders) <= PLANTED


def shuffles(runs=40):
    found = np.sum(Parallel(2)(delayed(shuffled)(seed) for seed in range(int(runs))), axis=0)
    line("Shuffled Rotterdam/GBSG: runs; with a model, a supported anchor, a term", runs, *found)


def repeats():
    support = [am.explain(DATA / "support/cohort.csv", seed=seed, **COLUMNS) for seed in range(5)]
    worst = found_in_every_other_seed(support)
    line("SUPPORT: clusters chosen", [len(result.anchors) for result in support])
    line("Supported anchors, and those matched at 0.9 in every other seed", len(worst), (worst >= 0.9).sum())


def planted():
    for rows in (500, 5_000):
        line(f"Planted, {rows:,} rows, of 10", sum(planted_lead(rows, seed) for seed in range(10)))


if __name__ == "__main__":
    for name, *more in [sys.argv[1:]] if sys.argv[1:] else (["shuffles"], ["repeats"], ["planted"]):
        globals()[name](*more)
