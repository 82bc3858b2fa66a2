"""The features that are worth trying, of a table with very many."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, chunks, unit_rows
from anchormap.survival.cox import Likelihood
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

MOST_FEATURES = 60


def screened(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str] = ()) -> list[Column]:
    """The features that go most with the rows' outcomes, by their rank or its distance from the middle. Those
    named `first` lead, and then the strongest."""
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
