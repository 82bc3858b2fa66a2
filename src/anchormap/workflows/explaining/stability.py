"""Whether each anchor comes back, under resampling and in other nets."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from anchormap.anchors.anchor_set import AnchorSet
from anchormap.anchors.clusters import quick_labels
from anchormap.anchors.repeats import Labeller, Replicate, reliability, resampled_recurrence
from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.evaluation.resampling import Fit
from anchormap.runtime import Runtime
from anchormap.workflows.explaining.settings import ClusterSettings

REPLICATE_ROWS = 2_000


def compared_rows(fits: Sequence[Fit], *, seed: int) -> Indices:
    """The rows on which projections are set side by side. No outcome is read, so any fold's nets may place them."""
    return sample(np.concatenate([fit.part.view_rows for fit in fits]), REPLICATE_ROWS, seed=seed)


def replicate(fit: Fit, compared: Indices, *, seed: int) -> tuple[Indices, Replicate]:
    """The anchor rows used, with their places and the compared rows' in the explained embedding."""
    rows, embedding = sample(fit.part.anchor_rows, REPLICATE_ROWS, seed=seed), fit.outputs.embedding
    return rows, Replicate(embedding[rows].astype(float), embedding[compared].astype(float))


def labeller(clusterer: object, mixture: str, k: int, seed: int) -> Labeller:
    return partial(quick_labels, clusterer=clusterer, mixture=mixture, k=k, seed=seed)


def resampled(
    first: Replicate,
    projections: Matrix,
    is_cluster: Mask,
    concepts: Mask,
    label: Labeller,
    runtime: Runtime,
    *,
    seed: int,
    share: slice = slice(None),
) -> list[Vector]:
    """Each anchor's correlation with itself in this `share` of the bootstrap samples of the anchor rows."""
    draws = range(runtime.effort.resamples)[share]
    tasks = [(first, projections, is_cluster, concepts, label, [seed, number]) for number in draws]
    return runtime.map("Resampling", resampled_recurrence, tasks)


def recurrences(
    fits: Sequence[Fit], sets: Sequence[AnchorSet], mixture: str | None, settings: ClusterSettings, runtime: Runtime
) -> Matrix:
    """(2, anchors): correlations under resampling and in other nets; NaN where that can't be tried.

    With one split, the other nets are the next best. Folds share the resamples, and are each other's other nets. Every
    figure of an anchor pools them, and new rows get their mean projection, so it is that mean which must come back.
    """
    anchors, seed = sets[0].anchors, settings.seed
    found, is_cluster = np.full((2, len(anchors)), np.nan), np.array([each.kind == "cluster" for each in anchors], bool)
    if not anchors:
        return found
    label = labeller(settings.clusterer, mixture or "auto", int(is_cluster.sum()), seed)
    compared, again, by_fold = compared_rows(fits, seed=seed), [], []
    for at, (fit, own) in enumerate(zip(fits, sets, strict=True)):
        rows, first = replicate(fit, compared, seed=seed)
        named = [np.isin(rows, anchor.members) for anchor in own.anchors if anchor.kind != "cluster"]
        projections = own.project(first.compared)
        question = (projections, is_cluster, np.array(named, bool).reshape(-1, len(rows)), label)
        again += resampled(first, *question, runtime, seed=seed, share=slice(at, None, len(fits)))
        by_fold.append(projections)
    found[0] = np.median(again, axis=0)
    if len(fits) > 1 and fit.model.search is not None:
        found[1] = reliability(by_fold)
    elif (second := fit.outputs.second) is not None:
        found[1] = Replicate(second(rows), second(compared)).recurrence(*question)
    # Outside examples aren't anchor rows, so they can't be resampled with them.
    found[:, [anchor.examples > 0 for anchor in anchors]] = np.nan
    return found
