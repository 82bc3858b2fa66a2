"""Many small nets of different shapes, run forwards and backwards in batched matrix products.

Activations are (nets, units, rows), so that sums over units and products with weights run along
contiguous rows. Nets are sorted deepest first, so a layer works on a prefix of the stack and a
shallow net pays nothing for depth. Narrow nets are padded with units that stay at zero. Gradients are
written by hand, since autograd's bookkeeping costs more than the arithmetic at this size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from anchormap.arrays import Matrix
from anchormap.models.weights import Net

TINY = 1e-24


def _padded(matrices: Sequence[Matrix], outputs: int, inputs: int) -> Matrix:
    block = np.zeros((len(matrices), outputs, inputs + 1), matrices[0].dtype)
    for slot, matrix in zip(block, matrices, strict=True):
        slot[: len(matrix), : matrix.shape[1] - 1] = matrix[:, :-1]
        slot[: len(matrix), -1] = matrix[:, -1]
    return block


def _trimmed(padded: Matrix, like: Matrix) -> Matrix:
    return np.concatenate([padded[: len(like), : like.shape[1] - 1], padded[: len(like), -1:]], axis=1)


def with_ones(inputs: Tensor) -> Tensor:
    """Rows with a last column of ones, which carries the first layer's bias."""
    return torch.nn.functional.pad(inputs, (0, 1), value=1.0)


@dataclass
class Pass:
    """What one forward pass leaves behind. Each `hidden` tensor ends in a unit of ones."""

    inputs: Tensor
    hidden: list[Tensor]
    embedding: Tensor
    outputs: Tensor
    inverse_norm: Tensor | None
    keep: Tensor | None


class Stack:
    """The weights of `nets`, which share a style and come deepest first, in one flat tensor."""

    def __init__(self, nets: Sequence[Net], *, device: str = "cpu", dtype: torch.dtype | None = None) -> None:
        self.nets, self.style = list(nets), nets[0].style
        self.width = width = max(net.width for net in nets)
        blocks = [_padded([net.layers[0] for net in nets], width, nets[0].layers[0].shape[1] - 1)]
        for depth in range(1, len(nets[0].layers)):
            blocks.append(_padded([net.layers[depth] for net in nets if len(net.layers) > depth], width, width))
        blocks.append(_padded([net.head for net in nets], max(len(net.head) for net in nets), width))
        self.shapes: list[tuple[int, ...]] = [block.shape for block in blocks]
        self._hold(torch.from_numpy(np.concatenate([block.ravel() for block in blocks])).to(device, dtype))

    def _hold(self, flat: Tensor) -> None:
        self.flat, self.gradient = flat, torch.zeros_like(flat)
        self.blocks, self.slopes = self.split(flat), self.split(self.gradient)
        self._backwards = [block[:, :, :-1].mT for block in self.blocks]
        self._buffers: dict[int, list[tuple[Tensor, Tensor]]] = {}
        # Only a sigmoid needs masking: it is a half, not zero, where a padded unit has no input.
        units = torch.arange(self.width, device=flat.device)[None, :, None]
        self._real = (units < flat.new_tensor([net.width for net in self.nets])[:, None, None]).to(flat)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Views of a flat tensor, one for each layer and the head."""
        parts = flat.split([int(np.prod(shape)) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def spread(self, values: Tensor) -> Tensor:
        """A value for each net, repeated for each of its weights."""
        return torch.cat([values[:n].repeat_interleave(rows * columns) for n, rows, columns in self.shapes])

    def keep(self, alive: Tensor) -> Tensor:
        """Drop all but the `alive` nets, and say which places of the flat tensor remain."""
        places = self.spread(alive).nonzero()[:, 0]
        self.nets = [net for net, stays in zip(self.nets, alive.tolist(), strict=True) if stays]
        self.shapes = [(left, *rest) for n, *rest in self.shapes if (left := int(alive[:n].sum()))]
        self._hold(self.flat.index_select(0, places))
        return places

    def net(self, at: int, flat: Tensor) -> Net:
        """One net, with its weights read from `flat`."""
        like, blocks = self.nets[at], self.split(flat)
        layers = (_trimmed(blocks[depth][at].cpu().numpy(), each) for depth, each in enumerate(like.layers))
        return Net(tuple(layers), _trimmed(blocks[-1][at].cpu().numpy(), like.head), like.style)

    def _activations(self, rows: int) -> list[tuple[Tensor, Tensor]]:
        """For each block after the first: its input with the unit of ones, and a view without."""
        if rows not in self._buffers:
            buffers = [self.flat.new_ones((n, self.width + 1, rows)) for n, _, _ in self.shapes[1:]]
            self._buffers[rows] = [(buffer, buffer[:, :-1]) for buffer in buffers]
        return self._buffers[rows]

    def _activate(self, sums: Tensor, out: Tensor) -> None:
        if self.style == "sigmoid":
            torch.mul(sums.sigmoid_(), self._real[: len(sums)], out=out)
        else:
            torch.clamp_min(sums, 0, out=out)

    def _deactivate(self, slope: Tensor, activation: Tensor, out: Tensor) -> None:
        """The slope before an activation, from the slope after it."""
        if self.style == "sigmoid":
            torch.ops.aten.sigmoid_backward.grad_input(slope, activation, grad_input=out)
        else:
            torch.ops.aten.threshold_backward.grad_input(slope, activation, 0, grad_input=out)

    def forward(self, inputs: Tensor, keep: Tensor | None = None) -> Pass:
        """Run every net on the same (rows, inputs + 1). `keep` scales the head's input, as dropout does.

        The pass's tensors are overwritten by the next one of as many rows.
        """
        first, *middle, head = self.blocks
        *hidden, (last, embedding) = self._activations(len(inputs))
        sums = torch.mm(first.flatten(0, 1), inputs.T).view(len(first), self.width, -1)
        for block, (whole, units) in zip(middle, hidden, strict=True):
            deep = sums[: len(block)]
            self._activate(deep, units)
            torch.bmm(block, whole, out=deep)
        inverse_norm = None
        if self.style == "unit":
            inverse_norm = (sums * sums).sum(1, keepdim=True).clamp_min_(TINY).rsqrt_()
            torch.mul(sums, inverse_norm, out=embedding)
        else:
            self._activate(sums, embedding)
        if keep is not None:
            last = last.clone()
            last[:, :-1] *= keep
        wholes = [whole for whole, _ in hidden] + [last]
        return Pass(inputs, wholes, embedding, torch.bmm(head, last), inverse_norm, keep)

    def backward(self, done: Pass, by_output: Tensor, by_embedding: Tensor | None, *, frozen: int = 0) -> None:
        """Fill `gradient` from the loss's slopes. The first `frozen` layers get none."""
        torch.bmm(by_output, done.hidden[-1].mT, out=self.slopes[-1])
        head = self._backwards[-1]
        slope = head * by_output if by_output.shape[1] == 1 else torch.bmm(head, by_output)
        if done.keep is not None:
            slope *= done.keep
        if by_embedding is not None:
            slope += by_embedding
        if done.inverse_norm is None:
            self._deactivate(slope, done.embedding, slope)
        else:
            along = (slope * done.embedding).sum(1, keepdim=True)
            slope.addcmul_(done.embedding, along, value=-1).mul_(done.inverse_norm)
        for depth in range(len(self.blocks) - 2, 0, -1):
            whole = done.hidden[depth - 1]
            deep = slope[: len(whole)]
            torch.bmm(deep, whole.mT, out=self.slopes[depth])
            if depth == frozen:
                return
            self._deactivate(torch.bmm(self._backwards[depth], deep), whole[:, :-1], deep)
        torch.mm(slope.flatten(0, 1), done.inputs, out=self.slopes[0].flatten(0, 1))


def stack_runner(nets: Sequence[Net], device: str) -> Callable[[Matrix], tuple[Matrix, Matrix]]:
    """From inputs to the nets' embeddings side by side, and their outputs, in double precision."""
    stack = Stack(nets, device=device, dtype=torch.float64)
    real = np.concatenate([at * stack.width + np.arange(net.width) for at, net in enumerate(nets)])

    def run(inputs: Matrix) -> tuple[Matrix, Matrix]:
        done = stack.forward(with_ones(torch.tensor(inputs, dtype=torch.float64, device=device)))
        return done.embedding.flatten(0, 1).cpu().numpy()[real].T, done.outputs.cpu().numpy()

    return run
