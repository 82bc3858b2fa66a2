"""Clusters of the anchor rows, and the choice of their number (Chen 2023, eq. 5)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.matching import cluster_reliability, match_profiles, profiles
from anchormap.explaining.anchors.mixture import (
    QUICK_RESTARTS,
    RESTARTS,
    Clustering,
    Space,
    mixture_kind,
    mixture_space,
    users_labels,
    why_no_clusters,
)
from anchormap.explaining.anchors.outcomes import POOLED_VARIANCE, Trends, pooled_p
from anchormap.explaining.anchors.subtypes import MOST_AXES, TIED, Partition, partitions
from anchormap.explaining.anchors.verdicts import (
    RESAMPLED,
    SECOND,
    Labeller,
    Replicate,
    compared_rows,
    in_order,
    match,
    memberships,
    reliability,
    replicate,
    resampled,
)
from anchormap.explaining.settings import ClusterSettings
from anchormap.messages import InputError, Notice
from anchormap.models.resampling import Fit, share_axes
from anchormap.runtime import Runtime
from anchormap.survival.cox import pairwise_logrank
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

# With folds every row is an anchor row. So many fix ten directions far more closely than two folds' nets agree.
FOLD_ROWS = 2_000
# Enough to tell apart any two clusters whose survival differs enough to matter.
TESTED_ROWS = 20_000
ROWS_PER_CLUSTER = 5
P_LIMIT = 0.25
NO_CLUSTERS = Notice(
    Code.NO_CLUSTERS, "However many clusters are tried, none clearly differ in survival. Two are shown all the same."
)


@dataclass(frozen=True)
class Clusters:
    """For each fit, its anchor rows' labels; -1 is in no cluster. One label means one cluster in every fit.

    Where the view rows' own outcomes chose the clusters, each one's test stands for so many `trials`.
    """

    labels: Sequence[Indices | None]
    method: str | None = None
    scan: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=Tables.CLUSTERS.columns))
    tests: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=Tables.CLUSTER_TESTS.columns))
    notices: tuple[Notice, ...] = ()
    trials: float = 1.0

    def inflation(self, folds: int) -> float:
        """Of the variance of a trend over all the folds. Subtypes lie in one space, which no fold's outcomes shaped."""
        return POOLED_VARIANCE if folds > 1 and self.method != TIED else 1.0


def _sizes(embeddings: Sequence[Matrix], wanted: int | str, tried: int) -> list[int]:
    most = min(map(most_clusters, embeddings))
    if not isinstance(wanted, str) and wanted > most:
        raise InputError(f"--clusters is {wanted}, but the {len(embeddings[0]):,} anchor rows can fill {most}.")
    return sorted({*range(2, min(most, tried) + 1), 2 if isinstance(wanted, str) else int(wanted)})


@dataclass(frozen=True)
class Clustered:
    """A fit's anchor rows that are clustered: their `places` among them, their `embedding`, and the features."""

    fit: Fit
    places: Indices
    embedding: Matrix
    columns: Sequence[Column]

    @classmethod
    def of(cls, fit: Fit, columns: Sequence[Column], *, seed: int) -> "Clustered":
        places = np.arange(len(fit.part.anchor_rows))
        places = sample(places, FOLD_ROWS, seed=seed) if fit.part.of > 1 or fit.part.is_own else places
        return cls(fit, places, fit.outputs.embedding[fit.part.anchor_rows[places]].astype(float), columns)

    def projections(self, labels: Indices, rows: Indices) -> Matrix:
        return Replicate(self.embedding, self.fit.outputs.embedding[rows]).projections(memberships(labels))

    def of_all(self, labels: Indices) -> Indices:
        """The labels of all its anchor rows."""
        every = np.full(len(self.fit.part.anchor_rows), -1)
        every[self.places] = labels
        return every


def _aligned(folds: Sequence[Clustered], labels: Sequence[Indices], seed: int) -> tuple[list[Indices], float]:
    """The folds' labels, renumbered after the fold that agrees best with the rest; and the least reliability
    of a cluster."""
    if len(folds) == 1:
        return list(labels), np.nan
    if folds[0].fit.part.is_apart:
        k = max(own.max() for own in labels) + 1
        if k == 0:
            return list(labels), 0.0
        rows = [each.fit.part.anchor_rows[each.places] for each in folds]
        members = [[own[label == at] for at in range(k)] for own, label in zip(rows, labels, strict=True)]
        found, sizes = profiles([each.fit for each in folds], members, folds[0].columns)
        orders = match_profiles(found)
        renumbered = [np.r_[np.argsort(order), -1][own] for order, own in zip(orders, labels, strict=True)]
        matched = np.arange(len(folds))[:, None], orders
        return renumbered, float(cluster_reliability(found[matched], sizes[matched]).min())
    compared = compared_rows([each.fit for each in folds], seed=seed)
    projections = [np.nan_to_num(each.projections(own, compared)) for each, own in zip(folds, labels, strict=True)]
    matches = [[match(own, other) for other in projections] for own in projections]
    best = int(np.argmax([np.mean([correlation for _, correlation in row]) for row in matches]))
    renumbered = [np.r_[row[best][0], -1][own] for row, own in zip(matches, labels, strict=True)]
    likes = [in_order(own, partner) for own, (partner, _) in zip(projections, matches[best], strict=True)]
    return renumbered, float(reliability(likes).min())


def _logrank(folds: Sequence[Clustered], labels: Sequence[Indices], outcome: Outcome, seed: int) -> list[float]:
    """On the anchor rows. With folds those were trained on, so each view row joins its nearest cluster."""
    rows, groups, inflation = folds[0].fit.part.anchor_rows[folds[0].places], labels[0], 1.0
    if len(folds) > 1:
        viewed = [sample(each.fit.part.view_rows, TESTED_ROWS // len(folds), seed=seed) for each in folds]
        nearest = [
            np.nan_to_num(each.projections(own, rows), nan=-2).argmax(axis=1)
            for each, own, rows in zip(folds, labels, viewed, strict=True)
        ]
        rows, groups, inflation = np.concatenate(viewed), np.concatenate(nearest), POOLED_VARIANCE
    known = ~np.isnan(outcome.time[rows])
    return [pooled_p(p, inflation) for p in pairwise_logrank(outcome.take(rows[known]), groups[known]).values()]


def _repeats(fit: Fit, labels: Indices, mixture: str, runtime: Runtime, seed: int) -> float:
    """How well the least repeatable cluster comes back, in the second ensemble and under resampling."""
    compared = compared_rows([fit], seed=seed)
    rows, first = replicate(fit, compared, seed=seed)
    assert fit.outputs.second is not None
    second = Replicate(fit.outputs.second(rows), fit.outputs.second(compared))
    members = memberships(labels)[:, pd.Index(fit.part.anchor_rows).get_indexer(rows)]
    question = (
        first.projections(members),
        np.ones(len(members), bool),
        members[:0],
        Labeller(None, mixture, len(members), seed),
    )
    again = float(second.recurrence(*question).min())
    if again < RESAMPLED:
        return again
    return min(again, float(np.median(resampled(first, *question, runtime, seed=seed), axis=0).min()))


def _scan(folds: Sequence[Clustered], outcome: Outcome | None, settings: ClusterSettings, runtime: Runtime) -> Clusters:
    fits, embeddings = [each.fit for each in folds], [each.embedding for each in folds]
    seed, mixture = settings.seed, mixture_kind(embeddings[0], settings.mixture)
    sizes = _sizes(embeddings, settings.clusters, runtime.effort.most_clusters) if outcome else [int(settings.clusters)]
    restarts = max(QUICK_RESTARTS, runtime.effort.restarts // len(folds))
    found = [
        cluster_each(mixture_space(each, mixture), sizes, runtime, seed=seed, restarts=restarts) for each in embeddings
    ]
    labels, repeats, p_values = {}, {}, {}
    for k in sizes:
        labels[k], repeats[k] = _aligned(folds, [own[k].labels for own in found], seed)
        p_values[k] = _logrank(folds, labels[k], outcome, seed) if outcome else []
    max_p = {k: max(p) if len(p) == k * (k - 1) // 2 else 1.0 if outcome else np.nan for k, p in p_values.items()}
    candidates = separated(p_values) if isinstance(settings.clusters, str) else [int(settings.clusters)]
    chosen, notices = (candidates.pop(), []) if candidates else (2, [NO_CLUSTERS])
    # The log-rank rule alone gives 3, 4 or 5 by the seed, so we step down until every cluster comes back.
    while candidates and (len(fits) > 1 or fits[0].outputs.second):
        if len(fits) == 1:
            repeats[chosen] = _repeats(fits[0], folds[0].of_all(labels[chosen][0]), mixture, runtime, seed)
        if repeats[chosen] >= (RESAMPLED if len(fits) == 1 else SECOND):
            break
        chosen = candidates.pop()
    scan = [(k, np.mean([own[k].log_likelihood for own in found]), max_p[k], repeats[k], k == chosen) for k in sizes]
    tests = pd.DataFrame([(k, p) for k in sizes for p in np.sort(p_values[k])], columns=Tables.CLUSTER_TESTS.columns)
    every = list(map(Clustered.of_all, folds, labels[chosen]))
    return Clusters(every, mixture, pd.DataFrame(scan, columns=Tables.CLUSTERS.columns), tests, tuple(notices))


def _is_one_wide_space(fits: Sequence[Fit]) -> bool:
    """In fewer axes than subtypes are sought on, an ordinary mixture reads them all."""
    return fits[0].outputs.embedding.shape[1] >= MOST_AXES and fits[0].model.search is None and share_axes(fits)


def _subtypes(fits: Sequence[Fit], outcome: Outcome, seed: int, runtime: Runtime) -> Clusters | None:
    """Of the partitions that the embedding alone suggests, the one whose cluster differs most clearly in survival, if
    that is beyond chance among all their clusters. One space is clustered once, for all the folds."""
    rows = sample(pd.unique(np.concatenate([fit.part.anchor_rows for fit in fits])), FOLD_ROWS, seed=seed)
    embedding, known = fits[0].outputs.embedding[rows].astype(float), outcome.known[rows]
    most = min(runtime.effort.most_clusters, most_clusters(embedding))
    taken = [np.isin(rows, fit.part.anchor_rows) for fit in fits]

    def is_usable(each: Partition) -> bool:
        """A cluster that lies in one fold, as a site may, has no direction in the others by which to view its rows."""
        return bool(min(each.members[:, own].sum(axis=1).min() for own in taken) >= ROWS_PER_CLUSTER)

    found = partitions(embedding, most, seed=seed, restarts=runtime.effort.restarts, is_usable=is_usable)
    trends, tried = Trends(outcome.take(rows[known])), sum(len(each.members) for each in found)
    p_values = [np.fmin.reduce([trends.overall(1.0 * own[known], per=1)[1] for own in each.members]) for each in found]
    if not found or min(p_values) * tried > LEVEL:
        return None
    best, labels = found[int(np.argmin(p_values))], np.full(len(outcome.time), -1)
    labels[rows] = best.labels
    lines = [(len(each.members), each.gain, np.nan, np.nan, each is best) for each in found]
    scan = pd.DataFrame(lines, columns=Tables.CLUSTERS.columns)
    return Clusters([labels[fit.part.anchor_rows] for fit in fits], TIED, scan, trials=tried / len(best.members))


def find_clusters(
    fits: Sequence[Fit],
    outcome: Outcome | None,
    settings: ClusterSettings,
    runtime: Runtime,
    columns: Sequence[Column] = (),
) -> Clusters:
    """Fit a mixture for each k, and test every pair of its clusters. Classes get clusters only by number.

    The features' `columns` help to match the clusters of folds that share no rows.
    """
    folds = [Clustered.of(fit, columns, seed=settings.seed) for fit in fits]
    embeddings, nothing = [each.embedding for each in folds], [None] * len(fits)
    if reason := next(filter(None, map(why_no_clusters, embeddings)), None):
        message = f"The embedding {reason}, so it has no directions to find, and no clusters are offered."
        return Clusters(nothing, notices=(Notice(Code.DEGENERATE, message),))
    if settings.clusterer is not None:
        labels = [users_labels(settings.clusterer, each) for each in embeddings]
        labels = _aligned(folds, labels, settings.seed)[0]
        return Clusters(list(map(Clustered.of_all, folds, labels)), type(settings.clusterer).__name__)
    if settings.clusters == "none" or (outcome is None and settings.clusters == "auto"):
        return Clusters(nothing)
    is_open = settings.clusters == settings.mixture == "auto" and _is_one_wide_space(fits)
    if is_open and outcome is not None and (found := _subtypes(fits, outcome, settings.seed, runtime)):
        return found
    return _scan(folds, outcome, settings, runtime)


def most_clusters(embeddings: Matrix) -> int:
    """The largest k that the rows can fill."""
    distinct = len({row.tobytes() for row in embeddings[:5_000] + 0.0})
    return min(max(2, len(embeddings) // ROWS_PER_CLUSTER), distinct)


def separated(p_values: Mapping[int, Sequence[float]]) -> list[int]:
    """The numbers of clusters at which every pair's p-value is within P_LIMIT. One that fails rules out no later one:
    two clusters may each hold half of a third. Where all fail, since some kinds fare alike, it is the number whose
    best pair is clearest, if that is beyond chance among all the pairs tried."""
    whole = {k: own for k, own in sorted(p_values.items()) if len(own) == k * (k - 1) // 2}
    if passed := [k for k, own in whole.items() if max(own) <= P_LIMIT]:
        return passed
    adjusted = {k: min(own) * len(own) * len(whole) for k, own in whole.items()}
    return [k for k in sorted(adjusted, key=adjusted.__getitem__)[:1] if adjusted[k] <= LEVEL]


def cluster_each(
    space: Space, sizes: Sequence[int], runtime: Runtime, *, seed: int, restarts: int = RESTARTS
) -> dict[int, Clustering]:
    """A clustering for each k. The largest go first, so that the threads finish together."""
    sizes, cluster = sorted(sizes, reverse=True), partial(space.cluster, seed=seed, restarts=restarts)
    return dict(zip(sizes, runtime.map("Clusters", cluster, [(k,) for k in sizes], share="threads"), strict=True))
