"""Ridge Cox regression of a wide matrix, with its penalty chosen by cross-validation within the given rows.

The information is nearly a multiple of the columns' Gram matrix. One eigendecomposition inverts that for every
penalty, so the optimiser seldom needs to work the information out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator

from anchormap.arrays import Indices, Mask, Matrix, Vector, chunks
from anchormap.survival.cox import Block, Design, Efron
from anchormap.survival.outcome import Outcome

# For each column. With the first, a log risk has a prior spread of 0.01, and with the last, of 10.
PENALTIES = np.logspace(4, -2, 19)
# A held-out likelihood this far below its best is past its peak, and the lighter penalties are the slow ones.
PAST_PEAK = 3.0
# Of a log risk. Choosing among penalties that are twofold apart takes less than the fit that is kept.
ROUGH, EXACT = 1e-2, 1e-5
# Steps between two exact informations. A fit from its neighbour on the path takes about five.
REUSE = 30
# Single precision leaves this share of a column's size in doubt.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Ridge:
    """A log risk of `weights` @ (x - `center`). The `penalty` was on columns divided by their `scale`."""

    center: Vector
    scale: Vector
    weights: Vector
    penalty: float

    def log_risk(self, x: Matrix) -> Vector:
        return np.concatenate([(x[part] - self.center) @ self.weights for part in chunks(len(x), width=x.shape[1])])


def _row_space(x: Matrix) -> Matrix:
    """An orthonormal basis of a wide matrix's rows, as (columns, axes). The penalty is the same in it."""
    squares, axes = np.linalg.eigh(x @ x.T)
    kept = squares > ROUNDING**2 * squares[-1]
    return x.T @ (axes[:, kept] / np.sqrt(squares[kept]))


@dataclass(frozen=True)
class Spectrum:
    """The principal `axes` of centred columns, and their `variances`. They guide the steps but don't move the peak, so
    single precision will do."""

    variances: Vector
    axes: Matrix

    @classmethod
    def of(cls, x: Matrix) -> "Spectrum":
        squares, axes = linalg.eigh(x.T @ x, driver="evd", overwrite_a=True)
        return cls(squares.clip(0) / len(x), axes)

    def inverse(self, events: float, penalty: float) -> LinearOperator:
        """Of the penalised information, roughly."""
        axes, along = self.axes, (events * self.variances + penalty).astype(self.axes.dtype)
        return LinearOperator(axes.shape, lambda v: axes @ (v.astype(axes.dtype) @ axes / along), dtype=float)


def _path(
    x: Matrix, spectrum: Spectrum, outcome: Outcome, penalties: Sequence[float], tolerance: float
) -> Iterator[tuple[Vector, Vector]]:
    """At each penalty the coefficients, each from the last, and the log risks up to a constant."""
    design, beta = Design([Block(x, outcome)], outcome, Efron, REUSE), np.zeros(x.shape[1])
    for penalty in penalties:
        beta, now, _ = design.peak(
            penalty, tolerance, (beta, spectrum.inverse(outcome.weights @ outcome.event, penalty))
        )
        yield beta, now.likelihoods[0].log_risk


def _set_aside(outcome: Outcome, held: Mask) -> Outcome:
    """In a stratum without events these rows teach nothing, and the matrix need not be copied without them."""
    stratum = np.where(held, 0, 1 if outcome.stratum is None else outcome.stratum + 1)
    return replace(outcome, event=outcome.event & ~held, stratum=stratum)


def _best_penalty(x: Matrix, spectrum: Spectrum, outcome: Outcome, fold: Indices, penalties: Sequence[float]) -> float:
    """By the partial likelihood within each held-out fold. A concordance is noisier, and blind to calibration."""
    held = [own for at in np.unique(fold) if outcome.event[own := fold == at].any() and outcome.event[~own].any()]
    paths = [_path(x, spectrum, _set_aside(outcome, own), penalties, ROUGH) for own in held]
    tests, scores = [(own, outcome.take(own)) for own in held], []
    for fits in zip(*paths, strict=True):
        scores.append(sum(Efron(risk[rows], own).value for (rows, own), (_, risk) in zip(tests, fits, strict=True)))
        if scores[-1] < max(scores) - PAST_PEAK:
            break
    return penalties[int(np.argmax(scores or [0]))]


def fit_ridge(matrix: Matrix, outcome: Outcome, rows: Indices, fold: Indices, penalty: float | None = None) -> Ridge:
    """Learn from these `rows` alone, whose outcomes are known. `fold` parts them, to choose the penalty
    unless one is given.

    Columns are standardised, and a constant one gets no weight. Without events, none does.
    """
    x, own = matrix[rows].astype(float), outcome.take(rows)
    x -= (center := x.mean(axis=0))
    spread = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    scale = np.where(varies := spread > ROUNDING * np.abs(center), spread, np.inf)
    penalties = (PENALTIES * max(varies.sum(), 1)).tolist()
    if not varies.any() or not own.event.any():
        return Ridge(center, scale, np.zeros(len(center)), penalties[0])
    own = own if own.weight is None else replace(own, weight=own.weight / own.weight.mean())
    x /= scale
    basis = _row_space(x) if x.shape[1] > len(x) else None
    x = x if basis is None else x @ basis
    spectrum = Spectrum.of(single := x.astype(np.float32))
    penalty = penalty or _best_penalty(single, spectrum, own, fold, penalties)
    beta, _ = next(_path(x, spectrum, own, [penalty], EXACT))
    return Ridge(center, scale, (beta if basis is None else basis @ beta) / scale, penalty)
