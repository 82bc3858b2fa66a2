"""What may be said of plotted log hazard ratios. Each claim is checked against every point that it covers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from anchormap.arrays import Matrix, Vector

LITTLE = np.log(1.2)
"""A hazard ratio that moves by more than a fifth has not changed little, whatever it does elsewhere."""
SLIGHT, LESS = 1 / 3, 1 / 2
"""The most that a stretch may vary, against the other's change, to be said to change little, or to vary less."""

Course = Literal["rises", "falls", "little", "less"]
Change = Literal["more", "less", "reversed", "crosses", "differs"]


@dataclass(frozen=True)
class Shape:
    """The course on either side of the point at `knot`. One that rises or falls does so at every step."""

    knot: int
    below: Course
    above: Course
    is_steeper_below: bool


def _two_lines(grid: Vector, heights: Vector) -> list[tuple[int, float]]:
    """Each inner point with the change of slope there, from the one at which two straight lines fit best."""
    fits = []
    for knot in range(1, len(grid) - 1):
        offsets = (grid - grid[knot]) / np.ptp(grid)
        x = np.column_stack([np.ones(len(grid)), np.minimum(offsets, 0), np.maximum(offsets, 0)])
        beta = np.linalg.lstsq(x, heights)[0]
        fits.append((round(((x @ beta - heights) ** 2).sum(), 12), knot, beta[2] - beta[1]))
    return [(knot, change) for _, knot, change in sorted(fits)]


def turning(grid: Vector, heights: Vector) -> float:
    """1 if the slope grows with the feature, and -1 if it shrinks."""
    return float(np.sign(_two_lines(grid, heights)[0][1]))


def _course(own: Vector, other: Vector) -> Course | None:
    if np.ptp(own) < min(LITTLE, SLIGHT * np.ptp(other)):
        return "little"
    if (np.diff(own) > 0).all():
        return "rises"
    if (np.diff(own) < 0).all():
        return "falls"
    return "less" if np.ptp(own) < LESS * np.ptp(other) else None


def curve_shape(grid: Vector, heights: Vector) -> Shape | None:
    """The best fitting knot on both sides of which the curve keeps one course, if there is any."""
    for knot, _ in _two_lines(grid, heights):
        left, right = heights[: knot + 1], heights[knot:]
        if (below := _course(left, right)) and (above := _course(right, left)):
            slopes = np.ptp(left) / (grid[knot] - grid[0]), np.ptp(right) / (grid[-1] - grid[knot])
            return Shape(knot, below, above, bool(slopes[0] > slopes[1]))
    return None


def effect_change(ratios: Matrix) -> Change:
    """How an effect changes over some `ratios` with their intervals, as (ratios, 3).

    It is reversed only if both its sides are clear. Sizes on opposite sides of 1 compare only if one is next to none.
    """
    first, last, heights = ratios[0], ratios[-1], np.log(ratios[:, 0])
    low, high = sorted(heights[[0, -1]])
    if np.ptp(heights) - (high - low) > min(LITTLE, SLIGHT * (high - low)) or round(first[0], 2) == round(last[0], 2):
        return "differs"
    if first[1] > 1 > last[2] or last[1] > 1 > first[2]:
        return "reversed"
    if low < 0 < high and min(-low, high) >= min(LITTLE, SLIGHT * max(-low, high)):
        return "crosses"
    return "more" if abs(heights[-1]) > abs(heights[0]) else "less"
