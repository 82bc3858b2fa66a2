"""The anchors in order, from the shortest survival to the longest (Chen 2023, App. G)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.anchor_set import AnchorSet
from anchormap.anchors.views import AnchorViews, OutcomeView
from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables

MOST_SHOWN = 15


def shown_anchors(kinds: Sequence[str]) -> list[int]:
    """All of a few anchors; of many, the concepts, clusters and those at the extremes and quartiles."""
    if len(kinds) <= MOST_SHOWN:
        return list(range(len(kinds)))
    named = [at for kind in ("concept", "cluster") for at, own in enumerate(kinds) if own == kind]
    return sorted({*np.linspace(0, len(kinds) - 1, 5).round().astype(int).tolist(), *named[: MOST_SHOWN - 5]})


@dataclass(frozen=True)
class RankedAnchors:
    """The same anchors in each fold's embedding, every row's `projections`, and the names that had no direction."""

    sets: Sequence[AnchorSet]
    projections: Matrix
    left_out: list[str]

    @property
    def names(self) -> list[str]:
        return [anchor.name for anchor in self.sets[0].anchors]

    @property
    def clusters(self) -> list[int]:
        return [at for at, anchor in enumerate(self.sets[0].anchors) if anchor.kind == "cluster"]

    @property
    def shown(self) -> dict[str, int]:
        """The anchors that get every view, with their places."""
        return {self.names[at]: at for at in shown_anchors([anchor.kind for anchor in self.sets[0].anchors])}


def rank_anchors(
    sets: Sequence[AnchorSet], projections: Matrix, views: AnchorViews, view: OutcomeView
) -> RankedAnchors:
    """Clusters are numbered in this order."""
    anchors, tops = sets[0].anchors, map(views.top, projections[views.rows].T)
    keys = {at: view.rank_key(rows) for at, rows in enumerate(tops) if len(rows)}
    order = sorted(keys, key=keys.__getitem__)
    clusters = [at for at in order if anchors[at].kind == "cluster"]
    names = [anchors[at].name or f"cluster {clusters.index(at) + 1}" for at in order]
    left_out = [anchor.name for at, anchor in enumerate(anchors) if at not in keys and anchor.name]
    return RankedAnchors([own.take(order, names) for own in sets], projections[:, order], left_out)


def anchors_table(ranked: RankedAnchors, words: Sequence[str], views: AnchorViews, view: OutcomeView) -> pd.DataFrame:
    """With folds, an anchor's rows and length are the folds' mean, and its length_p the first fold's."""
    lines = []
    for at, anchor in enumerate(ranked.sets[0].anchors):
        own = [each.anchors[at] for each in ranked.sets]
        line = {
            "anchor": anchor.name,
            "kind": anchor.kind,
            "description": words[at],
            "rows": round(np.mean([each.examples or views.people(each.members) for each in own])),
            "length": np.mean([np.linalg.norm(each.direction) for each in own]),
            "length_p": anchor.length_p,
        }
        top = views.top(ranked.projections[views.rows, at])
        lines.append(line | view.summary(top) | {"top_rows": views.people(top)})
    return pd.DataFrame(lines, columns=None if lines else Tables.ANCHORS.columns[:8])
