"""The scorers of older atlases, which go on scoring as they were published."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from anchormap.arrays import UNSAVED_FIELD, Array, Mask, Matrix, Vector, chunks
from anchormap.organizing.scoring.measures import (
    CLIP,
    are_directed,
    estimate_gains,
    group_members,
    has_measures,
    own_units,
)
from anchormap.organizing.scoring.scorer import Assessment, Scorer, quadratic
from anchormap.organizing.scoring.table import UNFITTED, Fill, Rows
from anchormap.tables.filling import GaussianModel

GROUP_DRAWS = 16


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


class ClippingScorer(Scorer):
    """Before format 4, a noisy value was clipped before it was shrunk."""

    shrinks_first = False

    def bounds(self, rows: Rows) -> float:
        return CLIP


@dataclass(frozen=True)
class ConditionalScorer(ClippingScorer):
    """From before the audit workbook. It fills and shrinks by conditional means under one normal model, without any
    term by which improving could cost."""

    gaps: Fill = field(default=UNFITTED, metadata=UNSAVED_FIELD)
    no_workbook = (
        "These scores were fitted by an earlier version, whose fills no formula can follow. Run `organize` again."
    )

    @property
    def average(self) -> Vector:
        return own_units(self.gaussian.mean, self.measures)

    @cached_property
    def _typical_least(self) -> Vector:
        """The expected weakest group of a row about which nothing is known."""
        groups = self.judgement.groups
        variances = (self.gaussian.covariance @ groups * groups).sum(axis=0)
        return _expected_least((self.gaussian.mean @ groups)[None], variances[None])[0]

    @cached_property
    def base(self) -> float:
        return float(self.judgement.draws(self.gaussian.mean[None], self._typical_least).mean())

    def is_scored(self, z: Matrix) -> Mask:
        return has_measures(z)

    def _gains(self, noise: Matrix) -> Array:
        gains = estimate_gains(noise, self.gaussian.covariance) * ~np.isnan(noise)[:, :, None]
        directed = are_directed(self.measures)
        return np.where(directed, np.maximum(gains, 0) * directed[:, None], gains)

    def _on_known(self, slopes: Matrix, known: Array) -> Matrix:
        """A score's slopes on the known measures, which also speak for the gaps."""
        covariance, partial = self.gaussian.covariance, ~known.all(axis=1)
        among = np.where(known[partial, :, None] & known[partial, None], covariance, np.eye(len(covariance)))
        effective = slopes.copy()
        effective[partial] = np.linalg.solve(among, (slopes @ covariance * known)[partial, :, None])[:, :, 0]
        return np.where(are_directed(self.measures), np.maximum(effective, 0), effective)

    def on_reported(self, slopes: Matrix, z: Matrix, noise: Matrix | None) -> Matrix:
        effective = self._on_known(slopes, ~np.isnan(z))
        if noise is None or not (noise > 0).any():
            return effective
        return np.einsum("ri,rij->rj", effective, self._gains(noise))

    def assess(self, z: Matrix, noise: Matrix | None = None) -> Assessment:
        blocks = chunks(len(z), width=z.shape[1] ** 2)
        parts = (self._assess(z[part], None if noise is None else noise[part]) for part in blocks)
        return Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    def _assess(self, z: Matrix, noise: Matrix | None) -> Assessment:
        if noise is None:
            return self._of_shrunk(z)
        mean = self.gaussian.mean
        estimates = mean + np.einsum("rij,rj->ri", self._gains(noise), np.nan_to_num(z - mean))
        found = self._of_shrunk(np.where(noise > 0, estimates, z))
        slopes = self.judgement.slopes(found.filled)
        effective, kept = self._on_known(slopes, ~np.isnan(z)), self.on_reported(slopes, z, noise)
        variance = np.nansum(kept**2 * noise, axis=1) + quadratic(effective - kept, self.gaussian.covariance)
        return found._replace(gap_variance=found.gap_variance + variance)

    def _of_shrunk(self, z: Matrix) -> Assessment:
        judgement, model, members = self.judgement, self.gaussian, group_members(self.measures)[1]
        functions = np.column_stack([judgement.weights.mean(axis=0), judgement.groups])
        effective, covariance, extra, filled, spread = _through_gaps(z, model, functions, np.cov(judgement.weights.T))
        floor, weakest = np.where(are_directed(self.measures), 0, -np.inf), judgement.weakest.mean()
        terms = np.maximum(effective, floor[:, None]) * np.nan_to_num(z - model.mean)[:, :, None]
        means = terms[:, :, 1:].sum(axis=1) + model.mean @ judgement.groups
        least, chances = _expected_least(means, np.einsum("rgg->rg", covariance)[:, 1:])
        owners = (judgement.groups != 0).T @ members > 0
        by_weakest = weakest * (least - self._typical_least)
        contributions = terms[:, :, 0] @ members + by_weakest[:, None] * (chances @ owners)
        slope = np.column_stack([np.ones(len(z)), weakest * chances])
        variance = np.einsum("rf,rfg,rg->r", slope, covariance, slope) + extra
        return self._vetoed(Assessment(np.empty(0), contributions, least, filled, spread, variance, variance), z)
