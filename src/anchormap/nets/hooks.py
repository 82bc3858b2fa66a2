"""A torch module run with hooks: its inputs' shape, its head and its layers. It is left as it was found."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor, nn

from anchormap.arrays import Array, Indices, Matrix
from anchormap.messages import InputError, listing, require_choice
from anchormap.models.answers import as_array
from anchormap.models.feeding import Feed
from anchormap.models.heads import TIMED, Wanted, several_heads, weights_digest
from anchormap.models.passes import SAME, Padding, Passes, pooled_passes
from anchormap.runtime import within_memory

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
    except InputError:
        raise
    except (RuntimeError, TypeError, ValueError, LookupError, AssertionError) as error:
        raise InputError(f"The net refused `inputs`: {error!r}") from error
    finally:
        torch.backends.mha.set_fastpath_enabled(is_fast)
        for each, mode in modes:
            each.training = mode


def as_tensors(module: nn.Module, arrays: Sequence[Array], *, is_ordered: bool = True) -> tuple[Tensor, ...]:
    """Floats take the net's own type and device; integers keep theirs. So do masks, but a first input is none."""
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    first = "fb" if is_ordered or len(arrays) == 1 else "f"
    return tuple(
        torch.tensor(
            np.asarray(a, order="C"),
            dtype=like.dtype if a.dtype.kind in ("f" if at else first) else None,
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
    """A module, and the method of it that predicts. It takes the inputs of `feed`, those that are `bare` without an
    axis of rows."""

    module: nn.Module
    predict: Callable[..., object]
    feed: Feed
    bare: tuple[str, ...] = ()

    @property
    def layers(self) -> dict[str, nn.Module]:
        """By the names that they had before any `torch.compile`."""
        named = self.module.named_modules(remove_duplicate=False)
        return {name.replace("_orig_mod", "").replace("..", ".").strip("."): each for name, each in named}

    def run(
        self, arrays: Sequence[Array], layers: Sequence[nn.Module] = (), hook: Hook | None = None
    ) -> dict[str, Array]:
        with evaluating(self.module), ExitStack() as hooks:
            for layer in dict.fromkeys(layers):
                hooks.enter_context(layer.register_forward_hook(hook))  # type: ignore[arg-type]
            constants = self.feed.constants
            tensors = zip(self.feed.names, as_tensors(self.module, arrays, is_ordered=constants is None), strict=True)
            given = {name: each[0] if name in self.bare else each for name, each in tensors}
            return _named_arrays(
                self.predict(*given.values()) if constants is None else self.predict(**given, **constants)
            )

    def predictions(self, wanted: Wanted) -> dict[str, Array]:
        """The first rows' prediction or, where none is wanted, whatever could be one."""
        found = self.feed.trial(self.run)
        return {name: found[name] for name in wanted.among(found, self.feed.head().size)}


def laid_out(net: Hooked, wanted: Wanted, batch_axis: bool | Sequence[str] | None) -> Hooked:
    """The net with its inputs in the shape that it takes: in batches if it can, or else a patient at a time.

    One patient's inputs all have an axis of rows (a loader's way), or none has (MCAT's), or only the bags have
    (SurvPath's). A softmax over the wrong axis raises no error, so ways that both run must agree.
    """
    feed, errors = net.feed, []
    bags = [name for name, each in zip(feed.names, feed.first, strict=True) if each.ndim > 2]

    def alone(batched: bool | Sequence[str]) -> Hooked:
        batched = (
            feed.names * batched if isinstance(batched, bool) else [batched] if isinstance(batched, str) else batched
        )
        for name in batched:
            require_choice("batch_axis", name, feed.names)
        return replace(net, feed=replace(feed, is_alone=True), bare=tuple(n for n in feed.names if n not in batched))

    def tried(way: Hooked) -> Array | None:
        try:
            found = next(iter(way.predictions(wanted).values())).reshape(feed.head().size, -1)
            if wanted.head in TIMED:
                wanted.risk(found)
        except InputError as error:
            errors.append(error)
            return None
        return found

    if batch_axis is not None:
        return alone(batch_axis)
    if not feed.is_alone and (not bags or tried(net) is not None):
        return net
    ways = {way.bare: way for way in (alone(True), alone(False), alone(bags))}.values()
    if not (working := [(way, found) for way in ways if (found := tried(way)) is not None]):
        # A net that ran says more of what is wrong than one that was given the wrong shape.
        raise next((each for each in errors[::-1] if each.__cause__ is None), errors[0])
    (way, first), *others = working
    if not all(
        each.shape == first.shape and np.allclose(each, first, 0, _same(net.module) * np.abs(first).max())
        for _, each in others
    ):
        raise InputError(
            "The net runs on a patient's inputs both with and without a first axis of size 1, and gives other answers. "
            "Say which it takes with `batch_axis`: True, False, or the names of the inputs that have one."
        )
    return way


def _same(module: nn.Module) -> float:
    """How closely the net can repeat itself. Half precision has only two or three digits."""
    is_short = any(each.is_floating_point() and each.element_size() < 4 for each in module.parameters())
    return 50 * SAME if is_short else SAME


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


def _head(net: Hooked, outputs: Mapping[str, Array]) -> nn.Module:
    """The linear layer whose output gives the prediction. The order in which layers run doesn't tell, since a decoder
    or a second task may run last."""
    linear = [each for each in net.module.modules() if isinstance(each, nn.Linear)]
    widths = {each[0].size for each in outputs.values()}

    def run(arrays: Sequence[Array]) -> dict[Any, Array]:
        """Only of the calls that read or give as much as a prediction, so never a value for each tile."""
        kept, calls, sizes = {}, Counter[nn.Module](), {width * len(arrays[0]) for width in widths}

        def keep(layer: nn.Module, given: Sequence[Tensor], result: Tensor) -> None:
            calls[layer] += 1
            if given and sizes & {given[0].numel(), result.numel()}:
                kept[layer, calls[layer], "in"], kept[layer, calls[layer], "out"] = map(_first_array, (given, result))

        answered = net.run(arrays, linear, keep)
        return {**kept, **{(None, 0, name): answered[name] for name in outputs}}

    found = net.feed.trial(run)
    calls = [(layer, x, found[layer, call, "out"]) for (layer, call, side), x in found.items() if side == "in" and call]
    # A net may put out its embedding beside the prediction, and that is no second head.
    predictions = [found[None, 0, name] for name in outputs]
    predictions = [each for each in predictions if not any(np.array_equal(each, x) for _, x, _ in calls)]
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
        if rows == 1:
            return values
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

    def passes(self, pool: str, padding: Padding) -> Passes:
        """The layer's own kind says where it keeps a sequence's channels."""
        channels = (
            1 if isinstance(self.layer, CHANNELS_FIRST) else -1 if isinstance(self.layer, CHANNELS_LAST) else None
        )
        return pooled_passes(self.batch, self.net.feed, pool, channels, padding)

    def checked_run(self, passes: Passes) -> tuple[Matrix, Matrix]:
        return passes.checked_run(self.net.feed, _same(self.net.module))

    def filters(self) -> Callable[[Indices], Array] | None:
        """From row numbers to the first convolution's outputs, if the net has one and a row is an image."""
        convolutions = [(name, each) for name, each in self.net.layers.items() if isinstance(each, nn.Conv2d)]

        def read(rows: Indices) -> Array:
            name, layer = convolutions[0]
            batches = Passes(replace(self, layer=layer, name=name, call=0).batch).batches(self.net.feed.take(rows))
            return np.concatenate([np.maximum(hidden, 0) for _, hidden, _ in batches])

        is_image = not self.net.feed.is_alone or any(
            each.ndim == 4 and len(each[0]) <= 4 for each in self.net.feed.first
        )
        return read if convolutions and is_image else None


def layer_reader(net: Hooked, wanted: Wanted, name: str | None, call: int | None = None) -> LayerReader:
    layer = None if name is None else (dict(net.module.named_modules()) | net.layers).get(name)
    if isinstance(net.module, torch.jit.ScriptModule) or isinstance(layer, torch.jit.ScriptModule):
        raise InputError(
            "The net is TorchScript, whose layers can't be read. Give the nn.Module that it was made from, or "
            "compute the embedding yourself and give it to from_arrays."
        )
    if name is not None and layer is None:
        names = listing(filter(None, net.layers), most=60)
        raise InputError(f"The net has no layer '{name}'. Choose `layer` from {names}.")
    outputs = net.predictions(wanted)
    return LayerReader(net, _head(net, outputs) if layer is None else layer, name, next(iter(outputs)), call)


def net_digest(module: nn.Module) -> str:
    tensors = (each for each in module.state_dict().values() if isinstance(each, Tensor) and each.is_floating_point())
    return weights_digest(each.detach().to_dense().cpu().float().numpy() for each in tensors)
