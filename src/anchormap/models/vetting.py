"""What a user's model is, as far as the outcome or its own records can tell."""

import numpy as np

from anchormap.arrays import Vector
from anchormap.messages import InputError
from anchormap.models.heads import AdaptedModel
from anchormap.models.outputs import ModelAnswers, Outputs
from anchormap.models.predictions import CoxCurves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.models.scores import Score, is_exponentiated, is_other_scale, require_direction
from anchormap.survival.outcome import Outcome

# Another cohort would hold so many given times by chance far less than once in a thousand.
TELLING_TIMES = 50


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
        require_direction(values, own, "If its curves hold risks, give 1 minus them.")
        return False
    require_direction(values, own, "If it predicts a time or a chance of survival, give minus its log.")
    if isinstance(outputs.curves, CoxCurves):
        if is_exponentiated(values, own):
            raise InputError(
                "The log risks are all above 0, and their log fits the outcome better, as with hazard ratios. "
                "Give their log, or give --curves in place of --baseline."
            )
        return False
    return is_other_scale(values, own)


def was_fitted_on(predictor: Predictor | None, times: Vector) -> bool:
    """Whether some rows have every follow-up time that the model keeps, where times seldom repeat."""
    if predictor is None or predictor.fitted_times is None:
        return False
    is_telling = len(predictor.fitted_times) >= TELLING_TIMES and len(np.unique(times)) > len(times) / 2
    return is_telling and bool(np.isin(predictor.fitted_times.astype(np.float32), times.astype(np.float32)).all())
