"""Clusters of the anchor rows, and the choice of their number (Chen 2023, eq. 5)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.clusters import (
    MOST_CLUSTERS,
    P_LIMIT,
    last_separated,
    mixture_space,
    most_clusters,
    why_no_clusters,
)
from anchormap.arrays import Indices, Matrix
from anchormap.messages import InputError, Notice
from anchormap.runtime import Runtime
from anchormap.survival.logrank import pairwise_logrank
from anchormap.tables.outcome import Outcome
from anchormap.workflows.explain_settings import ExplainSettings

SCAN_COLUMNS = ["k", "log_likelihood", "max_p", "chosen"]
TEST_COLUMNS = ["k", "p_value"]


@dataclass(frozen=True)
class Clusters:
    """`labels` is None where there are no clusters, and -1 for a row that is in none."""

    labels: Indices | None = None
    method: str | None = None
    scan: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SCAN_COLUMNS))
    tests: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=TEST_COLUMNS))
    notices: tuple[Notice, ...] = ()


def users_labels(clusterer: Any, embeddings: Matrix) -> Indices:
    from sklearn.base import clone

    labels = np.asarray(clone(clusterer, safe=False).fit_predict(embeddings))
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))


def _sizes(embeddings: Matrix, wanted: int | str) -> list[int]:
    most = most_clusters(embeddings)
    if not isinstance(wanted, str) and wanted > most:
        raise InputError(f"--clusters is {wanted}, but the {len(embeddings):,} anchor rows can fill {most}.")
    return sorted({*range(2, min(most, MOST_CLUSTERS) + 1), 2 if isinstance(wanted, str) else int(wanted)})


def find_clusters(embeddings: Matrix, outcome: Outcome | None, settings: ExplainSettings, runtime: Runtime) -> Clusters:
    """Fit a mixture for each k, and test every pair of its clusters on the anchor rows."""
    if reason := why_no_clusters(embeddings):
        message = f"The embedding {reason}, so it has no directions to find, and no clusters are offered."
        return Clusters(notices=(Notice("degenerate", message),))
    if settings.clusterer is not None:
        return Clusters(users_labels(settings.clusterer, embeddings), type(settings.clusterer).__name__)
    if settings.clusters == "none" or (outcome is None and settings.clusters == "auto"):
        return Clusters()
    space = mixture_space(embeddings, settings.mixture)
    sizes = _sizes(embeddings, settings.clusters)
    if outcome is None:
        return Clusters(space.cluster(int(settings.clusters), seed=settings.seed).labels, space.mixture)
    fits = {k: space.cluster(k, seed=settings.seed) for k in runtime.bar("Clusters", sizes)}
    p_values = {k: list(pairwise_logrank(outcome.time, outcome.event, fit.labels).values()) for k, fit in fits.items()}
    max_p = {k: max(p) if fits[k].labels.max() == k - 1 else 1.0 for k, p in p_values.items()}
    chosen = last_separated(max_p) if isinstance(settings.clusters, str) else int(settings.clusters)
    notices = []
    if chosen is None:
        chosen = 2
        message = (
            f"Even two clusters don't differ in survival (log-rank p = {max_p[2]:.2g}, above {P_LIMIT}). "
            "Two are shown, but the data supports none."
        )
        notices.append(Notice("no_clusters", message))
    scan = pd.DataFrame([(k, fits[k].log_likelihood, max_p[k], k == chosen) for k in sizes], columns=SCAN_COLUMNS)
    tests = pd.DataFrame([(k, p) for k in sizes for p in np.sort(p_values[k])], columns=TEST_COLUMNS)
    return Clusters(fits[chosen].labels, space.mixture, scan, tests, tuple(notices))
