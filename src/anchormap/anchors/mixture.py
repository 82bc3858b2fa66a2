"""Mixtures by EM, with all restarts run as one batch."""

from dataclasses import dataclass

import numpy as np

from anchormap.anchors.families import Family
from anchormap.arrays import Array, Indices, Matrix, Vector, sample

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
