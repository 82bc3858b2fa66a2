"""One anchor in several folds whose models share no axes and no rows.

A cluster is known by its profile: who is in it by the table's features, its model's own risk, its size, and how far it
lies from the others. Observed outcomes are never read. Matched by them, the clusters of noise that happened to fare
worst would be pooled, and then found to fare badly.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from anchormap.arrays import Array, Indices, Matrix, Vector, correlations
from anchormap.explaining.anchors.projection import AnchorSet, mean_embedding
from anchormap.models.predictions import log_risk_of
from anchormap.models.resampling import Fit
from anchormap.survival.estimates import LEVEL
from anchormap.tables.columns import Column

Members = Sequence[Indices]
"""The rows of each of a fold's clusters."""


def _traits(fit: Fit, columns: Sequence[Column], rows: Indices) -> Matrix:
    """The rows' risk and features, standardised within the fold. Ranks keep a model's scale out of it."""
    log_risk = log_risk_of(fit.outputs, rows)
    traits = [np.zeros(len(rows)) if log_risk is None else stats.rankdata(log_risk)]
    for column in columns:
        values = column.values[rows]
        if column.levels is None:
            traits.append(
                np.nan_to_num(stats.rankdata(values, nan_policy="omit"), nan=(column.known[rows].sum() + 1) / 2)
            )
        else:
            traits += [1.0 * (values == level) for level in range(len(column.levels))]
    centred = np.column_stack(traits) - np.mean(traits, axis=1)
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def _profile(fit: Fit, members: Members, columns: Sequence[Column]) -> Matrix:
    """As (clusters, traits), centred, and in units in which chance moves a cluster by about 1 / sqrt(its rows)."""
    rows, sizes = np.concatenate(members), np.array([len(own) for own in members])
    filled, embedding = sizes > 0, fit.outputs.embedding
    parts = np.split(_traits(fit, columns, rows), sizes.cumsum()[:-1])
    means = np.array([part.sum(axis=0) / max(len(part), 1) for part in parts])
    centres = np.array([mean_embedding(embedding, own) for own in members if len(own)])
    remoteness = np.zeros(len(members))
    remoteness[filled] = np.log(np.maximum(cdist(centres, centres).sum(axis=1), 1e-300))
    profile = np.column_stack([means, np.sqrt(4 * sizes / sizes.mean()), remoteness])
    return profile - np.average(profile, axis=0, weights=sizes)


def profiles(fits: Sequence[Fit], members: Sequence[Members], columns: Sequence[Column]) -> tuple[Array, Array]:
    """As (folds, clusters, traits), with only the traits in which a fold's clusters differ beyond chance: the others
    would drown them. That takes no matching, so it can't favour one. Also the clusters' sizes."""
    found = np.array([_profile(fit, own, columns) for fit, own in zip(fits, members, strict=True)])
    sizes = np.array([[len(rows) for rows in own] for own in members])
    statistic, freedom = np.einsum("fc,fct->t", sizes, found**2), max((sizes > 0).sum() - len(fits), 1)
    return found * (stats.chi2.sf(statistic, freedom) <= LEVEL / found.shape[2]), sizes


def spearman_brown(alike: Vector, folds: int) -> Vector:
    """Spearman and Brown's reliability of the mean of so many folds."""
    return folds * alike.clip(0) / (1 + (folds - 1) * alike.clip(0))


def cluster_reliability(matched: Array, sizes: Array) -> Vector:
    """How clearly each cluster is the same one in every fold. Two folds are alike by 1 less the squared distance to
    its match over that to the nearest other cluster. So two clusters that nothing tells apart both fail.

    Matching takes the closest by design, so no match counts as closer than chance leaves clusters of these `sizes`.
    """
    apart = np.mean([cdist(own, other, "sqeuclidean") for own, other in permutations(matched, 2)], axis=0)
    rival = np.where(np.eye(len(apart)), np.inf, apart).min(axis=1)
    chance = 2 * matched.any(axis=(0, 1)).sum() * (1 / np.maximum(sizes, 1)).mean(axis=0)
    return spearman_brown(1 - (np.maximum(apart.diagonal(), chance) + 1e-12) / (rival + 1e-12), len(matched))


def match_profiles(found: Array) -> Array:
    """For each fold, its clusters in the common order. Of the folds, the pattern that all match best is taken."""

    def toward(pattern: Matrix) -> Array:
        return np.array([linear_sum_assignment(cdist(pattern, own, "sqeuclidean"))[1] for own in found])

    def ordered(orders: Array) -> Array:
        return np.take_along_axis(found, orders[:, :, None], axis=1)

    tried = [toward(ordered(toward(own)).mean(axis=0)) for own in found]
    return min(tried, key=lambda orders: ordered(orders).var(axis=0).sum())


def reliability_apart(
    fits: Sequence[Fit], sets: Sequence[AnchorSet], projections: Matrix, columns: Sequence[Column]
) -> Vector:
    """Each anchor's. A named group has the same members by definition, so it comes back if every fold's held-out
    `projections` tell them from the rest about as well."""
    is_cluster, telling = np.array([each.kind == "cluster" for each in sets[0].anchors]), []
    for fit, own in zip(fits, sets, strict=True):
        rows = fit.part.view_rows
        is_member = np.column_stack([np.isin(rows, anchor.members) for anchor in own.anchors])
        telling.append(correlations(np.nan_to_num(projections[rows]), is_member).diagonal().clip(0))
    shared = np.mean([own * other for own, other in permutations(telling, 2)], axis=0)
    found = spearman_brown(shared / np.maximum(np.square(telling).mean(axis=0), 1e-12), len(fits))
    if is_cluster.any():
        members = [[each.members for each in own.anchors if each.kind == "cluster"] for own in sets]
        found[is_cluster] = cluster_reliability(*profiles(fits, members, columns))
    return found
