"""The hand-written gradients of organize's nets, against autograd."""

import numpy as np
import pytest
import torch

from anchormap.models.weights import Net
from anchormap.nets.rating_nets import SPARSITY_WEIGHT, RatingLoss, Reconstruction
from anchormap.nets.stack import Stack, with_ones

ROWS, MEASURES, WIDTH, NETS = 30, 5, 4, 3
DROPOUT = pytest.mark.parametrize("dropout", [0, 0.3])


def assert_gradients(loss, written_out, rng, *, depth, outputs, dropout, frozen=0):
    """`written_out` gives one net's loss from its number, its inputs and hidden layers, and its outputs."""
    shapes = [(WIDTH, MEASURES + 1), *[(WIDTH, WIDTH + 1)] * (depth - 1), (outputs, WIDTH + 1)]
    weights = [[rng.normal(size=shape) for shape in shapes] for _ in range(NETS)]
    inputs = torch.tensor(rng.normal(size=(ROWS, MEASURES)))
    keep = torch.tensor((rng.random((NETS, WIDTH, ROWS)) >= dropout) / (1 - dropout))
    stack = Stack([Net(tuple(layers), head, "sigmoid") for *layers, head in weights])
    done = stack.forward(with_ones(inputs), keep if dropout else None)
    targets = map(torch.tensor, loss.arrange(np.arange(ROWS), ROWS)[1])
    stack.backward(done, *loss.slopes(done, torch.arange(NETS), *targets), frozen=frozen)
    for number, own in enumerate(weights):
        *layers, head = leaves = [torch.tensor(each, requires_grad=True) for each in own]
        hidden = [inputs]
        for at, layer in enumerate(layers):
            activation = (hidden[-1] @ layer[:, :-1].T + layer[:, -1]).sigmoid()
            hidden.append(activation.detach() if at < frozen else activation)
        written_out(number, hidden, (hidden[-1] * keep[number].T) @ head[:, :-1].T + head[:, -1]).backward()
        for ours, leaf in zip(stack.slopes, leaves, strict=True):
            assert ours[number].numpy() == pytest.approx(0 if leaf.grad is None else leaf.grad.numpy(), abs=1e-12)


@DROPOUT
@pytest.mark.parametrize(("depth", "outputs"), [(1, MEASURES), (2, WIDTH)])
def test_reconstruction_gradients_equal_autograd(depth, outputs, dropout, rng):
    sparsity = [0.15, 0.3, 0.45]

    def written_out(number, hidden, output):
        wanted, active = sparsity[number], hidden[-1].mean(0)
        divergence = wanted * (wanted / active).log() + (1 - wanted) * ((1 - wanted) / (1 - active)).log()
        return torch.nn.functional.mse_loss(output, hidden[-2]) + SPARSITY_WEIGHT * divergence.mean()

    loss = Reconstruction(sparsity)
    assert_gradients(loss, written_out, rng, depth=depth, outputs=outputs, dropout=dropout, frozen=depth - 1)


@DROPOUT
@pytest.mark.parametrize(("outputs", "holds_out"), [(1, False), (3, True)])
def test_rating_gradients_equal_autograd_and_skip_unrated_and_held_out_rows(outputs, holds_out, dropout, rng):
    targets = np.where(rng.random((ROWS, outputs)) < 0.2, np.nan, rng.random((ROWS, outputs)))
    held_out = rng.random((ROWS, NETS)) < 0.3 * holds_out

    def written_out(number, hidden, output):
        taught = torch.tensor(~np.isnan(targets) & ~held_out[:, [number]])
        return (output.sigmoid()[taught] - torch.tensor(targets)[taught]).square().sum() / ROWS

    loss = RatingLoss(targets, held_out if holds_out else None)
    assert_gradients(loss, written_out, rng, depth=2, outputs=outputs, dropout=dropout)
