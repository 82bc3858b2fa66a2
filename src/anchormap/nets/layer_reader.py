"""A torch module's embedding and prediction. Trial passes over a few rows show where they are."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from anchormap.arrays import Array, Matrix
from anchormap.messages import InputError, listing
from anchormap.models.heads import Wanted, as_arrays, as_rows, several_heads
from anchormap.models.ready import as_array
from anchormap.runtime import within_memory

BATCH = 256
TRIAL_ROWS = 5
CHANNELS_FIRST = (
    nn.Conv1d,
    nn.ConvTranspose1d,
    nn.BatchNorm1d,
    nn.InstanceNorm1d,
    nn.GroupNorm,
    nn.MaxPool1d,
    nn.AvgPool1d,
    nn.AdaptiveMaxPool1d,
    nn.AdaptiveAvgPool1d,
)
CHANNELS_LAST = (nn.Linear, nn.RNNBase, nn.Embedding, nn.LayerNorm, nn.MultiheadAttention)
Hook = Callable[[nn.Module, Any, Any], Tensor | None]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients, and uncompiled, since compiled code skips hooks. Afterwards each submodule
    has its own mode back."""
    modes = [(each, each.training) for each in module.modules()]
    # Nothing can have been compiled if the compiler, which is slow to import, was never loaded.
    eager: Any = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    try:
        with eager, within_memory(), torch.no_grad():
            module.eval()
            yield
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The net refused `inputs`: {error}") from error
    finally:
        for each, mode in modes:
            each.training = mode


def as_tensors(module: nn.Module, arrays: Sequence[Array]) -> tuple[Tensor, ...]:
    """Floats take the net's own type and device; integers keep theirs."""
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    return tuple(
        torch.tensor(np.ascontiguousarray(a), dtype=like.dtype if a.dtype.kind == "f" else None, device=like.device)
        for a in arrays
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


def _head(net: Hooked, trial: Sequence[Array], outputs: Sequence[str]) -> nn.Module:
    """The linear layer that the outputs come from: moving it moves them, while every other one is held still.

    The order in which layers run doesn't tell, since a decoder or a second task may run last.
    """
    linear = [each for each in net.module.modules() if isinstance(each, nn.Linear)]
    given: dict[nn.Module, Array] = {}
    results: dict[nn.Module, list[Tensor]] = {}

    def record(layer: nn.Module, inputs: object, result: Tensor) -> None:
        given[layer] = _first_array(inputs)
        results.setdefault(layer, []).append(result.clone())

    def moved_by(moving: nn.Module) -> list[str]:
        held = {layer: iter(each) for layer, each in results.items()}

        def hold(layer: nn.Module, _: object, result: Tensor) -> Tensor:
            if layer is moving:
                return result + torch.linspace(9, -7, result.numel()).reshape(result.shape).to(result)
            return next(held[layer], result).clone()

        with torch.random.fork_rng(devices=[]):
            moved = net.run(trial, list(results), hold)
        return [name for name in outputs if not np.array_equal(moved[name], still[name], equal_nan=True)]

    with torch.random.fork_rng(devices=[]):
        still = net.run(trial, linear, record)
    moves = {layer: moved for layer in results if (moved := moved_by(layer))}
    # A net may put out its embedding beside the prediction, and that is no second head.
    embeddings = {name for name in outputs for layer in moves if np.array_equal(still[name], given[layer])}
    heads = [layer for layer, moved in moves.items() if set(moved) - embeddings]
    names = list(filter(None, net.layers))
    if not heads:
        raise InputError(f"The net has no linear layer to look before. Choose `layer` from {listing(names, most=60)}.")
    if not all(np.array_equal(given[layer], given[heads[-1]]) for layer in heads):
        raise several_heads([name for name, layer in net.layers.items() if layer in heads], names)
    return heads[-1]


def _channel_axis(net: Hooked, trial: Sequence[Array], watched: nn.Module) -> int:
    """Where a sequence has its channels: as the last layer that tells left them, unless it was turned since."""
    telling = [each for each in net.module.modules() if isinstance(each, CHANNELS_FIRST + CHANNELS_LAST)]
    calls: list[tuple[nn.Module, tuple[int, ...]]] = []
    net.run(trial, [*telling, watched], lambda layer, _, result: calls.append((layer, _first_array(result).shape)))
    end = next((at for at, (layer, _) in enumerate(calls) if layer is watched), None)
    told = [call for call in calls[: 0 if end is None else end + 1] if call[0] in telling and len(call[1]) == 3]
    if end is None or not told or len(shape := calls[end][1]) != 3:
        return -1
    axis = 1 if isinstance(told[-1][0], CHANNELS_FIRST) else -1
    return -axis if shape[axis] != told[-1][1][axis] == shape[-axis] else axis


@dataclass(frozen=True)
class LayerReader:
    """Reads the output of the layer with this `name` or, without a name, the input of the head."""

    net: Hooked
    layer: nn.Module
    name: str | None
    output: str
    call: int | None
    pool: str
    channels: int

    def _chosen(self, calls: list[Array], rows: int) -> Array:
        name = "The last linear layer" if self.name is None else f"The layer '{self.name}'"
        if len(calls) != 1 and not (self.call is not None and -len(calls) <= self.call < len(calls)):
            way_out = "Say which is meant with `call`, counted from 0." if calls else "Choose another `layer`."
            raise InputError(f"{name} runs {len(calls)} times in one pass. {way_out}")
        values = calls[0 if len(calls) == 1 else self.call or 0]
        if values.shape[:1] != (rows,):
            raise InputError(f"{name} has shape {values.shape} for {rows} rows. Choose a `layer` with the rows first.")
        return values

    def _batch(self, arrays: Sequence[Array]) -> tuple[Array, Array]:
        calls: list[Array] = []

        def keep(_: nn.Module, given: object, result: object) -> None:
            calls.append(_first_array(given if self.name is None else result))

        outputs = self.net.run(arrays, [self.layer], keep)
        return self._chosen(calls, len(arrays[0])), outputs[self.output]

    def batches(self, arrays: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        """The layer's values and the net's prediction, a batch at a time."""
        for start in range(0, len(arrays[0]), BATCH):
            yield self._batch([each[start : start + BATCH] for each in arrays])

    def run(self, inputs: object) -> tuple[Matrix, Matrix]:
        parts = [
            (as_rows(hidden, self.pool, self.channels), outputs.reshape(len(hidden), -1))
            for hidden, outputs in self.batches(as_arrays(inputs))
        ]
        embedding, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return embedding, outputs.astype(float)

    def embed(self, inputs: object) -> Matrix:
        return self.run(inputs)[0]


def layer_reader(
    net: Hooked, inputs: object, wanted: Wanted, name: str | None, call: int | None = None, pool: str = "mean"
) -> LayerReader:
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
    if layer is None:
        return LayerReader(net, _head(net, trial, outputs), None, outputs[0], call, pool, -1)
    return LayerReader(net, layer, name, outputs[0], call, pool, _channel_axis(net, trial, layer))
