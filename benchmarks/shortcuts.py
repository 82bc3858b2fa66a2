"""How often a shortcut is called, in simulated cohorts and on the slides of twelve TCGA cancers.

python -m benchmarks.shortcuts [--small] [--only simulated|slides]
"""

import argparse

import numpy as np
import pandas as pd

from anchormap.evaluation.judge import beats_chance
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.audit.shortcuts import by_levels_alone, shortcuts
from anchormap.models.resampling import draw_folds
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import fit_ridge
from anchormap.tables.columns import Column
from benchmarks.shared import DATA

CANCERS = ("BLCA", "BRCA", "GBM", "HNSC", "KIRC", "LGG", "LIHC", "LUAD", "LUSC", "SKCM", "STAD", "UCEC")
PENALTY = 1_000.0
# The sites, their effect on the outcome, and the model's weights on the patient's own risk and on that effect.
CASES = {
    "sites don't matter": (10, 0, 1, 0),
    "nor do 200 sites": (200, 0, 1, 0),
    "they matter, and the model ignores them": (10, 1, 1, 0),
    "the model is noise": (10, 1, 0, 0),
    "it follows both": (10, 1, 0.4, 0.6),
    "it follows only the sites": (10, 1, 0, 1),
}


def line_of(risk, outcome, site, fold):
    column = Column("site", "site", site.astype(float), tuple(map(str, range(site.max() + 1))))
    return shortcuts(Audited(outcome, risk, fold, nuisance=(column,))).tables["shortcuts"].iloc[0]


def simulated(runs):
    for name, (sites, effect, on_own, on_site) in CASES.items():
        verdicts = []
        for rng in map(np.random.default_rng, range(runs)):
            site, own = rng.integers(0, sites, 500), rng.normal(size=500)
            shift = effect * np.linspace(-1.5, 1.5, sites)[site]
            time, lost = rng.exponential(np.exp(-0.7 * own - shift)), rng.exponential(1, 500)
            risk = on_own * own + on_site * shift + 0.5 * rng.normal(size=500)
            outcome = Outcome.of(np.minimum(time, lost), time < lost)
            verdicts.append(line_of(risk, outcome, site, np.zeros(500, int))["verdict"])
        print(name, pd.Series(verdicts).value_counts().to_dict())


def slides(cancers, seeds):
    """A user's model is a ridge head in random folds, whose risks are brought as one column. The control deals the
    sites at random, so that they offer nothing."""
    table, embedding = pd.read_csv(DATA / "tcga/patients.csv"), np.load(DATA / "tcga/slides.npy")
    lines = []
    for cancer, seed in ((cancer, seed) for cancer in cancers for seed in range(seeds)):
        own = table[table["cancer"] == cancer]
        x, site, risk = embedding[own.index], pd.factorize(own["site"])[0], np.zeros(len(own))
        outcome = Outcome.of(own["time"].to_numpy(float), own["event"].to_numpy() == 1)
        fold = draw_folds(5, person=np.arange(len(x)), stratum=outcome.event, seed=seed)
        for held in (fold == at for at in range(5)):
            risk[held] = fit_ridge(x, outcome, np.flatnonzero(~held), fold[~held], PENALTY).log_risk(x[held])
        found = line_of(risk, outcome, site, 0 * fold)
        line = {"cancer": cancer, **found[["concordance", "within"]], "shortcut": found["leans"]}
        for name, level in {"swapped": site, "control": np.random.default_rng(seed).permutation(site)}.items():
            value, low, _ = by_levels_alone(x, level, outcome, PENALTY, seed).estimate(outcome)
            line |= {name: value, f"{name}_beats_chance": beats_chance(value, low, is_resampled=True)}
        lines.append(line)
    print(pd.DataFrame(lines).groupby("cancer").mean().round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", choices=["simulated", "slides"])
    asked = parser.parse_args()
    if asked.only != "slides":
        simulated(3 if asked.small else 200)
    if asked.only != "simulated":
        slides(*((["LGG"], 1) if asked.small else (CANCERS, 3)))


if __name__ == "__main__":
    main()
