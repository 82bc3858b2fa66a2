"""Who is in each projection bin, and how they fare."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from anchormap.anchors.bins import Levels
from anchormap.arrays import Indices, Matrix, Vector
from anchormap.models.mean_curves import mean_curve
from anchormap.models.predictions import Curves
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome

GRID_STEPS = 120


def time_grid(horizon: float, origin: float = 0) -> Vector:
    """About GRID_STEPS round times, from the origin to the horizon."""
    rough = (horizon - origin or 1) / GRID_STEPS
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough * 0.75)
    first, last = int(np.ceil(origin / step - 1e-9)), int(horizon / step + 1e-9)
    return np.array([float(f"{at * step:.12g}") for at in range(first, last + 1)])


def feature_shares(levels: Levels, counts: Matrix, features: Iterable[int]) -> pd.DataFrame:
    """The share of each bin's rows at each level of the features. An empty bin's shares are NaN."""
    sizes = counts[levels.of(0)].sum(axis=0)
    lines = []
    for feature in features:
        for label, rows in zip(levels.scales[feature].labels(), counts[levels.of(feature)], strict=True):
            if rows.any():
                name = levels.columns[feature].name
                shares = rows / np.where(sizes > 0, sizes, np.nan)
                lines += [(name, label, at + 1, int(rows[at]), shares[at]) for at in range(len(sizes))]
    return pd.DataFrame(lines, columns=["feature", "level", "bin", "rows", "share"])


def survival_profile(rows: Indices, outcome: Outcome, curves: Curves | None, times: Vector) -> pd.DataFrame:
    """The rows' mean predicted survival beside their observed survival or, with competing risks, incidence."""
    own = outcome.take_known(rows)
    observed, at_risk = Observed(own).at(times), own.n_at_risk(times)
    predicted = np.nan if curves is None else mean_curve(curves, rows, times, outcome)
    profile = pd.DataFrame({"time": times, "predicted": predicted, "observed": observed, "n_at_risk": at_risk})
    return profile.assign(observed=np.nan, cumulative_incidence=1 - observed) if outcome.competing.any() else profile
