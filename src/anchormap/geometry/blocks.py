"""Work on all rows of a table, a block at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from anchormap.arrays import Array
from anchormap.runtime import Runtime

BLOCK_ROWS = 1_000


def in_blocks(function: Callable[..., Sequence[Array]], arrays: Sequence[Array], runtime: Runtime) -> list[Array]:
    """Each of the function's results for all rows of the arrays. Threads share the blocks."""
    tasks = [tuple(each[at : at + BLOCK_ROWS] for each in arrays) for at in range(0, len(arrays[0]), BLOCK_ROWS)]
    parts = runtime.map("Placing rows", function, tasks, share="threads")
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
