"""The values of a feature at which its effect is given, and each model's view of the typical row there."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.nets.embed import ensemble_outputs
from anchormap.regression.order_statistics import LEAST_ROWS, inner_range
from anchormap.regression.pieces import Feature
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.ladder import Regression
from anchormap.workflows.explaining.training import Fit

MOST_EFFECTS = 20


def value_names(coding: Coding, values: Sequence[float]) -> list[str]:
    if coding.levels is not None:
        return [coding.levels[int(value)] for value in values]
    return print_numbers(values, spread=coding.scale)


def effect_grid(feature: Feature, values: Vector) -> list[float]:
    """The levels, or the typical value and the knots but for the outermost, as far as these `values` reach."""
    if not (knots := feature.knots):
        levels = {feature.typical, *(float(factor.level or 0) for factor in feature.whole)}
        return sorted(level for level in levels if (values == level).sum() >= LEAST_ROWS)
    low, high = inner_range(values)
    if not low < high:
        return []
    ends = next(iter(feature.simple), None)
    inner = [knot for knot in knots if ends is None or ends.low <= knot <= ends.high]
    bends = [knot for knot in inner[1:-1] if low < knot < high]
    return np.unique(np.clip([feature.typical, *(inner if bends else knots)], low, high)).tolist()


def varied(row: Matrix, at: int, values: Sequence[float]) -> Matrix:
    """One row, with each of the values for one feature."""
    rows = np.repeat(row, len(values), axis=0)
    rows[:, at] = values
    return rows


def _net_answers(regression: Regression, rows: Matrix, fits: Sequence[Fit]) -> Predictions | None:
    """A feature that was screened out is at its median, or unknown."""
    if fits[0].ensemble is None:
        return None
    columns = {
        each.name: Column(each.name, each.name, own, each.levels)
        for each, own in zip(regression.codings, rows.T, strict=True)
    }
    found: list[Predictions] = []
    for fit in fits:
        fills = {each.name: np.full(len(rows), each.median if each.levels is None else np.nan) for each in fit.codings}
        own = [
            columns.get(each.name) or Column(each.name, each.name, fills[each.name], each.levels)
            for each in fit.codings
        ]
        assert fit.ensemble is not None
        outputs = ensemble_outputs(fit.ensemble, encode(fit.codings, own))
        found.append(outputs if fit.brought is None else fit.brought.completed(outputs, None))
    return pool_predictions(found, None)


def model_effects(regression: Regression, fits: Sequence[Fit], horizon: float) -> Iterator[pd.DataFrame]:
    """Each model's view of the typical row as one feature changes. With strata there is no one risk."""
    features = [each for each in regression.catalogue.features if each.whole][:MOST_EFFECTS]
    grids = {each.at: effect_grid(each, regression.values[regression.taught, each.at]) for each in features}
    rows = np.concatenate([regression.typical, *(varied(regression.typical, at, grid) for at, grid in grids.items())])
    everyone, answers = (
        np.arange(len(rows)),
        {name: model.predict(rows, None) for name, model in regression.models.items()},
    )
    names = [
        (regression.codings[at].name, name)
        for at, grid in grids.items()
        for name in value_names(regression.codings[at], grid)
    ]
    is_order = fits[0].brought is not None and fits[0].brought.is_order
    for name, own in (answers | {"net": _net_answers(regression, rows, fits)}).items():
        if own is not None and (log_risk := log_risk_of(own, everyone)) is not None:
            risk = np.nan if own.curves is None else 1 - own.curves.survival(everyone[1:], np.array([horizon]))[:, 0]
            yield pd.DataFrame(names, columns=["feature", "value"]).assign(
                model=name,
                hazard_ratio=np.nan if is_order and name == "net" else np.exp(log_risk[1:] - log_risk[0]),
                risk=risk,
            )
