"""How the rows along each anchor fare: the survival side of the views."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.profiles import observed_curve, survival_profile, time_grid
from anchormap.arrays import Indices, Vector
from anchormap.models.predictions import Curves, mean_curve, median_time
from anchormap.survival.curves import Steps, horizon
from anchormap.tables.outcome import Outcome

# Curves are exact at every time in the tables. Up to this many event times, every step is among them.
EVENT_TIMES = 400


@dataclass(frozen=True)
class Prognosis:
    """Observed outcomes and predicted curves, on the times that the figures show."""

    outcome: Outcome
    curves: Curves | None
    times: Vector

    def medians(self, rows: Indices) -> dict[str, Any]:
        """Predicted (App. G) and observed median survival of these rows."""
        outcome = self.outcome.take(rows)
        return {
            "median_survival": np.nan if self.curves is None else median_time(self.curves, rows),
            "observed_median_survival": observed_curve(outcome).median() if outcome.known.any() else np.nan,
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

    def tally(self, rows: Indices) -> dict[str, Any]:
        return {"events": int(self.outcome.event[rows].sum())}


def make_prognosis(outcome: Outcome, curves: Curves | None, view_rows: Indices) -> Prognosis:
    """Curves end where the view rows thin out, or where the model's own times end if that is sooner."""
    times = outcome.time[view_rows]
    end = horizon(times[~np.isnan(times)])
    if curves is not None and 0 < curves.times[-1] < end:
        end = float(curves.times[-1])
    steps = np.unique(times[outcome.event[view_rows] & (times <= end)])
    if len(steps) > EVENT_TIMES:
        steps = steps[np.linspace(0, len(steps) - 1, EVENT_TIMES).astype(int)]
    return Prognosis(outcome, curves, np.unique(np.r_[time_grid(end), steps, end]))
