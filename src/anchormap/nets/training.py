"""Nets fitted to each part of a cohort and calibrated on other rows, or taught to imitate a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, correlations, sample
from anchormap.messages import InputError
from anchormap.models.model import Patients
from anchormap.models.resampling import Part
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import log_risks
from anchormap.nets.model import ImageNets, Nets, filled_inputs, net_bounds, net_filler
from anchormap.nets.search import Recipe, search_nets
from anchormap.runtime import Runtime
from anchormap.survival.cox import Block, Design, Efron, baselines, efron
from anchormap.survival.horizons import episodes, period_weights
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column
from anchormap.tables.encoding import encode, input_codings, input_slices

LEAST_COMPETING, COMPETING_NETS = 20, 12


@dataclass(frozen=True)
class NetLearner:
    """A search by the `recipe`, of which the best `size` nets are kept.

    `periods` has the cuts of each part that gets a head for each period. Cox nets get their baselines when they are
    calibrated.
    """

    recipe: Recipe
    size: int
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
        codings = input_codings(patients.columns.values(), part.training) if patients.array is None else ()
        filler = net_filler(patients, codings, part.training) if codings else None
        bounds = net_bounds(patients, codings, part.taught, target.person)
        inputs = filled_inputs(patients, codings, filler, bounds) if patients.array is None else patients.array
        periods = self.periods.get(part.number)
        recipe = replace(self.recipe, seed=self.recipe.seed * part.of + part.number, periods=periods)
        search = search_nets(inputs, target, part.training, part.validating, recipe, runtime)
        # Few image nets are trained, and some must be left over to see whether the findings come back.
        size = self.size if patients.array is None else min(self.size, -(-len(search.ranked) // 2))
        ensemble, others = Ensemble(search.ranked[:size], cuts=search.cuts), search.ranked[size : 2 * size]
        if not isinstance(target, Outcome):
            ensemble = replace(ensemble, classes=target.levels or ())
        elif periods is not None:
            ensemble = replace(ensemble, periods=periods, weights=period_weights(target.take(part.taught), periods))
        if isinstance(target, Outcome) and target.competing.any():
            ensemble = replace(ensemble, competing=self._competing(target.other_causes, part, inputs, runtime))
        table = search.table.assign(explained=search.table.index < len(ensemble.nets))
        if patients.array is None:
            return Nets(codings, ensemble, others, table, filler=filler, held=bounds)
        return ImageNets((), ensemble, others, table, inputs.shape[1:])


# Slopes are thought to lie about this far from 1 beforehand, so that a few events move them little.
SLOPE_SPREAD = 0.5
# A slope of 0 or less would lose or reverse the rows' order. The departures of the periods may vanish.
BOUNDS = np.array([(0.1, 5.0), (0.0, 5.0)])
# This many rows give a slope to about a hundredth.
SLOPE_ROWS = 20_000
# Nets that agree less than this calls for have learned little, and their own slopes are mostly the prior's.
MOST_STRETCH = 1.5
# With few events those slopes are unsure, and averaging is a shrinkage worth keeping. So many earn half the stretch.
STRETCH_EVENTS = 100


def with_baselines(ensemble: Ensemble, risks: Matrix, outcome: Outcome, strata: int) -> Ensemble:
    """Efron's, from some rows' log `risks` as (rows, periods)."""
    hazards = baselines(risks, outcome, strata, efron, ensemble.periods)
    return replace(ensemble, baseline=hazards[0]) if outcome.stratum is None else replace(ensemble, strata=hazards)


def _block(ensemble: Ensemble, risks: Matrix, outcome: Outcome) -> Block:
    """Episodes' one log risk and their period's departure from it. The offset makes a coefficient its slope less 1."""
    rows, period, own = episodes(outcome, ensemble.periods)
    mean, log_risk = (risks @ ensemble.weights)[rows], risks[rows, period]
    own = own if own.weight is None else replace(own, weight=own.weight / own.weight.mean())
    return Block(np.column_stack([mean, log_risk - mean]), own, offset=log_risk)


def _slopes(held: Sequence[Block], outcome: Outcome) -> Vector:
    """The two that are likeliest. Rows are compared only with those that the same nets answered for."""
    blocks = [each for each in held if each.outcome.event.any()]
    return 1 + Design(blocks, outcome, Efron).lbfgs(SLOPE_SPREAD**-2, BOUNDS - 1) if blocks else np.ones(2)


def _mixed(ensemble: Ensemble, mixing: Matrix, risks: Matrix, part: Part, outcome: Outcome) -> Ensemble:
    """With the periods' log risks multiplied by a matrix, and baselines to match."""
    nets = tuple(replace(net, head=(mixing @ net.head).astype(net.head.dtype)) for net in ensemble.nets)
    taught = outcome.take(part.taught)
    return with_baselines(replace(ensemble, nets=nets), risks[part.taught] @ mixing.T, taught, outcome.strata)


def _calibrated(
    ensembles: Sequence[Ensemble], risks: Sequence[Matrix], parts: Sequence[Part], outcome: Outcome
) -> list[Ensemble]:
    """A fold is judged by its own rows, so its slopes come from the others'. A split has only its validation rows."""
    held, found = [], []
    for ensemble, own, part in zip(ensembles, risks, parts, strict=True):
        rows = part.view_rows[outcome.known[part.view_rows]] if len(parts) > 1 else part.validating
        rows = sample(rows, SLOPE_ROWS, seed=0)
        held.append(_block(ensemble, own[rows], outcome.take(rows)))
    for at, (ensemble, own, part) in enumerate(zip(ensembles, risks, parts, strict=True)):
        overall, departures = _slopes([*held[:at], *held[at + 1 :]] or held, outcome)
        mixing = departures * np.eye(len(ensemble.weights)) + (overall - departures) * ensemble.weights
        found.append(_mixed(ensemble, mixing, own, part, outcome))
    return found


def _stretched(
    ensembles: Sequence[Ensemble], risks: Sequence[Matrix], parts: Sequence[Part], outcome: Outcome
) -> list[Ensemble]:
    """If each model's slope is 1, its covariance with the truth is its variance. Their mean keeps that covariance and
    has less variance, so its slope is the ratio of the two, which takes no outcome."""
    own = np.array([each @ ensemble.weights for ensemble, each in zip(ensembles, risks, strict=True)], float)
    stretch = np.clip(own.var(axis=1).mean() / (own.mean(axis=0).var() or np.inf), 1, MOST_STRETCH)
    events = outcome.take(outcome.known).events
    stretch **= events / (events + STRETCH_EVENTS)
    return [
        _mixed(ensemble, stretch * np.eye(len(ensemble.weights)), each, part, outcome)
        for ensemble, each, part in zip(ensembles, risks, parts, strict=True)
    ]


Rescale = Callable[[Sequence[Ensemble], Sequence[Matrix], Sequence[Part], Outcome], list[Ensemble]]


def _rescaled(
    rescale: Rescale, models: Sequence[Nets], parts: Sequence[Part], patients: Patients, outcome: Outcome
) -> list[Nets]:
    """Each cause's Cox nets. The embedding is unchanged, and so are DeepHit's own nets."""

    def of_cause(ensembles: Sequence[Ensemble], cause: Outcome) -> list[Ensemble]:
        risks = [
            log_risks(ensemble, model.inputs(patients), patients.device, np.arange(patients.size))
            for model, ensemble in zip(models, ensembles, strict=True)
        ]
        return rescale(ensembles, risks, parts, cause)

    ensembles = [model.ensemble for model in models]
    if ensembles[0].is_cox:
        ensembles = of_cause(ensembles, outcome)
    if others := [each.competing for each in ensembles if each.competing is not None]:
        pairs = zip(ensembles, of_cause(others, outcome.other_causes), strict=True)
        ensembles = [replace(each, competing=competing) for each, competing in pairs]
    return [replace(model, ensemble=ensemble) for model, ensemble in zip(models, ensembles, strict=True)]


def calibrated(models: Sequence[Nets], parts: Sequence[Part], patients: Patients, outcome: Outcome) -> list[Nets]:
    """Each part's model, with its heads rescaled by rows that it didn't learn from, and its baselines.

    A net that is stopped early has its rows in a good order long before their risks are far enough apart.
    """
    return _rescaled(_calibrated, models, parts, patients, outcome)


def for_averaging(models: Sequence[Nets], parts: Sequence[Part], patients: Patients, outcome: Outcome) -> list[Nets]:
    """Calibrated models, rescaled so that their mean is calibrated instead."""
    return _rescaled(_stretched, models, parts, patients, outcome) if len(models) > 1 else list(models)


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
    """Nets for a model that has no embedding. No outcome is used, so any row may teach.

    A net's embedding keeps a trace of every input, even of one that the model ignores. So the first nets only show
    which features it uses, and the second learn from those alone.
    """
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
