"""What a saved result knows of a model that the user brought."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.messages import InputError
from anchormap.models.predictions import ConditionalCurves, Predictions, cox_curves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.survival.curves import Steps


@dataclass(frozen=True)
class Brought:
    """The model itself is never saved, since opening it would run code.

    Attributes:
        risk_column: The table's column that held its log risk.
        baselines: For that log risk: one, or one for each stratum.
        is_baseline_ours: Whether those were estimated from the cohort.
        inputs: A predictor's columns, for every fitted row.
        answers: Its log risks for the first of those rows, by which it is known again.
        fidelity: How closely nets imitate it, if they do.
        origin: With late entry, where its curves are made to start.
        is_order: Whether its log risk only orders the rows, so that no baseline, slope or hazard ratio follows from it.
    """

    risk_column: str | None = None
    baselines: tuple[Steps, ...] = ()
    is_baseline_ours: bool = False
    inputs: pd.DataFrame | None = None
    answers: Vector | None = None
    fidelity: float | None = None
    origin: float = 0.0
    is_order: bool = False
    predictor: Predictor | None = field(default=None, metadata={"is_saved": False})

    def checked(self, predictor: Predictor) -> Predictor:
        """The predictor, if it is the one that was explained."""
        assert self.inputs is not None
        assert self.answers is not None
        found = predictor.predict(self.inputs.head(len(self.answers)))
        log_risk = np.asarray(log_risk_of(found, np.arange(len(self.answers))))
        if not np.allclose(log_risk, self.answers, atol=1e-3):
            raise InputError(
                "This `model` gives the fitted rows other risks than the one that was explained. Pass that one."
            )
        return predictor

    def completed(self, predictions: Predictions, stratum: Indices | None) -> Predictions:
        """Its predictions with curves, where a baseline gives them, from the origin."""
        log_risk, curves = predictions.log_risk, predictions.curves
        if curves is None and log_risk is not None:
            curves = cox_curves(log_risk, self.baselines, stratum)
        curves = ConditionalCurves(curves, self.origin) if curves and self.origin > 0 else curves
        return Predictions(log_risk=log_risk, curves=curves, probabilities=predictions.probabilities)
