"""Who gets a band, and where the bands are cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.files.table import name_key
from anchormap.messages import InputError, count, listing
from anchormap.organizing.scoring.measures import Measure, group_label, group_members
from anchormap.organizing.scoring.table import PreparedTable

NOT_RATED = "not rated"
SURE = 0.95
GUESS = 0.3
"""A band is a guess if it is less likely than this or, among many bands, than one and a half times a blind pick."""
MOST_WEIGHT = 0.75
"""The share of the weight that a row's groups must hold by default. Two of three equal groups are too few."""


class Unrated(StrEnum):
    """Why a row is not rated."""

    NO_SCORE = "reports nothing that counts"
    FEW_GROUPS = "reports too few groups"
    LACKS_GROUP = "lacks a required group"
    LIGHT = "reports too little of the weight"
    SPARSE = "reports too little to tell"
    GUESS = "band would be a guess"


def group_counts(values: Matrix, measures: Sequence[Measure]) -> Matrix:
    """How many measures each row has of each group, as (rows, groups)."""
    return ~np.isnan(values) @ group_members(measures)[1].astype(np.float32)


def missing_groups(values: Matrix, measures: Sequence[Measure]) -> Array:
    """The names of the groups of which each row has no measure, as one text."""
    names, lacks = np.array(group_members(measures)[0], object), group_counts(values, measures) == 0
    packed = np.packbits(lacks, axis=1)
    _, first, of_row = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
    return np.array(["; ".join(names[pattern]) for pattern in lacks[first]], object)[of_row.ravel()]


def band_of(score: Array, cuts: Sequence[float] | Vector) -> Indices:
    """`cuts` has the least score of each band from the second up."""
    return 1 + np.searchsorted(cuts, score.round(9), "right")


def ranked(score: Vector, groups: Indices | None = None) -> Vector:
    """Each row's rank or NaN, perhaps within its group. Equal scores share the better one."""
    rounded = pd.Series(score.round(9))
    return (rounded if groups is None else rounded.groupby(groups)).rank(method="min", ascending=False).to_numpy()


def equal_cuts(scores: Vector, bands: int) -> Vector:
    return np.quantile(scores.round(9), np.arange(1, bands) / bands)


@dataclass(frozen=True)
class BandRules:
    """Bands are numbered from the worst, like stars. Unless the `cuts` `are_fixed`, they part the rated rows equally.

    A group counts toward the rules with `min_measures`. Each of the `required` is a group, or several of which any one
    will do. Only where the user gave no rule does it leave out guesses, and ask for groups that hold the
    `least_weight`. Ranks are among the rated, unless it `ranks_unrated` rows too. The defaults are the rules of a
    result that saved none.
    """

    bands: int = 5
    min_groups: int = 1
    required: tuple[str | tuple[str, ...], ...] = ()
    min_measures: int = 1
    cuts: tuple[float, ...] = ()
    are_fixed: bool = False
    leaves_out_guesses: bool = False
    least_weight: float = 0.0
    ranks_unrated: bool = True

    @property
    def any_of(self) -> list[tuple[str, ...]]:
        return [(each,) if isinstance(each, str) else each for each in self.required]

    @property
    def least_chance(self) -> float:
        return min(GUESS, 1.5 / self.bands) * self.leaves_out_guesses

    @property
    def needs(self) -> str:
        """What the rules ask a row to report, in words."""
        if self.least_weight:
            return f"groups that hold at least {self.least_weight:.0%} of the weight"
        needs = [f"at least {count(self.min_groups, 'group')}"] * (self.min_groups > 1 or not self.required)
        needs += [" or ".join(map(group_label, names)) for names in self.any_of]
        each = f", where a group counts with {self.min_measures} measures or more" * (self.min_measures > 1)
        return ", and ".join(needs) + each

    def unmet(self, values: Matrix, measures: Sequence[Measure]) -> dict[StrEnum, Mask]:
        counted, names = group_counts(values, measures) >= self.min_measures, group_members(measures)[0]
        lacks = [~counted[:, np.isin(names, own)].any(axis=1) for own in self.any_of]
        return {
            Unrated.FEW_GROUPS: counted.sum(axis=1) < max(self.min_groups, 1),
            Unrated.LACKS_GROUP: np.any([np.zeros(len(values), bool), *lacks], axis=0),
        }

    def require_rows(self, values: Matrix, measures: Sequence[Measure]) -> None:
        if self.min_groups > (groups := len(group_members(measures)[0])):
            raise InputError(
                f"--min-groups is {self.min_groups}, but the table has {count(groups, 'group')}. Ask for fewer."
            )
        if (rated := int((~np.any(list(self.unmet(values, measures).values()), axis=0)).sum())) < self.bands:
            raise InputError(
                f"Only {count(rated, 'row')} would be rated, too few for {self.bands} bands. "
                "Ask for fewer --bands, or ease --min-groups, --min-measures and --require-group."
            )


def required_groups(given: Sequence[str], measures: Sequence[Measure]) -> tuple[str | tuple[str, ...], ...]:
    """Each is a group's name, or several between commas."""
    names = group_members(measures)[0]
    by_key = {name_key(name): name for name in names} | {name: name for name in names}

    def found(text: str) -> str | tuple[str, ...]:
        if whole := by_key.get(text, by_key.get(name_key(text))):
            return whole
        parts = [part.strip() for part in text.split(",") if part.strip()] or [text]
        if unknown := [part for part in parts if name_key(part) not in by_key]:
            raise InputError(f"--require-group names {listing(unknown)}, but the groups are {listing(names, most=20)}.")
        return tuple(by_key[name_key(part)] for part in parts)

    return tuple(dict.fromkeys(map(found, given)))


FEW_MEASURES = 0.25


class RowFlag(StrEnum):
    """In `scores`."""

    NO_MEASURES = "no measures"
    WITHHELD = "measures withheld"
    FEW_MEASURES = "few measures"
    UNUSUAL = "unlike the core"
    MISSING_GROUP = "missing group"


class ChangeFlag(StrEnum):
    """In `changes`."""

    NEW = "new"
    GONE = "gone"
    NONE_SHARED = "no shared measures"
    FEWER = "measures withdrawn"
    MORE = "measures added"


def first_flag(reasons: Mapping[StrEnum, Mask]) -> Array:
    """The first that applies to each row, or nothing."""
    return np.array([*map(str, reasons), ""], object)[np.select(list(reasons.values()), list(range(len(reasons))), -1)]


def has_few(table: PreparedTable, values: Matrix, counted: Mask) -> Mask:
    """Whether each row reports few of the `counted` measures, against a typical core row."""
    usual = np.median((~np.isnan(table.rows.values[table.core]) & counted).sum(axis=1))
    return (~np.isnan(values) & counted).sum(axis=1) < FEW_MEASURES * usual


def row_flags(table: PreparedTable, values: Matrix, counted: Mask, is_withheld: Mask, is_far: Mask = False) -> Array:
    counts = group_counts(values, table.layout.measures)
    reasons: dict[StrEnum, Mask] = {
        RowFlag.NO_MEASURES: ~counts.any(axis=1),
        RowFlag.WITHHELD: is_withheld,
        RowFlag.FEW_MEASURES: has_few(table, values, counted),
        RowFlag.UNUSUAL: np.broadcast_to(is_far, len(values)),
        RowFlag.MISSING_GROUP: ~counts.all(axis=1),
    }
    return first_flag(reasons)
