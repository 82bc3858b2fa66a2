"""Measures on one scale, and the core of rows that the cards are made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.tables.cases import Precision
from anchormap.tables.encoding import Coding

CLIP = 4.0
CARD_ROWS = 11
"""Only a small table's cards average fewer rows: small cells could identify their members."""
LEAST_CARD_ROWS = 3
"""Even in a small table: one row is shown as it is, and whoever knows one of two rows can work out the other."""
CORE_ROWS = 2_500
RARE, COMPLETE = 0.1, 0.9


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
    def counts_as_exact(self) -> bool:
        """Whether its sampling error is unknown, or its cases showed none."""
        return self.precision is None or self.precision.typical == 0


def standardise(values: Matrix, measures: Sequence[Measure]) -> Matrix:
    """Z-scores, flipped where lower is better and clipped. Gaps stay NaN."""
    z = values - np.array([measure.coding.mean for measure in measures])
    z *= np.array([(measure.direction or 1) / measure.coding.scale for measure in measures])
    return np.clip(z, -CLIP, CLIP, out=z)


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


def choose_core(known: Mask, rows: Indices, *, least: int, most: int = CORE_ROWS, seed: int) -> Indices:
    """The nearly complete among `rows`, in their order.

    The paper asks for 90% of all measures, which can leave almost nothing. We count only the measures that
    a tenth of these rows report, and lower the bar until a third of them, and at least `least`, pass.
    """
    own = known[rows]
    reported = own.mean(axis=0)
    common = reported >= min(RARE, reported.max())
    completeness = own[:, common].mean(axis=1)
    wanted = min(len(rows), max(least, min(len(rows) // 3, most)))
    bar = min(COMPLETE, np.sort(completeness)[-wanted])
    return sample(rows[(completeness >= bar) & (completeness > 0)], max(most, least), seed=seed)


def group_label(group: str) -> str:
    """A group's name as pages and sentences show it."""
    return group.replace("_", " ")
