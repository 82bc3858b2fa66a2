"""Any ONNX graph as a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anchormap.arrays import Array, Matrix
from anchormap.messages import InputError, import_extra, listing
from anchormap.models.feeding import Feed, Groups, feed_of, shuffled_together
from anchormap.models.heads import TIMED, AdaptedModel, Wanted, several_heads, weights_digest
from anchormap.models.model import ModelAnswers
from anchormap.models.passes import Padding, pooled_passes
from anchormap.settings import Source

LINEAR = ("Gemm", "MatMul")
CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "MaxPool", "AveragePool", "GlobalAveragePool")
CHANNELS_LAST = (*LINEAR, "LSTM", "GRU", "RNN", "Gather", "LayerNormalization")
# A prediction that passes through one of these comes from more than a linear layer.
MIXING = ("Reduce", "Einsum", "Conv", "LSTM", "GRU", "RNN", "Global")


def _load(model: Any) -> Any:
    """A copy of the graph with its weights, so that the user's own is never changed."""
    onnx = import_extra("onnx", "onnx")
    from google.protobuf.message import DecodeError

    try:
        if isinstance(model, onnx.ModelProto | bytes):
            copy = onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
        else:
            copy = onnx.load(model)
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(
            f"The ONNX model's weights can't be read. Keep its whole .data file beside it: {error}"
        ) from error
    except (OSError, DecodeError, TypeError) as error:
        raise InputError(f"The ONNX model can't be read: {error}") from error
    if any(map(onnx.external_data_helper.uses_external_data, copy.graph.initializer)):
        raise InputError(
            "The ONNX model's weights are in a .data file. Give the model's path, with that file beside it."
        )
    return copy


def _producers(graph: Any) -> dict[str, Any]:
    return {name: node for node in graph.node for name in node.output if name}


def _output_names(graph: Any) -> dict[str, str]:
    """Each output's tensor. scikit-learn's classifiers turn their probabilities into a list of mappings last."""
    zipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    return {output.name: zipped.get(output.name, output.name) for output in graph.output}


def _session(model: Any, tensors: Sequence[str]) -> Any:
    """One that also puts out these tensors."""
    runtime = import_extra("onnxruntime", "onnx")
    for name in set(tensors) - {output.name for output in model.graph.output}:
        model.graph.output.add().name = name
    try:
        return runtime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower class.
        raise InputError(f"onnxruntime can't run this model: {error}") from error


def _heads(graph: Any, output: str) -> list[Any]:
    """The linear nodes that reach an output through no other."""
    producers, waiting, seen, heads = _producers(graph), [output], set(), []
    while waiting:
        node = producers.get(name := waiting.pop())
        if node is None or name in seen or node.op_type == "Shape":
            continue
        seen.add(name)
        if node.op_type in LINEAR:
            heads.append(node)
        elif not node.op_type.startswith(MIXING):
            waiting += node.input
    return heads


def _channel_axis(graph: Any, tensor: str) -> int | None:
    """Where a sequence has its channels, if the kind of node that gave it says so."""
    kind = getattr(_producers(graph).get(tensor), "op_type", None)
    return 1 if kind in CHANNELS_FIRST else -1 if kind in CHANNELS_LAST else None


def _tensor_name(graph: Any, layer: str | None, outputs: Sequence[str]) -> str:
    tensors = {name: name for name in _producers(graph)}
    tensors |= {node.name: node.output[0] for node in graph.node if node.name}
    if layer in tensors:
        return str(tensors[layer])
    heads = {output: _heads(graph, output) for output in outputs}
    read = {node.input[0] for nodes in heads.values() for node in nodes}
    # A graph may put out its embedding beside the prediction, and that is no second head.
    inputs = {
        node.input[0]: node.name or node.output[0] for name in outputs if name not in read for node in heads[name]
    }
    if layer is not None or not inputs:
        fact = "has no linear layer to look before" if layer is None else f"has no layer '{layer}'"
        raise InputError(f"The graph {fact}. Choose `layer` from {listing(tensors, most=40)}.")
    if len(inputs) > 1:
        raise several_heads(list(inputs.values()), list(tensors))
    return str(next(iter(inputs)))


def _run(session: Any, names: Sequence[str], arrays: Sequence[Array]) -> list[Array]:
    """The named tensors. A graph that was exported for one batch size gets its last batch filled up with repeats."""
    wanted, size, parts = session.get_inputs(), len(arrays[0]), []
    types = [each.type[7:-1].replace("double", "float64") for each in wanted]
    step = wanted[0].shape[0] if wanted[0].shape and isinstance(wanted[0].shape[0], int) else size
    for rows in np.split(np.arange(size), np.arange(step, size, step)):
        try:
            given = {
                each.name: array[np.resize(rows, step)].astype("float32" if kind == "float" else kind)
                for each, array, kind in zip(wanted, arrays, types, strict=True)
            }
            found = [np.atleast_1d(each) for each in session.run(names, given)]
        except Exception as error:
            raise InputError(f"The graph refused `inputs`: {error}") from error
        parts.append([each[: len(rows)] if len(each) == step else each for each in found])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def _require_own_labels(outputs: Mapping[str, Array], scores: Matrix, classes: Sequence[object]) -> None:
    """Where the graph also names each row's class, `classes` must be in the order that gives the same."""
    names = np.array(list(map(str, classes)))
    if scores.shape[1] != len(names):
        return
    for name, values in outputs.items():
        labels = values.ravel().astype(str)
        are_labels = values.dtype.kind != "f" and len(labels) == len(scores) and np.isin(labels, names).all()
        if are_labels and (labels != names[scores.argmax(axis=1)]).mean() > 0.5:
            raise InputError(
                f"With `classes` in the order {listing(names)}, the likeliest class is not the graph's own "
                f"'{name}'. Give them in the order of the graph's probabilities."
            )


def from_onnx(
    model: Any,
    inputs: object,
    *,
    head: str | None = None,
    output: int | str | None = None,
    layer: str | None = None,
    pool: str = "mean",
    padding: Padding = None,
    baseline: Source = None,
    times: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
    groups: Groups = None,
) -> ModelAnswers:
    """An ONNX graph as a model for `explain`. It needs the `onnx` extra.

    Args:
        model: A file's path, its bytes, or a `ModelProto`.
        inputs: An array or a list of bags with the table's rows in order; a tuple of them in the graph's order, or a
            mapping by its names. The graph has its rows first.
        head: What the graph's prediction is, as for `from_torch`.
        output: The place or name of the prediction. By default, the only output of floats that fits `head`.
        layer: The node or tensor to read. By default, the input of the linear layer that the prediction comes from.
        pool: As for `from_torch`.
        padding: As for `from_torch`.
        baseline: As for `from_torch`.
        times: As for `from_torch`.
        classes: As for `from_torch`.
        groups: As for `from_torch`.
    """
    (wanted := Wanted(head, output, times, classes, baseline)).require_whole()
    tensors = _output_names((copy := _load(model)).graph)
    whole = _session(copy, names := list(tensors.values()))

    def fed(given: object) -> Feed:
        return feed_of(given).arranged([each.name for each in whole.get_inputs()])

    trial = (feed := fed(inputs)).trial(lambda arrays: dict(zip(tensors, _run(whole, names, arrays), strict=True)))
    chosen = wanted.among(trial, rows := feed.head().size)
    if classes is not None:
        _require_own_labels(trial, trial[chosen[0]].reshape(rows, -1), classes)
    hidden = _tensor_name(copy.graph, layer, [tensors[name] for name in chosen])
    session, channels = _session(copy, [hidden]), -1 if layer is None else _channel_axis(copy.graph, hidden)

    def one(arrays: Sequence[Array]) -> tuple[Array, Array]:
        values, scores = _run(session, [hidden, tensors[chosen[0]]], arrays)
        return values, scores

    passes = pooled_passes(one, feed, pool, channels, padding)
    weights = map(import_extra("onnx", "onnx").numpy_helper.to_array, copy.graph.initializer)
    return AdaptedModel(
        wanted.answers(*passes.checked_run(feed)),
        feed,
        lambda others: passes.run(fed(others))[0],
        getattr(inputs, "columns", None),
        digest=weights_digest(each for each in weights if each.dtype.kind == "f"),
        groups=shuffled_together(feed, groups) if head in TIMED else {},
        risks=lambda others, _: wanted.risk(passes.run(others)[1]),
    )
