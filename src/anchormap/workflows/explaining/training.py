"""Nets trained on the cohort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from anchormap.anchors.views import stacked
from anchormap.arrays import Array, Indices, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.files.images import images_from_array
from anchormap.files.reader import read_table
from anchormap.models.brought import Brought
from anchormap.models.model import NetInputs, Outputs
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.nets.embed import ensemble_outputs
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.survival.outcome import Outcome
from anchormap.tables.drift import judge_units
from anchormap.tables.encoding import Coding, encode, encoding_notices, input_codings, input_slices
from anchormap.tables.rereading import reread_columns
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.parts import Part
from anchormap.workflows.explaining.settings import TrainingSettings
from anchormap.workflows.explaining.wording import cautions

if TYPE_CHECKING:
    from anchormap.nets.search import Search

LEAST_COMPETING, COMPETING_NETS = 20, 12


@dataclass(frozen=True)
class Fit:
    """One model's answers for every row. `second` embeds rows with the search's next best nets.

    A model that the user `brought` has an `ensemble` only if that imitates it.
    """

    part: Part
    outputs: Outputs
    codings: tuple[Coding, ...] = ()
    ensemble: Ensemble | None = None
    second: Callable[[Indices], Matrix] | None = None
    search: pd.DataFrame | None = None
    brought: Brought | None = None


def embed_with(ensemble: Ensemble, device: str, inputs: Array, rows: Indices | None = None) -> Matrix:
    return ensemble_outputs(Ensemble(ensemble.nets), inputs, device=device, rows=rows).embedding.astype(float)


def with_abilities(
    outputs: Outputs, ensemble: Ensemble, codings: Sequence[Coding], inputs: Array, device: str
) -> Outputs:
    """What our own nets can be asked, beyond their answers."""
    embed, net = partial(embed_with, ensemble, device), ensemble.nets[0]
    if isinstance(net, ConvNet):
        from anchormap.nets.convolution import first_filters

        return replace(
            outputs,
            embed=lambda images: embed(images_from_array(images, inputs.shape[1:])),
            filters=lambda rows: first_filters(net, inputs[rows]),
        )

    def embed_rows(frame: Source) -> Matrix:
        judge_units(table := read_table(frame, name="The concept"), codings)
        return embed(encode(codings, reread_columns(table, codings, ())[0]))

    return replace(outputs, embed=embed_rows, net_inputs=NetInputs(inputs, input_slices(codings), embed))


def _competing(others: Outcome, part: Part, inputs: Array, settings: TrainingSettings, runtime: Runtime) -> Ensemble:
    """Cox nets for the other causes. They are never explained, so the quick search will do."""
    from anchormap.nets.search import Recipe, make_ensemble, search_nets

    nets: Sequence[Net | ConvNet] = ()
    if others.event[part.training].sum() >= LEAST_COMPETING and others.event[part.validating].any():
        recipe = Recipe("quick", seed=settings.seed)
        nets = search_nets(inputs, others, part.training, part.validating, recipe, runtime).ranked[:COMPETING_NETS]
    return make_ensemble(nets, None, inputs, others, part.training, runtime.device)


def _fit(
    cohort: Cohort,
    part: Part,
    codings: tuple[Coding, ...],
    inputs: Array,
    search: "Search",
    settings: TrainingSettings,
    runtime: Runtime,
) -> Fit:
    from anchormap.nets.search import make_ensemble

    # Few image nets are trained, and some must be left over to see whether the findings come back.
    size = settings.ensemble if cohort.images is None else min(settings.ensemble, -(-len(search.ranked) // 2))
    best, others = search.ranked[:size], search.ranked[size : 2 * size]
    ensemble = make_ensemble(best, search.cuts, inputs, cohort.target, part.training, runtime.device)
    if (outcome := cohort.outcome) is not None and outcome.competing.any():
        ensemble = replace(ensemble, competing=_competing(outcome.other_causes, part, inputs, settings, runtime))
    notices = encoding_notices(codings, sorted(cohort.features.columns, key=lambda c: c.name)[: len(codings)])
    if lost := len(search.table) - len(search.ranked):
        notices.append(cautions.diverged(lost))
    outputs = ensemble_outputs(ensemble, inputs, device=runtime.device, stratum=outcome.stratum if outcome else None)
    outputs = with_abilities(replace(outputs, notices=tuple(notices)), ensemble, codings, inputs, runtime.device)
    second = partial(embed_with, replace(ensemble, nets=others), runtime.device, inputs) if others else None
    return Fit(part, outputs, codings, ensemble, second, search.table.assign(explained=search.table.index < len(best)))


def train_models(cohort: Cohort, settings: TrainingSettings, runtime: Runtime) -> list[Fit]:
    """One search shares out its stacks. Several, one for each fold, are shared out whole."""
    from anchormap.nets.search import Recipe, search_nets

    columns, parts = (
        sorted(cohort.features.columns if cohort.images is None else (), key=lambda c: c.name),
        cohort.parts,
    )
    codings = [input_codings(columns, part.training) for part in parts]
    inputs = [encode(own, columns) if cohort.images is None else cohort.images for own in codings]
    recipe = partial(Recipe, settings.search, settings.net, settings.unit_norm, settings.uniformity)
    tasks = [
        (own, cohort.target, part.training, part.validating, recipe(settings.seed * len(parts) + at))
        for at, (own, part) in enumerate(zip(inputs, parts, strict=True))
    ]
    if len(parts) == 1 or cohort.images is not None:
        searches = [search_nets(*task, runtime) for task in tasks]
    else:
        searches = runtime.map(
            "Folds", search_nets, [(*task, Runtime(1, runtime.device)) for task in tasks], share="processes"
        )
    return [
        _fit(cohort, part, own, rows, search, settings, runtime)
        for part, own, rows, search in zip(parts, codings, inputs, searches, strict=True)
    ]


def search_tables(cohort: Cohort, fits: Sequence[Fit]) -> dict[str, pd.DataFrame]:
    """Every net that was tried, and each id's fold."""
    searches = {number: fit.search for number, fit in enumerate(fits, 1) if fit.search is not None}
    if len(searches) < 2:
        return {Tables.SEARCH: searches[1]} if searches else {}
    return {
        Tables.SEARCH: stacked(searches, "fold"),
        Tables.FOLDS: pd.DataFrame({"id": cohort.ids, "fold": cohort.fold + 1}),
    }
