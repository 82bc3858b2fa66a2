"""Measures from few cases: how noisy they are, and how their true values spread."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Array, Matrix, chunks, known_mean
from anchormap.files.table import Table
from anchormap.ratings.preparation import Measure
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding
from anchormap.tables.gaussian import PRIOR_ROWS, GaussianModel, fit_gaussian

EM_STEPS = 10
LEAST_VARIANCE = 0.01
REACH, RARE_REACH = 0.5, 5.0
"""In central ranges beyond the central range. Simulated rates keep nearly all their sampling variance within it."""


def estimate_gains(noise: Matrix, covariance: Matrix) -> Array:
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
    spreads, axes = np.linalg.eigh(model.covariance - np.diag(np.nan_to_num(known_mean(noise, axis=0))))
    mean, covariance = model.mean, (axes * np.maximum(spreads, LEAST_VARIANCE)) @ axes.T
    for _ in range(EM_STEPS):
        estimates, doubt = np.empty(z.shape), PRIOR_ROWS * np.diag(np.diag(covariance))
        for part in chunks(len(z), width=width**2):
            gains = estimate_gains(noise[part], covariance)
            estimates[part] = mean + np.einsum("rij,rj->ri", gains, np.nan_to_num(z[part] - mean))
            doubt += len(gains) * covariance - gains.sum(axis=0) @ covariance
        mean = estimates.mean(axis=0)
        covariance = ((estimates - mean).T @ (estimates - mean) + (doubt + doubt.T) / 2) / (len(z) + PRIOR_ROWS)
    return GaussianModel(mean, np.linalg.inv(covariance))


def without_extremes(column: Column, coding: Coding) -> Column:
    """The values from which to learn how noisy a measure is. One extreme row would pass for proof that it is all noise.

    Rates that pile up at an end of their scale are of rare events, and chance takes those much further out.
    """
    is_rare = coding.low == 0 or coding.high in (1, 100)
    reach = (coding.high - coding.low) * (RARE_REACH if is_rare else REACH) or np.inf
    is_usual = (column.values >= coding.low - reach) & (column.values <= coding.high + reach)
    return replace(column, values=np.where(is_usual, column.values, np.nan))


def read_noise(table: Table, columns: Sequence[Column], measures: Sequence[Measure], ids: Array) -> Matrix | None:
    """The sampling variance of every z-score: 0 where a measure counts as exact, and NaN at a gap."""
    if not any(measure.precision for measure in measures):
        return None
    noise = np.empty((len(ids), len(measures)), np.float32)
    for at, (column, measure) in enumerate(zip(columns, measures, strict=True)):
        own = measure.precision.variances(table, column, ids) if measure.precision else column.values * 0
        noise[:, at] = own / measure.coding.scale**2
    return noise
