"""Whether each anchor comes back, under resampling and in other nets.

Embeddings of different nets share no axes, so anchors are only ever compared through their projections.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from anchormap.arrays import Indices, Mask, Matrix, Vector, correlations, sample
from anchormap.explaining.anchors.clusters import quick_labels
from anchormap.explaining.anchors.projection import AnchorSet, project
from anchormap.explaining.settings import ClusterSettings
from anchormap.models.resampling import Fit
from anchormap.runtime import Runtime

Labeller = Callable[[Matrix], Indices]


def match(projections: Matrix, others: Matrix) -> tuple[Indices, Vector]:
    """Each anchor's partner among the others, one to one, and their correlation; -1 and 0 without one."""
    table = correlations(np.nan_to_num(projections), np.nan_to_num(others))
    own, theirs = linear_sum_assignment(table, maximize=True)
    partner, correlation = np.full(len(table), -1), np.zeros(len(table))
    partner[own], correlation[own] = theirs, table[own, theirs]
    return partner, correlation


def in_order(projections: Matrix, partner: Indices) -> Matrix:
    """The partners' columns, with zeros for -1."""
    return np.pad(projections, ((0, 0), (0, 1)))[:, partner]


def agreement(projections: Matrix, others: Matrix) -> Vector:
    """The correlation of each column with its own among the others."""
    return correlations(np.nan_to_num(projections), np.nan_to_num(others)).diagonal()


def reliability(projections: Sequence[Matrix]) -> Vector:
    """How each anchor's mean projection over several embeddings would correlate with that over as many others, by
    Spearman and Brown's formula."""
    alike = np.mean([agreement(*pair) for pair in combinations(projections, 2)], axis=0).clip(0)
    return len(projections) * alike / (1 + (len(projections) - 1) * alike)


def memberships(labels: Indices) -> Mask:
    """(clusters, rows); a row labelled -1 is in none."""
    return np.arange(labels.max() + 1)[:, None] == labels


@dataclass(frozen=True)
class Replicate:
    """One embedding of the anchor rows, and of the rows on which projections are compared."""

    anchors: Matrix
    compared: Matrix

    def projections(self, members: Mask) -> Matrix:
        """Along the anchors of these (anchors, anchor rows) memberships."""
        center = self.anchors.mean(axis=0)
        directions = members @ (self.anchors - center) / np.maximum(members.sum(axis=1), 1)[:, None]
        return project(self.compared, directions, center=center)

    def recurrence(self, projections: Matrix, is_cluster: Mask, concepts: Mask, labeller: Labeller) -> Vector:
        """How well each anchor's projections correlate with its like here. Clusters are found afresh, and
        `concepts` has the other anchors' memberships."""
        found = np.zeros(len(is_cluster))
        if is_cluster.any():
            afresh = self.projections(memberships(labeller(self.anchors)))
            found[is_cluster] = match(projections[:, is_cluster], afresh)[1]
        found[~is_cluster] = agreement(projections[:, ~is_cluster], self.projections(concepts))
        return found


def resampled_recurrence(
    replicate: Replicate, projections: Matrix, is_cluster: Mask, concepts: Mask, labeller: Labeller, seed: list[int]
) -> Vector:
    """The same, for one bootstrap sample of the anchor rows."""
    rows = np.random.default_rng(seed).integers(len(replicate.anchors), size=len(replicate.anchors))
    resampled = Replicate(replicate.anchors[rows], replicate.compared)
    return resampled.recurrence(projections, is_cluster, concepts[:, rows], labeller)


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
