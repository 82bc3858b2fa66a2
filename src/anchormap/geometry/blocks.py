"""Work on all rows of a table, a block at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from anchormap.arrays import Array
from anchormap.runtime import Runtime

BLOCK_ROWS, HELD_ROWS = 1_000, 50_000
"""Only so many rows' results are held twice."""


def in_blocks(function: Callable[..., Sequence[Array]], arrays: Sequence[Array], runtime: Runtime) -> list[Array]:
    """Each of the function's results for all rows of the arrays. Threads share the blocks."""
    rows, results = len(arrays[0]), list[Array]()
    for first in range(0, rows, HELD_ROWS):
        starts = range(first, min(first + HELD_ROWS, rows), BLOCK_ROWS)
        tasks = [tuple(each[at : at + BLOCK_ROWS] for each in arrays) for at in starts]
        parts = runtime.map("Placing rows", function, tasks, share="threads")
        results = results or [np.empty((rows, *each.shape[1:]), each.dtype) for each in parts[0]]
        for result, own in zip(results, zip(*parts, strict=True), strict=True):
            np.concatenate(own, out=result[first : first + HELD_ROWS])
    return results
