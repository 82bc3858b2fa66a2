"""How often `compare` claims a difference that isn't there, and the kidney's slides against its reports."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.explaining.anchors.outcomes import POOLED_VARIANCE
from anchormap.explaining.audit.comparison import paired_lines
from anchormap.explaining.audit.likeness import alignment, recovered
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome
from benchmarks.shared import DATA, line

ROWS, FOLDS, WIDTH = 400, 5, 10


def held_out_risk(x, outcome, fold):
    betas = [fit_cox(x[fold != at], outcome.take(fold != at), ridge=30.0).beta for at in range(FOLDS)]
    return (x * np.array(betas)[fold]).sum(axis=1)


def claims(effects, rng):
    """Two independent embeddings, each with one dimension of the given effect, and a ridge head on each in folds."""
    embeddings, fold = rng.normal(size=(2, ROWS, WIDTH)), np.arange(ROWS) % FOLDS
    outcome = Outcome.of(rng.exponential(np.exp(-(effects @ embeddings[:, :, 0]))), rng.random(ROWS) < 0.5)
    risks = [held_out_risk(x, outcome, fold) for x in embeddings]
    first, second = paired_lines(risks, [fold, fold], replace(outcome, stratum=fold), POOLED_VARIANCE)
    return first["leads"] or second["leads"], first["adds"], second["adds"]


def shuffled_likeness(slides, reports, site, rng):
    """The reports are dealt anew within each site, so that only the site is shared."""
    dealt, axes = np.empty_like(reports), np.zeros(len(site), int)
    dealt[np.argsort(site, kind="stable")] = reports[np.lexsort((rng.random(len(site)), site))]
    within, overall = (np.greater(*alignment(slides, dealt, group, axes)) for group in (site, axes))
    return within, overall, recovered(slides, dealt[:, :3], site, axes).max()


if __name__ == "__main__":
    runs, rng = 2 if "--small" in sys.argv else 200, np.random.default_rng(0)
    line("Effects", "Either leads", "The first adds", "The second adds")
    for effects in ((0, 0), (0.5, 0), (0.5, 0.5)):
        line(effects, *np.sum([claims(np.array(effects), rng) for _ in range(runs)], axis=0))
    patients = pd.read_csv(DATA / "tcga/patients.csv").reset_index()
    kidneys = patients.merge(pd.read_parquet(DATA / "tcga/kidney-reports.parquet")[["id", "embedding"]])
    vectors = np.load(DATA / "tcga/slides.npy")[kidneys.pop("index")], np.stack(kidneys.pop("embedding"))
    found = np.array([shuffled_likeness(*vectors, pd.factorize(kidneys["site"])[0], rng) for _ in range(runs // 2)])
    line("Shuffled: alike within sites, regardless of them; most recovered", *found[:, :2].sum(0), found[:, 2].max())
    given = {"id": "id", "time": "time", "event": "event", "nuisance": "site", "group": "grade", "quiet": True}
    results = (am.explain(kidneys, model=am.from_arrays(each), **given) for each in vectors)
    print(am.compare(*results, names=("slides", "reports")))
