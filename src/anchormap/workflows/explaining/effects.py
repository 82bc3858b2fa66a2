"""Each model's view of the typical row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import log_risk_of
from anchormap.regression.effects import effect_grid, value_names, varied
from anchormap.regression.selection import Regression
from anchormap.tables.columns import Column

MOST_EFFECTS = 20


def model_effects(regression: Regression, net: Model, horizon: float) -> Iterator[pd.DataFrame]:
    """Each model's view of the typical row as one feature changes. With strata there is no one risk. A feature that
    was screened out is at its median, or unknown."""
    features = [each for each in regression.catalogue.features if each.whole][:MOST_EFFECTS]
    grids = {
        each.at: effect_grid(each, regression.sample.features[:, each.at], regression.sample.outcome.person)
        for each in features
    }
    rows = np.concatenate([regression.typical, *(varied(regression.typical, at, grid) for at, grid in grids.items())])
    values = {
        each.name: (np.full(len(rows), np.nan if each.levels else each.median), each.levels)
        for each in (*net.codings, *regression.models["linear"].codings)
    }
    values |= {each.name: (own, each.levels) for each, own in zip(regression.codings, rows.T, strict=True)}
    everyone, patients = (
        np.arange(len(rows)),
        Patients(len(rows), {name: Column(name, name, *own) for name, own in values.items()}),
    )
    names = [
        (regression.codings[at].name, name)
        for at, grid in grids.items()
        for name in value_names(regression.codings[at], grid)
    ]
    for name, model in {**regression.models, "net": net}.items():
        if (log_risk := log_risk_of(own := model.predict(patients), everyone)) is not None:
            risk = np.nan if own.curves is None else 1 - own.curves.survival(everyone[1:], np.array([horizon]))[:, 0]
            yield pd.DataFrame(names, columns=["feature", "value"]).assign(
                model=name,
                hazard_ratio=np.nan if model.is_order else np.exp(log_risk[1:] - log_risk[0]),
                risk=risk,
            )
