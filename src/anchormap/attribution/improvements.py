"""The fewest changes that lift a row's score to a goal."""

from collections.abc import Callable, Mapping

import numpy as np

from anchormap.arrays import Matrix, Vector

Step = tuple[int, float, float]
"""A column, its new value, and the score with this change and those before it."""


def _each_changed(row: Vector, columns: list[int], values: Vector) -> Matrix:
    rows = np.tile(row, (len(columns), 1))
    rows[np.arange(len(columns)), columns] = values
    return rows


def fewest_improvements(
    score: Callable[[Matrix], Vector], row: Vector, ladders: Mapping[int, Vector], goal: float
) -> list[Step]:
    """Each ladder has the values that a column may take, the nearest first. No steps, if they can't reach the goal.

    The largest gain goes first, which takes the fewest steps wherever gains add up. The last is as small as can be.
    """
    steps: list[Step] = []
    row, left = row.copy(), [column for column in ladders if len(ladders[column])]
    reached = score(row[None])[0]
    while left:
        scores = score(_each_changed(row, left, np.array([ladders[column][-1] for column in left])))
        if scores.max() <= reached:
            break
        column, reached = left.pop(int(scores.argmax())), scores.max()
        ladder = ladders[column]
        if reached >= goal:
            scores = score(_each_changed(row, [column] * len(ladder), ladder))
            rung = int(np.argmax(scores >= min(goal, scores[-1])))
            return [*steps, (column, float(ladder[rung]), float(scores[rung]))]
        row[column] = ladder[-1]
        steps.append((column, float(ladder[-1]), float(reached)))
    return []
