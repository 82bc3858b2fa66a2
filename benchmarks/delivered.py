"""`python -m benchmarks.delivered [PART...]`: the delivered model on real cohorts, with default settings."""

import io
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import anchormap as am
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.fitting import train_nets
from anchormap.explaining.settings import ExplainSettings
from anchormap.runtime import Runtime
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import event_free
from anchormap.survival.outcome import Outcome
from benchmarks.shared import COLUMNS, DATA, line

OUTCOME = {"time": "time", "event": "event", "jobs": 1, "quiet": True}


def of_r(name, package="survival"):
    """A cohort of an R package. Those of survival are stored under other names, so `data` would miss some."""
    found = f"survival::{name}" if package == "survival" else f"get(data({name}, package = '{package}'))"
    script = f"write.csv({found}, row.names = FALSE)"
    return pd.read_csv(io.StringIO(subprocess.check_output(["Rscript", "-e", script], text=True)))


def breast_cancers():
    """Rotterdam and GBSG, with the features that both have, until a recurrence or death."""
    first, second = of_r("rotterdam"), of_r("gbsg")
    first = first.assign(
        time=first["rtime"].where(first["recur"] == 1, first["dtime"]), event=first["recur"] | first["death"]
    )
    size = pd.cut(second["size"], [0, 20, 50, np.inf], labels=["<=20", "20-50", ">50"]).astype(str)
    second = second.assign(time=second["rfstime"], event=second["status"], size=size)
    return [each[["age", "size", "grade", "nodes", "pgr", "time", "event"]] for each in (first, second)]


def one_seed(table, others, seed):
    warnings.simplefilter("ignore")
    result = am.explain(table, seed=seed, **OUTCOME)
    terms = result.tables["terms"].query("verdict == 'supported'")["description"]
    return (result.fitted.use, *terms), result.apply(others).filter(like="risk_").to_numpy()


def seeds():
    pbc, (rotterdam, gbsg) = of_r("pbc")[:312], breast_cancers()
    pbc = pbc.assign(event=pbc["status"] == 2).drop(columns="status")
    for name, table, others in (("pbc", pbc, pbc), ("Rotterdam", rotterdam.sample(800, random_state=0), gbsg)):
        advice, risks = zip(*Parallel(2)(delayed(one_seed)(table, others, seed) for seed in range(5)), strict=True)
        line(
            name, "kinds of advice and terms; the most that a risk moves", len(set(advice)), np.ptp(risks, axis=0).max()
        )
    runtime, slopes = Runtime(quiet=True), []
    for seed in range(5):
        cohort = read_cohort(settings := ExplainSettings(pbc, seed=seed, **OUTCOME), runtime)
        fitted = train_nets(cohort, settings, runtime)[0]
        slopes.append(
            fit_cox(fitted.predictions.log_risk[:, None], replace(cohort.outcome, stratum=fitted.fold)).beta[0]
        )
    line("pbc", "the nets' held-out slopes", *slopes)


def elsewhere():
    rotterdam, gbsg = breast_cancers()
    result = am.explain(rotterdam, **OUTCOME)
    line("Rotterdam to GBSG", result.fitted.use, result.validate(gbsg).summary["concordance"]["test"])


def support():
    table = pd.read_csv(DATA / "support/cohort.csv")
    result = am.explain(table, **COLUMNS, horizon=[7, 30])
    measures = result.tables["performance"].set_index(["measure", "horizon"])["value"]
    line(
        "SUPPORT",
        result.fitted.use,
        "scaled Brier at 30 days; AUC at 7",
        measures["scaled_brier", 30],
        measures["auc", 7],
    )
    line("SUPPORT", *result.tables["models"]["model"], *result.tables["models"]["concordance"])
    spread = table[~table["split"].isin(["train", "validation"]) & (table["cancer"] == "metastatic")]
    observed = 1 - float(
        event_free(Outcome.of(spread["time"].to_numpy(float), spread["event"].eq(1).to_numpy())).at(30)
    )
    line("SUPPORT", "metastatic 30-day risk; observed", result.apply(spread)["risk_30"].mean(), observed)


def anchors():
    for seed in range(3):
        result = am.explain(DATA / "support/cohort.csv", id="id", drop="split", seed=seed, **OUTCOME)
        for each in result.anchors.itertuples():
            line(seed, each.description, each.verdict, each.early_hazard_ratio, each.late_hazard_ratio)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ("seeds", "elsewhere", "support", "anchors"):
        globals()[name]()
