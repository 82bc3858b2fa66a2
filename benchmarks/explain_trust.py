"""Whether the verdicts can be trusted: on shuffled outcomes, across seeds, and on planted subgroups."""

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.arrays import correlations
from benchmarks.shared import COLUMNS, DATA, line, view_projections

PLANTED = {"cancer", "creatinine", "age", "albumin"}


def is_supported(result):
    return (result.anchors["verdict"] == "supported").to_numpy()


def shuffled(seed):
    cohort = pd.read_csv(DATA / "rotterdam-gbsg/cohort.csv")
    cohort[["time", "event"]] = cohort[["time", "event"]].sample(frac=1, random_state=seed).to_numpy()
    result = am.explain(cohort, seed=seed, **COLUMNS)
    return any(notice.code == "no_signal" for notice in result.warnings), is_supported(result).any()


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


def planted_lead(rows, seed, **options):
    """Whether some anchor is supported, and a planted feature leads every one that is."""
    cohort = am.datasets.simulate_cohort(rows, seed=100 + seed)
    result = am.explain(cohort, id="id", time="time", event="event", seed=seed, quiet=True, **options)
    leaders = result.features.groupby("anchor", sort=False)["feature"].first()[is_supported(result)]
    return len(leaders) > 0 and set(leaders) <= PLANTED


if __name__ == "__main__":
    support = [am.explain(DATA / "support/cohort.csv", seed=seed, **COLUMNS) for seed in range(5)]
    worst = found_in_every_other_seed(support)
    line("SUPPORT: clusters chosen", [len(result.anchors) for result in support])
    line(
        "  supported anchors, and those matched at 0.9 in every other seed",
        len(worst),
        (worst >= 0.9).sum(),
        worst.round(2),
    )
    line("Planted, 500 rows with 5 folds, of 10", sum(planted_lead(500, seed, folds=5) for seed in range(10)))
    line("Planted, 5,000 rows, of 10", sum(planted_lead(5_000, seed) for seed in range(10)))
    line(
        "Shuffled Rotterdam/GBSG, of 40: warned, and with a supported anchor",
        *np.sum([shuffled(seed) for seed in range(40)], axis=0),
    )
