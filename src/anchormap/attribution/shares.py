"""Each feature's share of a prediction, from the predictions alone."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

from anchormap.arrays import Matrix, Vector, correlations, known_mean
from anchormap.tables.columns import Column

MOST_FEATURES, KNOTS = 100, (0, 0.25, 0.5, 0.75, 1)
# With fewer, curves of features that repeat each other would fit the noise, and cancel.
ROWS_PER_FEATURE = 20


def _basis(column: Column) -> Matrix:
    """Levels, or straight segments between the quartiles, and gaps; centred, and of unit variance together."""
    values, known = column.values, column.values[column.known]
    if column.levels is not None or not len(known):
        x = values[:, None] == np.unique(known)
    else:
        knots = np.unique(np.quantile(known, KNOTS))
        x = np.clip(np.where(column.known, values, np.median(known))[:, None], knots[:-1], knots[1:])
    x = np.column_stack([x, ~column.known]).astype(float)
    return linalg.orth(x - x.mean(axis=0), 1e-9)


def share_alone(column: Column, answers: Matrix) -> tuple[float, float]:
    """The most of an answer's variance that one feature's curve gives, and the p-value of that by an F test."""
    basis, answers = _basis(column), answers - answers.mean(axis=0)
    terms, left = basis.shape[1], len(answers) - basis.shape[1] - 1
    if not terms or left < 1:
        return 0.0, 1.0
    share = float((((basis.T @ answers) ** 2).sum(axis=0) / np.maximum((answers**2).sum(axis=0), 1e-300)).max())
    return share, float(stats.beta.sf(share, terms / 2, left / 2) * answers.shape[1])


def prediction_shares(columns: Sequence[Column], answers: Matrix) -> Vector:
    """The answers are fitted as a sum of one curve for each feature. A share is its curve's part of their variances.

    Of very many features, only those that go most with the answers by themselves are fitted.
    """
    answers, shares = answers - answers.mean(axis=0), np.zeros(len(columns))
    chosen = np.arange(len(columns))
    if len(columns) > (most := min(MOST_FEATURES, max(len(answers) // ROWS_PER_FEATURE, 10))):
        values = np.nan_to_num(np.array([each.values - known_mean(each.values) for each in columns])).T
        chosen = np.argsort(-np.abs(correlations(values, answers)).max(axis=1))[:most]
    if not (bases := [_basis(columns[at]) for at in chosen.tolist()]):
        return shares
    x = np.hstack(bases)
    # The slight ridge shares a part evenly between features that repeat each other.
    beta = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ answers)
    owner = np.repeat(chosen, [basis.shape[1] for basis in bases])
    np.add.at(shares, owner, (beta**2).sum(axis=1))
    return shares / (shares.sum() or 1)
