"""What every way of scoring rows offers. The linear `Scorer` is the default, and `PaperScore` the paper's."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Matrix, Vector, chunks
from anchormap.organizing.paper.fitted_map import in_blocks
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.measures import own_units, standardise
from anchormap.organizing.scoring.panel import Panel
from anchormap.organizing.scoring.scorer import Assessment, Scorer
from anchormap.organizing.scoring.table import PreparedTable, Rows
from anchormap.runtime import Runtime

if TYPE_CHECKING:
    from anchormap.organizing.paper.teaching import Taught


class Method(Protocol):
    """An `assessment` is the `linear` scorer's. A `line` has some rows' scores and their linear ones, each sorted."""

    @property
    def linear(self) -> Scorer:
        """The linear fit to the same evidence, whose doubt gives the intervals."""

    @property
    def has_own_intervals(self) -> bool:
        """Whether that fit's scores are these."""

    @property
    def no_workbook(self) -> str:
        """Why no spreadsheet can rebuild the scores, if none can."""

    @property
    def parts(self) -> list[str]:
        """The names of a score's contributions."""

    def is_scored(self, z: Matrix) -> Mask:
        """Which rows report enough for a score."""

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

    `first` has the core rows' first ratings. Not every method has `tables` of its own, a `row_accuracy`, scorers of
    the further `descriptors`, or nets that were `taught`.
    """

    method: Method
    panel: Panel
    judged: Evidence
    predicted: Vector
    first: Vector
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    row_accuracy: dict[str, float] | None = None
    descriptors: dict[str, Scorer] = field(default_factory=dict)
    taught: "Taught | None" = None


class Scored(NamedTuple):
    """`z` is as reported. A row that `is_withheld` was scored with the earlier values that it no longer reports."""

    z: Matrix
    assessment: Assessment
    unbounded: Vector
    score: Vector
    contributions: Matrix
    is_scored: Mask
    is_withheld: Mask


def bend(method: Method, score: Vector, base: float) -> Vector:
    """The share of each unbounded score's distance from the `base` that is left on the scale, as of its parts."""
    left = method.bounded(score) - method.bounded(np.array(base))
    return np.divide(left, score - base, out=np.ones(len(score)), where=np.abs(score - base) > 1e-9)


def score_rows(method: Method, rows: Rows, runtime: Runtime, z: Matrix | None = None) -> Scored:
    """`z` are the rows' reported z-scores, if those are at hand."""
    z, noise = standardise(rows.values, method.linear.measures) if z is None else z, rows.noise
    given = [z] if noise is None else [method.linear.reported(rows), noise]
    assessment = Assessment(*in_blocks(method.linear.assess, given, runtime))
    score, parts = method.unbounded(z, assessment, runtime)
    parts = parts * bend(method, score, method.linear.base)[:, None]
    return Scored(z, assessment, score, method.bounded(score), parts, method.is_scored(z), np.zeros(len(z), bool))


def fills_in_range(filled: Matrix, table: PreparedTable) -> Matrix:
    """Fills in their own units, within each measure's reported values. Those ends are rounded inward to 32 bits."""
    low, high = np.nanmin(table.rows.values, axis=0), np.nanmax(table.rows.values, axis=0)
    least, most = low.astype(np.float32), high.astype(np.float32)
    least = np.where(least < low, np.nextafter(least, most), least)
    most = np.where(most > high, np.nextafter(most, least), most)
    fills = np.empty(filled.shape, np.float32)
    for part in chunks(len(filled), width=filled.shape[1]):
        fills[part] = own_units(filled[part], table.layout.measures)
    return np.clip(fills, least, most, out=fills)
