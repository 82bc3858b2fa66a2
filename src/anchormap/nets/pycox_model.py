"""pycox's models as models. Curves are pycox's own, and the model is left exactly as it was found."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix
from anchormap.catalogue.codes import Code
from anchormap.messages import InputError, Notice, listing
from anchormap.models.feeding import TRIAL_ROWS, Feed, feed_of
from anchormap.models.heads import AdaptedModel, Wanted
from anchormap.models.model import ModelAnswers
from anchormap.models.passes import Padding
from anchormap.models.predictions import CoxCurves
from anchormap.models.ready import ROUNDING, ReadyModel, read_baseline
from anchormap.nets.hooks import Hooked, as_tensors, evaluating, layer_reader, net_digest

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


def _arrays(inputs: object) -> tuple[Array, ...]:
    if (feed := feed_of(inputs)).is_alone or feed.constants is not None:
        raise InputError("pycox takes an array, or a tuple of them. For bags or keywords, give its net to from_torch.")
    return tuple(feed.read(np.arange(feed.size)))


def _ask(model: Any, method: str, inputs: object) -> Any:
    with evaluating(model.net):
        arrays = tuple(tensor.cpu().numpy() for tensor in as_tensors(model.net, _arrays(inputs)))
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
    arrays = _arrays(inputs)
    return (*arrays, np.full((len(arrays[0]), 1), float(scaled)))


def _by_curves(embedding: Matrix, curves: pd.DataFrame) -> ReadyModel:
    return ReadyModel(embedding, curves=curves.to_numpy().T, times=curves.index)


def _by_log_risk(model: Any, embedding: Matrix, inputs: object) -> ReadyModel | None:
    """A log risk and a baseline take far less room than curves, and serve if they give the model's own."""
    hazard, log_risk = model.baseline_cumulative_hazards_, np.ravel(_ask(model, "predict", inputs)).astype(float)
    baseline = {"time": hazard.index, "cumulative_hazard": hazard.to_numpy()}
    own = _ask(model, "predict_surv_df", tuple(each[:TRIAL_ROWS] for each in _arrays(inputs)))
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
    kind = _kind(model)
    notices: tuple[Notice, ...] = ()
    curves = _curves(model, inputs) if kind == "CoxTime" else None
    if curves is not None:
        time = float(np.median(curves.index)) if time is None else time
        said = f"CoxTime's embedding depends on time. It was read at time {time:.4g}."
        notices = (Notice(Code.EMBEDDING_TIME, said),)

    def fed(given: object) -> Feed:
        return feed_of(_arrays(given) if curves is None or time is None else _with_time(model, given, time))

    # pycox predicts with the net's own `predict`, where it has one.
    net = Hooked(model.net, getattr(model.net, "predict", model.net), fed(inputs))
    reader = layer_reader(net, Wanted(output=0), layer, call)
    embedding = reader.checked_run(passes := reader.passes(pool, padding))[0]
    answers = _by_log_risk(model, embedding, inputs) if kind in COX and curves is None else None
    return AdaptedModel(
        answers or _by_curves(embedding, _curves(model, inputs) if curves is None else curves),
        feed_of(inputs),
        lambda others: passes.run(fed(others))[0],
        getattr(inputs, "columns", None),
        reader.filters(),
        notices,
        net_digest(model.net),
    )
