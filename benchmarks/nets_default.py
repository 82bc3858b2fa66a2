"""The default net beside the paper's: on SUPPORT's test rows, on a small cohort, and its time in five folds.

python -m benchmarks.nets_default [auto] [deepsurv]
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.runtime import Runtime
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import event_free
from anchormap.survival.outcome import Outcome
from anchormap.workflows.explaining.cohort import read_cohort
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.training import train_nets
from benchmarks.shared import COLUMNS, DATA, line

EARLY, LATE = 22, 159
"""The days that part SUPPORT's deaths into thirds."""


def in_folds(table, **options):
    """The slope of each row's log risk from its own fold, and the seconds of processor and of clock."""
    settings = ExplainSettings(table, id="id", time="time", event="event", quiet=True, **options)
    cohort, start = read_cohort(settings, Runtime()), np.array([time.process_time(), time.perf_counter()])
    fitted = train_nets(cohort, settings, Runtime())[0]
    seconds = [time.process_time(), time.perf_counter()] - start
    return fit_cox(fitted.predictions.log_risk[:, None], replace(cohort.outcome, stratum=fitted.fold)).beta[0], *seconds


def first_visits():
    patients, visits = (pd.read_csv(DATA / "histories" / name) for name in ("liver.csv", "liver-visits.csv"))
    table = patients.merge(visits.query("day == 0").drop(columns="day")).rename(columns={"futime": "time"})
    return table.assign(event=table["status"] == 2).drop(columns="status")


def support(table, net):
    result = am.explain(table, **COLUMNS, net=net, horizon=[7, 30])
    is_test = ~table["split"].isin(["train", "validation"])
    test = table[is_test]
    measures = result.validate(test, net=True, quiet=True).performance.set_index(["measure", "horizon"])["value"]
    line(net, "scaled Brier at 30 days; AUC at 7", measures["scaled_brier", 30], measures["auc", 7])
    line(net, "concordance; model in use", measures["concordance"].iloc[0], result.fitted.use)
    spread = test[test["cancer"] == "metastatic"]
    observed = 1 - float(
        event_free(Outcome.of(spread["time"].to_numpy(float), spread["event"].eq(1).to_numpy())).at(30)
    )
    line(net, "metastatic 30-day risk; observed", result.apply(spread, net=True)["risk_30"].mean(), observed)
    view = result.rows["split"] == "view"
    times, died = table.loc[view, "time"].to_numpy(float), table.loc[view, "event"].eq(1).to_numpy()
    periods = {
        "early": (times >= 0, Outcome.of(np.minimum(times, EARLY), died & (times <= EARLY))),
        "late": (times > LATE, Outcome.of(times, died)),
    }
    for anchor in result.anchors.itertuples():
        along = result.rows.loc[view, anchor.anchor].to_numpy()
        ratios = (
            f"{name} {np.exp(fit_cox(along[rows, None] / along.std(), own.take(rows)).beta[0]):.2f}"
            for name, (rows, own) in periods.items()
        )
        line(net, f"{anchor.anchor} ({anchor.verdict}): {anchor.description}", *ratios)


def main(nets=("auto", "deepsurv")):
    table = pd.read_csv(DATA / "support" / "cohort.csv")
    for net in nets:
        support(table, net)
        for name, rows, search in [
            ("pbc", first_visits(), "full"),
            ("1,200 simulated rows", am.datasets.simulate_cohort(1_200, seed=1), "quick"),
            ("SUPPORT", table.drop(columns="split"), "full"),
        ]:
            line(net, f"{name} in folds: slope; processor and clock seconds", *in_folds(rows, net=net, search=search))


if __name__ == "__main__":
    main(sys.argv[1:] or ("auto", "deepsurv"))
