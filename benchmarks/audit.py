"""The audit on TCGA's slides: added value against R, its false claims, and its speed against the same done by hand.

python -m benchmarks.audit [--small] [--only cancers|shuffled|speed] [--runs N]
"""

import argparse
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.explaining.audit.added import added_value
from anchormap.explaining.audit.audited import Audited
from anchormap.models.resampling import draw_folds
from anchormap.models.ridge_head import fit_head, level_folds
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from benchmarks.shared import DATA, line

CANCERS = ("BLCA", "BRCA", "GBM", "HNSC", "KIRC", "LGG", "LIHC", "LUAD", "LUSC", "SKCM", "STAD", "UCEC")
CLINICAL = ["age", "stage", "grade"]
# A gap is a level of its own, and age is a straight line.
IN_R = """
library(survival); d <- read.csv(file("stdin")); d$age[is.na(d$age)] <- mean(d$age, na.rm = TRUE)
terms <- c(Filter(function(x) length(unique(d[[x]])) > 1, c("age", "stage", "grade")), "strata(site, fold)")
fit <- function(x) suppressWarnings(coxph(reformulate(x, "Surv(time, event)"), d, ties = "breslow"))
a <- fit(terms); b <- fit(c(terms, "log_risk"))
cat(2 * (b$loglik[2] - a$loglik[2]), exp(coef(b)["log_risk"] * sd(d$log_risk - ave(d$log_risk, d$fold))))
"""


def explained(table, x, features, **options):
    columns = {"id": "id", "time": "time", "event": "event", "nuisance": "site", "features": features}
    return am.explain(table, model=am.from_arrays(embedding=x), quiet=True, **columns, **options)


def cancers(table, x, names):
    line("Cancer", "χ²", "R's", "Hazard ratio", "R's", "p", "Without", "With", "Verdict")
    for name in names:
        own = table[rows := table["cancer"] == name]
        result = explained(own, x[rows], [each for each in CLINICAL if own[each].nunique() > 1], effort="full")
        test, ratio, order = result.tables["added_value"].to_dict("records")
        given = own.merge(result.rows[["id", "log_risk", "fold"]], on="id").to_csv(index=False)
        said = subprocess.run(["Rscript", "-e", IN_R], input=given, capture_output=True, text=True, check=True).stdout
        statistic, theirs = map(float, said.split())
        figures = (test["gain"], statistic, ratio["gain"], theirs, test["p_value"], order["without"], order["with"])
        line(name, *figures, result.summary["added"]["verdict"])


def column(values):
    if values.dtype.kind in "fi":
        return Column(values.name, values.name, values.to_numpy(float), None)
    codes, levels = pd.factorize(values, sort=True)
    return Column(values.name, values.name, np.where(codes < 0, np.nan, codes), tuple(levels))


def shuffled_run(own, x, seed, *, holds_out):
    """The head learns outcomes that were shuffled within sites, in folds of whole sites or in random ones."""
    site, rng, people = column(own["site"]), np.random.default_rng(seed), np.arange(len(own))
    level, drawn = site.values.astype(int), people.copy()
    drawn[np.argsort(level, kind="stable")] = np.lexsort((rng.random(len(own)), level))
    outcome = Outcome.of(own["time"].to_numpy(float), own["event"].to_numpy(bool)).take(drawn)
    fold = level_folds(5, level, people, outcome.event) if holds_out else None
    fold = draw_folds(5, person=people, stratum=outcome.event, seed=seed) if fold is None else fold
    risk = np.zeros(len(own))
    for held in (fold == number for number in np.unique(fold)):
        head = fit_head(None, x, outcome, people[~held], unit=people, level=level if holds_out else None)
        risk[held] = head.ridge.log_risk(x[held])
    features = tuple(column(own[each]) for each in CLINICAL if own[each].nunique() > 1)
    audits = (Audited(outcome, risk, fold, features, nuisance) for nuisance in ((site,), ()))
    return [added_value(each).summary["added"]["verdict"] == "adds" for each in audits]


def shuffled(table, x, names, runs):
    line("Cancer", "Folds", "Runs", "Adds, within sites", "Adds, with no nuisance named")
    for name in names:
        rows = table["cancer"] == name
        for folds, holds_out in (("sites", True), ("random", False)):
            found = [shuffled_run(table[rows], x[rows], seed, holds_out=holds_out) for seed in range(runs)]
            line(name, folds, runs, *np.sum(found, axis=0))


@contextmanager
def timed(seconds, name):
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def by_hand(table, x, features):
    """The seconds of each step, from the same held-out risks. It is less than the audit: scikit-survival has no
    intervals and no strata, and nothing here makes up for that. The cheapest probe, a ridge, is used untuned."""
    import torch
    from concept_erasure import LeaceEraser
    from sklearn.linear_model import LinearRegression, Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.preprocessing import scale
    from sksurv.exceptions import NoComparablePairException
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored
    from sksurv.util import Surv

    seconds, rng, x, risk = {}, np.random.default_rng(0), scale(x), table["log_risk"].to_numpy()
    y, folds = Surv.from_arrays(table["event"] > 0, table["time"]), PredefinedSplit(table["fold"])
    coded = {name: pd.get_dummies(table[[name]], dtype=float) for name in [*features, "site"]}
    coded = {name: scale(own.fillna(own.mean())) for name, own in coded.items()}
    clinical, cox = np.hstack([coded[name] for name in features]), CoxPHSurvivalAnalysis(alpha=1.0)

    def concordance(score, by):
        found = []
        for rows in table.groupby(by).indices.values():
            if len(rows) > 1 and y["event"][rows].any():
                try:
                    found.append(concordance_index_censored(y["event"][rows], y["time"][rows], score[rows]))
                except NoComparablePairException:
                    continue
        return found

    with timed(seconds, "encoded"):
        for own in coded.values():
            for target in (own, rng.permutation(own)):
                cross_val_predict(Ridge(300), x, target, cv=folds)
    with timed(seconds, "used and prognostic"):
        for name in [None, *features]:
            others = np.hstack([coded[each] for each in features if each != name])
            LinearRegression().fit(others, risk)
            cox.fit(others, y)
    with timed(seconds, "shortcuts and subgroups"):
        concordance(risk, "fold")
        for name in (name for name in coded if table[name].dtype.kind not in "fi"):
            concordance(risk, ["fold", name])
            concordance(cross_val_predict(Ridge(), coded[name], y["event"], cv=folds), "fold")
    with timed(seconds, "erasing"):
        head = LinearRegression().fit(x, risk)
        for site in (coded["site"], rng.permutation(coded["site"])):
            erased = LeaceEraser.fit(torch.tensor(x), torch.tensor(site))(torch.tensor(x)).numpy()
            concordance(head.predict(erased), "fold")
    with timed(seconds, "added value"):
        cox.fit(both := np.column_stack([clinical, risk]), y)
        for inputs in (clinical, both):
            concordance(cross_val_predict(cox, inputs, y, cv=folds), ["fold", "site"])
    return seconds


def speed(table, x):
    """Neither side's time holds the head's, which `benchmarks.head` compares."""
    result = explained(table, x, features := ["cancer", "sex", "race", *CLINICAL], effort="full")
    ours = result.summary["seconds"]["audit"]
    theirs = by_hand(table.merge(result.rows[["id", "log_risk", "fold"]], on="id"), x, features)
    for name, seconds in theirs.items():
        line(f"By hand: {name}", seconds)
    line(f"The audit of {len(table):,}", ours, f"{sum(theirs.values()) / ours:.1f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", choices=("cancers", "shuffled", "speed"))
    parser.add_argument("--runs", type=int, default=40)
    given = parser.parse_args()
    table, x = pd.read_csv(DATA / "tcga/patients.csv"), np.load(DATA / "tcga/slides.npy").astype(float)
    known = table["time"].notna() & table["event"].notna()
    table, x, most = table[known], x[known], 1 if given.small else None
    if given.only in (None, "cancers"):
        cancers(table, x, ["LIHC"] if given.small else CANCERS)
    if given.only in (None, "shuffled"):
        shuffled(table, x, ["LGG", "KIRC", "LIHC"][:most], most or given.runs)
    if given.only in (None, "speed"):
        rows = table["cancer"].isin(["KIRC", "LIHC"]) | (not given.small)
        speed(table[rows], x[rows])


if __name__ == "__main__":
    main()
