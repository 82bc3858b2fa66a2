"""Any torch module as a model. The module is left exactly as it was found."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from torch import Tensor, nn

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, listing
from anchormap.models.answers import as_array
from anchormap.models.heads import (
    SAME,
    AdaptedModel,
    Padding,
    Passes,
    Wanted,
    as_arrays,
    pooled_passes,
    ready_model,
    several_heads,
    weights_digest,
)
from anchormap.models.model import ModelAnswers
from anchormap.runtime import within_memory
from anchormap.settings import Source

TRIAL_ROWS = 31
CHANNELS_FIRST = (nn.Conv1d, nn.ConvTranspose1d, nn.BatchNorm1d)
CHANNELS_LAST = (nn.Linear, nn.RNNBase, nn.Embedding, nn.LayerNorm, nn.MultiheadAttention)
CHANNELS_LAST += (nn.TransformerEncoder, nn.TransformerEncoderLayer)  # type: ignore[assignment]
Hook = Callable[[nn.Module, Any, Any], None]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients, and uncompiled, since compiled code and a Transformer's fast path skip hooks.
    Afterwards each submodule has its own mode back."""
    modes = [(each, each.training) for each in module.modules()]
    # Nothing can have been compiled if the compiler, which is slow to import, was never loaded.
    eager: Any = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    is_fast = torch.backends.mha.get_fastpath_enabled()
    try:
        with eager, within_memory(), torch.no_grad():
            module.eval()
            torch.backends.mha.set_fastpath_enabled(False)
            yield
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The net refused `inputs`: {error}") from error
    finally:
        torch.backends.mha.set_fastpath_enabled(is_fast)
        for each, mode in modes:
            each.training = mode


def as_tensors(module: nn.Module, arrays: Sequence[Array]) -> tuple[Tensor, ...]:
    """Floats take the net's own type and device; integers keep theirs. So do masks, but a first input is none."""
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    return tuple(
        torch.tensor(
            np.ascontiguousarray(a),
            dtype=like.dtype if a.dtype.kind in ("f" if at else "fb") else None,
            device=like.device,
        )
        for at, a in enumerate(arrays)
    )


def _named_arrays(value: object, name: str = "") -> dict[str, Array]:
    """The tensors in nested tuples and mappings. Copies, since an in-place ReLU may overwrite one a moment later."""
    if isinstance(value, Tensor):
        return {name or "0": as_array(value).copy()}
    parts = value.items() if isinstance(value, Mapping) else enumerate(value if isinstance(value, list | tuple) else ())
    return {
        path: each for key, part in parts for path, each in _named_arrays(part, f"{name}.{key}".lstrip(".")).items()
    }


def _first_array(value: object) -> Array:
    return next(iter(_named_arrays(value).values()), np.zeros(0))


@dataclass(frozen=True)
class Hooked:
    """A module, and the method of it that predicts."""

    module: nn.Module
    predict: Callable[..., object]

    @property
    def layers(self) -> dict[str, nn.Module]:
        """By the names that they had before any `torch.compile`."""
        named = self.module.named_modules(remove_duplicate=False)
        return {name.replace("_orig_mod", "").replace("..", ".").strip("."): each for name, each in named}

    def run(self, arrays: Sequence[Array], layers: Sequence[nn.Module], hook: Hook) -> dict[str, Array]:
        with evaluating(self.module), ExitStack() as hooks:
            for layer in dict.fromkeys(layers):
                hooks.enter_context(layer.register_forward_hook(hook))
            return _named_arrays(self.predict(*as_tensors(self.module, arrays)))


def _gives(values: Array, prediction: Array) -> bool:
    """Whether each column of the prediction only rises, or only falls, with a layer's own: as it is, after a softmax,
    or as a product of hazards."""
    if values.size != prediction.size:
        return False
    values, prediction = (each.reshape(len(prediction), -1).astype(float) for each in (values, prediction))
    slack = 1e-5 * np.abs(prediction).max()
    for linked in (values, softmax(values, axis=1), expit(values).cumprod(axis=1), expit(-values).cumprod(axis=1)):
        steps = np.diff(np.take_along_axis(prediction, linked.argsort(axis=0), axis=0), axis=0)
        is_told = np.ptp(linked, axis=0).all() or not np.ptp(prediction, axis=0).any()
        if is_told and ((steps >= -slack).all(axis=0) | (steps <= slack).all(axis=0)).all():
            return True
    return False


def _head(net: Hooked, trial: Sequence[Array], outputs: Sequence[str]) -> nn.Module:
    """The linear layer whose output gives the prediction. The order in which layers run doesn't tell, since a decoder
    or a second task may run last."""
    calls: list[tuple[nn.Module, Array, Array]] = []
    linear = [each for each in net.module.modules() if isinstance(each, nn.Linear)]
    found = net.run(trial, linear, lambda layer, x, y: calls.append((layer, _first_array(x), _first_array(y))))
    # A net may put out its embedding beside the prediction, and that is no second head.
    predictions = [found[name] for name in outputs if not any(np.array_equal(found[name], x) for _, x, _ in calls)]
    heads = {layer: x for layer, x, y in calls if any(_gives(y, each) for each in predictions)}
    names = list(filter(None, net.layers))
    if not heads:
        raise InputError(
            "The net's prediction is no linear layer's output. Say which is the embedding with `layer`: "
            f"{listing(names, most=60)}."
        )
    head, read = list(heads.items())[-1]
    if not all(np.array_equal(each, read) for each in heads.values()):
        raise several_heads([name for name, layer in net.layers.items() if layer in heads], names)
    return head


@dataclass(frozen=True)
class LayerReader:
    """Reads the output of the layer with this `name` or, without a name, the input of the head."""

    net: Hooked
    layer: nn.Module
    name: str | None
    output: str
    call: int | None

    def _chosen(self, calls: list[Array], rows: int) -> Array:
        name = "The last linear layer" if self.name is None else f"The layer '{self.name}'"
        if len(calls) != 1 and not (self.call is not None and -len(calls) <= self.call < len(calls)):
            way_out = "Say which is meant with `call`, counted from 0." if calls else "Choose another `layer`."
            raise InputError(f"{name} runs {len(calls)} times in one pass. {way_out}")
        values = calls[0 if len(calls) == 1 else self.call or 0]
        # A recurrent layer's last state has an axis of layers before its rows.
        values = values[0] if values.shape[:2] == (1, rows) else values
        if values.shape[:1] != (rows,):
            raise InputError(f"{name} has shape {values.shape} for {rows} rows. Choose a `layer` with the rows first.")
        return values

    def batch(self, arrays: Sequence[Array]) -> tuple[Array, Array]:
        """The layer's values and the net's prediction."""
        calls: list[Array] = []

        def keep(_: nn.Module, given: object, result: object) -> None:
            calls.append(_first_array(given if self.name is None else result))

        outputs = self.net.run(arrays, [self.layer], keep)
        return self._chosen(calls, len(arrays[0])), outputs[self.output]

    def passes(self, inputs: object, pool: str, padding: Padding) -> Passes:
        """The layer's own kind says where it keeps a sequence's channels."""
        channels = (
            1 if isinstance(self.layer, CHANNELS_FIRST) else -1 if isinstance(self.layer, CHANNELS_LAST) else None
        )
        return pooled_passes(self.batch, inputs, pool, channels, padding)

    @property
    def same(self) -> float:
        """How closely the net can repeat itself. Half precision has only two or three digits."""
        is_short = any(each.is_floating_point() and each.element_size() < 4 for each in self.net.module.parameters())
        return 50 * SAME if is_short else SAME


def layer_reader(net: Hooked, inputs: object, wanted: Wanted, name: str | None, call: int | None = None) -> LayerReader:
    layer = None if name is None else (dict(net.module.named_modules()) | net.layers).get(name)
    if isinstance(net.module, torch.jit.ScriptModule) or isinstance(layer, torch.jit.ScriptModule):
        raise InputError(
            "The net is TorchScript, whose layers can't be read. Give the nn.Module that it was made from, or "
            "compute the embedding yourself and give it to from_arrays."
        )
    if name is not None and layer is None:
        names = listing(filter(None, net.layers), most=60)
        raise InputError(f"The net has no layer '{name}'. Choose `layer` from {names}.")
    trial = [each[:TRIAL_ROWS] for each in as_arrays(inputs)]
    outputs = wanted.among(net.run(trial, [], lambda *_: None), len(trial[0]))
    return LayerReader(net, _head(net, trial, outputs) if layer is None else layer, name, outputs[0], call)


def filter_reader(reader: LayerReader, inputs: object) -> Callable[[Indices], Array] | None:
    """From row numbers to the first convolution's outputs, if the net has one."""
    convolutions = [(name, each) for name, each in reader.net.layers.items() if isinstance(each, nn.Conv2d)]

    def read(rows: Indices) -> Array:
        name, layer = convolutions[0]
        passes = Passes(replace(reader, layer=layer, name=name, call=0).batch)
        batches = passes.batches([each[rows] for each in as_arrays(inputs)])
        return np.concatenate([np.maximum(hidden, 0) for _, hidden, _ in batches])

    return read if convolutions else None


def net_digest(module: nn.Module) -> str:
    tensors = (each for each in module.state_dict().values() if isinstance(each, Tensor) and each.is_floating_point())
    return weights_digest(each.detach().to_dense().cpu().float().numpy() for each in tensors)


def from_torch(
    module: nn.Module,
    inputs: object,
    *,
    head: str | None = None,
    output: int | str | None = None,
    layer: str | None = None,
    call: int | None = None,
    pool: str = "mean",
    padding: Padding = None,
    baseline: Source = None,
    times: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
) -> ModelAnswers:
    """A torch module as a model for `explain`. It runs in eval mode, and is left unchanged.

    Args:
        module: The trained net.
        inputs: An array or tensor with the table's rows in order, a frame with their ids or index, or a tuple of them.
        head: What the net puts out: "log_hazard", "log_time", "weibull" (log scale and log shape),
            "survival" (probabilities at `times`), "logits" or "probabilities" (of `classes`), or "none".
        output: For a net with several outputs: the place or key of the prediction. By default, the only one
            whose shape fits `head`.
        layer: The name of the submodule whose output is the embedding. By default, the input of the linear
            layer that the prediction comes from.
        call: For a layer that runs several times in a pass: which time, counted from 0.
        pool: For a layer with more than two axes: "mean" over its steps or places, or "flatten".
            "channels_first" and "channels_last" are means that say which axis to keep.
        padding: What marks the steps that such a mean leaves out: the value in a mask or in the tokens, "lengths"
            if an input has each row's, or "none". By default, a mask's value that fills no whole row.
        baseline: For "log_hazard": `time` with `cumulative_hazard` or `baseline_survival`, as a table, a
            file or a mapping. Without it there are no predicted curves.
        times: The times of the curves, for "survival" and "weibull".
        classes: The classes' names, in the order of the outputs.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    reader = layer_reader(Hooked(module, module), inputs, Wanted(head, output, times, classes), layer, call)
    passes = reader.passes(inputs, pool, padding)
    answers = ready_model(
        *passes.checked_run(inputs, reader.same), head, baseline=baseline, times=times, classes=classes
    )
    return AdaptedModel(answers, inputs, passes.embed, filter_reader(reader, inputs), digest=net_digest(module))
