"""Whether concepts that are coin flips get a signal, and real ones keep theirs."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import anchormap as am
from benchmarks.shared import DATA, line

COHORTS = {
    "rotterdam-gbsg/cohort.csv": {"time": "time", "event": "event", "split": "split"},
    "designs/trial.csv": {"time": "days", "event": "death"},
    "support/cohort.csv": {"time": "time", "event": "event", "split": "split"},
}
RUNS = dict(zip(COHORTS, (8, 9, 3), strict=True))
# A run of five is judged no more strictly than a concept tried alone.
COINS = 5


def verdicts(path, way, seed):
    cohort, rng = pd.read_csv(DATA / path), np.random.default_rng([seed, len(way)])
    coins = {f"coin{at}": rng.random(len(cohort)) < rng.uniform(0.1, 0.5) for at in range(COINS)}
    concepts = {
        "conditions": {name: f"{name} == 1" for name in coins},
        "ids": {name: list(cohort["id"][coin]) for name, coin in coins.items()},
        "outside examples": {name: cohort[coin].sample(60, random_state=rng) for name, coin in coins.items()},
    }[way]
    table = cohort.assign(**{name: coin.astype(int) for name, coin in coins.items() if way == "conditions"})
    options = {"id": "id", "search": "quick", "clusters": "none", "jobs": 1, "quiet": True} | COHORTS[path]
    return list(am.explain(table, concept=concepts, seed=seed, **options).anchors["verdict"])


def real(path, concept):
    anchors = am.explain(DATA / path, id="id", concept=concept, quiet=True, **COHORTS[path]).anchors
    for anchor in anchors[anchors["kind"] == "concept"].itertuples():
        line(anchor.anchor, anchor.verdict, anchor.doubt, anchor.own_hazard_ratio, f"p = {anchor.own_p:.2g}")


if __name__ == "__main__":
    share = float(sys.argv[1]) if sys.argv[1:] else 1
    runs = [(path, seed) for path, number in RUNS.items() for seed in range(round(number * share))]
    for way in ("conditions", "ids", "outside examples"):
        found = Parallel(2)(delayed(verdicts)(path, way, seed) for path, seed in runs)
        counts = Counter(verdict for run in found for verdict in run)
        line(
            f"As {way}: tried, with a signal, supported",
            counts.total(),
            counts.total() - counts["no_signal"],
            counts["supported"],
        )
    real("support/cohort.csv", "metastatic: cancer == metastatic")
    real("designs/trial.csv", ["Lev+5FU: arm == 'Lev+5FU'", "Lev: arm == Lev"])
