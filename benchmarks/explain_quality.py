"""Test concordance of the paper's search, and how well its anchors repeat on other seeds."""

from itertools import combinations

import numpy as np

import anchormap as am
from benchmarks.shared import COLUMNS, DATA, line, matched_correlation


def five_seeds(cohort, **options):
    return [
        am.explain(DATA / cohort / "cohort.csv", net="deepsurv", seed=seed, **COLUMNS, **options) for seed in range(5)
    ]


def concordance(results):
    return float(np.median([result.summary["net_concordance"]["test"] for result in results]))


def agreement(results):
    return float(np.mean([matched_correlation(*pair) for pair in combinations(results, 2)]))


if __name__ == "__main__":
    support = five_seeds("support", clusters=5)
    line("SUPPORT, median test C", concordance(support))
    line("Rotterdam/GBSG, median test C", concordance(five_seeds("rotterdam-gbsg")))
    line("SUPPORT, 5 clusters: correlation between seeds", agreement(support))
    line("The same with one net", agreement(five_seeds("support", clusters=5, ensemble=1)))
