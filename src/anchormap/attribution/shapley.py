"""Shapley values of any function or a model's prediction, and the fewest changes that lift a row's score.

A function is asked about hybrids. Each is a line of row numbers that says, for each feature, whose value it has:
the background's rows come first, and then those to explain.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, thinned
from anchormap.models.model import Coder, FittedModel, Patients
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.tables.encoding import Coding

Function = Callable[[Indices], Matrix]
"""From (hybrids, features) row numbers to (hybrids, outputs)."""
HYBRIDS = 16_000
"""About how many are tried for a row of ten features. With more features, a pair matters less and fewer will do."""


def representatives(points: Matrix, most: int) -> Indices:
    """Rows whose mean is as near as exchanges can bring it to that of all the points. A random sample's error in a
    feature's mean would pass whole into its contribution."""
    if len(points) <= 1.25 * most:
        return np.arange(len(points))
    spread = np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
    centred = ((points - points.mean(axis=0)) / spread).astype(np.float32)
    chosen = thinned(np.arange(len(points)), most)
    halves, total = (centred**2).sum(axis=1) / 2, centred[chosen].sum(axis=0)
    taken = np.where(np.isin(np.arange(len(points)), chosen), np.inf, 0)
    for at in np.tile(np.arange(most), 2):
        taken[chosen[at]], total = 0, total - centred[chosen[at]]
        chosen[at] = np.argmin(taken + halves + centred @ total)
        taken[chosen[at]], total = np.inf, total + centred[chosen[at]]
    return np.sort(chosen)


def _ask(function: Function, mine: Mask, row: int, others: Indices) -> Matrix:
    """`mine` marks the features that each hybrid takes from the row, and `others` has whose the rest are."""
    parts = chunks(len(mine), width=4 * mine.shape[1])
    return np.concatenate([function(np.where(mine[part], row, others[part, None])) for part in parts])


def _exact(function: Function, row: int, features: int, background: int) -> Matrix:
    sets, bits = np.arange(2**features), 1 << np.arange(features)
    mine = sets[:, None] & bits > 0
    values = _ask(function, np.repeat(mine, background, axis=0), row, np.tile(np.arange(background), len(sets)))
    worth = values.reshape(len(sets), background, -1).mean(axis=1)
    weights = np.array([1 / (features * comb(features - 1, size)) for size in range(features)])
    pairs = [(sets[~mine[:, at]], bit) for at, bit in enumerate(bits)]
    return np.array([weights[mine[own].sum(axis=1)] @ (worth[own | bit] - worth[own]) for own, bit in pairs])


def _sampled(function: Function, row: int, features: int, base: Matrix, own: Vector) -> Matrix:
    """Each background row gets orders of its own, forwards and backwards, which settles every pair exactly."""
    walks = len(base) * int(np.clip(5 * HYBRIDS // (len(base) * features * (features - 1)), 1, 24))
    rng, others = np.random.default_rng(0), np.tile(np.arange(walks) % len(base), 2)
    # Turning one order round gives each feature each place equally often.
    starts = rng.permuted(np.tile(np.arange(features), (-(-walks // features), 1)), axis=1)
    places = (np.repeat(starts, features, axis=0)[:walks] + np.arange(walks)[:, None]) % features
    places, total = np.r_[places, features - 1 - places], np.zeros((features, len(own)))
    for part in chunks(len(places), width=features**2 // 4):
        mine = (places[part, None] < np.arange(1, features)[:, None]).reshape(-1, features)
        between = _ask(function, mine, row, np.repeat(others[part], features - 1)).reshape(-1, features - 1, len(own))
        first, last = base[others[part], None], np.broadcast_to(own, (len(between), 1, len(own)))
        path = np.concatenate([first, between, last], axis=1)
        total += np.diff(path, axis=1)[np.arange(len(between))[:, None], places[part]].sum(axis=0)
    return total / len(places)


def shapley_values(function: Function, features: int, background: int, rows: int) -> tuple[Vector, Array]:
    """The background's mean outputs, and contributions as (rows, features, outputs) that add up from it exactly."""
    whole = function(np.repeat(np.arange(background + rows)[:, None], features, axis=1))
    base, explained = whole[:background], range(background, background + rows)
    if 2**features * background <= 2.1 * HYBRIDS or features == 1:
        found = [_exact(function, row, features, background) for row in explained]
    else:
        found = [_sampled(function, row, features, base, whole[row]) for row in explained]
    # Sums taken in another order differ by rounding, which is no contribution.
    return base.mean(axis=0), np.where(np.abs(found) > 1e-13, found, 0.0)


BACKGROUND, LEAST_BACKGROUND, BACKGROUND_CELLS, PATCHES = 256, 48, 15_000, 7
REST = "(other features)"


def answers(predictions: Predictions, rows: int, times: Vector) -> Matrix:
    """The log risk, then the risk by each time."""
    everyone = np.arange(rows)
    risks = [] if predictions.curves is None else [1 - predictions.curves.survival(everyone, times)]
    return np.column_stack([np.asarray(log_risk_of(predictions, everyone)), *risks])


def patches(shape: Sequence[int]) -> Indices:
    """Each pixel's patch, row by row."""
    down, across = (np.arange(side) * PATCHES // side for side in shape[:2])
    return down[:, None] * PATCHES + across


@dataclass(frozen=True, kw_only=True)
class _Hybrids(Patients):
    mixed: Callable[[Sequence[Coding], Coder], Matrix]

    def matrix(self, codings: Sequence[Coding], code: Coder) -> Matrix:
        return self.mixed(codings, code)


class Game:
    """The `patients` against some of a `cohort`. If there are `strata`, that column plays too: it adds nothing to
    the log risk, but it does to the risk. Features with one of the `owners` play as one, under its name."""

    def __init__(
        self, model: FittedModel, cohort: Patients, patients: Patients, strata: str | None, owners: Mapping[str, str]
    ) -> None:
        self.model, self.cohort, self.patients, self.strata, self.owners = model, cohort, patients, strata, owners
        self._pools: dict[int, tuple[Matrix, Indices]] = {}
        if patients.array is not None:
            self.chosen, self.strata = np.arange(1), None
            self.players = [f"patch {at // PATCHES + 1},{at % PATCHES + 1}" for at in range(PATCHES**2)]
            return
        players = list(dict.fromkeys(owners.get(name, name) for name in model.players(patients)))
        everyone = {owners.get(coding.name, coding.name) for coding in model.codings}
        players += [REST] * (not everyone <= set(players) and patients.frame is None)
        size = int(np.clip(BACKGROUND_CELLS // len(players), LEAST_BACKGROUND, BACKGROUND))
        self.chosen = representatives(model.traits(cohort), size)
        self.players = list(dict.fromkeys([*players, *filter(None, [strata])]))

    def _mixed(self, whose: Indices, codings: Sequence[Coding], code: Coder) -> Matrix:
        if id(codings) not in self._pools:
            pool = np.concatenate([self.cohort.matrix(codings, code)[self.chosen], self.patients.matrix(codings, code)])
            places = {name: at for at, name in enumerate(self.players)}
            widths = 1 if pool.shape[1] == len(codings) else [coding.width for coding in codings]
            self._pools[id(codings)] = (
                pool,
                np.repeat([places.get(self.owners.get(c.name, c.name), places.get(REST)) for c in codings], widths),
            )
        pool, owner = self._pools[id(codings)]
        return pool[whose[:, owner], np.arange(len(owner))]

    @cached_property
    def _frame(self) -> pd.DataFrame:
        made_up = pd.DataFrame(self.model.stand_in_frame)
        pool = pd.concat([made_up.iloc[self.chosen], self.patients.frame], ignore_index=True)
        return pool.astype({name: "category" for name in pool if made_up[name].dtype == "category"})

    def _hybrids(self, whose: Indices) -> Patients:
        own = _Hybrids(len(whose), mixed=partial(self._mixed, whose), ask=self.patients.ask)
        if self.patients.array is not None:
            pool = np.concatenate([np.asarray(self.cohort.array), self.patients.array])
            patch = patches(pool.shape[1:])
            return replace(own, array=pool[whose[:, patch], *np.indices(patch.shape)])
        if self.patients.frame is not None:
            cells = {name: self._frame[name].array.take(whose[:, at]) for at, name in enumerate(self._frame)}
            own = replace(own, frame=pd.DataFrame(cells))
        if self.strata is None:
            return own
        strata = np.r_[np.asarray(self.cohort.stratum)[self.chosen], self.patients.stratum]
        return replace(own, stratum=strata[whose[:, self.players.index(self.strata)]])

    def answers(self, whose: Indices, times: Vector) -> Matrix:
        images = self.patients.array
        width = sum(coding.width for coding in self.model.codings) if images is None else images[0].size
        parts = (whose[part] for part in chunks(len(whose), width=width))
        return np.concatenate([answers(self.model.predict(self._hybrids(own)), len(own), times) for own in parts])

    def shapley_values(self, times: Vector) -> tuple[Vector, Array]:
        """For the log risk, and then for the risk by each time."""
        return shapley_values(
            partial(self.answers, times=times), len(self.players), len(self.chosen), self.patients.size
        )


def unlike_any(rows: Matrix, known: Matrix, changed: Mask) -> Mask:
    """For each row: whether a `changed` input, given all the others, lies beyond where it does in any `known` row."""
    spread = np.where(known.std(axis=0) > 0, known.std(axis=0), 1)
    rows, known = ((each - known.mean(axis=0)) / spread for each in (rows, known))
    surprise = np.linalg.inv(known.T @ known / len(known) + 0.01 * np.eye(known.shape[1]))[:, changed]
    seen, now = known @ surprise, rows @ surprise
    return ((now < seen.min(axis=0) - 1e-6) | (now > seen.max(axis=0) + 1e-6)).any(axis=1)


Step = tuple[int, float, float]
"""A column, its new value, and the score with this change and those before it."""


def _each_changed(row: Vector, columns: list[int], values: Vector) -> Matrix:
    rows = np.tile(row, (len(columns), 1))
    rows[np.arange(len(columns)), columns] = values
    return rows


def fewest_improvements(
    score: Callable[[Matrix], Vector], row: Vector, ladders: Mapping[int, Vector], goal: float
) -> list[Step]:
    """Each ladder has the values that a column may take, the nearest first. No steps, if they can't reach the goal.

    The largest gain goes first, which takes the fewest steps wherever gains add up. The last is as small as can be.
    """
    steps: list[Step] = []
    row, left = row.copy(), [column for column in ladders if len(ladders[column])]
    reached = score(row[None])[0]
    while left:
        scores = score(_each_changed(row, left, np.array([ladders[column][-1] for column in left])))
        if scores.max() <= reached:
            break
        column, reached = left.pop(int(scores.argmax())), scores.max()
        ladder = ladders[column]
        if reached >= goal:
            scores = score(_each_changed(row, [column] * len(ladder), ladder))
            rung = int(np.argmax(scores >= min(goal, scores[-1])))
            return [*steps, (column, float(ladder[rung]), float(scores[rung]))]
        row[column] = ladder[-1]
        steps.append((column, float(ladder[-1]), float(reached)))
    return []
