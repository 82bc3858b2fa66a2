"""A model's prediction, shared out among the user's features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import linalg, stats

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, correlations, known_mean
from anchormap.attribution.shapley import representatives, shapley_values
from anchormap.models.model import Coder, Model, Patients
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.tables.columns import Column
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


MOST_FEATURES, KNOTS = 100, (0, 0.25, 0.5, 0.75, 1)
# With fewer, curves of features that repeat each other would fit the noise, and cancel.
ROWS_PER_FEATURE = 20


def _basis(column: Column) -> Matrix:
    """Levels, or straight segments between the quartiles, and gaps; centred, and of unit variance together."""
    values, known = column.values, column.values[column.known]
    if column.levels is not None or not len(known):
        x = values[:, None] == np.unique(known)
    else:
        knots = np.unique(np.quantile(known, KNOTS))
        x = np.clip(np.where(column.known, values, np.median(known))[:, None], knots[:-1], knots[1:])
    x = np.column_stack([x, ~column.known]).astype(float)
    return linalg.orth(x - x.mean(axis=0), 1e-9)


def share_alone(column: Column, answers: Matrix) -> tuple[float, float]:
    """The most of an answer's variance that one feature's curve gives, and the p-value of that by an F test."""
    basis, answers = _basis(column), answers - answers.mean(axis=0)
    terms, left = basis.shape[1], len(answers) - basis.shape[1] - 1
    if not terms or left < 1:
        return 0.0, 1.0
    share = float((((basis.T @ answers) ** 2).sum(axis=0) / np.maximum((answers**2).sum(axis=0), 1e-300)).max())
    return share, float(stats.beta.sf(share, terms / 2, left / 2) * answers.shape[1])


def prediction_shares(columns: Sequence[Column], answers: Matrix) -> Vector:
    """The answers are fitted as a sum of one curve for each feature. A share is its curve's part of their variances.

    Of very many features, only those that go most with the answers by themselves are fitted.
    """
    answers, shares = answers - answers.mean(axis=0), np.zeros(len(columns))
    chosen = np.arange(len(columns))
    if len(columns) > (most := min(MOST_FEATURES, max(len(answers) // ROWS_PER_FEATURE, 10))):
        values = np.nan_to_num(np.array([each.values - known_mean(each.values) for each in columns])).T
        chosen = np.argsort(-np.abs(correlations(values, answers)).max(axis=1))[:most]
    if not (bases := [_basis(columns[at]) for at in chosen.tolist()]):
        return shares
    x = np.hstack(bases)
    # The slight ridge shares a part evenly between features that repeat each other.
    beta = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ answers)
    owner = np.repeat(chosen, [basis.shape[1] for basis in bases])
    np.add.at(shares, owner, (beta**2).sum(axis=1))
    return shares / (shares.sum() or 1)


def unlike_any(rows: Matrix, known: Matrix, changed: Mask) -> Mask:
    """For each row: whether a `changed` input, given all the others, lies beyond where it does in any `known` row."""
    spread = np.where(known.std(axis=0) > 0, known.std(axis=0), 1)
    rows, known = ((each - known.mean(axis=0)) / spread for each in (rows, known))
    surprise = np.linalg.inv(known.T @ known / len(known) + 0.01 * np.eye(known.shape[1]))[:, changed]
    seen, now = known @ surprise, rows @ surprise
    return ((now < seen.min(axis=0) - 1e-6) | (now > seen.max(axis=0) + 1e-6)).any(axis=1)
