"""pycox's models as models. Curves are pycox's own, and the model is left exactly as it was found."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix
from anchormap.catalogue.codes import Code
from anchormap.messages import InputError, Notice, listing
from anchormap.models.heads import AdaptedModel, Padding, Wanted, as_arrays
from anchormap.models.model import ModelAnswers
from anchormap.models.predictions import CoxCurves
from anchormap.models.ready import ROUNDING, ReadyModel, read_baseline
from anchormap.nets.torch_model import (
    TRIAL_ROWS,
    Hooked,
    as_tensors,
    evaluating,
    filter_reader,
    layer_reader,
    net_digest,
)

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


def _ask(model: Any, method: str, inputs: object) -> Any:
    with evaluating(model.net):
        arrays = tuple(tensor.cpu().numpy() for tensor in as_tensors(model.net, as_arrays(inputs)))
        return getattr(model, method)(arrays if len(arrays) > 1 else arrays[0])


def _curves(model: Any, inputs: object) -> pd.DataFrame:
    """Times by rows, as `predict_surv_df` gives them for every kind."""
    curves = _ask(model, "predict_surv_df", inputs)
    # Undoing CoxTime's scaling can round a time of 0 to just below it, and two near times to one.
    curves.index = curves.index.where(np.abs(curves.index) > 1e-6 * curves.index.max(), 0)
    if curves.index.min() < 0:
        raise InputError("The model's times are negative, so they are still scaled. Give it its `labtrans`.")
    return curves[~curves.index.duplicated(keep="last")]


def _with_time(model: Any, inputs: object, time: float) -> tuple[Array, ...]:
    """CoxTime takes the time, scaled as in training, as its last input."""
    scaled = time if model.labtrans is None else model.labtrans.transform(np.array([float(time)]), np.ones(1))[0][0]
    arrays = as_arrays(inputs)
    return (*arrays, np.full((len(arrays[0]), 1), float(scaled)))


def _by_curves(embedding: Matrix, curves: pd.DataFrame) -> ReadyModel:
    return ReadyModel(embedding, curves=curves.to_numpy().T, times=curves.index)


def _by_log_risk(model: Any, embedding: Matrix, inputs: object) -> ReadyModel | None:
    """A log risk and a baseline take far less room than curves, and serve if they give the model's own."""
    hazard, log_risk = model.baseline_cumulative_hazards_, np.ravel(_ask(model, "predict", inputs)).astype(float)
    baseline = {"time": hazard.index, "cumulative_hazard": hazard.to_numpy()}
    own = _ask(model, "predict_surv_df", tuple(each[:TRIAL_ROWS] for each in as_arrays(inputs)))
    ours = CoxCurves(log_risk, read_baseline(baseline)).survival(np.arange(own.shape[1]), own.index.to_numpy(float))
    return ReadyModel(embedding, log_risk, baseline) if np.allclose(ours, own.T, atol=10 * ROUNDING) else None


def from_pycox(
    model: Any,
    inputs: object,
    *,
    layer: str | None = None,
    call: int | None = None,
    pool: str = "mean",
    padding: Padding = None,
    time: float | None = None,
) -> ModelAnswers:
    """A trained pycox model as a model for `explain`. It is left unchanged.

    Args:
        model: A CoxPH, CoxCC, CoxTime, DeepHitSingle, LogisticHazard, PMF, MTLR or PCHazard.
        inputs: What you would pass to its `predict`, with the table's rows in order.
        layer: As for `from_torch`, among the submodules of `model.net`.
        call: As for `from_torch`.
        pool: As for `from_torch`.
        padding: As for `from_torch`.
        time: For CoxTime, whose embedding depends on time: when to read it. By default, the middle one of
            its curves' times.
    """
    # pycox predicts with the net's own `predict`, where it has one.
    kind, net = _kind(model), Hooked(model.net, getattr(model.net, "predict", model.net))
    if kind == "CoxTime":
        curves = _curves(model, inputs)
        at = float(np.median(curves.index)) if time is None else time
        reader = layer_reader(net, timed := _with_time(model, inputs, at), Wanted(output=0), layer, call)
        passes = reader.passes(timed, pool, padding)

        def embed(others: object) -> Matrix:
            return passes.embed(_with_time(model, others, at))

        notice = Notice(Code.EMBEDDING_TIME, f"CoxTime's embedding depends on time. It was read at time {at:.4g}.")
        answered = _by_curves(passes.checked_run(timed, reader.same)[0], curves)
        return AdaptedModel(answered, inputs, embed, notices=(notice,), digest=net_digest(model.net))
    reader = layer_reader(net, inputs, Wanted(output=0), layer, call)
    passes = reader.passes(inputs, pool, padding)
    embedding = passes.checked_run(inputs, reader.same)[0]
    answers = _by_log_risk(model, embedding, inputs) if kind in COX else None
    answers = answers or _by_curves(embedding, _curves(model, inputs))
    return AdaptedModel(answers, inputs, passes.embed, filter_reader(reader, inputs), digest=net_digest(model.net))
