"""A new kind of fitted model needs a few lines, and is then resampled, judged and explained like any other."""

from dataclasses import dataclass

import numpy as np
import pytest

from anchormap.attribution.shapley import Game
from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim, performance_tables
from anchormap.models.model import FittedModel, Patients
from anchormap.models.predictions import CoxCurves, Predictions
from anchormap.models.resampling import Folds, Part
from anchormap.runtime import Runtime
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import learn_coding
from anchormap.tables.filling import feature_values
from tests.support import concordance_in_folds


@dataclass(frozen=True)
class Toy(FittedModel):
    """Exponential survival, with a log rate that is the sum of the first two features."""

    codings: tuple
    rate: float

    def predict(self, patients):
        log_risk = patients.matrix(self.codings, feature_values)[:, :2].sum(axis=1)
        times = np.linspace(0, 5, 501)
        return Predictions(log_risk=log_risk, curves=CoxCurves(log_risk, Steps(times, self.rate * times, 0.0)))


def fit_toy(patients, outcome, part, runtime):
    codings = tuple(learn_coding(column, part.training) for column in patients.columns.values())
    exposure = np.exp(Toy(codings, 1).predict(patients).log_risk) * outcome.time
    return Toy(codings, outcome.event[part.training].sum() / exposure[part.training].sum())


def test_a_toy_model_is_resampled_judged_and_explained(rng):
    x, rows = rng.normal(size=(3, 900)) / 2, np.arange(900)
    time = rng.exponential(np.exp(-x[0] - x[1]))
    outcome = Outcome.of(np.minimum(time, 2), time < 2)
    patients = Patients(900).with_columns(Column(name, name, values) for name, values in zip("abc", x, strict=True))
    parts = [Part(rows[rows % 3 != at], rows[:0], rows[:0], rows[at::3]) for at in range(3)]
    fitted = Folds(parts, rows % 3).fit(fit_toy, patients, outcome, Runtime())
    assert len({fit.model.rate for fit in fitted.fits}) == 3

    judge = Judge(outcome, rows, rows, rows % 3, seed=0)
    ordering = judge.concordance(fitted.predictions)
    assert ordering["test"] == pytest.approx(concordance_in_folds(outcome.time, x[0] + x[1], outcome.event, rows % 3))
    found = performance_tables(judge, fitted.predictions, ordering, [1.0], Claim.RISKS)["performance"]
    assert found.set_index("measure")["value"]["observed_expected"] == pytest.approx(1, abs=0.05)

    one = Patients(1).with_columns(
        Column(name, name, np.array([value])) for name, value in zip("abc", (1.0, -2, 3), strict=True)
    )
    parts = Game(fitted.model, patients, one, None, {}).shapley_values(np.array([1.0]))[1][0, :, 0]
    assert parts == pytest.approx([1 - x[0].mean(), -2 - x[1].mean(), 0], abs=0.01)
