"""The linear score of rows with gaps, which never falls when a measure improves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks
from anchormap.organizing.scoring.judgement import DRAWS, Judgement, group_weights
from anchormap.organizing.scoring.measures import CLIP, Measure, beyond_goalposts, group_members, own_units, standardise
from anchormap.organizing.scoring.table import Fill, Reweight, Rows, in_blocks, trust_in
from anchormap.runtime import Runtime
from anchormap.tables.filling import GaussianModel

MOST_UNKNOWN = 0.5
"""A row is sparse if its gaps leave this share of the variance of a row that reports nothing."""


class Assessment(NamedTuple):
    """For each row: its unbounded score, what each group adds to the scorer's `base`, its weakest group, the z-scores
    as used with their standard deviations, the mean square by which gaps and noise may put the score off, and the part
    of that which would stay `unknown` however they were treated."""

    score: Vector
    contributions: Matrix
    least: Vector
    filled: Matrix
    spread: Matrix
    gap_variance: Vector
    unknown: Vector

    def take(self, rows: Array | slice) -> "Assessment":
        return Assessment(*(part[rows] for part in self))


class Scored(NamedTuple):
    """Rows as a `Method` scored them. `z` is as reported, and only the method reads the `assessment`.

    A row that `is_sparse` reports too little to tell its band. One that `is_withheld` was scored with the earlier
    values that it no longer reports.
    """

    z: Matrix
    assessment: Assessment
    score: Vector
    contributions: Matrix
    is_scored: Mask
    is_sparse: Mask
    is_withheld: Mask


Sampler = Callable[[Scored, Indices | slice], Matrix]
"""Some of the rows' scores as they might have been published, as (rows, DRAWS), each row's in rising order."""

_NOISE = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
_TURNS = _NOISE[(np.arange(DRAWS)[:, None] + np.arange(DRAWS)) % DRAWS]


def score_draws(score: Vector, assessment: Assessment, judgement: Judgement) -> Matrix:
    """Unbounded scores as (rows, draws), each row's in rising order. A row takes the noise in an order of its own."""
    turn = (np.abs(score) * 1e6).round().astype(np.int64) % DRAWS
    own = np.sqrt(assessment.gap_variance + judgement.misfit**2)[:, None] * _TURNS[turn]
    spaced = np.linspace(0, len(judgement.intercept) - 1, DRAWS).astype(int)
    return np.sort(score[:, None] + judgement.deviations(assessment.filled, assessment.least)[:, spaced] + own)


def bend(bounded: Callable[[Array], Array], score: Vector, base: float) -> Vector:
    """The share of each unbounded score's distance from the `base` that is left on the scale, as of its parts."""
    left = bounded(score) - bounded(np.array(base))
    return np.divide(left, score - base, out=np.ones(len(score)), where=np.abs(score - base) > 1e-9)


def quadratic(slopes: Matrix, covariance: Matrix) -> Vector:
    """The variance of each row's linear function."""
    return np.maximum((slopes @ covariance * slopes).sum(axis=1), 0)


@dataclass(frozen=True)
class Scorer:
    """The linear judgement, the scale that its scores stay on as (low, high, margin), and its way with gaps.

    It is the default `Method`. It takes z-scores as reported, and their sampling variances as `noise`.
    """

    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    judgement: Judgement
    scale: tuple[float, float, float]
    gaps: Fill | Reweight
    shrinks_first = True
    no_workbook = ""

    @property
    def compared_by(self) -> Self:
        return self

    @property
    def gap_treatment(self) -> str:
        return self.gaps.name

    @property
    def parts(self) -> list[str]:
        return group_members(self.measures)[0]

    @property
    def average(self) -> Vector:
        """A row that is average in every measure."""
        return own_units(np.zeros(len(self.measures)), self.measures)

    @cached_property
    def base(self) -> float:
        """The unbounded score of a row about which nothing is known, before any veto."""
        return float(self.judgement.intercept.mean())

    @cached_property
    def unknown_variance(self) -> float:
        """The variance of that score."""
        return float(self.assess(np.full((1, len(self.measures)), np.nan)).unknown[0])

    @property
    def counts(self) -> Mask:
        """Whether each measure has any weight."""
        return self.judgement.weights.any(axis=0)

    def is_scored(self, z: Matrix) -> Mask:
        """Only a row that reports something that counts gets a score."""
        return (~np.isnan(z) & self.counts).any(axis=1)

    def is_sparse(self, assessment: Assessment) -> Mask:
        return assessment.unknown > MOST_UNKNOWN * self.unknown_variance

    def bounds(self, rows: Rows) -> Matrix | float:
        """Where z-scores are clipped. A noisy one is clipped as shrunk, or no small row could ever be extreme."""
        if rows.noise is None:
            return CLIP
        return CLIP * (1 + np.nan_to_num(rows.noise) / np.diag(self.gaussian.covariance))

    def reported(self, rows: Rows) -> Matrix:
        """The z-scores to assess."""
        return standardise(rows.values, self.measures, self.bounds(rows))

    def is_held(self, rows: Rows) -> Mask:
        is_far = np.abs(standardise(rows.values, self.measures, np.inf)) > self.bounds(rows)
        return is_far | beyond_goalposts(rows.values, self.measures)

    def on_reported(self, slopes: Matrix, z: Matrix, noise: Matrix | None) -> Matrix:
        """A score's slopes on the values as used, as slopes on the reported ones."""
        return self.gaps.on_reported(slopes, trust_in(z, noise, self.gaussian))

    def assess(self, z: Matrix, noise: Matrix | None = None) -> Assessment:
        blocks = chunks(len(z), width=8 * z.shape[1])
        parts = (self._assess(z[part], None if noise is None else noise[part]) for part in blocks)
        return Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    def _assess(self, z: Matrix, noise: Matrix | None) -> Assessment:
        judgement, covariance, members = self.judgement, self.gaussian.covariance, group_members(self.measures)[1]
        trust = trust_in(z, noise, self.gaussian)
        filled = self.gaps.used(np.where(trust > 0, z, 0), trust)
        contributions = self.gaps.credited(judgement.weights.mean(axis=0), filled, trust) @ members
        least = judgement.least(filled)
        if judgement.weakest.any():
            owners = ((judgement.groups != 0).T @ members).argmax(axis=1)[(filled @ judgement.groups).argmin(axis=1)]
            contributions[np.arange(len(z)), owners] += judgement.weakest.mean() * least
        slopes = judgement.slopes(filled)
        kept = self.gaps.on_reported(slopes, trust)
        unknown = (1 - trust) * np.maximum(np.diag(covariance) - self.gaps.explained(trust, covariance), 0.01)
        sampling = 0 if noise is None else np.nansum(kept**2 * noise, axis=1)
        # A score from few measures lies further out than the whole would, the more so the further out it is.
        with_kept = kept @ covariance
        both, own = (with_kept * slopes).sum(axis=1), (with_kept * kept).sum(axis=1) + sampling + 1e-300
        left = np.maximum(quadratic(slopes, covariance) - both**2 / own, 0) * (trust < 1).any(axis=1)
        variance = left + ((1 - both / own) * np.nansum(kept * z, axis=1)) ** 2
        plain = Assessment(
            np.empty(0), contributions, least, filled, np.sqrt(unknown, dtype=np.float32), variance, left
        )
        return self._vetoed(plain, np.where(trust > 0, filled, np.nan) if judgement.vetoes else z)

    def _vetoed(self, plain: Assessment, known: Matrix) -> Assessment:
        """What a veto takes away counts against its group."""
        contributions, variance = plain.contributions, plain.gap_variance
        unvetoed = self.base + contributions.sum(axis=1)
        for veto in self.judgement.vetoes:
            chance, loss = veto.chance(veto.standing(known)), veto.loss(unvetoed)
            contributions[:, self.parts.index(veto.group)] -= chance * loss
            variance += chance * (1 - chance) * loss**2
        return plain._replace(score=self.base + contributions.sum(axis=1), gap_variance=np.maximum(variance, 0))

    def unbounded(self, rows: Rows) -> Vector:
        return self.assess(self.reported(rows), rows.noise).score

    def bounded(self, score: Array) -> Array:
        """The score itself, bent within the margin of either end so that it stays on the scale and in order.

        Single rows are more extreme than the averages that were rated, so a straight line would overshoot.
        """
        low, high, margin = self.scale
        inner = np.clip(score, low + margin, high - margin)
        return inner + (score - inner) / (1 + np.abs(score - inner) / margin)

    def score(self, rows: Rows, runtime: Runtime, z: Matrix | None = None) -> Scored:
        z = standardise(rows.values, self.measures) if z is None else z
        given = [z] if rows.noise is None else [self.reported(rows), rows.noise]
        own = Assessment(*in_blocks(self.assess, given, runtime))
        parts = own.contributions * bend(self.bounded, own.score, self.base)[:, None]
        is_sparse = self.is_sparse(own)
        return Scored(z, own, self.bounded(own.score), parts, self.is_scored(z), is_sparse, np.zeros(len(z), bool))

    def published(self, z: Matrix, noise: Matrix | None = None) -> Vector:
        """The scores alone, with NaN where a row gets none."""
        return np.where(self.is_scored(z), self.bounded(self.assess(z, noise).score), np.nan)

    def fills(self, scored: Scored) -> tuple[Matrix, Matrix]:
        own = scored.assessment
        spread = own.spread * np.array([m.coding.scale for m in self.measures], np.float32)
        if logged := [at for at, m in enumerate(self.measures) if m.transform]:
            spread[:, logged] *= own_units(own.filled[:, logged], [self.measures[at] for at in logged])
        return own.filled, spread

    def _draws(self, scored: Scored, rows: Indices | slice) -> Matrix:
        own = scored.assessment.take(rows)
        return self.bounded(score_draws(own.score, own, self.judgement))

    def sampler(self, field: Rows, scores: Vector) -> Sampler:
        return self._draws

    def class_chances(self, scored: Scored, classes: int) -> Matrix:
        """The row's gaps and the rater's own scatter are normal about each draw of the weights."""
        judgement, below = self.judgement, np.empty((len(scored.z), classes - 1))
        for part in chunks(len(below), width=len(judgement.intercept)):
            own = scored.assessment.take(part)
            drawn = judgement.draws(own.filled, own.least)
            drawn += own.score[:, None] - drawn.mean(axis=1, keepdims=True)
            spread = np.sqrt(own.gap_variance + judgement.misfit**2 + judgement.noise**2)[:, None]
            for at in range(classes - 1):
                below[part, at] = ndtr((at + 1.5 - drawn) / spread).mean(axis=1)
        return np.diff(below, axis=1, prepend=0, append=1)

    def group_weights(self, filled: Matrix) -> pd.DataFrame:
        return group_weights(self.judgement, self.measures, filled)
