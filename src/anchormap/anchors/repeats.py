"""Whether anchors come back: from resampled anchor rows, and in another embedding of the same rows.

Embeddings of different nets share no axes, so anchors are only ever compared through their projections.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from anchormap.anchors.projection import project
from anchormap.arrays import Indices, Mask, Matrix, Vector, correlations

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
