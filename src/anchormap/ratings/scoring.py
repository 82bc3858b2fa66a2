"""Scores of rows with gaps, which never fall when a measure improves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Matrix, Vector, chunks
from anchormap.geometry.filling import GaussianModel
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import Measure, group_members

GROUP_DRAWS = 16


@dataclass(frozen=True)
class Assessment:
    """For each row: its unbounded score, what each group adds to the `base`, its expected weakest group,
    its filled measures with their standard deviations, and the variance that its gaps leave in the score."""

    score: Vector
    base: float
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
        spread[gaps.rows[:, None], gaps.columns] = gaps.spread
        moved[gaps.rows[:, None], gaps.columns] = gaps.covariance @ functions[gaps.columns]
        extra[gaps.rows] = (gaps.covariance * scatter[gaps.columns[:, :, None], gaps.columns[:, None]]).sum(axis=(1, 2))
        filled[gaps.rows[:, None], gaps.columns] = model.expected(z, gaps)
    return functions - model.precision @ moved, functions.T @ moved, extra, filled, spread


def _expected_least(means: Matrix, variances: Matrix) -> tuple[Vector, Matrix]:
    """The mean of the least group over fixed draws of the gaps, and each group's chance of being it."""
    if means.shape[1] < 2:
        return np.zeros(len(means)), np.zeros(means.shape)
    half = np.random.default_rng(0).standard_normal((GROUP_DRAWS // 2, means.shape[1]))
    half /= np.sqrt((half**2).mean(axis=0))
    drawn = means[:, None] + np.sqrt(np.maximum(variances, 0))[:, None] * np.vstack([half, -half])
    return drawn.min(axis=2).mean(axis=1), np.eye(means.shape[1])[drawn.argmin(axis=2)].mean(axis=1)


def _assess(z: Matrix, judgement: Judgement, model: GaussianModel, measures: Sequence[Measure]) -> tuple[Array, ...]:
    functions, weakest = np.column_stack([judgement.weights.mean(axis=0), judgement.groups]), judgement.weakest.mean()
    effective, covariance, extra, filled, spread = _through_gaps(z, model, functions, np.cov(judgement.weights.T))
    # A good result can suggest a poor one on a measure that is missing. No row should lose by that.
    floor = np.array([0 if measure.direction else -np.inf for measure in measures])
    terms = np.maximum(effective, floor[:, None]) * np.nan_to_num(z - model.mean)[:, :, None]
    means = terms[:, :, 1:].sum(axis=1) + model.mean @ judgement.groups
    least, chances = _expected_least(means, np.einsum("rgg->rg", covariance)[:, 1:])
    members = group_members(measures)[1]
    owners = (judgement.groups != 0).T @ members > 0
    by_weakest = weakest * (least - _typical_least(judgement, model))
    contributions = terms[:, :, 0] @ members + by_weakest[:, None] * (chances @ owners)
    slope = np.column_stack([np.ones(len(z)), weakest * chances])
    return contributions, least, filled, spread, np.einsum("rf,rfg,rg->r", slope, covariance, slope) + extra


def _typical_least(judgement: Judgement, model: GaussianModel) -> float:
    """The expected weakest group of a row about which nothing is known."""
    variances = (np.linalg.solve(model.precision, judgement.groups) * judgement.groups).sum(axis=0)
    return float(_expected_least((model.mean @ judgement.groups)[None], variances[None])[0][0])


def assess(z: Matrix, judgement: Judgement, model: GaussianModel, measures: Sequence[Measure]) -> Assessment:
    """The posterior mean score of each row, as the sum of a base and its groups' contributions.

    What a veto takes away counts against its group.
    """
    parts = [
        _assess(z[part], judgement, model, measures)
        for part in chunks(len(z), width=z.shape[1] * (1 + judgement.groups.shape[1]))
    ]
    contributions, least, filled, spread, variance = (np.concatenate(each) for each in zip(*parts, strict=True))
    base = float(judgement.draws(model.mean[None], np.array([_typical_least(judgement, model)])).mean())
    unvetoed, names = base + contributions.sum(axis=1), group_members(measures)[0]
    for veto in judgement.vetoes:
        chance, loss = veto.chance(veto.standing(z)), veto.loss(unvetoed)
        contributions[:, names.index(veto.group)] -= chance * loss
        variance += chance * (1 - chance) * loss**2
    return Assessment(
        base + contributions.sum(axis=1), base, contributions, least, filled, spread, np.maximum(variance, 0)
    )


def on_scale(score: Vector, low: float, high: float, margin: float) -> Vector:
    """The score itself, bent within `margin` of either end so that it stays on the scale and in order.

    Single rows are more extreme than the averages that were rated, so a straight line would overshoot.
    """
    inner = np.clip(score, low + margin, high - margin)
    return inner + (score - inner) / (1 + np.abs(score - inner) / margin)
