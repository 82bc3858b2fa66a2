"""Diffusion maps, with Nyström's extension to new rows (Cloninger et al. 2016, eq. 9 to 11)."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh
from scipy.spatial import KDTree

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


NEIGHBOURS = 64
EIGENVECTORS = 30
DIMENSION_CUTOFF = 0.01
# A graph in pieces is joined by letting this share of each step jump to any row.
JUMP = 0.02
HARMONIC_RESIDUAL = 0.75


@dataclass(frozen=True)
class Diffusion:
    """The Markov matrix's non-trivial eigenpairs. Each vector has unit variance under the stationary law."""

    kernel: Kernel
    values: Vector
    vectors: Matrix
    jump: float
    pieces: int

    @property
    def mixing_time(self) -> float:
        """t = 1 / (1 - lambda_1), the mean time to cross the data."""
        return float(1 / max(1 - self.values[0], 1e-9))

    def weights(self, time: float | None = None) -> Vector:
        """lambda^t, by default at the mixing time."""
        return np.maximum(self.values, 0) ** (self.mixing_time if time is None else time)

    @property
    def dimension(self) -> int:
        return int((self.weights() > DIMENSION_CUTOFF).sum())

    def extend(self, points: Matrix, distances: Distances) -> tuple[Matrix, Vector]:
        """The eigenvectors at any rows, and each row's squared distance to its nearest landmark.

        At the landmarks the eigenvectors have their fitted values.
        """
        total, size = self.jump * self.vectors.sum(axis=0), self.jump * len(self.vectors)
        parts = [
            ((kernel @ self.vectors + total) / (kernel.sum(axis=1) + size)[:, None], nearest)
            for kernel, nearest in self.kernel.rows(points, distances)
        ]
        steps, nearest = (np.concatenate(each) for each in zip(*parts, strict=True))
        return steps / np.where(np.abs(self.values) > 1e-9, self.values, np.inf), nearest


def _leading_eigenpairs(times: Callable[[Matrix], Matrix], size: int, number: int) -> tuple[Vector, Matrix]:
    if size > max(100, 10 * number):
        operator = LinearOperator((size, size), times, dtype=float)
        # If iterating fails, the dense solver is slow but always converges.
        with suppress(ArpackError):
            return eigsh(operator, number, which="LA", v0=np.cos(np.arange(size)), maxiter=300)
    values, vectors = np.linalg.eigh(times(np.eye(size)))
    return values[-number:], vectors[:, -number:]


def markov_eigenpairs(kernel: Matrix | csr_array, jump: float, number: int) -> tuple[Vector, Matrix]:
    """The leading non-trivial eigenpairs of `kernel + jump` with its rows scaled to sum to 1.

    Each vector's longer tail is made positive, so that a second run gives the same signs.
    """
    root = np.sqrt(kernel.sum(axis=1) + jump * kernel.shape[0])[:, None]

    def times(vectors: Matrix) -> Matrix:
        scaled = vectors.reshape(len(root), -1) / root
        return (kernel @ scaled + jump * scaled.sum(axis=0)) / root

    values, vectors = _leading_eigenpairs(times, len(root), number + 1)
    vectors = vectors[:, -2::-1] / root * np.linalg.norm(root)
    return values[-2::-1], vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)


def fit_diffusion(
    landmarks: Matrix,
    distances: Distances,
    *,
    neighbours: int = NEIGHBOURS,
    epsilon: float | None = None,
    number: int = EIGENVECTORS,
) -> Diffusion:
    """Eigenpairs for distinct landmarks, largest first."""
    kernel = fit_kernel(landmarks, distances, neighbours, epsilon)
    matrix = sparse.vstack([part for part, _ in kernel.rows(landmarks, distances)], format="csr")
    pieces = connected_components(matrix > 1e-8, directed=False)[0]
    jump = JUMP * matrix.sum() / len(landmarks) ** 2 if pieces > 1 else 0.0
    return Diffusion(kernel, *markov_eigenpairs(matrix, jump, number), jump, pieces)


def unexplained(known: Matrix, vectors: Matrix) -> Vector:
    """The share of each vector's spread that its neighbours in the `known` coordinates don't predict."""
    neighbours = KDTree(known).query(known, min(len(known), 16))[1][:, 1:]
    return np.std(vectors - vectors[neighbours].mean(axis=1), axis=0) / np.maximum(vectors.std(axis=0), 1e-300)


def independent_axes(vectors: Matrix, number: int) -> list[int]:
    """The first axes that are no harmonics of earlier ones (after Dsilva et al. 2018).

    Where none is clearly new, the least predictable is taken.
    """
    chosen = [0]
    while len(chosen) < min(number, vectors.shape[1]):
        others = [axis for axis in range(vectors.shape[1]) if axis not in chosen]
        residuals = unexplained(vectors[:, chosen], vectors[:, others])
        chosen.append(others[int(np.argmax(np.minimum(residuals, HARMONIC_RESIDUAL)))])
    return chosen
