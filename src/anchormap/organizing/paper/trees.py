"""Coupled dyadic trees on rows and measures (Cloninger et al. 2016, 2.1).

Affinities here are dense, but only among the core rows, whose number is capped.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.diffusion import markov_eigenpairs

ROUNDS = 3


@dataclass(frozen=True)
class Tree:
    """A dyadic tree, given by its leaves in order: each folder is a run, and its halves are its children."""

    order: Indices

    def levels(self) -> Iterator[Indices]:
        """The edges of the folders in `order`, from the root's level to the leaves'."""
        edges = np.array([0, len(self.order)])
        yield edges
        while len(edges) <= len(self.order):
            edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
            yield edges

    def folder_sums(self, values: Matrix, edges: Indices) -> Matrix:
        """Each row's sums over the folders of its columns."""
        return np.add.reduceat(values[:, self.order], edges[:-1], axis=1)


def cosine_affinity(values: Matrix) -> Matrix:
    """Cosines over the columns that both rows have, in the norms too (eq. 2). Negative ones become 0."""
    known, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    squares = filled**2 @ known.T
    return np.maximum(filled @ filled.T / np.sqrt(np.maximum(squares * squares.T, 1e-24)), 0)


def earth_movers_features(values: Matrix, tree: Tree) -> Matrix:
    """Rows whose L1 distance is the earth mover's distance under a tree on the columns.

    With beta 1 and alpha 0, each folder's mean is weighed by its share of the columns. A mean is over
    the known values, and 0 (the column mean) where the folder has none.
    """
    known, filled, parts, seen = (~np.isnan(values)).astype(float), np.nan_to_num(values), [], np.array([])
    for edges in tree.levels():
        means = tree.folder_sums(filled, edges) / np.maximum(tree.folder_sums(known, edges), 1)
        is_new = ~(np.isin(edges[:-1], seen) & np.isin(edges[1:], seen))
        parts.append((means * np.diff(edges) / edges[-1])[:, is_new])
        seen = edges
    return np.hstack(parts)


def earth_movers_affinity(values: Matrix, tree: Tree) -> Matrix:
    """exp(-distance / median distance)."""
    distances = pdist(earth_movers_features(values, tree), "cityblock")
    return np.exp(-squareform(distances) / (np.median(distances[distances > 0]) if distances.any() else 1))


def diffusion_axes(affinity: Matrix, number: int) -> Matrix:
    """The first non-trivial eigenvectors of the Markov matrix, times their eigenvalues."""
    # The tiny jump joins rows that have no affinity with any other.
    values, vectors = markov_eigenpairs(affinity, 1e-6, number)
    return vectors * values


def _along_first_axis(affinity: Matrix, members: Indices) -> Indices:
    if len(members) <= 2:
        return members
    axis: Vector = diffusion_axes(affinity[np.ix_(members, members)], 1)[:, 0]
    return members[np.argsort(axis, kind="stable")]


def folders(affinity: Matrix, members: Indices, number: int) -> list[Indices]:
    """`number` folders of nearly equal size, by cutting along the first diffusion axis again and again.

    For a power of two each cut is at the median, and they are a level of the dyadic tree.
    """
    if number == 1:
        return [members]
    ordered, left = _along_first_axis(affinity, members), number // 2
    cut = len(members) * left // number
    return folders(affinity, ordered[:cut], left) + folders(affinity, ordered[cut:], number - left)


def dyadic_tree(affinity: Matrix) -> Tree:
    return Tree(np.concatenate(folders(affinity, np.arange(len(affinity)), len(affinity))))


@dataclass(frozen=True)
class CoupledTrees:
    """Both trees, with the affinities that they were last built from."""

    rows: Tree
    measures: Tree
    row_affinity: Matrix
    measure_affinity: Matrix


def coupled_trees(values: Matrix) -> CoupledTrees:
    """Alternate between the axes: a tree on one gives the distance on the other."""
    rows = dyadic_tree(cosine_affinity(values))
    for _ in range(ROUNDS):
        measure_affinity = earth_movers_affinity(values.T, rows)
        measures = dyadic_tree(measure_affinity)
        row_affinity = earth_movers_affinity(values, measures)
        rows = dyadic_tree(row_affinity)
    return CoupledTrees(rows, measures, row_affinity, measure_affinity)


def tree_fill(values: Matrix, tree: Tree) -> tuple[Matrix, Matrix]:
    """Each gap from the smallest folder that holds a known value of its row (eq. 3), and how many
    levels above the leaves that folder is.

    The fill is the known values' sum over the folder's size, as printed. Their plain mean reads more
    naturally, but doesn't shrink toward the column mean and does worse than that mean.
    """
    filled, climbed = values.copy(), np.zeros(values.shape)
    known, zeroed, place = (~np.isnan(values)).astype(float), np.nan_to_num(values), np.argsort(tree.order)
    levels = list(tree.levels())[::-1]
    for height, edges in enumerate(levels[1:], 1):
        folder = np.searchsorted(edges, place, side="right") - 1
        ready = np.isnan(filled) & (tree.folder_sums(known, edges) > 0)[:, folder]
        filled[ready] = (tree.folder_sums(zeroed, edges) / np.diff(edges))[:, folder][ready]
        climbed[ready] = height
    climbed[np.isnan(filled)] = len(levels)
    return np.nan_to_num(filled), climbed
