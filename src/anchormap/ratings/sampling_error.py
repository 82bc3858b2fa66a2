"""Measures from few cases: how noisy they are, and their best estimates (Bühlmann's credibility, for many at once)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Matrix, Vector, chunks, known_mean
from anchormap.files.table import Table
from anchormap.ratings.preparation import Measure, are_directed
from anchormap.tables.columns import Column
from anchormap.tables.gaussian import PRIOR_ROWS, GaussianModel, fit_gaussian

EM_STEPS = 10
LEAST_VARIANCE = 0.01


def _gains(noise: Matrix, covariance: Matrix) -> Array:
    """(rows, measures, measures): how each true value's estimate follows each reported one.

    `noise` has the variances of the reported z-scores, and is NaN at a gap.
    """
    known, diagonal = ~np.isnan(noise), np.arange(len(covariance))
    reported = covariance * (known[:, :, None] & known[:, None])
    reported[:, diagonal, diagonal] += np.nan_to_num(noise, nan=1)
    return covariance @ np.linalg.inv(reported) * known[:, None]


def fit_true_values(z: Matrix, noise: Matrix) -> GaussianModel:
    """The normal model of the measures without their sampling error: by moments, and then by EM."""
    model, width = fit_gaussian(z), z.shape[1]
    spreads, axes = np.linalg.eigh(np.linalg.inv(model.precision) - np.diag(np.nan_to_num(known_mean(noise, axis=0))))
    mean, covariance = model.mean, (axes * np.maximum(spreads, LEAST_VARIANCE)) @ axes.T
    for _ in range(EM_STEPS):
        estimates, doubt = np.empty(z.shape), PRIOR_ROWS * np.diag(np.diag(covariance))
        for part in chunks(len(z), width=width**2):
            gains = _gains(noise[part], covariance)
            estimates[part] = mean + np.einsum("rij,rj->ri", gains, np.nan_to_num(z[part] - mean))
            doubt += len(gains) * covariance - gains.sum(axis=0) @ covariance
        mean = estimates.mean(axis=0)
        covariance = ((estimates - mean).T @ (estimates - mean) + (doubt + doubt.T) / 2) / (len(z) + PRIOR_ROWS)
    return GaussianModel(mean, np.linalg.inv(covariance))


@dataclass(frozen=True)
class Shrinkage:
    """The true values' model, and which measures have a declared direction."""

    model: GaussianModel
    directed: Array

    @property
    def covariance(self) -> Matrix:
        return np.linalg.inv(self.model.precision)

    def gains(self, noise: Matrix) -> Array:
        """Improving one measure may raise the estimate of another, but never moves one in a way that could cost."""
        gains = _gains(noise, self.covariance) * ~np.isnan(noise)[:, :, None]
        return np.where(self.directed, np.maximum(gains, 0) * self.directed[:, None], gains)

    def shrink(self, z: Matrix, noise: Matrix) -> Matrix:
        """Noisy z-scores, drawn toward what the row's other measures and the field suggest. Gaps stay."""
        shrunk, mean = z.copy(), self.model.mean
        for part in chunks(len(z), width=z.shape[1] ** 2):
            estimates = mean + np.einsum("rij,rj->ri", self.gains(noise[part]), np.nan_to_num(z[part] - mean))
            shrunk[part] = np.where(noise[part] > 0, estimates, z[part])
        return shrunk

    def through_gaps(self, slopes: Matrix, known: Array) -> Matrix:
        """A score's slopes on the known measures, which also speak for the gaps."""
        covariance, partial = self.covariance, ~known.all(axis=1)
        among = np.where(known[partial, :, None] & known[partial, None], covariance, np.eye(len(covariance)))
        effective = slopes.copy()
        effective[partial] = np.linalg.solve(among, (slopes @ covariance * known)[partial, :, None])[:, :, 0]
        return np.where(self.directed, np.maximum(effective, 0), effective)

    def on_reported(self, effective: Matrix, noise: Matrix) -> Matrix:
        """Slopes on the shrunk measures, as slopes on the reported ones."""
        return np.einsum("ri,rij->rj", effective, self.gains(noise)) if (noise > 0).any() else effective

    def variance(self, slopes: Matrix, noise: Matrix) -> Vector:
        """A score's mean squared error from sampling: the noise that it keeps, and the truth that it shrinks away."""
        variance = np.empty(len(noise))
        for part in chunks(len(noise), width=noise.shape[1] ** 2):
            effective = self.through_gaps(slopes[part], ~np.isnan(noise[part]))
            kept = self.on_reported(effective, noise[part])
            variance[part] = np.nansum(kept**2 * noise[part], axis=1) + quadratic(effective - kept, self.covariance)
        return variance


def quadratic(slopes: Matrix, covariance: Matrix) -> Vector:
    """The variance of each row's linear function."""
    return np.maximum((slopes @ covariance * slopes).sum(axis=1), 0)


def shrinkage(measures: Sequence[Measure], model: GaussianModel) -> Shrinkage:
    return Shrinkage(model, are_directed(measures))


def read_noise(table: Table, columns: Sequence[Column], measures: Sequence[Measure], ids: Array) -> Matrix | None:
    """The sampling variance of every z-score: 0 where a measure counts as exact, and NaN at a gap."""
    if not any(measure.precision for measure in measures):
        return None
    noise = np.empty((len(ids), len(measures)), np.float32)
    for at, (column, measure) in enumerate(zip(columns, measures, strict=True)):
        own = measure.precision.variances(table, column, ids) if measure.precision else column.values * 0
        noise[:, at] = own / measure.coding.scale**2
    return noise
