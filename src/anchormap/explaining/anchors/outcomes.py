"""How the rows along each anchor fare: their curves or classes, and the trend of their hazard."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, thinned
from anchormap.attribution.association import feature_levels, kruskal_wallis
from anchormap.evaluation.calibration import Calibration, make_calibration
from anchormap.evaluation.judge import within_folds
from anchormap.models.predictions import Curves, at_known_times, is_coarse, mean_curve, median_time, require_times
from anchormap.survival.cox import Likelihood, hazard_ratio
from anchormap.survival.curves import HALF, Observed, Steps, event_free, horizon
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, named
from anchormap.survival.horizons import episodes, own_horizons, period_cuts, time_grid
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, by_level

# Each fold's nets learned from the other folds' outcomes. With nothing to learn, that doubles the variance of a
# statistic over all the folds.
POOLED_VARIANCE = 2.0
# Most trends keep their sign, so the test by periods gets only this share of the level.
PERIODS_SHARE = 0.2
# The usual rule for a chi-squared test: a period counts if the rarer end of the score can expect so many events.
LEAST_EXPECTED = 5
TREND_COLUMNS = (
    *(f"{when}hazard_ratio{end}" for when in ("", "early_", "late_") for end in ("", "_low", "_high")),
    "trend_p",
)


def pooled_p(p_value: float, inflation: float) -> float:
    """That of a test with one degree of freedom, if its statistic's variance is `inflation` times the stated one."""
    return p_value if inflation == 1 else float(chdtrc(1, chdtri(1, p_value) / inflation))


def telling_period(line: Mapping[str, Any]) -> str:
    """The prefix of the ratio that shows a trend: none, unless its interval holds 1 and a period's doesn't."""
    clear = {
        when: abs(np.log(line[f"{when}hazard_ratio"]))
        for when in ("", "early_", "late_")
        if line.get(f"{when}hazard_ratio_low", np.nan) > 1 or line.get(f"{when}hazard_ratio_high", np.nan) < 1
    }
    return "" if "" in clear else max(clear, key=clear.__getitem__, default="")


@dataclass(frozen=True)
class Trends:
    """Tests of any score of the rows of an `outcome`, whose variances are multiplied by `inflation`."""

    outcome: Outcome
    inflation: float = 1.0

    @cached_property
    def cuts(self) -> Vector:
        return period_cuts(self.outcome) if self.outcome.event.any() else np.zeros(0)

    @cached_property
    def ends(self) -> list[tuple[Indices, Outcome]]:
        """The rows at risk in the first period and in the last, with what happened to them there."""
        rows, period, within = episodes(self.outcome, self.cuts)
        return [(rows[period == at], within.take(period == at)) for at in (0, len(self.cuts))]

    def by_periods(self, x: Vector) -> float:
        """The p-value of Cox's score test with a coefficient for each period."""
        if not len(self.cuts) or not x.std() > 1e-12:
            return 1.0
        null, z = Likelihood(np.zeros(len(x)), self.outcome), ((x - x.mean()) / x.std())[:, None]
        within = 1.0 * (np.searchsorted(self.cuts, null.sets.times) == np.arange(len(self.cuts) + 1)[:, None])
        information = np.array([null.cross_information(z, z, each).item() for each in within])
        if not (counts := information >= LEAST_EXPECTED * (z**2).max() * self.outcome.weights.mean()).any():
            return 1.0
        scores = np.hstack([null.scores(z, each) for each in within[counts]])
        total, variance = scores.sum(axis=0), np.diag(information[counts])
        variance = scores.T @ scores if self.outcome.is_robust else variance
        return float(chdtrc(counts.sum(), total @ np.linalg.pinv(variance) @ total / self.inflation))

    def _ratio(self, x: Vector, outcome: Outcome, per: float) -> tuple[Estimate, float]:
        ratio, *ends, p_value = astuple(hazard_ratio(x, outcome, per=per))
        if self.inflation != 1 and 0 < ratio < np.inf:
            ends = [ratio * (end / ratio) ** np.sqrt(self.inflation) for end in ends]
        return (ratio, ends[0], ends[1]), pooled_p(p_value, self.inflation)

    def overall(self, x: Vector, *, per: float) -> tuple[Estimate, float]:
        """The hazard ratio for a step of `per`, and a p-value for any change: the two tests' by Bonferroni's rule."""
        ratio, p_value = self._ratio(x, self.outcome, per)
        return ratio, min(1.0, p_value / (1 - PERIODS_SHARE), self.by_periods(x) / PERIODS_SHARE)

    def of(self, x: Vector) -> dict[str, float]:
        """Hazard ratios for one standard deviation of all the rows, and the p-value. Rows with NaN are left out."""
        if (gaps := np.isnan(x)).any():
            return Trends(self.outcome.take(~gaps), self.inflation).of(x[~gaps])
        spread = float(np.sqrt(np.cov(x, aweights=self.outcome.weight, bias=True))) if len(x) > 1 else 1.0
        (ratio, p_value), early, late = self.overall(x, per=spread), NO_ESTIMATE, NO_ESTIMATE
        if len(self.cuts):
            early, late = (self._ratio(x[rows], within, spread)[0] for rows, within in self.ends)
        by_period = named("early_hazard_ratio", early) | named("late_hazard_ratio", late)
        return named("hazard_ratio", ratio) | {"trend_p": p_value} | by_period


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

    def within(self, level: Indices) -> "SurvivalView":
        """For tests that compare rows only inside one level."""
        return replace(self, outcome=within_folds(self.outcome, level))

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


def mantel_haenszel(x: Vector, classes: Vector, level: Indices, inflation: float = 1.0) -> float:
    """The p-value of x having one mean in all classes of each level (Landis, Heyman and Koch 1978)."""
    known = ~np.isnan(x + classes)
    frame = pd.DataFrame(np.column_stack([x[known], classes[known, None] == np.unique(classes[known])]))
    centred = (frame - frame.groupby(level[known]).transform("mean")).to_numpy()
    spread = frame[0].groupby(level[known]).transform("var").fillna(0).to_numpy()
    score, variance = centred[:, 0] @ centred[:, 1:], centred[:, 1:].T @ (centred[:, 1:] * spread[:, None])
    inverse, freedom = scipy.linalg.pinvh(variance, atol=1e-9, rtol=1e-9, return_rank=True)
    return float(chdtrc(freedom, score @ inverse @ score / inflation)) if freedom else 1.0


@dataclass(frozen=True)
class ClassView:
    """Observed classes, and predicted probabilities as (rows, classes) (Chen 2023, Section 4)."""

    classes: Column
    probabilities: Array | None
    level: Indices | None = None

    def within(self, level: Indices) -> "ClassView":
        return replace(self, level=level)

    def trends(self, rows: Indices, projections: Matrix, inflation: float) -> pd.DataFrame:
        """Whether each projection's ranks differ between the classes."""
        if self.level is not None:
            ranks, classes = scipy.stats.rankdata(projections.T, axis=1, nan_policy="omit"), self.classes.values[rows]
            p_values = [mantel_haenszel(each, classes, self.level[rows], inflation) for each in ranks]
            return pd.DataFrame({"trend_p": np.array(p_values)})
        known = self.classes.known[rows]
        levels = feature_levels([self.classes], rows[known])
        log10_p = [kruskal_wallis(levels, projection[known], inflation)[1][0] for projection in projections.T]
        return pd.DataFrame({"trend_p": 10.0 ** np.array(log10_p)})

    def _shares(self, rows: Indices) -> Vector:
        codes = self.classes.values[rows]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(self.classes.levels or ()))
        return counts / (counts.sum() or np.nan)

    def _names(self, codes: ArrayLike) -> Array:
        return by_level(codes, np.array(self.classes.levels, object), "unknown")

    def summary(self, rows: Indices) -> dict[str, object]:
        shares = np.nan_to_num(self._shares(rows))
        medians = {"median_survival": np.nan, "observed_median_survival": np.nan}
        return medians | {"commonest_class": self._names(shares.argmax()), "class_share": shares.max()}

    def against_rest(self, members: Mask, among: Mask = True) -> dict[str, Any]:
        """A group's commonest class, and whether its classes differ from the other rows'."""
        known, own = self.classes.known & among, self.summary(np.flatnonzero(members))
        counts = pd.crosstab(members[known], self.classes.values[known])
        figures = {f"own_{name}": own[name] for name in ("commonest_class", "class_share")}
        if self.level is not None:
            return figures | {
                "own_p": mantel_haenszel(1.0 * members[known], self.classes.values[known], self.level[known])
            }
        return figures | {"own_p": float(scipy.stats.chi2_contingency(counts).pvalue)}

    def rank_key(self, rows: Indices) -> tuple[float, float]:
        shares = np.nan_to_num(self._shares(rows))
        return float(shares.argmax()), -float(shares.max())

    def profile(self, rows: Indices) -> pd.DataFrame:
        predicted = np.nan if self.probabilities is None or not len(rows) else self.probabilities[rows].mean(axis=0)
        return pd.DataFrame({"class": self.classes.levels, "predicted": predicted, "observed": self._shares(rows)})

    def tally(self, rows: Indices) -> dict[str, object]:
        return {}

    def colourings(self, rows: Indices) -> dict[str, Array]:
        return {"class": self._names(self.classes.values[rows])}
