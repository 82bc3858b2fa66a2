"""What every way of scoring rows offers. The linear `Scorer` is the default, and `PaperScore` the paper's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix, Vector
from anchormap.geometry.blocks import in_blocks
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.panel import Panel
from anchormap.ratings.preparation import own_units
from anchormap.ratings.scorer import Assessment, Scorer
from anchormap.ratings.table import PreparedTable
from anchormap.runtime import Runtime

if TYPE_CHECKING:
    from anchormap.geometry.teaching import Taught


class Method(Protocol):
    """An `assessment` is the `linear` scorer's. A `line` has some rows' scores and their linear ones, each sorted."""

    @property
    def linear(self) -> Scorer:
        """The linear fit to the same evidence, whose doubt gives the intervals."""

    @property
    def has_own_intervals(self) -> bool:
        """Whether that fit's scores are these."""

    @property
    def parts(self) -> list[str]:
        """The names of a score's contributions."""

    def unbounded(self, z: Matrix, assessment: Assessment, runtime: Runtime) -> tuple[Vector, Matrix]:
        """Scores before they are kept on the scale, and their contributions."""

    def bounded(self, score: Array) -> Array:
        """Those scores as they are published."""

    def fills(self, z: Matrix, assessment: Assessment) -> tuple[Matrix, Matrix]:
        """The z-scores without gaps, and the uncertainty of each fill."""

    def to_linear(self, score: Vector, assessment: Assessment, line: Matrix) -> Vector:
        """Where published scores stand on the scale on which the doubt is drawn."""

    def from_linear(self, drawn: Matrix, line: Matrix) -> Matrix:
        """Draws on that scale, as published scores."""


@dataclass(frozen=True)
class Learned:
    """A fitted method, and what it `predicted` for each card of `judged` when that was held out.

    `teach` gives the nets for a map, and `first` has the core rows' first ratings. Not every method
    has `tables` of its own, or a `row_accuracy`.
    """

    method: Method
    panel: Panel
    judged: Evidence
    predicted: Vector
    teach: Callable[[], "Taught"]
    first: Vector
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    row_accuracy: dict[str, float] | None = None


class Scored(NamedTuple):
    z: Matrix
    assessment: Assessment
    unbounded: Vector
    score: Vector
    contributions: Matrix


def bend(method: Method, score: Vector, base: float) -> Vector:
    """The share of each unbounded score's distance from the `base` that is left on the scale, as of its parts."""
    left = method.bounded(score) - method.bounded(np.array(base))
    return np.divide(left, score - base, out=np.ones(len(score)), where=np.abs(score - base) > 1e-9)


def score_rows(method: Method, z: Matrix, noise: Matrix | None, runtime: Runtime) -> Scored:
    assessment = Assessment(*in_blocks(method.linear.assess, [z] if noise is None else [z, noise], runtime))
    score, parts = method.unbounded(z, assessment, runtime)
    return Scored(z, assessment, score, method.bounded(score), parts * bend(method, score, method.linear.base)[:, None])


def fills_in_range(filled: Matrix, table: PreparedTable) -> Matrix:
    """Fills in their own units, within each measure's reported values. Those ends are rounded inward to 32 bits."""
    low, high = np.nanmin(table.rows.values, axis=0), np.nanmax(table.rows.values, axis=0)
    least, most = low.astype(np.float32), high.astype(np.float32)
    least = np.where(least < low, np.nextafter(least, most), least)
    most = np.where(most > high, np.nextafter(most, least), most)
    return np.clip(own_units(filled, table.layout.measures).astype(np.float32), least, most)
