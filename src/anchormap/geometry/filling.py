"""Gaps filled with an uncertainty, from the tree of measures."""

import numpy as np

from anchormap.arrays import Matrix
from anchormap.geometry.trees import Tree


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
