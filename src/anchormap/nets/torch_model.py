"""Any torch module as a model. The module is left exactly as it was found."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError
from anchormap.models.heads import AdaptedModel, Wanted, as_arrays, ready_model, weights_digest
from anchormap.models.outputs import ModelAnswers
from anchormap.models.passes import Padding, Passes
from anchormap.nets.layer_reader import Hooked, LayerReader, layer_reader
from anchormap.settings import Source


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
