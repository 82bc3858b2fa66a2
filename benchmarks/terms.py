"""How often planted terms are found with the right sign, and how often absent ones are."""

import sys

import numpy as np
from joblib import Parallel, delayed

from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.formula.plan import read_plan
from anchormap.explaining.formula.selection import regress
from anchormap.explaining.formula.terms import term_tables
from anchormap.explaining.formula.treatment import treatment_table
from anchormap.explaining.settings import ExplainSettings
from anchormap.runtime import Runtime
from benchmarks.shared import line
from benchmarks.simulated import simulate_terms

PLANTED = {
    "bend": ("curve", {"x2"}, 1),
    "interaction": ("interaction", {"x0", "x3"}, -1),
    "fading": ("time", {"x5"}, -1),
}


def found(truth, is_awkward, seed):
    """Only the stages that bear on terms are run."""
    table, runtime = simulate_terms(3_000, truth, is_awkward=is_awkward, seed=seed), Runtime(1, quiet=True)
    settings = ExplainSettings(table, time="time", event="event", treatment="arm")
    cohort = read_cohort(settings, runtime)
    planned, outcome = read_plan(cohort, settings), cohort.outcome
    final = regress(cohort.features.columns, outcome, cohort.order, planned.plan, 0)
    ladder = Ladder(final, {}, None, cohort.order, folds=5, learner=None)
    terms = term_tables(ladder, outcome, "", is_withheld=False)[0].query("verdict == 'supported'")
    arms = treatment_table(planned.arms, ladder, outcome, planned.plan, 10)[0]
    subgroups = arms.query("subgroup != 'all' and verdict == 'supported'")
    if truth == "modifier":
        ratios = subgroups.query("feature == 'x4'")["hazard_ratio"]
        return [len(ratios) > 0 and ratios.iloc[0] < ratios.iloc[-1]]
    if truth in PLANTED:
        named = [(each.kind, {each.feature, each.other} - {None}, each.sign) for each in terms.itertuples()]
        return [PLANTED[truth] in named]
    return [len(terms if truth == "linear" else terms.query("kind == 'interaction'")) > 0, len(subgroups) > 0]


if __name__ == "__main__":
    scale = float(sys.argv[1]) if sys.argv[1:] else 1
    for truth, runs in (*((name, 20) for name in (*PLANTED, "modifier")), ("linear", 100), ("additive", 100)):
        for is_awkward in (False, True):
            seeds = range(1_000, 1_000 + int(runs * scale))
            counts = np.sum(Parallel(2)(delayed(found)(truth, is_awkward, seed) for seed in seeds), axis=0)
            line(truth, "correlated and skewed" if is_awkward else "independent", len(seeds), *counts)
