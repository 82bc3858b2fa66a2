"""Clusters of embeddings, from mixtures fitted by EM with all restarts run as one batch.

A component's log density is its `natural` parameters times a row's sufficient `statistics`. The last
statistic is 1, so the last parameter carries the normaliser. The parameters follow from a component's mean statistics,
as (..., statistics), and its weight in rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import special

from anchormap.arrays import Array, Indices, Matrix, Vector, sample, unit_rows
from anchormap.messages import InputError

KAPPA_RANGE = (1e-6, 1e10)
QUICK_RESTARTS = 20
GAUSSIAN_WIDTH = 8
# Restarts only have to tell their basins apart. Ten clusters' means span ten axes, and each gets a hundred rows.
SKETCH_WIDTH, SKETCH_ROWS = 16, 1_000
# Our own nets and the paper's are no wider than this. Beyond it, a full SVD costs more than the mixtures.
WIDE = 128


def log_bessel(order: float, x: Array) -> Array:
    """log I_order(x). Where scipy's scaled function under- or overflows, Debye's expansion is exact to 1e-8."""
    scaled = special.ive(order, x)
    usable = scaled > 1e-280
    if usable.all():
        return np.log(scaled) + x
    s = np.hypot(order, x)
    p = (order / s) ** 2
    series = (3 - 5 * p) / (24 * s) + (81 - 462 * p + 385 * p**2) / (1152 * s**2)
    series += (30375 - 369603 * p + 765765 * p**2 - 425425 * p**3) / (414720 * s**3)
    debye = s + order * np.log(x / (order + s)) - np.log(2 * np.pi * s) / 2 + np.log1p(np.abs(series + 1) - 1)
    return np.where(usable, np.log(np.where(usable, scaled, 1)) + x, debye)


def log_normaliser(dimension: int, kappa: Array) -> Array:
    """log C_d(kappa) of the von Mises-Fisher density, against surface measure on the sphere."""
    order = dimension / 2 - 1
    return order * np.log(kappa) - dimension / 2 * np.log(2 * np.pi) - log_bessel(order, kappa)


@dataclass(frozen=True)
class VonMisesFisher:
    """For unit vectors. kappa = r (d - r^2) / (1 - r^2), where r is the length of the mean.

    Points that are given on a few of their axes only need their whole `dimension`.
    """

    dimension: int | None = None

    def statistics(self, points: Matrix) -> Matrix:
        return np.column_stack([points, np.ones(len(points))])

    def natural(self, means: Array, sizes: Array) -> Array:
        resultant = means[..., :-1]
        dimension = self.dimension or resultant.shape[-1]
        length = np.sqrt(np.maximum(np.einsum("...d,...d", resultant, resultant), 1e-24))
        # One row alone has r = 1 and an unbounded likelihood. This cap bites only below five rows.
        r = np.minimum(length, 1 - np.maximum(0.5 ** np.maximum(sizes, 1) ** 2, 1e-9))
        kappa = np.clip(r * (dimension - r**2) / (1 - r**2), *KAPPA_RANGE)
        natural = means * (kappa / length)[..., None]
        natural[..., -1] = log_normaliser(dimension, kappa)
        return natural


@dataclass(frozen=True)
class Gaussian:
    """Full covariances, for points scaled to a total variance of 1 in `dimension` columns.

    Each covariance gets a `ridge`, and as much of the overall variance as `prior_rows` rows would give,
    so that a component can't collapse on to a few rows or on to a face of ReLU zeros.
    """

    dimension: int
    ridge: float = 1e-3
    prior_rows: float = 1.0

    def statistics(self, points: Matrix) -> Matrix:
        first, second = np.triu_indices(self.dimension)
        return np.column_stack([points, points[:, first] * points[:, second], np.ones(len(points))])

    def natural(self, means: Array, sizes: Array) -> Array:
        d = self.dimension
        first, second = np.triu_indices(d)
        center = means[..., :d]
        covariance = np.empty((*center.shape, d))
        covariance[..., first, second] = covariance[..., second, first] = means[..., d:-1]
        covariance -= center[..., :, None] * center[..., None, :]
        covariance += np.eye(d) * ((self.ridge + self.prior_rows / (sizes + 1)) / d)[..., None, None]
        precision = np.linalg.inv(covariance)
        linear = (precision @ center[..., None])[..., 0]
        quadratic = precision[..., first, second] * np.where(first == second, -0.5, -1.0)
        constant = -((linear * center).sum(-1) + np.linalg.slogdet(covariance)[1] + d * np.log(2 * np.pi)) / 2
        return np.concatenate([linear, quadratic, constant[..., None]], axis=-1)


class Family(Protocol):
    def statistics(self, points: Matrix) -> Matrix: ...

    def natural(self, means: Array, sizes: Array) -> Array: ...


RESTARTS, STEPS, TOLERANCE = 100, 100, 1e-5
RESTART_ROWS = 2_000
FINALISTS = 3
# Restarts are taken a few at a time, so that their posteriors stay in the processor's cache.
CACHED_CELLS = 300_000
# Smaller posteriors would lead to subnormal numbers, which are slow.
LEAST_BITS = -86


@dataclass(frozen=True)
class Mixture:
    """`natural` is (components, statistics), with each log weight added to its normaliser."""

    natural: Matrix
    weights: Vector
    log_likelihood: float
    steps: int

    def log_joint(self, statistics: Matrix) -> Matrix:
        """log(weight times density), as (rows, components)."""
        return statistics @ self.natural.T

    def labels(self, statistics: Matrix) -> Indices:
        return self.log_joint(statistics).argmax(axis=1)


def starting_sums(points: Matrix, statistics: Matrix, k: int, restarts: int, seed: int) -> Array:
    """For each restart, the summed statistics of k cells around rows drawn as k-means++ draws them."""
    rng = np.random.default_rng([seed, k])
    points = (points - points.mean(axis=0)).astype(np.float32)
    norms = np.einsum("nd,nd->n", points, points)
    nearest = np.full((restarts, len(points)), np.inf, np.float32)
    cell = np.zeros(nearest.shape, np.int16)
    chosen = rng.integers(len(points), size=restarts)
    for component in range(k):
        distance = np.maximum(norms + norms[chosen, None] - 2 * points[chosen] @ points.T, 0)
        cell[distance < nearest] = component
        np.minimum(nearest, distance, out=nearest)
        odds = nearest.cumsum(axis=1)
        chosen = (odds < rng.random((restarts, 1), np.float32) * odds[:, -1:]).sum(axis=1)
    return np.stack([(cell == component) @ statistics for component in range(k)], axis=1)


def _maximise(family: Family, sums: Array, rows: int) -> Array:
    sizes = np.maximum(sums[..., -1], 1e-10)
    natural = family.natural(sums / sizes[..., None], sizes)
    natural[..., -1] += np.log(sizes / rows)
    return natural


def _expect(natural: Array, statistics: Matrix) -> tuple[Array, Vector]:
    """Each component's posterior sums of the statistics, and each restart's log-likelihood."""
    restarts, k, width = natural.shape
    # In bits, since powers of two take half the time of powers of e.
    bits, ones = (natural / np.log(2)).astype(statistics.dtype), np.ones((1, k), statistics.dtype)
    sums, likelihood = np.empty(natural.shape), np.empty(restarts)
    step = max(1, CACHED_CELLS // (k * len(statistics)))
    for part in (slice(start, start + step) for start in range(0, restarts, step)):
        joint = (bits[part].reshape(-1, width) @ statistics.T).reshape(-1, k, len(statistics))
        peak = joint.max(axis=1, keepdims=True)
        joint -= peak
        np.exp2(joint.clip(LEAST_BITS, 0, out=joint), out=joint)
        total = ones @ joint
        joint /= total
        likelihood[part] = (np.log2(total) + peak).sum(axis=(1, 2), dtype=float)
        sums[part] = (joint.reshape(-1, len(statistics)) @ statistics).reshape(-1, k, width)
    return sums, likelihood * np.log(2)


def run_em(family: Family, statistics: Matrix, sums: Array, *, steps: int, tolerance: float) -> list[Mixture]:
    """EM from each of the starts in `sums`.

    A restart leaves the batch once it settles, or once it climbs too slowly to catch the best one.
    """
    sums = sums.astype(float)
    natural, likelihood = np.empty(sums.shape), np.full(len(sums), -np.inf)
    weights, taken = np.empty(sums.shape[:2]), np.zeros(len(sums), int)
    active = np.arange(len(sums))
    while len(active):
        weights[active] = sums[active, :, -1] / sums[active, :, -1].sum(axis=1, keepdims=True)
        natural[active] = _maximise(family, sums[active], sums[active[0], :, -1].sum())
        sums[active], latest = _expect(natural[active], statistics)
        gain, likelihood[active] = np.abs(latest - likelihood[active]), latest
        taken[active] += 1
        is_hopeful = latest + steps * gain >= likelihood.max()
        active = active[(gain > tolerance * np.abs(latest)) & is_hopeful & (taken[active] < steps)]
    return [Mixture(*each) for each in zip(natural, weights, likelihood.tolist(), taken.tolist(), strict=True)]


def fit_mixture(
    family: Family,
    points: Matrix,
    k: int,
    *,
    seed: int,
    restarts: int = RESTARTS,
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
) -> Mixture:
    """The likeliest of many restarts.

    They run in single precision on at most RESTART_ROWS rows, which is enough to tell their basins
    apart. The best few then settle in double precision on every row.
    """
    statistics = family.statistics(points)
    rows = sample(np.arange(len(points)), RESTART_ROWS, seed=seed)
    # Very tight clusters have log densities that are small differences of huge numbers.
    precision = np.float32 if points.var(axis=0).sum() > 1e-2 else np.float64
    rough = np.asfortranarray(statistics[rows], dtype=precision)
    starts = starting_sums(points[rows], rough, k, restarts, seed)
    fits = run_em(family, rough, starts, steps=steps, tolerance=tolerance)
    finalists = sorted(fits, key=lambda fit: -fit.log_likelihood)[: FINALISTS if len(rows) == len(points) else 1]
    sums, _ = _expect(np.stack([fit.natural for fit in finalists]), statistics)
    settled = run_em(family, statistics, sums, steps=steps, tolerance=tolerance)
    return max(settled, key=lambda fit: fit.log_likelihood)


def _truncated_svd(points: Matrix, axes: int, *, steps: int) -> tuple[Matrix, Vector, Matrix]:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(points, axes, n_iter=steps, random_state=0)


@dataclass(frozen=True)
class Clustering:
    """Labels from 0, without gaps, for the anchor rows."""

    labels: Indices
    log_likelihood: float


@dataclass(frozen=True)
class Space:
    """Embeddings as a mixture sees them."""

    family: Family
    points: Matrix

    @cached_property
    def _statistics(self) -> Matrix:
        return self.family.statistics(self.points)

    @cached_property
    def _sketch(self) -> tuple[Indices, Matrix]:
        """Some rows, on their leading axes."""
        rows = sample(np.arange(len(self.points)), SKETCH_ROWS, seed=0)
        scores, spread, _ = _truncated_svd(self.points[rows], SKETCH_WIDTH, steps=2)
        return rows, scores * spread

    def _fit(self, k: int, seed: int, restarts: int) -> Mixture:
        """The restarts of a wide embedding run on a sketch, and the best then settles on all rows and columns."""
        if (width := self.points.shape[1]) <= SKETCH_WIDTH:
            return fit_mixture(self.family, self.points, k, seed=seed, restarts=restarts)
        (rows, sketch), family = self._sketch, VonMisesFisher(width)
        labels = fit_mixture(family, sketch, k, seed=seed, restarts=restarts).labels(family.statistics(sketch))
        sums = (np.unique(labels)[:, None] == labels) @ self._statistics[rows]
        return run_em(self.family, self._statistics, sums[None], steps=STEPS, tolerance=TOLERANCE)[0]

    def cluster(self, k: int, *, seed: int, restarts: int = RESTARTS) -> Clustering:
        fit = self._fit(k, seed, restarts)
        return Clustering(np.unique(fit.labels(self._statistics), return_inverse=True)[1], fit.log_likelihood)


def is_unit(embeddings: Matrix) -> bool:
    """Whether every row has length 1, to the few digits that a file may keep."""
    return bool(np.abs(np.linalg.norm(embeddings, axis=1) - 1).max() < 0.02)


def principal_components(points: Matrix, most: int) -> Matrix:
    """The centred points on their leading axes, without those along which they don't vary."""
    centred = points - points.mean(axis=0)
    some = centred[sample(np.arange(len(points)), 2_000, seed=0)]
    is_wide = points.shape[1] > WIDE
    _, spread, axes = _truncated_svd(some, most, steps=4) if is_wide else np.linalg.svd(some, full_matrices=False)
    scores = centred @ axes[:most][spread[:most] >= 1e-5 * spread[0]].T
    return scores * np.where((scores**3).sum(axis=0) < 0, -1, 1)


def mixture_kind(embeddings: Matrix, wanted: str) -> str:
    return wanted if wanted != "auto" else "vmf" if is_unit(embeddings) else "gaussian"


def mixture_space(embeddings: Matrix, mixture: str) -> Space:
    """Von Mises-Fisher for unit vectors; otherwise Gaussian, on as many axes as the rows can fit."""
    if mixture_kind(embeddings, mixture) == "vmf":
        if not embeddings.any(axis=1).all():
            raise InputError("Some embeddings are all zeros and have no direction. Use --mixture gaussian.")
        return Space(VonMisesFisher(), unit_rows(embeddings))
    points = principal_components(embeddings, int(np.clip(len(embeddings) // 15, 2, GAUSSIAN_WIDTH)))
    return Space(Gaussian(points.shape[1]), points / np.sqrt(points.var(axis=0).sum()))


def why_no_clusters(embeddings: Matrix) -> str | None:
    """The reason why directions among clusters would mean nothing, if there is one."""
    if np.ptp(embeddings, axis=0).max() <= 1e-6 * np.abs(embeddings).max():
        return "has collapsed to a point"
    if embeddings.shape[1] == 1:
        return "is one column wide"
    return None


def users_labels(clusterer: Any, embeddings: Matrix) -> Indices:
    """A scikit-learn clusterer's labels, from 0 without gaps; -1 stays in no cluster."""
    from sklearn.base import clone

    labels = np.asarray(clone(clusterer, safe=False).fit_predict(embeddings))
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))


def quick_labels(embeddings: Matrix, *, clusterer: Any, mixture: str, k: int, seed: int) -> Indices:
    """Clusters of a resample or of another embedding, with fewer restarts."""
    if why_no_clusters(embeddings):
        return np.zeros(len(embeddings), int)
    if clusterer is not None:
        return users_labels(clusterer, embeddings)
    return mixture_space(embeddings, mixture).cluster(k, seed=seed, restarts=QUICK_RESTARTS).labels
