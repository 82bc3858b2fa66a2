"""A row gains nothing by withholding what it reported before."""

from dataclasses import replace

import numpy as np

from anchormap.arrays import Mask, Matrix
from anchormap.ratings.method import Method, Scored, score_rows
from anchormap.ratings.preparation import standardise
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime

WITHDRAWN_BELOW, LEAST_REPORTERS = 0.1, 30
"""A measure is withdrawn for all if fewer than this share of at least so many earlier reporters still give it."""
LEAST_LIKENESS, LIKENESS_CELLS = 0.1, 300
"""Ids such as 1, 2, 3 may name other rows in another table. So many shared values show that by their correlation."""


def _are_others(before: Matrix, now: Matrix) -> bool:
    shared = ~np.isnan(before + now)
    return shared.sum() >= LIKENESS_CELLS and np.corrcoef(before[shared], now[shared])[0, 1] < LEAST_LIKENESS


def carried(method: Method, rows: Rows, earlier: Rows, offered: Mask, runtime: Runtime) -> tuple[Rows, Mask]:
    """The rows with their `earlier` values in their gaps wherever that lowers the score, and which rows those are.

    `earlier` has a line for each row, all gaps for a new one. Only the measures that are still `offered` are carried.
    """
    measures, had, has = method.linear.measures, ~np.isnan(earlier.values), ~np.isnan(rows.values)
    is_withdrawn = (had.sum(axis=0) >= LEAST_REPORTERS) & ((had & has).sum(axis=0) < WITHDRAWN_BELOW * had.sum(axis=0))
    withheld = had & ~has & offered & ~is_withdrawn & has.any(axis=1, keepdims=True)
    if not withheld.any() or _are_others(standardise(earlier.values, measures), standardise(rows.values, measures)):
        return rows, np.zeros(len(has), bool)

    def with_earlier(cells: Mask) -> Rows:
        noise = None if rows.noise is None or earlier.noise is None else np.where(cells, earlier.noise, rows.noise)
        return replace(rows, values=np.where(cells, earlier.values, rows.values), noise=noise)

    some, gains = np.flatnonzero(withheld.any(axis=1)), np.zeros(len(has), bool)
    now, then = (score_rows(method, each.take(some), runtime).score for each in (rows, with_earlier(withheld)))
    gains[some] = now > then + 1e-9
    return with_earlier(withheld & gains[:, None]), gains


def score_later(method: Method, rows: Rows, earlier: Rows, offered: Mask, runtime: Runtime) -> Scored:
    counted, is_withheld = carried(method, rows, earlier, offered, runtime)
    return score_rows(method, counted, runtime)._replace(is_withheld=is_withheld)
