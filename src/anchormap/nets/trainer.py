"""The one trainer for tables: Adam on a stack of nets, each with its own early stop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.messages import InputError
from anchormap.models.weights import Net
from anchormap.nets.stack import TINY, Pass, Stack, with_ones

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Loss(Protocol):
    """A loss, given by its slopes. Every net of a stack sees the same batches."""

    @property
    def has_bias(self) -> bool:
        """Whether the head's bias is trained."""

    def arrange(self, order: Indices, batch: int) -> tuple[Indices, list[Array]]:
        """An epoch's rows, perhaps reordered within each batch, and their targets in that order."""

    def slopes(self, done: Pass, nets: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor | None]:
        """The loss's slopes by the outputs and by the embedding, for the nets with these numbers."""


@dataclass(frozen=True)
class Validation:
    """Rows to stop on. `score` takes outputs of shape (nets, outputs, rows); higher is better."""

    inputs: Matrix
    score: Callable[[Array], Vector]
    patience: int = 10


@dataclass(frozen=True)
class Schedule:
    """How a stack is trained. `rates` and `dropout` have a value for each net.

    `sparsity` is the weight of a group lasso: the length of each input's weights in the first layer (Feng and Simon
    2017), which lets a net do without the inputs that tell it nothing. What is judged and kept is the running mean
    of the weights over about the last `averaged` steps.
    """

    rates: Sequence[float]
    batch: int
    epochs: int
    seed: int
    decay: float = 0.0
    dropout: Sequence[float] | None = None
    frozen: int = 0
    rows_per_epoch: int | None = None
    device: str = "cpu"
    sparsity: float = 0.0
    averaged: int = 1


@dataclass(frozen=True)
class Trained:
    """A net at its best epoch. The score is minus infinity if its outputs stopped being finite."""

    net: Any
    score: float
    best_epoch: int
    epochs: int


def require_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but torch finds no GPU here. Use --device cpu.")


@contextmanager
def one_thread() -> Iterator[None]:
    """Products this small gain nothing from threads, and one thread gives the same sums on any machine size."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Run:
    """A stack in training: Adam's moments, and each net's best weights so far. Steps work in place."""

    def __init__(self, nets: Sequence[Net], schedule: Schedule) -> None:
        order = sorted(range(len(nets)), key=lambda at: -len(nets[at].layers))
        self.schedule, self.steps = schedule, 0
        self.stack = stack = Stack([nets[at] for at in order], device=schedule.device)
        self.numbers = torch.tensor(order, device=schedule.device)
        self.rates = stack.spread(stack.flat.new_tensor(schedule.rates)[self.numbers])
        for block in stack.split(self.rates)[: schedule.frozen]:
            block.zero_()
        self.mean, self.square = torch.zeros_like(stack.flat), torch.zeros_like(stack.flat)
        self.best = stack.flat.clone()
        self.average = stack.flat.clone() if schedule.averaged > 1 else None
        self.scores, self.best_epochs = np.full(len(nets), -np.inf), np.zeros(len(nets), int)
        self.noise = torch.Generator(schedule.device).manual_seed(schedule.seed)

    def _keep(self, rows: int) -> Tensor | None:
        if self.schedule.dropout is None:
            return None
        rate = self.rates.new_tensor(self.schedule.dropout)[self.numbers, None, None]
        draws = torch.rand((self.stack.width, rows), generator=self.noise, device=rate.device)
        return (draws - rate).ceil_().div_(1 - rate)

    def step(self, inputs: Tensor, targets: Sequence[Tensor], loss: Loss) -> None:
        stack = self.stack
        done = stack.forward(inputs, self._keep(len(inputs)))
        stack.backward(done, *loss.slopes(done, self.numbers, *targets), frozen=self.schedule.frozen)
        if not loss.has_bias:
            stack.slopes[-1][:, :, -1] = 0
        if self.schedule.decay:
            stack.gradient.add_(stack.flat, alpha=self.schedule.decay)
        if self.schedule.sparsity:
            first = stack.blocks[0][:, :, :-1]
            inverse = (first * first).sum(1, keepdim=True).clamp_min_(TINY).rsqrt_()
            stack.slopes[0][:, :, :-1].addcmul_(first, inverse, value=self.schedule.sparsity)
        self.steps += 1
        self.mean.lerp_(stack.gradient, 1 - BETAS[0])
        self.square.mul_(BETAS[1]).addcmul_(stack.gradient, stack.gradient, value=1 - BETAS[1])
        root = (1 - BETAS[1] ** self.steps) ** 0.5
        move = torch.sqrt(self.square, out=stack.gradient).add_(EPSILON * root)
        torch.div(self.mean, move, out=move)
        stack.flat.addcmul_(move, self.rates, value=-root / (1 - BETAS[0] ** self.steps))
        if self.average is not None:
            self.average.lerp_(stack.flat, 1 / min(self.steps, self.schedule.averaged))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block, the stack has the running mean of its weights."""
        if self.average is None:
            yield
            return
        latest = self.stack.flat.clone()
        self.stack.flat.copy_(self.average)
        yield
        self.stack.flat.copy_(latest)

    def judge(self, scores: Vector, epoch: int) -> None:
        better = scores > self.scores
        self.scores[better], self.best_epochs[better] = scores[better], epoch
        self.scores[np.isnan(scores)] = -np.inf
        if better.any():
            chosen = torch.from_numpy(better).to(self.best.device)[:, None, None]
            for block, best in zip(self.stack.blocks, self.stack.split(self.best), strict=True):
                torch.where(chosen[: len(block)], block, best, out=best)
        # A dead unit's moment decays into subnormal numbers, which many processors handle slowly.
        torch.hardshrink(self.mean, 1e-20, out=self.mean)

    def retire(self, stopped: Array, epoch: int) -> dict[int, Trained]:
        finished = {
            int(self.numbers[at]): Trained(
                self.stack.net(at, self.best), float(self.scores[at]), int(self.best_epochs[at]), epoch
            )
            for at in np.flatnonzero(stopped).tolist()
        }
        if finished and not stopped.all():
            alive = torch.from_numpy(~stopped).to(self.best.device)
            places = self.stack.keep(alive)
            for name in ("rates", "mean", "square", "best"):
                setattr(self, name, getattr(self, name).index_select(0, places))
            self.average = None if self.average is None else self.average.index_select(0, places)
            self.numbers = self.numbers[alive]
            self.scores, self.best_epochs = self.scores[~stopped], self.best_epochs[~stopped]
        return finished


def tensor_like(values: Array, like: Tensor) -> Tensor:
    """A copy on the same device and, if it holds floats, in the same precision."""
    return torch.tensor(values, device=like.device, dtype=like.dtype if values.dtype.kind == "f" else None)


def epoch_batches(
    rows: int, loss: Loss, schedule: Schedule, epoch: int, like: Tensor
) -> tuple[Indices, list[tuple[Tensor, ...]]]:
    """An epoch's rows in order, and the targets of each batch. They depend on the seed and epoch alone."""
    shuffled = np.random.default_rng([schedule.seed, epoch]).permutation(rows)[: schedule.rows_per_epoch]
    order, targets = loss.arrange(shuffled, schedule.batch)
    parts = [tensor_like(each, like).split(schedule.batch) for each in targets]
    return order, list(zip(*parts, strict=True)) or [()] * -(-len(order) // schedule.batch)


def _validate(stack: Stack, inputs: Tensor, validation: Validation) -> Vector:
    """Each net's score, or NaN for one that has diverged."""
    parts = chunks(len(inputs), width=8 * len(stack.nets) * stack.width)
    outputs = torch.cat([stack.forward(inputs[part]).outputs for part in parts], dim=2).cpu().numpy()
    finite = np.isfinite(outputs).all(axis=(1, 2))
    outputs[~finite] = 0
    return np.where(finite, validation.score(outputs), np.nan)


def train(
    nets: Sequence[Net],
    inputs: Matrix,
    loss: Loss,
    schedule: Schedule,
    validation: Validation | None = None,
    report: Callable[[int], object] = lambda finished: None,
) -> list[Trained]:
    """Train the nets together. Without `validation` each runs all epochs and keeps its last weights.

    `report` is told how many nets have just finished.
    """
    results: dict[int, Trained] = {}
    with one_thread(), torch.inference_mode():
        run = _Run(nets, schedule)
        held_out = with_ones(tensor_like(inputs[:1] if validation is None else validation.inputs, run.best))
        ordered = with_ones(tensor_like(inputs[: schedule.rows_per_epoch], run.best))
        for epoch in range(1, schedule.epochs + 1):
            order, targets = epoch_batches(len(inputs), loss, schedule, epoch, run.best)
            ordered[: len(order), :-1] = torch.from_numpy(inputs[order])
            for batch, batch_targets in zip(ordered[: len(order)].split(schedule.batch), targets, strict=True):
                run.step(batch, batch_targets, loss)
            stopped = np.full(len(run.scores), epoch == schedule.epochs)
            with run.averaged():
                scores = (
                    np.full(len(stopped), float(epoch))
                    if validation is None
                    else _validate(run.stack, held_out, validation)
                )
                run.judge(scores, epoch)
            if validation is not None:
                stopped |= np.isnan(scores) | (epoch - run.best_epochs >= validation.patience)
            results |= run.retire(stopped, epoch)
            report(int(stopped.sum()))
            if stopped.all():
                break
    return [results[at] for at in range(len(nets))]
