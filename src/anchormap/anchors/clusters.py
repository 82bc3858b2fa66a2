"""Clusters of the anchor rows, for each number of clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from anchormap.anchors.families import Family, Gaussian, VonMisesFisher
from anchormap.anchors.mixture import RESTARTS, fit_mixture
from anchormap.arrays import Indices, Matrix, sample, unit_rows
from anchormap.messages import InputError
from anchormap.runtime import Runtime

MOST_CLUSTERS = 10
ROWS_PER_CLUSTER = 5
P_LIMIT = 0.25
QUICK_RESTARTS = 20
GAUSSIAN_WIDTH = 8


@dataclass(frozen=True)
class Clustering:
    """Labels from 0, without gaps, for the anchor rows."""

    labels: Indices
    log_likelihood: float


@dataclass(frozen=True)
class Space:
    """Embeddings as a mixture sees them."""

    mixture: str
    family: Family
    points: Matrix

    def cluster(self, k: int, *, seed: int, restarts: int = RESTARTS) -> Clustering:
        fit = fit_mixture(self.family, self.points, k, seed=seed, restarts=restarts)
        labels = fit.labels(self.family.statistics(self.points))
        return Clustering(np.unique(labels, return_inverse=True)[1], fit.log_likelihood)


def is_unit(embeddings: Matrix) -> bool:
    """Whether every row has length 1, to the few digits that a file may keep."""
    return bool(np.abs(np.linalg.norm(embeddings, axis=1) - 1).max() < 0.02)


def principal_components(points: Matrix, most: int) -> Matrix:
    """The centred points on their leading axes, without those along which they don't vary."""
    centred = points - points.mean(axis=0)
    _, spread, axes = np.linalg.svd(centred[sample(np.arange(len(points)), 2_000, seed=0)], full_matrices=False)
    scores = centred @ axes[:most][spread[:most] >= 1e-5 * spread[0]].T
    return scores * np.where((scores**3).sum(axis=0) < 0, -1, 1)


def mixture_kind(embeddings: Matrix, wanted: str) -> str:
    return wanted if wanted != "auto" else "vmf" if is_unit(embeddings) else "gaussian"


def mixture_space(embeddings: Matrix, mixture: str) -> Space:
    """Von Mises-Fisher for unit vectors; otherwise Gaussian, on as many axes as the rows can fit."""
    if mixture_kind(embeddings, mixture) == "vmf":
        if not embeddings.any(axis=1).all():
            raise InputError("Some embeddings are all zeros and have no direction. Use --mixture gaussian.")
        return Space("vmf", VonMisesFisher(), unit_rows(embeddings))
    points = principal_components(embeddings, int(np.clip(len(embeddings) // 15, 2, GAUSSIAN_WIDTH)))
    return Space("gaussian", Gaussian(points.shape[1]), points / np.sqrt(points.var(axis=0).sum()))


def why_no_clusters(embeddings: Matrix) -> str | None:
    """The reason why directions among clusters would mean nothing, if there is one."""
    if np.ptp(embeddings, axis=0).max() <= 1e-6 * np.abs(embeddings).max():
        return "has collapsed to a point"
    if embeddings.shape[1] == 1:
        return "is one column wide"
    return None


def most_clusters(embeddings: Matrix) -> int:
    """The largest k that the rows can fill."""
    distinct = len(np.unique(embeddings[:5_000], axis=0))
    return min(max(2, len(embeddings) // ROWS_PER_CLUSTER), distinct)


def last_separated(max_p: Mapping[int, float]) -> int | None:
    """The last k before the largest pairwise p-value first exceeds P_LIMIT; None if the first does."""
    chosen = None
    for k in sorted(max_p):
        if not max_p[k] <= P_LIMIT:
            break
        chosen = k
    return chosen


def users_labels(clusterer: Any, embeddings: Matrix) -> Indices:
    """A scikit-learn clusterer's labels, from 0 without gaps; -1 stays in no cluster."""
    from sklearn.base import clone

    labels = np.asarray(clone(clusterer, safe=False).fit_predict(embeddings))
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))


def quick_labels(embeddings: Matrix, *, clusterer: Any, mixture: str, k: int, seed: int) -> Indices:
    """Clusters of a resample or of another embedding, with fewer restarts."""
    if why_no_clusters(embeddings):
        return np.zeros(len(embeddings), int)
    if clusterer is not None:
        return users_labels(clusterer, embeddings)
    return mixture_space(embeddings, mixture).cluster(k, seed=seed, restarts=QUICK_RESTARTS).labels


def cluster_each(space: Space, sizes: Sequence[int], runtime: Runtime, *, seed: int) -> dict[int, Clustering]:
    """A clustering for each k. The largest go first, so that the threads finish together."""
    sizes = sorted(sizes, reverse=True)
    found = runtime.map("Clusters", partial(space.cluster, seed=seed), [(k,) for k in sizes], share="threads")
    return dict(zip(sizes, found, strict=True))
