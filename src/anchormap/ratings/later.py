"""Rows of a later table: none gains by withholding a value, and each says what was not taken as given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Array, Mask
from anchormap.ratings.field import Field
from anchormap.ratings.method import Method, Scored, score_rows
from anchormap.ratings.preparation import CLIP, standardise
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from anchormap.tables.notes import joined_notes, remarks

GAP_REMARKS = {"fill": "was filled in", "reweight": "was left out"}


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


def _own_remarks(field: Field, columns: Sequence[Column], counted: Rows) -> Iterator[tuple[str, Mask]]:
    scorer = field.method.linear
    is_held = np.abs(standardise(counted.values, scorer.measures, np.inf)) > scorer.bounds(counted)
    for at, (measure, column) in enumerate(zip(field.table.layout.measures, columns, strict=True)):
        yield f"{measure.name} was carried forward", ~column.known & ~np.isnan(counted.values[:, at])
        yield f"{measure.name} was held at {CLIP:g} standard deviations", is_held[:, at]
        if counted.noise is not None and measure.precision and measure.precision.typical:
            is_typical = np.isclose(counted.noise[:, at], measure.precision.typical / measure.coding.scale**2, atol=0)
            yield f"{measure.name} counts as being of typical precision", is_typical
    if (peers := field.table.layout.peers) is not None:
        fitted, own = field.peers(counted)
        yield f"{peers} is an unseen category", ~np.isin(own, fitted)


def score_notes(field: Field, columns: Sequence[Column], counted: Rows) -> Array:
    """The column `notes`. `columns` are the measures as read, and the `counted` rows have what was carried forward."""
    codings, gap = [measure.coding for measure in field.table.layout.measures], field.method.linear.gaps.name
    used = [replace(column, values=own) for column, own in zip(columns, counted.values.T, strict=True)]
    said = [*_own_remarks(field, columns, counted), *remarks(codings, used, gap=GAP_REMARKS[gap])]
    return joined_notes(said, len(counted.ids))
