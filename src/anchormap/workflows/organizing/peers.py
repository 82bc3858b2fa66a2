"""What a row's peers achieve on each measure, which is what counts as realistic for it."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Vector
from anchormap.ratings.preparation import CARD_ROWS, Measure
from anchormap.workflows.organizing.deck import PreparedTable, Rows, peer_groups

REACHES = (0.75, 0.9)
"""An improvement may go to the peers' better quartile or, if no number of those will do, to their best tenth."""
RUNGS = 40


def peer_values(prepared: PreparedTable, rows: Rows, at: int) -> list[Vector]:
    """Each measure's reported values in the row's peer group; or in all fitted rows, where too few peers report it."""
    values, is_peer = prepared.rows.values, np.ones(len(prepared.rows.ids), bool)
    if (name := prepared.layout.peers) is not None:
        groups = peer_groups(np.r_[prepared.rows.describing[name], rows.describing[name][[at]]])
        is_peer = groups[:-1] == groups[-1]
    return [
        column[known & is_peer if (known & is_peer).sum() >= CARD_ROWS else known]
        for column, known in zip(values.T, ~np.isnan(values.T), strict=True)
    ]


def ladders(row: Vector, peers: Sequence[Vector], measures: Sequence[Measure], reach: float) -> dict[int, Vector]:
    """For each reported measure with a direction: peers' better values up to `reach`, as the sheet prints them."""
    found = {}
    for at, measure in enumerate(measures):
        if sign := measure.direction:
            rungs = np.quantile(sign * peers[at], np.linspace(0, reach, RUNGS), method="lower")
            rungs = np.unique([float(f"{rung:.6g}") for rung in rungs])
            found[at] = sign * rungs[rungs > sign * row[at]]
    return found
