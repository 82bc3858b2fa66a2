"""What a user's net puts out, as predictions. Shared by the adapters."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from anchormap.arrays import Array, Indices, Matrix
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing, require_choice
from anchormap.models.alignment import rows_of
from anchormap.models.answers import as_array, as_numbers
from anchormap.models.outputs import Answer, NetInputs, Outputs, Score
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
        return ReadyModel(embedding, _one_output(outputs, head), baseline, score=Score.LOG_HAZARD)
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
