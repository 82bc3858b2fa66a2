"""Subtypes in a wide embedding, found without outcomes.

A foundation model's strongest axes are stain, scanner and site, and an ordinary mixture spends its clusters on those.
Clusters that share one covariance look for gaps between rows instead, however much or little the rows vary there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from anchormap.arrays import Array, Indices, Mask, Matrix, correlations
from anchormap.explaining.anchors.mixture import QUICK_RESTARTS, fit_mixture, principal_components

TIED = "tied"
# Among more axes, or with fewer rows for each, chance leaves gaps as clear as a subtype's.
MOST_AXES, ROWS_PER_AXIS = 16, 20
# Enough to get past a few sites and scanners.
MOST_SPLITS = 6
# A smaller cluster is a few outliers.
LEAST_SHARE, LEAST_ROWS = 0.03, 10
# Memberships that correlate so well are one group.
SAME_GROUP = 0.8


@dataclass(frozen=True)
class TiedGaussian:
    """One covariance for all components, for whitened points: the identity, less the covariance of the means.

    The quadratic term is the same in every component, so its mean over the rows stands in for it. Densities are
    relative to a single Gaussian's.
    """

    ridge: float = 1e-3

    def statistics(self, points: Matrix) -> Matrix:
        return np.column_stack([points, np.ones(len(points))])

    def natural(self, means: Array, sizes: Array) -> Array:
        centers, shares = means[..., :-1], sizes / sizes.sum(axis=-1, keepdims=True)
        width = centers.shape[-1]
        covariance = (1 + self.ridge) * np.eye(width) - (centers * shares[..., None]).swapaxes(-1, -2) @ centers
        precision = np.linalg.inv(covariance)
        linear = centers @ precision
        common = np.linalg.slogdet(covariance)[1] + np.trace(precision, axis1=-2, axis2=-1) - width
        return np.concatenate([linear, -((linear * centers).sum(-1) + common[..., None])[..., None] / 2], axis=-1)


@dataclass(frozen=True)
class Partition:
    """`gain` is the log-likelihood over one Gaussian's, and `evidence` is that less Schwarz's penalty."""

    labels: Indices
    gain: float
    evidence: float

    @property
    def members(self) -> Mask:
        return np.unique(self.labels)[:, None] == self.labels

    @property
    def is_real(self) -> bool:
        sizes = np.bincount(self.labels)
        return self.evidence > 0 and len(sizes) > 1 and sizes.min() >= max(LEAST_ROWS, LEAST_SHARE * sizes.sum())


def whitened(embedding: Matrix) -> Matrix:
    scores = principal_components(embedding, int(np.clip(len(embedding) // ROWS_PER_AXIS, 2, MOST_AXES)))
    return scores / scores.std(axis=0)


def partition(points: Matrix, k: int, seed: int, restarts: int) -> Partition:
    family, (rows, width) = TiedGaussian(), points.shape
    fit = fit_mixture(family, points, k, seed=seed, restarts=restarts)
    labels = np.unique(fit.labels(family.statistics(points)), return_inverse=True)[1]
    return Partition(labels, fit.log_likelihood, fit.log_likelihood - (k - 1) * (width + 1) * np.log(rows) / 2)


def splits(points: Matrix, seed: int, restarts: int) -> list[Partition]:
    """Partitions in two, each in the space that the earlier ones leave, until one is no better than none. So a subtype
    that cuts across the sites stays whole."""
    found: list[Partition] = []
    while len(found) < MOST_SPLITS and points.shape[1]:
        found.append(split := partition(points, 2, seed, restarts))
        if split.evidence <= 0:
            break
        points = points @ null_space(points[split.labels == 0].mean(axis=0)[None])
    return found


def partitions(
    embedding: Matrix, most: int, *, seed: int, restarts: int, is_usable: Callable[[Partition], bool] = bool
) -> list[Partition]:
    """The best usable partition into at `most` so many clusters, and the splits that are not one of its clusters."""
    points = whitened(embedding)
    halves = [each for each in splits(points, seed, restarts) if each.is_real and is_usable(each)]
    wholes = [
        each for k in range(3, most + 1) if (each := partition(points, k, seed, restarts)).is_real and is_usable(each)
    ]
    best = max([*halves[:1], *wholes], key=lambda each: each.evidence, default=None)
    if best is None:
        return []
    groups = 1.0 * best.members.T
    return [best, *(each for each in halves if correlations(1.0 * each.members.T, groups).max() < SAME_GROUP)]


def subtype_members(embedding: Matrix, *, k: int, seed: int) -> Mask:
    """(groups, rows) of a resample, among which each of k subtypes should have its like."""
    points = whitened(embedding)
    found = splits(points, seed, 2 * QUICK_RESTARTS) if k == 2 else [partition(points, k, seed, 2 * QUICK_RESTARTS)]
    return np.vstack([each.members for each in found])
