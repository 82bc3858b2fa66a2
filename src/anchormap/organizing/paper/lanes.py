"""The default map: the score runs across, and each lane holds rows that come to their scores in the same way.

A row's profile is how far each group's reported mean lies from what is usual at its score. No plane can keep profiles
of many groups apart, so they are clustered instead: into regions, and each region into lanes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.cluster.vq import kmeans, vq

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.messages import shorten
from anchormap.organizing.paper.fitted_map import Placement, Unplaced, region_names
from anchormap.organizing.scoring.measures import Measure, are_directed, group_columns, group_label
from anchormap.organizing.scoring.table import in_blocks
from anchormap.runtime import Runtime

REGIONS, REGION_ROWS, LANE_ROWS, MOST_LANES = 6, 15, 70, 80
LANE_WIDTH = 2.0
"""In standard deviations of the scores: wide enough that a row's ten nearest are in its own lane."""
DEPTH = 0.8
"""The third axis, as a share of the profile's own units."""
FEWEST_ASPECTS, CORE_TIMES = 3, 10


class Aspect(NamedTuple):
    """A group of measures with a direction, or a single measure."""

    name: str
    columns: Indices
    is_directed: bool


def aspects(measures: Sequence[Measure], counted: Mask) -> list[Aspect]:
    """Only what is `counted` is a way to a score. Measures without a direction can't be averaged, and too few groups
    leave nothing to tell rows apart."""
    found = [
        Aspect(group_label(name), own, True) for name, own in group_columns(measures).items() if counted[own].any()
    ]
    single = np.flatnonzero(~are_directed(measures) & counted)
    if len(found) + len(single) < FEWEST_ASPECTS:
        found, single = [], np.flatnonzero(counted | (counted.sum() < FEWEST_ASPECTS))
    return found + [Aspect(measures[at].label, np.array([at]), bool(measures[at].direction)) for at in single.tolist()]


def aspect_means(z: Matrix, members: Matrix) -> Matrix:
    """The mean of what each row reports of each aspect, or NaN."""
    reported = ~np.isnan(z) @ members
    return np.nan_to_num(z) @ members / np.where(reported > 0, reported, np.nan)


@dataclass(frozen=True)
class Profiler:
    """At a score, an aspect's mean is usually `usual[0] + usual[1] * score`. Departures are in units of `spread`."""

    members: Matrix
    usual: Matrix
    spread: Vector

    def of(self, z: Matrix, score: Vector) -> Matrix:
        return (aspect_means(z, self.members) - self.usual[0] - score[:, None] * self.usual[1]) / self.spread


def fit_profiler(z: Matrix, score: Vector, ways: Sequence[Aspect]) -> Profiler:
    members = np.column_stack([np.isin(np.arange(z.shape[1]), each.columns) for each in ways]) * 1.0
    means = aspect_means(z, members)
    scores = np.where(np.isnan(means), np.nan, score[:, None])
    level, middle = np.nan_to_num(known_mean(means)), np.nan_to_num(known_mean(scores))
    across, along = means - level, scores - middle
    slope = np.nansum(across * along, axis=0) / np.maximum(np.nansum(along**2, axis=0), 1e-12)
    spread = np.sqrt(np.maximum(np.nan_to_num(known_mean(across**2)), 1e-12))
    return Profiler(members, np.array([level - slope * middle, slope]), spread)


@dataclass(frozen=True)
class LaneMap:
    """Lanes are in order from the top. Each has a centre, a region, and two `axes` along which its rows differ most.

    `unit` is the scores' standard deviation. A row is far if its z-scores' mean square is beyond the `reach`.
    """

    profiler: Profiler
    centres: Matrix
    axes: Matrix
    region_of: Indices
    unit: float
    reach: float

    def _placed(self, z: Matrix, score: Vector) -> tuple[Matrix, Indices, Mask, Matrix]:
        profile = np.nan_to_num(self.profiler.of(z, score))
        lane = vq(profile, self.centres)[0]
        away = profile - self.centres[lane]
        across, deep = ((away * self.axes[lane, axis]).sum(axis=1) for axis in range(2))
        # Two empty lanes part one region from the next.
        height = LANE_WIDTH * (0.45 * np.tanh(across) - lane - 2 * self.region_of[lane])
        points = np.column_stack([score, self.unit * height, self.unit * DEPTH * deep])
        return points, self.region_of[lane], known_mean(z**2, axis=1) > self.reach, profile.astype(np.float32)

    def place(self, rows: Unplaced, runtime: Runtime) -> Placement:
        points, region, is_far, profile = in_blocks(self._placed, [rows.z, rows.score], runtime)
        names = np.array(region_names(self.region_of.max() + 1), object)
        directions = np.array([self.centres[self.region_of == at].mean(axis=0) for at in range(len(names))])
        return Placement(points, names[region], is_far, {}, profile, directions)


def _clusters(points: Matrix, number: int) -> list[Matrix]:
    """The points of each of up to so many clusters, with like clusters side by side."""
    number = min(number, len(np.unique(points.round(9), axis=0)))
    if number < 2:
        return [points]
    centres = kmeans(points, number, iter=4, thresh=1e-3, seed=0)[0]
    labels = vq(points, centres)[0]
    order = leaves_list(linkage(centres, "average", optimal_ordering=True)) if len(centres) > 1 else [0]
    return [points[labels == at] for at in order if (labels == at).any()]


def _leading_axes(points: Matrix) -> Matrix:
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:2]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return np.pad(axes, ((0, 2 - len(axes)), (0, 0)))


def fit_lanes(z: Matrix, score: Vector, is_core: Mask, ways: Sequence[Aspect]) -> LaneMap:
    """From a sample of rows, in the order of their ids.

    Core rows count several times: the means of sparse rows scatter, and would take most lanes for their noise.
    """
    unit, reach = float(score.std()) or 1.0, max(1.25 * known_mean(z[is_core] ** 2, axis=1).max(initial=0), 4.0)
    lanes_wanted = min(len(z) / LANE_ROWS, MOST_LANES)
    regions_wanted = min(REGIONS, max(len(z) // REGION_ROWS, 2))
    z, score = (np.repeat(each, np.where(is_core, CORE_TIMES, 1), axis=0) for each in (z, score))
    profiler = fit_profiler(z, score, ways)
    regions = _clusters(np.nan_to_num(profiler.of(z, score)), regions_wanted)
    lanes = [
        (at, lane) for at, own in enumerate(regions) for lane in _clusters(own, int(lanes_wanted * len(own) / len(z)))
    ]
    return LaneMap(
        profiler,
        np.array([lane.mean(axis=0) for _, lane in lanes]),
        np.array([_leading_axes(lane) for _, lane in lanes]),
        np.array([at for at, _ in lanes]),
        unit,
        float(reach),
    )


LEAST_REPORTING = 0.5
"""A region is named only for what this share of its rows report."""
LEAST_DEPARTURE, NAMED = 0.3, 2
"""A name has so many aspects, where they lie this many standard deviations from what is usual at the same score."""


def region_profiles(
    z: Matrix, score: Vector, region: Array, names: Sequence[str], ways: Sequence[Aspect]
) -> pd.DataFrame:
    profiler, lines = fit_profiler(z, score, ways), []
    means, departures = aspect_means(z, profiler.members), profiler.of(z, score)
    for name in names:
        if (own := region == name).any():
            figures = (~np.isnan(means[own])).mean(axis=0), known_mean(means[own]), known_mean(departures[own])
            lines += [(name, each.name, each.is_directed, *rest) for each, *rest in zip(ways, *figures, strict=True)]
    return pd.DataFrame(lines, columns=Tables.REGION_PROFILES.columns)


def _phrases(profile: pd.DataFrame) -> list[str]:
    """The largest departure each way comes first, since a strength at the same score implies a weakness."""
    clear = profile[(profile["reporting"] >= LEAST_REPORTING) & (profile["departure"].abs() >= LEAST_DEPARTURE)]
    clear = clear.sort_values("departure", key=abs, ascending=False, kind="stable")
    turn = clear.groupby(clear["departure"] > 0).cumcount().to_numpy()
    words = ("low", "high"), ("weak in", "strong in")
    return [
        f"{words[line.has_direction][line.departure > 0]} {shorten(line.aspect, 40)}"
        for line in clear.iloc[np.argsort(turn, kind="stable")].itertuples()
    ]


def describe_regions(profiles: pd.DataFrame) -> dict[str, str]:
    """Regions that would share a name get longer ones."""
    phrases = {str(name): _phrases(own) for name, own in profiles.groupby("region", sort=False)}
    described = {}
    for name, own in phrases.items():
        others = [each for other, each in phrases.items() if other != name]
        lengths = (n for n in range(NAMED, len(own) + 1) if all(set(own[:n]) != set(each[:n]) for each in others))
        text = ", ".join(own[: next(lengths, len(own))]) or "even in all that it reports"
        described[name] = text[0].upper() + text[1:]
    texts = list(described.values())
    return {name: f"{text} ({name})" if texts.count(text) > 1 else text for name, text in described.items()}
