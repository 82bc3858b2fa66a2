"""Any torch module as a model. The module is left exactly as it was found."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from numpy.typing import ArrayLike
from torch import nn

from anchormap.arrays import Matrix, Vector
from anchormap.messages import InputError, require_choice
from anchormap.models.feeding import Feed, Groups, shuffled_together
from anchormap.models.heads import TIMED, AdaptedModel, Wanted
from anchormap.models.model import ModelAnswers
from anchormap.models.passes import Padding, Passes
from anchormap.nets.hooks import Hooked, LayerReader, laid_out, layer_reader, net_digest
from anchormap.nets.loaders import Takes, own_collate, torch_feed
from anchormap.nets.trainer import require_device
from anchormap.settings import Source


def _copied(module: nn.Module, way_out: str) -> nn.Module:
    try:
        return copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The net can't be copied: {error}. {way_out}") from error


def _risks(reader: LayerReader, wanted: Wanted) -> Callable[[Feed, str], Vector]:
    """By a copy, since the user may load the next fold's weights into their own. It moves to a GPU if one is asked
    for, and never off one."""
    module = _copied(reader.net.module, "Give groups={}, and no input is shuffled.")

    def risks(feed: Feed, device: str) -> Vector:
        if device == "cuda" and not any(each.is_cuda for each in module.parameters()):
            require_device(device)
            module.to(device)
        net = replace(reader.net, module=module, predict=module)
        return wanted.risk(Passes(lambda arrays: (own := net.run(arrays)[reader.output], own)).run(feed)[1])

    return risks


def _parameters(module: nn.Module) -> list[inspect.Parameter]:
    """Those of its `forward`, under any compiling or spreading over GPUs."""
    module = getattr(module, "_orig_mod", module)
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _parameters(module.module)
    return (
        [] if isinstance(module, torch.jit.ScriptModule) else [*inspect.signature(module.forward).parameters.values()]
    )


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
    takes: Takes = None,
    batch_axis: bool | Sequence[str] | None = None,
    groups: Groups = None,
    device: str | None = None,
) -> ModelAnswers:
    """A torch module as a model for `explain`. It runs in eval mode, and is left unchanged.

    Args:
        module: The trained net.
        inputs: An array or tensor with the table's rows in order, a frame with their ids or index, or a list with a bag
            for each row; a tuple of those, or a mapping by keyword; or a `Dataset` or `DataLoader`.
        head: What the net puts out: "log_hazard", "log_time", "weibull" (log scale and log shape),
            "survival" (probabilities at `times`), "hazards" (one for each bin of time) or their "hazard_logits",
            "logits" or "probabilities" (of `classes`), or "none".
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
        times: The times of the curves, for "survival" and "weibull". For discrete hazards, all the bins' edges.
        classes: The classes' names, in the order of the outputs.
        takes: For a dataset: the net's arguments among its items' keys or, for tuples, in the order of their fields,
            with None for a field to skip. By default, those that `forward` requires.
        batch_axis: Runs a patient at a time, and says which inputs then have a first axis of size 1: True, False, or
            their names. By default, the one way in which the net runs.
        groups: Names for lists of inputs that are shuffled as one, or `{}` to shuffle none. By default, each input.
        device: Where a copy of the net runs: "cpu" or "cuda". By default, the net runs where it is.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    (wanted := Wanted(head, output, times, classes, baseline)).require_whole()
    if device is not None:
        require_choice("device", device, ("cpu", "cuda"))
        require_device(device)
        module = _copied(module, "Move it to the device yourself.").to(device)
    parameters = _parameters(module)
    net = Hooked(module, module, torch_feed(inputs, parameters, takes))
    # What the user's own collate_fn gives is already as the net takes it.
    batch_axis = False if batch_axis is None and own_collate(inputs) else batch_axis
    net = laid_out(net, wanted, batch_axis)
    reader, feed = layer_reader(net, wanted, layer, call), net.feed
    passes, together = reader.passes(pool, padding), shuffled_together(feed, groups) if head in TIMED else {}

    def embed(others: object) -> Matrix:
        own = torch_feed(others, parameters, takes).arranged(feed.names)
        return passes.run(replace(own, is_alone=own.is_alone or feed.is_alone))[0]

    return AdaptedModel(
        wanted.answers(*reader.checked_run(passes)),
        feed,
        embed,
        getattr(inputs, "columns", None),
        reader.filters(),
        digest=net_digest(module),
        groups=together,
        risks=_risks(reader, wanted) if together else None,
    )
