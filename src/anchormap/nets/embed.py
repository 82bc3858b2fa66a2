"""Trained nets applied to rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.models.model import Outputs
from anchormap.models.predictions import BinnedCurves, Curves, IncidenceCurves, cox_curves
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.nets.convolution import run_convolution
from anchormap.nets.stack import Stack, with_ones
from anchormap.nets.trainer import require_device
from anchormap.runtime import within_memory


def _run_stack(stack: Stack, inputs: Matrix) -> tuple[Matrix, Array]:
    real = np.concatenate([at * stack.width + np.arange(net.width) for at, net in enumerate(stack.nets)])
    done = stack.forward(with_ones(torch.tensor(inputs, dtype=stack.flat.dtype, device=stack.flat.device)))
    return done.embedding.flatten(0, 1).cpu().numpy()[real].T, done.outputs.cpu().numpy()


def _run_convolutions(nets: Sequence[ConvNet], device: str, images: Array) -> tuple[Matrix, Array]:
    embeddings, outputs = zip(*(run_convolution(net, images, device) for net in nets), strict=True)
    return np.hstack(embeddings), np.stack(outputs).mT


def _runner(nets: Sequence[Any], device: str) -> Callable[[Array], tuple[Matrix, Array]]:
    """From inputs to the nets' embeddings side by side, and their outputs as (nets, outputs, rows).

    A stack runs in double precision, so that a row's answer doesn't depend on the rows beside it.
    """
    require_device(device)
    if not isinstance(nets[0], Net):
        return partial(_run_convolutions, nets, device)
    return partial(
        _run_stack, Stack(sorted(nets, key=lambda net: -len(net.layers)), device=device, dtype=torch.float64)
    )


@within_memory()
def ensemble_outputs(
    ensemble: Ensemble,
    inputs: Array,
    *,
    device: str = "cpu",
    rows: Indices | None = None,
    stratum: Indices | None = None,
) -> Outputs:
    """Embeddings side by side over the root of their number, which keeps a unit vector a unit vector; and
    the nets' mean log risk, or their mean probabilities."""
    rows, run = np.arange(len(inputs)) if rows is None else rows, _runner(ensemble.nets, device)
    is_cox = ensemble.cuts is None and not ensemble.classes
    embedding = np.empty((len(rows), sum(net.width for net in ensemble.nets)), np.float32)
    means = np.empty((len(rows), len(ensemble.nets[0].head)))
    for part in chunks(len(rows), width=4 * embedding.shape[1] + inputs[0].size):
        embedded, outputs = run(inputs[rows[part]])
        embedding[part] = embedded / np.sqrt(len(ensemble.nets))
        means[part] = (outputs if is_cox else softmax(outputs, axis=1)).mean(axis=0).T
    if ensemble.classes:
        return Outputs(embedding, probabilities=dict(zip(ensemble.classes, means.T, strict=True)))
    if ensemble.cuts is not None:
        binned = BinnedCurves(ensemble.cuts, means[:, ::-1].cumsum(axis=1)[:, ::-1])
        return Outputs(embedding, curves=_incidence(binned, ensemble, inputs, device, rows, stratum))
    log_risk = means[:, 0]
    curves = _incidence(_cox_curves(ensemble, log_risk, stratum), ensemble, inputs, device, rows, stratum)
    return Outputs(embedding, log_risk=log_risk, curves=curves)


def log_risks(ensemble: Ensemble, inputs: Array, device: str, rows: Indices) -> Vector:
    """The mean log risk of Cox nets, which is 0 if there are none."""
    if not ensemble.nets:
        return np.zeros(len(rows))
    return np.asarray(ensemble_outputs(Ensemble(ensemble.nets), inputs, device=device, rows=rows).log_risk)


def _cox_curves(ensemble: Ensemble, log_risk: Vector, stratum: Indices | None) -> Curves | None:
    return cox_curves(log_risk, ensemble.strata if ensemble.baseline is None else [ensemble.baseline], stratum)


def _incidence(
    own: Curves | None, ensemble: Ensemble, inputs: Array, device: str, rows: Indices, stratum: Indices | None
) -> Curves | None:
    if own is None or (competing := ensemble.competing) is None:
        return own
    others = _cox_curves(competing, log_risks(competing, inputs, device, rows), stratum)
    return others and IncidenceCurves(own, others)
