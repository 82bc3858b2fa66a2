"""What the statistician has named beforehand."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anchormap.messages import InputError
from anchormap.tables.columns import Column

Named = tuple[str, frozenset[str]]
"""A term's kind, and its features' names."""


@dataclass(frozen=True)
class Plan:
    """The `terms` and the features that are `kept` are in the formula whatever the rows say."""

    terms: tuple[Named, ...] = ()
    kept: tuple[str, ...] = ()
    discovers: bool = True

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.kept, *(name for _, names in self.terms for name in sorted(names))]))


def read_term(text: str, find: Callable[[str], Column]) -> Named:
    """`curve(age)`, `time(cancer)` or `arm*sex`."""
    if found := re.fullmatch(r"\s*(curve|time)\s*\((.+)\)\s*", text, re.IGNORECASE):
        kind, column = found[1].lower(), find(found[2].strip())
        if kind == "curve" and (column.levels is not None or len(np.unique(column.values[column.known])) < 3):
            raise InputError(f"--term is '{text}', but '{column.name}' is no number with three values or more.")
        return kind, frozenset({column.name})
    parts = text.split("*")
    if len(parts) != 2 or len(names := frozenset(find(part.strip()).name for part in parts)) != 2:
        raise InputError(f"--term is '{text}'. Write it as 'curve(age)', 'time(cancer)' or 'arm*sex'.")
    return "interaction", names
