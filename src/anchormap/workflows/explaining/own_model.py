"""A model that the user brought, as a fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.models.brought import Brought
from anchormap.models.model import Answer, Outputs
from anchormap.models.predictions import CoxCurves, log_risk_of
from anchormap.models.predictor import Predictor, model_frame
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import ensemble_outputs
from anchormap.runtime import Runtime
from anchormap.survival.cox import baselines
from anchormap.survival.curves import Steps
from anchormap.survival.horizons import given_horizons
from anchormap.tables.features import declared_column
from anchormap.workflows.explaining.cohort import GROUP, Cohort
from anchormap.workflows.explaining.imitation import NETS, imitate
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.training import Fit, embed_with, with_abilities
from anchormap.workflows.explaining.wording import cautions

KNOWN_BY = 20


def _predictor_inputs(predictor: Predictor, cohort: Cohort, settings: ExplainSettings) -> pd.DataFrame:
    groups = [name for name, why in cohort.features.left_out.items() if why == GROUP]
    names = [column.name for column in (*cohort.features.columns, *filter(None, [cohort.strata]))]
    ordered = [name for name in cohort.table.columns if name in {*names, *groups}]
    sources = [settings.table, settings.test]
    source = pd.concat(sources) if all(isinstance(each, pd.DataFrame) for each in sources) else settings.table
    return model_frame(source, cohort.table, predictor.names or ordered)


def _estimated_baselines(log_risk: Vector, cohort: Cohort) -> tuple[Steps, ...]:
    """From the training rows if the split has any. Under competing risks it would give no real risk."""
    if (outcome := cohort.outcome) is None or outcome.competing.any():
        return ()
    rows = cohort.parts[0].training
    rows = rows if outcome.event[rows].any() else np.flatnonzero(outcome.known)
    return baselines(np.clip(log_risk[rows], -500, 500), outcome.take(rows), outcome.strata)


def _answers(cohort: Cohort, settings: ExplainSettings) -> tuple[Outputs, Brought]:
    if isinstance(model := settings.model, Predictor):
        found = model.predict(inputs := _predictor_inputs(model, cohort, settings))
        outputs = Outputs(np.empty((len(inputs), 0)), log_risk=found.log_risk, curves=found.curves)
        answers = log_risk_of(model.predict(inputs.head(KNOWN_BY)), np.arange(min(KNOWN_BY, len(inputs))))
        return outputs, Brought(inputs=inputs, answers=answers, predictor=model)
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
    if is_imitated and outputs.curves is None and outputs.log_risk is not None:
        brought = replace(brought, baselines=_estimated_baselines(outputs.log_risk, cohort), is_baseline_ours=True)
        notices += [cautions.our_baseline(has_training=len(cohort.parts[0].training) > 0)] * bool(brought.baselines)
    brought = replace(brought, origin=max(outcome.origin, 0) if outcome else 0.0)
    outputs = replace(outputs, curves=brought.completed(outputs, outcome.stratum if outcome else None).curves)
    if not is_imitated:
        return Fit(cohort.parts[0], replace(outputs, notices=tuple(notices)), brought=brought)
    answers = np.asarray(log_risk_of(outputs, np.arange(len(cohort.ids))))
    columns = list(cohort.features.columns)
    if brought.inputs is not None:
        known = {column.name: column for column in columns}
        found = (cohort.table.find(name, "the model takes it") for name in brought.inputs.columns)
        columns = [known.get(name) or declared_column(cohort.table, name, cohort.dictionary) for name in found]
    nets = imitate(columns, answers, cohort.order, settings.seed, runtime)
    embedding = ensemble_outputs(nets.ensemble, nets.inputs, device=runtime.device).embedding
    outputs = replace(outputs, embedding=embedding, notices=(*notices, *cautions.unfaithful(nets.fidelity)))
    outputs = with_abilities(outputs, nets.ensemble, nets.codings, nets.inputs, runtime.device)
    second = partial(embed_with, Ensemble(nets.nets[NETS : 2 * NETS]), runtime.device, nets.inputs)
    brought = replace(brought, fidelity=nets.fidelity)
    return Fit(cohort.parts[0], outputs, nets.codings, nets.ensemble, second, nets.search, brought)
