"""What an embedding holds that the risk score doesn't."""

import numpy as np

from anchormap.arrays import Indices, Mask, Matrix, Vector


def beyond_risk(values: Matrix, log_risk: Vector) -> Matrix:
    """What is left of each column after a smooth function of the risk."""
    knots = np.quantile(log_risk, np.linspace(0, 1, 7))
    basis = np.column_stack([np.ones(len(log_risk)), np.clip(log_risk[:, None], knots[:-1], knots[1:])])
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def risk_shares(viewed: Matrix, log_risk: Vector | None, fold: Indices) -> Vector | float:
    """For each anchor, the share of its projections' variance that the risk score gives. Each fold's score has its
    own zero and scale."""
    if log_risk is None or not viewed.size:
        return np.nan
    viewed, (left, whole) = np.nan_to_num(viewed), np.zeros((2, viewed.shape[1]))
    for own in (fold == number for number in np.unique(fold)):
        left += beyond_risk(viewed[own], log_risk[own]).var(axis=0)
        whole += viewed[own].var(axis=0)
    return 1 - left / np.maximum(whole, 1e-300)


def two_kinds(embedding: Matrix, log_risk: Vector) -> Mask:
    """Two means, started from either side of the main axis of what the risk leaves."""
    left = beyond_risk(embedding, log_risk)
    side = left @ np.linalg.eigh(left.T @ left)[1][:, -1] > 0
    for _ in range(20):
        if side.any() and not side.all():
            first, second = left[side].mean(axis=0), left[~side].mean(axis=0)
            side = (left - (first + second) / 2) @ (first - second) > 0
    return side
