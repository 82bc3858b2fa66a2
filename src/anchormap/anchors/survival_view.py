"""How the rows along each anchor fare: their observed and predicted survival."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.trends import TREND_COLUMNS, Trends
from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, thinned
from anchormap.evaluation.calibration import Calibration, make_calibration
from anchormap.models.given_times import at_known_times, is_coarse, require_times
from anchormap.models.mean_curves import mean_curve, median_time
from anchormap.models.predictions import Curves
from anchormap.survival.curves import HALF, Steps, event_free, horizon
from anchormap.survival.estimates import NO_ESTIMATE, named
from anchormap.survival.horizons import own_horizons, time_grid
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome

# Curves are exact at every time in the tables. Up to this many event times, every step is among them.
EVENT_TIMES = 400


@dataclass(frozen=True)
class SurvivalView:
    """Observed outcomes and predicted curves, on the times that the figures show. Risks are given at the
    `horizons`, of which the first is the main one.
    """

    outcome: Outcome
    curves: Curves | None
    times: Vector
    horizons: tuple[float, ...]
    calibration: Calibration | None

    def trends(self, rows: Indices, projections: Matrix, inflation: float) -> pd.DataFrame:
        """For each of the rows' projections, its hazard ratios for one standard deviation, and `trend_p`."""
        known = self.outcome.known[rows]
        trends = Trends(self.outcome.take(rows[known]), inflation)
        return pd.DataFrame([trends.of(projection[known]) for projection in projections.T], columns=TREND_COLUMNS)

    def _fate(self, rows: Indices, median: str, risk: str) -> dict[str, float]:
        observed = Observed(self.outcome.take_known(rows))
        middle = NO_ESTIMATE if self.outcome.competing.any() else observed.median()
        return named(median, middle) | named(risk, observed.risk(self.horizons[0]))

    def summary(self, rows: Indices) -> dict[str, float]:
        """Predicted (App. G) and observed median survival of these rows, and their observed risk."""
        predicted = np.nan if self.curves is None else median_time(self.curves, rows, self.outcome)
        return {"median_survival": predicted} | self._fate(rows, "observed_median_survival", "risk")

    def against_rest(self, members: Mask, among: Mask = True) -> dict[str, float]:
        """How a group fares, among all rows with an outcome. No net chose it, so no row need be held out."""
        known = self.outcome.known & among
        ratio, p_value = Trends(self.outcome.take(known)).overall(members[known].astype(float), per=1)
        fate = self._fate(np.flatnonzero(members), "own_median_survival", "own_risk")
        return named("own_hazard_ratio", ratio) | {"own_p": p_value} | fate

    def rank_key(self, rows: Indices) -> tuple[float, float]:
        """Shorter survival sorts first. Where medians tie, or aren't reached, the restricted mean decides."""
        if self.curves is None:
            curve = event_free(self.outcome.take_known(rows))
            return curve.median(), float(curve.area(self.times[-1]))
        curve = Steps(self.times, mean_curve(self.curves, rows, self.times, self.outcome))
        return median_time(self.curves, rows, self.outcome), float(curve.area(self.times[-1]))

    def profile(self, rows: Indices) -> pd.DataFrame:
        """The rows' mean predicted survival beside their observed survival or, with competing risks, incidence."""
        own, times = self.outcome.take_known(rows), self.times
        observed, at_risk = Observed(own).at(times), own.n_at_risk(times)
        predicted = np.nan if self.curves is None else mean_curve(self.curves, rows, times, self.outcome)
        lines = pd.DataFrame({"time": times, "predicted": predicted, "observed": observed, "n_at_risk": at_risk})
        if self.outcome.competing.any():
            return lines.assign(observed=np.nan, cumulative_incidence=1 - observed)
        return lines

    def band(self, rows: Indices) -> pd.DataFrame:
        """The rows' observed risk over time, with its 95% interval."""
        outcome = self.outcome.take_known(rows)
        risk, high, low = 1 - Observed(outcome).band(self.times)
        columns = {"time": self.times, "risk": risk, "risk_low": low, "risk_high": high}
        return pd.DataFrame(columns | {"n_at_risk": outcome.n_at_risk(self.times)})

    def spread(self, rows: Indices) -> Vector | float:
        """The standard deviation of the rows' predicted curves."""
        if (curves := self.curves) is None:
            return np.nan
        mean, parts = mean_curve(curves, rows, self.times, self.outcome), chunks(len(rows), width=len(self.times))
        squares = sum(((curves.survival(rows[part], self.times) - mean) ** 2).sum(axis=0) for part in parts)
        return np.sqrt(squares / len(rows))

    def tally(self, rows: Indices) -> dict[str, float]:
        """The rows' events, and how well they are calibrated."""
        calibrated = self.calibration.tally(rows) if self.calibration else {}
        return {"events": self.outcome.take(rows).events} | calibrated

    def colourings(self, rows: Indices) -> dict[str, Array]:
        """For a few rows: how follow-up ended, and their predicted median and restricted mean survival."""
        outcome = self.outcome.take(rows)
        endings = {"unknown": ~outcome.known, "event": outcome.event, "other cause": outcome.competing}
        columns = {"censoring": np.select(list(endings.values()), list(endings), "censored").astype(object)}
        if self.curves is not None:
            times = self.curves.times[self.curves.times <= self.times[-1]]
            times = np.unique(np.r_[0, times[:: len(times) // 2_000 + 1], self.times[-1]])
            survival = self.curves.survival(rows, times)
            columns["median_survival"] = np.r_[times, np.inf][(survival > HALF).sum(axis=1)]
            columns["mean_survival"] = survival[:, :-1] @ np.diff(times)
        return columns


def make_survival_view(
    outcome: Outcome, curves: Curves | None, rows: Indices, horizons: tuple[float, ...], unit: str, *, is_ours: bool
) -> SurvivalView:
    """Curves end where the view rows thin out, or where the model's own times end if that is sooner.

    Curves that are not ours imagine other causes away, and no observed curve can check them.
    Curves at a few times are checked at those, and not drawn.
    """
    viewed = outcome.take_known(rows)
    end = horizon(viewed)
    if curves is not None and max(outcome.origin, 0) < curves.times.max(initial=0) < end:
        end = float(curves.times[-1])
    require_times(curves, [*horizons, *[outcome.origin] * (outcome.origin > 0)])
    horizons = horizons or at_known_times(curves, own_horizons(viewed, unit, end), viewed)
    end = max(end, *horizons)
    origin = min(max(outcome.origin, 0), end)
    steps = thinned(np.unique(viewed.time[viewed.event & (viewed.time >= origin) & (viewed.time <= end)]), EVENT_TIMES)
    times = np.unique(np.r_[origin, time_grid(end, origin), steps, horizons, end])
    is_incidence = is_ours or not outcome.competing.any()
    calibration = make_calibration(curves if is_incidence else None, outcome, rows, horizons[0])
    return SurvivalView(outcome, None if is_coarse(curves) else curves, times, horizons, calibration)
