"""The two-stage map: diffusion, local whitening, and diffusion again (Cloninger et al. 2016, 3.3)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial import KDTree

from anchormap.arrays import Array, Mask, Matrix, Vector
from anchormap.geometry.diffusion import Diffusion, fit_diffusion, independent_axes
from anchormap.geometry.kernel import squared_distances

AXES = 3
LOCAL_ROWS = 50
RIDGE = 0.1
DIMENSIONS = (3, 6)


@dataclass(frozen=True)
class LocalMetric:
    """d(x, y) = (x - y)' (S_x^-1 + S_y^-1) (x - y) / 2, with S_x the covariance of x's nearest landmarks.

    Eq. 10 as printed also subtracts each row's own local mean, which makes distant rows neighbours. This
    is the form of Singer and Coifman (2008), with a ridge in place of the pseudo-inverse.
    """

    landmarks: Matrix

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.landmarks)

    def precisions(self, points: Matrix) -> Array:
        near = self.landmarks[self._tree.query(points, min(LOCAL_ROWS, len(self.landmarks)))[1]]
        near -= near.mean(axis=1, keepdims=True)
        covariance = near.mT @ near / near.shape[1]
        ridge = RIDGE * np.einsum("rii->r", covariance) / points.shape[1] + 1e-6 * self.landmarks.var()
        return np.linalg.inv(covariance + ridge[:, None, None] * np.eye(points.shape[1]))

    def _terms(self, points: Matrix) -> tuple[Matrix, Matrix]:
        """(x - y)' A_x (x - y) is the product of x's first set of terms with y's second."""
        precisions = self.precisions(points)
        pulled = (precisions @ points[:, :, None])[:, :, 0]
        own = np.column_stack([precisions.reshape(len(points), -1), -2 * pulled, (pulled * points).sum(axis=1)])
        squares = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
        return own, np.column_stack([squares, points, np.ones(len(points))])

    @cached_property
    def _landmark_terms(self) -> Matrix:
        return np.hstack(self._terms(self.landmarks)[::-1]).T / 2

    def __call__(self, points: Matrix) -> Matrix:
        return np.hstack(self._terms(points)) @ self._landmark_terms


@dataclass(frozen=True)
class Chart:
    """Places rows on the map, by Nyström's extension twice. Each stage keeps only its chosen axes."""

    landmarks: Matrix
    first: Diffusion
    second: Diffusion

    @cached_property
    def _metric(self) -> LocalMetric:
        return LocalMetric(self.first.vectors * _lengths(self.first))

    def place(self, points: Matrix) -> tuple[Matrix, Mask]:
        """Coordinates of shape (rows, AXES), and which rows are far from every landmark."""
        diffused, nearest = self.first.extend(points, partial(squared_distances, landmarks=self.landmarks))
        coordinates = self.second.extend(diffused * _lengths(self.first), self._metric)[0] * _lengths(self.second)
        return coordinates, nearest > np.quantile(self.first.kernel.scale, 0.995)


def _lengths(diffusion: Diffusion) -> Vector:
    """Each axis's length relative to the longest: in a box, 1 - lambda goes as one over the length squared.

    The paper scales by lambda^t at the mixing time. That shrinks an axis a quarter as long as the score's
    by e^-15, and leaves only the score's own harmonics: a parabola.
    """
    gaps = np.maximum(1 - diffusion.values, 1e-9)
    return np.sqrt(gaps.min() / gaps)


def _without_harmonics(diffusion: Diffusion, number: int) -> Diffusion:
    axes = independent_axes(diffusion.vectors, number)
    return replace(diffusion, values=diffusion.values[axes], vectors=diffusion.vectors[:, axes])


def fit_chart(points: Matrix) -> Chart:
    """The map of these rows. Equal rows count once, and their order doesn't matter."""
    landmarks = np.unique(points, axis=0)
    first = fit_diffusion(landmarks, partial(squared_distances, landmarks=landmarks))
    first = _without_harmonics(first, int(np.clip(first.dimension, *DIMENSIONS)))
    metric = LocalMetric(first.vectors * _lengths(first))
    return Chart(landmarks, first, _without_harmonics(fit_diffusion(metric.landmarks, metric), AXES))
