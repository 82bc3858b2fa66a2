"""Diffusion maps, with Nyström's extension to new rows (Cloninger et al. 2016, eq. 9 to 11)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh
from scipy.spatial import KDTree

from anchormap.arrays import Matrix, Vector
from anchormap.geometry.kernel import Distances, Kernel, fit_kernel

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
