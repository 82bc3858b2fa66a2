from dataclasses import replace

import numpy as np
import pytest
import torch
from torchsurv.loss.cox import neg_partial_log_likelihood

from anchormap.models.weights import random_net
from anchormap.nets.losses import CoxLoss
from anchormap.nets.trainer import Schedule, Validation, epoch_batches, train
from anchormap.survival.concordance import harrell
from anchormap.survival.outcome import Outcome

SHAPES = [(1, 5), (3, 7), (2, 10), (4, 6)]
RATES = [0.01, 0.001, 0.01, 0.003]


def nets_of(style, rng):
    return [random_net([6, *[width] * depth, 1], style, rng) for depth, width in SHAPES]


def cox_loss(risk, event, time):
    return (risk.where(time >= time[:, None], -torch.inf).logsumexp(1) - risk)[event].sum()


@pytest.mark.filterwarnings("ignore:Ties in")
def test_the_plain_cox_loss_is_torchsurvs(tied, rng):
    given = torch.tensor(rng.normal(size=300)), torch.tensor(tied[1]), torch.tensor(tied[0]).float()
    assert cox_loss(*given).item() == pytest.approx(
        neg_partial_log_likelihood(*given, "breslow", "sum").item(), rel=1e-5
    )


def train_alone(net, inputs, loss, schedule, rate):
    """The same net by autograd, torch's own Adam, and that loss."""
    layers = [torch.tensor(layer, requires_grad=True) for layer in net.layers]
    head = torch.tensor(net.head, requires_grad=True)
    optimiser = torch.optim.Adam([*layers, head], rate)
    for epoch in range(1, schedule.epochs + 1):
        order, _ = epoch_batches(len(inputs), loss, schedule, epoch, head)
        for rows in np.split(order, np.arange(schedule.batch, len(order), schedule.batch)):
            hidden = torch.tensor(inputs[rows])
            for layer in layers:
                hidden = hidden @ layer[:, :-1].T + layer[:, -1]
                if layer is layers[-1] and net.style == "unit":
                    hidden = hidden / hidden.norm(dim=1, keepdim=True)
                else:
                    hidden = hidden.sigmoid() if net.style == "sigmoid" else hidden.relu()
            event, time = torch.tensor(loss.outcome.event[rows]), torch.tensor(loss.outcome.time[rows]).float()
            optimiser.zero_grad()
            (cox_loss(hidden @ head[0, :-1], event, time) / event.sum()).backward()
            optimiser.step()
    return [each.detach().numpy() for each in (*layers, head)]


def in_precision(net, dtype):
    return replace(net, layers=tuple(layer.astype(dtype) for layer in net.layers), head=net.head.astype(dtype))


# Some weights of a ReLU or sigmoid net have almost no slope, and Adam magnifies its rounding noise.
# Those styles are compared in double precision, which can be held to a tighter bound.
@pytest.mark.parametrize(
    ("style", "dtype", "rounding"),
    [("unit", "float32", 2e-5), ("unit", "float64", 1e-7), ("relu", "float64", 1e-7), ("sigmoid", "float64", 1e-7)],
)
def test_a_net_in_the_stack_equals_the_net_trained_alone(style, dtype, rounding, tied, rng):
    inputs, loss = rng.normal(size=(300, 6)).astype(dtype), CoxLoss(Outcome.of(*tied))
    nets, schedule = [in_precision(net, dtype) for net in nets_of(style, rng)], Schedule(RATES, 64, 3, seed=5)
    for net, rate, stacked in zip(nets, RATES, train(nets, inputs, loss, schedule), strict=True):
        alone = train_alone(net, inputs, loss, schedule, rate)
        assert np.abs(stacked.net.layers[0] - net.layers[0]).max() > 1e-3
        for ours, theirs in zip((*stacked.net.layers, stacked.net.head), alone, strict=True):
            assert ours == pytest.approx(theirs, abs=rounding)


@pytest.fixture
def task(tied, rng):
    time, event = tied
    inputs = (rng.normal(size=(300, 6)) + time[:, None] / 20).astype(np.float32)
    taught, held = Outcome.of(time[:200], event[:200]), Outcome.of(time[200:], event[200:])
    validation = Validation(inputs[200:], lambda outputs: harrell(outputs[:, 0], held), 3)
    return inputs[:200], CoxLoss(taught), Schedule(RATES, 32, 40, seed=1), validation


def test_each_net_stops_on_its_own_and_keeps_its_best_epoch(task, rng):
    inputs, loss, schedule, validation = task
    nets = nets_of("unit", rng)
    results = train(nets, *task)
    assert len({result.epochs for result in results}) > 1
    for net, rate, result in zip(nets, RATES, results, strict=True):
        assert result.epochs == min(40, result.best_epoch + validation.patience)
        (again,) = train([net], inputs, loss, replace(schedule, rates=[rate], epochs=result.best_epoch))
        assert result.net.layers[0] == pytest.approx(again.net.layers[0], abs=1e-4)


def test_a_diverging_net_is_dropped_and_harms_no_other(task, rng):
    nets = nets_of("unit", rng)
    healthy = train(nets, *task)
    nets[1].layers[0][0, 0] = np.nan
    results = train(nets, *task)
    assert results[1].score == -np.inf
    assert [results[at].score for at in (0, 2, 3)] == pytest.approx([healthy[at].score for at in (0, 2, 3)])


def test_batches_without_events_and_a_last_batch_of_one_row_stay_finite(rng):
    loss = CoxLoss(Outcome.of(rng.random(65), np.arange(65) == 3))
    results = train(nets_of("unit", rng), rng.normal(size=(65, 6)), loss, Schedule(RATES, 8, 3, seed=0))
    assert all(np.isfinite(layer).all() for result in results for layer in result.net.layers)


def test_what_is_kept_is_the_mean_of_the_steps(task, rng):
    (inputs, loss, *_), nets = task, nets_of("unit", rng)
    steps = [train(nets, inputs, loss, Schedule(RATES, 200, epochs, seed=0))[1].net.head for epochs in (1, 2, 3)]
    kept = train(nets, inputs, loss, Schedule(RATES, 200, 3, seed=0, averaged=5))[1].net.head
    assert kept == pytest.approx(np.mean(steps, axis=0), abs=1e-6)
