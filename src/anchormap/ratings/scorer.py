"""The linear score of rows with gaps, which never falls when a measure improves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from anchormap.arrays import Array, Matrix, Vector, chunks
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import Measure, are_directed, group_members
from anchormap.ratings.sampling_error import shrinkage
from anchormap.runtime import Runtime
from anchormap.tables.gaussian import GaussianModel

GROUP_DRAWS = 16


class Assessment(NamedTuple):
    """For each row: its unbounded score, what each group adds to the scorer's `base`, its expected weakest group,
    its filled measures with their standard deviations, and the variance that gaps and noise leave in the score."""

    score: Vector
    contributions: Matrix
    least: Vector
    filled: Matrix
    spread: Matrix
    gap_variance: Vector


def _through_gaps(z: Matrix, model: GaussianModel, functions: Matrix, scatter: Matrix) -> tuple[Array, ...]:
    """Linear functions of a complete row, as functions of its known measures alone.

    A known measure counts for itself and for what it says about the gaps. Gives those weights as (rows,
    measures, functions), the functions' covariance given the known, the extra variance from weights that
    are themselves uncertain by `scatter`, and the filled rows with their spread.
    """
    moved = np.zeros((len(z), *functions.shape))
    extra, filled, spread = np.zeros(len(z)), z.copy(), np.zeros(z.shape, np.float32)
    for gaps in model.gaps(z):
        spread[gaps.cells] = np.sqrt(np.einsum("rgg->rg", gaps.covariance))
        moved[gaps.cells] = gaps.covariance @ functions[gaps.columns]
        extra[gaps.rows] = (gaps.covariance * scatter[gaps.columns[:, :, None], gaps.columns[:, None]]).sum(axis=(1, 2))
        filled[gaps.cells] = gaps.expected
    return functions - model.precision @ moved, functions.T @ moved, extra, filled, spread


def _expected_least(means: Matrix, variances: Matrix) -> tuple[Vector, Matrix]:
    """The mean of the least group over fixed draws of the gaps, and each group's chance of being it."""
    if means.shape[1] < 2:
        return np.zeros(len(means)), np.zeros(means.shape)
    half = np.random.default_rng(0).standard_normal((GROUP_DRAWS // 2, means.shape[1]))
    half /= np.sqrt((half**2).mean(axis=0))
    drawn = means[:, None] + np.sqrt(np.maximum(variances, 0))[:, None] * np.vstack([half, -half])
    return drawn.min(axis=2).mean(axis=1), np.eye(means.shape[1])[drawn.argmin(axis=2)].mean(axis=1)


@dataclass(frozen=True)
class Scorer:
    """The linear judgement, and the scale that its scores stay on: (low, high, margin). It is the default `Method`."""

    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    judgement: Judgement
    scale: tuple[float, float, float]
    has_own_intervals = True

    @property
    def linear(self) -> Self:
        return self

    @property
    def parts(self) -> list[str]:
        return group_members(self.measures)[0]

    @cached_property
    def _typical_least(self) -> Vector:
        """The expected weakest group of a row about which nothing is known."""
        groups = self.judgement.groups
        variances = (np.linalg.solve(self.gaussian.precision, groups) * groups).sum(axis=0)
        return _expected_least((self.gaussian.mean @ groups)[None], variances[None])[0]

    @cached_property
    def base(self) -> float:
        """The unbounded score of that row, before any veto."""
        return float(self.judgement.draws(self.gaussian.mean[None], self._typical_least).mean())

    def assess(self, z: Matrix, noise: Matrix | None = None) -> Assessment:
        """The posterior mean score of each row. With the `noise` of shrunk rows, its doubt counts that too."""
        width = z.shape[1] * (1 + self.judgement.groups.shape[1])
        parts = (self._assess(z[part]) for part in chunks(len(z), width=width))
        found = Assessment(*map(np.concatenate, zip(*parts, strict=True)))
        if noise is None:
            return found
        variance = shrinkage(self.measures, self.gaussian).variance(self.judgement.slopes(found.filled), noise)
        return found._replace(gap_variance=found.gap_variance + variance)

    def _assess(self, z: Matrix) -> Assessment:
        judgement, model, (names, members) = self.judgement, self.gaussian, group_members(self.measures)
        functions, weakest = (
            np.column_stack([judgement.weights.mean(axis=0), judgement.groups]),
            judgement.weakest.mean(),
        )
        effective, covariance, extra, filled, spread = _through_gaps(z, model, functions, np.cov(judgement.weights.T))
        # A good result can suggest a poor one on a measure that is missing. No row should lose by that.
        floor = np.where(are_directed(self.measures), 0, -np.inf)
        terms = np.maximum(effective, floor[:, None]) * np.nan_to_num(z - model.mean)[:, :, None]
        means = terms[:, :, 1:].sum(axis=1) + model.mean @ judgement.groups
        least, chances = _expected_least(means, np.einsum("rgg->rg", covariance)[:, 1:])
        owners = (judgement.groups != 0).T @ members > 0
        by_weakest = weakest * (least - self._typical_least)
        contributions = terms[:, :, 0] @ members + by_weakest[:, None] * (chances @ owners)
        slope = np.column_stack([np.ones(len(z)), weakest * chances])
        variance = np.einsum("rf,rfg,rg->r", slope, covariance, slope) + extra
        unvetoed = self.base + contributions.sum(axis=1)
        # What a veto takes away counts against its group.
        for veto in judgement.vetoes:
            chance, loss = veto.chance(veto.standing(z)), veto.loss(unvetoed)
            contributions[:, names.index(veto.group)] -= chance * loss
            variance += chance * (1 - chance) * loss**2
        score = self.base + contributions.sum(axis=1)
        return Assessment(score, contributions, least, filled, spread, np.maximum(variance, 0))

    def unbounded(self, z: Matrix, assessment: Assessment, runtime: Runtime) -> tuple[Vector, Matrix]:
        return assessment.score, assessment.contributions

    def bounded(self, score: Array) -> Array:
        """The score itself, bent within the margin of either end so that it stays on the scale and in order.

        Single rows are more extreme than the averages that were rated, so a straight line would overshoot.
        """
        low, high, margin = self.scale
        inner = np.clip(score, low + margin, high - margin)
        return inner + (score - inner) / (1 + np.abs(score - inner) / margin)

    def fills(self, z: Matrix, assessment: Assessment) -> tuple[Matrix, Matrix]:
        return assessment.filled, assessment.spread * np.array([measure.coding.scale for measure in self.measures])

    def to_linear(self, score: Vector, assessment: Assessment, line: Matrix) -> Vector:
        return assessment.score

    def from_linear(self, drawn: Matrix, line: Matrix) -> Matrix:
        return self.bounded(drawn)
