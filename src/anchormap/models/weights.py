"""Small nets as plain arrays, which can be saved and loaded without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.survival.curves import Steps


@dataclass(frozen=True)
class Net:
    """Layers of one width and a linear head, each of shape (outputs, inputs + 1) with the bias last.

    `style` says what follows the layers: "unit" is ReLU between them and division by the norm after
    the last; "relu" and "sigmoid" follow every one.
    """

    layers: tuple[Matrix, ...]
    head: Matrix
    style: str

    @property
    def width(self) -> int:
        return len(self.layers[-1])


def random_layer(inputs: int, outputs: int, rng: np.random.Generator) -> Matrix:
    """Uniform within one over the root of the inputs, as torch starts a linear layer."""
    return (rng.uniform(-1, 1, (outputs, inputs + 1)) / np.sqrt(inputs)).astype(np.float32)


def random_net(sizes: Sequence[int], style: str, rng: np.random.Generator) -> Net:
    """An untrained net. `sizes` runs from the inputs to the outputs; the head starts without bias."""
    *layers, head = (random_layer(inputs, outputs, rng) for inputs, outputs in pairwise(sizes))
    head[:, -1] = 0
    return Net(tuple(layers), head, style)


@dataclass(frozen=True)
class ConvNet:
    """Two 3 by 3 convolutions and a linear layer, laid out as a `Net`'s, on pixels less `mean` over `scale`."""

    layers: tuple[Matrix, ...]
    head: Matrix
    style: str
    mean: float
    scale: float

    @property
    def width(self) -> int:
        return len(self.layers[-1])


@dataclass(frozen=True)
class Ensemble:
    """Nets that are explained together. Cox nets have a `baseline` for their mean log risk or one for each of the
    `strata`, DeepHit nets the `cuts` between their time bins, and classifiers their `classes`.

    `competing` has the hazard of all other causes. If those were too few to learn from, it has no nets. Cox nets
    with a head for each period have the cuts between the `periods`, and their one log risk is the heads' mean by the
    `weights`.
    """

    nets: tuple[Net | ConvNet, ...]
    baseline: Steps | None = None
    cuts: Vector | None = None
    classes: tuple[str, ...] = ()
    strata: tuple[Steps, ...] = ()
    competing: "Ensemble | None" = None
    periods: Vector | None = None
    weights: Vector = field(default_factory=lambda: np.ones(1))

    @property
    def is_cox(self) -> bool:
        return self.cuts is None and not self.classes

    @property
    def baselines(self) -> tuple[Steps, ...]:
        return self.strata if self.baseline is None else (self.baseline,)


def lipschitz_bounds(net: Net) -> tuple[float, float]:
    """Lemma 3.2: the most that the meta-features, and the output, can change per unit of input."""
    first, second, head = (np.linalg.norm(each[:, :-1], 2) for each in (*net.layers, net.head[:1]))
    return float(first / 4), float(first * second * head / 64)


def layer_weights(nets: Sequence[Net]) -> Vector:
    """Each input's share of the first layers' squared weights."""
    squares = np.sum([(net.layers[0][:, :-1].astype(float) ** 2).sum(axis=0) for net in nets], axis=0)
    return squares / squares.sum()
