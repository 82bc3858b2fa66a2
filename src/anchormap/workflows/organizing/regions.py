"""Regions of the map, explained with the anchors of explain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.projection import project
from anchormap.anchors.views import AnchorViews, feature_tests
from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from anchormap.workflows.organizing.deck import PreparedTable

REGIONS = 5


@dataclass(frozen=True)
class Regions:
    """Anchors in the plane of the map's first two axes, each scaled to unit spread, lowest score first."""

    center: Vector
    spread: Vector
    directions: Matrix

    @property
    def names(self) -> list[str]:
        return [f"region {number}" for number in range(1, len(self.directions) + 1)]

    def _plane(self, coordinates: Matrix) -> Matrix:
        return (coordinates[:, :2] - self.center) / self.spread

    def project(self, coordinates: Matrix) -> Matrix:
        return project(self._plane(coordinates), self.directions, center=np.zeros(2))

    def of(self, coordinates: Matrix) -> Array:
        """The region whose centre is nearest to each row."""
        distances = ((self._plane(coordinates)[:, None] - self.directions) ** 2).sum(axis=2)
        return np.array(self.names, dtype=object)[distances.argmin(axis=1)]


def find_regions(coordinates: Matrix, score: Vector, *, seed: int) -> Regions:
    """k-means among the core rows. A map is one sheet without gaps, so these are parts and not clusters."""
    from sklearn.cluster import KMeans

    center, spread = coordinates[:, :2].mean(axis=0), np.maximum(coordinates[:, :2].std(axis=0), 1e-12)
    plane = (coordinates[:, :2] - center) / spread
    number = min(REGIONS, len(np.unique(plane.round(6), axis=0)))
    labels = KMeans(number, n_init=10, random_state=seed).fit_predict(plane)
    order = sorted(np.unique(labels), key=lambda label: score[labels == label].mean())
    return Regions(center, spread, np.array([plane[labels == label].mean(axis=0) for label in order]))


def region_tables(
    prepared: PreparedTable, regions: Regions, scores: pd.DataFrame, runtime: Runtime
) -> dict[str, pd.DataFrame]:
    """Who lies toward each region, from every scored row."""
    rows: Indices = np.flatnonzero(scores["score"].notna())
    columns = [Column(m.name, m.label, prepared.rows.values[:, at]) for at, m in enumerate(prepared.layout.measures)]
    # Chi-squared would rank measures by who reports them, since missing is a level of its own.
    views = AnchorViews(rows, feature_tests(columns, rows, "rank"), None, 7, 0.1)
    tables, words = views.all_tables(
        regions.names, regions.project(scores[["map_1", "map_2"]].to_numpy()[rows]), runtime
    )
    lines = scores.groupby("region").agg(
        rows=("score", "size"), mean_score=("score", "mean"), map_1=("map_1", "mean"), map_2=("map_2", "mean")
    )
    described = pd.DataFrame({"region": regions.names, "description": words})
    return tables | {Tables.REGIONS: described.join(lines, on="region")}
