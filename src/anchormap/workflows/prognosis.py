"""How the rows along each anchor fare: their survival, or their classes."""

from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.association import kruskal_wallis
from anchormap.anchors.bins import feature_levels
from anchormap.anchors.profiles import observed_curve, survival_profile, time_grid
from anchormap.arrays import Array, Indices, Vector, chunks, known_mean
from anchormap.messages import InputError, listing
from anchormap.models.predictions import Curves, mean_curve, median_time
from anchormap.survival.accuracy import brier_errors, censoring_curve, survival_interval
from anchormap.survival.cox import hazard_ratio
from anchormap.survival.curves import HALF, Steps, horizon, kaplan_meier
from anchormap.tables.columns import Column, level_key
from anchormap.tables.outcome import Outcome

# Curves are exact at every time in the tables. Up to this many event times, every step is among them.
EVENT_TIMES = 400


@dataclass(frozen=True)
class Prognosis:
    """Observed outcomes and predicted curves, on the times that the figures show.

    Calibration is judged at `moment`, the median time of the view rows' events.
    """

    outcome: Outcome
    curves: Curves | None
    times: Vector
    moment: float
    censoring: Steps

    TREND_COLUMNS = ("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "trend_p")

    @property
    def is_comparable(self) -> bool:
        """Cause-specific predictions imagine the other causes away, so no observed curve can check them."""
        return self.curves is not None and not self.outcome.competing.any()

    def trend(self, rows: Indices, projection: Vector) -> tuple[float, ...]:
        """The hazard ratio for one standard deviation of the rows' projection."""
        known = self.outcome.known[rows] & ~np.isnan(projection)
        return astuple(hazard_ratio(projection[known], self.outcome.time[rows[known]], self.outcome.event[rows[known]]))

    def summary(self, rows: Indices) -> dict[str, Any]:
        """Predicted (App. G) and observed median survival of these rows."""
        outcome = self.outcome.take(rows)
        is_observed = outcome.known.any() and not self.outcome.competing.any()
        return {
            "median_survival": np.nan if self.curves is None else median_time(self.curves, rows),
            "observed_median_survival": observed_curve(outcome).median() if is_observed else np.nan,
        }

    def rank_key(self, rows: Indices) -> tuple[float, float]:
        """Shorter survival sorts first. Where medians tie, or aren't reached, the restricted mean decides."""
        if self.curves is None:
            curve = observed_curve(self.outcome.take(rows))
            return curve.median(), float(curve.area(self.times[-1]))
        curve = Steps(self.times, mean_curve(self.curves, rows, self.times))
        return median_time(self.curves, rows), float(curve.area(self.times[-1]))

    def profile(self, rows: Indices) -> pd.DataFrame:
        return survival_profile(rows, self.outcome, self.curves, self.times)

    def spread(self, rows: Indices) -> Vector | float:
        """The standard deviation of the rows' predicted curves."""
        if (curves := self.curves) is None:
            return np.nan
        mean, parts = mean_curve(curves, rows, self.times), chunks(len(rows), width=len(self.times))
        return np.sqrt(
            sum(((curves.survival(rows[part], self.times) - mean) ** 2).sum(axis=0) for part in parts) / len(rows)
        )

    def tally(self, rows: Indices) -> dict[str, Any]:
        """The rows' events and, at `moment`, their predicted and observed survival and Brier score."""
        tally: dict[str, Any] = {"events": int(self.outcome.event[rows].sum())}
        if self.curves is None or not self.is_comparable:
            return tally
        rows = rows[self.outcome.known[rows]]
        time, event, predicted = self.outcome.time[rows], self.outcome.event[rows], self._predicted(rows, self.moment)
        errors = brier_errors(predicted, self.moment, time, event, self.censoring)
        observed = zip(
            ("observed", "observed_low", "observed_high"), survival_interval(time, event, self.moment), strict=True
        )
        return (
            tally
            | {"time": self.moment, "predicted": float(known_mean(predicted))}
            | dict(observed)
            | {"brier": float(known_mean(errors))}
        )

    def _predicted(self, rows: Indices, moment: float) -> Vector:
        assert self.curves is not None
        return self.curves.survival(rows, np.array([moment]))[:, 0]

    def calibration(self, rows: Indices) -> pd.DataFrame:
        """The tally of up to ten equal groups, by predicted survival."""
        ordered = rows[np.argsort(self._predicted(rows, self.moment), kind="stable")]
        groups = np.array_split(ordered, int(np.clip(len(rows) // 50, 3, 10)))
        return pd.DataFrame([{"group": at, "rows": len(own)} | self.tally(own) for at, own in enumerate(groups, 1)])

    def brier(self, rows: Indices) -> dict[str, float]:
        """The Brier score at `moment`, and its mean over 20 even times up to the horizon; each beside that
        of giving every row the same Kaplan-Meier curve."""
        rows = rows[self.outcome.known[rows]]
        time, event = self.outcome.time[rows], self.outcome.event[rows]
        same, moments = kaplan_meier(time, event), [self.moment, *(np.arange(20) + 0.5) * self.times[-1] / 20]

        def score(guess: Vector, at: float) -> float:
            return float(brier_errors(guess, at, time, event, self.censoring).mean())

        ours = [score(self._predicted(rows, at), at) for at in moments]
        theirs = [score(same.at(at), at) for at in moments]
        return {
            "time": self.moment,
            "score": ours[0],
            "without_features": theirs[0],
            "integrated": fmean(ours[1:]),
            "integrated_without_features": fmean(theirs[1:]),
        }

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


def make_prognosis(outcome: Outcome, curves: Curves | None, view_rows: Indices) -> Prognosis:
    """Curves end where the view rows thin out, or where the model's own times end if that is sooner."""
    times = outcome.time[view_rows]
    end = horizon(times[~np.isnan(times)])
    if curves is not None and 0 < curves.times[-1] < end:
        end = float(curves.times[-1])
    steps = np.unique(times[outcome.event[view_rows] & (times <= end)])
    if len(steps) > EVENT_TIMES:
        steps = steps[np.linspace(0, len(steps) - 1, EVENT_TIMES).astype(int)]
    viewed = outcome.take(view_rows[~np.isnan(times)])
    moment = min(end, float(np.quantile(viewed.time[viewed.event], 0.5, method="lower")))
    return Prognosis(
        outcome,
        curves,
        np.unique(np.r_[time_grid(end), steps, end]),
        moment,
        censoring_curve(viewed.time, viewed.event),
    )


@dataclass(frozen=True)
class ClassView:
    """Observed classes, and predicted probabilities as (rows, classes) (Chen 2023, Section 4)."""

    classes: Column
    probabilities: Array | None

    TREND_COLUMNS = ("trend_p",)

    def trend(self, rows: Indices, projection: Vector) -> tuple[float, ...]:
        """Whether the projection's ranks differ between the classes."""
        known = self.classes.known[rows]
        return (float(10 ** kruskal_wallis(feature_levels([self.classes], rows[known]), projection[known])[1][0]),)

    def _shares(self, rows: Indices) -> Vector:
        codes = self.classes.values[rows]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(self.classes.levels or ()))
        return counts / (counts.sum() or np.nan)

    def _names(self, codes: Any) -> Array:
        return np.array([*(self.classes.levels or ()), "unknown"], object)[np.nan_to_num(codes, nan=-1).astype(int)]

    def summary(self, rows: Indices) -> dict[str, Any]:
        shares = np.nan_to_num(self._shares(rows))
        medians = {"median_survival": np.nan, "observed_median_survival": np.nan}
        return medians | {"commonest_class": self._names(shares.argmax()), "class_share": shares.max()}

    def rank_key(self, rows: Indices) -> tuple[float, float]:
        shares = np.nan_to_num(self._shares(rows))
        return float(shares.argmax()), -float(shares.max())

    def profile(self, rows: Indices) -> pd.DataFrame:
        predicted = np.nan if self.probabilities is None or not len(rows) else self.probabilities[rows].mean(axis=0)
        return pd.DataFrame({"class": self.classes.levels, "predicted": predicted, "observed": self._shares(rows)})

    def tally(self, rows: Indices) -> dict[str, Any]:
        return {}

    def colourings(self, rows: Indices) -> dict[str, Array]:
        return {"class": self._names(self.classes.values[rows])}


def make_class_view(classes: Column, probabilities: dict[str, Vector] | None) -> ClassView:
    """Each column of probabilities goes to the longest class name that its own name ends in."""
    if probabilities is None:
        return ClassView(classes, None)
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
    return ClassView(classes, np.column_stack([min(owners[level], key=lambda pair: pair[0])[1] for level in levels]))
