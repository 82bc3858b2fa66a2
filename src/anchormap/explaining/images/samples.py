"""Sample images along each anchor, and what one convolution filter makes of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Indices, Vector, correlations, sample
from anchormap.attribution.association import projection_bins

PER_BIN = 10


@dataclass(frozen=True)
class Samples:
    """`images` is (samples, height, width, channels) in bytes, and `bins` has each one's bin, from 0.

    `filtered` is the output of filter number `filter`, whose mean follows the projection most closely.
    """

    bins: Indices
    images: Array
    filtered: Array | None = None
    filter: int | None = None


def _as_bytes(values: Array) -> Array:
    return np.round(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)


def draw_samples(
    images: Array,
    rows: Indices,
    projection: Vector,
    bins: int,
    filters: Callable[[Indices], Array] | None,
    *,
    seed: int,
) -> Samples:
    """Up to ten random view rows from each bin. `projection` is that of `rows`."""
    own, _ = projection_bins(projection, bins)
    chosen = np.concatenate([sample(np.flatnonzero(own == at), PER_BIN, seed=seed) for at in range(bins)])
    shown = _as_bytes(np.asarray(images[rows[chosen]]))
    if filters is None:
        return Samples(own[chosen], shown)
    outputs = filters(rows[chosen])
    best = int(np.abs(correlations(outputs.mean(axis=(2, 3)), projection[chosen, None])).argmax())
    step = -(-max(outputs.shape[2:]) // 64)
    return Samples(own[chosen], shown, _as_bytes(outputs[:, best, ::step, ::step, None]), best + 1)
