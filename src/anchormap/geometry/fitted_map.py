"""From a row's filled measures to its place on the paper's map. Fitted rows and new ones go the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, correlations
from anchormap.geometry.blocks import in_blocks
from anchormap.geometry.whitening import AXES, Chart, fit_chart
from anchormap.models.weights import Net
from anchormap.runtime import Runtime

REGIONS, NEAREST = 5, 5


@dataclass(frozen=True)
class MetaFeatures:
    """Nets, with their meta-features on leading axes and their outputs on the ratings' own scales."""

    nets: tuple[Net, ...]
    center: Vector
    axes: Matrix
    low: Vector
    span: Vector

    def read(self, inputs: Matrix, device: str) -> tuple[Matrix, Matrix]:
        """Meta-features of shape (rows, axes), and the nets' mean outputs of shape (rows, outputs)."""
        from anchormap.nets.rating_nets import run_rating_nets

        axes = self.axes.astype(float)
        parts = [(meta @ axes, outputs.mean(axis=0).T) for meta, outputs in run_rating_nets(self.nets, inputs, device)]
        meta, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return meta - self.center @ axes, self.low + self.span * outputs[:, : len(self.low)]

    def each_block(
        self, function: Callable[[Matrix, Matrix], Sequence[Array]], inputs: Matrix, runtime: Runtime
    ) -> list[Array]:
        """`function` of what the nets read, so that only its results are ever held for all rows."""
        from anchormap.nets.trainer import one_thread

        with one_thread():
            return in_blocks(lambda block: function(*self.read(block, runtime.device)), [inputs], runtime)


def region_names(number: int) -> list[str]:
    return [f"region {at}" for at in range(1, number + 1)]


@dataclass(frozen=True)
class Regions:
    """Anchors in the plane of the map's first two axes, each scaled to unit spread, lowest score first."""

    center: Vector
    spread: Vector
    directions: Matrix

    @property
    def names(self) -> list[str]:
        return region_names(len(self.directions))

    def plane(self, coordinates: Matrix) -> Matrix:
        return (coordinates[:, :2] - self.center) / self.spread

    def of(self, coordinates: Matrix) -> Array:
        """The region whose centre is nearest to each row."""
        distances = ((self.plane(coordinates)[:, None] - self.directions) ** 2).sum(axis=2)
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


class Unplaced(NamedTuple):
    """What a map may ask of rows: their reported z-scores, their scores, or their `inputs` to the nets."""

    z: Matrix
    score: Vector
    inputs: Callable[[], Matrix]


class Placement(NamedTuple):
    """Rows' places, whether each is far from all core rows, and each further descriptor's score.

    In the space of the `embedding`, the regions lie in these `directions`.
    """

    coordinates: Matrix
    region: Array
    is_far: Mask
    descriptors: dict[str, Vector]
    embedding: Matrix
    directions: Matrix


@dataclass(frozen=True)
class FittedMap:
    """All that places a row. `descriptors` names the nets' last outputs."""

    meta_features: MetaFeatures
    chart: Chart
    turn: Matrix
    regions: Regions
    descriptors: tuple[str, ...]

    def place(self, rows: Unplaced, runtime: Runtime) -> Placement:
        coordinates, is_far, outputs = self.meta_features.each_block(
            lambda meta, outputs: (*self.chart.place(meta), outputs), rows.inputs(), runtime
        )
        turned, last = _turned(coordinates, self.turn), outputs.T[outputs.shape[1] - len(self.descriptors) :]
        descriptors, regions = dict(zip(self.descriptors, last, strict=True)), self.regions
        return Placement(turned, regions.of(turned), is_far, descriptors, regions.plane(turned), regions.directions)


def _turned(coordinates: Matrix, turn: Matrix) -> Matrix:
    return np.pad(coordinates, ((0, 0), (0, AXES - coordinates.shape[1]))) @ turn


def _turn(coordinates: Matrix, score: Vector) -> Matrix:
    """The signs and order of the axes under which the score rises along the first."""
    along = np.zeros(AXES)
    along[: coordinates.shape[1]] = correlations(coordinates, score[:, None])[:, 0]
    first = int(np.abs(along).argmax())
    return np.diag(np.where(along < 0, -1.0, 1.0))[:, [first, *(axis for axis in range(AXES) if axis != first)]]


def fit_map(
    features: MetaFeatures, meta: Matrix, score: Vector, descriptors: tuple[str, ...], seed: int
) -> tuple[FittedMap, Matrix]:
    """The map of the core rows, from their meta-features and their scores; and their places on it."""
    chart = fit_chart(meta)
    coordinates = chart.place(meta)[0]
    turn = _turn(coordinates, score)
    turned = _turned(coordinates, turn)
    return FittedMap(features, chart, turn, find_regions(turned, score, seed=seed), descriptors), turned


def nearest_rows(points: Matrix, among: Indices) -> Indices:
    """Each row's nearest others `among` some of them, as (rows, NEAREST)."""
    # A little fixed noise parts equal rows, which would make the search slow and list a row as its own peer.
    points = points + np.random.default_rng(0).normal(0, 1e-9, points.shape)
    found = among[KDTree(points[among]).query(points, NEAREST + 1)[1]]
    return np.where(found[:, :1] == np.arange(len(points))[:, None], found[:, 1:], found[:, :-1])
