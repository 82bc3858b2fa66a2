"""The head on a frozen embedding against scikit-survival's ridge Cox, both tuned in the same folds of TCGA.

python -m benchmarks.head [--small] [--only accuracy|speed|calibration] [--seeds N]
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from anchormap.evaluation.judge import beats_chance, fold_concordance, within_folds
from anchormap.models.resampling import draw_folds
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import fit_ridge
from benchmarks.shared import DATA

CANCERS = ("BLCA", "BRCA", "GBM", "HNSC", "KIRC", "LGG", "LIHC", "LUAD", "LUSC", "SKCM", "STAD", "UCEC")
ALPHAS = (10, 100, 1_000, 10_000, 100_000)


def ours(x, outcome, rows, inner):
    return fit_ridge(x, outcome, rows, inner).log_risk(x)


def theirs(x, outcome, rows, inner):
    model = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())
    search = GridSearchCV(model, {"coxphsurvivalanalysis__alpha": ALPHAS}, cv=PredefinedSplit(inner))
    return search.fit(x[rows], Surv.from_arrays(outcome.event[rows], outcome.time[rows])).predict(x)


def held_out(fit, x, outcome, seed):
    """The concordance, the calibration slope and the seconds."""
    five = partial(draw_folds, 5, seed=seed)
    fold, risk, start = five(person=np.arange(len(x)), stratum=outcome.event), np.zeros(len(x)), time.perf_counter()
    for at in range(5):
        rows = np.flatnonzero(fold != at)
        inner = five(person=np.arange(len(rows)), stratum=outcome.event[rows])
        risk[fold == at] = fit(x, outcome, rows, inner)[fold == at]
    seconds, slope = time.perf_counter() - start, fit_cox(risk[:, None], within_folds(outcome, fold)).beta[0]
    return {"concordance": fold_concordance(risk, outcome, fold).value, "slope": slope, "seconds": seconds}


def speed(x, outcome):
    """One of the five outer folds, with its search for a penalty: the peer takes minutes over each."""
    rows, seconds = np.flatnonzero(np.arange(len(x)) % 5), []
    inner = draw_folds(5, seed=0, person=np.arange(len(rows)), stratum=outcome.event[rows])
    for fit in (ours, theirs):
        start = time.perf_counter()
        fit(x, outcome, rows, inner)
        seconds.append(time.perf_counter() - start)
    print(f"The head {seconds[0]:.2f} s, scikit-survival {seconds[1]:.1f} s: {seconds[1] / seconds[0]:.0f} times")


def planted(x, spread, seed):
    """A linear log risk of real slides. 400 patients teach the folds' heads, whose mean is judged on 3,000 others."""
    rng, fold = np.random.default_rng(seed), np.arange(400) % 5
    x = x[rng.permutation(len(x))[:3_400]]
    truth = x @ rng.normal(size=x.shape[1])
    life, end = rng.exponential(np.exp(-spread * truth / truth.std())), rng.exponential(0.7, len(x))
    outcome = Outcome.of(np.minimum(life, end), life < end)
    risks = np.array([ours(x, outcome, np.flatnonzero(fold != at), np.arange(320) // 4 % 5) for at in range(5)])
    own, new = outcome.take(np.arange(400)), outcome.take(np.arange(400, len(x)))
    value, low, _ = fold_concordance(risks[fold, np.arange(400)], own, fold).estimate(own, 0, 1)
    slope = fit_cox(risks.mean(axis=0)[400:, None], new).beta[0]
    return {"spread": spread, "slope": slope, "claimed": beats_chance(value, low, is_resampled=True)}


def calibration(x, runs):
    x = StandardScaler().fit_transform(x)
    found = pd.DataFrame(planted(x, spread, seed) for spread in (0, 0.4, 0.8) for seed in range(runs))
    print(found.groupby("spread").agg({"slope": ["min", "median", "max"], "claimed": "sum"}).round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", choices=("accuracy", "speed", "calibration"))
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    table, x = pd.read_csv(DATA / "tcga/patients.csv"), np.load(DATA / "tcga/slides.npy").astype(float)
    if given.only == "calibration":
        calibration(x, 2 if given.small else 20)
        return
    known = table["time"].notna() & table["event"].notna()
    cohorts = {name: known & (table["cancer"] == name) for name in CANCERS[: 1 if given.small else None]}
    x, lines = x[:, : 16 if given.small else None], []
    if given.only != "accuracy":
        rows = known & (table.index % (30 if given.small else 1) == 0)
        speed(x[rows], Outcome.of(table["time"][rows].to_numpy(float), table["event"][rows].to_numpy(bool)))
    if given.only == "speed":
        return
    for name, rows in cohorts.items():
        outcome = Outcome.of(table["time"][rows].to_numpy(float), table["event"][rows].to_numpy(bool))
        for seed in range(given.seeds):
            for fit in (ours, theirs):
                lines.append({"cohort": name, "fit": fit.__name__} | held_out(fit, x[rows], outcome, seed))
                print(lines[-1], flush=True)
    found = pd.DataFrame(lines).pivot_table(index="cohort", columns="fit")
    print(found.round(3), "Over the cancers:", found.mean().round(3), sep="\n")


if __name__ == "__main__":
    main()
