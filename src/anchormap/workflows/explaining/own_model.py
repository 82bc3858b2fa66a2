"""A model that the user brought, as a fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from anchormap.arrays import Indices
from anchormap.evaluation.performance import Claim
from anchormap.evaluation.resampling import Part, Resampled
from anchormap.messages import Notice
from anchormap.models.brought import Brought, first_answers
from anchormap.models.given_times import last_time
from anchormap.models.model import Model, with_predictions
from anchormap.models.outputs import Answer, Outputs
from anchormap.models.patients import Patients
from anchormap.models.predictions import CoxCurves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.models.vetting import is_order, require_no_outcome, was_fitted_on
from anchormap.nets.model import Imitated
from anchormap.runtime import Runtime
from anchormap.survival.cox import baselines
from anchormap.survival.efron import efron
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.features import declared_column
from anchormap.workflows.explaining.cohort import GROUP, Cohort
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.wording import cautions


def _predictor_inputs(predictor: Predictor, cohort: Cohort, settings: ExplainSettings) -> pd.DataFrame:
    groups = [name for name, why in cohort.features.left_out.items() if why == GROUP]
    names = [column.name for column in (*cohort.features.columns, *filter(None, [cohort.strata]))]
    ordered = [name for name in cohort.table.columns if name in {*names, *groups}]
    sources = [source for source in (settings.table, settings.test) if source is not None]
    return predictor.first_frame(sources, cohort.table, predictor.names or ordered)


def _answers(cohort: Cohort, settings: ExplainSettings) -> tuple[Outputs, Brought]:
    if isinstance(model := settings.model, Predictor):
        found = model.checked_predictions(rows := _predictor_inputs(model, cohort, settings))
        outputs = with_predictions(Outputs(np.empty((len(rows), 0))), found)
        return outputs, Brought(rows=rows, answers=first_answers(model, rows), predictor=model)
    assert model is not None
    outputs, holds = model.outputs(cohort.table), model.columns(cohort.table)
    risks, embedded = (
        [name for name in holds if holds[name] is kind] for kind in (Answer.PREDICTION, Answer.EMBEDDING)
    )
    hazards = (outputs.curves.baseline,) if isinstance(outputs.curves, CoxCurves) else ()
    column = risks[0] if risks and outputs.log_risk is not None else None
    end, width = last_time(outputs.curves) if hazards else None, outputs.embedding.shape[1]
    brought = Brought(column, tuple(embedded), width, hazards, end=end, dimensions=outputs.dimensions)
    return outputs, replace(brought, digest=outputs.digest)


def _completed(
    brought: Brought, patients: Patients, target: Target, part: Part, runtime: Runtime, *, order: Indices, seed: int
) -> Model:
    """A model without an embedding is imitated and, if it has no curves, gets a baseline: from the training rows if
    there are any. Under competing risks that would give no real risk."""
    if brought.width:
        return brought
    found = brought.predict(patients)
    answers = np.asarray(log_risk_of(found, np.arange(patients.size)))
    if found.curves is None and not brought.is_order and isinstance(target, Outcome) and not target.competing.any():
        rows = part.training if target.event[part.training].any() else np.flatnonzero(target.known)
        brought = replace(
            brought, baselines=baselines(np.clip(answers[rows], -500, 500), target.take(rows), target.strata, efron)
        )
    from anchormap.nets.imitation import imitate

    return Imitated(brought, *imitate(list(patients.columns.values()), answers, order, seed, runtime))


def fit_own_model(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> tuple[Resampled, list[Notice], Claim]:
    """Also its warnings, and the most that it can be held to here."""
    (outputs, brought), outcome = _answers(cohort, settings), cohort.outcome
    require_no_outcome(outputs, outcome)
    assert settings.model is not None
    origin = max(outcome.origin, 0) if outcome else 0.0
    brought = replace(brought, is_order=is_order(settings.model, outputs, outcome), origin=origin)
    patients = replace(cohort.patients, images=None, answers=outputs, device=runtime.device)
    if brought.rows is not None:
        names = (cohort.table.find(name, "the model takes it") for name in brought.rows.columns)
        columns = {
            name: patients.columns.get(name) or declared_column(cohort.table, name, cohort.dictionary) for name in names
        }
        patients = replace(patients, columns=columns)
    fitted = cohort.folds.fit(
        partial(_completed, brought, order=cohort.order, seed=settings.seed), patients, cohort.target, runtime
    )
    has_training = len(fitted.lead.part.training) > 0
    is_baseline_ours = outputs.curves is None and fitted.predictions.curves is not None
    notices = [cautions.TRAINED_ELSEWHERE, *outputs.notices]
    notices += [cautions.FITTED_ON] * bool(outcome and was_fitted_on(brought.predictor, outcome.time[cohort.tested]))
    notices += [cautions.ORDER_ONLY] * (brought.is_order and outputs.curves is None)
    notices += [cautions.our_baseline(has_training=has_training)] * is_baseline_ours
    # A baseline from these very rows would make their level of risk come true by construction.
    claim = Claim.RATIOS if is_baseline_ours and not has_training else Claim.RISKS
    return fitted, [*notices, *cautions.unfaithful(fitted.model.fidelity)], claim
