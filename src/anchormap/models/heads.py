"""What a user's net puts out, as predictions. Shared by the adapters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from anchormap.arrays import Array, Indices, Matrix
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing, require_choice
from anchormap.models.model import Answer, NetInputs, Outputs
from anchormap.models.ready import ReadyModel, as_numbers
from anchormap.settings import Source

HEADS = ("log_hazard", "log_time", "weibull", "survival", "logits", "probabilities", "none")


def as_arrays(inputs: object) -> tuple[Array, ...]:
    """A net's inputs as arrays with equally many rows. Integers stay integers, for embedding layers."""
    parts = inputs if isinstance(inputs, tuple) else (inputs,)
    arrays = tuple(np.asarray(part.detach().cpu() if hasattr(part, "detach") else part) for part in parts)
    arrays = tuple(as_numbers(part, "`inputs`") if part.dtype.kind not in "biuf" else part for part in arrays)
    if len({len(part) if part.ndim else 0 for part in arrays}) != 1 or not arrays[0].size:
        raise InputError(
            f"`inputs` has shapes {listing((a.shape for a in arrays), quote=False)}. Each needs the same rows."
        )
    return arrays


def as_rows(activations: Array, pool: str) -> Matrix:
    """A vector for each row. "mean" averages a sequence over its steps, and an image over its places."""
    require_choice("pool", pool, ("mean", "flatten"))
    if pool == "mean" and activations.ndim > 2:
        return activations.mean(axis=1 if activations.ndim == 3 else tuple(range(2, activations.ndim)))
    return activations.reshape(len(activations), -1)


def _one_output(outputs: Matrix, head: str) -> Array:
    if outputs.shape[1] != 1:
        raise InputError(f"head is '{head}', but the net has {outputs.shape[1]} outputs for each row, not one.")
    return outputs[:, 0]


def _class_predictions(outputs: Matrix, head: str, classes: Sequence[object] | None) -> dict[str, Array]:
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
    if head in ("log_hazard", "log_time"):
        return ReadyModel(embedding, _one_output(outputs, head) * (1 if head == "log_hazard" else -1), baseline)
    if head == "weibull":
        shape = np.exp(outputs[:, 1:2]) if outputs.shape[1] > 1 else 1
        outputs = np.exp(-((as_numbers(times, "`times`") / np.exp(outputs[:, :1])) ** shape))
    if head in ("weibull", "survival"):
        return ReadyModel(embedding, curves=outputs, times=times)
    return ReadyModel(embedding, probabilities=None if head == "none" else _class_predictions(outputs, head, classes))


@dataclass(frozen=True, repr=False)
class AdaptedModel:
    """A net's answers for its `inputs`, and the way to embed others."""

    answers: ReadyModel
    inputs: object
    embed: Callable[[object], Matrix]
    filters: Callable[[Indices], Array] | None = None
    notices: tuple[Notice, ...] = ()

    def columns(self, table: Table) -> dict[str, Answer]:
        return {}

    def _net_inputs(self) -> NetInputs | None:
        """Inputs can be exchanged one by one only if they are a single matrix."""
        (inputs, *more) = as_arrays(self.inputs)
        if more or inputs.ndim != 2:
            return None
        names = getattr(self.inputs, "columns", [f"input {at + 1}" for at in range(inputs.shape[1])])
        return NetInputs(inputs, {str(name): slice(at, at + 1) for at, name in enumerate(names)}, self.embed)

    def outputs(self, table: Table) -> Outputs:
        if (rows := len(self.answers.embedding)) != len(table):
            raise InputError(
                f"The model's inputs have {rows:,} rows and {table.name} has {len(table):,}. They must match."
            )
        return replace(
            self.answers.outputs(table),
            embed=self.embed,
            net_inputs=self._net_inputs(),
            filters=self.filters,
            notices=self.notices,
        )
