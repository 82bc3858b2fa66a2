"""Whether a subtype planted in a wide embedding is found and supported, and nothing is where there is nothing.

python -m benchmarks.wide_embeddings [--small] [--runs N] [--first SEED] [CASE ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import anchormap as am
from anchormap.arrays import correlations, unit_rows
from benchmarks.shared import DATA, line

ROWS, WIDTH = 300, 1_536
# An anchor is the subtype if its projections correlate so well with membership.
FOUND = 0.7


def simulate(seed, *, decay=0.0, gap=8.0, sites=0, is_unit=False, is_prognostic=True):
    """A subtype of 15 to 35% with a hazard ratio of 2.5 to 3, `gap` away from the rest. About two in three die.

    Without `decay` every axis has a standard deviation of 1. With it the j-th has 6 / j^(decay / 2), about a common
    offset. Neither those axes nor the `sites`, which lie half as far apart again as the subtype, bear on survival.
    """
    rng = np.random.default_rng(seed)
    member = rng.random(ROWS) < rng.uniform(0.15, 0.35)
    vectors = rng.normal(size=(ROWS, WIDTH))
    if decay:
        vectors = 6 * vectors / np.arange(1, WIDTH + 1) ** (decay / 2) + rng.normal(size=WIDTH)
    vectors += gap * member[:, None] * unit_rows(rng.normal(size=(1, WIDTH)))
    if sites:
        vectors += (1.5 * gap / np.sqrt(2) * unit_rows(rng.normal(size=(sites, WIDTH))))[rng.integers(sites, size=ROWS)]
    return outcomes(rng, member & is_prognostic), (unit_rows(vectors) if is_unit else vectors).astype("f4"), member


def outcomes(rng, member):
    death, end = rng.exponential(size=ROWS) / rng.uniform(2.5, 3) ** member, rng.uniform(0, 2.5, ROWS)
    table = pd.DataFrame({"id": range(ROWS), "time": 1_000 * np.minimum(death, end), "event": 1 * (death <= end)})
    return table.assign(age=rng.normal(60, 10, ROWS).round())


def slides(rng, cancers):
    table = pd.read_csv(DATA / "tcga/patients.csv")
    rows = rng.choice(np.flatnonzero(table["cancer"].isin(cancers)), ROWS, replace=False)
    return table.loc[rows, ["time", "event"]], np.load(DATA / "tcga/slides.npy")[rows].astype("f4")


def planted_slides(seed):
    """Real kidney slides, 192 wide, with their sites and outliers. The gap is to their first axis as in `simulate`."""
    rng = np.random.default_rng(seed)
    vectors, member = slides(rng, ["KIRC"])[1], rng.random(ROWS) < rng.uniform(0.15, 0.35)
    gap = 8 / 6 * PCA(1, random_state=0).fit_transform(vectors).std()
    return outcomes(rng, member), vectors + gap * member[:, None] * unit_rows(rng.normal(size=(1, 192))), member


def shuffled_slides(seed):
    """Real slides of three cancers, with each other's outcomes."""
    rng = np.random.default_rng(seed)
    table, vectors = slides(rng, ["KIRC", "LGG", "LIHC"])
    table = table.iloc[rng.permutation(ROWS)].assign(id=range(ROWS), age=rng.normal(60, 10, ROWS).round())
    return table.reset_index(drop=True), vectors, None


PLANTED = {
    "isotropic": simulate,
    "decaying": partial(simulate, decay=1.0),
    "unit": partial(simulate, decay=1.0, is_unit=True),
    "sites": partial(simulate, decay=1.0, sites=3),
    "faint": partial(simulate, decay=1.0, gap=6.0),
    "buried": partial(simulate, decay=1.0, gap=4.0),
    "slides": planted_slides,
}
NULLS = {
    "noise": partial(simulate, gap=0.0, is_prognostic=False),
    "unrelated": partial(simulate, decay=1.0, sites=3, is_prognostic=False),
    "shuffled": shuffled_slides,
}


def peer(vectors, member):
    """The best cluster of k-means on 16 principal axes, where the truth picks the cluster and k."""
    points = PCA(16, random_state=0).fit_transform(vectors)
    groups = [np.eye(k)[KMeans(k, n_init=3, random_state=0).fit_predict(points)] for k in range(2, 11)]
    return correlations(np.hstack(groups), 1.0 * member[:, None]).max()


def run(case, seed, effort):
    """Whether any anchor is supported; the best correlation of one that is with the subtype; and the peer's."""
    table, vectors, member = (PLANTED | NULLS)[case](seed)
    options = {"id": "id", "time": "time", "event": "event", "jobs": 1, "quiet": True}
    result = am.explain(table, model=am.from_arrays(embedding=vectors), seed=seed, effort=effort, **options)
    supported = result.anchors.loc[result.anchors["verdict"] == "supported", "anchor"]
    if case in NULLS:
        return len(supported) > 0, np.nan, np.nan
    alike = correlations(np.nan_to_num(result.rows[supported].to_numpy(float)), 1.0 * member[:, None])
    return len(supported) > 0, alike.max(initial=0), peer(vectors, member)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*PLANTED, *NULLS])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first", type=int, default=1_000)
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    seeds, effort = (range(1), "quick") if given.small else (range(given.first, given.first + given.runs), "full")
    line("Case", "Runs", "Any supported", "Found and supported", "Median r", "Worst r", "k-means finds")
    for case in given.cases:
        supported, alike, rival = np.array([run(case, seed, effort) for seed in seeds]).T
        planted = (alike >= FOUND).sum(), np.median(alike), alike.min(), (rival >= FOUND).sum()
        line(case, len(seeds), int(supported.sum()), *(planted if case in PLANTED else [""] * 4))
