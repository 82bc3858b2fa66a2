"""The search over nets (Chen 2023, App. B and E)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, sample
from anchormap.messages import InputError
from anchormap.models.weights import ConvNet, Net, random_net
from anchormap.nets.convolution import train_convolution
from anchormap.nets.losses import Objective, WithUniformity, make_objective
from anchormap.nets.trainer import Schedule, Trained, Validation, one_thread, require_device, train
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Target

EPOCHS = 100
LARGE_ROWS = 20_000
ROWS_PER_EPOCH = 60_000
"""A larger cohort is validated after this many rows, drawn afresh each time."""
HEAVY_CELLS, WIDE_INPUTS, SHARED_INPUTS = 1_000_000, 500, 10_000
VALIDATION_ROWS = {"table": 10_000, "images": 3_000}


@dataclass(frozen=True)
class Candidate:
    batch: int
    layers: int
    width: int
    rate: float


GRIDS = {
    "full": [Candidate(*each) for each in product((64, 128), range(1, 5), range(5, 11), (0.01, 0.001))],
    "quick": [Candidate(*each) for each in product((128,), range(1, 5), range(5, 11), (0.01,))],
}
# The default's search is repeated in every fold, so it keeps to the depths that do best on held-out rows, and its
# batches grow with the cohort. It has one quick rate, whose noise a mean over some steps takes out.
AUTO_SHAPES, AUTO_NETS = list(product((6, 8, 10, 12), (2, 3))), {"full": 32, "quick": 24}
AUTO_RATE, AUTO_AVERAGED = 0.03, 20
AUTO_BATCHES = {0: 64, 500: 128, 2_500: 256, LARGE_ROWS: 512}
# It waits about this many steps for a better score: no more epochs than the paper's nets, nor fewer than half.
AUTO_PATIENCE = 40
IMAGE_GRIDS = {
    "full": [Candidate(128, 3, width, 0.005) for width in (10, 20, 30, 50)],
    "quick": [Candidate(128, 3, width, 0.005) for width in (10, 30)],
}


@dataclass(frozen=True)
class Recipe:
    """What to search for: Cox nets with a head for each of the periods that the cuts in `periods` part, and in the
    default's search at `least` so many."""

    search: str = "full"
    net: str = "deepsurv"
    unit_norm: bool = True
    uniformity: float = 0.0
    seed: int = 0
    periods: Vector | None = None
    least: int = 0

    @property
    def style(self) -> str:
        return "unit" if self.unit_norm else "relu"


@dataclass(frozen=True)
class Search:
    """The nets whose loss stayed finite, best first, and a table of every candidate."""

    ranked: tuple[Net | ConvNet, ...]
    table: pd.DataFrame
    cuts: Array | None


def _ranked(grid: Sequence[Candidate], results: Sequence[Trained], objective: Objective) -> Search:
    table = pd.DataFrame(grid).assign(
        validation_score=[result.score if result.score > -np.inf else np.nan for result in results],
        best_epoch=[result.best_epoch for result in results],
        epochs=[result.epochs for result in results],
    )
    table = table.sort_values("validation_score", ascending=False, kind="stable")
    ranked = tuple(results[at].net for at in table.dropna().index)
    if not ranked:
        raise InputError("No net's loss stayed finite. Look for extreme values among the inputs.")
    return Search(ranked, table.reset_index(drop=True), objective.cuts)


def _grid(recipe: Recipe, rows: int) -> list[Candidate]:
    """In the paper's grid, large cohorts get batches twice or four times its own."""
    if recipe.net == "auto":
        batch = max(size for least, size in AUTO_BATCHES.items() if rows >= least)
        shapes = islice(cycle(AUTO_SHAPES), max(AUTO_NETS[recipe.search], recipe.least))
        return [Candidate(batch, layers, width, AUTO_RATE) for width, layers in shapes]
    factor = 1 if rows <= LARGE_ROWS else 2 if rows <= 2 * LARGE_ROWS else 4
    return [replace(each, batch=each.batch * factor) for each in GRIDS[recipe.search]]


def _train_stacks(
    grid: Sequence[Candidate],
    rows: Matrix,
    objective: Objective,
    validation: Validation,
    recipe: Recipe,
    runtime: Runtime,
) -> list[Trained]:
    """A stack for each batch size. Heavy work is cut into two more, and shared among processes.

    The cut depends on the data alone, so that the number of processes never changes a result.
    """
    is_heavy = len(rows) * (rows.shape[1] + 60) * (1 + objective.outputs / 10) > HEAVY_CELLS
    stacks: dict[tuple[int, int], list[int]] = {}
    for at, each in enumerate(grid):
        stacks.setdefault((each.batch, each.width % 2 * is_heavy), []).append(at)
    tasks = []
    for (batch, _), members in stacks.items():
        sizes = {at: [rows.shape[1], *[grid[at].width] * grid[at].layers, objective.outputs] for at in members}
        nets = [random_net(own, recipe.style, np.random.default_rng([recipe.seed, 0, at])) for at, own in sizes.items()]
        if recipe.periods is not None:
            # The heads start alike, so that a net that stops early has hazards that are nearly proportional.
            nets = [replace(net, head=net.head[[0] * objective.outputs]) for net in nets]
        schedule = Schedule(
            [grid[at].rate for at in members],
            batch,
            EPOCHS,
            recipe.seed * 1000 + batch,
            rows_per_epoch=ROWS_PER_EPOCH,
            device=runtime.device,
            sparsity=objective.sparsity,
            averaged=AUTO_AVERAGED if recipe.net == "auto" else 1,
        )
        tasks.append((nets, rows, objective.loss, schedule, validation))
    # A wide table's products are large enough for threads, which spare a second copy of torch. The widest
    # tables' stacks take turns: each holds hundreds of megabytes, which a thread's own heap doesn't give back.
    pays_to_share = is_heavy and rows.shape[1] <= SHARED_INPUTS
    share = None if not pays_to_share else "threads" if rows.shape[1] > WIDE_INPUTS else "processes"
    if runtime.is_shared(share, len(tasks)):
        with one_thread():
            results = runtime.map("Training nets", train, tasks, share=share)
    else:
        with runtime.bar("Training nets", total=len(grid)) as bar:
            results = [train(*task, bar.update) for task in tasks]
    by_number = {
        at: own
        for members, stack in zip(stacks.values(), results, strict=True)
        for at, own in zip(members, stack, strict=True)
    }
    return [by_number[at] for at in range(len(grid))]


def search_nets(
    inputs: Array, target: Target | Vector, training: Indices, validating: Indices, recipe: Recipe, runtime: Runtime
) -> Search:
    """Train the grid's nets on a table (rows, inputs) or on images (rows, height, width, channels)."""
    require_device(runtime.device)
    validating = sample(validating, VALIDATION_ROWS["table" if inputs.ndim == 2 else "images"], seed=recipe.seed)
    objective = make_objective(recipe.net, target, training, validating, recipe.periods)
    if recipe.uniformity:
        objective = replace(objective, loss=WithUniformity(objective.loss, recipe.uniformity))
    validation = Validation(inputs[validating], objective.score)
    if inputs.ndim == 2:
        grid = _grid(recipe, len(training))
        if recipe.net == "auto":
            epochs = np.clip(
                AUTO_PATIENCE * grid[0].batch / len(training), validation.patience / 2, validation.patience
            )
            validation = replace(validation, patience=round(epochs))
        return _ranked(grid, _train_stacks(grid, inputs[training], objective, validation, recipe, runtime), objective)
    grid, tasks = IMAGE_GRIDS[recipe.search], []
    for at, each in enumerate(grid):
        schedule = Schedule([each.rate], each.batch, EPOCHS, recipe.seed * 1000 + at, device=runtime.device)
        tasks.append((each.width, recipe.style, inputs, training, objective, schedule, validation))
    with one_thread():
        return _ranked(grid, runtime.map("Training nets", train_convolution, tasks, share="threads"), objective)
