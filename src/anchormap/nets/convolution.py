"""The paper's convolutional net (Chen 2023, App. E): two convolutions, a linear layer, and a head."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from anchormap.arrays import Array, Indices, Matrix, chunks, sample
from anchormap.models.weights import ConvNet, random_layer
from anchormap.nets.losses import Objective
from anchormap.nets.stack import Pass
from anchormap.nets.trainer import Schedule, Trained, Validation, epoch_batches

FILTERS = (32, 16)
ROWS_PER_EPOCH = 8_192
"""Large sets are validated after this many images, so that a net stops soon after its best."""
# A unit embedding leaves the whole range of the risks to the head, which must grow quickly to reach it.
HEAD_RATE = 40
PATIENCE_TO_HALVE = 5


def _random_net(images: Array, width: int, outputs: int, style: str, seed: int) -> ConvNet:
    rng, (_, height, across, channels) = np.random.default_rng(seed), images.shape
    cells = np.prod([((side - 2) // 2 - 2) // 2 for side in (height, across)])
    sizes = [
        (9 * channels, FILTERS[0]),
        (9 * FILTERS[0], FILTERS[1]),
        (int(cells) * FILTERS[1], width),
        (width, outputs),
    ]
    *layers, head = (random_layer(inputs, units, rng) for inputs, units in sizes)
    head[:, -1] = 0
    return ConvNet(tuple(layers), head, style, float(images.mean()), float(images.std()) or 1.0)


def _convolve(images: Tensor, layer: Tensor) -> Tensor:
    kernel = layer[:, :-1].reshape(len(layer), 3, 3, -1).permute(0, 3, 1, 2)
    return functional.conv2d(images, kernel, layer[:, -1])


def _prepared(net: ConvNet, images: Array, device: str) -> Tensor:
    """Channels stay last in memory, which makes convolutions on a processor half again as quick."""
    return torch.tensor((images - net.mean) / net.scale, dtype=torch.float32, device=device).permute(0, 3, 1, 2)


def _forward(weights: Sequence[Tensor], style: str, images: Tensor) -> tuple[Tensor, Tensor]:
    *convolutions, linear, head = weights
    for layer in convolutions:
        # Pooling first gives the same result as ReLU first, for a quarter of the work.
        images = functional.max_pool2d(_convolve(images, layer), 2).relu()
    sums = functional.linear(images.permute(0, 2, 3, 1).flatten(1), linear[:, :-1], linear[:, -1])
    embedding = functional.normalize(sums, dim=1) if style == "unit" else sums.relu()
    return embedding, functional.linear(embedding, head[:, :-1], head[:, -1])


def _tensors(net: ConvNet, device: str) -> list[Tensor]:
    return [torch.tensor(each, device=device) for each in (*net.layers, net.head)]


def run_convolution(net: ConvNet, images: Array, device: str) -> tuple[Matrix, Matrix]:
    """Embeddings and outputs, each with a row for each image."""
    weights = _tensors(net, device)
    parts = [
        _forward(weights, net.style, _prepared(net, images[part], device))
        for part in chunks(len(images), width=8 * images[0].size)
    ]
    embedding, outputs = (torch.cat(each).cpu().numpy().astype(float) for each in zip(*parts, strict=True))
    return embedding, outputs


def first_filters(net: ConvNet, images: Array) -> Array:
    """The first convolution's outputs, as (images, filters, height, width)."""
    return _convolve(_prepared(net, images, "cpu"), torch.tensor(net.layers[0])).relu().numpy()


def _step(
    net: ConvNet, weights: Sequence[Tensor], images: Tensor, objective: Objective, targets: Sequence[Tensor]
) -> None:
    """Autograd takes the slopes that the stack's own losses give back through the convolutions."""
    embedding, outputs = (each.T[None] for each in _forward(weights, net.style, images))
    with torch.no_grad():
        done = Pass(images, [], embedding.detach(), outputs.detach().clone(), None, None)
        by_output, by_embedding = objective.loss.slopes(done, outputs.new_zeros(1, dtype=torch.long), *targets)
    total = (outputs * by_output).sum() + (0 if by_embedding is None else (embedding * by_embedding).sum())
    total.backward()
    if not objective.loss.has_bias and weights[-1].grad is not None:
        weights[-1].grad[:, -1] = 0


def train_convolution(
    width: int,
    style: str,
    images: Array,
    training: Indices,
    objective: Objective,
    schedule: Schedule,
    validation: Validation,
) -> Trained:
    """One net by Adam, with the same early stop as a stack's. The rate halves while nothing improves.

    What is judged and kept is the weights' running mean over about two epochs, which is less noisy.
    """
    net = _random_net(images[sample(training, 1_000, seed=0)], width, objective.outputs, style, schedule.seed)
    weights = [each.requires_grad_() for each in _tensors(net, schedule.device)]
    rate, schedule = schedule.rates[0], replace(schedule, rows_per_epoch=ROWS_PER_EPOCH)
    groups: list[dict[str, Any]] = [{"params": weights[:-1]}, {"params": weights[-1:], "lr": HEAD_RATE * rate}]
    optimiser, averages = torch.optim.Adam(groups, rate), [each.detach().clone() for each in weights]
    best = Trained(net, -np.inf, 0, 0)
    for epoch in range(1, schedule.epochs + 1):
        order, targets = epoch_batches(len(training), objective.loss, schedule, epoch, weights[0])
        for at, batch_targets in enumerate(targets):
            rows = training[order[at * schedule.batch : (at + 1) * schedule.batch]]
            optimiser.zero_grad()
            with torch.enable_grad():
                _step(net, weights, _prepared(net, images[rows], schedule.device), objective, batch_targets)
            optimiser.step()
            for average, each in zip(averages, weights, strict=True):
                average.lerp_(each.detach(), 1 / (2 * len(targets)))
        *layers, head = (each.cpu().numpy().copy() for each in averages)
        net = replace(net, layers=tuple(layers), head=head)
        outputs = run_convolution(net, validation.inputs, schedule.device)[1]
        if not np.isfinite(outputs).all():
            return Trained(net, -np.inf, 0, epoch)
        if (score := float(validation.score(outputs.T[None])[0])) > best.score:
            best = Trained(net, score, epoch, epoch)
        elif epoch - best.best_epoch >= validation.patience:
            break
        elif (epoch - best.best_epoch) % PATIENCE_TO_HALVE == 0:
            for group in optimiser.param_groups:
                group["lr"] /= 2
    return replace(best, epochs=epoch)
