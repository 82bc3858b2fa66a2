"""From a row's filled measures to its place on the paper's map. Fitted rows and new ones go the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, correlations, known_mean
from anchormap.diffusion import EIGENVECTORS, Diffusion, fit_diffusion, independent_axes, squared_distances
from anchormap.models.weights import Net
from anchormap.organizing.scoring.table import in_blocks
from anchormap.runtime import Runtime

AXES = 3
LOCAL_ROWS = 50
RIDGE = 0.1
DIMENSIONS = (3, 6)
# The eigenvectors of each stage under a fitted view. With six, one seed in two lost a group of the hospitals.
VIEWED = (10, 12)


@dataclass(frozen=True)
class LocalMetric:
    """d(x, y) = (x - y)' (S_x^-1 + S_y^-1) (x - y) / 2, with S_x the covariance of x's nearest landmarks.

    Eq. 10 as printed also subtracts each row's own local mean, which makes distant rows neighbours. This
    is the form of Singer and Coifman (2008), with a ridge in place of the pseudo-inverse.
    """

    landmarks: Matrix

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.landmarks)

    def precisions(self, points: Matrix) -> Array:
        near = self.landmarks[self._tree.query(points, min(LOCAL_ROWS, len(self.landmarks)))[1]]
        near -= near.mean(axis=1, keepdims=True)
        covariance = near.mT @ near / near.shape[1]
        ridge = RIDGE * np.einsum("rii->r", covariance) / points.shape[1] + 1e-6 * self.landmarks.var()
        return np.linalg.inv(covariance + ridge[:, None, None] * np.eye(points.shape[1]))

    def _terms(self, points: Matrix) -> tuple[Matrix, Matrix]:
        """(x - y)' A_x (x - y) is the product of x's first set of terms with y's second."""
        precisions = self.precisions(points)
        pulled = (precisions @ points[:, :, None])[:, :, 0]
        own = np.column_stack([precisions.reshape(len(points), -1), -2 * pulled, (pulled * points).sum(axis=1)])
        squares = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
        return own, np.column_stack([squares, points, np.ones(len(points))])

    @cached_property
    def _landmark_terms(self) -> Matrix:
        return np.hstack(self._terms(self.landmarks)[::-1]).T / 2

    def __call__(self, points: Matrix) -> Matrix:
        return np.hstack(self._terms(points)) @ self._landmark_terms


@dataclass(frozen=True)
class Chart:
    """Places rows on the map, by Nyström's extension twice. Each stage keeps only its chosen axes."""

    landmarks: Matrix
    first: Diffusion
    second: Diffusion

    @cached_property
    def _metric(self) -> LocalMetric:
        return LocalMetric(self.first.vectors * _lengths(self.first))

    def place(self, points: Matrix) -> tuple[Matrix, Mask]:
        """Coordinates of shape (rows, axes), and which rows are far from every landmark."""
        diffused, nearest = self.first.extend(points, partial(squared_distances, landmarks=self.landmarks))
        coordinates = self.second.extend(diffused * _lengths(self.first), self._metric)[0] * _lengths(self.second)
        return coordinates, nearest > np.quantile(self.first.kernel.scale, 0.995)


def _lengths(diffusion: Diffusion) -> Vector:
    """Each axis's length relative to the longest: in a box, 1 - lambda goes as one over the length squared.

    The paper scales by lambda^t at the mixing time. That shrinks an axis a quarter as long as the score's
    by e^-15, and leaves only the score's own harmonics: a parabola.
    """
    gaps = np.maximum(1 - diffusion.values, 1e-9)
    return np.sqrt(gaps.min() / gaps)


def _without_harmonics(diffusion: Diffusion, number: int) -> Diffusion:
    axes = independent_axes(diffusion.vectors, number)
    return replace(diffusion, values=diffusion.values[axes], vectors=diffusion.vectors[:, axes])


def fit_chart(points: Matrix, *, keeps_harmonics: bool = False) -> Chart:
    """The map of these rows. Equal rows count once, and their order doesn't matter.

    An eigenvector may be part harmonic and part new, so for a view that is fitted later the first few are all kept.
    """
    landmarks = np.unique(points, axis=0)
    distances = partial(squared_distances, landmarks=landmarks)
    first = fit_diffusion(landmarks, distances, number=VIEWED[0] if keeps_harmonics else EIGENVECTORS)
    if not keeps_harmonics:
        first = _without_harmonics(first, int(np.clip(first.dimension, *DIMENSIONS)))
    metric = LocalMetric(first.vectors * _lengths(first))
    second = fit_diffusion(metric.landmarks, metric, number=VIEWED[1] if keeps_harmonics else EIGENVECTORS)
    return Chart(landmarks, first, second if keeps_harmonics else _without_harmonics(second, AXES))


REGIONS, NEAREST = 5, 5
# Look-alikes are sought on so many of the meta-features' leading axes: more would make the search tree useless.
LIKENESS_AXES = 10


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

    def plane(self, coordinates: Matrix) -> Matrix:
        return (coordinates[:, :2] - self.center) / self.spread

    def of(self, coordinates: Matrix) -> Array:
        """The region whose centre is nearest to each row."""
        distances = ((self.plane(coordinates)[:, None] - self.directions) ** 2).sum(axis=2)
        return np.array(region_names(len(self.directions)), dtype=object)[distances.argmin(axis=1)]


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
    """Rows' reported z-scores, their scores, and their z-scores without gaps; and the dictionary's weights."""

    z: Matrix
    score: Vector
    filled: Matrix
    weights: Vector


class Placement(NamedTuple):
    """Rows' places, whether each is far from all core rows, and each further descriptor's score.

    In the space of the `embedding`, the regions lie in these `directions`. Rows that are alike have close
    `features`, which keep what the map's three axes have no room for.
    """

    coordinates: Matrix
    region: Array
    is_far: Mask
    descriptors: dict[str, Vector]
    embedding: Matrix
    directions: Matrix
    features: Matrix


class Map(Protocol):
    def place(self, rows: Unplaced, runtime: Runtime) -> Placement:
        """A row's place depends on no other row."""


@dataclass(frozen=True)
class FittedMap:
    """All that places a row. `descriptors` names the nets' last outputs.

    Nets that give the score see all measures, by the dictionary's weights. Others see those that are `counted`. They
    forget what lies within a group, so a row is far if its z-scores' mean square is beyond the `reach`.
    """

    meta_features: MetaFeatures
    chart: Chart
    turn: Matrix
    regions: Regions
    descriptors: tuple[str, ...] = ()
    counted: Mask | None = None
    reach: float | None = None

    def _placed(self, meta: Matrix, outputs: Matrix) -> list[Array]:
        last = outputs[:, outputs.shape[1] - len(self.descriptors) :]
        return [*self.chart.place(meta), last, meta[:, :LIKENESS_AXES].astype(np.float32)]

    def place(self, rows: Unplaced, runtime: Runtime) -> Placement:
        inputs = rows.filled * (rows.weights if self.counted is None else self.counted)
        coordinates, is_far, outputs, features = self.meta_features.each_block(self._placed, inputs, runtime)
        if self.reach is not None:
            is_far = known_mean(rows.z**2, axis=1) > self.reach
        turned, descriptors = _turned(coordinates, self.turn), dict(zip(self.descriptors, outputs.T, strict=True))
        region, plane = self.regions.of(turned), self.regions.plane(turned)
        return Placement(turned, region, is_far, descriptors, plane, self.regions.directions, features)


def _turned(coordinates: Matrix, turn: Matrix) -> Matrix:
    return np.pad(coordinates, ((0, 0), (0, len(turn) - coordinates.shape[1]))) @ turn


def _turn(coordinates: Matrix, score: Vector) -> Matrix:
    """The signs and order of the axes under which the score rises along the first."""
    along = np.zeros(AXES)
    along[: coordinates.shape[1]] = correlations(coordinates, score[:, None])[:, 0]
    first = int(np.abs(along).argmax())
    return np.diag(np.where(along < 0, -1.0, 1.0))[:, [first, *(axis for axis in range(AXES) if axis != first)]]


def _view(coordinates: Matrix, score: Vector, groups: Matrix) -> Matrix:
    """Three orthonormal directions: the score's gradient, and the two along which the `groups` vary most beyond it.

    Where axes are of about one length, the first three eigenvectors are any mixture of them, and may miss the score.
    """
    centered = _turned(coordinates - coordinates.mean(axis=0), np.eye(VIEWED[1]))
    slopes = np.linalg.lstsq(centered, np.column_stack([score, groups]), rcond=0.01)[0]
    fitted = centered @ slopes
    beyond = slopes[:, 1:] - slopes[:, :1] @ np.linalg.lstsq(fitted[:, :1], fitted[:, 1:])[0]
    contrasts = beyond @ np.linalg.svd(centered @ beyond, full_matrices=False)[2][: AXES - 1].T
    view = np.linalg.qr(np.column_stack([slopes[:, 0], contrasts]), mode="complete")[0][:, :AXES]
    # As for an eigenvector, the longer tail is made positive.
    signs = np.r_[view[:, 0] @ slopes[:, 0], ((centered @ view[:, 1:]) ** 3).sum(axis=0)]
    return view * np.where(signs < 0, -1, 1)


def fit_map(
    features: MetaFeatures, meta: Matrix, score: Vector, seed: int, groups: Matrix | None = None
) -> tuple[FittedMap, Matrix]:
    """The map of the core rows, from their meta-features and their scores; and their places on it.

    Its axes are the first diffusion coordinates, or the view of several that best shows the weighted `groups`.
    """
    chart = fit_chart(meta, keeps_harmonics=groups is not None)
    coordinates = chart.place(meta)[0]
    turn = _turn(coordinates, score) if groups is None else _view(coordinates, score, groups)
    turned = _turned(coordinates, turn)
    return FittedMap(features, chart, turn, find_regions(turned, score, seed=seed)), turned


def nearest_rows(points: Matrix, among: Indices) -> Indices:
    """Each row's nearest others `among` some of them, as (rows, NEAREST)."""
    # A little fixed noise parts equal rows, which would make the search slow and list a row as its own peer.
    points = points + np.random.default_rng(0).normal(0, 1e-9, points.shape)
    found = among[KDTree(points[among]).query(points, NEAREST + 1)[1]]
    return np.where(found[:, :1] == np.arange(len(points))[:, None], found[:, 1:], found[:, :-1])
