"""Which rows train, which choose the nets, which give directions and which are shown."""

from enum import IntEnum

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, name_rows
from anchormap.files.numbers import level_key
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.tables.columns import category_column


class Role(IntEnum):
    """The last two are undecided: TEST becomes anchor or view, and ANY becomes any of the four."""

    TRAIN = 0
    VALIDATION = 1
    ANCHOR = 2
    VIEW = 3
    TEST = 4
    ANY = 5


TEST_SHARE, VALIDATION_SHARE, ANCHOR_SHARE = 0.3, 0.2, 0.25
_WORDS = {role.name.lower(): role for role in Role if role != Role.ANY}
_WORDS |= {"training": Role.TRAIN, "val": Role.VALIDATION, "valid": Role.VALIDATION, "testing": Role.TEST}


def role_names(roles: Indices) -> Array:
    return np.array([role.name.lower() for role in Role], dtype=object)[roles]


def read_roles(table: Table, name: str) -> Indices:
    """The roles that a --split column gives."""
    column = category_column(table, name)
    allowed = "Its values must be train, validation, anchor, view or test."
    if unknown := [level for level in column.levels or () if level_key(level) not in _WORDS]:
        raise InputError(f"Column '{name}' holds {listing(unknown)}. {allowed}")
    if not column.known.all():
        raise InputError(f"Column '{name}' is empty in {name_rows(~column.known)}. {allowed}")
    return np.array([_WORDS[level_key(level)] for level in column.levels or ()])[column.values.astype(int)]


def _shuffled(person: Indices, stratum: Indices, seed: int) -> Indices:
    """The people at random within strata. One with several rows is in the highest of their strata."""
    strata = pd.Series(stratum).groupby(person).max()
    return strata.index.to_numpy()[np.lexsort((np.random.default_rng(seed).random(len(strata)), strata.to_numpy()))]


def draw_share(rows: Mask, share: float, *, person: Indices, stratum: Indices, seed: int) -> Mask:
    """A share of the rows, even across strata, that never parts one person's rows."""
    people = _shuffled(person[rows], stratum[rows], seed)
    steps = np.floor(np.arange(len(people) + 1) * share + 0.5)
    return rows & np.isin(person, people[np.diff(steps) > 0])


def draw_folds(folds: int, *, person: Indices, stratum: Indices, seed: int) -> Indices:
    """Each row's fold, even across strata, with one person's rows together."""
    return (np.argsort(_shuffled(person, stratum, seed)) % folds)[person]


def complete_roles(given: Indices, *, ids: Array, person: Indices, stratum: Indices, known: Mask, seed: int) -> Indices:
    """Decide the undecided roles in the paper's shares (Chen 2023, App. A.1).

    An undecided row whose outcome is not `known` is viewed, with its person's other rows. A given role stands.
    """
    parted = pd.Series(given).groupby(person).transform("nunique").to_numpy() > 1
    if parted.any():
        raise InputError(
            f"These ids stand in two splits: {listing(dict.fromkeys(ids[parted]))}. "
            "Keep all the rows of one id in one split."
        )
    roles = given.copy()
    roles[np.isin(person, person[~known]) & (given >= Role.TEST)] = Role.VIEW

    def divide(source: Role, share: float, drawn: Role, rest: Role) -> None:
        rows = roles == source
        roles[rows] = rest
        roles[draw_share(rows, share, person=person, stratum=stratum, seed=seed + source)] = drawn

    divide(Role.ANY, TEST_SHARE, Role.TEST, Role.TRAIN)
    if not (roles == Role.VALIDATION).any():
        divide(Role.TRAIN, VALIDATION_SHARE, Role.VALIDATION, Role.TRAIN)
    divide(Role.TEST, ANCHOR_SHARE, Role.ANCHOR, Role.VIEW)
    return roles
