"""Who does worst and best, by the model that the page judges. An anchor's top rows would be milder: likeness to one
kind of patient is not risk."""

import numpy as np
import pandas as pd

from anchormap.anchors.description import NO_NAME, phrase
from anchormap.anchors.survival_view import SurvivalView
from anchormap.anchors.views import AnchorViews
from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.models.predictions import Predictions, log_hazard, log_risk_of
from anchormap.survival.observed import Observed
from anchormap.workflows.explaining.delivery import Delivered


def _scores(predictions: Predictions, rows: Indices, horizon: float) -> Vector | None:
    """Risks by the horizon come first, since each fold's log risk has its own zero, and curves may cross."""
    if predictions.curves is not None:
        scores = log_hazard(predictions.curves.survival(rows, np.array([horizon]))[:, 0])
        if np.ptp(scores) > 0:
            return scores
    return log_risk_of(predictions, rows)


def outlooks_table(
    delivered: Delivered, views: AnchorViews, view: SurvivalView, *, is_withheld: bool
) -> dict[str, pd.DataFrame]:
    """The view rows at either end of their held-out risks, beside all of them. `is_withheld` is of the net: where it
    alone fails, the formula still has its say."""
    horizon = view.horizons[0]
    scores, groups = _scores(delivered.predictions, views.rows, horizon), [("all", "", views.rows)]
    if scores is not None and delivered.use != "none" and not (is_withheld and delivered.judged == "net"):
        for name, own in (("worst", scores), ("best", -scores)):
            words = phrase(views.name(own, views.tables(own)[Tables.FEATURES])) if views.tests else NO_NAME
            groups.append((name, words, views.top(own)))
    curves = []
    for name, words, rows in groups:
        curve, known = view.band(rows), rows[view.outcome.known[rows]]
        # A risk of 0 or 1 has no band, but it has an exact interval.
        curve.loc[curve["time"] == horizon, ["risk", "risk_low", "risk_high"]] = Observed(
            view.outcome.take(known)
        ).risk(horizon)
        curves.append(curve.assign(outlook=name, description=words, rows=views.people(known)))
    return {Tables.OUTLOOKS: pd.concat(curves, ignore_index=True)[list(Tables.OUTLOOKS.columns)]}
