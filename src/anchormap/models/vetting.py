"""What a user's model is, as far as the outcome or its own records can tell. Only a log hazard ratio gives risks."""

import numpy as np

from anchormap.arrays import Vector
from anchormap.messages import InputError
from anchormap.models.heads import AdaptedModel
from anchormap.models.outputs import ModelAnswers, Outputs, Score
from anchormap.models.predictions import CoxCurves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome

# Another cohort would hold so many given times by chance far less than once in a thousand.
TELLING_TIMES = 50
# Standard errors that chance passes about once in a thousand.
BEYOND_CHANCE = 3.0
# Overfitting, or another population, seldom halves or doubles a slope. Another unit does.
SLOPES = (0.5, 2.0)
# As a standard deviation of log hazard ratios, this would set ordinary rows 20,000-fold apart.
WIDEST = 5.0


def _slope(score: Vector, outcome: Outcome) -> tuple[float, float, float]:
    """A Cox model's coefficient for the score, its standard error, and the log likelihood."""
    if (spread := score.std()) == 0 or not outcome.event.any():
        return 1.0, np.inf, 0.0
    fit = fit_cox(score[:, None] / spread, outcome)
    return fit.beta[0] / spread, np.sqrt(fit.covariance[0, 0]) / spread if fit.is_finite else np.inf, fit.log_likelihood


def _require_direction(score: Vector, outcome: Outcome, way_out: str) -> None:
    slope, error, _ = _slope(score, outcome)
    if slope < -BEYOND_CHANCE * error:
        raise InputError(
            f"The rows that your model gives the higher risk live longer, far beyond chance. {way_out} "
            "Otherwise check which value marks the event."
        )


def _is_exponentiated(score: Vector, outcome: Outcome) -> bool:
    """Whether the score looks like a probability or a hazard ratio, of which the log would be a log risk."""
    if score.min() <= 0:
        return False
    slope, error, likelihood = _slope(score, outcome)
    return bool(abs(slope - 1) > BEYOND_CHANCE * error and _slope(np.log(score), outcome)[2] > likelihood + 1)


def _is_other_scale(score: Vector, outcome: Outcome) -> bool:
    """Whether a claimed log risk looks like a probability, a hazard ratio, a time or points.

    The outcome alone can't say so, since a log risk that is badly calibrated must be reported as that.
    """
    if score.min() < 0 < score.max():
        return bool(score.std() > WIDEST)
    if np.abs(score).min() > 0 and np.abs(score).max() < 1:
        return True
    slope, error, _ = _slope(score, outcome)
    is_far = not SLOPES[0] < slope < SLOPES[1] and abs(slope - 1) > BEYOND_CHANCE * error
    return bool(is_far or score.std() > WIDEST or _is_exponentiated(score, outcome))


def is_order(model: ModelAnswers | Predictor, outputs: Outputs, outcome: Outcome | None) -> bool:
    """Whether the score is no log hazard ratio. What rests on the user's word alone is set against the outcome."""
    if isinstance(model, AdaptedModel):
        return model.answers.score is Score.ORDER
    if (score := getattr(model, "score", None)) is not Score.CLAIMED or outcome is None:
        return score is Score.ORDER
    rows = np.flatnonzero(outcome.known)
    if (values := log_risk_of(outputs, rows)) is None:
        return False
    own = outcome.take(rows)
    if outputs.log_risk is None:
        _require_direction(values, own, "If its curves hold risks, give 1 minus them.")
        return False
    _require_direction(values, own, "If it predicts a time or a chance of survival, give minus its log.")
    if isinstance(outputs.curves, CoxCurves):
        if _is_exponentiated(values, own):
            raise InputError(
                "The log risks are all above 0, and their log fits the outcome better, as with hazard ratios. "
                "Give their log, or give --curves in place of --baseline."
            )
        return False
    return _is_other_scale(values, own)


def was_fitted_on(predictor: Predictor | None, times: Vector) -> bool:
    """Whether some rows have every follow-up time that the model keeps, where times seldom repeat."""
    if predictor is None or predictor.fitted_times is None:
        return False
    is_telling = len(predictor.fitted_times) >= TELLING_TIMES and len(np.unique(times)) > len(times) / 2
    return is_telling and bool(np.isin(predictor.fitted_times.astype(np.float32), times.astype(np.float32)).all())
