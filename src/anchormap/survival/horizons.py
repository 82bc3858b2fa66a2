"""The times at which risks are given."""

import numpy as np

from anchormap.arrays import Vector
from anchormap.files.numbers import read_literal
from anchormap.messages import InputError
from anchormap.options import several
from anchormap.survival.outcome import Outcome

CALENDAR = {
    "day": (1, 3, 7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650, 7300),
    "week": (1, 2, 4, 12, 26, 52, 104, 260, 520),
    "month": (1, 3, 6, 12, 24, 36, 60, 120, 180, 240, 360),
    "hour": (1, 6, 12, 24, 48, 72, 168, 336, 720),
}
UNITS = ("hours", "days", "weeks", "months", "years")
GRID_STEPS = 120


def _round_times(origin: float, end: float, unit: str) -> Vector:
    if origin > end / 5:
        step = 10.0 ** np.floor(np.log10((end - origin) / 3 or 1))
        times = step * np.arange(np.floor(origin / step) + 1, end / step + 1)
    elif (calendar := CALENDAR.get(unit.lower().removesuffix("s"))) and end >= 3:
        times = np.array(calendar, float)
    else:
        times = np.outer(10.0 ** (np.floor(np.log10(end)) + np.arange(-2, 1)), (1, 2, 3, 5)).ravel()
    return np.array([float(f"{time:.12g}") for time in times if origin < time <= end])


def round_horizons(times: Vector, at_risk: Vector, origin: float, unit: str) -> tuple[float, ...]:
    """Up to three round times. The first is the main one: the last at which a quarter of the most ever at risk
    still are. One is about half as far, and one the last with a tenth at risk."""
    origin = max(origin, 0)
    quarter, tenth = (float(times[at_risk >= share * at_risk.max()][-1]) for share in (0.25, 0.1))
    if tenth <= origin or not len(options := _round_times(origin, tenth, unit)):
        return (float(times[-1]),)
    main = max(options[options <= quarter], default=options[0])
    earlier = options[options - origin <= (main - origin) / 2][-1:]
    return tuple(dict.fromkeys(map(float, (main, *earlier, options[-1]))))


def own_horizons(outcome: Outcome, unit: str, end: float = np.inf) -> tuple[float, ...]:
    """The same for an outcome, up to `end`."""
    times = np.unique(np.minimum(outcome.time, end))
    return round_horizons(times, outcome.n_at_risk(times), outcome.origin, unit)


def given_horizons(given: object, origin: float, end: float, whose: str = "the follow-up") -> tuple[float, ...]:
    """The user's horizons, refused outside the span in which risks are known."""
    values = several(given)
    horizons = [read_literal(value, ".")[0] if isinstance(value, str) else float(value) for value in values]
    for value, horizon in zip(values, horizons, strict=True):
        if horizon > end:
            raise InputError(f"--horizon is {horizon:g}, past {whose}, which ends at {end:g}. Give an earlier time.")
        if not horizon > max(origin, 0):
            raise InputError(f"--horizon is '{value}'. Give a time above {max(origin, 0):g}, in the unit of --time.")
    return tuple(dict.fromkeys(horizons))


def time_grid(horizon: float, origin: float) -> Vector:
    """About GRID_STEPS round times, from the origin to the horizon."""
    rough = (horizon - origin or 1) / GRID_STEPS
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough * 0.75)
    first, last = int(np.ceil(origin / step - 1e-9)), int(horizon / step + 1e-9)
    return np.array([float(f"{at * step:.12g}") for at in range(first, last + 1)])
