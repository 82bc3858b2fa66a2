"""The same work done the usual way, and ours beside it. Each function is run in a process of its own."""

import sys
import time

import numpy as np
import pandas as pd

from benchmarks.shared import DATA


def _support():
    from anchormap.files.reader import read_table
    from anchormap.models.resampling import read_roles
    from anchormap.settings import OutcomeColumns
    from anchormap.survival.reading import read_outcome
    from anchormap.tables.columns import typed_column
    from anchormap.tables.encoding import encode, learn_coding

    table = read_table(DATA / "support/cohort.csv")
    roles, columns = read_roles(table, "split"), [typed_column(table, name) for name in list(table.columns)[1:-3]]
    training, validating, test = (np.flatnonzero(rows) for rows in (roles == 0, roles == 1, roles > 1))
    inputs = encode([learn_coding(column, training) for column in columns], columns)
    return inputs, read_outcome(table, OutcomeColumns(time="time", event="event")).outcome, training, validating, test


def _timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _concordance(risk, outcome, test):
    from anchormap.survival.concordance import harrell

    return f"best net's test C {harrell(risk.reshape(1, -1), outcome.take(test))[0]:.3f}"


def stacked_search():
    import torch

    from anchormap.models.weights import Ensemble
    from anchormap.nets.embed import ensemble_outputs
    from anchormap.nets.search import Recipe, search_nets
    from anchormap.runtime import Runtime

    inputs, outcome, training, validating, test = _support()
    search, seconds = _timed(lambda: search_nets(inputs, outcome, training, validating, Recipe(), Runtime()))
    products = []
    for name in ("mm", "bmm"):
        real = getattr(torch, name)
        setattr(
            torch,
            name,
            lambda *given, real=real, **named: (
                products.append(_timed(lambda: real(*given, **named))) or _take(products)
            ),
        )
    search_nets(inputs, outcome, training, validating, Recipe(), Runtime())
    note = _concordance(ensemble_outputs(Ensemble(search.ranked[:1]), inputs[test]).log_risk, outcome, test)
    return seconds, f"{note}; its matrix products alone take {sum(products):.1f} s"


def _take(products):
    """The last product's result, leaving only its time in the list."""
    result, products[-1] = products[-1]
    return result


def pycox_search():
    from benchmarks.pycox_search import best_model

    inputs, outcome, training, validating, test = _support()
    model, seconds = _timed(lambda: best_model(inputs, outcome, training, validating))
    return seconds, _concordance(model.predict(inputs[test]), outcome, test)


def _anchor_rows():
    from anchormap.arrays import unit_rows

    return unit_rows(
        pd.read_csv(DATA / "support/embedded.csv").query("split == 'anchor'").filter(like="emb_").to_numpy()
    )


def _space():
    from anchormap.explaining.anchors.mixture import mixture_space

    return mixture_space(_anchor_rows(), "vmf")


def batched_mixtures():
    from anchormap.explaining.anchors.clustering import cluster_each
    from anchormap.runtime import Runtime

    space = _space()
    fits, seconds = _timed(lambda: cluster_each(space, range(2, 11), Runtime(), seed=0))
    return seconds, f"log-likelihood {fits[5].log_likelihood:.1f} at k = 5"


def single_mixtures():
    """The same starts and steps, each restart running until it settles."""
    from anchormap.explaining.anchors.mixture import RESTARTS, STEPS, TOLERANCE, run_em, starting_sums

    space = _space()
    statistics = space.family.statistics(space.points)

    def best(k):
        starts = starting_sums(space.points, statistics, k, RESTARTS, 0)
        return max(
            run_em(space.family, statistics, start[None], steps=STEPS, tolerance=TOLERANCE)[0].log_likelihood
            for start in starts
        )

    likelihoods, seconds = _timed(lambda: [best(k) for k in range(2, 11)])
    return seconds, f"log-likelihood {likelihoods[3]:.1f} at k = 5"


def _rated_rows():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1_550, 66))
    return inputs, 1 / (1 + np.exp(-inputs[:, :5].sum(axis=1, keepdims=True)))


def stacked_rating_nets():
    from anchormap.nets.rating_nets import RatingLoss, pretrain, teach
    from anchormap.runtime import Runtime

    inputs, targets = _rated_rows()
    return _timed(
        lambda: teach(pretrain(inputs, seed=0, runtime=Runtime()), inputs, [RatingLoss(targets)] * 4, Runtime())
    )[1], ""


def rating_nets_in_turn():
    """The same sizes, stages and steps in plain torch, without the dropout and sparsity that ours pay for."""
    import torch
    from torch import nn

    from anchormap.effort import FULL
    from anchormap.nets.rating_nets import BATCH, DECAY, RATE, STEPS

    inputs, targets = (torch.tensor(each, dtype=torch.float32) for each in _rated_rows())

    def fit(net, given, wanted, steps):
        optimiser = torch.optim.Adam(net.parameters(), RATE, weight_decay=DECAY)
        for rows in torch.randint(len(given), (steps, BATCH)):
            optimiser.zero_grad()
            nn.functional.mse_loss(net(given[rows]), wanted[rows]).backward()
            optimiser.step()

    def one(width):
        first, second = (nn.Sequential(nn.Linear(size, width), nn.Sigmoid()) for size in (inputs.shape[1], width))
        fit(nn.Sequential(first, nn.Linear(width, inputs.shape[1])), inputs, inputs, STEPS["first"])
        hidden = first(inputs).detach()
        fit(nn.Sequential(second, nn.Linear(width, width)), hidden, hidden, STEPS["second"])
        fit(nn.Sequential(first, second, nn.Linear(width, 1), nn.Sigmoid()), inputs, targets, STEPS["ratings"])

    return _timed(lambda: [one(FULL.map_widths[at % len(FULL.map_widths)]) for at in range(FULL.map_nets)])[1], ""


if __name__ == "__main__":
    print(*globals()[sys.argv[1]](), sep="|")
