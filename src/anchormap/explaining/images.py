"""Images as a kind of input: the first rows', new rows', and samples along each anchor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from anchormap.arrays import Array, Indices, Vector, correlations, sample
from anchormap.attribution.association import projection_bins
from anchormap.explaining.inputs import Input, Rows, SavedInput, table_rows
from anchormap.explaining.settings import CohortSettings
from anchormap.files.images import read_images
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.model import Request
from anchormap.runtime import Runtime

PER_BIN = 10


@dataclass(frozen=True)
class SavedImages(SavedInput):
    """The `mean` image has the shape that nets take, and paths may be in a `column`. A brought model has neither."""

    mean: Array | None = None
    column: str | None = None
    is_tabular: ClassVar[bool] = False

    @property
    def stand_in(self) -> Array | None:
        return None if self.mean is None else self.mean[None]

    def array(self, request: Request) -> Array | None:
        if self.mean is None:
            return None
        if request.is_fitted and self.column:
            raise InputError("This result doesn't hold its rows' images. Give the table that has the row.")
        if (source := request.given.get("images")) is None and self.column is None:
            raise InputError("These nets learned from images, so give those of the table's rows with --images.")
        return read_images(request.whole, source, self.column, shape=self.mean.shape, runtime=Runtime())[request.chosen]


@dataclass(frozen=True)
class Images(Input):
    settings: CohortSettings
    array: Array | None = None
    is_tabular: ClassVar[bool] = False
    is_costly: ClassVar[bool] = True

    def loaded(self, table: Table, runtime: Runtime) -> Input:
        return replace(
            self, array=read_images(table, self.settings.images, self.settings.image_column, runtime=runtime)
        )

    def saved(self, background: Indices) -> SavedInput:
        if self.array is None or self.settings.model is not None:
            return SavedImages()
        mean = np.asarray(self.array[np.sort(background)].mean(axis=0), np.float32)
        return SavedImages(mean, self.settings.image_column)


def image_rows(table: Table, roles: Indices, settings: CohortSettings) -> Rows | None:
    if not settings.has_images:
        return None
    column = settings.image_column
    claimed = {} if column is None else {table.find(column, "--image-column"): "the images' paths"}
    return replace(table_rows(table, roles, settings), input=Images(settings), claimed=claimed)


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
