"""Clusters of the anchor rows, and the choice of their number (Chen 2023, eq. 5)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from anchormap.anchors.clusters import (
    MOST_CLUSTERS,
    cluster_each,
    last_separated,
    mixture_kind,
    mixture_space,
    most_clusters,
    users_labels,
    why_no_clusters,
)
from anchormap.anchors.repeats import Replicate, match, memberships
from anchormap.anchors.verdicts import RESAMPLED
from anchormap.arrays import Indices, Matrix, sample
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.resampling import Fit
from anchormap.messages import InputError, Notice
from anchormap.runtime import Runtime
from anchormap.survival.logrank import pairwise_logrank
from anchormap.survival.outcome import Outcome
from anchormap.workflows.explaining.settings import ClusterSettings
from anchormap.workflows.explaining.stability import REPLICATE_ROWS, labeller, replicates, resampled
from anchormap.workflows.explaining.wording import cautions


@dataclass(frozen=True)
class Clusters:
    """For each fit, its anchor rows' labels; -1 is in no cluster. One label means one cluster in every fit."""

    labels: Sequence[Indices | None]
    method: str | None = None
    scan: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=Tables.CLUSTERS.columns))
    tests: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=Tables.CLUSTER_TESTS.columns))
    notices: tuple[Notice, ...] = ()


def _sizes(embeddings: Sequence[Matrix], wanted: int | str) -> list[int]:
    most = min(map(most_clusters, embeddings))
    if not isinstance(wanted, str) and wanted > most:
        raise InputError(f"--clusters is {wanted}, but the {len(embeddings[0]):,} anchor rows can fill {most}.")
    return sorted({*range(2, min(most, MOST_CLUSTERS) + 1), 2 if isinstance(wanted, str) else int(wanted)})


def _aligned(fits: Sequence[Fit], labels: Sequence[Indices], seed: int) -> tuple[list[Indices], float]:
    """The folds' labels, renumbered after the fold that agrees best with the rest; and the least, over
    clusters, of their median correlation with that fold."""
    if len(fits) == 1:
        return list(labels), np.nan
    compared, projections = sample(np.concatenate([fit.part.view_rows for fit in fits]), REPLICATE_ROWS, seed=seed), []
    for fit, own in zip(fits, labels, strict=True):
        embedding = fit.outputs.embedding
        projections.append(
            Replicate(embedding[fit.part.anchor_rows], embedding[compared]).projections(memberships(own))
        )
    matches = [[match(own, other) for other in projections] for own in projections]
    best = int(np.argmax([np.mean([correlation for _, correlation in row]) for row in matches]))
    renumbered = [np.r_[row[best][0], -1][own] for row, own in zip(matches, labels, strict=True)]
    others = [correlation for at, (_, correlation) in enumerate(matches[best]) if at != best]
    return renumbered, float(np.median(others, axis=0).min())


def _logrank(fits: Sequence[Fit], labels: Sequence[Indices], outcome: Outcome) -> list[float]:
    """On the anchor rows. With folds those were trained on, so each view row joins its nearest cluster."""
    rows, groups = fits[0].part.anchor_rows, labels[0]
    if len(fits) > 1:
        nearest = []
        for fit, own in zip(fits, labels, strict=True):
            replicate = Replicate(
                fit.outputs.embedding[fit.part.anchor_rows], fit.outputs.embedding[fit.part.view_rows]
            )
            nearest.append(np.nan_to_num(replicate.projections(memberships(own)), nan=-2).argmax(axis=1))
        rows, groups = np.concatenate([fit.part.view_rows for fit in fits]), np.concatenate(nearest)
    known = outcome.known[rows]
    return list(pairwise_logrank(outcome.take(rows[known]), groups[known]).values())


def _repeats(fit: Fit, labels: Indices, mixture: str, runtime: Runtime, seed: int) -> float:
    """How well the least repeatable cluster comes back, in the second ensemble and under resampling."""
    rows, first, second = replicates(fit, seed=seed)
    assert second is not None
    members = memberships(labels)[:, pd.Index(fit.part.anchor_rows).get_indexer(rows)]
    question = (
        first.projections(members),
        np.ones(len(members), bool),
        members[:0],
        labeller(None, mixture, len(members), seed),
    )
    again = float(second.recurrence(*question).min())
    return again if again < RESAMPLED else min(again, float(resampled(first, *question, runtime, seed=seed).min()))


def _scan(
    fits: Sequence[Fit],
    embeddings: Sequence[Matrix],
    outcome: Outcome | None,
    settings: ClusterSettings,
    runtime: Runtime,
) -> Clusters:
    seed, mixture = settings.seed, mixture_kind(embeddings[0], settings.mixture)
    sizes = _sizes(embeddings, settings.clusters) if outcome else [int(settings.clusters)]
    found = [cluster_each(mixture_space(each, mixture), sizes, runtime, seed=seed) for each in embeddings]
    labels, repeats, p_values = {}, {}, {}
    for k in sizes:
        labels[k], repeats[k] = _aligned(fits, [own[k].labels for own in found], seed)
        p_values[k] = _logrank(fits, labels[k], outcome) if outcome else []
    max_p = {k: max(p) if len(p) == k * (k - 1) // 2 else 1.0 if outcome else np.nan for k, p in p_values.items()}
    chosen, notices = last_separated(max_p) if isinstance(settings.clusters, str) else int(settings.clusters), []
    if chosen is None:
        chosen, notices = 2, [cautions.no_clusters(max_p[2])]
    # The log-rank rule alone gives 3, 4 or 5 by the seed, so we step down until every cluster comes back.
    while settings.clusters == "auto" and chosen > 2 and (len(fits) > 1 or fits[0].outputs.second):
        if len(fits) == 1:
            repeats[chosen] = _repeats(fits[0], labels[chosen][0], mixture, runtime, seed)
        if repeats[chosen] >= RESAMPLED:
            break
        chosen -= 1
    scan = [(k, np.mean([own[k].log_likelihood for own in found]), max_p[k], repeats[k], k == chosen) for k in sizes]
    tests = pd.DataFrame([(k, p) for k in sizes for p in np.sort(p_values[k])], columns=Tables.CLUSTER_TESTS.columns)
    return Clusters(labels[chosen], mixture, pd.DataFrame(scan, columns=Tables.CLUSTERS.columns), tests, tuple(notices))


def find_clusters(
    fits: Sequence[Fit], outcome: Outcome | None, settings: ClusterSettings, runtime: Runtime
) -> Clusters:
    """Fit a mixture for each k, and test every pair of its clusters. Classes get clusters only by number."""
    embeddings = [fit.outputs.embedding[fit.part.anchor_rows].astype(float) for fit in fits]
    nothing = [None] * len(fits)
    if reason := next(filter(None, map(why_no_clusters, embeddings)), None):
        return Clusters(nothing, notices=(cautions.degenerate(reason),))
    if settings.clusterer is not None:
        labels = [users_labels(settings.clusterer, each) for each in embeddings]
        return Clusters(_aligned(fits, labels, settings.seed)[0], type(settings.clusterer).__name__)
    if settings.clusters == "none" or (outcome is None and settings.clusters == "auto"):
        return Clusters(nothing)
    return _scan(fits, embeddings, outcome, settings, runtime)
