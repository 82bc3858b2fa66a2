"""Whether anchors are supported where only the site bears on survival, and a subtype is found through the sites.

python -m benchmarks.nuisance_anchors [--runs N] [--first SEED] [--effort quick|full] [--blind] [CASE ...]

With --blind, the site is dropped and not given as a nuisance.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import anchormap as am
from anchormap.arrays import correlations, unit_rows
from anchormap.survival.estimates import LEVEL
from benchmarks.shared import DATA, line
from benchmarks.wide_embeddings import FOUND


def slides(cancer):
    table = pd.read_csv(DATA / "tcga/patients.csv")
    rows = table["cancer"] == cancer
    table = table.loc[rows, ["id", "time", "event", "age", "site"]].reset_index(drop=True)
    return table, np.load(DATA / "tcga/slides.npy")[rows].astype("f4")


def shuffled(cancer, seed):
    """Each patient has the outcome of another from the same site."""
    (table, vectors), rng = slides(cancer), np.random.default_rng(seed)
    other = table.index.to_series().groupby(table["site"]).transform(rng.permutation).to_numpy()
    return table.assign(time=table["time"].to_numpy()[other], event=table["event"].to_numpy()[other]), vectors, None


def planted(seed, *, is_known=False):
    """Real kidney slides and sites, with the subtype of `wide_embeddings`. Sites have hazards of their own. If the
    subtype `is_known`, a column has it, and no anchor tells anything beyond the features."""
    (table, vectors), rng = slides("KIRC"), np.random.default_rng(seed)
    member, site = rng.random(len(table)) < rng.uniform(0.15, 0.35), pd.factorize(table["site"])[0]
    gap = 8 / 6 * PCA(1, random_state=0).fit_transform(vectors).std()
    vectors = vectors + gap * member[:, None] * unit_rows(rng.normal(size=(1, vectors.shape[1])))
    hazard = rng.uniform(2.5, 3) ** member * rng.lognormal(0, 0.7, site.max() + 1)[site]
    death, end = rng.exponential(1 / hazard), rng.uniform(0, 2.5, len(table))
    table = table.assign(time=1_000 * np.minimum(death, end), event=1 * (death <= end))
    return table.assign(subtype=1 * member) if is_known else table, vectors, member


CASES = {cancer: partial(shuffled, cancer) for cancer in ("LGG", "KIRC", "LIHC")}
CASES |= {"planted": planted, "known": partial(planted, is_known=True)}


def run(case, seed, effort, is_blind):
    table, vectors, member = CASES[case](seed)
    options = {"id": "id", "time": "time", "event": "event", "drop" if is_blind else "nuisance": "site"}
    model = am.from_arrays(embedding=vectors)
    result = am.explain(table, model=model, seed=seed, effort=effort, jobs=1, quiet=True, **options)
    supported = result.anchors.query("verdict == 'supported'")
    projections = np.nan_to_num(result.rows[supported["anchor"]].to_numpy(float))
    alike = 0 if member is None else correlations(projections, 1.0 * member[:, None]).max(initial=0)
    is_supported, adds = len(supported) > 0, result.summary.get("added", {}).get("verdict") == "adds"
    return is_supported, adds, is_supported or adds, (supported["beyond_p"] <= LEVEL).any(), alike


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first", type=int, default=1_000)
    parser.add_argument("--effort", default="full")
    parser.add_argument("--blind", action="store_true")
    given = parser.parse_args()
    line(
        "Case", "Runs", "Any supported", "Adds", "Either", "Beyond the features", "Subtype found", "Median r", "Worst r"
    )
    for case in given.cases:
        seeds = range(given.first, given.first + given.runs)
        *claims, alike = np.array([run(case, seed, given.effort, given.blind) for seed in seeds]).T
        found = (alike >= FOUND).sum(), np.median(alike), alike.min()
        line(case, given.runs, *(int(each.sum()) for each in claims), *found)
