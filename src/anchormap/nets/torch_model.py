"""Any torch module as a model. The module is left exactly as it was found."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from anchormap.arrays import Array, Indices, Matrix
from anchormap.messages import InputError, listing
from anchormap.models.heads import AdaptedModel, as_arrays, as_rows, ready_model
from anchormap.models.model import Model
from anchormap.settings import Source

BATCH = 256


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients. Afterwards each submodule has its own mode back."""
    modes = [(each, each.training) for each in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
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


def _first_tensor(value: Any) -> Tensor:
    while not isinstance(value, Tensor):
        value = next(iter(value.values() if hasattr(value, "values") else value))
    return value


def _as_array(value: object) -> Array:
    """A copy, since an in-place ReLU may overwrite the tensor a moment later."""
    tensor = _first_tensor(value).detach().cpu()
    return (tensor if tensor.dtype == torch.float64 else tensor.float()).numpy().copy()


@dataclass(frozen=True)
class LayerReader:
    """Reads a named layer's output or, without a name, the input of the last linear layer to run."""

    module: nn.Module
    layer: str | None
    call: int | None = None
    pool: str = "mean"

    def _watched(self) -> list[nn.Module]:
        layers = dict(self.module.named_modules(remove_duplicate=False))
        linear = [each for each in self.module.modules() if isinstance(each, nn.Linear)]
        if self.layer is None and linear:
            return list(linear)
        if self.layer not in layers:
            fact = "has no linear layer to look before" if self.layer is None else f"has no layer '{self.layer}'"
            raise InputError(f"The net {fact}. Choose `layer` from {listing(filter(None, layers), most=60)}.")
        return [layers[self.layer]]

    def _chosen(self, seen: list[tuple[nn.Module, Array]]) -> Array:
        calls = [values for layer, values in seen if layer is seen[-1][0]]
        if len(calls) == 1 or (self.call is not None and -len(calls) <= self.call < len(calls)):
            return calls[0 if len(calls) == 1 else self.call or 0]
        name = "The last linear layer" if self.layer is None else f"The layer '{self.layer}'"
        way_out = "Say which is meant with `call`, counted from 0." if calls else "Choose another `layer`."
        raise InputError(f"{name} runs {len(calls)} times in one pass. {way_out}")

    def batches(self, arrays: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        """The layer's values and the net's outputs, a batch at a time."""
        for start in range(0, len(arrays[0]), BATCH):
            seen: list[tuple[nn.Module, Array]] = []

            def keep(
                layer: nn.Module, given: object, result: object, seen: list[tuple[nn.Module, Array]] = seen
            ) -> None:
                seen.append((layer, _as_array(given if self.layer is None else result)))

            hooks = [layer.register_forward_hook(keep) for layer in self._watched()]
            try:
                with evaluating(self.module):
                    outputs = self.module(*as_tensors(self.module, [each[start : start + BATCH] for each in arrays]))
            except (RuntimeError, TypeError) as error:
                raise InputError(f"The net refused `inputs`: {error}") from error
            finally:
                for hook in hooks:
                    hook.remove()
            yield self._chosen(seen), _as_array(outputs)

    def run(self, inputs: object) -> tuple[Matrix, Matrix]:
        parts = [
            (as_rows(hidden, self.pool), as_rows(outputs, "flatten"))
            for hidden, outputs in self.batches(as_arrays(inputs))
        ]
        embedding, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return embedding, outputs.astype(float)

    def embed(self, inputs: object) -> Matrix:
        return self.run(inputs)[0]


def filter_reader(module: nn.Module, inputs: object) -> Callable[[Indices], Array] | None:
    """From row numbers to the first convolution's outputs, if the net has one."""
    name = next((name for name, each in module.named_modules() if isinstance(each, nn.Conv2d)), None)

    def read(rows: Indices) -> Array:
        batches = LayerReader(module, name, call=0).batches([each[rows] for each in as_arrays(inputs)])
        return np.concatenate([np.maximum(hidden, 0) for hidden, _ in batches])

    return None if name is None else read


def from_torch(
    module: nn.Module,
    inputs: object,
    *,
    head: str | None = None,
    layer: str | None = None,
    call: int | None = None,
    pool: str = "mean",
    baseline: Source = None,
    times: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
) -> Model:
    """A torch module as a model for `explain`. It runs in eval mode, and is left unchanged.

    Args:
        module: The trained net.
        inputs: An array, frame or tensor with the table's rows in order, or a tuple of them.
        head: What the net puts out: "log_hazard", "log_time", "weibull" (log scale and log shape),
            "survival" (probabilities at `times`), "logits" or "probabilities" (of `classes`), or "none".
        layer: The name of the submodule whose output is the embedding. By default, the input of the last
            linear layer.
        call: For a layer that runs several times in a pass: which time, counted from 0.
        pool: For a layer with more than two axes: "mean" over its steps or places, or "flatten".
        baseline: For "log_hazard": `time` with `cumulative_hazard` or `baseline_survival`, as a table, a
            file or a mapping. Without it there are no predicted curves.
        times: The times of the curves, for "survival" and "weibull".
        classes: The classes' names, in the order of the outputs.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    reader = LayerReader(module, layer, call, pool)
    answers = ready_model(*reader.run(inputs), head, baseline=baseline, times=times, classes=classes)
    return AdaptedModel(answers, inputs, reader.embed, filter_reader(module, inputs))
