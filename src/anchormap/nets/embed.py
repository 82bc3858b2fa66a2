"""Trained nets applied to rows. Those of a table need no torch for that, unless they run on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from anchormap.arrays import Array, Indices, Matrix, chunks
from anchormap.models.model import Outputs
from anchormap.models.predictions import BinnedCurves, Curves, IncidenceCurves, cox_curves
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.runtime import within_memory


def _run_nets(nets: Sequence[Net], inputs: Matrix) -> tuple[Matrix, Array]:
    first = np.concatenate([net.layers[0] for net in nets]).astype(float)
    sums, outputs, start = first[:, :-1] @ inputs.T.astype(float) + first[:, -1:], [], 0
    for net in nets:
        units = own = sums[start : (start := start + net.width)]
        for layer in net.layers[1:]:
            units = layer[:, :-1] @ np.maximum(units, 0, out=units)
            units += layer[:, -1:]
        if net.style == "unit":
            np.multiply(units, 1 / np.sqrt(np.maximum(np.einsum("ij,ij->j", units, units), 1e-24)), out=own)
        else:
            np.maximum(units, 0, out=own)
        outputs.append(net.head[:, :-1] @ own + net.head[:, -1:])
    return sums.T, np.array(outputs)


def _run_convolutions(nets: Sequence[ConvNet], device: str, images: Array) -> tuple[Matrix, Array]:
    from anchormap.nets.convolution import run_convolution

    embeddings, outputs = zip(*(run_convolution(net, images, device) for net in nets), strict=True)
    return np.hstack(embeddings), np.stack(outputs).mT


def _runner(nets: Sequence[Any], device: str) -> Callable[[Array], tuple[Matrix, Array]]:
    """From inputs to the nets' embeddings side by side, deepest first, and their outputs as (nets, outputs, rows).

    A table's nets run in double precision, so that a row's answer doesn't depend on the rows beside it.
    """
    ordered = sorted(nets, key=lambda net: -len(net.layers))
    if isinstance(nets[0], Net) and device == "cpu":
        return partial(_run_nets, ordered)
    from anchormap.nets.stack import stack_runner
    from anchormap.nets.trainer import require_device

    require_device(device)
    return stack_runner(ordered, device) if isinstance(nets[0], Net) else partial(_run_convolutions, nets, device)


def _mean_outputs(
    ensemble: Ensemble, inputs: Array, device: str, rows: Indices, embedding: Matrix | None = None
) -> Matrix:
    """The nets' mean log risks or probabilities, as (rows, outputs). An `embedding` is filled on the way."""
    run, means = _runner(ensemble.nets, device), np.empty((len(rows), len(ensemble.nets[0].head)))
    for part in chunks(len(rows), width=8 * sum(net.width for net in ensemble.nets) + inputs[0].size):
        embedded, outputs = run(inputs[rows[part]])
        if embedding is not None:
            embedding[part] = embedded / np.sqrt(len(ensemble.nets))
        means[part] = (outputs if ensemble.is_cox else softmax(outputs, axis=1)).mean(axis=0).T
    return means


@within_memory()
def ensemble_embedding(
    nets: Sequence[Net | ConvNet], inputs: Array, device: str, rows: Indices | None = None
) -> Matrix:
    rows = np.arange(len(inputs)) if rows is None else rows
    embedding = np.empty((len(rows), sum(net.width for net in nets)), np.float32)
    _mean_outputs(Ensemble(tuple(nets)), inputs, device, rows, embedding)
    return embedding.astype(float)


@within_memory()
def ensemble_outputs(
    ensemble: Ensemble, inputs: Array, *, device: str = "cpu", stratum: Indices | None = None
) -> Outputs:
    """Embeddings side by side over the root of their number, which keeps a unit vector a unit vector; and
    the nets' mean log risk, or their mean probabilities."""
    rows = np.arange(len(inputs))
    embedding = np.empty((len(rows), sum(net.width for net in ensemble.nets)), np.float32)
    means = _mean_outputs(ensemble, inputs, device, rows, embedding)
    if ensemble.classes:
        return Outputs(embedding, probabilities=dict(zip(ensemble.classes, means.T, strict=True)))
    if ensemble.cuts is not None:
        binned = BinnedCurves(ensemble.cuts, means[:, ::-1].cumsum(axis=1)[:, ::-1])
        return Outputs(embedding, curves=_incidence(binned, ensemble, inputs, device, rows, stratum))
    curves = _incidence(_cox_curves(ensemble, means, stratum), ensemble, inputs, device, rows, stratum)
    return Outputs(embedding, log_risk=means @ ensemble.weights, curves=curves)


@within_memory()
def log_risks(ensemble: Ensemble, inputs: Array, device: str, rows: Indices) -> Matrix:
    """The mean log risks of Cox nets as (rows, periods), which are 0 if there are none."""
    return _mean_outputs(ensemble, inputs, device, rows) if ensemble.nets else np.zeros((len(rows), 1))


def _cox_curves(ensemble: Ensemble, risks: Matrix, stratum: Indices | None) -> Curves | None:
    return cox_curves(risks[:, 0] if ensemble.periods is None else risks, ensemble.baselines, stratum, ensemble.periods)


def _incidence(
    own: Curves | None, ensemble: Ensemble, inputs: Array, device: str, rows: Indices, stratum: Indices | None
) -> Curves | None:
    if own is None or (competing := ensemble.competing) is None:
        return own
    others = _cox_curves(competing, log_risks(competing, inputs, device, rows), stratum)
    return others and IncidenceCurves(own, others)
