"""The leading axes of points with thousands of coordinates."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from anchormap.arrays import Matrix, Vector

META_AXES = 96


def leading_axes(points: Matrix) -> tuple[Vector, Matrix, float]:
    """The center, the axes as columns, and the share of variance that they keep."""
    center = points.mean(axis=0)
    centered = points - center
    _, spread, axes = randomized_svd(centered, META_AXES, n_iter=3, random_state=0)
    return center, axes.T, float((spread**2).sum() / np.square(centered).sum(dtype=float))
