"""A row gains nothing by withholding what it reported before."""

from dataclasses import replace

import numpy as np

from anchormap.arrays import Mask
from anchormap.ratings.method import Method, Scored, score_rows
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime


def score_later(method: Method, rows: Rows, earlier: Rows, runtime: Runtime) -> tuple[Rows, Scored]:
    """The rows with their `earlier` values in their gaps wherever that lowers the score, and their scores.

    `earlier` has a line for each row, all gaps for a new one.
    """
    has, gains = ~np.isnan(rows.values), np.zeros(len(rows.ids), bool)
    withheld = ~np.isnan(earlier.values) & ~has & has.any(axis=1, keepdims=True)

    def with_earlier(cells: Mask) -> Rows:
        noise = None if rows.noise is None or earlier.noise is None else np.where(cells, earlier.noise, rows.noise)
        return replace(rows, values=np.where(cells, earlier.values, rows.values), noise=noise)

    if len(some := np.flatnonzero(withheld.any(axis=1))):
        now, then = (score_rows(method, each.take(some), runtime).score for each in (rows, with_earlier(withheld)))
        gains[some] = now > then + 1e-9
    counted = with_earlier(withheld & gains[:, None])
    return counted, score_rows(method, counted, runtime)._replace(is_withheld=gains)
