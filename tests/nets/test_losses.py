import numpy as np
import pandas as pd
import pytest
import torch
from pycox.evaluation import EvalSurv
from pycox.models.data import pair_rank_mat
from pycox.models.loss import DeepHitSingleLoss

from anchormap.models.predictions import BinnedCurves
from anchormap.nets.losses import DeepHitLoss, LikelihoodLoss, WithUniformity, possible_bins
from anchormap.nets.stack import Pass
from anchormap.survival.concordance import antolini
from anchormap.survival.outcome import Outcome


def slopes(loss, outputs, embedding=None):
    _, targets = loss.arrange(np.arange(len(outputs)), len(outputs))
    done = Pass(
        None, [], None if embedding is None else embedding.detach().T[None], outputs.detach().T[None], None, None
    )
    return [
        None if each is None else each[0].T.numpy() for each in loss.slopes(done, None, *map(torch.tensor, targets))
    ]


def test_deephit_slopes_equal_those_of_pycox(rng):
    bins, event = rng.integers(0, 6, 80), rng.random(80) < 0.6
    logits = torch.tensor(rng.normal(size=(80, 6)), dtype=torch.float32, requires_grad=True)
    ranks = torch.tensor(pair_rank_mat(bins, event.astype(int)))
    DeepHitSingleLoss(0.2, 0.1)(logits, torch.tensor(bins), torch.tensor(event).float(), ranks).backward()
    loss = DeepHitLoss(possible_bins(Outcome.of(bins + 1.0, event), np.arange(7.0)), event)
    # pycox pads the bin beyond the last cut with a logit of zero.
    ours = slopes(loss, torch.nn.functional.pad(logits.double(), (0, 1)))[0]
    assert ours[:, :-1] == pytest.approx(logits.grad.numpy(), abs=1e-6)


def test_class_and_uniformity_slopes_equal_autograd(rng):
    logits, embedding = (torch.tensor(rng.normal(size=(30, 3)), requires_grad=True) for _ in range(2))
    classes, unit = rng.integers(0, 3, 30), torch.nn.functional.normalize(embedding)
    uniformity = torch.pdist(unit).square().mul(-2).exp().mean().log()
    (torch.nn.functional.cross_entropy(logits, torch.tensor(classes)) + 0.3 * uniformity).backward()
    by_output, by_embedding = slopes(
        WithUniformity(LikelihoodLoss(np.eye(3, dtype=bool)[classes]), 0.3), logits, embedding
    )
    assert by_output == pytest.approx(logits.grad.numpy())
    assert by_embedding == pytest.approx(embedding.grad.numpy())


def test_antolini_equals_pycox_with_ties_and_crossing_curves(tied, rng):
    time, event = tied
    values = -np.sort(-rng.random((300, 4)).round(1), axis=1)
    curves = BinnedCurves(np.array([0.0, 4, 15, 22]), np.column_stack([np.ones(300), values[:, 1:]]))
    frame = pd.DataFrame(curves.survival(np.arange(300), curves.times).T, curves.times)
    ours = antolini(lambda rows, t: curves.survival(rows, np.array([t]))[:, 0], curves.times, Outcome.of(time, event))
    assert ours == pytest.approx(EvalSurv(frame, time, event.astype(int)).concordance_td())
