"""What a model predicts. Its curves are summarised in chunks and never held as rows by all times."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import expit, ndtr

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, thinned
from anchormap.files.numbers import level_key
from anchormap.messages import InputError, listing
from anchormap.survival.curves import HALF, Steps
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

INCIDENCE_STEPS = 400
# So many scales from its location, every accelerated distribution has under 0.3% left in its tail.
REACH, ACCELERATED_STEPS = 6, 2_000
# Times that differ by this share of themselves are one time, as single precision may have written it.
SAME_TIME = 3e-7


class Curves(Protocol):
    """A falling step function for each row, which is 1 before the first of its `times`."""

    @property
    def times(self) -> Vector: ...

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        """S(t | row), of shape (rows, times)."""


@dataclass(frozen=True)
class CoxCurves:
    """S(t | x) = exp(-H0(t) exp f(x)), which is unknown past the `end`. If it `is_smooth`, H0 runs straight between
    its times."""

    log_risk: Vector
    baseline: Steps
    end: float = np.inf
    is_smooth: bool = False

    @property
    def times(self) -> Vector:
        return self.baseline.times

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        risk = np.exp(np.minimum(self.log_risk[rows], 500.0))
        hazard = np.interp(times, self.times, self.baseline.values, 0) if self.is_smooth else self.baseline.at(times)
        return np.exp(-np.outer(risk, hazard))


@dataclass(frozen=True)
class PeriodCurves:
    """The same with `log_risks` as (rows, periods), for the periods that the `cuts` part."""

    log_risks: Matrix
    cuts: Vector
    baseline: Steps

    @property
    def times(self) -> Vector:
        return self.baseline.times

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        hazards = np.diff(self.baseline.at(np.minimum(times, np.r_[self.cuts, np.inf][:, None])), axis=0, prepend=0)
        return np.exp(-np.exp(np.minimum(self.log_risks[rows], 500.0)) @ hazards)


@dataclass(frozen=True)
class GridCurves:
    """Curves given as `values` of shape (rows, times). Unless they `are_whole`, with every step of the model's,
    nothing is known of them between their times."""

    times: Vector
    values: Matrix
    are_whole: bool = False

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        places = np.searchsorted(self.times, np.multiply(times, 1 + SAME_TIME), side="right") - 1
        return np.where(places >= 0, self.values[np.ix_(rows, places)].astype(float), 1.0)


@dataclass(frozen=True)
class SmoothCurves(GridCurves):
    """The same with a constant hazard from each time to the next. Their risk at the `middle` time orders the rows."""

    middle: float = 0.0

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        before, share = np.divmod(np.interp(times, self.times, np.arange(len(self.times))), 1)
        start, end = (self.values[np.ix_(rows, at(before + share).astype(int))] for at in (np.floor, np.ceil))
        return np.where(np.asarray(times) >= self.times[0], start ** (1 - share) * end**share, 1.0)


@dataclass(frozen=True)
class BinnedCurves:
    """Survival at each of a few `cuts`, as (rows, cuts), falling between them in ten equal steps."""

    cuts: Vector
    values: Matrix

    @cached_property
    def times(self) -> Vector:
        return np.interp(np.arange(10 * len(self.cuts) - 9) / 10, np.arange(len(self.cuts)), self.cuts)

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        step = np.searchsorted(self.times, times, side="right") - 1
        before, tenths = np.divmod(step, 10)
        after = np.minimum(before + 1, len(self.cuts) - 1)
        start, end = self.values[np.ix_(rows, before)], self.values[np.ix_(rows, after)]
        return np.where(step > 0, start + (end - start) * tenths / 10, 1.0)


@dataclass(frozen=True)
class AcceleratedCurves:
    """log T = location + scale Z, exact at any time. The `errors` Z are "normal", "logistic" or "extreme"."""

    location: Vector
    errors: str
    scale: float

    @cached_property
    def times(self) -> Vector:
        reach = REACH * max(self.scale, 1)
        return np.exp(np.linspace(self.location.min() - reach, self.location.max() + reach, ACCELERATED_STEPS))

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        z = (np.log(np.maximum(times, 1e-300)) - self.location[rows, None]) / self.scale
        if self.errors == "extreme":
            return np.exp(-np.exp(np.minimum(z, 500)))
        return {"normal": ndtr, "logistic": expit}[self.errors](-z)


@dataclass(frozen=True)
class ConditionalCurves:
    """Survival among those who have survived to the `origin`."""

    curves: Curves
    origin: float

    @property
    def times(self) -> Vector:
        return self.curves.times

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        values = self.curves.survival(rows, np.r_[self.origin, times])
        return np.minimum(values[:, 1:] / np.maximum(values[:, :1], 1e-300), 1)


@dataclass(frozen=True)
class IncidenceCurves:
    """One less the cumulative incidence, from the cause-specific curves of the event and of the `others`.

    It steps at up to INCIDENCE_STEPS of the event's times, between which each cause keeps its share of the hazard.
    """

    own: Curves
    others: Curves

    @cached_property
    def times(self) -> Vector:
        return thinned(self.own.times, INCIDENCE_STEPS)

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        places, free = np.searchsorted(self.times, times, side="right"), np.ones((len(rows), len(times)))
        steps = np.r_[-1, self.times[: places.max(initial=0)]]
        for part in chunks(len(rows), width=4 * len(steps)):
            own, others = (np.maximum(each.survival(rows[part], steps), 1e-150) for each in (self.own, self.others))
            # A curve may rise by rounding, and a cause's share of a hazard below 0 has no bound.
            hazard, other_hazard = (np.maximum(-np.diff(np.log(each)), 0) for each in (own, others))
            risks = -np.diff(own * others) * hazard / np.maximum(hazard + other_hazard, 1e-300)
            free[part] -= np.pad(risks.cumsum(axis=1), ((0, 0), (1, 0)))[:, places]
        return free


@dataclass(frozen=True)
class PooledCurves:
    """Each row's curve from the model of its own `fold` or stratum or, without those, the mean of them all.

    A row of a stratum that has no curves gets NaN.
    """

    parts: tuple[Curves, ...]
    fold: Indices | None

    @cached_property
    def times(self) -> Vector:
        return np.unique(np.concatenate([part.times for part in self.parts]))

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        if self.fold is None:
            return np.mean([part.survival(rows, times) for part in self.parts], axis=0)
        values = np.full((len(rows), len(times)), np.nan)
        for number, part in enumerate(self.parts):
            values[self.fold[rows] == number] = part.survival(rows[self.fold[rows] == number], times)
        return values


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """Whichever a model gives for every row. The names of `probabilities` end in their classes'."""

    log_risk: Vector | None = None
    curves: Curves | None = None
    probabilities: dict[str, Vector] | None = None


def pool(values: Sequence[Array], fold: Indices | None) -> Array:
    """Each row's value from the model of its own fold or, for rows in none, the models' mean."""
    if len(values) == 1:
        return values[0]
    return np.mean(values, axis=0) if fold is None else np.stack(values)[fold, np.arange(len(fold))]


def pool_predictions(parts: Sequence[Predictions], fold: Indices | None) -> Predictions:
    """The same for all that the folds' models predict."""
    if len(parts) == 1:
        return parts[0]
    risks = [part.log_risk for part in parts if part.log_risk is not None]
    curves = tuple(part.curves for part in parts if part.curves)
    chances = [part.probabilities for part in parts if part.probabilities]
    return Predictions(
        log_risk=pool(risks, fold) if len(risks) == len(parts) else None,
        curves=PooledCurves(curves, fold) if len(curves) == len(parts) else None,
        probabilities={name: pool([own[name] for own in chances], fold) for name in chances[0]} if chances else None,
    )


def class_probabilities(classes: Column, probabilities: dict[str, Vector]) -> Matrix:
    """As (rows, classes). Each column goes to the longest class name that its own name ends in."""
    levels = classes.levels or ()
    owners: dict[str, list[tuple[int, Vector]]] = {}
    for name, values in probabilities.items():
        key = name.casefold().replace("_", " ")
        if ends := [level for level in levels if key.endswith(level_key(level).casefold().replace("_", " "))]:
            owners.setdefault(max(ends, key=len), []).append((len(name), values))
    if absent := [level for level in levels if level not in owners]:
        raise InputError(
            f"No probability is named for the class {listing(absent)}. There are {listing(probabilities)}."
        )
    return np.column_stack([min(owners[level], key=lambda pair: pair[0])[1] for level in levels])


def cox_curves(
    log_risk: Array,
    baselines: Sequence[Steps],
    stratum: Indices | None,
    cuts: Vector | None = None,
    end: float = np.inf,
) -> Curves | None:
    """From one baseline, or one for each stratum. Without the rows' strata, those give no curves. With `cuts`, the
    log risk is (rows, periods)."""
    parts = tuple(
        CoxCurves(log_risk, each, end) if cuts is None else PeriodCurves(log_risk, cuts, each) for each in baselines
    )
    if len(parts) == 1:
        return parts[0]
    return PooledCurves(parts, stratum) if parts and stratum is not None else None


def log_hazard(free: Vector) -> Vector:
    return np.log(-np.log(np.clip(free, 1e-300, 1 - 1e-15)))


def log_risk_of(predictions: Predictions, rows: Indices) -> Vector | None:
    """The rows' log risk or, for a model that has only curves, their log cumulative hazard at its middle time."""
    if predictions.log_risk is not None:
        return predictions.log_risk[rows]
    if (curves := predictions.curves) is None:
        return None
    middle = (
        np.array([curves.middle]) if isinstance(curves, SmoothCurves) else curves.times[len(curves.times) // 2 :][:1]
    )
    return log_hazard(np.clip(curves.survival(rows, middle)[:, 0], 1e-30, 1 - 1e-6))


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


STEPS = 100


def _among_those_at_risk(curves: Curves, rows: Indices, times: Vector, outcome: Outcome) -> Vector:
    """Rows that enter late have survived until then, so their mean curve is not that of a cohort followed from
    the origin. Kaplan-Meier follows the mean hazard of those at risk, and so does this (Ederer and Heise 1959)."""
    assert outcome.entry is not None
    origin = max(outcome.origin, 0)
    knots = np.unique(np.r_[np.linspace(origin, max(times.max(), origin), STEPS), times[times > origin]])
    hazard, exposure = np.zeros((2, len(knots) - 1))
    for own in (rows[part] for part in chunks(len(rows), width=4 * len(knots))):
        overlap = np.minimum(outcome.time[own, None], knots[1:]) - np.maximum(outcome.entry[own, None], knots[:-1])
        # Where nobody is at risk, all the rows count alike.
        shares = outcome.weights[own, None] * np.nan_to_num(np.maximum(overlap / np.diff(knots), 0)) + 1e-9
        hazard -= (shares * np.diff(np.log(np.maximum(curves.survival(own, knots), 1e-300)))).sum(axis=0)
        exposure += shares.sum(axis=0)
    return Steps(knots[1:], np.exp(-np.cumsum(hazard / exposure))).at(times)


def mean_curve(curves: Curves, rows: Indices, times: Vector, outcome: Outcome) -> Vector:
    """The rows' mean predicted survival at each time (Chen 2023, eq. 9), by their weights. No rows give NaN."""
    weights = np.ones(len(rows)) if outcome.weight is None else outcome.weight[rows]
    if not weights.any():
        return np.full(len(times), np.nan)
    if outcome.entry is not None and not outcome.competing.any():
        return _among_those_at_risk(curves, rows, times, outcome)
    parts = [weights[part] @ curves.survival(rows[part], times) for part in chunks(len(rows), width=len(times))]
    return np.sum(parts, axis=0) / weights.sum()


def median_time(curves: Curves, rows: Indices, outcome: Outcome) -> float:
    """The first time at which the rows' mean curve is at most 1/2 (App. G); infinity if it never is."""
    times = curves.times
    first = bisect_left(times, True, key=lambda time: mean_curve(curves, rows, np.array([time]), outcome)[0] <= HALF)
    return float(times[first]) if first < len(times) else np.inf
