"""Values far from all others, as codes for a gap are, and ages that were shifted to hide them."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.messages import FEW_ROWS, count, listing

_CUSTOMARY = re.compile(r"-[1-9]|-?(9+[5-9]?|8+|7+|6{3,})(\.(9+|8+))?|-1{3,}|-10{2,}")
# A far cluster with a larger share of the rows is a second peak, and more zeros than this are real ones.
CLUSTER_SHARE, ZERO_SHARE = 1 / 8, 1 / 20
# Fewer distinct values are doses or grades, which may lie any distance apart.
LEAST_CORE = 10


def is_customary(value: float) -> bool:
    """Whether a number is of the kind that registries use for a gap: -1, -9, 99, 998, 8888, 999.9."""
    return bool(_CUSTOMARY.fullmatch(f"{value:.15g}") or (value % 1 and _CUSTOMARY.fullmatch(f"{value:.7g}")))


def _is_customary_below(value: float) -> bool:
    return value < 0 and is_customary(value)


def _codes_above(core: Vector, tail: Vector, *, are_negative: bool, is_thin: bool) -> Vector:
    """The part of a rising tail of customary codes that a clear gap parts from the core.

    With `are_negative`, the values are mirrored, and the codes are the only negative ones of the column.
    `is_thin` says that few rows have the core's last value.
    """
    gaps, step = np.diff([core[-1], *tail]), np.median(np.diff(core))
    if are_negative:
        is_apart = (gaps > 2.5 * step) | (np.diff([0, *tail]) > 2)
    else:
        is_apart = gaps > np.maximum(2.5 * step, np.ptp(core) / np.where(np.abs(tail) < 100, 2, 4))
        # A 7 or an 8 may well be the next of doses that double, or of counts that thin out.
        is_apart &= (np.abs(tail) >= 10) | ((gaps > 2.5 * (core[-1] - core[-2])) & (gaps >= np.ptp(core) * is_thin))
    return tail[is_apart.argmax() :] if is_apart.any() else tail[:0]


def _is_long_tail(core: Vector, median: float, beyond: float) -> bool:
    """Whether skewed values, such as costs, reach that far on the scale of their logarithms."""
    if core[-1] - median < 3 * (median - core[1]) or core[-1] <= 0:
        return False
    return bool(np.log(beyond / core[-1]) < np.log(core[-1] / core[core > 0][0]) / 2)


def _cluster_above(distinct: Vector, counts: Indices) -> Vector:
    """The values beyond a gap of twice the others' range, if they are a small and tight cluster or one repeated."""
    if len(distinct) <= LEAST_CORE:
        return distinct[:0]
    gaps, below = np.diff(distinct), np.cumsum(counts)
    is_wide = (gaps > 2 * (distinct[:-1] - distinct[1])) & (np.arange(len(gaps)) >= LEAST_CORE - 1)
    for last in np.flatnonzero(is_wide):
        core, beyond = distinct[: last + 1], np.repeat(distinct[last + 1 :], counts[last + 1 :])
        is_one = beyond[0] == beyond[-1]
        most = CLUSTER_SHARE if not is_one else 0.5 if beyond[0] else ZERO_SHARE
        # A few values lie fairly close by chance, so they must lie closer.
        width = np.quantile(beyond, 0.8, method="lower") - beyond[0]
        is_tight = width < gaps[last] / (3 if len(beyond) >= 2 * FEW_ROWS else 10)
        median = core[below.searchsorted(below[last] / 2)]
        if 3 - is_one <= len(beyond) <= most * below[-1] and is_tight and not _is_long_tail(core, median, beyond[0]):
            return distinct[last + 1 :]
    return distinct[:0]


def far_values(
    values: Vector, *, repeats: int = 2, is_usual: Callable[[float], bool] | None = None
) -> dict[float, int]:
    """The values that repeat or cluster far from all others, each with its number of rows.

    A customary code, or one that `is_usual`, needs only a clear gap and this many `repeats`.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    first, end = 0, len(distinct)
    while end - first > 2 and (is_usual or is_customary)(distinct[end - 1]):
        end -= 1
    while end - first > 2 and (is_usual or _is_customary_below)(distinct[first]):
        first += 1
    if len(core := distinct[first:end]) < 2:
        return {}
    is_thin, are_negative = counts < FEW_ROWS, distinct[0] < 0 <= core[0]
    codes = [
        *_codes_above(core, distinct[end:], are_negative=False, is_thin=is_thin[end - 1]),
        *-_codes_above(-core[::-1], -distinct[:first][::-1], are_negative=are_negative, is_thin=is_thin[first]),
    ]
    is_code = np.isin(distinct, codes)
    rest, sizes = distinct[~is_code], counts[~is_code]
    clusters = [*_cluster_above(rest, sizes), *-_cluster_above(-rest[::-1], sizes[::-1])]
    is_far = (is_code & (counts >= repeats)) | np.isin(distinct, clusters)
    return dict(zip(distinct[is_far].tolist(), counts[is_far].tolist(), strict=True))


def describe_far(name: str, far: Mapping[float, int]) -> str:
    """999 in 'age' (40 rows). Values that are a few rows' own are only hinted at."""
    own = [value for value, n in far.items() if not is_customary(value) and (n < FEW_ROWS or len(far) > FEW_ROWS)]
    said = [f"{value:.15g}" for value in far if value not in own]
    said += [f"values around {float(f'{own[len(own) // 2]:.2g}'):.15g}"] if own else []
    return f"{listing(said, quote=False)} in '{name}' ({count(sum(far.values()), 'row')})"
