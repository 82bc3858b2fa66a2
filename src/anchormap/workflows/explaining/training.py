"""Nets trained on the cohort."""

from dataclasses import replace

import pandas as pd

from anchormap.anchors.views import stacked
from anchormap.arrays import Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import Claim
from anchormap.evaluation.resampling import Resampled
from anchormap.messages import Notice
from anchormap.nets.calibration import calibrated
from anchormap.regression.selection import changes_with_time
from anchormap.runtime import Runtime, single_threaded
from anchormap.survival.outcome import Outcome
from anchormap.survival.periods import period_cuts
from anchormap.tables.encoding import encoding_notices
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.wording import cautions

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
    from anchormap.nets.search import Recipe
    from anchormap.nets.training import NetLearner

    net = "deepsurv" if settings.net == "auto" and cohort.images is not None else settings.net
    least = settings.ensemble * (2 if settings.search == "full" else 1)
    recipe = Recipe(settings.search, net, settings.unit_norm, settings.uniformity, settings.seed, least=least)
    patients, outcome = replace(cohort.patients, device=runtime.device), cohort.outcome
    with single_threaded():
        periods = _periods(cohort, outcome) if net == "auto" and outcome is not None else {}
    learner = NetLearner(recipe, settings.ensemble, settings.image_column, periods)
    # A process takes seconds to import torch, which only the paper's 96 nets repay. A heavy search shares itself.
    is_long = net != "auto" and settings.search == "full" and cohort.images is None
    models = cohort.folds.learn(learner, patients, cohort.target, runtime, share="processes" if is_long else None)
    if outcome is not None:
        models = calibrated(models, cohort.folds.parts, patients, outcome)
    fitted = cohort.folds.answered(models, patients)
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
        Tables.FOLDS: pd.DataFrame({"id": cohort.ids, "fold": fitted.fold + 1}),
    }
