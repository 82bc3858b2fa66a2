"""The one model that the page judges, and that later commands use."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Concordance, beats_chance, is_clearly_better
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.views import NO_NAME, AnchorViews, phrase
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.study import Study
from anchormap.models.model import Model
from anchormap.models.predictions import Predictions, log_hazard, log_risk_of, pool_predictions
from anchormap.runtime import Runtime
from anchormap.survival.curves import Observed


@dataclass(frozen=True)
class Delivered:
    """The model to `use`, and the `model` that is `judged`, which is the formula where there is none to use. Each row's
    `predictions` are from the whole recipe, the choice included, without that row."""

    use: str
    judged: str
    model: Model
    predictions: Predictions
    ordering: Concordance


def _choice_in_folds(study: Study, formula: Predictions) -> tuple[bool, Predictions]:
    """Whether the net is clearly better; and for each fold, the predictions of the one that the others choose."""
    judge, net, fold = study.judge, study.fitted.predictions, study.fitted.fold
    others = (replace(judge, among=judge.among[fold[judge.among] != at]) for at in range(fold.max() + 1))
    chosen = [net if is_clearly_better(each, net, formula) else formula for each in others]
    is_alike = all(each is chosen[0] for each in chosen)
    return is_clearly_better(judge, net, formula), chosen[0] if is_alike else pool_predictions(chosen, fold)


def _choice_on_validation(study: Study, ladder: Ladder) -> tuple[bool, Predictions]:
    """Test rows choose nothing. So the nets are set against a formula of their own training rows, on the
    validation rows."""
    part, net, cohort = study.fitted.lead.part, study.fitted.predictions, study.cohort
    formula = ladder.learner(cohort.patients, cohort.target, part, Runtime()).predict(cohort.patients)
    is_net = is_clearly_better(replace(study.judge, among=part.validating), net, formula)
    return is_net, net if is_net else ladder.rivals["formula"]


def _beats_chance(ordering: Concordance, *, is_resampled: bool) -> bool:
    return beats_chance(ordering["test"] or 0, ordering["test_interval"][0], is_resampled=is_resampled)


def deliver(
    study: Study, of_net: Concordance, ladder: Ladder | None, *, is_brought: bool, is_withheld: bool
) -> Delivered:
    """A model that the user brought is the one that is judged, if it predicts. It is the one to use only if it orders
    the rows at least as well as the formula."""
    net, judge = study.fitted.predictions, study.judge
    if ladder is None:
        return Delivered("net", "net", study.fitted.model, net, of_net)
    if is_brought:
        is_net = log_risk_of(net, np.arange(1)) is not None
        predictions = net if is_net else ladder.rivals["formula"]
    elif ladder.is_resampled:
        is_net, predictions = _choice_in_folds(study, ladder.rivals["formula"])
    else:
        is_net, predictions = _choice_on_validation(study, ladder)
    ordering = of_net if predictions is net else judge.concordance(predictions, ladder.rivals["linear"])
    is_own = is_brought and is_net
    is_usable = _beats_chance(ordering, is_resampled=ladder.is_resampled and not is_own)
    is_best = is_net
    formula = ladder.rivals["formula"]
    is_behind = is_own and (not is_usable or judge.harrell(net).value < judge.harrell(formula).value)
    if is_behind and _beats_chance(judge.concordance(formula), is_resampled=ladder.is_resampled):
        is_usable, is_best = True, False
    use = "none" if is_withheld or not is_usable else "net" if is_best else "formula"
    if use == "none" and is_net and not is_own:
        is_net, predictions = False, ladder.rivals["formula"]
        ordering = judge.concordance(predictions, ladder.rivals["linear"])
    return Delivered(
        use,
        "net" if is_net else "formula",
        study.fitted.model if is_net else ladder.final.models["formula"],
        predictions,
        ordering,
    )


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
