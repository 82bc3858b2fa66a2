"""The model to explain: trained here, or brought by the user."""

from dataclasses import dataclass

import pandas as pd

from anchormap.arrays import Indices
from anchormap.messages import Notice
from anchormap.models.model import Outputs
from anchormap.models.weights import Ensemble
from anchormap.runtime import Runtime
from anchormap.tables.encoding import Coding, encode, encoding_notices, learn_coding
from anchormap.tables.split import Role
from anchormap.workflows.cohort import Cohort
from anchormap.workflows.explain_settings import ExplainSettings


@dataclass(frozen=True)
class Fit:
    """One model's answers for every row, and the rows from which it takes directions and figures."""

    outputs: Outputs
    anchor_rows: Indices
    view_rows: Indices
    codings: tuple[Coding, ...] = ()
    ensemble: Ensemble | None = None
    search: pd.DataFrame | None = None
    notices: tuple[Notice, ...] = ()


def _train(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> Fit:
    # Imported here, so that explaining a ready embedding never loads torch.
    from anchormap.nets.embed import ensemble_outputs
    from anchormap.nets.search import Recipe, make_ensemble, search_nets

    training, validating, anchor_rows, view_rows = (cohort.rows(role) for role in list(Role)[:4])
    columns = cohort.features.columns
    codings = tuple(learn_coding(column, training) for column in columns)
    inputs = encode(codings, columns)
    recipe = Recipe(settings.search, seed=settings.seed)
    search = search_nets(inputs, cohort.outcome, training, validating, recipe, runtime)
    best = search.ranked[: settings.ensemble]
    ensemble = make_ensemble(best, inputs[training], cohort.outcome.take(training), device=runtime.device)
    notices = encoding_notices(codings, columns)
    if lost := len(search.table) - len(search.ranked):
        notices.append(Notice("diverged", f"{lost} of the nets were dropped: their loss was not finite."))
    table = search.table.assign(explained=search.table.index < len(best))
    outputs = ensemble_outputs(ensemble, inputs, device=runtime.device)
    return Fit(outputs, anchor_rows, view_rows, codings, ensemble, table, tuple(notices))


def fit_model(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> Fit:
    if settings.model is None:
        return _train(cohort, settings, runtime)
    message = (
        "The model was trained elsewhere. The anchor and view rows must be rows that it was not trained on, "
        "or these findings flatter it."
    )
    outputs = settings.model.outputs(cohort.table)
    return Fit(outputs, cohort.rows(Role.ANCHOR), cohort.rows(Role.VIEW), notices=(Notice("ready", message),))
