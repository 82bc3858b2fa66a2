"""The formula's recipe on simulated cohorts whose truth is known. Only the stages that bear on it are run."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lifelines.utils import concordance_index

from anchormap.effort import FULL
from anchormap.evaluation.judge import Judge
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.formula.ladder import make_ladder
from anchormap.explaining.formula.plan import Plan, read_plan
from anchormap.explaining.formula.selection import regress
from anchormap.explaining.settings import ExplainSettings
from anchormap.files.reader import read_table
from anchormap.models.model import Request
from anchormap.runtime import Runtime
from anchormap.survival.cox import breslow, fit_cox
from benchmarks.shared import line

HORIZON = 1.0


def followed(x, log_risk, rng):
    """About seven in ten have the event."""
    death, lost = rng.exponential(np.exp(-log_risk)), rng.uniform(0.5, 2.5, len(x))
    return pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(death, lost), event=(death <= lost) * 1)


def fitted(table):
    cohort = read_cohort(ExplainSettings(table, time="time", event="event"), Runtime())
    return regress(cohort.features.columns, cohort.outcome, cohort.order, Plan(), FULL.imputations), cohort.outcome


def predicted(model, x):
    return model.predict(model.read(Request(read_table(pd.DataFrame(x).add_prefix("x")))))


def named(regression):
    pairs = zip(regression.suggestions, regression.p_values, strict=True)
    return {
        (each.term.kind, *sorted(regression.codings[at].name for at in each.term.features))
        for each, p_value in pairs
        if p_value <= 0.05
    }


def linear_truth(rng):
    """The error of the risks beside a plain Cox model's, and whether any term is claimed or is in the formula."""
    x, fresh, beta = rng.normal(size=(500, 10)), rng.normal(size=(2_000, 10)), np.r_[0.6, -0.5, 0.4, 0.3, 0.2, [0] * 5]
    regression, outcome = fitted(followed(x, x @ beta, rng))
    truth, cox = -np.expm1(-HORIZON * np.exp(fresh @ beta)), fit_cox(x, outcome).beta
    plain = -np.expm1(-breslow(x @ cox, outcome).at(HORIZON) * np.exp(fresh @ cox))
    ours = (
        1 - predicted(regression.models["formula"], fresh).curves.survival(np.arange(2_000), np.array([HORIZON]))[:, 0]
    )
    is_bent = regression.models["formula"].pieces != regression.models["linear"].pieces
    return np.abs(ours - truth).mean(), np.abs(plain - truth).mean(), bool(named(regression)), is_bent


def planted(rng):
    x = rng.normal(size=(1_000, 8))
    found = named(
        fitted(followed(x, x[:, :3] @ [0.5, 0.3, -0.3] + 0.2 * x[:, 0] * x[:, 3] + 0.3 * np.abs(x[:, 4]) - 0.24, rng))[
            0
        ]
    )
    return ("interaction", "x0", "x3") in found, ("curve", "x4") in found


def bending(rng, sizes):
    """Of ten features, the first few bend. The share of those that are found, whether any other is, and the formula's
    coefficients."""
    x = rng.normal(size=(1_000, 10))
    regression = fitted(followed(x, 0.3 * x[:, ::2].sum(axis=1) + (np.abs(x[:, : len(sizes)]) - 0.8) @ sizes, rng))[0]
    true, found = {f"x{at}" for at in range(len(sizes))}, {own[1] for own in named(regression) if own[0] == "curve"}
    return len(found & true) / len(true), bool(found - true), len(regression.models["formula"].pieces)


def stated(rng):
    """The stated concordance less that of the delivered formula on fresh rows."""
    beta = np.r_[0.5, -0.4, 0.3, 0.3, -0.2, [0] * 25]
    x, fresh = rng.normal(size=(300, 30)), rng.normal(size=(3_000, 30))
    cohort = read_cohort(settings := ExplainSettings(followed(x, x @ beta, rng), time="time", event="event"), Runtime())
    ladder, later = make_ladder(cohort, read_plan(cohort, settings), Runtime(1)), followed(fresh, fresh @ beta, rng)
    judge = Judge(cohort.target, cohort.tested, cohort.ids, cohort.folds.fold, 0)
    true = concordance_index(later["time"], -predicted(ladder.final.models["formula"], fresh).log_risk, later["event"])
    return (judge.concordance(ladder.rivals["formula"])["test"] - true,)


def coverage(rng):
    """Of x0's ratio, where 30% of its confounder x1 is missing: by x0, and by x0 and the event."""
    x = rng.multivariate_normal(np.zeros(3), [[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]], 800)
    table, covered = followed(x, x @ [0.3, 0.7, 0.3], rng), []
    for odds in (x[:, 0] - 1, x[:, 0] + table["event"] - 1.7):
        formula = fitted(table.assign(x1=table["x1"].mask(rng.random(800) < 1 / (1 + np.exp(-odds)))))[0].models[
            "linear"
        ]
        at = next(at for at, (first, *_) in enumerate(formula.pieces) if formula.codings[first.feature].name == "x0")
        covered.append(abs(formula.coefficients[at] - 0.3) < 1.96 * np.sqrt(formula.covariance[at, at]))
    return covered


STUDIES = {
    "500 rows, linear: our error, Cox's, a false term, not the linear model": (linear_truth, 200),
    "1,000 rows: the product found, the bend found": (planted, 100),
    "One clear bend: found, a false bend, coefficients": (partial(bending, sizes=[0.5]), 200),
    "Five slight bends: found, a false bend, coefficients": (partial(bending, sizes=[0.18] * 5), 200),
    "300 rows, 30 features: stated less true concordance": (stated, 30),
    "Coverage with gaps that follow the exposure, and the event too": (coverage, 100),
}

if __name__ == "__main__":
    scale, first = (float(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else (1, 1_000)
    for name, (study, runs) in STUDIES.items():
        seeds = range(first, first + int(runs * scale))
        found = np.array(Parallel(-1)(delayed(study)(np.random.default_rng(seed)) for seed in seeds), float)
        line(name, len(seeds), *found.mean(axis=0), f"(error {found.std(axis=0).max() / len(seeds) ** 0.5:.3f})")
