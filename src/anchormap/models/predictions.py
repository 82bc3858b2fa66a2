"""What a model predicts. Its curves are summarised in chunks and never held as rows by all times."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.files.words import level_key
from anchormap.messages import InputError, listing
from anchormap.survival.curves import HALF, Steps
from anchormap.tables.columns import Column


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
    """Each row's curve from the model of its own `fold` or, for a row in none, the mean of them all."""

    parts: tuple[Curves, ...]
    fold: Indices | None

    @cached_property
    def times(self) -> Vector:
        return np.unique(np.concatenate([part.times for part in self.parts]))

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        if self.fold is None:
            return np.mean([part.survival(rows, times) for part in self.parts], axis=0)
        values = np.empty((len(rows), len(times)))
        for number, part in enumerate(self.parts):
            values[self.fold[rows] == number] = part.survival(rows[self.fold[rows] == number], times)
        return values


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """Whichever a model gives for every row. The names of `probabilities` end in their classes'."""

    log_risk: Vector | None = None
    curves: Curves | None = None
    probabilities: dict[str, Vector] | None = None


def pool(values: Sequence[Array], fold: Indices | None) -> Array:
    """Each row's value from the model of its own fold or, for rows in none, the models' mean."""
    if len(values) == 1:
        return values[0]
    return np.mean(values, axis=0) if fold is None else np.stack(values)[fold, np.arange(len(fold))]


def pool_predictions(parts: Sequence[Predictions], fold: Indices | None) -> Predictions:
    """The same for all that the folds' models predict."""
    if len(parts) == 1:
        return parts[0]
    risks = [part.log_risk for part in parts if part.log_risk is not None]
    curves = tuple(part.curves for part in parts if part.curves)
    chances = [part.probabilities for part in parts if part.probabilities]
    return Predictions(
        log_risk=pool(risks, fold) if risks else None,
        curves=PooledCurves(curves, fold) if curves else None,
        probabilities={name: pool([own[name] for own in chances], fold) for name in chances[0]} if chances else None,
    )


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


def class_probabilities(classes: Column, probabilities: dict[str, Vector]) -> Matrix:
    """As (rows, classes). Each column goes to the longest class name that its own name ends in."""
    levels = classes.levels or ()
    owners: dict[str, list[tuple[int, Vector]]] = {}
    for name, values in probabilities.items():
        key = name.casefold().replace("_", " ")
        if ends := [level for level in levels if key.endswith(level_key(level).casefold().replace("_", " "))]:
            owners.setdefault(max(ends, key=len), []).append((len(name), values))
    if absent := [level for level in levels if level not in owners]:
        raise InputError(
            f"No probability is named for the class {listing(absent)}. There are {listing(probabilities)}."
        )
    return np.column_stack([min(owners[level], key=lambda pair: pair[0])[1] for level in levels])
