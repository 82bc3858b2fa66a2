"""What a saved result knows of a model that the user brought."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, Indices, Vector
from anchormap.messages import InputError
from anchormap.models.predictions import ConditionalCurves, Predictions, cox_curves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.survival.curves import Steps
from anchormap.tables.stand_ins import made_up_frame

KNOWN_BY = 20


def first_answers(predictor: Predictor, frame: pd.DataFrame) -> Vector:
    return np.asarray(log_risk_of(predictor.predict(frame.head(KNOWN_BY)), np.arange(min(KNOWN_BY, len(frame)))))


@dataclass(frozen=True)
class Brought:
    """The model itself is never saved, since opening it would run code.

    Attributes:
        risk_column: The table's column that held its log risk.
        baselines: For that log risk: one, or one for each stratum.
        is_baseline_ours: Whether those were estimated from the cohort.
        rows: A predictor's columns, for every fitted row.
        answers: Its log risks for the first of those rows, by which it is known again.
        inputs: The same columns, for made-up rows that stand for those.
        made_up_answers: Its log risks for the first of these, by which it is known where the rows are not.
        fidelity: How closely nets imitate it, if they do.
        origin: With late entry, where its curves are made to start.
        is_order: Whether its log risk only orders the rows, so that no baseline, slope or hazard ratio follows from it.
    """

    risk_column: str | None = None
    baselines: tuple[Steps, ...] = ()
    is_baseline_ours: bool = False
    inputs: pd.DataFrame | None = None
    rows: pd.DataFrame | None = field(default=None, metadata=PRIVATE_FIELD)
    answers: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    made_up_answers: Vector | None = None
    fidelity: float | None = None
    origin: float = 0.0
    is_order: bool = False
    predictor: Predictor | None = field(default=None, metadata={"is_saved": False})

    def with_stand_ins(self, rows: Indices, group: Indices) -> "Brought":
        if self.rows is None:
            return self
        inputs = made_up_frame(self.rows.iloc[rows], group)
        answers = None if self.predictor is None else first_answers(self.predictor, inputs)
        return replace(self, inputs=inputs, made_up_answers=answers)

    def checked(self, predictor: Predictor) -> Predictor:
        """The predictor, if it is the one that was explained."""
        frame, answers = (self.inputs, self.made_up_answers) if self.rows is None else (self.rows, self.answers)
        if answers is not None and not np.allclose(first_answers(predictor, frame), answers, atol=1e-3):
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
