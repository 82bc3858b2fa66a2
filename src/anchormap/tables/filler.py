"""A gap's value, from the row's other features.

Features come as `values` of shape (rows, features): a number, or a level's place in its coding, or NaN. They are
spread into `columns`, one for each number and each level, and those are taken as jointly normal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from anchormap.arrays import Matrix, Vector, known_mean, thinned
from anchormap.tables.encoding import CLIP, Coding
from anchormap.tables.gaussian import GaussianModel, fit_gaussian

# A category of more levels than this would swamp the other columns, and is left out.
MOST_LEVELS = 30
MOST_ROWS = 20_000


def column_starts(codings: Sequence[Coding]) -> list[int]:
    """Where each feature's columns start, and where the last ends."""
    widths = (1 if each.levels is None else len(each.levels) * (len(each.levels) <= MOST_LEVELS) for each in codings)
    return list(accumulate(widths, initial=0))


def _columns(codings: Sequence[Coding], values: Matrix) -> Matrix:
    starts = column_starts(codings)
    parts = [
        own if coding.levels is None else np.where(np.isnan(own), np.nan, own == np.arange(stop - start))
        for coding, own, (start, stop) in zip(codings, values.T[:, :, None], pairwise(starts), strict=True)
    ]
    return np.hstack(parts)


def _normal(z: Matrix) -> GaussianModel:
    """A quarter of an imaginary row for each column is enough to steady many, and leaves a few all but unshrunk."""
    return fit_gaussian(z, prior_rows=1 + z.shape[1] / 4)


@dataclass(frozen=True)
class Filler:
    """The `gaussian` is of the columns less their `centre`, over their `spread`. Features that are `unseen` help to
    fill nothing, as if they were gaps."""

    codings: tuple[Coding, ...]
    centre: Vector
    spread: Vector
    gaussian: GaussianModel
    unseen: tuple[int, ...] = ()

    def _z(self, values: Matrix) -> Matrix:
        return np.clip((_columns(self.codings, values) - self.centre) / self.spread, -CLIP, CLIP)

    def expected(self, values: Matrix) -> Matrix:
        """The columns of the rows that have gaps, in their own units: a number's mean, and each level's chance. Other
        rows, and the unseen features, get NaN."""
        found = np.full((len(values), len(self.centre)), np.nan)
        rows = np.isnan(np.delete(values, self.unseen, axis=1)).any(axis=1)
        seen = ~np.isin(np.repeat(np.arange(len(self.codings)), np.diff(column_starts(self.codings))), self.unseen)
        filled = self.gaussian.marginal(seen).fill(self._z(values[rows])[:, seen])
        found[np.ix_(rows, seen)] = self.centre[seen] + self.spread[seen] * filled
        return found

    def draws(self, values: Matrix, beside: Matrix, number: int) -> Iterator[Matrix]:
        """The same with gaps drawn, given also the columns `beside` them. Each draw is from a model of resampled rows,
        so that the doubt about that model is in the draws too (Honaker and King 2010)."""
        beside = beside[:, np.ptp(beside, axis=0) > 0]
        z = np.hstack([self._z(values), (beside - beside.mean(axis=0)) / beside.std(axis=0)])
        rng = np.random.default_rng(0)
        for _ in range(number):
            drawn = _normal(z[rng.integers(len(z), size=len(z))]).draw(z, rng)
            yield self.centre + self.spread * drawn[:, : len(self.centre)]


def learn_filler(codings: tuple[Coding, ...], values: Matrix) -> Filler:
    """Numbers are scaled as for the nets, so that one wild value doesn't set the scale."""
    columns = _columns(codings, values := values[thinned(np.arange(len(values)), MOST_ROWS)])
    centre = np.nan_to_num(known_mean(columns))
    spread = np.sqrt(np.nan_to_num(known_mean((columns - centre) ** 2)))
    for coding, start in zip(codings, column_starts(codings), strict=False):
        if coding.levels is None and np.isfinite(coding.scale):
            centre[start], spread[start] = coding.mean, coding.scale
    spread = np.where(spread > 0, spread, 1)
    return Filler(codings, centre, spread, _normal(np.clip((columns - centre) / spread, -CLIP, CLIP)))
