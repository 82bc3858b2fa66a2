"""Clusters of the anchor rows, for each number of clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from anchormap.arrays import Indices, Matrix, sample, unit_rows
from anchormap.catalogue.codes import Code
from anchormap.explaining.anchors.mixture import (
    RESTARTS,
    STEPS,
    TOLERANCE,
    Family,
    Gaussian,
    Mixture,
    VonMisesFisher,
    fit_mixture,
    run_em,
)
from anchormap.messages import InputError, Notice
from anchormap.runtime import Runtime
from anchormap.survival.concordance import harrell
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome

ROWS_PER_CLUSTER = 5
P_LIMIT = 0.25
QUICK_RESTARTS = 20
GAUSSIAN_WIDTH = 8
# Restarts only have to tell their basins apart. Ten clusters' means span ten axes, and each gets a hundred rows.
SKETCH_WIDTH, SKETCH_ROWS = 16, 1_000


@dataclass(frozen=True)
class Clustering:
    """Labels from 0, without gaps, for the anchor rows."""

    labels: Indices
    log_likelihood: float


@dataclass(frozen=True)
class Space:
    """Embeddings as a mixture sees them."""

    family: Family
    points: Matrix

    @cached_property
    def _statistics(self) -> Matrix:
        return self.family.statistics(self.points)

    @cached_property
    def _sketch(self) -> tuple[Indices, Matrix]:
        """Some rows, on their leading axes."""
        from sklearn.utils.extmath import randomized_svd

        rows = sample(np.arange(len(self.points)), SKETCH_ROWS, seed=0)
        scores, spread, _ = randomized_svd(self.points[rows], SKETCH_WIDTH, n_iter=2, random_state=0)
        return rows, scores * spread

    def _fit(self, k: int, seed: int, restarts: int) -> Mixture:
        """The restarts of a wide embedding run on a sketch, and the best then settles on all rows and columns."""
        if (width := self.points.shape[1]) <= SKETCH_WIDTH:
            return fit_mixture(self.family, self.points, k, seed=seed, restarts=restarts)
        (rows, sketch), family = self._sketch, VonMisesFisher(width)
        labels = fit_mixture(family, sketch, k, seed=seed, restarts=restarts).labels(family.statistics(sketch))
        sums = (np.unique(labels)[:, None] == labels) @ self._statistics[rows]
        return run_em(self.family, self._statistics, sums[None], steps=STEPS, tolerance=TOLERANCE)[0]

    def cluster(self, k: int, *, seed: int, restarts: int = RESTARTS) -> Clustering:
        fit = self._fit(k, seed, restarts)
        return Clustering(np.unique(fit.labels(self._statistics), return_inverse=True)[1], fit.log_likelihood)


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
        return Space(VonMisesFisher(), unit_rows(embeddings))
    points = principal_components(embeddings, int(np.clip(len(embeddings) // 15, 2, GAUSSIAN_WIDTH)))
    return Space(Gaussian(points.shape[1]), points / np.sqrt(points.var(axis=0).sum()))


def why_no_clusters(embeddings: Matrix) -> str | None:
    """The reason why directions among clusters would mean nothing, if there is one."""
    if np.ptp(embeddings, axis=0).max() <= 1e-6 * np.abs(embeddings).max():
        return "has collapsed to a point"
    if embeddings.shape[1] == 1:
        return "is one column wide"
    return None


def most_clusters(embeddings: Matrix) -> int:
    """The largest k that the rows can fill."""
    distinct = len({row.tobytes() for row in embeddings[:5_000] + 0.0})
    return min(max(2, len(embeddings) // ROWS_PER_CLUSTER), distinct)


def separated(p_values: Mapping[int, Sequence[float]]) -> list[int]:
    """The numbers of clusters at which every pair's p-value is within P_LIMIT. One that fails rules out no later one:
    two clusters may each hold half of a third. Where all fail, since some kinds fare alike, it is the number whose
    best pair is clearest, if that is beyond chance among all the pairs tried."""
    whole = {k: own for k, own in sorted(p_values.items()) if len(own) == k * (k - 1) // 2}
    if passed := [k for k, own in whole.items() if max(own) <= P_LIMIT]:
        return passed
    adjusted = {k: min(own) * len(own) * len(whole) for k, own in whole.items()}
    return [k for k in sorted(adjusted, key=adjusted.__getitem__)[:1] if adjusted[k] <= LEVEL]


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


def cluster_each(
    space: Space, sizes: Sequence[int], runtime: Runtime, *, seed: int, restarts: int = RESTARTS
) -> dict[int, Clustering]:
    """A clustering for each k. The largest go first, so that the threads finish together."""
    sizes, cluster = sorted(sizes, reverse=True), partial(space.cluster, seed=seed, restarts=restarts)
    return dict(zip(sizes, runtime.map("Clusters", cluster, [(k,) for k in sizes], share="threads"), strict=True))


EXTREME, CLUMPED, CROWDED = 0.95, 0.7, 0.97
_REMEDY = "Train with a unit norm, and perhaps with --uniformity."


def _norms_know_more(embeddings: Matrix, projections: Matrix, outcome: Outcome) -> bool:
    scores = np.vstack([np.linalg.norm(embeddings, axis=1), np.nan_to_num(projections.T)])[:, outcome.known]
    known = outcome.take(outcome.known)
    skill = np.abs(harrell(scores, known) - 0.5)
    return bool(skill[0] > max(0.1, 1 / np.sqrt(max(known.event.sum(), 1)), 2 * skill[1:].max(initial=0)))


def magnitude_notices(embeddings: Matrix, projections: Matrix, outcome: Outcome | None) -> list[Notice]:
    """The arguments hold the same view rows."""
    notices, unit = [], is_unit(embeddings)
    # The share of projections near -1 or 1, for the typical anchor.
    if projections.size and (share := np.median((np.abs(projections) > EXTREME).mean(axis=0))) > CLUMPED:
        cause = (
            "The rows differ along one line only. --uniformity may spread them."
            if unit
            else f"The information seems to be in the embedding's length. {_REMEDY}"
        )
        message = f"{share:.0%} of the projections clump at -1 and 1, so the bins between say little. {cause}"
        notices.append(Notice(Code.CLUMPING, message))
    elif not unit and outcome is not None and _norms_know_more(embeddings, projections, outcome):
        message = (
            f"The embedding's length says far more about survival than any anchor, and angles ignore it. {_REMEDY}"
        )
        notices.append(Notice(Code.CLUMPING, message))
    if unit and (length := np.linalg.norm(embeddings.mean(axis=0))) > CROWDED:
        message = (
            f"The unit vectors crowd into one cap (their mean's length is {length:.2f}). --uniformity spreads them."
        )
        notices.append(Notice(Code.CROWDING, message))
    return notices
