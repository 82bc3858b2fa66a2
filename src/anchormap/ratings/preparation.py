"""Measures on one scale, and the core of rows that the cards are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.tables.cases import Precision
from anchormap.tables.encoding import Coding
from anchormap.tables.printing import Form, in_units, printed_form

CLIP = 4.0
CARD_ROWS = 11
"""Only a small table's cards average fewer rows: small cells could identify their members."""
LEAST_CARD_ROWS = 3
"""Even in a small table: one row is shown as it is, and whoever knows one of two rows can work out the other."""


@dataclass(frozen=True)
class Measure:
    """`direction` is 1 if higher is better, -1 if lower is, and 0 if the ratings are to decide."""

    coding: Coding
    label: str
    unit: str
    group: str
    direction: int
    weight: float
    precision: Precision | None = None

    @property
    def name(self) -> str:
        return self.coding.name

    @property
    def form(self) -> Form:
        return printed_form(self.unit, label=self.label)

    def printed(self, value: float) -> str:
        return in_units(value, self.form)

    @property
    def counts_as_exact(self) -> bool:
        """Whether its sampling error is unknown, or its cases showed none."""
        return self.precision is None or self.precision.typical == 0


def scaled_by(measure: Measure, values: Vector) -> Measure:
    """The measure with the mean and the standard deviation of these values."""
    mean, scale = float(np.nanmean(values)), float(np.nanstd(values))
    is_same = abs(scale / measure.coding.scale - 1) < 1e-9
    return measure if is_same else replace(measure, coding=replace(measure.coding, mean=mean, scale=scale))


def standardise(values: Matrix, measures: Sequence[Measure], bound: Matrix | float = CLIP) -> Matrix:
    """Z-scores, flipped where lower is better and clipped. Gaps stay NaN."""
    z = values - np.array([measure.coding.mean for measure in measures])
    z *= np.array([(measure.direction or 1) / measure.coding.scale for measure in measures])
    return np.clip(z, -bound, bound, out=z)


def own_units(z: Matrix, measures: Sequence[Measure]) -> Matrix:
    scales = np.array([(measure.direction or 1) * measure.coding.scale for measure in measures])
    return z * scales + np.array([measure.coding.mean for measure in measures])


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


def has_measures(values: Matrix) -> Mask:
    return ~np.isnan(values).all(axis=1)


def group_label(group: str) -> str:
    """A group's name as pages and sentences show it."""
    return group.replace("_", " ")
