"""What a saved result knows of a model that the user brought."""

from dataclasses import dataclass, field

import pandas as pd

from anchormap.arrays import Indices
from anchormap.models.predictions import ConditionalCurves, Predictions, cox_curves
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
        fidelity: How closely nets imitate it, if they do.
        origin: With late entry, where its curves are made to start.
    """

    risk_column: str | None = None
    baselines: tuple[Steps, ...] = ()
    is_baseline_ours: bool = False
    inputs: pd.DataFrame | None = None
    fidelity: float | None = None
    origin: float = 0.0
    predictor: Predictor | None = field(default=None, metadata={"is_saved": False})

    def completed(self, predictions: Predictions, stratum: Indices | None) -> Predictions:
        """Its predictions with curves, where a baseline gives them, from the origin."""
        log_risk, curves = predictions.log_risk, predictions.curves
        if curves is None and log_risk is not None:
            curves = cox_curves(log_risk, self.baselines, stratum)
        curves = ConditionalCurves(curves, self.origin) if curves and self.origin > 0 else curves
        return Predictions(log_risk=log_risk, curves=curves, probabilities=predictions.probabilities)
