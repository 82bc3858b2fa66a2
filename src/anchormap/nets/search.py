"""The search over survival nets (Chen 2023, App. B)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, sample
from anchormap.messages import InputError
from anchormap.models.weights import Ensemble, Net, random_net
from anchormap.nets.embed import run_nets
from anchormap.nets.survival_losses import CoxLoss
from anchormap.nets.trainer import Schedule, Trained, Validation, one_thread, require_device, train
from anchormap.runtime import Runtime
from anchormap.survival.concordance import harrell
from anchormap.survival.cox import breslow
from anchormap.tables.outcome import Outcome

EPOCHS = 100
VALIDATION_ROWS = 20_000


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


@dataclass(frozen=True)
class Recipe:
    """What to search for."""

    search: str = "full"
    unit_norm: bool = True
    seed: int = 0


@dataclass(frozen=True)
class Search:
    """The nets whose loss stayed finite, best first, and a table of every candidate."""

    ranked: tuple[Net, ...]
    table: pd.DataFrame


def _starting_net(candidate: Candidate, number: int, inputs: int, recipe: Recipe) -> Net:
    sizes = [inputs, *[candidate.width] * candidate.layers, 1]
    style = "unit" if recipe.unit_norm else "relu"
    return random_net(sizes, style, np.random.default_rng([recipe.seed, 0, number]))


def _ranked(grid: Sequence[Candidate], results: Sequence[Trained]) -> Search:
    table = pd.DataFrame(grid).assign(
        validation_concordance=[result.score if result.score > -np.inf else np.nan for result in results],
        best_epoch=[result.best_epoch for result in results],
        epochs=[result.epochs for result in results],
    )
    table = table.sort_values("validation_concordance", ascending=False, kind="stable")
    ranked = tuple(results[at].net for at in table.dropna().index)
    if not ranked:
        raise InputError("No net's loss stayed finite. Look for extreme values among the features.")
    return Search(ranked, table.reset_index(drop=True))


def search_nets(
    inputs: Matrix, outcome: Outcome, training: Indices, validating: Indices, recipe: Recipe, runtime: Runtime
) -> Search:
    """Train the grid's nets, a stack for each batch size, and rank them on the validation rows."""
    require_device(runtime.device)
    grid = GRIDS[recipe.search]
    validating = sample(validating, VALIDATION_ROWS, seed=recipe.seed)
    taught, held = outcome.take(training), outcome.take(validating)
    loss = CoxLoss(taught.time, taught.event)
    validation = Validation(inputs[validating], lambda outputs: harrell(outputs[:, 0], held.time, held.event))
    rows = inputs[training]
    with runtime.bar("Training nets", total=len(grid)) as bar, one_thread():
        tasks = []
        for batch in sorted({candidate.batch for candidate in grid}):
            members = [(at, candidate) for at, candidate in enumerate(grid) if candidate.batch == batch]
            nets = [_starting_net(candidate, at, inputs.shape[1], recipe) for at, candidate in members]
            rates = [candidate.rate for _, candidate in members]
            schedule = Schedule(rates, batch, EPOCHS, recipe.seed * 1000 + batch, device=runtime.device)
            tasks.append((nets, rows, loss, schedule, validation, bar.update))
        stacks = runtime.map("Stacks", train, tasks)
    return _ranked(grid, [result for stack in stacks for result in stack])


def make_ensemble(nets: Sequence[Net], inputs: Matrix, outcome: Outcome, *, device: str) -> Ensemble:
    """The nets with the Breslow baseline of their mean log risk on these training rows."""
    log_risk = np.concatenate([outputs.mean(axis=0)[0] for _, outputs in run_nets(nets, inputs, device)])
    return Ensemble(tuple(nets), breslow(log_risk, outcome.time, outcome.event))
