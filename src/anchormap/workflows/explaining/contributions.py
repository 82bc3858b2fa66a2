"""A saved model as a function of hybrids of rows, by the user's own columns or by patches of an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.attribution.shapley import Function, representatives
from anchormap.files.table import Table
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.models.predictor import Predictor
from anchormap.models.weights import ConvNet, Net, layer_weights
from anchormap.nets.embed import ensemble_outputs
from anchormap.regression.pieces import piece_values
from anchormap.tables.encoding import Coding, encode, input_slices
from anchormap.tables.rereading import reread_column
from anchormap.workflows.explaining.fitted import FittedAnchors, formula_values

BACKGROUND, MOST_PLAYERS, PATCHES = 256, 300, 7
REST = "(other features)"


@dataclass(frozen=True)
class Game:
    """`function` gives the log risk, then the risk by each time. The first `background` rows stand for the cohort."""

    players: list[str]
    background: int
    function: Function


def answers(predictions: Predictions, rows: int, times: Vector) -> Matrix:
    everyone = np.arange(rows)
    risks = [] if predictions.curves is None else [1 - predictions.curves.survival(everyone, times)]
    return np.column_stack([np.asarray(log_risk_of(predictions, everyone)), *risks])


def inputs_of(table: Table, codings: Sequence[Coding]) -> Matrix:
    return encode(codings, [reread_column(table, coding) for coding in codings])


def background_rows(fitted: FittedAnchors, cohort: Table, features: int) -> Indices:
    """Rows that match the cohort in the mean and spread of each input, and of the nets' log risk."""
    model = fitted.models[0]
    assert model.ensemble is not None
    inputs = inputs_of(cohort, model.codings)
    risk = np.asarray(log_risk_of(ensemble_outputs(model.ensemble, inputs), np.arange(len(inputs))))
    points = np.column_stack([inputs[:, :MOST_PLAYERS], risk])
    points = np.column_stack([points, np.abs(points - points.mean(axis=0)), np.tanh(points - points.mean(axis=0))])
    return representatives(points, int(np.clip(15_000 // features, 48, BACKGROUND)))


def _players(fitted: FittedAnchors) -> tuple[list[str], dict[str, int]]:
    """Of very many features, those that the first layers weigh least play as one."""
    model = fitted.models[0]
    names = list(slices := input_slices(model.codings))
    if len(names) > MOST_PLAYERS and model.ensemble is not None:
        weights = layer_weights([net for net in model.ensemble.nets if isinstance(net, Net)])
        names = [*sorted(names, key=lambda name: -weights[slices[name]].sum())[:MOST_PLAYERS], REST]
    places = {name: at for at, name in enumerate(names)}
    return names, {name: places.get(name, len(names) - 1) for name in slices}


def net_game(fitted: FittedAnchors, cohort: Table, rows: Table, times: Vector) -> Game:
    """The stratum plays too: it adds nothing to the log risk, but it does to the risk."""
    players, places = _players(fitted)
    pool = [cohort.take(background_rows(fitted, cohort, len(players))), rows]
    inputs = [np.concatenate([inputs_of(table, model.codings) for table in pool]) for model in fitted.models]
    owners = [
        np.repeat([places[each.name] for each in model.codings], [each.width for each in model.codings])
        for model in fitted.models
    ]
    strata = None if fitted.strata is None else np.concatenate([np.asarray(fitted.stratum(table)) for table in pool])

    def function(whose: Indices) -> Matrix:
        found: list[Matrix] = []
        for own in (whose[part] for part in chunks(len(whose), width=inputs[0].shape[1])):
            stratum, parts = None if strata is None else strata[own[:, -1]], []
            for model, values, owner in zip(fitted.models, inputs, owners, strict=True):
                assert model.ensemble is not None
                parts.append(
                    ensemble_outputs(model.ensemble, values[own[:, owner], np.arange(len(owner))], stratum=stratum)
                )
            predictions = pool_predictions(parts, None)
            found.append(
                answers(
                    fitted.brought.completed(predictions, stratum) if fitted.brought else predictions, len(own), times
                )
            )
        return np.concatenate(found)

    return Game([*players, *([fitted.strata.name] if fitted.strata else [])], len(pool[0]), function)


def predictor_game(
    fitted: FittedAnchors, predictor: Predictor, cohort: Table, rows: Table, frame: pd.DataFrame, times: Vector
) -> Game:
    """`frame` has the `rows` as the predictor takes them."""
    brought = fitted.brought
    assert brought is not None
    assert brought.inputs is not None
    chosen = background_rows(fitted, cohort, frame.shape[1])
    pool = pd.concat([brought.inputs.iloc[chosen], frame], ignore_index=True)
    pool = pool.astype(
        {name: "category" for name in pool if isinstance(brought.inputs[name].dtype, pd.CategoricalDtype)}
    )
    strata = None if fitted.strata is None else np.r_[fitted.stratum(cohort.take(chosen)), fitted.stratum(rows)]
    players = list(dict.fromkeys([*pool.columns, *([fitted.strata.name] if fitted.strata else [])]))

    def function(whose: Indices) -> Matrix:
        hybrids = pd.DataFrame({name: pool[name].array.take(whose[:, at]) for at, name in enumerate(pool)})
        stratum = strata[whose[:, players.index(fitted.strata.name)]] if strata is not None and fitted.strata else None
        return answers(brought.completed(predictor.predict(hybrids), stratum), len(whose), times)

    return Game(players, len(chosen), function)


def patches(shape: Sequence[int]) -> Indices:
    """Each pixel's patch, row by row."""
    down, across = (np.arange(side) * PATCHES // side for side in shape[:2])
    return down[:, None] * PATCHES + across


def image_game(fitted: FittedAnchors, images: Array, times: Vector) -> Game:
    """Against the training rows' mean image or, if the result has none, an even one of their mean shade."""
    ensembles = [model.ensemble for model in fitted.models if model.ensemble is not None]
    net, patch = ensembles[0].nets[0], patches(images.shape[1:])
    assert isinstance(net, ConvNet)
    pool = np.concatenate(
        [np.broadcast_to(net.mean if fitted.mean_image is None else fitted.mean_image, images[:1].shape), images]
    )
    down, across = np.indices(patch.shape)

    def function(whose: Indices) -> Matrix:
        found = []
        for own in (whose[part] for part in chunks(len(whose), width=images[0].size)):
            parts = [ensemble_outputs(each, pool[own[:, patch], down, across]) for each in ensembles]
            found.append(answers(pool_predictions(parts, None), len(own), times))
        return np.concatenate(found)

    return Game([f"patch {at // PATCHES + 1},{at % PATCHES + 1}" for at in range(PATCHES**2)], 1, function)


def formula_game(fitted: FittedAnchors, cohort: Table, rows: Table, times: Vector) -> Game:
    formula = fitted.require_formula()
    values = formula_values(formula, cohort)
    chosen = representatives(piece_values(formula.pieces, values), BACKGROUND)
    pool = np.concatenate([values[chosen], formula_values(formula, rows)])
    strata = None if fitted.strata is None else np.r_[fitted.stratum(cohort.take(chosen)), fitted.stratum(rows)]

    def function(whose: Indices) -> Matrix:
        hybrids = pool[whose[:, : pool.shape[1]], np.arange(pool.shape[1])]
        return answers(formula.predict(hybrids, None if strata is None else strata[whose[:, -1]]), len(whose), times)

    return Game([each.name for each in (*formula.codings, *filter(None, [fitted.strata]))], len(chosen), function)
