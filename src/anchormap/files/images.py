"""Images from an array or from a column of paths, brought to one size a batch at a time."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from anchormap import limits
from anchormap.arrays import Array, chunks, name_rows
from anchormap.files.reader import is_path, read_array
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.runtime import Runtime
from anchormap.settings import Source

SIDES = (16, 64)
"""Two convolutions and two poolings need the first; the paper's small net has no use for more than the second."""
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
Shape = tuple[int, ...]


def _common_shape(heights: ArrayLike, widths: ArrayLike, channels: int) -> Shape:
    height, width = np.median(np.asarray(heights)), np.median(np.asarray(widths))
    scale = min(SIDES[1] / max(height, width), max(1, SIDES[0] / min(height, width)))
    return (*(int(np.clip(round(side * scale), *SIDES)) for side in (height, width)), channels)


def _fitted(pixels: Array, shape: Shape) -> Array:
    """One image of (height, width, channels), in the common shape."""
    if pixels.shape[:2] != shape[:2]:
        planes = (Image.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in pixels.transpose(2, 0, 1))
        pixels = np.stack(
            [np.asarray(plane.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)) for plane in planes], axis=2
        )
    return pixels.mean(axis=2, keepdims=True) if shape[2] == 1 else pixels


def _on_disk(rows: int, shape: Shape) -> Array:
    """Room for all images in a temporary file, so that they needn't fit in memory."""
    with tempfile.TemporaryFile() as stream:
        return np.memmap(stream, np.float32, "w+", shape=(rows, *shape))


@contextmanager
def _opened(path: Path, row: int) -> Iterator[Image.Image]:
    subject = f"The image '{path}' (row {row + 1})"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            limits.enforce(subject, image.width * image.height, limits.IMAGE_PIXELS, "pixels")
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{subject} is past the limit of {limits.IMAGE_PIXELS:,} pixels.") from error
    except FileNotFoundError as error:
        raise InputError(f"{subject} doesn't exist. Paths start from the table's folder.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{subject} can't be read as a whole PNG, JPEG or TIFF file.") from error


def _pixels(image: Image.Image, shape: Shape) -> Array:
    """Values from 0 to 255, whether the file has 8 bits or 16."""
    image.draft(None, (2 * SIDES[1], 2 * SIDES[1]))
    upright = ImageOps.exif_transpose(image) or image
    is_grey = image.mode in _GREY_MODES
    small = upright.convert("F" if is_grey else "RGB").resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return _fitted(np.atleast_3d(np.asarray(small, np.float32)) / (257 if image.mode.startswith("I") else 1), shape)


def _from_files(paths: Sequence[Path], shape: Shape | None, runtime: Runtime) -> Array:
    heads = []
    for row, path in enumerate(paths):
        with _opened(path, row) as image:
            heads.append((image.height, image.width, image.mode in _GREY_MODES))
    heights, widths, are_grey = zip(*heads, strict=True)
    common = shape or _common_shape(heights, widths, 1 if all(are_grey) else 3)
    images = _on_disk(len(paths), common)
    for row, path in enumerate(runtime.bar("Reading images", paths)):
        with _opened(path, row) as image:
            images[row] = _pixels(image, common)
    return images


def images_from_array(source: Source, shape: Shape | None = None) -> Array:
    """(rows, height, width, channels) from an array with no channels, or with them first or last."""
    array = read_array(source) if is_path(source) else np.asarray(source)
    if array.ndim == 4 and array.shape[3] not in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim not in (3, 4) or array.shape[3:] not in ((), (1,), (3,), (4,)) or array.dtype.kind not in "biuf":
        raise InputError(
            f"The images have shape {array.shape}. Give numbers as rows by height by width, grey or colour."
        )
    limits.enforce("An image", array.shape[1] * array.shape[2], limits.IMAGE_PIXELS, "pixels")
    array = array[..., None] if array.ndim == 3 else array[..., :3]
    shape = shape or _common_shape(*array.shape[1:])
    images = _on_disk(len(array), shape)
    for part in chunks(len(array), width=array[0].size):
        batch = np.asarray(array[part], np.float32)
        if not (finite := np.isfinite(batch).all(axis=(1, 2, 3))).all():
            raise InputError(f"The image of row {part.start + finite.argmin() + 1} has NaN or infinite values.")
        images[part] = batch if batch.shape[1:] == shape else [_fitted(each, shape) for each in batch]
    return images


def read_images(
    table: Table, source: Source, column: str | None, *, shape: Shape | None = None, runtime: Runtime
) -> Array:
    """An image for each row of the table, from an array or else from the paths in a column."""
    if source is None:
        names = table.text(table.find(column or "", "--image-column"))
        if (empty := np.array([name is None for name in names])).any():
            raise InputError(f"Column '{column}' names no image in {name_rows(empty)}.")
        folders = (folder for folder, rows in table.origins for _ in range(rows))
        paths = [folder / name.replace("\\", "/") for folder, name in zip(folders, names, strict=True)]
        return _from_files(paths, shape, runtime)
    images = images_from_array(source, shape)
    return images[table.places(len(images), "The array of images")]
