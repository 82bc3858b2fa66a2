"""The bounds at which the nets and the formula hold a number."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.models.patients import Patients
from anchormap.people import inner_range
from anchormap.tables.encoding import Coding

Bounds = dict[str, tuple[float, float]]


def counted_range(values: Vector, coding: Coding, person: Indices | None) -> tuple[float, float]:
    """A number counts within its inner range, and within CLIP standard deviations unless it has only two values.

    So a wild value can't swamp a fit, and a later one counts as the most extreme that was learned from. A net that
    went on past its data would often turn back.
    """
    is_flag = len(np.unique(values[~np.isnan(values)])) <= 2
    low, high = np.clip(inner_range(values, person), *((-np.inf, np.inf) if is_flag else coding.clipped)).tolist()
    return low, high


def net_bounds(patients: Patients, codings: Sequence[Coding], rows: Indices, person: Indices | None) -> Bounds:
    """A number that too few people have, or differ in, has none."""
    numbers, person = (each for each in codings if each.levels is None), None if person is None else person[rows]
    found = {each.name: counted_range(patients.columns[each.name].values[rows], each, person) for each in numbers}
    return {name: (low, high) for name, (low, high) in found.items() if low < high}
