"""The interview's pool: made-up rows, and the pairs of them that it may ask about.

A profile puts each measure on a rung of a ladder of the field's own values. The two of a pair mirror each other, which
teaches four times as much as setting one against an average row. A probe is a pair that looks for a veto.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

import numpy as np
from scipy.special import ndtr, ndtri

from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean, sample
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import name_code
from anchormap.organizing.scoring.measures import Measure, are_directed, group_columns, group_members, standardise
from anchormap.organizing.scoring.table import PreparedTable

RUNGS = np.linspace(-2.75, 2.75, 45)
"""Normal scores. A rung has each measure's value at that quantile, from worse to better."""
MIDDLE = len(RUNGS) // 2
OF_TWO, OF_THREE, WITHIN, ACROSS = 400, 250, 400, 250
PROBED_GROUPS, RIVALS, LADDER_ROWS = 12, 10, 20_000


@dataclass(frozen=True)
class Interview:
    """`ladder` is (rungs, measures), in their own units. `rungs` is (profiles, measures). `pairs` and `probes` are
    places among the profiles. A probe has the one that a veto would stop, its rival, and the place of its group."""

    code: str
    ladder: Matrix
    rungs: Indices
    pairs: Indices
    probes: Indices

    @cached_property
    def names(self) -> Array:
        return np.array([f"{self.code}-P{at + 1}" for at in range(len(self.rungs))], object)

    @property
    def values(self) -> Matrix:
        return np.take_along_axis(self.ladder, self.rungs.astype(int), axis=0)


def _ladder(values: Matrix, measures: Sequence[Measure]) -> Matrix:
    """No rung is one of the two most extreme values, which could give a row away."""
    columns = []
    for own, measure in zip(values.T, measures, strict=True):
        known = own[~np.isnan(own)]
        edge = min(2.5 / len(known), 0.25)
        shares = ndtr(RUNGS * (measure.direction or 1)).clip(edge, 1 - edge)
        rungs = np.quantile(known, shares, method="inverted_cdf")
        # Under a logarithm the smallest values matter too, and none may round to 0.
        step = min(measure.deviation, rungs[rungs > 0].min(initial=np.inf)) if measure.transform else measure.deviation
        columns.append(rungs.round(1 - int(np.floor(np.log10(step)))))
    return np.column_stack(columns)


def _rung(score: float) -> int:
    return int(np.abs(RUNGS - score).argmin())


@dataclass(frozen=True)
class _Aspect:
    """Measures that move together, each with its sign. `climb` is their mean z-score on each rung, and `field` on
    each row."""

    columns: Indices
    signs: Vector
    climb: Vector
    field: Vector
    is_directed: bool

    def at(self, score: float) -> Indices:
        """The rungs on which their mean stands at this normal score in the field."""
        if len(self.columns) == 1:
            return np.array([_rung(score)])
        gaps = np.abs(self.climb - np.quantile(self.field, ndtr(score)))
        rung = np.lexsort((np.abs(RUNGS - score), gaps.round(9)))[0] if score else MIDDLE
        return MIDDLE + (rung - MIDDLE) * self.signs.astype(int)


def _aspects(z: Matrix, steps: Matrix, table: PreparedTable) -> list[_Aspect]:
    """The groups come first. Measures without a direction count singly, and along their group's first component."""
    measures, found = table.layout.measures, []

    def add(columns: Indices, signs: Vector, *, is_directed: bool) -> None:
        field = known_mean(z[:, columns] * signs, axis=1)
        climb = np.where(signs > 0, steps[:, columns], -steps[::-1, columns]).mean(axis=1)
        found.append(_Aspect(columns, signs, climb, field[~np.isnan(field)], is_directed))

    for columns in group_columns(measures).values():
        add(columns, np.ones(len(columns)), is_directed=True)
    for own in group_members(measures)[1].T:
        if len(columns := np.flatnonzero(own * ~are_directed(measures))) > 2:
            component = np.linalg.eigh(table.gaussian.covariance[np.ix_(columns, columns)])[1][:, -1]
            add(columns, np.where(component * component[0] < 0, -1.0, 1.0), is_directed=False)
        for column in columns[:, None]:
            add(column, np.ones(1), is_directed=False)
    return found


@dataclass
class _Maker:
    aspects: list[_Aspect]
    steps: Matrix
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._ends = [
            {
                reach: (aspect.at(tuning.TRADE_HIGH * reach), aspect.at(tuning.TRADE_LOW * reach))
                for reach in tuning.REACHES
            }
            for aspect in self.aspects
        ]

    def _pair(self, *moves: tuple[int, float, int]) -> Indices:
        """Each move is an aspect, its reach, and 1 if the first profile is the higher or else -1."""
        pair = np.full((2, self.steps.shape[1]), MIDDLE, np.uint8)
        for at, reach, side in moves:
            pair[:, self.aspects[at].columns] = self._ends[at][reach][::side]
        return pair

    def _side(self, *chosen: int) -> int:
        """Where more is known to be better, only a trade teaches anything."""
        return -1 if all(self.aspects[at].is_directed for at in chosen) else int(self.rng.choice([-1, 1]))

    def trades(self) -> Iterator[Indices]:
        count, rng = len(self.aspects), self.rng
        yield from (self._pair((at, 1.0, 1)) for at in range(count))
        twos = [
            (one, other, reach)
            for one in range(count)
            for other in range(count)
            if one != other
            for reach in tuning.REACHES
        ]
        for one, other, reach in (twos[at] for at in rng.permutation(len(twos))[:OF_TWO]):
            yield self._pair((one, 1.0, 1), (other, reach, self._side(one, other)))
        for _ in range(OF_THREE * (count > 2)):
            (one, *others), reaches = rng.choice(count, 3, replace=False), rng.choice(tuning.REACHES[:4], 2)
            yield self._pair(
                (one, 1.0, 1), *((at, own, self._side(one, at)) for at, own in zip(others, reaches, strict=True))
            )

    def splits(self) -> Iterator[Indices]:
        """Some measures of a group against others of it, and then against another group."""
        wide, rng = [at for at, aspect in enumerate(self.aspects) if len(aspect.columns) > 1], self.rng
        sizes = np.array([len(self.aspects[at].columns) for at in wide])
        ends = np.array([[_rung(tuning.TRADE_HIGH)], [_rung(tuning.MEASURE_LOW)]])
        for turn in range((WITHIN + ACROSS) * bool(wide)):
            at = rng.choice(wide, p=sizes / sizes.sum())
            columns, pair = rng.permutation(self.aspects[at].columns), self._pair()
            size = rng.integers(1, min(len(columns) // 2, 6) + 1)
            if turn < WITHIN or len(self.aspects) == 1:
                pair[:, columns[size : 2 * size]] = ends[::-1]
            else:
                other = (at + rng.integers(1, len(self.aspects))) % len(self.aspects)
                pair = self._pair((other, rng.choice(tuning.REACHES), -1))
            pair[:, columns[:size]] = ends
            yield pair

    def _stopped(self, group: _Aspect) -> Iterator[Indices]:
        """The group's rungs where it is bad as a whole, in half of its measures, in one, and in both ways."""
        size, places = len(group.columns), np.arange(len(group.columns))
        under = [np.maximum((self.steps[:, group.columns] < bar - 0.05).sum(axis=0) - 1, 0) for bar in tuning.VETOED_Z]
        yield from (group.at(ndtri(share - 0.015)) for share in tuning.VETOED_SHARES)
        for half in (places % 2 == 0, places % 2 == 1) if size > 1 else ():
            yield np.where(half, np.minimum(under[1], group.at(-1.9)), group.at(-1.5))
            yield from (np.where(half, rungs, group.at(0.6)) for rungs in under)
        yield from (np.where(places == at, under[0], MIDDLE) for at in islice(range(size * (size > 2)), 6))

    def probes(self) -> Iterator[tuple[Indices, int]]:
        """A row that is good but for one fault, against one that is just weak there and weaker in a few other ways."""
        groups, good = [at for at, aspect in enumerate(self.aspects) if aspect.is_directed], self._pair()
        for at in groups:
            good[:, self.aspects[at].columns] = self.aspects[at].at(1.4)
        for at in groups[:PROBED_GROUPS] if len(groups) > 1 else ():
            others = [other for other in groups if other != at]
            rivals = [*combinations(others, 2), *combinations(others, 3)] or [tuple(others)]
            stopped = list(self._stopped(self.aspects[at]))
            for chosen in self.rng.permutation(len(rivals))[:RIVALS]:
                pair = good.copy()
                for other in (at, *rivals[chosen]):
                    pair[1, self.aspects[other].columns] = self.aspects[other].at(-0.6)
                for rungs in stopped:
                    pair[0, self.aspects[at].columns] = rungs
                    yield pair.copy(), at


def make_interview(table: PreparedTable) -> Interview:
    measures = table.layout.measures
    some = sample(np.argsort(table.rows.ids, kind="stable"), LADDER_ROWS, seed=0)
    ladder = _ladder(table.judged_values(np.union1d(some, table.core)), measures)
    steps = standardise(ladder, measures)
    maker = _Maker(_aspects(table.z[np.union1d(some, table.core)], steps, table), steps, np.random.default_rng(0))
    plain, probes = [*maker.trades(), *maker.splits()], list(maker.probes())
    every = np.concatenate([*plain, *(pair for pair, _ in probes)])
    # Rungs with one value are one rung, so that no two profiles look alike.
    same = np.array([(ladder == own).argmax(axis=0) for own in ladder], np.uint8)
    same = np.where(ladder == ladder[MIDDLE], np.uint8(MIDDLE), same)
    rungs, places = np.unique(np.take_along_axis(same, every.astype(int), axis=0), axis=0, return_inverse=True)
    pairs, probed = np.split(places.reshape(-1, 2), [len(plain)])
    lines = np.unique(np.sort(pairs), axis=0), np.unique(np.column_stack([probed, [at for _, at in probes]]), axis=0)
    digest = hashlib.sha256(" ".join(f"{value:.6g}" for value in ladder.ravel()).encode() + rungs.tobytes())
    return Interview(
        name_code(digest.digest()), ladder, rungs, *(own[own[:, 0] != own[:, 1]].astype(int) for own in lines)
    )
