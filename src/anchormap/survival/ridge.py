"""Ridge Cox regression of a wide matrix, with its penalty chosen by cross-validation within the given rows.

The penalty is the same in any orthogonal basis. In that of the principal components there are no more coefficients
than rows, and their information is nearly diagonal, so the optimiser seldom needs to work it out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, chunks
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


def _components(x: Matrix) -> Matrix:
    """The principal axes of a centred matrix as (columns, axes), from the smaller of its two Gram matrices."""
    is_wide = x.shape[1] > len(x)
    squares, axes = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    kept = squares > ROUNDING**2 * squares[-1]
    return x.T @ (axes[:, kept] / np.sqrt(squares[kept])) if is_wide else axes[:, kept]


def _path(x: Matrix, outcome: Outcome, penalties: Sequence[float], tolerance: float) -> Iterator[Vector]:
    """The coefficients of uncorrelated columns at each penalty, each from the last."""
    design, beta = Design([Block(x, outcome)], outcome, Efron, REUSE), np.zeros(x.shape[1])
    information = (outcome.weights @ outcome.event) * x.var(axis=0)
    for penalty in penalties:
        yield (beta := design.peak(penalty, tolerance, (beta, np.diag(1 / (information + penalty))))[0])


def _best_penalty(x: Matrix, outcome: Outcome, fold: Indices, penalties: Sequence[float]) -> float:
    """By the partial likelihood within each held-out fold. A concordance is noisier, and blind to calibration."""
    held = [own for at in np.unique(fold) if outcome.event[own := fold == at].any() and outcome.event[~own].any()]
    paths = [_path(x[~own], outcome.take(~own), penalties, ROUGH) for own in held]
    tests, scores = [(x[own], outcome.take(own)) for own in held], []
    for betas in zip(*paths, strict=True):
        scores.append(sum(Efron(rows @ beta, own).value for (rows, own), beta in zip(tests, betas, strict=True)))
        if scores[-1] < max(scores) - PAST_PEAK:
            break
    return penalties[int(np.argmax(scores or [0]))]


def fit_ridge(matrix: Matrix, outcome: Outcome, rows: Indices, fold: Indices, penalty: float | None = None) -> Ridge:
    """Learn from these `rows` alone, whose outcomes are known. `fold` parts them, to choose the penalty
    unless one is given.

    Columns are standardised, and a constant one gets no weight. Without events, none does.
    """
    x, own = matrix[rows].astype(float), outcome.take(rows)
    center, spread = x.mean(axis=0), x.std(axis=0)
    scale = np.where(varies := spread > ROUNDING * np.abs(center), spread, np.inf)
    penalties = (PENALTIES * max(varies.sum(), 1)).tolist()
    if not varies.any() or not own.event.any():
        return Ridge(center, scale, np.zeros(len(center)), penalties[0])
    own = own if own.weight is None else replace(own, weight=own.weight / own.weight.mean())
    x -= center
    x /= scale
    x = x @ (axes := _components(x))
    penalty = penalty or _best_penalty(x, own, fold, penalties)
    return Ridge(center, scale, axes @ next(_path(x, own, [penalty], EXACT)) / scale, penalty)
