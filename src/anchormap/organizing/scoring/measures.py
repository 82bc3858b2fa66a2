"""Measures on one scale, and how noisy those from few cases are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding
from anchormap.tables.filling import PRIOR_ROWS, GaussianModel, fit_gaussian
from anchormap.tables.measures import Precision
from anchormap.tables.printing import Form, in_units, printed_form

CLIP = 4.0
CARD_ROWS = 11
"""Only a small table's cards average fewer rows: small cells could identify their members."""
LEAST_CARD_ROWS = 3
"""Even in a small table: one row is shown as it is, and whoever knows one of two rows can work out the other."""


@dataclass(frozen=True)
class Measure:
    """`direction` is 1 if higher is better, -1 if lower is, and 0 if the ratings are to decide.

    Values are held at the goalposts `worst` and `best`, and then take the `transform`. The coding's mean and scale are
    of what that gives.
    """

    coding: Coding
    label: str
    unit: str
    group: str
    direction: int
    weight: float
    precision: Precision | None = None
    transform: str = ""
    worst: float | None = None
    best: float | None = None

    @property
    def name(self) -> str:
        return self.coding.name

    @property
    def form(self) -> Form:
        return printed_form(self.unit, label=self.label)

    @property
    def limits(self) -> tuple[float, float]:
        """The goalposts in rising order, and infinite where there are none."""
        low, high = (self.best, self.worst) if self.direction < 0 else (self.worst, self.best)
        return -np.inf if low is None else low, np.inf if high is None else high

    @property
    def is_plain(self) -> bool:
        """Whether its values count as they are."""
        return not self.transform and self.worst is None and self.best is None

    @property
    def deviation(self) -> float:
        """One standard deviation in its own unit, near its mean."""
        return self.coding.scale * (float(np.exp(self.coding.mean)) if self.transform else 1.0)

    def transformed(self, values: Array) -> Array:
        held = np.clip(values, *self.limits)
        if self.transform and (held <= 0).any():
            raise InputError(
                f"'{self.name}' holds {np.nanmin(held):g}, which has no logarithm. In the dictionary, give it a "
                f"`{'best' if self.direction < 0 else 'worst'}` above 0 to hold such values at, or no `transform`."
            )
        return np.log(held) if self.transform else held

    def printed(self, value: float) -> str:
        return in_units(value, self.form)

    @property
    def counts_as_exact(self) -> bool:
        """Whether its sampling error is unknown, or its cases showed none."""
        return self.precision is None or self.precision.typical == 0


def scaled_by(measure: Measure, values: Vector) -> Measure:
    """The measure with the mean and the standard deviation of these values."""
    values = measure.transformed(values)
    mean, scale = float(np.nanmean(values)), float(np.nanstd(values))
    if not measure.is_plain and np.nanmin(values) == np.nanmax(values):
        raise InputError(
            f"Every value of '{measure.name}' lies beyond one of its goalposts. Give `worst` and `best` in the "
            "measure's own unit, before any transform."
        )
    is_same = abs(scale / measure.coding.scale - 1) < 1e-9 and abs(mean - measure.coding.mean) < 1e-6 * scale
    return measure if is_same else replace(measure, coding=replace(measure.coding, mean=mean, scale=scale))


def transformed(values: Matrix, measures: Sequence[Measure]) -> Matrix:
    """A copy of the values, held at their goalposts and transformed."""
    values = np.array(values, float)
    for at, measure in enumerate(measures):
        if not measure.is_plain:
            values[..., at] = measure.transformed(values[..., at])
    return values


def beyond_goalposts(values: Matrix, measures: Sequence[Measure]) -> Mask:
    low, high = np.transpose([measure.limits for measure in measures])
    return (values < low) | (values > high)


def standardise(values: Matrix, measures: Sequence[Measure], bound: Matrix | float = CLIP) -> Matrix:
    """Z-scores, flipped where lower is better and clipped. Gaps stay NaN."""
    z = transformed(values, measures)
    z -= np.array([measure.coding.mean for measure in measures])
    z *= np.array([(measure.direction or 1) / measure.coding.scale for measure in measures])
    return np.clip(z, -bound, bound, out=z)


def own_units(z: Matrix, measures: Sequence[Measure]) -> Matrix:
    scales = np.array([(measure.direction or 1) * measure.coding.scale for measure in measures])
    values = z * scales + np.array([measure.coding.mean for measure in measures])
    return np.exp(values, out=values, where=[bool(measure.transform) for measure in measures])


def weights(measures: Sequence[Measure]) -> Vector:
    """The dictionary's weights, around 1 whatever their own unit."""
    given = np.array([measure.weight for measure in measures])
    return given / np.median(given)


def group_members(measures: Sequence[Measure]) -> tuple[list[str], Matrix]:
    """The groups' names, and a (measures, groups) matrix of ones and zeros."""
    names = list(dict.fromkeys(measure.group for measure in measures))
    return names, np.array([[measure.group == name for name in names] for measure in measures], dtype=float)


def are_directed(measures: Sequence[Measure]) -> Mask:
    return np.array([measure.direction != 0 for measure in measures])


def group_columns(measures: Sequence[Measure]) -> dict[str, Indices]:
    """The measures with a direction, of each group that has any."""
    names, members = group_members(measures)
    columns = (np.flatnonzero(own * are_directed(measures)) for own in members.T)
    return {name: own for name, own in zip(names, columns, strict=True) if len(own)}


def group_means(measures: Sequence[Measure]) -> Matrix:
    """The (measures, groups) matrix that gives those groups' means, with the dictionary's weights."""
    members = group_members(measures)[1] * (are_directed(measures) * weights(measures))[:, None]
    members = members[:, members.any(axis=0)]
    return members / members.sum(axis=0)


def weighted_mean(values: Matrix, weights: Vector) -> Vector:
    """Of what each row has, or NaN."""
    present = ~np.isnan(values) @ weights
    return np.nan_to_num(values) @ weights / np.where(present > 0, present, np.nan)


def has_measures(values: Matrix) -> Mask:
    return ~np.isnan(values).all(axis=1)


def group_label(group: str) -> str:
    """A group's name as pages and sentences show it."""
    return group.replace("_", " ")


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
        # The delta method. A variance from cases is that of the field's rate, and a standard error is the row's own.
        is_own = measure.transform and measure.precision and measure.precision.per_case is None
        deviation = measure.coding.scale * np.clip(column.values, *measure.limits) if is_own else measure.deviation
        noise[:, at] = own / deviation**2
    return noise
