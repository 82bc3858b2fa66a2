"""A sentence for each term, in the clinic's units."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.messages import listing
from anchormap.regression.shapes import Shape, effect_change
from anchormap.workflows.explaining.wording.findings import print_time, with_unit

_MINOR = {"little": "changes little", "less": "varies less"}
_CHANGES = {
    "more": "matters more",
    "less": "matters less",
    "reversed": "acts the other way",
    "crosses": "may act the other way",
    "differs": "acts differently",
}


def _ratio(estimate: Vector) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*estimate)


def _name(label: str) -> str:
    return label.replace("_", " ")


def _shape(name: str, knot: str, shape: Shape) -> str:
    if shape.above in _MINOR:
        course = f"as {name} falls below" if shape.below == "falls" else f"with {name} up to"
        return f"Risk rises {course} about {knot}, and {_MINOR[shape.above]} above it"
    if shape.below in _MINOR:
        return f"Risk {shape.above} with {name} above about {knot}, and {_MINOR[shape.below]} below it"
    if shape.below != shape.above:
        return f"Risk is {'lowest' if shape.above == 'rises' else 'highest'} where {name} is about {knot}"
    side = "below" if shape.is_steeper_below else "above"
    return f"Risk {shape.above} with {name}, more steeply {side} about {knot}"


def curve(label: str, values: Sequence[str], ratios: Matrix, typical: int, shape: Shape | None) -> str:
    """`ratios` are those plotted at the `values`, against the one at place `typical`. Of a curve with no simple shape,
    only the lowest and highest points are told."""
    if shape is None:
        named = [int(ratios[:, 0].argmin()), int(ratios[:, 0].argmax())]
        said = (
            f"Risk is lowest where {_name(label)} is about {values[named[0]]}, and highest at about {values[named[1]]}"
        )
    else:
        named, said = [shape.knot], _shape(_name(label), values[shape.knot], shape)
    points = [f"{_ratio(ratios[at])} at {values[at]}" for at in sorted({0, *named, len(values) - 1} - {typical})]
    return f"{said}: against {values[typical]}, the hazard ratio is {listing(points, quote=False)}."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:] if text[1:].islower() else text


def interaction(labels: Sequence[str], values: Sequence[Sequence[str]], ratios: Matrix, *, is_number: bool) -> str:
    (name, other), ((low, high), (first, second)) = map(_name, labels), values
    where = f"with higher {other}" if is_number else f"where {other} = {second}"
    return (
        f"{_capital(name)} {_CHANGES[effect_change(ratios)]} {where}: {high} against {low} has a hazard ratio of "
        f"{_ratio(ratios[1])} at {other} = {second}, and {_ratio(ratios[0])} at {other} = {first}."
    )


def _period(start: float, stop: float, unit: str) -> str:
    if np.isinf(stop):
        return f"after {with_unit(start, unit, 'time')}"
    return (
        f"up to {with_unit(stop, unit, 'time')}"
        if start < 0
        else f"from {print_time(start)} to {with_unit(stop, unit)}"
    )


def periods(edges: Sequence[float], unit: str) -> list[str]:
    return [_period(start, stop, unit) for start, stop in pairwise(edges)]


def over_time(label: str, values: Sequence[str], ratios: Matrix, periods: Sequence[str]) -> str:
    each = [f"{_ratio(ratio)} {period}" for ratio, period in zip(ratios, periods, strict=True)]
    return (
        f"{_capital(_name(label))} {_CHANGES[effect_change(ratios)]} as time passes: {values[1]} against "
        f"{values[0]} has a hazard ratio of {listing(each, quote=False)}."
    )


def unconfirmed(kind: str, labels: Sequence[str]) -> str:
    names = " and ".join(map(_name, labels))
    return {
        "curve": f"A bend in {names}",
        "interaction": f"An interaction of {names}",
        "time": f"A change with time in {names}",
    }[kind] + "."
