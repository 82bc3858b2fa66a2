"""`python -m benchmarks.choice [PART [SEED...]]`: whether the model that is delivered is the better one in new rows."""

import sys
import warnings

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.evaluation.judge import Judge, mean_brier
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.formula.ladder import make_ladder
from anchormap.explaining.formula.plan import read_plan
from anchormap.explaining.judging import judge_net
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.study import fit_study
from anchormap.models.model import mean_of
from anchormap.runtime import Runtime
from anchormap.survival.cox import fit_cox
from benchmarks.shared import DATA, line
from benchmarks.simulated import simulate_design, simulate_terms

OUTCOME = {"time": "time", "event": "event", "jobs": 1, "quiet": True}
ICU = {"id": "id", "history_time": "day", "long": ("measure", "value"), "landmark": 2}
TRUTHS = (("linear", 300, 10), ("linear", 1_500, 10), ("bent", 1_000, 10), ("dense", 500, 80), ("sparse", 500, 80))
SOURCES = {
    "plain": (lambda rows, seed: simulate_design(rows, seed=seed).drop(columns="truth"), (400, 800)),
    "competing": (
        lambda rows, seed: simulate_design(rows, ["competing"], seed=seed).drop(columns="truth"),
        (800, 1_600),
    ),
    "cohort": (lambda rows, seed: am.datasets.simulate_cohort(rows, seed=seed).drop(columns="id"), (500,)),
    "trial": (lambda rows, seed: simulate_terms(rows, "interaction", is_awkward=True, seed=seed), (600,)),
    "bent": (lambda rows, seed: cohort_of("bent", rows, 10, np.random.default_rng(seed)), (300, 700)),
    "linear": (lambda rows, seed: cohort_of("linear", rows, 10, np.random.default_rng(seed)), (300,)),
}


def intensive_care(seed):
    """Two thirds of the stays teach, and the rest validate."""
    table, lines = pd.read_csv(DATA / "histories/icu.csv"), pd.read_parquet(DATA / "histories/icu-measurements.parquet")
    first = table.sample(frac=2 / 3, random_state=seed)
    rest = table.drop(first.index)
    result = am.explain(first, history=lines[lines["id"].isin(first["id"])], seed=seed, **ICU, **OUTCOME)
    line(seed, "delivered; its lead; needed", *map(result.summary["choice"].get, ("model", "lead", "needed")))
    for name in ("net", "formula"):
        found = result.validate(rest, history=lines[lines["id"].isin(rest["id"])], **{name: True})
        slopes = found.tables["performance"].query("measure == 'calibration_slope'")["value"]
        line(name, "concordance; slopes", found.summary["concordance"]["test"], *slopes)


def cohort_of(truth, rows, width, rng):
    x = rng.normal(size=(rows, width))
    risk = x[:, :4].sum(axis=1) / 2 if truth == "sparse" else x @ np.linspace(1.5, 0, width) / np.sqrt(width)
    if truth == "bent":
        risk = risk / 2 + 0.6 * np.abs(x[:, :3].sum(axis=1))
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(1.5, rows)
    return pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(time, end), event=time < end)


def judged_in_new_rows(tables, **options):
    """What is delivered from the first table, the net's true lead in the second, and both models' slopes there."""
    runtime = Runtime(1, quiet=True)
    first, later = (ExplainSettings(table, **OUTCOME, **options) for table in tables)
    cohort, new = read_cohort(first, runtime), read_cohort(later, runtime)
    ladder = make_ladder(cohort, read_plan(cohort, first), runtime)
    delivered = judge_net(fit_study(cohort, first, runtime), ladder, []).delivered
    judge = Judge(new.target, new.order, new.ids, 0 * new.order, 0)
    found = {name: mean_of(own).predict(new.patients) for name, own in delivered.models.items()}
    scores = {name: mean_brier(judge, own.curves).value for name, own in found.items()}
    slopes = (fit_cox(own.log_risk[:, None], new.outcome).beta[0] for own in found.values())
    return delivered, scores["formula"] - scores["net"], slopes


def simulated(seed):
    for truth, rows, width in TRUTHS:
        rng = np.random.default_rng([seed, rows, width])
        delivered, lead, slopes = judged_in_new_rows([cohort_of(truth, size, width, rng) for size in (rows, 4_000)])
        leads = (1_000 * delivered.choice["lead"] if delivered.choice else np.nan, 1_000 * lead)
        line(truth, rows, delivered.use, "the net's lead in thousandths, stated and true; slopes", *leads, *slopes)


def errors(seed):
    """How far the stated lead is from the true one, in its standard errors. If those are honest, the spread is 1."""
    misses = []
    for draw in range(100 + 12 * seed, 112 + 12 * seed):
        for kind, (simulate, sizes) in SOURCES.items():
            for rows in sizes:
                tables = [simulate(rows, draw), simulate(4_000, draw + 1_000)]
                delivered, lead, _ = judged_in_new_rows(tables, event_value=1 if kind == "competing" else None)
                misses.append((delivered.choice["lead"] - lead) / delivered.choice["error"])
    line(len(misses), "cohorts; mean and standard deviation", np.mean(misses), np.std(misses))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:2] or ("intensive_care", "simulated"):
        for seed in map(int, sys.argv[2:] or range(3)):
            globals()[part](seed)
