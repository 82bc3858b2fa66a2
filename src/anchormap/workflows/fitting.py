"""The model to explain: trained here, or brought by the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd

from anchormap.arrays import Array, Indices, Matrix
from anchormap.messages import Notice
from anchormap.models.model import Outputs, Probe
from anchormap.models.weights import ConvNet, Ensemble
from anchormap.runtime import Runtime
from anchormap.tables.encoding import Coding, encode, encoding_notices, learn_coding
from anchormap.tables.images import images_from_array
from anchormap.tables.reader import read_table
from anchormap.tables.rereading import reread_columns
from anchormap.workflows.cohort import Cohort, Part
from anchormap.workflows.explain_settings import ExplainSettings


@dataclass(frozen=True)
class Fit:
    """One model's answers for every row. `second` embeds rows with the search's next best nets."""

    part: Part
    outputs: Outputs
    codings: tuple[Coding, ...] = ()
    ensemble: Ensemble | None = None
    second: Callable[[Indices], Matrix] | None = None
    search: pd.DataFrame | None = None


def _embed(ensemble: Ensemble, device: str, inputs: Array, rows: Indices | None = None) -> Matrix:
    # Imported here, so that explaining a ready embedding never loads torch.
    from anchormap.nets.embed import ensemble_outputs

    return ensemble_outputs(ensemble, inputs, device=device, rows=rows).embedding.astype(float)


def _abilities(
    cohort: Cohort, ensemble: Ensemble, codings: Sequence[Coding], inputs: Array, device: str
) -> dict[str, Any]:
    """What our own nets can be asked, beyond their answers."""
    embed, net = partial(_embed, ensemble, device), ensemble.nets[0]
    if isinstance(net, ConvNet):
        from anchormap.nets.convolution import first_filters

        return {
            "embed": lambda images: embed(images_from_array(images, inputs.shape[1:])),
            "filters": lambda rows: first_filters(net, inputs[rows]),
        }

    def embed_rows(frame: Any) -> Matrix:
        return embed(encode(codings, reread_columns(read_table(frame, name="The concept"), codings, ())[0]))

    ends = accumulate(coding.width for coding in codings)
    features = {coding.name: slice(end - coding.width, end) for coding, end in zip(codings, ends, strict=True)}
    return {"embed": embed_rows, "probe": Probe(inputs, features, embed)}


def _fit(
    cohort: Cohort,
    part: Part,
    codings: tuple[Coding, ...],
    inputs: Array,
    search: Any,
    settings: ExplainSettings,
    runtime: Runtime,
) -> Fit:
    from anchormap.nets.embed import ensemble_outputs
    from anchormap.nets.search import make_ensemble

    # Few image nets are trained, and some must be left over to see whether the findings come back.
    size = settings.ensemble if cohort.images is None else min(settings.ensemble, -(-len(search.ranked) // 2))
    best, others = search.ranked[:size], search.ranked[size : 2 * size]
    ensemble = make_ensemble(best, search, inputs, cohort.target, part.training, runtime.device)
    notices = encoding_notices(codings, cohort.features.columns[: len(codings)])
    if lost := len(search.table) - len(search.ranked):
        notices.append(Notice("diverged", f"{lost} of the nets were dropped: their loss was not finite."))
    outputs = ensemble_outputs(ensemble, inputs, device=runtime.device)
    outputs = replace(outputs, notices=tuple(notices), **_abilities(cohort, ensemble, codings, inputs, runtime.device))
    second = partial(_embed, replace(ensemble, nets=others), runtime.device, inputs) if others else None
    return Fit(part, outputs, codings, ensemble, second, search.table.assign(explained=search.table.index < len(best)))


def _train(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> list[Fit]:
    """One search shares out its stacks. Several, one for each fold, are shared out whole."""
    from anchormap.nets.search import Recipe, search_nets

    columns, parts = cohort.features.columns if cohort.images is None else (), cohort.parts
    codings = [tuple(learn_coding(column, part.training) for column in columns) for part in parts]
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


def fit_models(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> list[Fit]:
    """One fit for each fold."""
    if settings.model is None:
        return _train(cohort, settings, runtime)
    message = (
        "The model was trained elsewhere. The anchor and view rows must be rows that it was not trained on, or "
        "these findings flatter it. Whether another training would find the same anchors could not be checked."
    )
    outputs = settings.model.outputs(cohort.table)
    return [Fit(cohort.parts[0], replace(outputs, notices=(Notice("ready", message), *outputs.notices)))]
