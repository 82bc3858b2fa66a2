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


def _train(cohort: Cohort, part: Part, settings: ExplainSettings, runtime: Runtime, seed: int) -> Fit:
    from anchormap.nets.embed import ensemble_outputs
    from anchormap.nets.search import Recipe, make_ensemble, search_nets

    columns = cohort.features.columns if cohort.images is None else ()
    codings = tuple(learn_coding(column, part.training) for column in columns)
    inputs = encode(codings, columns) if cohort.images is None else cohort.images
    recipe = Recipe(settings.search, settings.net, settings.unit_norm, settings.uniformity, seed)
    search = search_nets(inputs, cohort.target, part.training, part.validating, recipe, runtime)
    # Few image nets are trained, and some must be left over to see whether the findings come back.
    size = settings.ensemble if cohort.images is None else min(settings.ensemble, -(-len(search.ranked) // 2))
    best, others = search.ranked[:size], search.ranked[size : 2 * size]
    ensemble = make_ensemble(best, search, inputs, cohort.target, part.training, runtime.device)
    notices = encoding_notices(codings, columns)
    if lost := len(search.table) - len(search.ranked):
        notices.append(Notice("diverged", f"{lost} of the nets were dropped: their loss was not finite."))
    outputs = ensemble_outputs(ensemble, inputs, device=runtime.device)
    outputs = replace(outputs, notices=tuple(notices), **_abilities(cohort, ensemble, codings, inputs, runtime.device))
    second = partial(_embed, replace(ensemble, nets=others), runtime.device, inputs) if others else None
    return Fit(part, outputs, codings, ensemble, second, search.table.assign(explained=search.table.index < len(best)))


def fit_models(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> list[Fit]:
    """One fit for each fold."""
    if settings.model is None:
        seeds = range(settings.seed * len(cohort.parts), (settings.seed + 1) * len(cohort.parts))
        return [_train(cohort, part, settings, runtime, seed) for part, seed in zip(cohort.parts, seeds, strict=True)]
    message = (
        "The model was trained elsewhere. The anchor and view rows must be rows that it was not trained on, or "
        "these findings flatter it. Whether another training would find the same anchors could not be checked."
    )
    outputs = settings.model.outputs(cohort.table)
    return [Fit(cohort.parts[0], replace(outputs, notices=(Notice("ready", message), *outputs.notices)))]
