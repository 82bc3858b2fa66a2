"""What the nets are taught."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.models.weights import Net
from anchormap.ratings.preparation import weights
from anchormap.ratings.scorer import Scorer


@dataclass(frozen=True)
class NetTargets:
    """For the core rows. `wanted` is `values` on [0, 1], and perhaps more outputs."""

    inputs: Matrix
    values: Matrix
    low: Vector
    span: Vector
    wanted: Matrix


def net_targets(inputs: Matrix, values: Matrix) -> NetTargets:
    low = np.nanmin(values, axis=0)
    span = np.maximum(np.nanmax(values, axis=0) - low, 1e-12)
    return NetTargets(inputs, values, low, span, (values - low) / span)


def score_targets(z: Matrix, scorer: Scorer, first: Matrix) -> NetTargets:
    """The linear fit's scores, in place of the first column of the rows' `first` ratings."""
    assessment = scorer.assess(z)
    values = np.column_stack([scorer.bounded(assessment.score), first[:, 1:]])
    targets = net_targets(assessment.filled * weights(scorer.measures), values)
    # Taught the score alone, which is smooth and noiseless, the nets forget all else and the map thins to
    # a curve. Each group's part of the score keeps rows apart that reach one score in different ways.
    parts = assessment.contributions - assessment.contributions.mean(axis=0)
    scaled = 0.5 + 0.45 * parts / max(np.abs(parts).max(), 1e-12)
    return replace(targets, wanted=np.column_stack([targets.wanted, scaled]))


def first_outputs(nets: Sequence[Net], inputs: Matrix, device: str) -> Matrix:
    """Each net's first output, as (nets, rows)."""
    from anchormap.nets.rating_nets import run_rating_nets

    return np.hstack([outputs[:, 0] for _, outputs in run_rating_nets(nets, inputs, device)])
