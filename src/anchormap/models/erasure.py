"""Taking out of an embedding all that a linear probe can read of some columns (LEACE; Belrose et al. 2023)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Matrix, Vector, chunks

# Relative to the largest, smaller variances and singular values are rounding.
ROUNDING = 1e-10


@dataclass(frozen=True)
class Eraser:
    """x - (x - center) @ reads @ writes, where `reads` is (width, rank) and `writes` is (rank, width)."""

    center: Vector
    reads: Matrix
    writes: Matrix

    def __call__(self, embedding: Matrix) -> Matrix:
        erased = embedding.astype(np.result_type(embedding, np.float32))
        for part in chunks(len(erased), width=erased.shape[1]):
            erased[part] -= (erased[part] - self.center) @ self.reads @ self.writes
        return erased


def indicators(levels: Array) -> scipy.sparse.csr_array:
    """(rows, all levels), from one column of labels or from (rows, columns) of them. A gap is a level."""
    codes = [pd.factorize(each, use_na_sentinel=False)[0] for each in levels.reshape(len(levels), -1).T]
    return scipy.sparse.hstack([scipy.sparse.eye_array(each.max() + 1, format="csr")[each] for each in codes], "csr")


def shrunk_covariance(centred: Matrix) -> Matrix:
    """The best mix of the sample's covariance and a sphere (Bodnar, Gupta and Parolya 2014)."""
    covariance = centred.T @ centred / len(centred)
    trace, width = np.trace(covariance), len(covariance)
    unevenness = (covariance**2).sum() - trace**2 / width
    # The formula passes 1 for rows that are rounder than chance, and would then give negative variances.
    share = min(1.0, trace**2 / len(centred) / unevenness) if unevenness > 0 else 1.0
    return (1 - share) * covariance + share * trace / width * np.eye(width)


def fit_eraser(embedding: Matrix, levels: Array, *, least_share: float = 0.0, most: int | None = None) -> Eraser:
    """The least change after which every level has the same mean among these rows.

    Each level but one costs a dimension, so with more levels than dimensions nothing is left. To leave more, erase only
    the directions of whose variance the levels give the `least_share`, and at `most` so many, the largest shares first.
    """
    center = embedding.mean(axis=0, dtype=float)
    centred = embedding - center
    variances, axes = np.linalg.eigh(shrunk_covariance(centred))
    kept = variances > ROUNDING * variances[-1]
    axes, spreads = axes[:, kept], np.sqrt(variances[kept])
    members = indicators(levels)
    sums = members.T @ centred @ (axes / spreads)
    _, correlation, erased = np.linalg.svd(sums / np.sqrt(len(centred) * members.sum(axis=0))[:, None], False)
    erased = erased[correlation > max(ROUNDING, np.sqrt(least_share))][:most]
    return Eraser(center, (axes / spreads) @ erased.T, erased @ (axes * spreads).T)
