"""Follow-up cut up: the horizons of risks, the periods of effects, and risks judged at one time."""

from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Mask, Vector
from anchormap.files.numbers import read_literal
from anchormap.messages import InputError
from anchormap.options import several
from anchormap.survival.curves import censoring_curve
from anchormap.survival.estimates import Statistic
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


# Early, middle and late can be printed side by side, and each keeps enough events.
PERIODS = 3


def period_cuts(outcome: Outcome) -> Vector:
    """The ends of all periods but the last. They hold equally many events, as far as ties allow."""
    times = outcome.time[outcome.event]
    cuts = np.unique(np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower"))
    # Where most events share the last time, the only cut is the time before it.
    return cuts[cuts < times.max()] if cuts[0] < times.max() else np.unique(times)[-2:-1]


def episodes(outcome: Outcome, cuts: Vector | None) -> tuple[Indices, Indices, Outcome]:
    """A row for each period in which a row was at risk: whose it is, the period, and what happened in it."""
    if cuts is None:
        return np.arange(len(outcome)), np.zeros(len(outcome), int), outcome
    starts, stops = np.r_[-1, cuts], np.r_[cuts, np.inf]
    entry = np.maximum(starts[:, None], np.full(len(outcome), -1.0) if outcome.entry is None else outcome.entry)
    period, rows = np.nonzero(np.minimum(outcome.time, stops[:, None]) > entry)
    own = outcome.take(rows)
    within, person = own.time <= stops[period], rows if own.person is None and own.is_robust else own.person
    time, entry = np.minimum(own.time, stops[period]), entry[period, rows]
    event, competing = own.event & within, own.competing & within
    return rows, period, replace(own, time=time, event=event, competing=competing, entry=entry, person=person)


def period_weights(outcome: Outcome, cuts: Vector) -> Vector:
    """Each period's share of the pairs that a concordance compares. The mean of a row's log risks by these is the
    one number that orders rows best."""
    sets = outcome.pooled.risk_sets
    pairs = np.bincount(np.searchsorted(cuts, sets.times), sets.ending(outcome.event) * sets.at_risk(), len(cuts) + 1)
    return pairs / pairs.sum()


class AtHorizon:
    """`cases` have had the event by the `moment`, and `controls` are known not to have, even by another cause.

    A row that was followed to the moment is free of the event at it. Taking it as lost, as riskRegression does,
    estimates the same thing from fewer rows, and from none where follow-up ends at the horizon.
    """

    def __init__(self, outcome: Outcome, moment: float) -> None:
        reached = (outcome.time == moment) & ~outcome.event & ~outcome.competing
        outcome = replace(outcome, time=np.where(reached, np.nextafter(moment, np.inf), outcome.time), stratum=None)
        self.outcome, self.moment, censoring = outcome, moment, censoring_curve(outcome)
        self.ended = (outcome.event | outcome.competing) & (outcome.time <= moment)
        self.cases = self.ended & outcome.event
        self.controls = (self.ended & outcome.competing) | (outcome.time > moment)
        seen = np.where(self.ended, censoring.at(np.nextafter(outcome.time, -np.inf)), censoring.at(moment))
        self.shares = outcome.weights / outcome.weights.sum()
        self.weights = (self.cases | self.controls) * self.shares / np.maximum(seen, 1e-12)

    def _through_censoring(self, pulls: Vector) -> Vector:
        """Each row's influence by way of the censoring curve. `pulls` is the slope by the log of each weight."""
        sets, outcome = self.outcome.risk_sets, self.outcome
        lost = ~outcome.event & ~outcome.competing
        at_risk, own = sets.at_risk(), np.bincount(sets.last, pulls)
        later = (pulls.sum() - np.cumsum(own)) * (sets.times <= self.moment) / at_risk
        return outcome.weights * (lost * later[sets.last] - sets.exposure(later * sets.ending(lost) / at_risk))

    def mean(self, values: Vector) -> Statistic:
        """Of something that is known for the cases and the controls."""
        parts = self.weights * values
        return Statistic(float(parts.sum()), parts - self.shares * parts.sum() + self._through_censoring(parts))

    def brier(self, risk: Vector | float) -> Statistic:
        """The mean squared error of the risk (Graf et al. 1999)."""
        return self.mean((self.cases - risk) ** 2)

    def brier_among(self, risk: Vector, rows: Indices) -> float:
        """The same for some of the rows, whose `risk` it is, under the censoring of them all."""
        return float(self.weights[rows] @ (self.cases[rows] - risk) ** 2 / (self.shares[rows].sum() or np.nan))

    def auc(self, risk: Vector) -> Statistic:
        """The chance that a case has a higher risk than a control (Blanche et al. 2013)."""
        if not self.cases.any() or not self.controls.any():
            return Statistic(np.nan, np.full(len(risk), np.nan))
        rank = np.unique(risk, return_inverse=True)[1]
        cases, controls = (self.weights * rows / (self.weights @ rows) for rows in (self.cases, self.controls))
        case_below, control_below = (np.cumsum(at := np.bincount(rank, own)) - at / 2 for own in (cases, controls))
        value = float(cases @ control_below[rank])
        pulls = cases * (control_below[rank] - value) + controls * (1 - case_below[rank] - value)
        return Statistic(value, pulls + self._through_censoring(pulls))


def risk_among(rows: Mask, outcome: Outcome, moment: float) -> float:
    """The Aalen-Johansen risk of some of the rows; NaN if all of them are censored sooner."""
    sets = outcome.pooled.risk_sets
    at_risk, counts = sets.at_risk(rows), sets.times <= moment
    causes = (outcome.event, outcome.event | outcome.competing)
    own, ended = (sets.ending(rows & each)[counts] / np.maximum(at_risk[counts], 1e-12) for each in causes)
    before = np.r_[1, np.cumprod(1 - ended)]
    return float(before[:-1] @ own) if before[-1] < 1e-12 or outcome.time[rows].max() >= moment else np.nan


def net_benefit(treated: Mask, outcome: Outcome, moment: float, threshold: float) -> float:
    """True positives, less false ones at the threshold's odds, for each row (Vickers et al. 2008)."""
    if not treated.any():
        return 0.0
    risk = risk_among(treated, outcome, moment)
    return float(np.average(treated, weights=outcome.weight) * (risk - (1 - risk) * threshold / (1 - threshold)))
