"""The nets of organize: two sigmoid layers, pretrained as autoencoders, then taught the ratings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.models.weights import Net, random_layer
from anchormap.nets.stack import Pass, Stack, with_ones
from anchormap.nets.trainer import Schedule, one_thread, require_device, train
from anchormap.runtime import Runtime

BATCH = 64
STEPS = {"first": 250, "second": 125, "ratings": 400}
RATE = 0.01
# For nets that learn only a rating, 1e-4 collapses the map to a parabola that repeats it.
DECAY = 1e-5
# Nets that learn the groups too can bear that, and forget what lies within a group, for which a map has no room.
DESCRIPTOR_DECAY = 1e-4
# On the hospitals, more and wider nets gave no smoother map. One stack takes a fraction of a second.
DESCRIPTOR_NETS, DESCRIPTOR_WIDTH = 12, 24
SPARSITY_WEIGHT = 0.05


@dataclass(frozen=True)
class Reconstruction:
    """Mean squared error to the last layer's own input, plus the KL divergence of each unit's mean
    activation from its net's `sparsity`."""

    sparsity: Sequence[float]
    has_bias: bool = True

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        return order, []

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        target = done.inputs.T[:-1] if len(done.hidden) == 1 else done.hidden[-2][:, :-1]
        _, outputs, rows = done.outputs.shape
        wanted = done.outputs.new_tensor(self.sparsity)[nets, None, None]
        active = done.embedding.mean(2, keepdim=True).clamp_(1e-4, 1 - 1e-4)
        by_activation = (active - wanted) / (active * (1 - active)) * (SPARSITY_WEIGHT / rows / active.shape[1])
        return done.outputs.sub_(target).mul_(2 / (rows * outputs)), by_activation


@dataclass(frozen=True)
class RatingLoss:
    """Squared error of sigmoid outputs (eq. 6). `targets` is (rows, outputs) in [0, 1], or NaN where unrated.

    Net number n doesn't learn from the rows at which column n of `held_out` is true. Each output's error
    counts by its place in `weights`.
    """

    targets: Matrix
    held_out: Array | None = None
    weights: Vector | float = 1.0
    has_bias: bool = True

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        targets = self.targets[order]
        taught = [] if self.held_out is None else [1.0 - self.held_out[order]]
        return order, [np.nan_to_num(targets), self.weights * ~np.isnan(targets), *taught]

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, None]:
        wanted, rated, *taught = targets
        output = done.outputs.sigmoid_()
        slope = (output - wanted.T) * output * (1 - output) * rated.T * (2 / len(wanted))
        return (slope * taught[0].T[nets, None] if taught else slope), None


@dataclass(frozen=True)
class NetGroup:
    """Nets of one width, with what sets them apart besides their seeds."""

    nets: tuple[Net, ...]
    sparsity: Sequence[float]
    dropout: Sequence[float]
    seed: int
    decay: float = DECAY

    def schedule(self, stage: str, rows: int, device: str) -> Schedule:
        """A fixed number of steps, so that a small table is learned as well as a large one."""
        epochs = max(1, round(STEPS[stage] / -(-rows // BATCH)))
        seed = self.seed * len(STEPS) + list(STEPS).index(stage)
        rates, frozen = [RATE] * len(self.dropout), int(stage == "second")
        return Schedule(rates, BATCH, epochs, seed, self.decay, self.dropout, frozen, device=device)


def _trained(
    group: NetGroup, nets: list[Net], inputs: Matrix, loss: Reconstruction | RatingLoss, schedule: Schedule
) -> NetGroup:
    return replace(group, nets=tuple(result.net for result in train(nets, inputs, loss, schedule)))


def _pretrain(inputs: Matrix, width: int, size: int, seed: int, device: str) -> NetGroup:
    rng, measures = np.random.default_rng(seed), inputs.shape[1]
    group = NetGroup((), rng.uniform(0.15, 0.45, size).tolist(), rng.uniform(0, 0.25, size).tolist(), seed)
    loss = Reconstruction(group.sparsity)
    nets = [
        Net((random_layer(measures, width, rng),), random_layer(width, measures, rng), "sigmoid") for _ in range(size)
    ]
    group = _trained(group, nets, inputs, loss, group.schedule("first", len(inputs), device))
    nets = [
        Net((*net.layers, random_layer(width, width, rng)), random_layer(width, width, rng), "sigmoid")
        for net in group.nets
    ]
    group = _trained(group, nets, inputs, loss, group.schedule("second", len(inputs), device))
    return replace(group, nets=tuple(replace(net, head=0 * net.head[:1]) for net in group.nets))


def _teach(group: NetGroup, inputs: Matrix, loss: RatingLoss, device: str) -> NetGroup:
    rng = np.random.default_rng([group.seed, 1])
    nets = [replace(net, head=random_layer(net.width, loss.targets.shape[1], rng)) for net in group.nets]
    return _trained(group, nets, inputs, loss, group.schedule("ratings", len(inputs), device))


def pretrain(inputs: Matrix, *, seed: int, runtime: Runtime) -> list[NetGroup]:
    """Each layer in turn as a sparse autoencoder of the one below. The decoders are then thrown away."""
    require_device(runtime.device)
    # A stack for each width, so that none is padded.
    size = runtime.effort.map_nets // len(widths := runtime.effort.map_widths)
    tasks = [(inputs, width, size, seed * len(widths) + at, runtime.device) for at, width in enumerate(widths)]
    with one_thread():
        return runtime.map("Pretraining nets", _pretrain, tasks, share="threads")


def teach(groups: Sequence[NetGroup], inputs: Matrix, losses: Sequence[RatingLoss], runtime: Runtime) -> list[NetGroup]:
    """Give the nets new heads, and train all their layers, each group on its own loss."""
    tasks = [(group, inputs, loss, runtime.device) for group, loss in zip(groups, losses, strict=True)]
    with one_thread():
        return runtime.map("Teaching nets", _teach, tasks, share="threads")


def descriptor_nets(inputs: Matrix, loss: RatingLoss, *, seed: int, device: str) -> tuple[Net, ...]:
    """A few nets, pretrained and then taught several descriptors of each row (2.3), for their first layers alone."""
    require_device(device)
    group = _pretrain(inputs, DESCRIPTOR_WIDTH, DESCRIPTOR_NETS, seed, device)
    return _teach(replace(group, decay=DESCRIPTOR_DECAY), inputs, loss, device).nets


def run_rating_nets(nets: Sequence[Net], inputs: Matrix, device: str) -> Iterator[tuple[Matrix, Array]]:
    """For each chunk of rows: the meta-features (first hidden layers side by side), and the outputs
    in [0, 1] as (nets, outputs, rows). Nets must come in order of width."""
    require_device(device)
    widths = sorted({net.width for net in nets})
    stacks = [
        Stack([net for net in nets if net.width == width], device=device, dtype=torch.float64) for width in widths
    ]
    for part in chunks(len(inputs), width=sum(net.width for net in nets)):
        rows = with_ones(torch.tensor(inputs[part], dtype=torch.float64, device=device))
        passes = [stack.forward(rows) for stack in stacks]
        meta = torch.cat([done.hidden[0][:, :-1].flatten(0, 1) for done in passes])
        yield meta.cpu().numpy().T, torch.cat([done.outputs.sigmoid() for done in passes]).cpu().numpy()
