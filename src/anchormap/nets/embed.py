"""Trained nets applied to rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from anchormap.arrays import Array, Matrix, chunks
from anchormap.models.model import Outputs
from anchormap.models.predictions import CoxCurves
from anchormap.models.weights import Ensemble, Net
from anchormap.nets.stack import Stack, with_ones


def run_nets(nets: Sequence[Net], inputs: Matrix, device: str) -> Iterator[tuple[Matrix, Array]]:
    """For each chunk of rows: the nets' embeddings side by side, and outputs of (nets, outputs, rows).

    It runs in double precision, so that a row's answer doesn't depend on the rows beside it.
    """
    nets = sorted(nets, key=lambda net: -len(net.layers))
    stack = Stack(nets, device=device, dtype=torch.float64)
    real = np.concatenate([at * stack.width + np.arange(net.width) for at, net in enumerate(nets)])
    for part in chunks(len(inputs), width=4 * len(nets) * stack.width + inputs.shape[1]):
        done = stack.forward(with_ones(torch.from_numpy(inputs[part].astype(float)).to(device)))
        yield done.embedding.flatten(0, 1).cpu().numpy()[real].T, done.outputs.cpu().numpy()


def ensemble_outputs(ensemble: Ensemble, inputs: Matrix, *, device: str = "cpu") -> Outputs:
    """Embeddings side by side over the root of their number, which keeps a unit vector a unit vector."""
    embedding = np.empty((len(inputs), sum(net.width for net in ensemble.nets)), np.float32)
    log_risk, done = np.empty(len(inputs)), 0
    for embedded, outputs in run_nets(ensemble.nets, inputs, device):
        rows = slice(done, done := done + len(embedded))
        embedding[rows] = embedded / np.sqrt(len(ensemble.nets))
        log_risk[rows] = outputs.mean(axis=0)[0]
    return Outputs(embedding, log_risk, CoxCurves(log_risk, ensemble.baseline))
