"""`python -m benchmarks.slopes [RUNS]`: the calibration slope, in other patients, of models that learned from about
50 events. With `--whole`, of the model that `explain` delivers, and otherwise of the formula alone."""

import argparse
import re
import warnings
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.formula.plan import Plan
from anchormap.explaining.formula.selection import regress
from anchormap.explaining.settings import ExplainSettings
from anchormap.runtime import Runtime
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import fit_cox
from benchmarks.delivered import breast_cancers
from benchmarks.shared import DATA, line

EVENTS, ROWS = 50, 4_000
OUTCOME = {"time": "time", "event": "event"}


def simulated(effects, correlation=0.3):
    rng = np.random.default_rng(len(effects))
    x = np.sqrt(1 - correlation) * rng.normal(size=(ROWS, len(effects))) + np.sqrt(correlation) * rng.normal(
        size=(ROWS, 1)
    )
    death, lost = rng.exponential(np.exp(-x @ effects)), rng.uniform(0, 0.6, ROWS)
    return pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(death, lost), event=death <= lost), OUTCOME


def cohorts():
    """Each is a table, and the options that read it."""
    yield "Simulated: 5 features, all strong", *simulated([0.6, -0.5, 0.5, 0.4, -0.4])
    yield "Simulated: 20, of which 3 count", *simulated([0.6, -0.5, 0.4] + [0] * 17)
    yield "Simulated: 20, all weak", *simulated([0.2, -0.15] * 10)
    yield "Simulated: 100, of which 5 count", *simulated([0.5, -0.5, 0.4, 0.4, 0.3] + [0] * 95)
    yield (
        "SUPPORT",
        pd.read_csv(DATA / "support/cohort.csv").query("split == 'train'").drop(columns=["id", "split"]),
        OUTCOME,
    )
    yield "Rotterdam", breast_cancers()[0], OUTCOME
    yield "flchain", pd.read_csv(DATA / "cohorts/flchain.csv").drop(columns=["pid", "fac_chapter"]), OUTCOME
    yield "rhc", pd.read_csv(DATA / "cohorts/rhc.csv").drop(columns="pid"), OUTCOME
    patients = pd.read_csv(DATA / "tcga/patients.csv")
    slides = pd.DataFrame(np.load(DATA / "tcga/slides.npy")).add_prefix("x")
    yield "Slides as 192 columns", slides.assign(time=patients["time"], event=patients["event"]), OUTCOME
    home, of_history = DATA / "histories", OUTCOME | {"id": "id", "history_time": "day"}
    lines = pd.read_parquet(home / "icu-measurements.parquet")
    yield (
        "History: intensive care",
        pd.read_csv(home / "icu.csv"),
        of_history
        | {"history": lines, "long": ("measure", "value"), "landmark": 2, "real": lines["measure"].unique().tolist()},
    )
    table = pd.read_csv(home / "liver.csv").rename(columns={"futime": "time"})
    table = table.assign(event=table.pop("status") == 2)
    yield (
        "History: liver",
        table,
        of_history | {"history": pd.read_csv(home / "liver-visits.csv"), "landmark": [365, 730, 1461]},
    )
    table, visits, _ = am.datasets.simulate_histories(ROWS)
    yield (
        "History: simulated",
        table.rename(columns={"months": "time"}),
        of_history | {"history": visits, "history_time": "month", "landmark": 12},
    )


def read(table, options):
    return read_cohort(ExplainSettings(table, quiet=True, **options), Runtime(quiet=True))


def drawn(cohort, seed):
    """Whether each row is of the patients, taken at random, who have the first 50 events."""
    person = np.random.default_rng(seed).permutation(len(cohort.ids))[pd.factorize(cohort.ids)[0]]
    return (person <= np.unique(person[cohort.outcome.event])[EVENTS - 1]) & cohort.outcome.known


def judged(log_risk, outcome):
    return fit_cox(log_risk[:, None], outcome).beta[0], concordance_statistic(log_risk, outcome).value


def of_formula(cohort, taught):
    """The model's name, its slope and its concordance."""
    formula = regress(cohort.features.columns, cohort.outcome, np.flatnonzero(taught), Plan(), 0)
    others = ~taught & cohort.outcome.known
    return "formula", *judged(formula.predict(cohort.patients).log_risk[others], cohort.outcome.take(others))


def of_delivered(table, options, cohort, taught):
    """The same by `explain`, and by `validate` at the first horizon. Where no model is recommended, the formula is the
    one that the page judged."""
    own = table["id"].astype(str).isin(cohort.ids[taught].astype(str)) if "id" in options else taught
    first, second = (
        {"history": options["history"].merge(table.loc[rows, ["id"]])} if "id" in options else {}
        for rows in (own, ~own)
    )
    result = am.explain(table[own], **options | first, jobs=1, quiet=True)
    use = result.summary["comparison"]["use"]
    found = result.validate(table[~own], **second, formula=use == "none")
    slopes = found.tables["performance"].query("measure == 'calibration_slope'")
    return use, slopes.query("horizon == horizon.min()")["value"].median(), found.summary["concordance"]["test"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=40)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--only", default="", help="a pattern of the cohorts' names")
    given = parser.parse_args()
    line("Cohort", "Models", "Median slope", "Quartiles", "Range", "Mean concordance")
    for name, table, options in (each for each in cohorts() if re.search(given.only, each[0])):
        cohort = read(table, options)
        fit = partial(of_delivered, table, options) if given.whole else of_formula
        models, slopes, concordances = zip(
            *(fit(cohort, drawn(cohort, seed)) for seed in range(given.runs)), strict=True
        )
        least, low, median, high, most = np.quantile(slopes, [0, 0.25, 0.5, 0.75, 1])
        line(
            name,
            dict(Counter(models)),
            median,
            f"{low:.2f} to {high:.2f}",
            f"{least:.2f} to {most:.2f}",
            np.mean(concordances),
        )
