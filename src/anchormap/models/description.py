"""A Cox model as plain values, from which a page's script works out the same risks.

Nets and the formula have one form: terms of a row's values, then layers, of which the formula has none, and a head
for each period. Features and levels go by their names, since each fold orders its own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from anchormap.arrays import Array, Vector, thinned
from anchormap.models.predictions import INCIDENCE_STEPS
from anchormap.models.weights import Net
from anchormap.survival.curves import Steps
from anchormap.tables.encoding import Coding
from anchormap.tables.filler import Filler, column_starts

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
