"""The linear Cox model that the net is set beside."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Indices, Vector, sample
from anchormap.models.predictions import pool
from anchormap.survival.cox import fit_linear_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.encoding import encode, learn_coding
from anchormap.tables.split import Role
from anchormap.workflows.explaining.cohort import LEAST, Cohort
from anchormap.workflows.explaining.training import Fit

LINEAR_FOLDS = 5
LINEAR_ROWS = 200_000


def _linear_risk(cohort: Cohort, outcome: Outcome, fit: Fit, tested: Indices, seed: int) -> Vector:
    """A linear Cox model's log risk for every tested row, from the net's own training rows.

    Without training rows, it is cross-validated on the tested ones. The ridge is slight unless there are
    many inputs for each event.
    """
    training, columns = fit.part.training, cohort.features.columns
    splits = [(training, tested)]
    if outcome.event[training].sum() < LEAST[Role.TRAIN][1]:
        fold = np.random.default_rng(seed).permutation(len(tested)) % LINEAR_FOLDS
        splits = [(tested[fold != number], tested[fold == number]) for number in range(LINEAR_FOLDS)]
    net_inputs = fit.outputs.net_inputs if fit.brought is None else None
    inputs = (
        net_inputs.inputs if net_inputs else encode([learn_coding(column, splits[0][0]) for column in columns], columns)
    )
    risk = np.zeros(len(inputs))
    for taught, held in splits:
        taught = sample(taught, LINEAR_ROWS, seed=seed)
        ridge = 1 + inputs.shape[1] ** 2 / max(outcome.event[taught].sum(), 1)
        beta = fit_linear_cox(inputs[taught], outcome.take(taught), ridge=ridge)
        risk[held] = (inputs[held] - inputs[taught].mean(axis=0)) @ beta.astype(inputs.dtype)
    return risk


def linear_risk(cohort: Cohort, fits: Sequence[Fit], *, seed: int) -> Vector | None:
    """Each test row's log risk, from the model of its own fold. Images and classes have no such rival."""
    if (outcome := cohort.outcome) is None or not cohort.features.columns or cohort.images is not None:
        return None
    tested = cohort.tested[outcome.known[cohort.tested]]
    risks = [_linear_risk(cohort, outcome, fit, tested[cohort.fold[tested] == at], seed) for at, fit in enumerate(fits)]
    return pool(risks, cohort.fold)
