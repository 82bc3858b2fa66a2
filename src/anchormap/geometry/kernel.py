"""A sparse Gaussian kernel against fixed landmarks, which treats old and new rows alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anchormap.arrays import Matrix, Vector, chunks

SCALE_NEIGHBOUR = 10
# The k-th neighbour must stay within reach when its distance is computed again with other rounding.
SLACK = 1 + 1e-7

Distances = Callable[[Matrix], Matrix]
"""From some rows to their squared distances from every landmark."""


def squared_distances(points: Matrix, landmarks: Matrix) -> Matrix:
    center = landmarks.mean(axis=0)
    points, landmarks = points - center, landmarks - center
    left = np.column_stack([-2 * points, (points**2).sum(axis=1), np.ones(len(points))])
    return left @ np.column_stack([landmarks, np.ones(len(landmarks)), (landmarks**2).sum(axis=1)]).T


def reach_and_scale(distances: Matrix, neighbours: int) -> tuple[Vector, Vector]:
    """Each row's squared distance to its last neighbour, and to the one that sets its scale.

    A landmark counts as its own first neighbour.
    """
    last = min(neighbours, distances.shape[1]) - 1
    nearest = np.sort(np.partition(distances, last, axis=1)[:, : last + 1], axis=1)
    return nearest[:, -1] * SLACK, nearest[:, min(SCALE_NEIGHBOUR, last)]


@dataclass(frozen=True)
class Kernel:
    """exp(-squared distance / eps) between two rows if either is among the other's neighbours.

    Without a fixed `epsilon`, eps is the mean of the two rows' own scales. The usual
    product of their roots would leave a wild outlier almost unconnected, with an axis to itself.
    """

    neighbours: int
    epsilon: float | None
    reach: Vector
    scale: Vector

    def rows(self, points: Matrix, distances: Distances) -> Iterator[tuple[sparse.csr_array, Vector]]:
        """The kernel from each chunk of points to the landmarks, and their least squared distances."""
        floor = 1e-6 * np.median(self.scale) + 1e-300
        for part in chunks(len(points), width=4 * len(self.reach)):
            squared = distances(points[part])
            reach, scale = reach_and_scale(squared, self.neighbours)
            is_joined = (squared <= reach[:, None]) | (squared <= self.reach)
            row, column = np.divmod(np.flatnonzero(is_joined), len(self.reach))
            epsilon = self.epsilon or np.maximum((scale[row] + self.scale[column]) / 2, floor)
            # Distances count from the nearest landmark, which is 0 for a landmark itself. That scales a
            # far row's weights by a constant, which Markov normalisation removes, and keeps them above 0.
            exponent = np.maximum(squared[row, column], 0) / epsilon
            starts = np.searchsorted(row, np.arange(len(squared) + 1))
            weights = np.exp(np.minimum.reduceat(exponent, starts[:-1])[row] - exponent)
            yield (
                sparse.csr_array((weights, column, starts), squared.shape),
                np.minimum.reduceat(squared[row, column], starts[:-1]),
            )


def fit_kernel(landmarks: Matrix, distances: Distances, neighbours: int, epsilon: float | None) -> Kernel:
    parts = chunks(len(landmarks), width=4 * len(landmarks))
    reach, scale = np.hstack([reach_and_scale(distances(landmarks[part]), neighbours) for part in parts])
    return Kernel(neighbours, epsilon, reach, scale)
