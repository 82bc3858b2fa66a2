"""The linear score of rows with gaps, which never falls when a measure improves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from anchormap.arrays import Array, Mask, Matrix, Vector, chunks
from anchormap.ratings.gaps import Fill, Reweight, trust_in
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import CLIP, Measure, group_members, standardise
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime
from anchormap.tables.gaussian import GaussianModel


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


def quadratic(slopes: Matrix, covariance: Matrix) -> Vector:
    """The variance of each row's linear function."""
    return np.maximum((slopes @ covariance * slopes).sum(axis=1), 0)


@dataclass(frozen=True)
class Scorer:
    """The linear judgement, the scale that its scores stay on as (low, high, margin), and its way with gaps.

    It is the default `Method`. It takes z-scores as reported, and their sampling variances as `noise`.
    One that was saved before format 4 clips a noisy value before it shrinks it, and so not `shrinks_first`.
    """

    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    judgement: Judgement
    scale: tuple[float, float, float]
    gaps: Fill | Reweight
    shrinks_first: bool = False
    has_own_intervals = True

    @property
    def linear(self) -> Self:
        return self

    @property
    def no_workbook(self) -> str:
        return ""

    @property
    def parts(self) -> list[str]:
        return group_members(self.measures)[0]

    @property
    def average(self) -> Vector:
        """The z-scores of a row that is average in every measure."""
        return np.zeros(len(self.measures))

    @cached_property
    def base(self) -> float:
        """The unbounded score of a row about which nothing is known, before any veto."""
        return float(self.judgement.intercept.mean())

    @cached_property
    def unknown_variance(self) -> float:
        """The doubt in that score."""
        return float(self.assess(np.full((1, len(self.measures)), np.nan)).unknown[0])

    @property
    def counts(self) -> Mask:
        """Whether each measure has any weight."""
        return self.judgement.weights.any(axis=0)

    def is_scored(self, z: Matrix) -> Mask:
        """Only a row that reports something that counts gets a score."""
        return (~np.isnan(z) & self.counts).any(axis=1)

    def bounds(self, rows: Rows) -> Matrix | float:
        """Where z-scores are clipped. A noisy one is clipped as shrunk, or no small row could ever be extreme."""
        if rows.noise is None or not self.shrinks_first:
            return CLIP
        return CLIP * (1 + np.nan_to_num(rows.noise) / np.diag(self.gaussian.covariance))

    def reported(self, rows: Rows) -> Matrix:
        """The z-scores to assess."""
        return standardise(rows.values, self.measures, self.bounds(rows))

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
        return assessment.filled, assessment.spread * np.array([m.coding.scale for m in self.measures], np.float32)

    def to_linear(self, score: Vector, assessment: Assessment, line: Matrix) -> Vector:
        return assessment.score

    def from_linear(self, drawn: Matrix, line: Matrix) -> Matrix:
        return self.bounded(drawn)
