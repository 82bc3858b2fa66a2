from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from anchormap.explaining.fitting import changes_with_time
from anchormap.models.model import Patients
from anchormap.models.resampling import Part
from anchormap.models.weights import Ensemble, Net, layer_weights, random_net
from anchormap.nets.losses import CoxLoss, make_objective
from anchormap.nets.model import Nets, filled_inputs, net_filler
from anchormap.nets.stack import Pass
from anchormap.nets.trainer import Schedule, train
from anchormap.nets.training import calibrated, for_averaging
from anchormap.survival.cox import Likelihood
from anchormap.survival.horizons import episodes
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import encode, input_codings

CUTS = np.array([6.0, 15.0])


def patients_of(**values):
    return Patients(len(next(iter(values.values())))).with_columns(
        Column(name, name, own) for name, own in values.items()
    )


def outcome_of(early, late, rng):
    """From the log risks up to a time of 0.5, and after it."""
    clock, first = rng.exponential(size=len(early)), 0.5 * np.exp(early)
    time = np.where(clock < first, clock / np.exp(early), 0.5 + (clock - first) / np.exp(late))
    return Outcome.of(np.minimum(time, 3), time < 3)


@pytest.mark.parametrize("is_designed", [False, True])
def test_a_head_for_each_period_has_the_likelihood_of_the_episodes(is_designed, tied, rng):
    outcome, everyone, risks = Outcome.of(tied[0] + 1, tied[1]), np.arange(300), rng.normal(size=(300, 3))
    if is_designed:
        design = {"weight": rng.random(300) + 0.5, "stratum": rng.integers(2, size=300)}
        outcome = replace(outcome, entry=np.floor(outcome.time * rng.random(300)), **design)
    objective, (rows, period, own) = make_objective("auto", outcome, everyone, everyone, CUTS), episodes(outcome, CUTS)
    exact, events, residuals = Likelihood(risks[rows, period], own), outcome.weights @ outcome.event, np.zeros((300, 3))
    residuals[rows, period] = exact.residuals
    order, targets = objective.loss.arrange(rng.permutation(300), 300)
    done = Pass(None, [], None, torch.tensor(risks[order].T)[None], None, None)
    slopes = objective.loss.slopes(done, None, *map(torch.tensor, targets))[0][0].T.numpy()
    assert -slopes * events == pytest.approx(residuals[order], abs=1e-9)
    assert objective.score(np.stack([0 * risks.T, risks.T]))[1] * events == pytest.approx(exact.value)


@pytest.mark.parametrize("fades", [False, True])
def test_periods_are_only_for_effects_that_change(fades, rng):
    x, z = rng.normal(size=(2, 800))
    outcome = outcome_of(0.7 * x + abs(z), 0.7 * x * (not fades) + abs(z), rng)
    assert changes_with_time([Column("x", "x", x), Column("z", "z", z)], outcome, np.arange(800)) == fades


def test_the_lasso_takes_the_weight_off_idle_inputs(rng):
    x, net = rng.normal(size=(400, 20)).astype(np.float32), random_net([20, 6, 1], "unit", rng)
    loss, schedule = CoxLoss(outcome_of(x[:, 0], x[:, 0], rng)), Schedule([0.03], 64, 20, seed=0)
    plain, sparse = (train([net], x, loss, replace(schedule, sparsity=each))[0].net for each in (0, 0.05))
    assert layer_weights([plain])[0] < 0.6 < 0.85 < layer_weights([sparse])[0]


@pytest.fixture
def compressed(rng):
    """Nets whose log risks are half the true ones, which are x early and 0 late."""
    x = rng.normal(size=3_000)
    patients = patients_of(x=x)
    net = Net((np.array([[1.0, 10.0]]),), np.array([[0.5, 0], [0, 0]]), "relu")
    ensemble = Ensemble((net,), periods=np.array([0.5]), weights=np.array([0.7, 0.3]))
    return (
        Nets(input_codings(patients.columns.values(), np.arange(3_000)), ensemble),
        patients,
        outcome_of(x, 0 * x, rng),
    )


def shuffled(outcome, rows, rng):
    order = np.arange(len(outcome))
    order[rows] = rng.permutation(rows)
    return outcome.take(order)


def test_a_fold_is_calibrated_without_its_own_rows(compressed, rng):
    (model, patients, outcome), thirds = compressed, np.split(np.arange(3_000), 3)
    parts = [Part(thirds[at - 1], thirds[at - 2], thirds[at - 1], thirds[at], at, 3) for at in range(3)]
    first, *_ = calibrated([model] * 3, parts, patients, outcome)
    x, found = patients.columns["x"].values, first.outputs(patients)
    assert first.ensemble.nets[0].head[:, 0] == pytest.approx([1, 0], abs=0.1)
    truth = np.exp(-0.5 * np.exp(x)[:, None] - [0, 1])
    assert np.abs(found.curves.survival(np.arange(3_000), np.array([0.5, 1.5])) - truth).mean() < 0.02
    assert np.array_equal(found.embedding, model.outputs(patients).embedding)
    again, second, _ = calibrated([model] * 3, parts, patients, shuffled(outcome, thirds[0], rng))
    assert np.array_equal(again.ensemble.baseline.values, first.ensemble.baseline.values)
    assert second.ensemble.nets[0].head[0, 0] < 0.7


def test_the_mean_of_calibrated_nets_is_calibrated_again(rng):
    """Each net sees the true log risk through its own noise, which the mean takes out."""
    x = rng.normal(0, 0.5, 6_000)
    seen = {f"x{at}": x + rng.normal(0, 0.35, len(x)) for at in range(3)}
    patients, outcome = patients_of(**seen), Outcome.of(rng.exponential(np.exp(-x)), np.ones(len(x), bool))
    codings, thirds = input_codings(patients.columns.values(), np.arange(len(x))), np.split(np.arange(len(x)), 3)
    nets = (Net((np.r_[np.eye(3)[at], 10][None],), np.array([[0.5, 0]]), "relu") for at in range(3))
    parts = [Part(thirds[at - 1], thirds[at - 2], thirds[at - 1], thirds[at], at, 3) for at in range(3)]
    alone = calibrated([Nets(codings, Ensemble((net,))) for net in nets], parts, patients, outcome)
    together, slopes = for_averaging(alone, parts, patients, outcome), []
    for models in (alone, together):
        risk = np.mean([each.predict(patients).log_risk for each in models], axis=0)
        slopes.append(CoxPHFitter().fit(pd.DataFrame({"risk": risk, "time": outcome.time}), "time").params_["risk"])
    assert slopes[0] > 1.2
    assert slopes[1] == pytest.approx(1, abs=0.07)
    free = np.mean([each.predict(patients).curves.survival(np.arange(len(x)), np.ones(1)) for each in together])
    assert free == pytest.approx((outcome.time > 1).mean(), abs=0.01)


def test_a_split_is_calibrated_on_its_validation_rows_and_little_by_few(compressed, rng):
    (model, patients, outcome), (training, validating, test) = compressed, np.split(np.arange(3_000), 3)
    model = replace(model, ensemble=Ensemble((replace(model.ensemble.nets[0], head=np.array([[0.2, 0]])),)))

    def slope(rows, known):
        (own,) = calibrated([model], [Part(training, rows, test, test)], patients, known)
        return own.ensemble.nets[0].head[0, 0] / 0.2

    frame = pd.DataFrame({"risk": model.predict(patients).log_risk, "time": outcome.time, "event": outcome.event})
    fit = CoxPHFitter().fit(frame.iloc[validating], "time", "event")
    precision = fit.standard_errors_.item() ** -2
    assert slope(validating, outcome) == pytest.approx((precision * fit.params_.item() + 4) / (precision + 4), abs=0.02)
    assert slope(validating, shuffled(outcome, test, rng)) == slope(validating, outcome)
    assert abs(slope(validating[:10], outcome) - 1) < 0.3 < 1 < slope(validating, outcome) - 1


def test_a_gap_is_filled_from_the_row_and_stays_marked(rng):
    a, noise = rng.normal(size=(2, 1_000))
    gaps, kind = np.arange(1_000) % 10 == 0, 1.0 * (a > 0)
    patients = patients_of(a=a, b=np.where(gaps, np.nan, 50 + 5 * a + noise), same=np.ones(1_000))
    patients = patients.with_columns(
        [Column("kind", "kind", np.where(np.roll(gaps, 1), np.nan, kind), ("low", "high"))]
    )
    codings = input_codings(patients.columns.values(), np.arange(1_000))
    inputs = filled_inputs(patients, codings, net_filler(patients, codings, np.arange(1_000)), {})
    plain, whole, unknown = patients.matrix(codings, encode), ~gaps & ~np.roll(gaps, 1), np.roll(gaps, 1)
    assert np.array_equal(inputs[whole], plain[whole])
    assert np.array_equal(inputs[:, [0, 2, 5, 6]], plain[:, [0, 2, 5, 6]])
    assert codings[1].mean + codings[1].scale * inputs[gaps, 1] == pytest.approx(50 + 5 * a[gaps], abs=0.4)
    assert ((inputs[unknown, 3 + codings[2].levels.index("high")] > 0.5) == kind[unknown]).mean() > 0.9
