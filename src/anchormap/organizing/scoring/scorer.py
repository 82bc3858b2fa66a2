"""The linear score of rows with gaps, which never falls when a measure improves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.organizing.scoring.measures import CLIP, Measure, group_members, own_units, standardise
from anchormap.organizing.scoring.table import Fill, Reweight, Rows, trust_in
from anchormap.runtime import Runtime
from anchormap.tables.filling import GaussianModel


@dataclass(frozen=True)
class Veto:
    """It looks at the mean, or else the worst, of the z-scores that a row reports in `columns`.

    The threshold lies anywhere from `low` to `high`. Below it a score is at most `level + keep * score`.
    `share` is that of the raters who hold it.
    """

    group: str
    columns: Indices
    is_mean: bool
    low: float = 0.0
    high: float = 0.0
    level: float = 0.0
    keep: float = 1.0
    share: float = 1.0

    def standing(self, z: Matrix) -> Vector:
        own = z[:, self.columns]
        return np.nan_to_num(known_mean(own, axis=1) if self.is_mean else np.fmin.reduce(own, axis=1), nan=np.inf)

    def chance(self, standing: Vector) -> Vector:
        return self.share * np.clip((self.high - standing) / (self.high - self.low), 0, 1)

    def loss(self, score: Array) -> Array:
        """What a vetoed row loses."""
        return np.maximum((1 - self.keep) * score - self.level, 0)


def _described(veto: Veto, measures: Sequence[Measure], z: Matrix) -> str:
    threshold, standing = (veto.low + veto.high) / 2, veto.standing(z)
    if len(veto.columns) == 1:
        measure = measures[veto.columns[0]]
        value = own_units(np.array([threshold]), [measure])[0]
        return f"'{measure.label}' is {'below' if measure.direction > 0 else 'above'} about {measure.printed(value)}"
    if veto.is_mean:
        return (
            f"{veto.group} as a whole is in about the worst {np.mean(standing[np.isfinite(standing)] < threshold):.0%}"
        )
    return f"any measure of {veto.group} is more than about {-threshold:.1f} standard deviations worse than average"


def veto_table(vetoes: Sequence[Veto], measures: Sequence[Measure], z: Matrix, typical: float) -> pd.DataFrame:
    """`typical` is an average row's score before any veto."""
    lines = []
    for veto in vetoes:
        loss, rows = float(veto.loss(np.array(typical))), int((veto.standing(z) < (veto.low + veto.high) / 2).sum())
        lines.append((veto.group, _described(veto, measures, z), veto.low, veto.high, loss, rows, veto.share))
    return pd.DataFrame(lines, columns=Tables.VETOES.columns)


DRAWS = 300


@dataclass(frozen=True)
class Judgement:
    """Posterior draws of: rating = intercept + weights . z + weakest * (the least of z's group means).

    `groups` is (measures, groups with a direction), and gives means of unit variance. `noise` is the scatter of one
    rating, and `misfit` that of the rater's view of a row about the nearest that can be expressed so.
    Times `stretch`, plus `shift`, each draw's scores have the mean and the spread of the published ones.
    The share `narrowing` of their departures from those counts as doubt about rows.
    """

    intercept: Vector
    weights: Matrix
    weakest: Vector
    groups: Matrix
    noise: float
    vetoes: tuple[Veto, ...] = ()
    misfit: float = 0.0
    stretch: Vector | float = 1.0
    shift: Vector | float = 0.0
    narrowing: float = 1.0

    def least(self, filled: Matrix) -> Vector:
        return least_of(filled @ self.groups)

    def mean_score(self, filled: Matrix) -> Vector:
        """Unbounded, and before any veto."""
        return self.intercept.mean() + filled @ self.weights.mean(axis=0) + self.least(filled) * self.weakest.mean()

    def draws(self, filled: Matrix, least: Vector | None = None) -> Matrix:
        """Such scores as (rows, draws)."""
        terms = np.column_stack([filled, self.least(filled) if least is None else least, np.ones(len(filled))])
        return terms @ np.vstack([self.weights.T, self.weakest, self.intercept])

    def deviations(self, filled: Matrix, least: Vector) -> Matrix:
        """How far each draw moves the scores within the field, as (rows, draws)."""
        scores = self.draws(filled, least)
        return self.narrowing * (scores * self.stretch + self.shift - scores.mean(axis=1, keepdims=True))

    def levelled(self, filled: Matrix) -> Self:
        """A draw that moves or spreads all rows alike changes no rank, so it is to change no band either."""
        scores, published = self.draws(filled), self.mean_score(filled)
        stretch = published.std() / np.maximum(scores.std(axis=0), 1e-12)
        return replace(self, stretch=stretch, shift=published.mean() - stretch * scores.mean(axis=0))

    def rescaled(self, level: float, unit: float) -> Self:
        """The judgement whose scores are level + unit * these."""
        return replace(
            self,
            intercept=level + unit * self.intercept,
            weights=unit * self.weights,
            weakest=unit * self.weakest,
            noise=unit * self.noise,
            vetoes=tuple(replace(veto, level=unit * veto.level + (1 - veto.keep) * level) for veto in self.vetoes),
            misfit=unit * self.misfit,
        )

    def slopes(self, filled: Matrix) -> Matrix:
        """How each row's score follows each measure, near where the row is."""
        slopes = np.broadcast_to(self.weights.mean(axis=0), filled.shape)
        if self.groups.shape[1] < 2:
            return slopes
        return slopes + self.weakest.mean() * self.groups.T[(filled @ self.groups).argmin(axis=1)]


def least_of(means: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))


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
