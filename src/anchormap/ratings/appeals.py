"""Why one row has its score, and what would lift it to the next band."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.attribution.improvements import fewest_improvements
from anchormap.attribution.shapley import shapley_values
from anchormap.ratings.bands import NOT_RATED
from anchormap.ratings.field import Field
from anchormap.ratings.method import Method, bend
from anchormap.ratings.preparation import CARD_ROWS, Measure, own_units
from anchormap.ratings.table import Rows
from anchormap.runtime import Runtime

REACHES = (0.75, 0.9)
"""An improvement may go to the peers' better quartile or, if no number of those will do, to their best tenth."""
RUNGS = 40


def _unbounded(method: Method, z: Matrix, noise: Matrix | None = None) -> Vector:
    return method.unbounded(z, method.linear.assess(z, noise), Runtime())[0]


def _variants(method: Method, row: Rows, values: Matrix) -> Vector:
    """The unbounded scores of one row with other values, and the same gaps and numbers of cases."""
    rows = replace(row.take([0] * len(values)), values=values)
    return _unbounded(method, method.linear.reported(rows), rows.noise)


def measure_contributions(method: Method, row: Rows) -> tuple[float, Vector, float]:
    """The score of a row that is average in every measure; each measure's Shapley value against the average, with
    the row's own gaps; and what those gaps alone do. All share the bend at the scale's ends in proportion."""
    values, mean = row.values[0], method.linear.average
    average, known = own_units(mean, method.linear.measures), np.flatnonzero(~np.isnan(values))

    def hybrid_scores(is_own: Indices) -> Matrix:
        hybrids = np.tile(values, (len(is_own), 1))
        hybrids[:, known] = np.where(is_own, values[known], average[known])
        return _variants(method, row, hybrids)[:, None]

    (with_gaps,), shares = shapley_values(hybrid_scores, len(known), background=1, rows=1)
    base, parts = _unbounded(method, mean[None]), np.zeros(len(values))
    (kept,) = bend(method, _variants(method, row, row.values), base[0])
    parts[known] = shares.ravel() * kept
    return float(method.bounded(base)[0]), parts, float((with_gaps - base[0]) * kept)


def peer_values(field: Field, row: Rows) -> list[Vector]:
    """Each measure's reported values in the row's peer group; or in all fitted rows, where too few peers report it."""
    values, is_peer = field.table.rows.values, field.table.layout.peers is None or np.equal(*field.peers(row))
    return [
        column[known & is_peer if (known & is_peer).sum() >= CARD_ROWS else known]
        for column, known in zip(values.T, ~np.isnan(values.T), strict=True)
    ]


def _ladders(row: Vector, peers: Sequence[Vector], measures: Sequence[Measure], reach: float) -> dict[int, Vector]:
    """For each reported measure with a direction: peers' better values up to `reach`, as the sheet prints them."""
    found = {}
    for at, measure in enumerate(measures):
        if sign := measure.direction:
            rungs = np.quantile(sign * peers[at], np.linspace(0, reach, RUNGS), method="lower")
            rungs = np.unique([float(f"{rung:.6g}") for rung in rungs])
            found[at] = sign * rungs[rungs > sign * row[at]]
    return found


def improvements(field: Field, row: Rows, peers: Sequence[Vector], band: str) -> list[tuple[object, ...]]:
    """Each step to the next band: a measure, its value and target, the score then, and the peers' percentile."""
    if band in (NOT_RATED, str(field.rules.bands)):
        return []

    def score(values: Matrix) -> Vector:
        return field.method.bounded(_variants(field.method, row, values)).round(9)

    measures, values, goal = field.table.layout.measures, row.values[0], field.cuts[int(band) - 1]
    for reach in REACHES:
        if steps := fewest_improvements(score, values, _ladders(values, peers, measures, reach), goal):
            return [(measures[at].name, values[at], target, then, 100 * reach) for at, target, then in steps]
    return []
