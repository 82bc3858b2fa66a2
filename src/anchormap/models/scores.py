"""What a model's one number for each row is. Only a log hazard ratio gives risks and hazard ratios."""

from enum import Enum, auto

import numpy as np

from anchormap.arrays import Vector
from anchormap.messages import InputError
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome

# Standard errors that chance passes about once in a thousand.
BEYOND_CHANCE = 3.0
# Overfitting, or another population, seldom halves or doubles a slope. Another unit does.
SLOPES = (0.5, 2.0)
# As a standard deviation of log hazard ratios, this would set ordinary rows 20,000-fold apart.
WIDEST = 5.0


class Score(Enum):
    """`CLAIMED` is a log risk on the user's word alone."""

    LOG_HAZARD = auto()
    ORDER = auto()
    CLAIMED = auto()


def _slope(score: Vector, outcome: Outcome) -> tuple[float, float, float]:
    """A Cox model's coefficient for the score, its standard error, and the log likelihood."""
    if (spread := score.std()) == 0 or not outcome.event.any():
        return 1.0, np.inf, 0.0
    fit = fit_cox(score[:, None] / spread, outcome)
    return fit.beta[0] / spread, np.sqrt(fit.covariance[0, 0]) / spread if fit.is_finite else np.inf, fit.log_likelihood


def require_direction(score: Vector, outcome: Outcome, way_out: str) -> None:
    slope, error, _ = _slope(score, outcome)
    if slope < -BEYOND_CHANCE * error:
        raise InputError(
            f"The rows that your model gives the higher risk live longer, far beyond chance. {way_out} "
            "Otherwise check which value marks the event."
        )


def is_exponentiated(score: Vector, outcome: Outcome) -> bool:
    """Whether the score looks like a probability or a hazard ratio, of which the log would be a log risk."""
    if score.min() <= 0:
        return False
    slope, error, likelihood = _slope(score, outcome)
    return bool(abs(slope - 1) > BEYOND_CHANCE * error and _slope(np.log(score), outcome)[2] > likelihood + 1)


def is_other_scale(score: Vector, outcome: Outcome) -> bool:
    """Whether a claimed log risk looks like a probability, a hazard ratio, a time or points.

    The outcome alone can't say so, since a log risk that is badly calibrated must be reported as that.
    """
    if score.min() < 0 < score.max():
        return bool(score.std() > WIDEST)
    if np.abs(score).min() > 0 and np.abs(score).max() < 1:
        return True
    slope, error, _ = _slope(score, outcome)
    is_far = not SLOPES[0] < slope < SLOPES[1] and abs(slope - 1) > BEYOND_CHANCE * error
    return bool(is_far or score.std() > WIDEST or is_exponentiated(score, outcome))
