"""Cards that are very bad in one way and good otherwise. Averages hide extremes, so only these can show a veto."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat, zip_longest

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, known_mean
from anchormap.ratings.veto_search import Suspect

# In standard deviations of a measure, and of a group's mean. Deeper cards would be rated low without any veto.
MEASURE_DEPTH, GROUP_BAR = -2.3, -1.0
MEASURE_STEPS = (-2.4, -2.05, -1.85, -1.5)
SUSPECT_STEPS = (-2.6, -2.15)
GROUP_STEPS = (-2.0, -1.45, -1.2, -0.9)
PROBE_SHARE, OPENING = 0.5, 8
TILT = 0.3
SUSPICION = 3.0
"""The log odds at which a possible veto is worth more cards."""
NEAR = 3.0
"""Groups are correlated, so the second suspect is chased too if it is within this many log odds of the first."""


@dataclass
class Prober:
    """`pool` has the z-scores of the rows of `z` to make cards from, and `score` what they are thought to be worth.

    Each probe leans along one of the `tilts`, ways in which that score may be wrong, so as to teach the weights too.
    """

    z: Matrix
    pool: Matrix
    score: Vector
    uses: Vector
    tilts: Iterator[Vector]
    rows: int

    def _members(self, standing: Vector, depth: float, tilt: Vector) -> Indices:
        """The best rows whose mean `standing` is down at the `depth`, or as near as the pool allows."""
        worth = self.score / max(self.score.std(), 1e-12) + TILT * tilt / max(tilt.std(), 1e-12) - 0.3 * self.uses
        # A row far beyond the depth adds nothing, or a few outliers would carry an otherwise ordinary card.
        shortfall = np.nan_to_num(np.maximum(standing, depth - 1), nan=np.inf)
        for price in np.geomspace(0.02, 30, 120):
            members = np.argpartition(price * shortfall - worth, self.rows - 1)[: self.rows]
            if standing[members].mean() <= depth:
                break
        return np.sort(members)

    def _best(self, standings: Matrix, depth: float) -> Iterator[Indices]:
        """The card for whichever column gives the best one at that depth, if any is reported often enough."""
        tilt = next(self.tilts)
        cards = [
            (own, self._members(own, depth, tilt)) for own in standings.T if (~np.isnan(own)).sum() >= 2 * self.rows
        ]
        if cards:
            _, members = max(cards, key=lambda each: (-max(each[0][each[1]].mean(), depth), self.score[each[1]].mean()))
            self.uses[members] += 1
            yield members

    def _group(self, columns: Indices) -> Matrix:
        every, own = (known_mean(rows[:, columns], axis=1) for rows in (self.z, self.pool))
        return (own[:, None] - np.nanmean(every)) / max(np.nanstd(every), 1e-12)

    def by_measure(self, columns: Indices, depth: float, bar: float = np.inf) -> Iterator[Indices]:
        """Only of rows whose mean over the `columns` is under the `bar`."""
        return self._best(np.where(self._group(columns) < bar, self.pool[:, columns], np.nan), depth)

    def by_group(self, columns: Indices, depth: float) -> Iterator[Indices]:
        return self._best(self._group(columns), depth)


def _steps(prober: Prober, columns: Indices) -> Iterator[Indices]:
    for at, (depth, mean) in enumerate(zip(MEASURE_STEPS, GROUP_STEPS, strict=True)):
        # Half of the measures at a time, to tell a veto on any of them from a veto on one.
        yield from prober.by_measure(columns[at % min(len(columns), 2) :: 2], depth)
        yield from prober.by_group(columns, mean)


def _chased(suspects: Sequence[Suspect]) -> list[str]:
    likely = (each.veto.group for each in suspects if each.fit > max(SUSPICION, suspects[0].fit - NEAR))
    return list(dict.fromkeys(likely))[:2]


def probe_cards(
    prober: Prober, groups: dict[str, Indices], suspects: Sequence[Suspect], shown: Matrix, dealt: int
) -> Iterator[Indices]:
    """Probes as places in the pool, after `dealt` chosen cards. `shown` is what the rater has seen.

    Each group first gets a card that is bad on it and very bad on one of its measures, and where groups are few,
    another for the measure alone. One or two suspects then get steps toward their thresholds.
    """
    # Few groups have few weights to learn, so their probes need serve no second purpose.
    are_few = 2 * len(groups) <= OPENING
    chased = _chased(suspects) if dealt else []
    if are_few or chased:
        prober = replace(prober, tilts=repeat(np.zeros(len(prober.pool))))
    if chased:
        # The measure on which the stopped cards were worst is tried again, alone.
        columns = suspects[0].veto.columns
        worst = np.nan_to_num(shown[suspects[0].stops][:, columns]).mean(axis=0).argmin()
        for depth in SUSPECT_STEPS:
            yield from prober.by_measure(columns[[worst]], depth)
    for cards in zip_longest(*(_steps(prober, groups[group]) for group in chased)):
        yield from (card for card in cards if card is not None)
    opening = [(columns, GROUP_BAR) for columns in groups.values()]
    opening += [(columns, np.inf) for columns in groups.values() if len(columns) > 1 and are_few]
    for columns, bar in opening[int(dealt * PROBE_SHARE) : 2 * OPENING]:
        yield from prober.by_measure(columns, MEASURE_DEPTH, bar)
