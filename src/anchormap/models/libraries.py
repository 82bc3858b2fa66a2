"""A user's own `Model`, those of scikit-survival, lifelines and XGBoost, and plain functions, as predictors."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Matrix, Vector
from anchormap.messages import InputError
from anchormap.models.model import ModelAnswers, Score
from anchormap.models.predictions import AcceleratedCurves
from anchormap.models.predictor import Ask, Predictor
from anchormap.options import several

# Smooth curves are asked for at so many times, between which they are straight to four decimals.
SMOOTH_TIMES = 1_000
Levels = Iterator[tuple[str, pd.Series]]


class Model(ABC):
    """Subclass this to give `explain` a trained model of any kind. It reads, predicts and perhaps embeds.

    It must answer each row by itself, without chance. It is never saved, so pass it again after `load`.

    Attributes:
        columns: The table's columns that it takes, in order. By default, every feature.
        times: If it predicts survival curves: their times.
    """

    columns: Sequence[str] | None = None
    times: ArrayLike | None = None

    def read(self, rows: pd.DataFrame) -> Any:
        """The inputs of `predict` and `embed`, from its `columns` as pandas reads them. By default, that frame."""
        return rows

    @abstractmethod
    def predict(self, inputs: Any) -> ArrayLike:
        """A log hazard ratio for each row or, with `times`, survival of shape (rows, times)."""

    def embed(self, inputs: Any) -> ArrayLike | None:
        """A vector for each row. Without one, nets are taught to imitate the model, and lend it theirs."""
        return None


def _names(names: Sequence[object] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, several(names)))


def _libraries(model: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(model).__mro__}


def _is_a(model: Any, *kinds: str) -> bool:
    return any(kind.__name__ in kinds for kind in type(model).__mro__)


def _steps(model: Any) -> list[Any]:
    """The fitted steps inside any searches, pipelines and scikit-survival's scorers."""
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if _is_a(model, "_ScoreOverrideMixin"):
        return _steps(model.estimator_)
    if _is_a(model, "Pipeline"):
        *before, last = (step for _, step in model.steps)
        return [each for step in (*(s for s in before if hasattr(s, "transform")), last) for each in _steps(step)]
    return [model]


def _encoded_levels(steps: Sequence[Any]) -> Levels:
    """The levels that encoders learned from the table's own columns, which only an imputer may have touched."""
    names = getattr(steps[0], "feature_names_in_", ())
    step = next((each for each in steps if "Imputer" not in type(each).__name__), None)
    known = getattr(step, "categories_", ())
    if isinstance(known, dict):
        yield from ((name, pd.Series(pd.Categorical([], list(own)), name=name)) for name, own in known.items())
    elif len(known) == len(names):
        yield from ((name, pd.Series(list(own), name=name).dropna()) for name, own in zip(names, known, strict=True))
    for _, inner, *_ in getattr(step, "transformers_", getattr(step, "transformer_list", ())):
        yield from _encoded_levels(_steps(inner))


@dataclass(frozen=True)
class _Pipeline:
    """An estimator, last among the `steps` that prepare its rows."""

    steps: list[Any]

    @property
    def names(self) -> tuple[str, ...] | None:
        return _names(getattr(self.steps[0], "feature_names_in_", getattr(self.steps[0], "feature_names", None)))

    def prepared(self, frame: pd.DataFrame) -> Any:
        took_array = self.names is None and (len(self.steps) == 1 or hasattr(self.steps[0], "n_features_in_"))
        rows = frame.to_numpy() if took_array else frame
        for step in self.steps[:-1]:
            rows = step.transform(rows)
        return rows


def _scikit_survival(pipeline: _Pipeline) -> Predictor:
    """Only a Cox model's score is a log hazard ratio. A forest's is a sum of hazards, and others' a time or a rank."""
    model = deciding = pipeline.steps[-1]
    while hasattr(deciding, "final_estimator_"):
        deciding = _steps(deciding.final_estimator_)[-1]
    is_cox = _is_a(deciding, "CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis") or (
        getattr(deciding, "loss", None) == "coxph"
    )
    is_forest = hasattr(deciding, "low_memory")
    is_time = not (getattr(model, "_predict_risk_score", True) and getattr(deciding, "_predict_risk_score", True))
    # Every time is an exponential, but for a mean of other models' answers, which may be below zero.
    is_logged = is_forest or (is_time and not _is_a(model, "BaseEnsembleSelection"))

    def risk(frame: pd.DataFrame) -> Vector:
        values = model.predict(pipeline.prepared(frame))
        return (-1 if is_time else 1) * (np.log(np.maximum(values, 1e-9)) if is_logged else values)

    def survival(frame: pd.DataFrame) -> tuple[Vector, Matrix]:
        return deciding.unique_times_, model.predict_survival_function(pipeline.prepared(frame), return_array=True)

    has_curves = not deciding.low_memory if is_forest else is_cox and getattr(deciding, "fit_baseline_model", True)
    return Predictor(
        risk,
        survival if has_curves else None,
        pipeline.names,
        Score.LOG_HAZARD if is_cox else Score.ORDER,
        dict(_encoded_levels(pipeline.steps)),
        deciding.unique_times_ if has_curves or is_forest else None,
    )


def _formula_levels(model: Any) -> Levels:
    for formula in getattr(getattr(model, "regressors", None), "mappings", {}).values():
        for factor, (_, state) in getattr(formula, "encoder_state", {}).items():
            if "categories" in state and (plain := re.fullmatch(r"C\((\w+)(?:,.*)?\)|([^()]+)", factor)):
                name = plain[1] or plain[2]
                yield name, pd.Series(pd.Categorical([], list(state["categories"])), name=name)


def _fine_times(own: Vector) -> Vector:
    """A model's own times with others evenly between them, and more near 0, where a hazard may change fastest."""
    own = np.r_[0, own[own > 0]]
    between = np.linspace(own[:-1], own[1:], SMOOTH_TIMES // len(own) + 2)[1:]
    return np.unique(np.r_[own[1] * np.geomspace(1e-6, 1, 100), between.ravel()])


def _lifelines(model: Any) -> Predictor:
    """Partial hazards don't compare across strata, so a stratified model has only its curves. lifelines gives
    every model a risk of its own between its times, but for Aalen's."""
    if _is_a(model, "CoxTimeVaryingFitter"):
        raise InputError(
            "A CoxTimeVaryingFitter predicts no survival from one row, since its features change over time. "
            "Fit a model on the features as they were at the start of follow-up."
        )
    if not hasattr(model, "predict_survival_function") or not hasattr(model, "durations"):
        raise InputError(f"This {type(model).__name__} is no fitted regression, so it gives no row a risk of its own.")
    strata = getattr(model, "strata", None) or []
    strata = [strata] if isinstance(strata, str) else list(strata)
    own = None if _is_a(model, "AalenAdditiveFitter") else np.unique(model.durations).astype(float)

    def survival(frame: pd.DataFrame) -> tuple[Vector, Matrix]:
        # lifelines fails on a stratum that is a category without rows, and returns the rows stratum by stratum.
        frame = frame.assign(**{name: np.asarray(frame[name]) for name in strata})
        curves = model.predict_survival_function(frame, times=None if own is None else _fine_times(own))
        curves = curves.reindex(columns=frame.index)
        # An additive model's hazard can be negative, and its survival then above 1.
        return curves.index.to_numpy(), np.minimum(curves.to_numpy().T, 1)

    def risk(frame: pd.DataFrame) -> ArrayLike:
        if model.baseline_estimation_method == "breslow":
            return model.predict_log_partial_hazard(frame)
        return model.regressors.transform_df(frame)["beta_"] @ model.params_["beta_"]

    is_cox = _is_a(model, "CoxPHFitter") and not strata
    levels, times = dict(_formula_levels(model)), np.unique(model.durations)
    middle = None if own is None else float(own[len(own) // 2])
    return Predictor(risk if is_cox else None, survival, None, Score.LOG_HAZARD, levels, times, middle=middle)


def _boosted_levels(booster: Any) -> Levels:
    """XGBoost keeps its categories from version 3.1 on."""
    if "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
        for name, own in booster.get_categories(export_to_arrow=True).to_arrow():
            if own is not None:
                yield name, pd.Series(pd.Categorical([], own.to_pandas()), name=name)


def _xgboost(pipeline: _Pipeline) -> Predictor:
    """Under `survival:aft` the margin is a log time, and a log hazard ratio only with extreme-value errors."""
    import xgboost

    model = pipeline.steps[-1]
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    objective = json.loads(booster.save_config())["learner"]["objective"]
    levels = dict(_boosted_levels(booster) if len(pipeline.steps) == 1 else _encoded_levels(pipeline.steps))

    def margin(frame: pd.DataFrame) -> Vector:
        rows = pipeline.prepared(frame)
        rows = xgboost.DMatrix(rows, enable_categorical=True) if model is booster else rows
        return model.predict(rows, output_margin=True)

    if objective["name"] == "survival:cox":
        return Predictor(margin, None, pipeline.names, Score.LOG_HAZARD, levels)
    if objective["name"] != "survival:aft":
        raise InputError(
            f"This XGBoost model's objective is '{objective['name']}'. Pass a function that gives its log risk."
        )
    errors, scale = (objective["aft_loss_param"][f"aft_loss_distribution{part}"] for part in ("", "_scale"))
    score, unit = (Score.LOG_HAZARD, float(scale)) if errors == "extreme" else (Score.ORDER, 1.0)
    return Predictor(
        lambda frame: -margin(frame) / unit,
        None,
        pipeline.names,
        score,
        levels,
        distribution=lambda log_risk: AcceleratedCurves(-log_risk * unit, errors, float(scale)),
    )


def _function(function: Ask, times: ArrayLike | None) -> Predictor:
    return Predictor(function) if times is None else Predictor(None, lambda frame: (times, function(frame)))


def _own(model: Model) -> Predictor:
    found = _function(lambda frame: model.predict(model.read(frame)), model.times)
    embeds = type(model).embed is not Model.embed
    embed = (lambda frame: model.embed(model.read(frame))) if embeds else None
    return replace(found, names=_names(model.columns), embed=embed)


def from_predictor(model: Any, *, columns: Sequence[str] | None = None, times: ArrayLike | None = None) -> Predictor:
    """A model without an embedding, for `explain(model=...)`. Nets are taught to imitate it, and lend it theirs.

    Args:
        model: A fitted scikit-survival estimator or XGBoost model with a survival objective, alone or in a pipeline
            or search; a lifelines regression; or a function from a pandas frame to a log risk for each row.
        columns: The table's columns that it takes, in order. By default those that it was fitted on, if it knows
            them, or else every feature. They are passed as pandas reads them.
        times: For a function that gives survival curves, as (rows, times): their times.
    """
    if isinstance(model, Predictor):
        return model
    pipeline = _Pipeline(_steps(model))
    libraries = _libraries(pipeline.steps[-1])
    if isinstance(model, Model):
        found = _own(model)
    elif "sksurv" in libraries:
        found = _scikit_survival(pipeline)
    elif "lifelines" in _libraries(model):
        found = _lifelines(model)
    elif "xgboost" in libraries:
        found = _xgboost(pipeline)
    elif callable(model):
        found = _function(model, times)
    else:
        raise InputError(
            f"from_predictor takes a fitted model of scikit-survival, lifelines or XGBoost, not a "
            f"{type(model).__name__}. Pass a function from a frame to its log risks."
        )
    return found if columns is None else replace(found, names=_names(columns))


def as_brought(model: object) -> ModelAnswers | Predictor:
    """What `explain` was given as its model."""
    if isinstance(model, Model):
        return _own(model)
    if isinstance(model, ModelAnswers | Predictor):
        return model
    kind = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
    raise InputError(
        f"`model` is {kind}. It must come from from_predictor, from_arrays, from_pycox, from_torch or from_onnx, or be "
        "an instance of your subclass of anchormap.Model."
    )
