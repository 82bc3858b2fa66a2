"""Curves that a user gave at some times only, and so the times at which their risks are known."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Mask, Vector
from anchormap.messages import InputError, listing
from anchormap.models.predictions import SAME_TIME, ConditionalCurves, CoxCurves, Curves, GridCurves
from anchormap.survival.outcome import Outcome

# Between two times that are this close in mean risk, the earlier value stands for any time.
CLOSE = 0.02
# Curves with a larger step than this can't be drawn, and tie the rows whose events fall within it.
COARSE = 0.1


def _samples(curves: Curves | None) -> GridCurves | None:
    curves = curves.curves if isinstance(curves, ConditionalCurves) else curves
    return curves if isinstance(curves, GridCurves) and not curves.are_whole else None


def _drops(curves: GridCurves) -> Vector:
    """How far the mean curve falls on the way to each time."""
    return -np.diff(curves.values.mean(axis=0), prepend=1)


def is_coarse(curves: Curves | None) -> bool:
    return (grid := _samples(curves)) is not None and bool(len(grid.times) == 1 or _drops(grid).max() > COARSE)


def last_time(curves: Curves | None) -> float:
    """Past this, a model that the user brought says nothing."""
    curves = curves.curves if isinstance(curves, ConditionalCurves) else curves
    if isinstance(curves, GridCurves):
        return float(curves.times[-1])
    return curves.end if isinstance(curves, CoxCurves) else np.inf


def has_times(curves: Curves | None, times: Vector) -> Mask:
    """Whether the risk by each time is known."""
    is_within = times * (1 - SAME_TIME) <= last_time(curves)
    if (grid := _samples(curves)) is None:
        return is_within
    after = np.minimum(np.searchsorted(grid.times, times * (1 - SAME_TIME)), len(grid.times) - 1)
    return is_within & ((grid.times[after] <= times * (1 + SAME_TIME)) | (_drops(grid)[after] <= CLOSE))


def require_times(curves: Curves | None, times: Sequence[float]) -> None:
    for time, is_known in zip(times, has_times(curves, np.array(times, float)), strict=True):
        if not is_known and time > (end := last_time(curves)):
            raise InputError(
                f"Your model gives no risk at {time:g}: its last time is {end:g}. Give an earlier --horizon."
            )
        if curves is not None and not is_known:
            near = np.sort(curves.times[np.argsort(np.abs(curves.times - time))[:2]])
            raise InputError(
                f"Your model's curves have no value at {time:g}. The nearest are at "
                f"{listing((f'{each:g}' for each in near), quote=False)}. Give one of their times as --horizon, or "
                "give curves that have this one."
            )


def at_known_times(curves: Curves | None, horizons: Sequence[float], outcome: Outcome) -> tuple[float, ...]:
    """Each horizon of our own choice, or else the nearest time within follow-up that the curves have."""
    if curves is None or (known := has_times(curves, np.array(horizons))).all():
        return tuple(horizons)
    end = np.nanmax(outcome.time)
    if not len(usable := curves.times[(curves.times > max(outcome.origin, 0)) & (curves.times <= end)]):
        raise InputError(
            f"Your model's curves run from {curves.times[0]:g} to {curves.times[-1]:g}, and have no time within the "
            f"follow-up, which ends at {end:g}. Give both in one unit."
        )
    nearest = usable[np.abs(usable - np.array(horizons)[:, None]).argmin(axis=1)]
    return tuple(dict.fromkeys(np.where(known, horizons, nearest).tolist()))
