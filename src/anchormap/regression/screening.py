"""The features that are worth trying, of a table with very many."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector, chunks, known_mean, unit_rows
from anchormap.histories.readings import summary_name
from anchormap.survival.cox import Likelihood, fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

MOST_FEATURES = 60
# With a few interactions, that is the longest formula that still fits on a page.
MOST_SUMMARIES = 22
# The cost is that of Foster and George (1994). The ridge is that of effects of about 0.25 a standard deviation.
COST, RIDGE = 2.0, 16.0


def _ranks(column: Column, rows: Indices, residuals: Vector) -> Vector:
    """Standardised, with gaps in the middle. A category is its most telling level."""
    values = column.values[rows]
    if column.levels is not None:
        levels = values[:, None] == np.arange(len(column.levels))
        values = levels[:, np.argmax((residuals @ levels) ** 2 / (levels.sum(axis=0) + 1))] * 1.0
    ranks = pd.Series(values).rank().to_numpy()
    ranks = np.nan_to_num(ranks - known_mean(ranks))
    return ranks / (ranks.std() or 1)


def _forward(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str]) -> list[Column]:
    """A history's summaries repeat each other, so each is taken for what it adds to those before, by a score test. The
    table's columns and the last values enter freely, and the others must pay for being one of many."""
    own, columns = outcome.take(rows), sorted(columns, key=lambda each: each.name)
    residuals, plain = Likelihood(np.zeros(len(rows)), own).residuals, np.array(list(map(is_plain, columns)))
    x = np.column_stack([_ranks(column, rows, residuals) for column in columns])
    # The likelihood is taken as quadratic around the fit of the plain ones, which is near the best.
    beta = fit_cox(x[:, plain], own, ridge=RIDGE, tolerance=1e-2).beta if plain.any() else np.zeros(0)
    information = (near := Likelihood(x[:, plain] @ beta, own)).information(x)
    trust = min(1.0, np.trace(information) / max((near.scores(x) ** 2).sum(), 1e-12)) if own.is_robust else 1.0
    score, chosen = trust * (near.residuals @ x + information[:, plain] @ beta), list[Column]()
    information = trust * information + RIDGE * np.eye(len(score))
    # Where the plain ones would fill the formula, another only takes the place of the weakest of them.
    cost = COST * np.log(len(columns)) / (4 if plain.sum() > MOST_SUMMARIES else 1)
    costs = np.where([each.name in first for each in columns], -1e9, ~plain * cost)
    while len(chosen) < max(MOST_SUMMARIES, len(first)):
        gains = score**2 / np.maximum(information.diagonal(), 1e-9) - costs
        if not gains[best := int(np.argmax(gains))] > 0:
            break
        chosen.append(columns[best])
        through, costs[best] = information[best] / information[best, best], np.inf
        score, information = score - through * score[best], information - np.outer(through, information[best])
    return chosen or [columns[int(np.argmax(gains))]]


def is_plain(column: Column) -> bool:
    """Whether it is the table's own, or a measure's last value."""
    return not column.measure or column.name == summary_name("last", column.measure)


def screened(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str] = ()) -> list[Column]:
    """The features that go most with the rows' outcomes, by their rank or its distance from the middle. Those
    named `first` lead, and then the strongest."""
    if any(column.measure for column in columns):
        return _forward(columns, rows, outcome, first)
    aim = Likelihood(np.zeros(len(rows)), outcome.take(rows)).residuals
    aim, strengths = (aim - aim.mean()) / (np.linalg.norm(aim - aim.mean()) or 1), []
    for part in chunks(len(columns), width=4 * len(rows)):
        ranks = pd.DataFrame(np.array([column.values[rows] for column in columns[part]]).T).rank(pct=True).to_numpy()
        filled = np.nan_to_num(ranks - 0.5)
        shapes = (filled, np.abs(filled), np.isnan(ranks) * 1.0)
        strengths += list(np.sum([(unit_rows((each - each.mean(axis=0)).T) @ aim) ** 2 for each in shapes], axis=0))
    for at, column in enumerate(columns):
        codes, distinct = pd.factorize(column.values[rows], use_na_sentinel=False)
        if column.levels is not None or (~np.isnan(distinct)).sum() <= 2:
            strengths[at] = (np.bincount(codes, aim) ** 2 / np.bincount(codes)).sum() - len(distinct) / len(rows)
    # Only features that order the rows alike tie, and nothing but their names tells those apart.
    order = sorted(
        range(len(columns)), key=lambda at: (columns[at].name not in first, -round(strengths[at], 12), columns[at].name)
    )
    return [columns[at] for at in order[:MOST_FEATURES]]
