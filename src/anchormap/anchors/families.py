"""The two kinds of mixture component, in the one form that a batched EM needs.

A component's log density is its `natural` parameters times a row's sufficient `statistics`. The last
statistic is 1, so the last parameter carries the normaliser. The parameters follow from a component's mean statistics,
as (..., statistics), and its weight in rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from anchormap.arrays import Array, Matrix

KAPPA_RANGE = (1e-6, 1e10)


def log_bessel(order: float, x: Array) -> Array:
    """log I_order(x). Where scipy's scaled function under- or overflows, Debye's expansion is exact to 1e-8."""
    scaled = special.ive(order, x)
    usable = scaled > 1e-280
    if usable.all():
        return np.log(scaled) + x
    s = np.hypot(order, x)
    p = (order / s) ** 2
    series = (3 - 5 * p) / (24 * s) + (81 - 462 * p + 385 * p**2) / (1152 * s**2)
    series += (30375 - 369603 * p + 765765 * p**2 - 425425 * p**3) / (414720 * s**3)
    debye = s + order * np.log(x / (order + s)) - np.log(2 * np.pi * s) / 2 + np.log1p(np.abs(series + 1) - 1)
    return np.where(usable, np.log(np.where(usable, scaled, 1)) + x, debye)


def log_normaliser(dimension: int, kappa: Array) -> Array:
    """log C_d(kappa) of the von Mises-Fisher density, against surface measure on the sphere."""
    order = dimension / 2 - 1
    return order * np.log(kappa) - dimension / 2 * np.log(2 * np.pi) - log_bessel(order, kappa)


@dataclass(frozen=True)
class VonMisesFisher:
    """For unit vectors. kappa = r (d - r^2) / (1 - r^2), where r is the length of the mean.

    Points that are given on a few of their axes only need their whole `dimension`.
    """

    dimension: int | None = None

    def statistics(self, points: Matrix) -> Matrix:
        return np.column_stack([points, np.ones(len(points))])

    def natural(self, means: Array, sizes: Array) -> Array:
        resultant = means[..., :-1]
        dimension = self.dimension or resultant.shape[-1]
        length = np.sqrt(np.maximum(np.einsum("...d,...d", resultant, resultant), 1e-24))
        # One row alone has r = 1 and an unbounded likelihood. This cap bites only below five rows.
        r = np.minimum(length, 1 - np.maximum(0.5 ** np.maximum(sizes, 1) ** 2, 1e-9))
        kappa = np.clip(r * (dimension - r**2) / (1 - r**2), *KAPPA_RANGE)
        natural = means * (kappa / length)[..., None]
        natural[..., -1] = log_normaliser(dimension, kappa)
        return natural


@dataclass(frozen=True)
class Gaussian:
    """Full covariances, for points scaled to a total variance of 1 in `dimension` columns.

    Each covariance gets a `ridge`, and as much of the overall variance as `prior_rows` rows would give,
    so that a component can't collapse on to a few rows or on to a face of ReLU zeros.
    """

    dimension: int
    ridge: float = 1e-3
    prior_rows: float = 1.0

    def statistics(self, points: Matrix) -> Matrix:
        first, second = np.triu_indices(self.dimension)
        return np.column_stack([points, points[:, first] * points[:, second], np.ones(len(points))])

    def natural(self, means: Array, sizes: Array) -> Array:
        d = self.dimension
        first, second = np.triu_indices(d)
        center = means[..., :d]
        covariance = np.empty((*center.shape, d))
        covariance[..., first, second] = covariance[..., second, first] = means[..., d:-1]
        covariance -= center[..., :, None] * center[..., None, :]
        covariance += np.eye(d) * ((self.ridge + self.prior_rows / (sizes + 1)) / d)[..., None, None]
        precision = np.linalg.inv(covariance)
        linear = (precision @ center[..., None])[..., 0]
        quadratic = precision[..., first, second] * np.where(first == second, -0.5, -1.0)
        constant = -((linear * center).sum(-1) + np.linalg.slogdet(covariance)[1] + d * np.log(2 * np.pi)) / 2
        return np.concatenate([linear, quadratic, constant[..., None]], axis=-1)


Family = VonMisesFisher | Gaussian
