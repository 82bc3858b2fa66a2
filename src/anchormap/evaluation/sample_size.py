"""Whether there are events enough for a model's size (Riley et al. 2019, Stat Med 38:1276)."""

from math import ceil
from typing import TypedDict

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.evaluation.concordance import within_folds
from anchormap.survival.cox import Likelihood, fit_cox
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome

# The paper's three aims: the least shrinkage factor, and the most optimism in R² and error in the overall risk.
SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05


class SampleSize(TypedDict):
    """`r_squared` is Cox and Snell's, of held-out predictions. Where it is 0, no number of events is known to do."""

    parameters: int
    rows: int
    events: int
    r_squared: float
    events_needed: int | None
    is_enough: bool


def held_out_r_squared(log_risk: Vector, outcome: Outcome, fold: Indices) -> float:
    """From the likelihood ratio within folds, less the 1 that fitting a slope gives by chance."""
    outcome = within_folds(outcome, fold)
    if not np.ptp(log_risk) > 0 or not outcome.event.any():
        return 0.0
    fit = fit_cox(log_risk[:, None] / log_risk.std(), outcome)
    ratio = 2 * (fit.log_likelihood - Likelihood(np.zeros(len(outcome)), outcome).value) - 1
    return float(-np.expm1(-ratio / outcome.weights.sum())) if fit.beta[0] > 0 and ratio > 0 else 0.0


def rows_needed(parameters: int, r_squared: float, share: float, rate: float, span: float) -> Vector:
    """By each of the three criteria. A `share` of the rows have the event, at a `rate`, and the overall risk is that
    over a `span` of time."""
    most = -np.expm1(2 * share * (np.log(share) - 1))
    shrinkage = np.array([SHRINKAGE, r_squared / (r_squared + OPTIMISM * most)])
    against_overfitting = parameters / ((shrinkage - 1) * np.log(np.maximum(1 - r_squared / shrinkage, 1e-9)))
    margin_of_rate = np.logaddexp(0, np.log(MARGIN) + rate * span) / span
    return np.r_[against_overfitting, (Z * rate / margin_of_rate) ** 2 / share]


def sample_size(parameters: int, r_squared: float, taught: Outcome, horizon: float) -> SampleSize:
    """For the rows that `taught` the model. The need is stated in events, which holds for a weighted sample too.

    A patient and their event count once, whatever their number of rows.
    """
    events, needed = taught.events, None
    if r_squared > 0 and events:
        followed = taught.time - (0 if taught.entry is None else np.maximum(taught.entry, 0))
        share, mean_time = (float(np.average(each, weights=taught.weight)) for each in (taught.event, followed))
        span = horizon - max(taught.origin, 0)
        needed = ceil(share * rows_needed(parameters, r_squared, share, share / mean_time, span).max())
    return {
        "parameters": parameters,
        "rows": taught.people,
        "events": events,
        "r_squared": r_squared,
        "events_needed": needed,
        "is_enough": needed is not None and events >= needed,
    }
