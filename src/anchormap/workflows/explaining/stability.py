"""Whether each anchor comes back, under resampling and in the next best nets."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from anchormap.anchors.anchor_set import AnchorSet
from anchormap.anchors.clusters import quick_labels
from anchormap.anchors.repeats import RESAMPLES, Labeller, Replicate, resampled_recurrence
from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.evaluation.resampling import Fit
from anchormap.runtime import Runtime
from anchormap.workflows.explaining.settings import ClusterSettings

REPLICATE_ROWS = 2_000


def replicates(fit: Fit, *, seed: int) -> tuple[Indices, Replicate, Replicate | None]:
    """The anchor rows used, with their places in the explained embedding and in the second ensemble's."""
    rows, compared = (sample(each, REPLICATE_ROWS, seed=seed) for each in (fit.part.anchor_rows, fit.part.view_rows))
    embedding = fit.outputs.embedding
    first = Replicate(embedding[rows].astype(float), embedding[compared].astype(float))
    return (
        rows,
        first,
        Replicate(fit.outputs.second(rows), fit.outputs.second(compared)) if fit.outputs.second else None,
    )


def labeller(clusterer: object, mixture: str, k: int, seed: int) -> Labeller:
    return partial(quick_labels, clusterer=clusterer, mixture=mixture, k=k, seed=seed)


def resampled(
    replicate: Replicate,
    projections: Matrix,
    is_cluster: Mask,
    concepts: Mask,
    label: Labeller,
    runtime: Runtime,
    *,
    seed: int,
) -> Vector:
    """Each anchor's median correlation with itself over bootstrap samples of the anchor rows."""
    tasks = [(replicate, projections, is_cluster, concepts, label, [seed, number]) for number in range(RESAMPLES)]
    return np.median(runtime.map("Resampling", resampled_recurrence, tasks), axis=0)


def _recurrences(
    fit: Fit, anchor_set: AnchorSet, clusterer: object, mixture: str, runtime: Runtime, *, seed: int
) -> Matrix:
    """(2, anchors): correlations under resampling and in the second ensemble; NaN where that can't be tried."""
    rows, first, second = replicates(fit, seed=seed)
    is_cluster = np.array([anchor.kind == "cluster" for anchor in anchor_set.anchors], bool)
    named = [anchor for anchor in anchor_set.anchors if anchor.kind != "cluster"]
    concepts = np.array([np.isin(rows, anchor.members) for anchor in named], bool).reshape(-1, len(rows))
    projections, label = anchor_set.project(first.compared), labeller(clusterer, mixture, int(is_cluster.sum()), seed)
    found = np.full((2, len(is_cluster)), np.nan)
    if len(is_cluster):
        found[0] = resampled(first, projections, is_cluster, concepts, label, runtime, seed=seed)
    if len(is_cluster) and second is not None:
        found[1] = second.recurrence(projections, is_cluster, concepts, label)
    # Outside examples aren't anchor rows, so they can't be resampled with them.
    found[:, [anchor.examples > 0 for anchor in anchor_set.anchors]] = np.nan
    return found


def recurrences(
    fits: Sequence[Fit], sets: Sequence[AnchorSet], mixture: str | None, settings: ClusterSettings, runtime: Runtime
) -> Matrix:
    """The same, as the median over the folds."""
    found = [
        _recurrences(fit, own, settings.clusterer, mixture or "auto", runtime, seed=settings.seed)
        for fit, own in zip(fits, sets, strict=True)
    ]
    return np.median(found, axis=0)
