"""A user's models from cross-validation: which of them held out each row, and embeddings that were stacked unsaid."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import scipy
from scipy.optimize import linear_sum_assignment

from anchormap.arrays import Array, Indices, Matrix, name_rows, thinned, unit_rows
from anchormap.evaluation.judge import fold_concordance
from anchormap.explaining.anchors.mixture import principal_components
from anchormap.explaining.settings import CohortSettings
from anchormap.files.numbers import level_key
from anchormap.files.table import Table
from anchormap.messages import InputError, count, listing
from anchormap.models.libraries import as_brought
from anchormap.models.model import ModelAnswers, Outputs
from anchormap.models.predictions import log_risk_of, pool
from anchormap.models.predictor import Predictor
from anchormap.models.resampling import Folds, Part, Role
from anchormap.survival.concordance import harrell
from anchormap.survival.cox import pairwise_logrank
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import category_column

MOST_FOLDS = 20


def given_models(model: object) -> list[ModelAnswers | Predictor]:
    """All that `model` holds, in the order given."""
    several = list(model.values()) if isinstance(model, Mapping) else model
    return [] if model is None else list(map(as_brought, several if isinstance(several, list | tuple) else [model]))


def _by_value(level: str) -> tuple[float, list[int | str]]:
    """So that fold 10 follows fold 9, and fold_10 follows fold_9."""
    number = pd.to_numeric(level, errors="coerce")
    return np.nan_to_num(number), [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", level))]


def read_folds(table: Table, ids: Array, order: Indices, settings: CohortSettings) -> tuple[Indices, Folds] | None:
    """The roles and the folds of --fold-column. Each fold is viewed, and the others give its model's directions."""
    if settings.fold_column is None:
        return None
    column = category_column(table, name := table.find(settings.fold_column, "--fold-column"))
    if not column.known.all():
        raise InputError(
            f"Column '{name}' (--fold-column) is empty in {name_rows(~column.known)}. "
            "Give each row the fold that held it out, or leave those rows out with --where."
        )
    levels = column.levels or ()
    if not 2 <= len(levels) <= MOST_FOLDS:
        raise InputError(
            f"Column '{name}' (--fold-column) has {count(len(levels), 'value')}. Give 2 to {MOST_FOLDS} folds."
        )
    names = tuple(sorted(levels, key=_by_value))
    fold = np.array([names.index(level) for level in levels])[column.values.astype(int)]
    if (parted := pd.Series(fold).groupby(ids).transform("nunique").to_numpy() > 1).any():
        raise InputError(
            f"These ids stand in two folds, so a model learned from those whom it is to judge: "
            f"{listing(dict.fromkeys(ids[parted]))}. Keep all the rows of one id in one fold."
        )
    none, own = order[:0], fold[order]
    parts = [Part(none, none, order[own != at], order[own == at], at, len(names)) for at in range(len(names))]
    return np.full(len(ids), Role.VIEW), Folds(parts, fold, names)


def fold_models(model: object, folds: Folds) -> list[ModelAnswers | Predictor]:
    """One model, or one for each fold in the folds' order."""
    models = given_models(model)
    if isinstance(model, Mapping):
        by_fold = dict(zip((level_key(str(key)) for key in model), models, strict=True))
        if sorted(by_fold) != sorted(keys := [level_key(name) for name in folds.names]):
            raise InputError(
                f"The models are for the folds {listing(map(str, model))}, and --fold-column has "
                f"{listing(folds.names)}. Give one for each."
            )
        return [by_fold[key] for key in keys]
    if isinstance(model, list | tuple) and len(models) != len(folds.names):
        raise InputError(
            f"There are {count(len(models), 'model')} and {len(folds.names)} folds ({listing(folds.names)}). Give one "
            "for each fold, in that order; or one embedding, with each row from its own fold's model."
        )
    return models


# Standard errors that chance seldom passes, even for the likeliest of all the orders.
MISPLACED = 4.0


def require_in_order(answers: Sequence[Outputs], folds: Folds, outcome: Outcome | None) -> None:
    """A model does worst on the rows that it didn't see. Refuse where those are clearly another fold's."""
    risks = [own for each in answers if (own := log_risk_of(each, np.arange(len(folds.fold)))) is not None]
    if outcome is None or len(risks) < 2:
        return
    rows = np.flatnonzero(outcome.known)
    known, fold, scores = outcome.take(rows), folds.fold[rows], np.array(risks)[:, rows]
    table = [harrell(scores[:, fold == at], known.take(fold == at)) for at in range(len(risks))]
    likeliest = linear_sum_assignment(np.nan_to_num(table))[1]
    given, other = (fold_concordance(pool(list(scores), own), known, fold) for own in (fold, likeliest[fold]))
    seeming = listing((folds.names[at] for at in np.argsort(likeliest)), most=MOST_FOLDS)
    gain, low, _ = (given - other).estimate(known)
    if gain > MISPLACED * (gain - low) / scipy.stats.norm.isf(LEVEL / 2):
        raise InputError(
            "The models seem to be out of order: they predict the folds that they should not have seen clearly better "
            f"than others. In the order given, they seem to have held out {seeming}. "
            f"Give them in the order {listing(folds.names, most=MOST_FOLDS)}."
        )


# These rows and axes show how each of twenty folds is spread.
CHECKED_ROWS, CHECKED_AXES = 4_000, 32
# A column of folds stands near one end of even the widest table.
CHECKED_COLUMNS = 100
# Each half of a level needs some rows to have a covariance. Folds are about equal, even where they keep sites whole.
LEAST_ROWS, MOST_UNEVEN = 12, 2.0
# Cosines between covariances. Halves of noise agree by about 0, and kinds of patient in one model's axes agree with
# each other nearly as well as with themselves.
OWN_AXES, SHARED_AXES = 0.25, 0.4
# In a few dimensions, chance alone gives such cosines. It doesn't give so many deviations, even among all the columns.
SHUFFLES, BEYOND_CHANCE = 100, 6.0
# Folds are dealt at random, so they fare alike.
ALIKE = 0.001


def _fold_like(table: Table, rows: Indices, skipped: set[str]) -> Iterator[tuple[str, Indices]]:
    """The columns that deal these rows into a few sets of about one size."""
    names, own = [name for name in table.columns if name not in skipped], table.take(rows)
    for name in dict.fromkeys(names[:CHECKED_COLUMNS] + names[-CHECKED_COLUMNS:]):
        sizes = np.bincount(level := pd.factorize(own.text(name), use_na_sentinel=False)[0])
        if 2 <= len(sizes) <= MOST_FOLDS and sizes.min() >= max(LEAST_ROWS, sizes.max() / MOST_UNEVEN):
            yield name, level


def _have_own_axes(points: Matrix, level: Indices) -> bool:
    """Whether two halves of a level are spread along the same axes, and two levels are not."""

    def shape(own: Matrix) -> Matrix:
        covariance = np.cov(own.T)
        return (covariance - np.eye(len(covariance)) * covariance.diagonal().mean()).ravel()

    levels = [points[level == at] for at in range(level.max() + 1)]
    first, second = (unit_rows(np.array([shape(own[half::2]) for own in levels])) for half in (0, 1))
    cosines = (first @ second.T + second @ first.T) / 2
    within, between = (
        cosines.diagonal().mean(),
        np.mean([cosines[pair] for pair in combinations(range(len(levels)), 2)]),
    )
    if within < OWN_AXES or between > SHARED_AXES * within:
        return False

    def spread(dealt: Indices) -> float:
        return float(np.var([shape(points[dealt == at]) for at in range(len(levels))], axis=0).sum())

    rng = np.random.default_rng(0)
    by_chance = [spread(rng.permutation(level)) for _ in range(SHUFFLES)]
    return bool(spread(level) > np.mean(by_chance) + BEYOND_CHANCE * np.std(by_chance))


def refuse_stacked(embedding: Matrix, table: Table, order: Indices, target: Target, skipped: set[str]) -> None:
    """Refuse one embedding where a column looks like folds, and each of its levels has axes of its own."""
    if embedding.shape[1] < 3:
        return
    rows, points = thinned(order[target.known[order]], CHECKED_ROWS), None
    for name, level in _fold_like(table, rows, skipped):
        points = principal_components(embedding[rows].astype(float), CHECKED_AXES) if points is None else points
        if not _have_own_axes(points, level):
            continue
        if isinstance(target, Outcome):
            pairs = pairwise_logrank(target.take(rows), level).values()
            p_value = min(pairs) * len(pairs)
        else:
            p_value = scipy.stats.chi2_contingency(pd.crosstab(level, target.values[rows])).pvalue
        if p_value > ALIKE:
            raise InputError(
                f"The embedding has other axes for each value of '{name}', as when the held-out rows of several models "
                f"are stacked. Its anchors would be those models. If so, give --fold-column {name}. "
                f"If one model embedded every row, give --vouch {name}."
            )
