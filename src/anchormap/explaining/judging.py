"""The delivered model's performance, its sample size and its leading inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.attribution.association import prediction_shares
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import calibration_table
from anchormap.evaluation.judge import Concordance
from anchormap.evaluation.performance import (
    Claim,
    SampleSize,
    held_out_r_squared,
    model_claim,
    performance_tables,
    sample_size,
)
from anchormap.explaining import cautions
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.views import NO_NAME, AnchorViews, phrase
from anchormap.explaining.cautions import design_cautions
from anchormap.explaining.cohort import Cohort, part_counts, row_counts
from anchormap.explaining.delivery import Delivered, deliver
from anchormap.explaining.fitting import head_summary, search_tables
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.formula.pieces import Formula
from anchormap.explaining.formula.printing import candidate_parameters
from anchormap.explaining.study import Found, Study, withholds
from anchormap.explaining.summary import Entries, design_summary
from anchormap.messages import Notice, count
from anchormap.models.model import FORMULA, NET, FittedModel, Patients
from anchormap.models.predictions import Predictions, log_hazard, log_risk_of
from anchormap.models.resampling import Role
from anchormap.models.ridge_head import RidgeHead
from anchormap.survival.curves import Observed
from anchormap.tables.columns import Column
from anchormap.tables.stand_ins import MOST_DESCRIBED, characteristics


def sample_size_sentence(size: SampleSize) -> str:
    had, parameters = count(size["events"], "event"), count(size["parameters"], "candidate parameter")
    if (needed := size["events_needed"]) is None:
        return f"Unseen rows show no signal, so nothing says that {had} can support a regression with {parameters}."
    return (
        f"With {had}, there are {'enough' if size['is_enough'] else 'too few'} for a regression with {parameters}: "
        f"Riley's criteria ask for about {needed:,}, at the held-out Cox-Snell R² of {size['r_squared']:.2g}."
    )


def sample_size_notices(size: SampleSize) -> list[Notice]:
    advice = "Another sample of this size may give one patient quite another risk. Offer fewer features, or more rows."
    return [] if size["is_enough"] else [Notice(Code.FEW_EVENTS, f"{sample_size_sentence(size)} {advice}")]


def split_characteristics(cohort: Cohort) -> pd.DataFrame:
    taught = cohort.rows(Role.TRAIN, Role.VALIDATION)
    groups = {"training": taught, "test": cohort.tested} if len(taught) else {"all": cohort.tested}
    groups = cohort.input.first_rows(groups)
    columns = cohort.features.columns[:MOST_DESCRIBED]
    return characteristics({name: [each.take(rows) for each in columns] for name, rows in groups.items() if len(rows)})


@dataclass(frozen=True)
class Verdict:
    """The `delivered` model, and the net's own concordance and warnings. `is_withheld` is of what rests on the net."""

    delivered: Delivered
    of_net: Concordance
    notices: Sequence[Notice]
    is_withheld: bool


def judge_net(study: Study, ladder: Ladder | None, trend_p: Sequence[float]) -> Verdict:
    """`trend_p` are the anchors', which speak for a model that came without predictions."""
    fitted, is_brought = study.fitted, study.is_brought
    of_net = study.judge.concordance(fitted.predictions, None if ladder is None else ladder.rivals["linear"])
    delivered = deliver(study, of_net, ladder, is_brought=is_brought, is_withheld=study.is_withheld)
    if study.cohort.has_head:
        notices = cautions.head_notices(of_net, trend_p, is_resampled=len(fitted.fits) > 1)
    else:
        notices = cautions.model_notices(of_net, trend_p, is_resampled=len(fitted.fits) > 1, is_brought=is_brought)
    if delivered.choice is not None and delivered.use == NET:
        # The note is of single folds' nets and of their order alone, and a better score has decided.
        notices = [notice for notice in notices if notice.code != Code.NO_GAIN]
    return Verdict(delivered, of_net, notices, study.is_withheld or withholds(notices))


def describe(study: Study, verdict: Verdict, noun: str | None) -> Found:
    """The cohort, how its models were fitted, and how well they order its rows."""
    cohort, fitted = study.cohort, study.fitted
    summary: Entries = {
        "table": cohort.table.name,
        "noun": (noun or "").strip() or ("row" if cohort.outcome is None else "patient"),
        "rows": row_counts(cohort),
        "features": len(cohort.features.columns),
        "embedding_width": fitted.lead.outputs.embedding.shape[1],
        "folds": len(fitted.fits),
        "is_stacked": fitted.lead.part.is_apart,
        "parts": part_counts(cohort),
        "outcome": cohort.outcome_as_read,
        "net_concordance": verdict.of_net,
        "concordance": verdict.delivered.ordering,
        "judged": verdict.delivered.judged,
        "withheld": verdict.is_withheld,
    }
    if verdict.delivered.choice is not None:
        summary["choice"] = verdict.delivered.choice
    if fitted.model.fidelity is not None:
        summary["fidelity"] = fitted.model.fidelity
    tables: dict[str, pd.DataFrame] = {
        Tables.INPUTS: cohort.features.table(),
        Tables.CHARACTERISTICS: split_characteristics(cohort),
    }
    return Found(
        {**search_tables(cohort, fitted), **tables},
        [*verdict.notices, *study.notices],
        summary | head_summary(cohort, fitted),
    )


def _sample_size(study: Study, delivered: Delivered, horizon: float) -> SampleSize | None:
    """Images have no parameters to count."""
    cohort, judge, outcome = study.cohort, study.judge, study.judge.outcome
    log_risk, columns = log_risk_of(delivered.predictions, judge.rows), cohort.features.columns
    if log_risk is None or not columns or not cohort.input.is_tabular:
        return None
    formulas = (each for each in delivered.models.get(FORMULA, ()) if isinstance(each, Formula))
    parameters = candidate_parameters(columns, next(formulas, None))
    taught = outcome.take_known(cohort.rows(Role.TRAIN, Role.VALIDATION))
    r_squared = held_out_r_squared(log_risk, judge.own, judge.fold[judge.rows])
    return sample_size(parameters, r_squared, taught if taught.event.any() else outcome.take(outcome.known), horizon)


def judge_model(study: Study, view: SurvivalView, delivered: Delivered) -> Found:
    """The times, the design and the model's performance."""
    cohort, model, predictions = study.cohort, delivered.model, delivered.predictions
    design = design_summary(view.outcome, is_ours=model.is_incidence)
    summary: Entries = {
        "time_label": cohort.time_label,
        "time_unit": cohort.time_unit,
        "horizons": list(view.horizons),
        "curves_end": float(view.times[-1]),
        "follow_up": float(np.nanmax(view.outcome.time)),
        "design": design,
    }
    everyone = Observed(view.outcome.take(view.outcome.known)).curve
    tables: dict[str, pd.DataFrame] = {
        Tables.COHORT_CURVE: pd.DataFrame({"time": view.times, "risk": 1 - everyone.at(view.times)})
    }
    calibrations = study.judge.calibrations(None if design["cause_specific"] else predictions.curves, view.horizons[:1])
    claim = model_claim(model, study.claim, calibrations)
    is_head = isinstance(delivered.models[delivered.judged][0], RidgeHead)
    tables |= performance_tables(
        study.judge, predictions, delivered.ordering, view.horizons, claim, is_head=is_head
    ) | calibration_table(calibrations)
    notices = design_cautions(design, has_curves=predictions.curves is not None, is_ours=model.is_incidence)
    if claim is Claim.RISKS and (brier := calibrations[0].brier(view.times[-1])):
        summary["brier"] = brier
    if calibrations:
        notices += cautions.calibration_notices(tables.get(Tables.PERFORMANCE), summary, "On unseen rows")
    # A model that takes its answers from outside learned from other rows than these.
    if not model.takes and (size := _sample_size(study, delivered, view.horizons[0])):
        summary["sample_size"] = size
        notices += sample_size_notices(size)
    return Found(tables, notices, summary)


MOST_LEADING, MOST_ROWS = 5, 5_000
# A net responds a little to every input, and that is not worth naming.
LEAST_SHARE = 0.02


def _answers(predictions: Predictions, rows: Indices) -> Matrix | None:
    if predictions.probabilities is not None:
        return np.log(np.maximum(np.column_stack(list(predictions.probabilities.values()))[rows], 1e-6))
    return None if (log_risk := log_risk_of(predictions, rows)) is None else log_risk[:, None]


def _inputs(study: Study, model: FittedModel) -> list[Column]:
    """The features that a model is known to take. Of answers that came ready, none is."""
    columns, table = study.cohort.features.columns, study.cohort.table
    if not model.takes:
        return list(columns)
    net = study.fitted.lead.outputs.net_inputs if "embedding" in model.takes else None
    names = set(map(table.match, model.taken() if net is None else net.features))
    return [column for column in columns if column.name in names]


def leading_inputs(study: Study, model: FittedModel, predictions: Predictions) -> list[str]:
    """The names of its own inputs with the largest shares of the prediction, the largest first. A measure of a
    history counts once, and goes by its strongest summary."""
    rows = sample(study.cohort.order, MOST_ROWS, seed=study.seed)
    columns = [column.take(rows) for column in _inputs(study, model)]
    if not columns or (answers := _answers(predictions, rows)) is None:
        return []
    if (parts := model.contributions(Patients(len(rows)).with_columns(columns))) is None:
        shares = prediction_shares(columns, answers)
    else:
        spreads = dict(zip((coding.name for coding in model.codings), parts.var(axis=0), strict=True))
        shares = np.array([spreads.get(column.name, 0.0) for column in columns]) / (sum(spreads.values()) or 1)
    owned = pd.Series(shares).groupby([column.measure or column.name for column in columns], sort=False)
    return [
        columns[owned.idxmax()[name]].label
        for name, share in owned.sum().nlargest(MOST_LEADING).items()
        if share >= LEAST_SHARE
    ]


def judge_inputs(study: Study, verdict: Verdict) -> Found:
    delivered = verdict.delivered
    has_model = delivered.has_say(is_net_withheld=verdict.is_withheld)
    has_inputs = has_model and study.cohort.input.is_tabular
    leading = leading_inputs(study, delivered.model, delivered.predictions) if has_inputs else []
    return Found(summary={"leading_inputs": leading})


def _scores(predictions: Predictions, rows: Indices, horizon: float, fold: Indices) -> Vector | None:
    """Risks by the horizon come first, since each fold's log risk has its own zero, and curves may cross."""
    if predictions.curves is not None:
        scores = log_hazard(predictions.curves.survival(rows, np.array([horizon]))[:, 0])
        if np.ptp(scores) > 0:
            return scores
    if (log_risk := log_risk_of(predictions, rows)) is None or not fold.any():
        return log_risk
    return pd.Series(log_risk).groupby(fold[rows]).rank(pct=True).to_numpy()


def outlooks_table(
    delivered: Delivered, views: AnchorViews, view: SurvivalView, fold: Indices, *, is_withheld: bool
) -> dict[str, pd.DataFrame]:
    """The view rows at either end of their held-out risks, beside all of them."""
    horizon = view.horizons[0]
    scores, groups = _scores(delivered.predictions, views.rows, horizon, fold), [("all", "", views.rows)]
    if scores is not None and delivered.has_say(is_net_withheld=is_withheld):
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
