"""The paper's 96-net search done the usual way: one pycox model at a time."""

from itertools import pairwise

import numpy as np
import torch
import torchtuples as tt
from pycox.models import CoxPH

from anchormap.nets.search import EPOCHS, GRIDS
from anchormap.survival.concordance import harrell


class UnitNorm(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.normalize(x, dim=1)


def _net(inputs, candidate):
    layers = []
    for before, after in pairwise([inputs, *[candidate.width] * candidate.layers]):
        layers += [torch.nn.Linear(before, after), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1], UnitNorm(), torch.nn.Linear(candidate.width, 1, bias=False))


class StopOnConcordance(tt.callbacks.Callback):
    """Uses our concordance, which is quicker than the usual ones, so the peer pays only for training."""

    def __init__(self, inputs, outcome):
        self.inputs, self.outcome = inputs, outcome
        self.best, self.since, self.state = -np.inf, 0, None

    def on_epoch_end(self):
        score = harrell(self.model.predict(self.inputs).T, self.outcome)[0]
        self.since += 1
        if score > self.best:
            self.best, self.since = score, 0
            self.state = {name: value.clone() for name, value in self.model.net.state_dict().items()}
        return self.since >= 10


def best_model(inputs, outcome, training, validating):
    torch.manual_seed(0)
    target = (outcome.time[training].astype("float32"), outcome.event[training].astype("float32"))
    best = (-np.inf, None)
    for candidate in GRIDS["full"]:
        model = CoxPH(_net(inputs.shape[1], candidate), tt.optim.Adam(candidate.rate))
        stop = StopOnConcordance(inputs[validating], outcome.take(validating))
        model.fit(inputs[training], target, candidate.batch, EPOCHS, [stop], verbose=False)
        model.net.load_state_dict(stop.state)
        best = max(best, (stop.best, model), key=lambda pair: pair[0])
    return best[1]
