"""What every way of scoring rows offers. The linear `Scorer` is the default, `DeclaredIndex` a published
index, and `PaperScore` the paper's.

A further one needs a class with these members, and a function in `run.METHODS` that gives its `Learned`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

import pandas as pd

from anchormap.arrays import Array, Mask, Matrix, Vector
from anchormap.messages import Notice
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.measures import Measure
from anchormap.organizing.scoring.scorer import Sampler, Scored, Scorer
from anchormap.organizing.scoring.table import Rows
from anchormap.runtime import Runtime

if TYPE_CHECKING:
    from anchormap.organizing.paper.teaching import Taught


class Method(Protocol):
    @property
    def measures(self) -> tuple[Measure, ...]:
        """With the means and deviations that it scores by."""

    @property
    def counts(self) -> Mask:
        """Whether each measure has any weight."""

    @property
    def average(self) -> Vector:
        """The row against which an appeal sheet sets a row's own values."""

    @property
    def parts(self) -> list[str]:
        """The names of a score's contributions."""

    @property
    def gap_treatment(self) -> str:
        """A choice of `--gaps`."""

    @property
    def no_workbook(self) -> str:
        """Why no spreadsheet can rebuild the scores, if none can."""

    @property
    def compared_by(self) -> "Compared":
        """What tells a change between two periods from noise: itself, if it can."""

    def score(self, rows: Rows, runtime: Runtime, z: Matrix | None = None) -> Scored:
        """`z` are the rows' reported z-scores, if those are at hand."""

    def unbounded(self, rows: Rows) -> Vector:
        """A few rows' scores, before they are kept on the scale."""

    def bounded(self, score: Array) -> Array:
        """Those scores as they are published."""

    def is_held(self, rows: Rows) -> Mask:
        """Whether each value lies beyond a bound, and counts as if it were there."""

    def fills(self, scored: Scored) -> tuple[Matrix, Matrix]:
        """The z-scores without gaps, and the uncertainty of each fill."""

    def sampler(self, field: Rows, scores: Vector) -> Sampler:
        """The source of all intervals, given a sample of the fitted rows and their scores."""

    def class_chances(self, scored: Scored, classes: int) -> Matrix:
        """The chance that a rating of each row is nearest to each class's place, 1 and up, as (rows, classes)."""

    def group_weights(self, filled: Matrix) -> pd.DataFrame:
        """The table of that name, among rows with these z-scores."""


class Differentiable(Method, Protocol):
    """A method that counts values as they are reported, by weights that are not in doubt."""

    def gradient(self, values: Matrix) -> Matrix:
        """The score's slopes on the z-scores, which are 0 at a gap."""


Compared = Scorer | Differentiable


class Choice(StrEnum):
    """The kinds of choice, each with a `keeps_` column."""

    QUARTER = "quarter"
    EQUAL = "equal"
    LEFT_OUT = "left_out"
    GAPS = "gaps"


Tried = tuple[Choice, str, float, Vector]
"""A choice, the group that it moves and by what factor, and all rows' scores under it."""


@dataclass(frozen=True)
class Learned:
    """A fitted method, its `tables`, and what it `predicted` for each card of `judged` when that was held out.

    `first` has the core rows' first ratings. Only several raters can disagree. Not every method has a `row_accuracy`,
    scorers of the further `descriptors`, nets that were `taught`, or `alternatives` to try on the scored and the
    rated rows.
    """

    method: Method
    judged: Evidence
    predicted: Vector
    first: Vector
    tables: dict[str, pd.DataFrame]
    raters_disagree: bool | None
    row_accuracy: dict[str, float] | None = None
    descriptors: dict[str, Scorer] = field(default_factory=dict)
    alternatives: Callable[[Scored, Mask, Runtime], Iterator[Tried]] | None = None
    taught: "Taught | None" = None
    notices: tuple[Notice, ...] = ()
