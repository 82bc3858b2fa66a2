"""Places new rows on a map of format 3: the score runs across, and each lane holds rows with one profile.

A row's profile is how far each group's reported mean lies from what is usual at its score.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq

from anchormap.arrays import Indices, Mask, Matrix, Vector, known_mean
from anchormap.organizing.paper.fitted_map import Placement, Unplaced, region_names
from anchormap.organizing.scoring.table import in_blocks
from anchormap.runtime import Runtime

LANE_WIDTH = 2.0
"""In standard deviations of the scores: wide enough that a row's ten nearest are in its own lane."""
DEPTH = 0.8
"""The third axis, as a share of the profile's own units."""


@dataclass(frozen=True)
class Profiler:
    """At a score, an aspect's mean is usually `usual[0] + usual[1] * score`. Departures are in units of `spread`."""

    members: Matrix
    usual: Matrix
    spread: Vector

    def of(self, z: Matrix, score: Vector) -> Matrix:
        reported = ~np.isnan(z) @ self.members
        means = np.nan_to_num(z) @ self.members / np.where(reported > 0, reported, np.nan)
        return (means - self.usual[0] - score[:, None] * self.usual[1]) / self.spread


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
        return Placement(points, names[region], is_far, {}, profile, directions, profile)
