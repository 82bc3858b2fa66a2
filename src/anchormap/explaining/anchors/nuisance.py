"""Anchors that aren't the site: embeddings with the nuisance erased, and what is left of it in an anchor."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.evaluation.judge import crossed
from anchormap.messages import FEW_ROWS
from anchormap.models.erasure import Eraser, fit_eraser
from anchormap.models.resampling import Fit, share_axes
from anchormap.tables.columns import Column

# Sites differ in whom they send, so their means differ a little along the axis of risk too, and to erase that axis
# would erase every finding. A direction goes only if the nuisance gives this share of its variance, beyond chance.
LEAST_SHARE = 0.25
# Enough for the means of several hundred levels.
ERASING_ROWS = 20_000


def joint_level(nuisance: Sequence[Column]) -> Indices | None:
    """Each row's combination of the columns' levels."""
    return crossed(*(each.values for each in nuisance)) if nuisance else None


def _eraser(embedding: Matrix, level: Indices) -> Eraser | None:
    """Of the directions that are most the nuisance's. Half of the dimensions are left, however many its levels.

    A level of a few people is not erased: its mean is mostly their own, and the eraser is saved with the model.
    """
    is_large = np.bincount(level)[level] >= FEW_ROWS
    embedding, level = embedding[is_large], level[is_large]
    if len(np.unique(level)) < 2:
        return None
    by_chance = (len(np.unique(level)) - 1) / (len(level) - 1)
    least = by_chance + LEAST_SHARE * (1 - by_chance)
    eraser = fit_eraser(embedding, level, least_share=least, most=embedding.shape[1] // 2)
    return eraser if len(eraser.writes) else None


def _erased(embed: Callable[[Indices], Matrix], rows: Indices, level: Indices) -> Callable[[Indices], Matrix]:
    eraser = _eraser(embed(rows), level[rows])
    return embed if eraser is None else lambda own: eraser(embed(own))


def _erased_fit(fit: Fit, level: Indices, people: Indices, seed: int) -> Fit:
    """Erasing reads no outcome, so it learns from held-out rows too. Held-out sites could not be erased otherwise."""
    outputs, own = fit.outputs, people[np.isin(people, fit.part.view_rows)] if fit.part.is_apart else people
    rows = sample(own, ERASING_ROWS, seed=seed)
    if (eraser := _eraser(outputs.embedding[rows], level[rows])) is None:
        return fit
    second = outputs.second and _erased(outputs.second, rows, level)
    return replace(fit, outputs=replace(outputs, embedding=eraser(outputs.embedding), second=second), eraser=eraser)


def erased_fits(fits: Sequence[Fit], level: Indices | None, people: Indices, *, seed: int) -> Sequence[Fit]:
    """The fits with the nuisance erased from their embeddings, and the same risks. `people` has a row of each."""
    if level is None:
        return fits
    if len(fits) == 1 or not share_axes(fits):
        return [_erased_fit(fit, level, people, seed) for fit in fits]
    first = _erased_fit(fits[0], level, people, seed)
    embedding = first.outputs.embedding
    return [replace(fit, outputs=replace(fit.outputs, embedding=embedding), eraser=first.eraser) for fit in fits]


def nuisance_shares(projections: Matrix, level: Indices) -> Vector:
    """The share of each column's variance that lies between levels, less what chance gives so many (Kelley's epsilon
    squared)."""
    frame = pd.DataFrame(projections)
    levels = frame.groupby(level)
    freedom = (levels.count() - 1).clip(lower=0).sum()
    within = ((frame - levels.transform("mean")) ** 2).sum() / freedom
    return (1 - within / frame.var()).clip(lower=0).to_numpy(float)
