"""Nets trained on the cohort."""

from dataclasses import replace

import pandas as pd

from anchormap.anchors.views import stacked
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import Claim
from anchormap.evaluation.resampling import Resampled
from anchormap.messages import Notice
from anchormap.runtime import Runtime
from anchormap.tables.encoding import encoding_notices
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.wording import cautions


def train_nets(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> tuple[Resampled, list[Notice], Claim]:
    """Also their warnings, and the most that they can be held to."""
    from anchormap.nets.search import Recipe
    from anchormap.nets.training import NetLearner

    recipe = Recipe(settings.search, settings.net, settings.unit_norm, settings.uniformity, settings.seed)
    learner, patients = (
        NetLearner(recipe, settings.ensemble, settings.image_column),
        replace(cohort.patients, device=runtime.device),
    )
    fitted = cohort.folds.fit(
        learner, patients, cohort.target, runtime, share="processes" if cohort.images is None else None
    )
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
