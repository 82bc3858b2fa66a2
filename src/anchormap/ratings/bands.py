"""Who gets a band, and where the bands are cut."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Mask, Matrix
from anchormap.files.table import name_key
from anchormap.messages import InputError, count, listing
from anchormap.ratings.preparation import Measure, group_members

NOT_RATED = "not rated"


def reported_groups(values: Matrix, measures: Sequence[Measure]) -> Mask:
    """Whether each row has any measure of each group, as (rows, groups)."""
    return ~np.isnan(values) @ group_members(measures)[1].astype(bool)


def missing_groups(values: Matrix, measures: Sequence[Measure]) -> Array:
    """The names of the groups of which each row has no measure, as one text."""
    names = np.array(group_members(measures)[0], object)
    patterns, of_row = np.unique(reported_groups(values, measures), axis=0, return_inverse=True)
    return np.array(["; ".join(names[~pattern]) for pattern in patterns], object)[of_row.ravel()]


@dataclass(frozen=True)
class BandRules:
    """Bands hold equal shares of the rated rows, and are numbered from the worst, like stars."""

    bands: int = 5
    min_groups: int = 1
    required: tuple[str, ...] = ()

    def is_rated(self, values: Matrix, measures: Sequence[Measure]) -> Mask:
        reported, is_required = reported_groups(values, measures), np.isin(group_members(measures)[0], self.required)
        return (reported.sum(axis=1) >= max(self.min_groups, 1)) & reported[:, is_required].all(axis=1)

    def cuts(self, scores: Array) -> Array:
        """The least score of each band from the second up."""
        return np.quantile(scores.round(9), np.arange(1, self.bands) / self.bands)


def band_rules(
    bands: int, min_groups: int, required: Sequence[str], values: Matrix, measures: Sequence[Measure]
) -> BandRules:
    """The rules as the user gave them, checked against the table."""
    names = group_members(measures)[0]
    by_key = {name_key(name): name for name in names} | {name: name for name in names}
    found = {name: by_key.get(name, by_key.get(name_key(name), "")) for name in required}
    if unknown := [name for name in found if not found[name]]:
        raise InputError(f"--require-group names {listing(unknown)}, but the groups are {listing(names, most=20)}.")
    if min_groups > len(names):
        raise InputError(
            f"--min-groups is {min_groups}, but the table has {count(len(names), 'group')}. Ask for fewer."
        )
    rules = BandRules(bands, min_groups, tuple(dict.fromkeys(found.values())))
    if (rated := int(rules.is_rated(values, measures).sum())) < bands:
        raise InputError(
            f"Only {count(rated, 'row')} would be rated, too few for {bands} bands. "
            "Ask for fewer --bands, or ease --min-groups and --require-group."
        )
    return rules
