"""Predicted survival, which is summarised in chunks and never held as rows by all times."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.survival.curves import HALF, Steps


class Curves(Protocol):
    """A falling step function for each row, which is 1 before the first of its `times`."""

    @property
    def times(self) -> Vector: ...

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        """S(t | row), of shape (rows, times)."""


@dataclass(frozen=True)
class CoxCurves:
    """S(t | x) = exp(-H0(t) exp f(x))."""

    log_risk: Vector
    baseline: Steps

    @property
    def times(self) -> Vector:
        return self.baseline.times

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        risk = np.exp(np.minimum(self.log_risk[rows], 500.0))
        return np.exp(-np.outer(risk, self.baseline.at(times)))


@dataclass(frozen=True)
class GridCurves:
    """Curves given as `values` of shape (rows, times)."""

    times: Vector
    values: Matrix

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        places = np.searchsorted(self.times, times, side="right") - 1
        return np.where(places >= 0, self.values[np.ix_(rows, places)].astype(float), 1.0)


@dataclass(frozen=True)
class BinnedCurves:
    """Survival at each of a few `cuts`, as (rows, cuts), falling between them in ten equal steps."""

    cuts: Vector
    values: Matrix

    @cached_property
    def times(self) -> Vector:
        return np.interp(np.arange(10 * len(self.cuts) - 9) / 10, np.arange(len(self.cuts)), self.cuts)

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        before, tenths = np.divmod(np.searchsorted(self.times, times, side="right") - 1, 10)
        after = np.minimum(before + 1, len(self.cuts) - 1)
        start, end = self.values[np.ix_(rows, before)], self.values[np.ix_(rows, after)]
        return np.where(before + tenths > 0, start + (end - start) * tenths / 10, 1.0)


@dataclass(frozen=True)
class PooledCurves:
    """Each row's curve from the model of its own `fold`."""

    parts: tuple[Curves, ...]
    fold: Indices

    @cached_property
    def times(self) -> Vector:
        return np.unique(np.concatenate([part.times for part in self.parts]))

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        values = np.empty((len(rows), len(times)))
        for number, part in enumerate(self.parts):
            values[self.fold[rows] == number] = part.survival(rows[self.fold[rows] == number], times)
        return values


def mean_curve(curves: Curves, rows: Indices, times: Vector) -> Vector:
    """The rows' mean predicted survival at each time (Chen 2023, eq. 9). No rows give NaN."""
    if len(rows) == 0:
        return np.full(len(times), np.nan)
    parts = [curves.survival(rows[part], times).sum(axis=0) for part in chunks(len(rows), width=len(times))]
    return np.sum(parts, axis=0) / len(rows)


def median_time(curves: Curves, rows: Indices) -> float:
    """The first time at which the rows' mean curve is at most 1/2 (App. G); infinity if it never is."""
    times = curves.times
    first = bisect_left(times, True, key=lambda time: mean_curve(curves, rows, np.array([time]))[0] <= HALF)
    return float(times[first]) if first < len(times) else np.inf
