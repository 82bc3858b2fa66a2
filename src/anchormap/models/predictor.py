"""Any model that predicts from a frame: scikit-survival, lifelines, XGBoost, or a function."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Matrix, Vector, name_rows, thinned
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.files.words import level_key
from anchormap.messages import InputError, listing, shorten
from anchormap.models.model import Answer
from anchormap.models.predictions import CoxCurves, GridCurves, Predictions
from anchormap.models.ready import as_numbers, checked_curves
from anchormap.settings import Source
from anchormap.survival.curves import Steps
from anchormap.tables.columns import by_level, category_column, number_column, typed_column
from anchormap.tables.feature_rows import as_frame

TRIED_ROWS, CURVE_CELLS = 200, 50_000_000
Ask = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, repr=False)
class Predictor:
    """`risk` gives a frame's log risks, and `survival` its curves as times and (rows, times). The frame has the
    columns in `names` or, without them, every feature."""

    risk: Ask | None
    survival: Ask | None = None
    names: tuple[str, ...] | None = None
    may_be_cox: bool = False

    def columns(self, table: Table) -> dict[str, Answer]:
        return {}

    def _log_risk(self, frame: pd.DataFrame) -> Vector | None:
        if self.risk is None:
            return None
        values = as_numbers(_asked(self.risk, frame), "The model's answer").astype(float)
        if values.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(
                f"For {len(frame):,} rows the model gave shape {values.shape}. It must give a log risk for each or, "
                "with `times`, a survival curve."
            )
        if (broken := ~np.isfinite(values.ravel())).any():
            raise InputError(f"The model's log risk is missing or infinite in {name_rows(broken)}.")
        return values.ravel()

    def _grid(self, frame: pd.DataFrame, rows: int) -> GridCurves:
        """So many `rows` that their curves would fill the memory get fewer times."""
        assert self.survival is not None
        parts = []
        for part in (slice(start, start + 2_000) for start in range(0, len(frame), 2_000)):
            times, values = (as_numbers(each, "The model's curves") for each in _asked(self.survival, frame.iloc[part]))
            if values.shape != (len(frame.iloc[part]), len(times)) or not np.isfinite(values).all():
                raise InputError(f"The model's curves have gaps, or shape {values.shape} for {len(times):,} times.")
            kept = thinned(np.arange(len(times)), max(100, CURVE_CELLS // rows))
            parts.append(values[:, kept])
        return checked_curves(np.concatenate(parts), times[kept])

    def _as_cox(self, frame: pd.DataFrame, log_risk: Vector) -> CoxCurves | None:
        """If a spread of rows shares one baseline, all do, and no other curve need be asked for."""
        rows = thinned(np.argsort(log_risk), TRIED_ROWS)
        grid = self._grid(frame.iloc[rows], 1)
        hazard = -np.log(np.maximum(grid.values[0], 1e-300)) / np.exp(np.clip(log_risk[rows[0]], -500, 500))
        curves = CoxCurves(log_risk, Steps(grid.times, hazard, 0.0))
        return curves if np.allclose(curves.survival(rows, grid.times), grid.values, atol=1e-6) else None

    def predict(self, frame: pd.DataFrame) -> Predictions:
        log_risk = self._log_risk(frame)
        if self.survival is None:
            return Predictions(log_risk=log_risk)
        as_cox = self._as_cox(frame, log_risk) if self.may_be_cox and log_risk is not None else None
        return Predictions(log_risk=log_risk, curves=as_cox or self._grid(frame, len(frame)))


def _asked(ask: Ask, frame: pd.DataFrame) -> Any:
    try:
        return ask(frame.copy())
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"The model could not predict from the columns {listing(frame.columns, most=12)}: "
            f"{shorten(f'{type(error).__name__}: {error}', 300)} "
            "If it needs them encoded or filled, pass a function that does so."
        ) from error


def _names(names: Sequence[object] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))


def _scikit_survival(model: Any, final: Any) -> Predictor:
    """A forest's score is a sum of hazards, and an accelerated-time model predicts a time."""
    names = _names(getattr(model, "feature_names_in_", None))
    is_time = not getattr(final, "_predict_risk_score", True)
    is_hazard = any(word in type(final).__name__ for word in ("Forest", "Tree"))

    def risk(frame: pd.DataFrame) -> Vector:
        values = model.predict(frame if names else frame.to_numpy())
        return (-1 if is_time else 1) * np.log(np.maximum(values, 1e-9)) if is_time or is_hazard else values

    def survival(frame: pd.DataFrame) -> tuple[Vector, Matrix]:
        return final.unique_times_, model.predict_survival_function(
            frame if names else frame.to_numpy(), return_array=True
        )

    has_curves = (
        hasattr(final, "predict_survival_function") and not is_time and getattr(final, "fit_baseline_model", True)
    )
    return Predictor(risk, survival if has_curves else None, names, may_be_cox=not is_hazard)


def _lifelines(model: Any) -> Predictor:
    is_cox = type(model).__name__ == "CoxPHFitter"

    def survival(frame: pd.DataFrame) -> tuple[Vector, Matrix]:
        curves = model.predict_survival_function(frame.reset_index(drop=True))
        return curves.index.to_numpy(), curves.sort_index(axis=1).to_numpy().T

    return Predictor(
        model.predict_log_partial_hazard if is_cox else None, survival, may_be_cox=is_cox and not model.strata
    )


def _xgboost(model: Any) -> Predictor:
    import xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if (sign := {"survival:cox": 1, "survival:aft": -1}.get(objective)) is None:
        raise InputError(f"This XGBoost model's objective is '{objective}'. Pass a function that gives its log risk.")

    def risk(frame: pd.DataFrame) -> Vector:
        rows = frame if booster.feature_names else frame.to_numpy()
        return sign * model.predict(
            xgboost.DMatrix(rows, enable_categorical=True) if model is booster else rows, output_margin=True
        )

    return Predictor(risk, names=_names(booster.feature_names))


def _at_times(function: Ask, times: ArrayLike, frame: pd.DataFrame) -> tuple[ArrayLike, Matrix]:
    return times, function(frame)


def from_predictor(model: Any, *, columns: Sequence[str] | None = None, times: ArrayLike | None = None) -> Predictor:
    """A model without an embedding, for `explain(model=...)`. Nets are taught to imitate it, and lend it theirs.

    Args:
        model: A fitted scikit-survival estimator or pipeline, a lifelines regression, an XGBoost model with a
            survival objective, or a function from a pandas frame to a log risk for each row.
        columns: The table's columns that it takes, in order. By default those that it was fitted on, if it knows
            them, or else every feature. A pandas table's columns are passed as they are.
        times: For a function that gives survival curves, as (rows, times): their times.
    """
    if isinstance(model, Predictor):
        return model
    final = model.steps[-1][1] if hasattr(model, "steps") else model
    libraries = {kind.__module__.partition(".")[0] for kind in type(final).__mro__}
    if "sksurv" in libraries:
        found = _scikit_survival(model, final)
    elif "lifelines" in libraries and hasattr(model, "predict_survival_function"):
        found = _lifelines(model)
    elif "xgboost" in libraries and final is model:
        found = _xgboost(model)
    elif callable(model):
        found = Predictor(model) if times is None else Predictor(None, partial(_at_times, model, times))
    else:
        raise InputError(
            f"from_predictor takes a fitted model of scikit-survival, lifelines or XGBoost, not a "
            f"{type(model).__name__}. "
            "Pass a function from a frame to its log risks."
        )
    return found if columns is None else replace(found, names=_names(columns))


def conformed(table: Table, like: pd.Series) -> pd.Series:
    """A table's column in the type, and the spellings, that a predictor was first given."""
    name = table.find(str(like.name), "the model takes it")
    if pd.api.types.is_numeric_dtype(like) and not pd.api.types.is_bool_dtype(like):
        return pd.Series(number_column(table, name).values)
    known = pd.Series(like.cat.categories if isinstance(like.dtype, pd.CategoricalDtype) else like.dropna().unique())
    spellings = dict(zip((level_key(text) for text in read_table({"x": known}).text("x")), known, strict=True))
    column = category_column(table, name)
    values = [spellings.get(key, level) for key, level in zip(column.keys, column.levels or (), strict=True)]
    found = pd.Series(by_level(column.values, np.array(values, object), np.nan))
    return (
        found.astype(like.dtype)
        if found.isin(known).all() or (like.dtype != bool and found.dropna().isin(known).all())
        else found
    )


def model_frame(source: Source, table: Table, names: Sequence[str], like: pd.DataFrame | None = None) -> pd.DataFrame:
    """The columns that a predictor takes: a pandas frame's as they are, and any other table's as we read them or
    `like` those that it was first given."""
    found = [table.find(name, "the model takes it") for name in names]
    if isinstance(source, pd.DataFrame) and len(source) == len(table) and set(names) <= set(source.columns):
        return source[list(names)].reset_index(drop=True)
    if like is not None:
        return pd.DataFrame({name: conformed(table, like[name]) for name in names})
    return as_frame([replace(typed_column(table, own), name=name) for name, own in zip(names, found, strict=True)])
