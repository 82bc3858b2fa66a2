"""A user's net in batches: what it puts out as predictions, and one vector a row of a layer's values."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from anchormap.arrays import Array, Indices, Mask, Matrix, thinned
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing, require_choice
from anchormap.models.answers import as_array, as_numbers, rows_of
from anchormap.models.model import Answer, NetInputs, Outputs, Score
from anchormap.models.ready import ReadyModel
from anchormap.settings import Source

HEADS = ("log_hazard", "log_time", "weibull", "survival", "logits", "probabilities", "none")


def as_arrays(inputs: object) -> tuple[Array, ...]:
    """A net's inputs as arrays with equally many rows. Integers stay integers, for embedding layers."""
    parts = inputs if isinstance(inputs, tuple) else (inputs,)
    arrays = tuple(as_array(part) for part in parts)
    arrays = tuple(as_numbers(part, "`inputs`") if part.dtype.kind not in "biuf" else part for part in arrays)
    if len({len(part) if part.ndim else 0 for part in arrays}) != 1 or not arrays[0].size:
        raise InputError(
            f"`inputs` has shapes {listing((a.shape for a in arrays), quote=False)}. Each needs the same rows."
        )
    return arrays


@dataclass(frozen=True)
class Wanted:
    """What the user has said of the prediction, by which it is found among several outputs."""

    head: str | None = None
    output: int | str | None = None
    times: ArrayLike | None = None
    classes: Sequence[object] | None = None

    def _fits(self, values: Array) -> bool:
        width = values[0].size
        if self.head in ("logits", "probabilities"):
            return self.classes is None or max(width, 2) == len(self.classes)
        if self.head == "survival":
            return self.times is None or width == as_array(self.times).size
        return width <= (2 if self.head == "weibull" else 1)

    def among(self, outputs: Mapping[str, Array], rows: int) -> list[str]:
        """The name of the prediction or, where none is wanted, of every output that could be one."""
        names = list(outputs)
        if self.output is not None:
            places = {str(at): name for at, name in enumerate(names)} | {name: name for name in names}
            if str(self.output) not in places:
                raise InputError(f"The net has no output '{self.output}'. Choose `output` from {listing(names)}.")
            names = [places[str(self.output)]]
        names = [name for name in names if outputs[name].shape[:1] == (rows,)]
        scores = [name for name in names if outputs[name].dtype.kind == "f"]
        if self.head not in HEADS[:-1] and names:
            return scores or names
        fitting = scores if len(scores) == 1 else [name for name in scores if self._fits(outputs[name])]
        if len(fitting) == 1:
            return fitting
        found = listing((f"'{name}' ({each.dtype}, {each.shape})" for name, each in outputs.items()), quote=False)
        way_out = "Say which is the prediction with `output`." if fitting else f"None fits head='{self.head}'."
        raise InputError(f"For {rows} rows, the net puts out {found or 'no tensor'}. {way_out}")


def several_heads(heads: Sequence[str], layers: Sequence[str]) -> InputError:
    return InputError(
        f"The net ends in several linear layers, {listing(heads)}, which read different values. Say which is "
        f"the embedding with `layer`: {listing(layers, most=60)}."
    )


def _one_output(outputs: Matrix, head: str) -> Array:
    if outputs.shape[1] != 1:
        raise InputError(f"head is '{head}', but the net has {outputs.shape[1]} outputs for each row, not one.")
    return outputs[:, 0]


def _class_predictions(outputs: Matrix, head: str, classes: Sequence[object] | None) -> dict[str, Array]:
    if head == "logits" and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-4):
        raise InputError("head is 'logits', but each row's outputs add up to 1. Use head='probabilities'.")
    if outputs.shape[1] == 1:
        outputs = np.column_stack([0 * outputs if head == "logits" else 1 - outputs, outputs])
    if classes is None or len(classes) != outputs.shape[1]:
        raise InputError(f"The net predicts {outputs.shape[1]} classes. Name them, in order, with `classes`.")
    return dict(zip(map(str, classes), (softmax(outputs, axis=1) if head == "logits" else outputs).T, strict=True))


def ready_model(
    embedding: Matrix,
    outputs: Matrix,
    head: str | None,
    *,
    baseline: Source,
    times: ArrayLike | None,
    classes: Sequence[object] | None,
) -> ReadyModel:
    """The net's outputs under the meaning that the user gave them."""
    if head is None:
        raise InputError(
            f"Say what the net's output is with `head`: {listing(HEADS, most=7)}. A single number may be a log "
            "hazard or a log time, and their signs are opposite."
        )
    require_choice("head", head, HEADS)
    if baseline is not None and head != "log_hazard":
        raise InputError("`baseline` goes with head='log_hazard' only.")
    if head in ("weibull", "survival") and times is None:
        raise InputError(f"head is '{head}', so give the `times` of the curves.")
    if head == "log_hazard":
        return ReadyModel(embedding, _one_output(outputs, head), baseline)
    if head == "log_time":
        return ReadyModel(embedding, -_one_output(outputs, head), score=Score.ORDER)
    if head == "weibull":
        shape = np.exp(outputs[:, 1:2]) if outputs.shape[1] > 1 else 1
        outputs = np.exp(-((as_numbers(times, "`times`") / np.exp(outputs[:, :1])) ** shape))
    if head in ("weibull", "survival"):
        return ReadyModel(embedding, curves=outputs, times=times)
    return ReadyModel(embedding, probabilities=None if head == "none" else _class_predictions(outputs, head, classes))


def weights_digest(weights: Iterable[Array]) -> str:
    """By which a net is known again, in single or double precision. Neither a weight nor a patient follows from it."""
    digest = hashlib.sha256()
    for each in weights:
        digest.update(each.astype("<f4").tobytes())
    return digest.hexdigest()


@dataclass(frozen=True, repr=False)
class AdaptedModel:
    """A net's answers for its `inputs`, and the way to embed others."""

    answers: ReadyModel
    inputs: object
    embed: Callable[[object], Matrix]
    filters: Callable[[Indices], Array] | None = None
    notices: tuple[Notice, ...] = ()
    digest: str = ""

    @property
    def score(self) -> Score:
        """The `head` has said what the net puts out, so its values are not asked."""
        return Score.ORDER if self.answers.score is Score.ORDER else Score.LOG_HAZARD

    @property
    def is_frozen(self) -> bool:
        return self.answers.is_frozen

    def columns(self, table: Table) -> dict[str, Answer]:
        return {}

    def _net_inputs(self, rows: Indices) -> NetInputs | None:
        """Inputs can be exchanged one by one only if they are a single matrix."""
        (inputs, *more) = as_arrays(self.inputs)
        if more or inputs.ndim != 2:
            return None
        names = getattr(self.inputs, "columns", [f"input {at + 1}" for at in range(inputs.shape[1])])
        return NetInputs(inputs[rows], {str(name): slice(at, at + 1) for at, name in enumerate(names)}, self.embed)

    def outputs(self, table: Table) -> Outputs:
        """The net saw its inputs side by side, so the index of any of them says whose they all are."""
        parts = self.inputs if isinstance(self.inputs, tuple) else (self.inputs,)
        indexed = [part for part in parts if isinstance(part, pd.DataFrame | pd.Series)] or [self.answers.embedding]
        rows, *others = (rows_of(part, table, "`inputs`") for part in indexed)
        if not all(np.array_equal(rows, each) for each in others):
            raise InputError("The frames of `inputs` have their rows in different orders. Sort them alike.")
        found = self.answers.outputs(replace(table, source=(rows, len(self.answers.embedding))))
        filters = (read := self.filters) and (lambda chosen: read(rows[chosen]))
        found = replace(found, digest=self.digest)
        return replace(
            found, embed=self.embed, net_inputs=self._net_inputs(rows), filters=filters, notices=self.notices
        )


POOLS = ("mean", "channels_first", "channels_last", "flatten")
BATCH, CHECKED_ROWS = 256, 4
# As a share of the largest value. Single precision answers this much otherwise in a batch of another size.
SAME = 1e-3
Padding = bool | int | str | None


def _may_mark_padding(values: Array, steps: int) -> bool:
    """Whether an input may be a mask or the rows' lengths, or has rows that start or end in zeros."""
    if values.ndim == 1:
        return bool(values.dtype.kind in "iu" and 1 <= values.min() < values.max() <= steps)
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

    def batches(self, arrays: Sequence[Array]) -> Iterator[tuple[list[Array], Array, Array]]:
        """A single row goes in twice, since a net that squeezes its output would lose the axis of rows."""
        for start in range(0, len(arrays[0]), BATCH):
            own = [each[start : start + BATCH] for each in arrays]
            hidden, outputs = self.one(own if (size := len(own[0])) > 1 else [each[[0, 0]] for each in own])
            yield own, hidden[:size], outputs[:size]

    def _pooled(self, hidden: Array, arrays: Sequence[Array]) -> Matrix:
        if self.pool == "flatten" or hidden.ndim <= 2:
            return hidden.reshape(len(hidden), -1)
        hidden = np.moveaxis(hidden, self.channels, 1)
        if self.padding is None:
            return hidden.mean(axis=tuple(range(2, hidden.ndim)))
        is_real = _real_steps(arrays[self.padding[0]], self.padding[1], hidden.shape[2])[:, None]
        return np.where(is_real, hidden, 0).sum(axis=2) / np.maximum(is_real.sum(axis=2), 1)

    def run(self, inputs: object) -> tuple[Matrix, Matrix]:
        """Each row's embedding and prediction."""
        parts = [
            (self._pooled(hidden, own), outputs.reshape(len(hidden), -1))
            for own, hidden, outputs in self.batches(as_arrays(inputs))
        ]
        embedding, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return embedding, outputs.astype(float) if outputs.dtype.kind == "f" else outputs

    def embed(self, inputs: object) -> Matrix:
        return self.run(inputs)[0]

    def checked_run(self, inputs: object, same: float = SAME) -> tuple[Matrix, Matrix]:
        """`run`, refused unless some rows get the same again, together and alone."""
        found, arrays = self.run(inputs), as_arrays(inputs)
        alone = thinned(np.arange(len(arrays[0])), CHECKED_ROWS)[:, None]
        for rows in (np.arange(min(BATCH, len(arrays[0]))), *alone):
            for first, again in zip(found, self.run(tuple(each[rows] for each in arrays)), strict=True):
                if first.dtype.kind == "f" and not np.allclose(
                    first[rows], again, 0, same * np.abs(first[:BATCH]).max(), True
                ):
                    cause = "alone than in a batch" if len(rows) == 1 else "each time"
                    raise InputError(
                        f"The net gives the same row other answers {cause}. In eval mode it must use no chance, as "
                        "F.dropout does without `training=self.training`, and no other row, as batch statistics do."
                    )
        return found


def pooled_passes(
    one: Callable[[Sequence[Array]], tuple[Array, Array]],
    inputs: object,
    pool: str,
    channels: int | None,
    padding: Padding,
) -> Passes:
    """`channels` is the axis on which the layer is known to keep a sequence's, or else it is the one that no mask
    matches. An image has them first."""
    require_choice("pool", pool, POOLS)
    arrays = as_arrays(inputs)
    hidden = next(Passes(one).batches([each[: CHECKED_ROWS + 1] for each in arrays]))[1]
    masks = {each.shape[1] for each in arrays[1:] if each.ndim == 2}
    if channels is None and len(others := [at for at in (1, -1) if hidden.shape[at] not in masks]) == 1:
        channels = others[0]
    axis = {"channels_first": 1, "channels_last": -1}.get(pool, channels if hidden.ndim == 3 else 1)
    if pool == "flatten" or hidden.ndim != 3:
        return Passes(one, pool, axis or 1)
    if axis is None:
        raise InputError(
            f"The layer gives each row {hidden.shape[1]} by {hidden.shape[2]} values. Say which are its channels, and "
            "not its steps, with pool='channels_first' or 'channels_last'."
        )
    return Passes(one, pool, axis, find_padding(arrays, hidden.shape[2 if axis == 1 else 1], padding))
