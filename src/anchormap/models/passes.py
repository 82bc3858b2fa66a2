"""A user's net in batches, and one vector a row of a layer's values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Mask, Matrix, thinned
from anchormap.messages import InputError, require_choice
from anchormap.models.feeding import BATCH, Feed

POOLS = ("mean", "channels_first", "channels_last", "flatten")
CHECKED_ROWS = 4
# As a share of the largest value. Single precision answers this much otherwise in a batch of another size.
SAME = 1e-3
Padding = bool | int | str | None


def _may_mark_padding(values: Array, steps: int) -> bool:
    """Whether an input may be a mask or the rows' lengths, or has rows that start or end in zeros."""
    if values.ndim == 1:
        return bool(values.dtype.kind in "iu" and 1 <= values.min() < values.max() <= steps)
    if not values.size:
        return False
    ends = values[:, [0, -1]].reshape(2 * len(values), -1)
    return values.dtype == bool or (values.shape[1] == steps and bool((ends == 0).all(axis=1).any()))


def _default_padding(arrays: Sequence[Array], steps: int) -> tuple[int, object] | None:
    """A mask is a later input of two values with a place for each step, and the value that fills a whole row is no
    padding. Any other sign of padding is asked about."""
    for at, each in enumerate(arrays[1:], 1):
        if each.shape[1:] == (steps,) and np.isin(values := np.unique(each), (0, 1, -np.inf)).all():
            unfilling = [value for value in values if not (each == value).all(axis=1).any()]
            if len(unfilling) == len(values) - 1:
                return (at, unfilling[0]) if unfilling else None
    if not any(_may_mark_padding(each, steps) for each in arrays):
        return None
    raise InputError(
        "The layer is averaged over its steps, and some may be padding. Say what marks it with `padding`: the value "
        "in the mask or the tokens, such as True or 0; 'lengths', if an input has each row's; or 'none'."
    )


def find_padding(arrays: Sequence[Array], steps: int, padding: Padding) -> tuple[int, object] | None:
    """Which input tells the padding, and by what value."""
    if padding == "none":
        return None
    if padding is None:
        return _default_padding(arrays, steps)
    if padding == "lengths":
        places = [at for at, each in enumerate(arrays) if each.ndim == 1 and each.dtype.kind in "iu"]
    else:
        places = [at for at, each in enumerate(arrays) if each.shape[1:2] == (steps,)]
        places.sort(key=lambda at: (arrays[at].ndim, len(np.unique(arrays[at][:BATCH]))))
    if not places:
        raise InputError(f"padding is {padding!r}, and no input has each row's length, or the layer's {steps} steps.")
    return places[0], padding


def _real_steps(marks: Array, padding: object, steps: int) -> Mask:
    if padding == "lengths":
        return np.arange(steps) < marks[:, None]
    return ~(marks == padding).reshape(len(marks), steps, -1).all(axis=2)


@dataclass(frozen=True)
class Passes:
    """`one` gives a batch's layer and prediction. A sequence has its `channels` on that axis, and its `padding` as
    `find_padding` gives it."""

    one: Callable[[Sequence[Array]], tuple[Array, Array]]
    pool: str = "flatten"
    channels: int = 1
    padding: tuple[int, object] | None = None

    def batches(self, feed: Feed) -> Iterator[tuple[list[Array], Array, Array]]:
        """A row that runs alone may have an axis of rows, or none."""
        for arrays, size in feed.batches():
            hidden, outputs = (np.squeeze(each)[None] if feed.is_alone else each[:size] for each in self.one(arrays))
            yield [each[:size] for each in arrays], hidden, outputs

    def _pooled(self, hidden: Array, arrays: Sequence[Array]) -> Matrix:
        if self.pool == "flatten" or hidden.ndim <= 2:
            return hidden.reshape(len(hidden), -1)
        hidden = np.moveaxis(hidden, self.channels, 1)
        if self.padding is None:
            return hidden.mean(axis=tuple(range(2, hidden.ndim)))
        is_real = _real_steps(arrays[self.padding[0]], self.padding[1], hidden.shape[2])[:, None]
        return np.where(is_real, hidden, 0).sum(axis=2) / np.maximum(is_real.sum(axis=2), 1)

    def run(self, feed: Feed) -> tuple[Matrix, Matrix]:
        """Each row's embedding and prediction."""
        parts = [
            (self._pooled(hidden, own), outputs.reshape(len(hidden), -1)) for own, hidden, outputs in self.batches(feed)
        ]
        if len({(hidden.shape[1], outputs.shape[1]) for hidden, outputs in parts}) > 1:
            raise InputError(
                "The layer or the prediction has another size for each bag, so it is of tiles and not of patients. "
                "Choose a `layer` and an `output` after the pooling."
            )
        embedding, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return embedding, outputs.astype(float) if outputs.dtype.kind == "f" else outputs

    def checked_run(self, feed: Feed, same: float = SAME) -> tuple[Matrix, Matrix]:
        """`run`, refused unless some rows get the same again, together and alone."""
        found, alone = self.run(feed), thinned(np.arange(feed.size), CHECKED_ROWS)[:, None]
        for rows in (np.arange(min(max(feed.step, CHECKED_ROWS), feed.size)), *alone):
            for first, again in zip(found, self.run(feed.take(rows)), strict=True):
                if first.dtype.kind == "f" and not np.allclose(
                    first[rows], again, 0, same * np.abs(first[:BATCH]).max(), True
                ):
                    cause = "alone than in a batch" if len(rows) == 1 else "each time"
                    raise InputError(
                        f"The net gives the same row other answers {cause}. In eval mode it must use no chance, as "
                        "F.dropout does without `training=self.training`, and no other row, as batch statistics do."
                    )
        return found


def _marks(feed: Feed) -> list[Array]:
    """Of each input, what may mark padding. A step of many values is cut to its least and its greatest."""

    def brief(values: Array) -> Array:
        values = np.squeeze(values)[None] if feed.is_alone else values
        if values.ndim < 3 or values[0, 0].size < 3:
            return values
        within = tuple(range(2, values.ndim))
        return np.stack([values.min(axis=within), values.max(axis=within)], axis=2)

    batches = ([brief(each)[:size] for each in arrays] for arrays, size in feed.batches())
    return [
        np.concatenate(own) if len({each.shape[1:] for each in own}) == 1 else np.zeros((1, 0))
        for own in zip(*batches, strict=True)
    ]


def pooled_passes(
    one: Callable[[Sequence[Array]], tuple[Array, Array]], feed: Feed, pool: str, channels: int | None, padding: Padding
) -> Passes:
    """`channels` is the axis on which the layer is known to keep a sequence's, or else it is the one that neither
    matches a mask nor changes from bag to bag. An image has them first."""
    require_choice("pool", pool, POOLS)
    shapes = [hidden.shape for _, hidden, _ in Passes(one).batches(feed.head())]
    shape = max(shapes, key=len)
    if pool == "flatten" or len(shape) != 3:
        return Passes(one, pool, -1 if pool == "channels_last" else 1)
    varying = [at for at in (1, -1) if len({each[at] for each in shapes if len(each) == 3}) > 1]
    masks = {each.shape[1] for each in feed.first[1:] if each.ndim == 2}
    others = [-varying[0]] if varying else [at for at in (1, -1) if shape[at] not in masks]
    channels = others[0] if (varying or channels is None) and len(others) == 1 else channels
    if (axis := {"channels_first": 1, "channels_last": -1}.get(pool, channels)) is None:
        raise InputError(
            f"The layer gives each row {shape[1]} by {shape[2]} values. Say which are its channels, and "
            "not its steps, with pool='channels_first' or 'channels_last'."
        )
    if varying and padding in (None, "none"):
        return Passes(one, pool, axis)
    return Passes(one, pool, axis, find_padding(_marks(feed), shape[-axis], padding))
