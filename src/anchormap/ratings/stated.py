"""Weights that the expert states for the groups. A weight counts for the group's mean z-score."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Vector
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, listing
from anchormap.ratings.preparation import Measure, group_columns, group_members
from anchormap.tables.columns import number_column


def _groups(table: Table, known: Sequence[str]) -> list[str]:
    given = [name or "" for name in table.text(table.find("group", "--group-weights needs it"))]
    spelled = {name_key(name): name for name in known}
    if unknown := [name for name in given if name_key(name) not in spelled]:
        raise InputError(
            f"{table.name} names an unknown group: {listing(unknown, most=3)}. "
            f"The deck's groups are {listing(known, most=12)}."
        )
    groups = [name if name in known else spelled[name_key(name)] for name in given]
    if repeated := [name for name in known if groups.count(name) > 1]:
        raise InputError(f"{table.name} weighs {listing(repeated, most=3)} more than once. Give each group one line.")
    return groups


def read_group_weights(table: Table, measures: Sequence[Measure]) -> Vector:
    """A share for each group that has a direction. A group that the table leaves out gets none."""
    groups, column = _groups(table, group_members(measures)[0]), table.find("weight", "--group-weights needs it")
    weights, directed = dict(zip(groups, number_column(table, column).values, strict=True)), group_columns(measures)
    for (group, weight), text in zip(weights.items(), table.text(column), strict=True):
        if not 0 <= weight < np.inf:
            fact = f"a negative weight, {weight:g}" if weight < 0 else f"the weight '{text}'" if text else "no weight"
            raise InputError(f"{table.name} gives '{group}' {fact}. Give a number from 0 up.")
        if weight and group not in directed:
            raise InputError(
                f"{table.name} weighs '{group}', but none of its measures has a direction. "
                "Fill in higher_is_better in the dictionary, and make the cards again."
            )
    if not (total := sum(weights.values())):
        raise InputError(f"{table.name} has no weight above 0. Give at least one group a weight.")
    return np.array([weights.get(group, 0) for group in directed]) / total
