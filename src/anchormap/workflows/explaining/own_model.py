"""A model that the user brought, as a fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.messages import InputError
from anchormap.models.brought import Brought, first_answers
from anchormap.models.heads import AdaptedModel
from anchormap.models.model import Answer, Model, Outputs
from anchormap.models.predictions import CoxCurves, log_risk_of
from anchormap.models.predictor import Predictor
from anchormap.models.scores import Score, is_exponentiated, is_other_scale, require_direction
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import ensemble_outputs
from anchormap.runtime import Runtime
from anchormap.survival.cox import baselines
from anchormap.survival.curves import Steps
from anchormap.survival.horizons import given_horizons
from anchormap.survival.outcome import Outcome
from anchormap.tables.features import declared_column
from anchormap.workflows.explaining.cohort import GROUP, Cohort
from anchormap.workflows.explaining.imitation import NETS, imitate
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.training import Fit, embed_with, with_abilities
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.cautions import FITTED_ON, ORDER_ONLY

# Another cohort would hold so many given times by chance far less than once in a thousand.
TELLING_TIMES = 50


def _predictor_inputs(predictor: Predictor, cohort: Cohort, settings: ExplainSettings) -> pd.DataFrame:
    groups = [name for name, why in cohort.features.left_out.items() if why == GROUP]
    names = [column.name for column in (*cohort.features.columns, *filter(None, [cohort.strata]))]
    ordered = [name for name in cohort.table.columns if name in {*names, *groups}]
    sources = [source for source in (settings.table, settings.test) if source is not None]
    return predictor.first_frame(sources, cohort.table, predictor.names or ordered)


def _is_order(model: Model | Predictor, outputs: Outputs, outcome: Outcome | None) -> bool:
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


def _were_fitted_on(predictor: Predictor | None, cohort: Cohort) -> bool:
    """Whether the test rows have every follow-up time that the model keeps, where times seldom repeat."""
    if predictor is None or predictor.fitted_times is None or cohort.outcome is None:
        return False
    times = cohort.outcome.time[cohort.tested]
    is_telling = len(predictor.fitted_times) >= TELLING_TIMES and len(np.unique(times)) > len(times) / 2
    return is_telling and bool(np.isin(predictor.fitted_times.astype(np.float32), times.astype(np.float32)).all())


def _estimated_baselines(log_risk: Vector, cohort: Cohort) -> tuple[Steps, ...]:
    """From the training rows if the split has any. Under competing risks it would give no real risk."""
    if (outcome := cohort.outcome) is None or outcome.competing.any():
        return ()
    rows = cohort.parts[0].training
    rows = rows if outcome.event[rows].any() else np.flatnonzero(outcome.known)
    return baselines(np.clip(log_risk[rows], -500, 500), outcome.take(rows), outcome.strata)


def _answers(cohort: Cohort, settings: ExplainSettings) -> tuple[Outputs, Brought]:
    if isinstance(model := settings.model, Predictor):
        found = model.checked_predictions(inputs := _predictor_inputs(model, cohort, settings))
        outputs = Outputs(np.empty((len(inputs), 0)), log_risk=found.log_risk, curves=found.curves)
        return outputs, Brought(rows=inputs, answers=first_answers(model, inputs), predictor=model)
    assert model is not None
    outputs = model.outputs(cohort.table)
    columns = [name for name, holds in model.columns(cohort.table).items() if holds is Answer.PREDICTION]
    hazards = (outputs.curves.baseline,) if isinstance(outputs.curves, CoxCurves) else ()
    return outputs, Brought(columns[0] if columns and outputs.log_risk is not None else None, hazards)


def brought_fit(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> Fit:
    (outputs, brought), outcome = _answers(cohort, settings), cohort.outcome
    is_imitated, notices = outputs.embedding.shape[1] == 0, [cautions.TRAINED_ELSEWHERE, *outputs.notices]
    if outputs.curves is not None and not isinstance(outputs.curves, CoxCurves):
        given_horizons(cohort.horizons, 0, outputs.curves.times[-1], "your model's last time")
    assert settings.model is not None
    brought = replace(brought, is_order=_is_order(settings.model, outputs, outcome))
    notices += [FITTED_ON] * _were_fitted_on(brought.predictor, cohort)
    if brought.is_order and outputs.curves is None:
        notices.append(ORDER_ONLY)
    elif is_imitated and outputs.curves is None and outputs.log_risk is not None:
        brought = replace(brought, baselines=_estimated_baselines(outputs.log_risk, cohort), is_baseline_ours=True)
        notices += [cautions.our_baseline(has_training=len(cohort.parts[0].training) > 0)] * bool(brought.baselines)
    brought = replace(brought, origin=max(outcome.origin, 0) if outcome else 0.0)
    outputs = replace(outputs, curves=brought.completed(outputs, outcome.stratum if outcome else None).curves)
    if not is_imitated:
        return Fit(cohort.parts[0], replace(outputs, notices=tuple(notices)), brought=brought)
    answers = np.asarray(log_risk_of(outputs, np.arange(len(cohort.ids))))
    columns = list(cohort.features.columns)
    if brought.rows is not None:
        known = {column.name: column for column in columns}
        found = (cohort.table.find(name, "the model takes it") for name in brought.rows.columns)
        columns = [known.get(name) or declared_column(cohort.table, name, cohort.dictionary) for name in found]
    nets = imitate(columns, answers, cohort.order, settings.seed, runtime)
    embedding = ensemble_outputs(nets.ensemble, nets.inputs, device=runtime.device).embedding
    outputs = replace(outputs, embedding=embedding, notices=(*notices, *cautions.unfaithful(nets.fidelity)))
    outputs = with_abilities(outputs, nets.ensemble, nets.codings, nets.inputs, runtime.device)
    second = partial(embed_with, Ensemble(nets.nets[NETS : 2 * NETS]), runtime.device, nets.inputs)
    brought = replace(brought, fidelity=nets.fidelity)
    return Fit(cohort.parts[0], outputs, nets.codings, nets.ensemble, second, nets.search, brought)
