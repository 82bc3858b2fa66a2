"""The delivered model's concordance on unseen rows of real cohorts, beside four rivals' that learned from the same
rows. With `untuned`, on cohorts by which nothing in the recipe was chosen."""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lifelines.datasets import load_rossi
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer
from sksurv import datasets
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import anchormap as am
from benchmarks.delivered import of_r
from benchmarks.shared import DATA, line

MOST_ROWS, SEEDS = 2_000, 3
FILES = {
    "cohorts/flchain.csv": ("time", "event", ["pid", "fac_chapter"]),
    "cohorts/rhc.csv": ("time", "event", ["pid"]),
    "cohorts/vlbw.csv": ("time", "event", ["pid", "fac_cld"]),
    "designs/trial.csv": ("days", "death", ["id"]),
    "designs/competing.csv": ("months", "cause", ["id"]),
    "designs/two-eyes.csv": ("months", "blind", ["id"]),
}


def cohorts():
    for path, (time, event, others) in FILES.items():
        table = pd.read_csv(DATA / path)
        yield path, table.drop(columns=[time, event, *others]).assign(time=table[time], event=table[event] > 0)
    for load in (
        datasets.load_whas500,
        datasets.load_aids,
        datasets.load_veterans_lung_cancer,
        datasets.load_breast_cancer,
    ):
        x, y = load()
        yield load.__name__[5:], x.assign(time=y[y.dtype.names[1]], event=y[y.dtype.names[0]])


# Each one's package, time, event and features at baseline.
UNTUNED = {
    "lung": ("survival", "time", "status == 2", "age sex ph.ecog ph.karno pat.karno meal.cal wt.loss"),
    "nafld1": ("survival", "futime", "status == 1", "age male weight height bmi"),
    "myeloid": ("survival", "futime", "death == 1", "trt sex"),
    "transplant": ("survival", "futime", "event != 'censored'", "age sex abo year"),
    "Melanoma": ("riskRegression", "time", "status == 1", "invasion ici epicel ulcer thick sex age"),
    "TRACE": ("timereg", "time", "status != 0", "wmi chf age sex diabetes vf"),
    "Aids2": ("MASS", "death - diag", "status == 'D'", "state sex diag T.categ age"),
    "rossi": (None, "week", "arrest == 1", "fin age race wexp mar paro prio"),
}


def untuned():
    for name, (package, time, event, features) in UNTUNED.items():
        table = of_r(name, package) if package else load_rossi()
        yield name, table[features.split()].assign(time=table.eval(time), event=table.eval(event))


def rivals(table, taught):
    x = pd.get_dummies(table.drop(columns=["time", "event"]), drop_first=True).astype(float)
    x = pd.concat([x.fillna(x[taught].median()), x.loc[:, x.isna().any()].isna().add_suffix("?") * 1.0], axis=1)
    x, y = ((x - x[taught].mean()) / x[taught].std().replace(0, 1)), Surv.from_arrays(table["event"], table["time"])
    many = x.loc[:, x.nunique() > 6]
    bend = make_pipeline(QuantileTransformer(n_quantiles=50), SplineTransformer(4, 2))
    x, splined = x.to_numpy(), np.hstack([x, bend.fit(many[taught]).transform(many) if many.size else many])
    models = (
        (CoxPHSurvivalAnalysis(alpha=1 + x.shape[1] ** 2 / table["event"][taught].sum()), x),
        (CoxPHSurvivalAnalysis(alpha=10), splined),
        (RandomSurvivalForest(100, min_samples_leaf=15, low_memory=True, random_state=0), x),
        (
            GradientBoostingSurvivalAnalysis(
                learning_rate=0.05, n_estimators=150, max_depth=2, subsample=0.5, random_state=0
            ),
            x,
        ),
    )
    return [model.fit(own[taught], y[taught]).score(own[~taught], y[~taught]) for model, own in models]


def halves(table, seed):
    """Up to MOST_ROWS of the rows, and which seven in ten of them teach."""
    table = table.sample(min(len(table), MOST_ROWS), random_state=seed).reset_index(drop=True)
    return table, np.arange(len(table)) < 0.7 * len(table)


def ours(table, taught):
    result = am.explain(table[taught], time="time", event="event", clusters=2, jobs=1, quiet=True)
    # Where no model is recommended, the formula is the one that the page judged.
    risk = result.apply(table[~taught], formula=result.summary["comparison"]["use"] == "none")["log_risk"]
    return concordance_index_censored(table["event"][~taught], table["time"][~taught], risk)[0]


def scores(table, seed):
    warnings.simplefilter("ignore")
    return [ours(*halves(table, seed)), *rivals(*halves(table, seed))]


if __name__ == "__main__":
    line("Cohort", "Delivered", "Ridge", "Splines", "Forest", "Boosting")
    means = []
    for name, table in untuned() if sys.argv[1:] == ["untuned"] else cohorts():
        means.append(np.mean(Parallel(2)(delayed(scores)(table, seed) for seed in range(SEEDS)), axis=0))
        line(name, *means[-1])
    line("Mean", *np.mean(means, axis=0))
