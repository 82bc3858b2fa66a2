"""What a user's score may be taken for. Only a log hazard ratio gives risks."""

import numpy as np

from anchormap.arrays import Vector, correlations, thinned
from anchormap.messages import InputError, listing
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
# As a standard deviation of log hazard ratios, this would set ordinary rows 20,000-fold apart.
WIDEST = 5.0
# Rounding leaves a copy of the outcome this close to it, and no model that hasn't seen it comes near.
COPY, CHECKED_ROWS = 0.999, 2_000


def _fit(score: Vector, outcome: Outcome) -> tuple[float, float]:
    """A Cox model's z for the score, and its log likelihood."""
    if (spread := score.std()) == 0 or not outcome.event.any():
        return 0.0, 0.0
    fit = fit_cox(score[:, None] / spread, outcome)
    return fit.beta[0] / np.sqrt(fit.covariance[0, 0]) if fit.is_finite else 0.0, fit.log_likelihood


def _is_log_ratio(score: Vector) -> bool:
    """Log ratios lie about 0. Probabilities and ratios lie above it, and points count up from it."""
    is_count = score.min() == 0 and (score.max() <= 1 or (score == score.round()).all())
    return bool(score.min() <= 0 <= score.max() and score.std() <= WIDEST and not is_count)


def is_order(model: ModelAnswers | Predictor, outputs: Outputs, outcome: Outcome | None) -> bool:
    """Whether the score only orders the rows. A library or a `head` says so; otherwise the score's own values do.

    The outcome decides nothing. Where it flatly contradicts the user's word, they are asked.
    """
    score = model.answers.score if isinstance(model, AdaptedModel) else getattr(model, "score", None)
    if score is not Score.CLAIMED or outcome is None or isinstance(model, AdaptedModel):
        return score is Score.ORDER
    if (values := log_risk_of(outputs, rows := np.flatnonzero(outcome.known))) is None:
        return False
    z, likelihood = _fit(values, own := outcome.take(rows))
    if z < -BEYOND_CHANCE:
        way_out = (
            "If its curves hold risks, give 1 minus them."
            if outputs.log_risk is None
            else "If it predicts a time or a chance of survival, give minus its log."
        )
        raise InputError(
            f"The rows that your model gives the higher risk live longer, far beyond chance. {way_out} "
            "Otherwise check which value marks the event."
        )
    if not isinstance(outputs.curves, CoxCurves):
        return outputs.log_risk is not None and not _is_log_ratio(values)
    if values.min() > 0 and 2 * (_fit(np.log(values), own)[1] - likelihood) > BEYOND_CHANCE**2:
        raise InputError(
            "The log risks are all above 0, and their log fits the outcome better, as with hazard ratios. "
            "Give their log, or give --curves in place of --baseline."
        )
    return False


def require_no_outcome(outputs: Outputs, outcome: Outcome | None) -> None:
    """Refuse an embedding with a column that is the time or the event, in any unit or coding."""
    if outcome is None or not outputs.embedding.shape[1]:
        return
    rows = thinned(np.flatnonzero(outcome.known), CHECKED_ROWS)
    truths = np.column_stack([outcome.time, np.log1p(outcome.time.clip(0)), outcome.event])[rows]
    if len(copies := np.flatnonzero(np.abs(correlations(outputs.embedding[rows], truths)).max(axis=1) > COPY)):
        names = [outputs.dimensions[at] if outputs.dimensions else at + 1 for at in copies]
        raise InputError(f"The embedding holds the outcome itself, in its column {listing(names)}. Leave that out.")


def was_fitted_on(predictor: Predictor | None, times: Vector) -> bool:
    """Whether some rows have every follow-up time that the model keeps, where times seldom repeat."""
    if predictor is None or predictor.fitted_times is None:
        return False
    is_telling = len(predictor.fitted_times) >= TELLING_TIMES and len(np.unique(times)) > len(times) / 2
    return is_telling and bool(np.isin(predictor.fitted_times.astype(np.float32), times.astype(np.float32)).all())
