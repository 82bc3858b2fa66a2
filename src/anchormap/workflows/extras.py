"""The views beyond each anchor's own: interactions, images, groups and overview pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.magnitude import magnitude_notices
from anchormap.arrays import Matrix, sample
from anchormap.messages import Notice
from anchormap.runtime import Runtime
from anchormap.workflows.cohort import Cohort
from anchormap.workflows.concepts import Concept
from anchormap.workflows.directions import Compass
from anchormap.workflows.fitting import Fit
from anchormap.workflows.interactions import interaction_tables, tree_table
from anchormap.workflows.overview import OVERVIEW_ROWS, group_tables, overview_table
from anchormap.workflows.samples import Samples, draw_samples
from anchormap.workflows.views import Viewer, gather

MOST_SHOWN = 15
MAGNITUDE_ROWS = 20_000


def shown_anchors(kinds: Sequence[str]) -> list[int]:
    """All of a few anchors; of many, the concepts, clusters and those at the extremes and quartiles (App. G)."""
    if len(kinds) <= MOST_SHOWN:
        return list(range(len(kinds)))
    named = [at for kind in ("concept", "cluster") for at, own in enumerate(kinds) if own == kind]
    return sorted({*np.linspace(0, len(kinds) - 1, 5).round().astype(int).tolist(), *named[: MOST_SHOWN - 5]})


@dataclass(frozen=True)
class Scene:
    """The ranked anchors, with every row's `projections`. With folds, `fit` and `compass` are the first's."""

    cohort: Cohort
    fit: Fit
    compass: Compass
    projections: Matrix
    viewer: Viewer
    seed: int

    @property
    def shown(self) -> dict[str, int]:
        anchors = self.compass.anchors
        return {anchors[at].name: at for at in shown_anchors([anchor.kind for anchor in anchors])}

    def interactions(self, features: pd.DataFrame, runtime: Runtime) -> dict[str, pd.DataFrame]:
        tables: dict[str, pd.DataFrame] = {}
        rows, shown = self.viewer.rows, self.shown
        if (tests := self.viewer.tests) is not None:
            ranked = features.groupby("anchor")["feature"].agg(list)
            anchors = runtime.bar("Trees", list(shown.items()))
            trees = [
                (name, {"trees": tree_table(tests.levels, ranked[name], self.projections[rows, at], seed=self.seed)})
                for name, at in anchors
            ]
            tables |= gather(trees)
        if shown and (probe := self.fit.outputs.probe) is not None:
            own, places = self.fit.part.view_rows, list(shown.values())
            projections = self.projections[own][:, places]
            tables |= interaction_tables(
                probe, self.compass.take(places), own, projections, self.cohort.dictionary, seed=self.seed
            )
        return tables

    def overview(self, concepts: Sequence[Concept]) -> dict[str, pd.DataFrame]:
        view, rows = self.viewer.prognosis, self.viewer.rows
        assert view is not None
        few = np.random.default_rng(self.seed).permutation(
            sample(self.fit.part.view_rows, OVERVIEW_ROWS, seed=self.seed)
        )
        tables = overview_table(self.fit.outputs.embedding[few].astype(float), few, self.compass, view, seed=self.seed)
        return tables | group_tables(concepts, self.compass, rows, self.projections[rows], view)

    def samples(self) -> dict[str, Samples]:
        if (images := self.cohort.images) is None:
            return {}
        rows, bins, filters = self.viewer.rows, self.viewer.bins, self.fit.outputs.filters
        return {
            name: draw_samples(images, rows, self.projections[rows, at], bins, filters, seed=self.seed)
            for name, at in self.shown.items()
        }

    def magnitude_notices(self) -> list[Notice]:
        rows, outcome = sample(self.fit.part.view_rows, MAGNITUDE_ROWS, seed=self.seed), self.cohort.outcome
        return magnitude_notices(
            self.fit.outputs.embedding[rows], self.projections[rows], outcome and outcome.take(rows)
        )
