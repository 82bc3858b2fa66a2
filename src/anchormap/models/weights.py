"""Models as plain values: small nets that are saved without torch, and a Cox model for a page's script.

Nets and the formula have one form: terms of a row's values, then layers, of which the formula has none, and a head
for each period. Features and levels go by their names, since each fold orders its own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from anchormap.arrays import Array, Matrix, Vector, thinned
from anchormap.models.predictions import INCIDENCE_STEPS
from anchormap.survival.curves import Steps
from anchormap.tables.encoding import Coding
from anchormap.tables.filling import Filler, column_starts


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


Plain = dict[str, object]
# The digits of a net's weights. They leave a risk the same far past the digit that is printed.
DIGITS = 8


@dataclass(frozen=True)
class Input:
    """A feature that the model reads, with its `typical` number or level. A number was learned from `low` to `high`."""

    coding: Coding
    typical: float | str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Hazard:
    """One cause's. Each of the `terms` is a weight and the factors that it multiplies; the `nets` take those."""

    inputs: Sequence[Input]
    filler: Filler | None
    terms: Sequence[tuple[float, Sequence[Plain]]]
    nets: Sequence[Net]
    baselines: Sequence[Steps]
    cuts: Vector | None = None
    weights: Vector = field(default_factory=lambda: np.ones(1))


Description = list[list[Hazard]]
"""The models whose risks are averaged, each as the hazard of the event and then that of any other causes."""


def level_factor(coding: Coding, level: int) -> Plain:
    return {"column": coding.name, "level": (coding.levels or ())[level]}


def gap_factor(coding: Coding) -> Plain:
    return {"column": coding.name, "marks": True}


def number_factor(coding: Coding, *, low: float, high: float, base: float, fill: float) -> Plain:
    """The number held between `low` and `high`, less `base`. A gap is `fill` where there is no filler."""
    return {"column": coding.name, "low": low, "high": high, "base": base, "fill": fill}


def _rounded(values: Array) -> object:
    return np.reshape([float(f"{value:.{DIGITS}g}") for value in values.flat], values.shape).tolist()


def _plain_filler(filler: Filler) -> Plain:
    """The columns that it sees. Their own normal fills a gap as the whole does with the others missing."""
    spans = enumerate(zip(filler.codings, pairwise(column_starts(filler.codings)), strict=True))
    places = {
        place: {"column": coding.name, "level": coding.levels and coding.levels[place - start]}
        for at, (coding, (start, stop)) in spans
        for place in range(start, stop)
        if at not in filler.unseen
    }
    seen = np.array(list(places), int)
    return {
        "columns": [
            {**own, "centre": filler.centre[at], "spread": filler.spread[at], "mean": filler.gaussian.mean[at]}
            for at, own in places.items()
        ],
        "precision": _rounded(np.linalg.inv(np.linalg.inv(filler.gaussian.precision)[np.ix_(seen, seen)])),
    }


def _plain_hazard(hazard: Hazard) -> Plain:
    return {
        "levels": [(each.coding.name, each.coding.levels) for each in hazard.inputs],
        "filler": hazard.filler and _plain_filler(hazard.filler),
        "terms": hazard.terms,
        "nets": [
            {"layers": list(map(_rounded, net.layers)), "head": _rounded(net.head), "style": net.style}
            for net in hazard.nets
        ],
        "weights": hazard.weights.tolist(),
    }


def _plain_stratum(causes: Sequence[Hazard], stratum: int, steps: Vector, times: Vector) -> Plain:
    """Each cause's cumulative baseline at the `steps` and where its periods end, and the steps up to each time."""
    values = np.array([cause.baselines[stratum].at(steps) for cause in causes])
    rises = np.diff(values, prepend=0).any(axis=0)
    ends = [cause.baselines[stratum].at(np.empty(0) if cause.cuts is None else cause.cuts) for cause in causes]
    return {
        "baselines": _rounded(values[:, rises]),
        "ends": list(map(_rounded, ends)),
        "reached": np.searchsorted(steps[rises], times, side="right").tolist(),
    }


def plain_model(causes: Sequence[Hazard], times: Iterable[float]) -> Plain:
    """With what gives the risks by some rising times. An incidence takes the steps of `IncidenceCurves`."""
    steps = ends = np.array(list(times), float)
    strata = min(len(cause.baselines) for cause in causes) if len(ends) else 0
    if strata and len(causes) > 1:
        steps = thinned(np.unique(np.concatenate([each.times for each in causes[0].baselines])), INCIDENCE_STEPS)
        steps = steps[steps <= ends[-1]]
    return {
        "causes": list(map(_plain_hazard, causes)),
        "strata": [_plain_stratum(causes, at, steps, ends) for at in range(strata)],
    }
