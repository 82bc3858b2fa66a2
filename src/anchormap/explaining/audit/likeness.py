"""How alike two embeddings of the same people are, and how much of a projection an embedding can recover."""

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector

FLIPS = 999
# As multiples of the mean eigenvalue: from hardly any shrinkage to nearly all.
PENALTIES = np.logspace(-4, 4, 17)
# With fewer, a ridge's R² is mostly noise.
LEAST_ROWS = 10


def contrasts(values: Matrix, group: Indices) -> tuple[Matrix, Indices]:
    """Helmert's contrasts within groups, and the row of each: every row but a group's first, less the mean of those
    before it. They have the cross products of rows centred on their group's mean. But those are correlated, so that
    one would give away another that was left out, and contrasts are not."""
    frame = pd.DataFrame(values, dtype=float)
    frame -= frame.groupby(group).transform("first")
    before = frame.groupby(group).cumcount().to_numpy()
    rows = np.flatnonzero(before)
    own, sums, size = frame.to_numpy()[rows], frame.groupby(group).cumsum().to_numpy()[rows], before[rows, None]
    return (own - (sums - own) / size) * np.sqrt(size / (size + 1)), rows


def alignment(first: Matrix, second: Matrix, group: Indices, axes: Indices) -> tuple[float, float]:
    """Linear centred kernel alignment within groups, and the figure that chance passes 1 time in 20.

    Only rows in the same `axes` are paired, and no group spans two. No row is paired with itself: those pairs make
    any two wide embeddings look alike. Chance flips the signs of one embedding's contrasts.
    """
    (x, rows), (y, _) = contrasts(first, group), contrasts(second, group)
    rng, products, squares = np.random.default_rng(0), np.zeros(FLIPS + 1), np.zeros(2)
    for own in (axes[rows] == at for at in np.unique(axes[rows])):
        kernels = [each[own] @ each[own].T for each in (x, y)]
        for kernel in kernels:
            np.fill_diagonal(kernel, 0)
        signs = np.vstack([np.ones(own.sum()), rng.choice([-1.0, 1.0], (FLIPS, own.sum()))])
        products += (signs @ (kernels[0] * kernels[1]) * signs).sum(axis=1)
        squares += [np.vdot(kernel, kernel) for kernel in kernels]
    if len(rows) < LEAST_ROWS or not squares.all():
        return np.nan, np.nan
    products /= np.sqrt(squares).prod()
    return float(products[0]), float(np.quantile(products[1:], 0.95, method="higher"))


def _left_out_errors(x: Matrix, y: Matrix) -> Matrix:
    """A ridge regression's leave-one-out sums of squares, as (penalties, columns of y)."""
    spread = np.linalg.norm(x, axis=0)
    u, singular, _ = np.linalg.svd(x / np.where(spread > 0, spread, np.inf), full_matrices=False)
    shrinks = singular**2 / (singular**2 + PENALTIES[:, None] * (np.mean(singular**2) or 1))
    along, squared = u.T @ y, u**2
    errors = ((y - u @ (each[:, None] * along)) / (1 - squared @ each)[:, None] for each in shrinks)
    return np.array([(each**2).sum(axis=0) for each in errors])


def recovered(embedding: Matrix, projections: Matrix, group: Indices, axes: Indices) -> Vector:
    """For each column of `projections`, the share of its variance within groups that the embedding predicts for a row
    that was left out. Each set of `axes` has its own regression."""
    (x, rows), (y, _) = contrasts(embedding, group), contrasts(projections, group)
    if len(rows) < LEAST_ROWS:
        return np.full(projections.shape[1], np.nan)
    owns = (axes[rows] == at for at in np.unique(axes[rows]))
    errors, whole = np.sum([_left_out_errors(x[own], y[own]) for own in owns], axis=0), (y**2).sum(axis=0)
    return np.maximum(1 - errors.min(axis=0) / np.where(whole > 0, whole, np.nan), 0)
