"""A sentence for each term, in the clinic's units."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from anchormap.anchors.bins import print_numbers
from anchormap.arrays import Matrix, Vector
from anchormap.workflows.explaining.wording.findings import print_time, with_unit

SLIGHT = 1 / 3


def _ratio(estimate: Vector) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*estimate)


def _name(label: str) -> str:
    return label.replace("_", " ")


def _shape(name: str, knot: str, before: tuple[float, float], after: tuple[float, float]) -> str:
    """`before` and `after` are the slope and the whole rise on either side of the knot."""
    if abs(after[1]) < SLIGHT * abs(before[1]):
        if before[1] < 0:
            return f"Risk rises as {name} falls below about {knot}, and changes little above it"
        return f"Risk rises with {name} up to about {knot}, and changes little above it"
    if abs(before[1]) < SLIGHT * abs(after[1]):
        return (
            f"Risk {'rises' if after[1] > 0 else 'falls'} with {name} above about {knot}, and changes little below it"
        )
    if before[1] * after[1] < 0:
        return f"Risk is {'lowest' if after[1] > 0 else 'highest'} where {name} is about {knot}"
    side = "below" if abs(before[0]) > abs(after[0]) else "above"
    return f"Risk {'rises' if after[1] > 0 else 'falls'} with {name}, more steeply {side} about {knot}"


def curve(
    label: str,
    grid: Sequence[float],
    ratios: Matrix,
    typical: float,
    knot: float,
    before: tuple[float, float],
    after: tuple[float, float],
) -> str:
    ends = [f"{_ratio(ratios[at])} at {print_numbers([grid[at]])[0]}" for at in (0, -1) if grid[at] != typical]
    shape = _shape(_name(label), print_numbers([knot])[0], before, after)
    return f"{shape}: against {print_numbers([typical])[0]}, the hazard ratio is {' and '.join(ends)}."


def _change(first: Vector, second: Vector) -> str:
    """An effect is said to turn only if both its sides are clear."""
    if (first[1] > 1 > second[2]) or (second[1] > 1 > first[2]):
        return "acts the other way"
    return "matters more" if abs(np.log(second[0])) > abs(np.log(first[0])) else "matters less"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:] if text[1:].islower() else text


def interaction(
    labels: Sequence[str], values: Sequence[Sequence[str]], ratios: Sequence[Vector], *, is_number: bool
) -> str:
    (name, other), ((low, high), (first, second)) = map(_name, labels), values
    where = f"with higher {other}" if is_number else f"where {other} = {second}"
    return (
        f"{_capital(name)} {_change(*ratios)} {where}: {high} against {low} has a hazard ratio of {_ratio(ratios[1])} "
        f"at {other} = {second}, and {_ratio(ratios[0])} at {other} = {first}."
    )


def periods(edges: Sequence[float], unit: str) -> list[str]:
    return [
        f"after {with_unit(start, unit, 'time')}"
        if np.isinf(stop)
        else f"{'up' if start < 0 else print_time(start)} to {with_unit(stop, unit, 'time' if start < 0 else '')}"
        for start, stop in pairwise(edges)
    ]


def over_time(label: str, values: Sequence[str], ratios: Matrix, periods: Sequence[str]) -> str:
    return (
        f"{_capital(_name(label))} {_change(ratios[0], ratios[-1])} as time passes: {values[1]} against "
        f"{values[0]} has a "
        f"hazard ratio of {_ratio(ratios[0])} {periods[0]}, and {_ratio(ratios[-1])} {periods[-1]}."
    )


def unconfirmed(kind: str, labels: Sequence[str]) -> str:
    names = " and ".join(map(_name, labels))
    return {
        "curve": f"A bend in {names}",
        "interaction": f"An interaction of {names}",
        "time": f"A change with time in {names}",
    }[kind] + "."
