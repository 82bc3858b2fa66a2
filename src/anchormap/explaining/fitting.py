"""The model to explain: nets trained on the cohort, or the one that the user brought."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations, cycle

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import Claim
from anchormap.explaining import cautions
from anchormap.explaining.cohort import GROUP, Cohort
from anchormap.explaining.fold_models import fold_models, refuse_stacked, require_in_order
from anchormap.explaining.formula.selection import changes_with_time
from anchormap.explaining.frozen import FROZEN, is_held_out
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.summary import Entries
from anchormap.files.reader import read_table
from anchormap.messages import InputError, Notice
from anchormap.models.brought import Brought, first_answers, is_order, require_no_outcome, was_fitted_on
from anchormap.models.model import Answer, FittedModel, ModelAnswers, Outputs, Patients
from anchormap.models.predictions import CoxCurves, Predictions, last_time, log_risk_of
from anchormap.models.predictor import Predictor, model_frame
from anchormap.models.resampling import Fit, Part, Resampled, units_of, within_training
from anchormap.models.ridge_head import RidgeHead, fit_head
from anchormap.nets.model import Imitated
from anchormap.results import stacked
from anchormap.runtime import FORKED_CELLS, Runtime, single_threaded
from anchormap.survival.cox import baselines, efron
from anchormap.survival.horizons import period_cuts
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.encoding import encoding_notices, learn_coding
from anchormap.tables.features import declared_column

# Changes with time that this many rows can't show are too slight for a net to learn.
TESTED_ROWS = 20_000


def _periods(cohort: Cohort, outcome: Outcome) -> dict[int, Vector]:
    """The cuts of each part whose own rows show that effects change with time."""
    columns = list(cohort.patients.columns.values())
    return {
        part.number: cuts
        for part in cohort.folds.parts
        if len(cuts := period_cuts(outcome.take(part.taught)))
        and changes_with_time(columns, outcome, sample(part.taught, TESTED_ROWS, seed=0))
    }


def train_nets(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> tuple[Resampled, list[Notice], Claim]:
    """Also their warnings, and the most that they can be held to. Images have the paper's net by default."""
    from anchormap.nets.search import WIDE_INPUTS, Recipe
    from anchormap.nets.trainer import one_thread
    from anchormap.nets.training import NetLearner, calibrated, for_averaging

    net = "deepsurv" if settings.net == "auto" and not cohort.input.is_tabular else settings.net
    least = settings.ensemble * (2 if settings.search == "full" else 1)
    recipe = Recipe(settings.search, net, settings.unit_norm, settings.uniformity, settings.seed, least=least)
    patients, outcome = replace(cohort.patients, device=runtime.device), cohort.outcome
    with single_threaded():
        periods = _periods(cohort, outcome) if net == "auto" and outcome is not None else {}
    learner = NetLearner(recipe, settings.ensemble, periods)
    # A process takes seconds to import torch, which only the paper's 96 nets repay. A heavy search shares itself.
    is_long = net != "auto" and settings.search == "full" and cohort.input.is_tabular
    width = len(cohort.features.columns)
    is_small = patients.array is None and width <= WIDE_INPUTS and len(cohort.ids) * width <= FORKED_CELLS
    share = "forks" if is_small and runtime.can_fork else "processes" if is_long else None
    with one_thread() if is_small else nullcontext(), single_threaded() if is_small else nullcontext():
        models = cohort.folds.learn(learner, patients, cohort.target, runtime, share=share)
    if outcome is not None:
        models = calibrated(models, cohort.folds.parts, patients, outcome)
    fitted = cohort.folds.answered(models, patients)

    def trial(own: Outcome) -> Predictions | None:
        part = within_training(cohort.folds.parts[0], cohort.ids, own, settings.seed)
        if not (own.event[part.training].any() and own.event[part.validating].any()):
            return None
        return calibrated([learner(patients, own, part, runtime)], [part], patients, own)[0].predict(patients)

    if outcome is not None:
        rescaled = for_averaging(models, cohort.folds.parts, patients, outcome)
        fitted = replace(fitted, rescaled=rescaled, trial=partial(trial, outcome))
    codings, search = fitted.model.codings, pd.DataFrame(fitted.lead.model.search)
    notices = encoding_notices(codings, [patients.columns[coding.name] for coding in codings])
    lost = int(search["validation_score"].isna().sum())
    return fitted, notices + [cautions.diverged(lost)] * (lost > 0), Claim.RISKS


def search_tables(cohort: Cohort, fitted: Resampled) -> dict[str, pd.DataFrame]:
    """Every net that was tried, and each id's fold."""
    searches = {fit.part.number + 1: fit.model.search for fit in fitted.fits if fit.model.search is not None}
    if len(searches) < 2:
        return {Tables.SEARCH: searches[1]} if searches else {}
    return {
        Tables.SEARCH: stacked(searches, "fold"),
        Tables.FOLDS: pd.DataFrame({"id": cohort.ids, "fold": cohort.folds.labels}),
    }


def _predictor_inputs(predictor: Predictor, cohort: Cohort, settings: ExplainSettings) -> pd.DataFrame:
    groups = [name for name, why in cohort.features.left_out.items() if why == GROUP]
    names = [column.name for column in (*cohort.features.columns, *filter(None, [cohort.strata]))]
    ordered = [name for name in cohort.table.columns if name in {*names, *groups}]
    sources = [source for source in (settings.table, settings.test) if source is not None]
    return predictor.first_frame(sources, cohort.table, predictor.names or ordered)


def _answers(model: ModelAnswers | Predictor, cohort: Cohort, settings: ExplainSettings) -> tuple[Outputs, Brought]:
    if isinstance(model, Predictor):
        found = model.checked_predictions(rows := _predictor_inputs(model, cohort, settings))

        def embed(others: object) -> Matrix:
            return model.embedding(model_frame(others, read_table(others, name="The concept"), list(rows), rows))

        brought = Brought(
            width=found.embedding.shape[1], rows=rows, answers=first_answers(model, rows), predictor=model
        )
        return replace(found, embed=embed), brought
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
) -> FittedModel:
    """A model without an embedding is imitated. That, and any that can be asked, gets a baseline if it has no curves:
    from the training rows if there are any, and for a fold's model from its own fold, as each has its own zero. Under
    competing risks that would give no real risk."""
    if brought.width and brought.predictor is None:
        return brought
    found = brought.predict(patients)
    answers = np.asarray(log_risk_of(found, np.arange(patients.size)))
    if found.curves is None and not brought.is_order and isinstance(target, Outcome) and not target.competing.any():
        rows = part.training if target.event[part.training].any() else np.flatnonzero(target.known)
        rows = np.intersect1d(rows, part.view_rows) if brought.is_of_fold else rows
        brought = replace(
            brought, baselines=baselines(np.clip(answers[rows], -500, 500), target.take(rows), target.strata, efron)
        )
    if brought.width:
        return replace(brought, codings=tuple(learn_coding(column, order) for column in patients.columns.values()))
    from anchormap.nets.training import imitate

    return Imitated(brought, *imitate(list(patients.columns.values()), answers, order, seed, runtime))


def fit_heads(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> tuple[Resampled, list[Notice], Claim]:
    """The same for a frozen embedding, or for one of each fold."""
    answers = [_answers(model, cohort, settings) for model in fold_models(settings.model, cohort.folds)]
    outcome, has_folds, fits = cohort.outcome, bool(cohort.folds.names), []
    assert outcome is not None
    for outputs, _ in answers:
        require_no_outcome(outputs, outcome)
    parts = _parts(cohort, [outputs for outputs, _ in answers], settings)
    if parts[0].is_apart:
        raise InputError(
            "Every fold has the same embedding. Give it once, and omit --fold-column if one model made it."
        )
    level, own = cohort.nuisance[0].values.astype(int) if cohort.nuisance else None, list(zip(parts, cycle(answers)))
    tasks = [
        (replace(source, is_of_fold=has_folds), outputs.embedding, outcome, part.taught)
        for part, (outputs, source) in own
    ]
    fit = partial(fit_head, unit=units_of(cohort.ids, outcome), level=level)
    for head, (part, (outputs, _)) in zip(runtime.map("Heads", fit, tasks, share="threads"), own, strict=True):
        fits.append(Fit(part, head, head.outputs(replace(cohort.patients, array=None, answers=outputs))))
    said = dict.fromkeys(notice for outputs, _ in answers for notice in outputs.notices)
    return Resampled(fits, cohort.folds.fold), [cautions.TRAINED_IN_FOLDS if has_folds else FROZEN, *said], Claim.RISKS


def head_summary(cohort: Cohort, fitted: Resampled) -> Entries:
    if not (heads := [fit.model for fit in fitted.fits if isinstance(fit.model, RidgeHead)]):
        return {}
    held_out = next((each.name for each in cohort.nuisance[:1] if is_held_out(each, cohort.folds)), None)
    return {"head": {"penalties": [float(f"{each.ridge.penalty:.3g}") for each in heads], "held_out": held_out}}


def _patients(cohort: Cohort, brought: Brought, outputs: Outputs, device: str) -> Patients:
    patients = replace(cohort.patients, array=None, answers=outputs, device=device)
    if brought.rows is None:
        return patients
    names = (cohort.table.find(name, "the model takes it") for name in brought.rows.columns)
    columns = {
        name: patients.columns.get(name) or declared_column(cohort.table, name, cohort.dictionary) for name in names
    }
    return replace(patients, columns=columns)


def _parts(cohort: Cohort, answers: Sequence[Outputs], settings: ExplainSettings) -> Sequence[Part]:
    """One embedding for several folds has each row in its own fold's axes, so a fold has only its own rows."""
    parts, embedding = cohort.folds.parts, answers[0].embedding
    if not cohort.folds.names:
        # A model that we ran ourselves embedded every row.
        if answers[0].embed is None and not answers[0].digest:
            skipped = {*cohort.outcome_columns, *cohort.table.find_all(settings.vouch, "--vouch")}
            skipped |= {name for name, why in cohort.features.left_out.items() if isinstance(why, Answer)}
            refuse_stacked(embedding, cohort.table, cohort.order, cohort.target, skipped)
        return parts
    if len(answers) == 1 and (answers[0].embed is not None or not embedding.size):
        raise InputError(
            "--fold-column needs a model for each fold, or an --embedding with each row from its own fold's model."
        )
    if len({(own.embedding.size > 0, own.log_risk is None, own.curves is None) for own in answers}) > 1:
        raise InputError("Some folds' models give an embedding, a log risk or curves that others lack. Give all alike.")
    require_in_order(answers, cohort.folds, cohort.outcome)
    twins = [np.array_equal(own.embedding, other.embedding) for own, other in combinations(answers, 2)]
    if embedding.size and any(twins) and not all(twins):
        raise InputError("Two folds have the same embedding. Give each fold's own, in the order of the folds.")
    return [replace(part, anchor_rows=part.view_rows) for part in parts] if embedding.size and all(twins) else parts


def fit_own_model(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> tuple[Resampled, list[Notice], Claim]:
    """Also its warnings, and the most that it can be held to here. With --fold-column, each fold has one."""
    models, outcome, has_folds = fold_models(settings.model, cohort.folds), cohort.outcome, bool(cohort.folds.names)
    answers = [_answers(model, cohort, settings) for model in models]
    only_orders = False
    for given, (outputs, _) in zip(models, answers, strict=True):
        require_no_outcome(outputs, outcome)
        only_orders |= is_order(given, outputs, outcome)
    parts, fits, is_seen = _parts(cohort, [outputs for outputs, _ in answers], settings), [], False
    origin = max(outcome.origin, 0) if outcome else 0.0
    for part, (outputs, brought) in zip(parts, cycle(answers)):
        patients = _patients(cohort, brought, outputs, runtime.device)
        own = replace(brought, is_order=only_orders, origin=origin, is_of_fold=has_folds)
        model = _completed(own, patients, cohort.target, part, runtime, order=cohort.order, seed=settings.seed)
        fits.append(Fit(part, model, model.outputs(patients)))
        tested = part.view_rows if has_folds else cohort.tested
        is_seen |= bool(outcome and was_fitted_on(brought.predictor, outcome.time[tested]))
    fitted, has_curves = Resampled(fits, cohort.folds.fold), answers[0][0].curves is not None
    has_training = len(fitted.lead.part.training) > 0
    is_baseline_ours = not has_curves and fitted.predictions.curves is not None
    notices = [cautions.TRAINED_IN_FOLDS if has_folds else cautions.TRAINED_ELSEWHERE]
    notices += dict.fromkeys(notice for outputs, _ in answers for notice in outputs.notices)
    notices += [cautions.FITTED_ON] * is_seen + [cautions.ORDER_ONLY] * (only_orders and not has_curves)
    notices += [cautions.our_baseline(has_training=has_training)] * is_baseline_ours
    # A baseline from these very rows would make their level of risk come true by construction.
    claim = Claim.RATIOS if is_baseline_ours and not has_training else Claim.RISKS
    return fitted, [*notices, *cautions.unfaithful(fitted.model.fidelity)], claim
