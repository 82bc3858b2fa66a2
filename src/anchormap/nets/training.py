"""Nets fitted to one part of a cohort, or taught to imitate a model that has no embedding.

A net's embedding keeps a trace of every input, even of one that the model ignores. So the first nets only show
which features it uses, and the second learn from those alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, correlations
from anchormap.messages import InputError
from anchormap.models.model import Patients
from anchormap.models.resampling import Part
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import log_risks
from anchormap.nets.model import ImageNets, Nets, filled_inputs, net_bounds, net_filler
from anchormap.nets.search import Recipe, search_nets
from anchormap.runtime import Runtime
from anchormap.survival.horizons import period_weights
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column
from anchormap.tables.encoding import encode, input_codings, input_slices

LEAST_COMPETING, COMPETING_NETS = 20, 12


@dataclass(frozen=True)
class NetLearner:
    """A search by the `recipe`, of which the best `size` nets are kept. Images' paths may be in an `image_column`.

    `periods` has the cuts of each part that gets a head for each period. Cox nets get their baselines when they are
    calibrated.
    """

    recipe: Recipe
    size: int
    image_column: str | None = None
    periods: Mapping[int, Vector] = field(default_factory=dict)

    def _competing(self, others: Outcome, part: Part, inputs: Array, runtime: Runtime) -> Ensemble:
        """Cox nets for the other causes. They are never explained, so the quick search will do."""
        if others.event[part.training].sum() < LEAST_COMPETING or not others.event[part.validating].any():
            return Ensemble(())
        recipe = Recipe("quick", "auto" if self.recipe.net == "auto" else "deepsurv", seed=self.recipe.seed)
        return Ensemble(
            search_nets(inputs, others, part.training, part.validating, recipe, runtime).ranked[:COMPETING_NETS]
        )

    def __call__(self, patients: Patients, target: Target, part: Part, runtime: Runtime) -> Nets:
        codings = input_codings(patients.columns.values(), part.training) if patients.images is None else ()
        filler = net_filler(patients, codings, part.training) if codings else None
        bounds = net_bounds(patients, codings, part.taught, target.person)
        inputs = filled_inputs(patients, codings, filler, bounds) if patients.images is None else patients.images
        periods = self.periods.get(part.number)
        recipe = replace(self.recipe, seed=self.recipe.seed * part.of + part.number, periods=periods)
        search = search_nets(inputs, target, part.training, part.validating, recipe, runtime)
        # Few image nets are trained, and some must be left over to see whether the findings come back.
        size = self.size if patients.images is None else min(self.size, -(-len(search.ranked) // 2))
        ensemble, others = Ensemble(search.ranked[:size], cuts=search.cuts), search.ranked[size : 2 * size]
        if not isinstance(target, Outcome):
            ensemble = replace(ensemble, classes=target.levels or ())
        elif periods is not None:
            ensemble = replace(ensemble, periods=periods, weights=period_weights(target.take(part.taught), periods))
        if isinstance(target, Outcome) and target.competing.any():
            ensemble = replace(ensemble, competing=self._competing(target.other_causes, part, inputs, runtime))
        table = search.table.assign(explained=search.table.index < len(ensemble.nets))
        if patients.images is None:
            return Nets(codings, ensemble, others, table, filler=filler, held=bounds)
        return ImageNets((), ensemble, others, table, inputs.shape[1:], self.image_column)


HELD_SHARE, ROWS_PER_EPOCH, MOST_FEATURES, NETS = 0.15, 4_000, 200, 8
LEAST_IMPORTANCE = 0.001


def _teach(
    columns: Sequence[Column], answers: Vector, rows: Sequence[Indices], seed: int, runtime: Runtime
) -> tuple[Nets, float]:
    """The nets, and the share of the variance of the answers that they give on held-out rows."""
    held, validating, training = rows
    codings, mean, scale = input_codings(columns, training), answers.mean(), answers.std()
    inputs, repeated = encode(codings, columns), np.tile(training, -(-ROWS_PER_EPOCH // len(training)))
    search = search_nets(inputs, (answers - mean) / scale, repeated, validating, Recipe("quick", seed=seed), runtime)
    shifts = [mean * np.eye(net.width + 1)[-1:] for net in search.ranked]
    nets = tuple(replace(net, head=net.head * scale + shift) for net, shift in zip(search.ranked, shifts, strict=True))
    errors = log_risks(Ensemble(nets[:NETS]), inputs, "cpu", held)[:, 0] - answers[held]
    table = search.table.assign(explained=search.table.index < NETS)
    fidelity = float(1 - (errors**2).mean() / (answers[held].var() or scale**2))
    return Nets(codings, Ensemble(nets[:NETS]), nets[NETS : 2 * NETS], table), fidelity


def _importances(found: Nets, columns: Sequence[Column], rows: Indices, answers: Vector) -> Vector:
    """How much worse the imitation gets, against the answers' variance, when each feature is shuffled."""

    def error(inputs: Matrix) -> float:
        own = log_risks(found.ensemble, inputs, "cpu", np.arange(len(rows)))[:, 0]
        return float(((own - answers[rows]) ** 2).mean())

    inputs, errors = encode(found.codings, [column.take(rows) for column in columns]), []
    for own in input_slices(found.codings).values():
        shuffled = inputs.copy()
        shuffled[:, own] = np.roll(inputs[:, own], 1, axis=0)
        errors.append(error(shuffled))
    return (np.array(errors) - error(inputs)) / (2 * answers.var())


def imitate(
    columns: Sequence[Column], answers: Vector, order: Indices, seed: int, runtime: Runtime
) -> tuple[Nets, float]:
    """No outcome is used, so any row may teach."""
    if not columns or not np.ptp(answers) > 0:
        raise InputError("Your model gives every row the same risk, or the table has no features to imitate it from.")
    rows = np.split(
        np.random.default_rng(seed).permutation(order), np.arange(1, 3) * max(3, int(HELD_SHARE * len(order)))
    )
    if len(columns) > MOST_FEATURES:
        values = np.array([np.nan_to_num(column.values[rows[2]]) for column in columns]).T
        strength = np.abs(correlations(values, answers[rows[2], None]))[:, 0]
        columns = [columns[at] for at in np.sort(np.argsort(-strength)[:MOST_FEATURES])]
    columns = sorted(columns, key=lambda column: column.name)
    first = _teach(columns, answers, rows, seed, runtime)
    importances = _importances(first[0], columns, np.r_[rows[1], rows[2]][:3_000], answers)
    used = [
        column
        for column, own in zip(columns, importances, strict=True)
        if own >= min(LEAST_IMPORTANCE, importances.max())
    ]
    return first if len(used) == len(columns) else _teach(used, answers, rows, seed, runtime)
