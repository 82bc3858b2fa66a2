"""Any model as a function of hybrids of rows, by the user's own columns or by patches of an image."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.attribution.shapley import representatives, shapley_values
from anchormap.models.model import Model
from anchormap.models.patients import Coder, Patients
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.tables.encoding import Coding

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
        self, model: Model, cohort: Patients, patients: Patients, strata: str | None, owners: Mapping[str, str]
    ) -> None:
        self.model, self.cohort, self.patients, self.strata, self.owners = model, cohort, patients, strata, owners
        self._pools: dict[int, tuple[Matrix, Indices]] = {}
        if patients.images is not None:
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
        if self.patients.images is not None:
            pool = np.concatenate([np.asarray(self.cohort.images), self.patients.images])
            patch = patches(pool.shape[1:])
            return replace(own, images=pool[whose[:, patch], *np.indices(patch.shape)])
        if self.patients.frame is not None:
            cells = {name: self._frame[name].array.take(whose[:, at]) for at, name in enumerate(self._frame)}
            own = replace(own, frame=pd.DataFrame(cells))
        if self.strata is None:
            return own
        strata = np.r_[np.asarray(self.cohort.stratum)[self.chosen], self.patients.stratum]
        return replace(own, stratum=strata[whose[:, self.players.index(self.strata)]])

    def answers(self, whose: Indices, times: Vector) -> Matrix:
        images = self.patients.images
        width = sum(coding.width for coding in self.model.codings) if images is None else images[0].size
        parts = (whose[part] for part in chunks(len(whose), width=width))
        return np.concatenate([answers(self.model.predict(self._hybrids(own)), len(own), times) for own in parts])

    def shapley_values(self, times: Vector) -> tuple[Vector, Array]:
        """For the log risk, and then for the risk by each time."""
        return shapley_values(
            partial(self.answers, times=times), len(self.players), len(self.chosen), self.patients.size
        )
