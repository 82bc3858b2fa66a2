"""A net's inputs, of whatever kind, read a few rows at a time; and which of them belong together."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, listing
from anchormap.models.answers import Labels, as_array, as_numbers, index_labels

# Rows and bytes of input in a batch. A net's layers may take many times as much.
BATCH, BATCH_BYTES = 256, 2**26
# Enough rows to tell which layer gives the prediction, and unlikely to be any axis's size.
TRIAL_ROWS = 31
# Each input costs some passes over the cohort, and SurvPath has one for each of 331 pathways.
MOST_SHUFFLED = 8
Groups = Mapping[str, Sequence[str]] | None


def numbers(values: object) -> Array:
    """Integers stay integers, for embedding layers."""
    array = as_array(values)
    return array if array.dtype.kind in "biuf" else as_numbers(array, "`inputs`")


@dataclass(frozen=True)
class Feed:
    """Inputs by `names`, for `size` rows.

    Attributes:
        read: From row numbers to each input, with the rows first.
        is_alone: Whether rows are read and run one by one, as bags of unequal size must be.
        constants: The keyword arguments that all rows share. It is None for inputs that go by position.
        labels: Whatever may say whose the rows are, once they have been read.
    """

    names: tuple[str, ...]
    size: int
    read: Callable[[Indices], list[Array]]
    is_alone: bool = False
    constants: Mapping[str, object] | None = None
    labels: Callable[[], list[Labels]] = field(default=list)

    @cached_property
    def first(self) -> list[Array]:
        return self.read(np.arange(1))

    @property
    def step(self) -> int:
        return 1 if self.is_alone else int(np.clip(BATCH_BYTES // sum(each.nbytes for each in self.first), 2, BATCH))

    def batches(self) -> Iterator[tuple[list[Array], int]]:
        """Each with its number of rows. A batch of one holds its row twice, since a net that squeezes its output would
        lose the axis of rows."""
        for rows in np.split(np.arange(self.size), np.arange(self.step, self.size, self.step)):
            yield self.read(rows if self.is_alone or len(rows) > 1 else rows[[0, 0]]), len(rows)

    def take(self, rows: Indices) -> "Feed":
        return replace(self, size=len(rows), read=lambda own: self.read(rows[own]))

    def head(self, size: int = TRIAL_ROWS) -> "Feed":
        return replace(self, size=min(size, self.size))

    def mixed(self, other: "Feed", names: Sequence[str]) -> "Feed":
        """With the named inputs from the `other`'s rows."""

        def read(rows: Indices) -> list[Array]:
            pairs = zip(self.names, self.read(rows), other.read(rows), strict=True)
            return [theirs if name in names else own for name, own, theirs in pairs]

        return replace(self, read=read) if names else self

    def arranged(self, names: Sequence[str]) -> "Feed":
        """As the inputs of a net that takes these, by keyword or else in order."""
        if len(names) != len(self.names) or (self.constants is not None and set(names) != set(self.names)):
            raise InputError(f"The net takes {listing(names)}, and `inputs` has {listing(self.names)}.")
        places = range(len(names)) if self.constants is None else [self.names.index(name) for name in names]
        return replace(self, names=tuple(names), read=lambda rows: [*map(self.read(rows).__getitem__, places)])

    def trial(self, run: Callable[[list[Array]], Mapping[Any, Array]]) -> dict[Any, Array]:
        """What `run` gives for the first rows. Whatever hasn't one shape for all rows, such as attention over a bag,
        is left empty."""
        found: dict[Any, Array] = {}
        for number, (arrays, size) in enumerate(self.head().batches()):
            for name, values in run(arrays).items():
                own = np.squeeze(values)[None] if self.is_alone else values
                is_by_row = own.shape[:1] == arrays[0].shape[:1]
                if number == 0:
                    found[name] = own[:size] if is_by_row else own
                elif is_by_row and name in found and own.shape[1:] == found[name].shape[1:] and found[name].size:
                    found[name] = np.concatenate([found[name], own[:size]])
                else:
                    found[name] = np.zeros(0)
        return found


def _is_bags(part: Any) -> bool:
    is_listed = isinstance(part, list) or (isinstance(part, np.ndarray) and part.dtype == object and part.ndim == 1)
    return is_listed and len(part) > 0 and all(getattr(each, "ndim", 0) for each in part)


def feed_of(inputs: Any, names: Sequence[str] = ()) -> Feed:
    """Of an array, a frame or a list of bags; or a tuple or mapping of those. `names` are the net's own, in order."""
    constants = None
    if isinstance(inputs, Mapping):
        constants = {name: each for name, each in inputs.items() if each is None or np.isscalar(each)}
        given = {name: each for name, each in inputs.items() if name not in constants}
    else:
        listed = inputs if isinstance(inputs, tuple) else (inputs,)
        given = {names[at] if at < len(names) else f"input {at + 1}": each for at, each in enumerate(listed)}
    parts = [each if _is_bags(each) else numbers(each) for each in given.values()]
    sizes = [len(part) if getattr(part, "ndim", 1) else 0 for part in parts]
    if len(set(sizes)) != 1 or not all(sizes) or not any(0 not in np.shape(part[0]) for part in parts):
        raise InputError(
            f"`inputs` has {listing(sizes, quote=False) or 'no'} rows. Each needs the same rows of numbers."
        )
    bags = [_is_bags(part) for part in parts]

    def read(rows: Indices) -> list[Array]:
        return [
            np.stack([numbers(part[row]) for row in rows]) if is_bags else part[rows]
            for part, is_bags in zip(parts, bags, strict=True)
        ]

    is_ragged = any(len({tuple(each.shape) for each in part}) > 1 for part in filter(_is_bags, parts))
    labels: list[Labels] = [
        index_labels(each.index) for each in given.values() if isinstance(each, pd.DataFrame | pd.Series)
    ]
    return Feed(tuple(given), sizes[0], read, is_ragged, constants, lambda: labels)


@dataclass(frozen=True)
class _Sketch:
    """An input over some rows: each axis's sizes, those of the axes that may count steps, and whether it may say
    which steps are real: as a mask over its last axis, or as `lengths`."""

    axes: list[tuple[int, ...]]
    steps: list[tuple[int, ...]]
    is_mask: bool
    lengths: Array | None

    def follows(self, other: "_Sketch") -> bool:
        if any(len(set(axis)) > 1 and axis in other.axes for axis in self.axes):
            return True
        if self.lengths is not None:
            return any((self.lengths <= axis).all() for axis in other.steps[:1])
        return self.is_mask and self.axes[-1] in other.steps


def _sketches(feed: Feed) -> list[_Sketch]:
    """A mask is named so, or is a run of one value and then a run of the other. Lengths are named so, or are whole
    numbers past which another input is zero."""

    def traits(row: Array, others: Sequence[Array]) -> tuple[tuple[int, ...], bool, int, bool]:
        is_run = np.isin(row.flat[:BATCH], (0, 1, -np.inf)).all() and (row.flat[1:] != row.flat[:-1]).sum() <= 1
        length = int(row.item()) if row.size == 1 and row.dtype.kind in "iu" else 0
        bags = (each for each in map(np.squeeze, others) if each.ndim and 0 < length <= len(each))
        return row.shape, bool(is_run), length, any(bag[length - 1].any() and not bag[length:].any() for bag in bags)

    rows = ([each[0] for each in arrays] for arrays, _ in replace(feed.head(), is_alone=True).batches())
    found = []
    for name, first, *own in zip(feed.names, feed.first, *([traits(r, row) for r in row] for row in rows), strict=True):
        shapes, runs, lengths, ends = zip(*own, strict=True)
        axes = [axis for axis in zip(*shapes, strict=False) if max(axis) > 1]
        is_mask = bool(axes) and ("mask" in name.lower() or all(runs))
        is_lengths = all(lengths) and ("len" in name.lower() or all(ends))
        steps = [] if is_mask else axes[:-1] if first.dtype.kind == "f" else axes
        found.append(_Sketch(axes, steps, is_mask, np.array(lengths) if is_lengths else None))
    return found


def shuffled_together(feed: Feed, groups: Groups) -> dict[str, Sequence[str]]:
    """The inputs that move between patients as one, by a name for them: the user's `groups`, or else each input. A bag
    takes along its mask, its lengths and whatever else has a line for each tile; a mask that fits two joins them."""
    if groups is not None:
        groups = {label: [own] if isinstance(own, str) else own for label, own in groups.items()}
        if unknown := [name for own in groups.values() for name in own if name not in feed.names]:
            raise InputError(f"`groups` names {listing(unknown)}, and the net's inputs are {listing(feed.names)}.")
    if len(feed.names) < 2 or groups == {}:
        return {}
    sketches, names = _sketches(feed), np.array(feed.names)
    is_linked = np.zeros((len(names), len(names)), bool)
    for (at, own), (to, other) in permutations(enumerate(sketches), 2):
        is_linked[at, to] = own.follows(other)
    if groups is not None:
        # A mask that the user has placed stays where they put it.
        is_linked[np.isin(names, [name for own in groups.values() for name in own])] = False
        return {label: [*own, *names[is_linked[:, np.isin(names, own)].any(axis=1)]] for label, own in groups.items()}
    stems = np.array([re.sub(r"\d+$", "*", name) if len(names) > MOST_SHUFFLED else name for name in feed.names])
    number, group = connected_components(is_linked | (stems[:, None] == stems), directed=False)
    found = {" + ".join(dict.fromkeys(stems[group == at])): names[group == at].tolist() for at in range(number)}
    return found if number > 1 else {}
