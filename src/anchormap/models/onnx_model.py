"""Any ONNX graph as a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anchormap.arrays import Array, Matrix
from anchormap.messages import InputError, import_extra, listing
from anchormap.models.heads import AdaptedModel, as_arrays, as_rows, ready_model
from anchormap.models.model import Model
from anchormap.settings import Source

BATCH = 256


def _load(model: Any) -> Any:
    """A copy of the graph, so that the user's own is never changed."""
    onnx = import_extra("onnx", "onnx")
    from google.protobuf.message import DecodeError

    try:
        if isinstance(model, onnx.ModelProto | bytes):
            return onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
        return onnx.load(model)
    except (OSError, DecodeError) as error:
        raise InputError(f"The ONNX model can't be read: {error}") from error


def _tensor_name(graph: Any, layer: str | None) -> str:
    tensors = {name: name for node in graph.node for name in node.output} | {
        node.name: node.output[0] for node in graph.node if node.name
    }
    linear = [node for node in graph.node if node.op_type in ("Gemm", "MatMul")]
    if layer is None and linear:
        return str(linear[-1].input[0])
    if layer not in tensors:
        fact = "has no linear layer to look before" if layer is None else f"has no layer '{layer}'"
        raise InputError(f"The graph {fact}. Choose `layer` from {listing(tensors, most=40)}.")
    return str(tensors[layer])


def _run(session: Any, names: Sequence[str], inputs: object, pool: str) -> tuple[Matrix, Matrix]:
    arrays, wanted = as_arrays(inputs), session.get_inputs()
    if len(arrays) != len(wanted):
        raise InputError(
            f"The graph takes {listing(each.name for each in wanted)}, and `inputs` has {len(arrays)} parts."
        )
    types = [each.type[7:-1].replace("double", "float64") for each in wanted]
    fixed = wanted[0].shape[0] if wanted[0].shape and isinstance(wanted[0].shape[0], int) else None
    parts: list[tuple[Array, Array]] = []
    for start in range(0, len(arrays[0]), fixed or BATCH):
        rows = np.arange(start, min(start + (fixed or BATCH), len(arrays[0])))
        # A graph that was exported for one batch size gets its last batch filled up with repeats.
        padded = np.resize(rows, fixed or len(rows))
        feed = {
            each.name: array[padded].astype("float32" if kind == "float" else kind)
            for each, array, kind in zip(wanted, arrays, types, strict=True)
        }
        hidden, output = session.run(names, feed)
        parts.append((as_rows(hidden, pool)[: len(rows)], output.reshape(len(padded), -1)[: len(rows)]))
    embedding, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
    return embedding, outputs.astype(float)


def from_onnx(
    model: Any,
    inputs: object,
    *,
    head: str | None = None,
    layer: str | None = None,
    pool: str = "mean",
    baseline: Source = None,
    times: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
) -> Model:
    """An ONNX graph as a model for `explain`. It needs the `onnx` extra.

    Args:
        model: A file's path, its bytes, or a `ModelProto`.
        inputs: An array with the table's rows in order, or a tuple of them in the graph's order.
        head: What the graph's first output is, as for `from_torch`.
        layer: The node or tensor to read. By default, the input of the last linear layer.
        pool: As for `from_torch`.
        baseline: As for `from_torch`.
        times: As for `from_torch`.
        classes: As for `from_torch`.
    """
    copy, runtime = _load(model), import_extra("onnxruntime", "onnx")
    names = [_tensor_name(copy.graph, layer), copy.graph.output[0].name]
    if names[0] not in (output.name for output in copy.graph.output):
        copy.graph.output.add().name = names[0]
    session = runtime.InferenceSession(copy.SerializeToString(), providers=["CPUExecutionProvider"])
    try:
        embedding, outputs = _run(session, names, inputs, pool)
    except runtime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
        raise InputError(f"The graph refused `inputs`: {error}") from error
    answers = ready_model(embedding, outputs, head, baseline=baseline, times=times, classes=classes)
    return AdaptedModel(answers, inputs, lambda others: _run(session, names, others, pool)[0])
