"""pycox's models as models. Curves are pycox's own, and the model is left exactly as it was found."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix
from anchormap.catalogue.codes import Code
from anchormap.messages import InputError, Notice, listing
from anchormap.models.heads import AdaptedModel, as_arrays
from anchormap.models.model import Model
from anchormap.models.ready import ReadyModel
from anchormap.nets.torch_model import LayerReader, as_tensors, evaluating, filter_reader

COX = ("CoxTime", "CoxPH", "CoxCC")
DISCRETE = ("DeepHitSingle", "LogisticHazard", "PMF", "MTLR", "PCHazard")


def _kind(model: Any) -> str:
    names = [each.__name__ for each in type(model).__mro__]
    if not (kinds := [name for name in (*COX, *DISCRETE) if name in names]):
        raise InputError(f"from_pycox takes {listing((*COX, *DISCRETE), most=8)}, and got a {names[0]}.")
    if kinds[0] in COX and not hasattr(model, "baseline_cumulative_hazards_"):
        raise InputError("The model has no baseline hazards yet. Call its compute_baseline_hazards() first.")
    if kinds[0] in DISCRETE and model.duration_index is None:
        raise InputError(
            "The model has no duration_index, so its times are only 0, 1, 2 and so on. "
            "Set model.duration_index to your label transform's cuts."
        )
    return kinds[0]


def _curves(model: Any, inputs: object) -> pd.DataFrame:
    """Times by rows, as `predict_surv_df` gives them for every kind."""
    arrays = tuple(tensor.cpu().numpy() for tensor in as_tensors(model.net, as_arrays(inputs)))
    with evaluating(model.net):
        curves = model.predict_surv_df(arrays if len(arrays) > 1 else arrays[0])
    # Undoing CoxTime's scaling can round a time of 0 to just below it, and two near times to one.
    curves.index = curves.index.where(np.abs(curves.index) > 1e-6 * curves.index.max(), 0)
    if curves.index.min() < 0:
        raise InputError("The model's times are negative, so they are still scaled. Give it its `labtrans`.")
    return curves[~curves.index.duplicated(keep="last")]


def _at_time(model: Any, reader: LayerReader, time: float) -> Callable[[object], Matrix]:
    """CoxTime takes the time, scaled as in training, as its last input."""
    scaled = time if model.labtrans is None else model.labtrans.transform(np.array([float(time)]), np.ones(1))[0][0]

    def embed(inputs: object) -> Matrix:
        arrays = as_arrays(inputs)
        return reader.embed((*arrays, np.full((len(arrays[0]), 1), float(scaled))))

    return embed


def from_pycox(
    model: Any,
    inputs: object,
    *,
    layer: str | None = None,
    call: int | None = None,
    pool: str = "mean",
    time: float | None = None,
) -> Model:
    """A trained pycox model as a model for `explain`. It is left unchanged.

    Args:
        model: A CoxPH, CoxCC, CoxTime, DeepHitSingle, LogisticHazard, PMF, MTLR or PCHazard.
        inputs: What you would pass to its `predict`, with the table's rows in order.
        layer: As for `from_torch`, among the submodules of `model.net`.
        call: As for `from_torch`.
        pool: As for `from_torch`.
        time: For CoxTime, whose embedding depends on time: when to read it. By default, the middle one of
            its curves' times.
    """
    kind, reader = _kind(model), LayerReader(model.net, layer, call, pool)
    if kind == "CoxTime":
        curves = _curves(model, inputs)
        time = float(np.median(curves.index)) if time is None else time
        embed = _at_time(model, reader, time)
        notice = Notice(Code.EMBEDDING_TIME, f"CoxTime's embedding depends on time. It was read at time {time:.4g}.")
        return AdaptedModel(
            ReadyModel(embed(inputs), curves=curves.to_numpy().T, times=curves.index), inputs, embed, notices=(notice,)
        )
    embedding, outputs = reader.run(inputs)
    if kind in COX:
        hazard = model.baseline_cumulative_hazards_
        answers = ReadyModel(embedding, outputs[:, 0], {"time": hazard.index, "cumulative_hazard": hazard.to_numpy()})
    else:
        curves = _curves(model, inputs)
        answers = ReadyModel(embedding, curves=curves.to_numpy().T, times=curves.index)
    return AdaptedModel(answers, inputs, reader.embed, filter_reader(model.net, inputs))
