"""Which rows train, choose the nets, give directions and are shown; and one recipe fitted to each part of a cohort, so
that every judged row has a model that didn't see it. A single split is one fold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, name_rows
from anchormap.effort import Effort
from anchormap.files.numbers import level_key
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.models.erasure import Eraser
from anchormap.models.model import FittedModel, Outputs, Patients, mean_of
from anchormap.models.predictions import Predictions, pool_predictions
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import category_column
from anchormap.tables.ids import id_ranks


class Role(IntEnum):
    """The last two are undecided: TEST becomes anchor or view, and ANY becomes any of the four."""

    TRAIN = 0
    VALIDATION = 1
    ANCHOR = 2
    VIEW = 3
    TEST = 4
    ANY = 5


TEST_SHARE, VALIDATION_SHARE, ANCHOR_SHARE = 0.3, 0.2, 0.25
_WORDS = {role.name.lower(): role for role in Role if role != Role.ANY}
_WORDS |= {"training": Role.TRAIN, "val": Role.VALIDATION, "valid": Role.VALIDATION, "testing": Role.TEST}


def role_names(roles: Indices) -> Array:
    return np.array([role.name.lower() for role in Role], dtype=object)[roles]


def read_roles(table: Table, name: str) -> Indices:
    """The roles that a --split column gives."""
    column = category_column(table, name)
    allowed = "Its values must be train, validation, anchor, view or test."
    if unknown := [level for level in column.levels or () if level_key(level) not in _WORDS]:
        raise InputError(f"Column '{name}' holds {listing(unknown)}. {allowed}")
    if not column.known.all():
        raise InputError(f"Column '{name}' is empty in {name_rows(~column.known)}. {allowed}")
    return np.array([_WORDS[level_key(level)] for level in column.levels or ()])[column.values.astype(int)]


def _shuffled(person: Indices, stratum: Indices, seed: int) -> Indices:
    """The people at random within strata. One with several rows is in the highest of their strata."""
    strata = pd.Series(stratum).groupby(person).max()
    return strata.index.to_numpy()[np.lexsort((np.random.default_rng(seed).random(len(strata)), strata.to_numpy()))]


def draw_share(rows: Mask, share: float, *, person: Indices, stratum: Indices, seed: int) -> Mask:
    """A share of the rows, even across strata, that never parts one person's rows."""
    people = _shuffled(person[rows], stratum[rows], seed)
    steps = np.floor(np.arange(len(people) + 1) * share + 0.5)
    return rows & np.isin(person, people[np.diff(steps) > 0])


def draw_folds(folds: int, *, person: Indices, stratum: Indices, seed: int) -> Indices:
    """Each row's fold, even across strata, with one person's rows together."""
    return (np.argsort(_shuffled(person, stratum, seed)) % folds)[person]


def outcome_folds(folds: int, outcome: Outcome, *, seed: int) -> Indices:
    """The same for an outcome's people, even in events."""
    return draw_folds(folds, person=outcome.units, stratum=outcome.event, seed=seed)


def complete_roles(given: Indices, *, ids: Array, person: Indices, stratum: Indices, known: Mask, seed: int) -> Indices:
    """Decide the undecided roles in the paper's shares (Chen 2023, App. A.1).

    An undecided row whose outcome is not `known` is viewed, with its person's other rows. A given role stands.
    """
    parted = pd.Series(given).groupby(person).transform("nunique").to_numpy() > 1
    if parted.any():
        raise InputError(
            f"These ids stand in two splits: {listing(dict.fromkeys(ids[parted]))}. "
            "Keep all the rows of one id in one split."
        )
    roles = given.copy()
    roles[np.isin(person, person[~known]) & (given >= Role.TEST)] = Role.VIEW

    def divide(source: Role, share: float, drawn: Role, rest: Role) -> None:
        rows = roles == source
        roles[rows] = rest
        roles[draw_share(rows, share, person=person, stratum=stratum, seed=seed + source)] = drawn

    divide(Role.ANY, TEST_SHARE, Role.TEST, Role.TRAIN)
    if not (roles == Role.VALIDATION).any():
        divide(Role.TRAIN, VALIDATION_SHARE, Role.VALIDATION, Role.TRAIN)
    divide(Role.TEST, ANCHOR_SHARE, Role.ANCHOR, Role.VIEW)
    return roles


LEAST = {Role.TRAIN: (40, 5), Role.VALIDATION: (10, 1), Role.ANCHOR: (6, 0), Role.VIEW: (18, 2)}
"""The fewest rows with an outcome, and the fewest events, that each role needs."""
# Strata with fewer rows than this on average are matched sets.
MATCHED_SET = 20
# Half of so large a cohort teaches a model all that the whole does, and each fold holds an embedding of every row.
LARGE_ROWS = 60_000
# Here a split leaves more training rows than the formula or an epoch takes, and folds would cost gigabytes.
HUGE_ROWS = 200_000


def _balance(target: Target) -> Indices:
    """What a split keeps even: the events of each stratum, or the classes."""
    if not isinstance(target, Outcome):
        return np.nan_to_num(target.values).astype(int)
    return target.event if target.stratum is None else target.event * target.strata + target.stratum


def units_of(ids: Array, target: Target, given: Indices | int = 0) -> Indices:
    """The rows that share one of these stay together: a person's. Small strata stay whole, or no test row would have
    another to be compared with; unless that parts a person."""
    person = id_ranks(ids)
    if not isinstance(target, Outcome) or target.stratum is None or len(person) >= MATCHED_SET * target.strata:
        return person
    sets = pd.factorize(target.stratum * len(Role) + given, sort=True)[0]
    return sets if pd.Series(sets).groupby(person).nunique().max() == 1 else person


def _drawn(count: int | None, units: Indices, balance: Indices, effort: Effort) -> Indices:
    """The folds follow the ids and not the seed, so the formula's figures are the same in every run."""
    count = count or (effort.folds if len(units) < LARGE_ROWS else 2)
    return draw_folds(count, person=units, stratum=balance, seed=0)


@dataclass(frozen=True)
class Part:
    """The rows of each role, for one model. It is the part of this `number`, `of` so many."""

    training: Indices
    validating: Indices
    anchor_rows: Indices
    view_rows: Indices
    number: int = 0
    of: int = 1

    @property
    def taught(self) -> Indices:
        """All whose outcomes the model may learn from."""
        return np.r_[self.training, self.validating]

    @property
    def is_own(self) -> bool:
        """Whether the rows that are viewed give the directions too."""
        return np.array_equal(self.anchor_rows, self.view_rows)

    @property
    def is_apart(self) -> bool:
        """Whether it is one of several whose models embedded only their own rows. Its outputs hold for no other row."""
        return self.of > 1 and self.is_own


M = TypeVar("M", bound=FittedModel)
Learner = Callable[[Patients, Target, Part, Runtime], M]
"""Fits a model to a part's training rows."""


@dataclass(frozen=True)
class Fit:
    """A part's model, and its answers for every row. The `eraser` is what was applied to their embedding."""

    part: Part
    model: FittedModel
    outputs: Outputs
    eraser: Eraser | None = None


def share_axes(fits: Sequence[Fit]) -> bool:
    """Whether one model embedded the rows of all."""
    first, *others = (fit.outputs.embedding for fit in fits)
    return not fits[0].part.is_apart and all(own is first or np.array_equal(own, first) for own in others)


@dataclass(frozen=True)
class Folds:
    """The `parts` of a cohort, and the `fold` that says which part's model answers for each row. A user's folds have
    `names`."""

    parts: Sequence[Part]
    fold: Indices
    names: tuple[str, ...] = ()

    @property
    def labels(self) -> Array:
        """Each row's fold, as the user calls it or else numbered from 1."""
        if not self.names:
            return self.fold + 1
        is_whole = all(name.isdecimal() and name == str(int(name)) for name in self.names)
        return np.array(self.names, int if is_whole else object)[self.fold]

    def for_regression(self, outcome: Outcome, ids: Array, order: Indices, effort: Effort) -> "Folds":
        """For a learner that needs no validation rows. Without training rows set apart, all are cross-validated: in
        these folds, if there are several. Those of a small cohort are halved, so that each model has most of it."""
        known, fold, none = order[outcome.known[order]], self.fold, order[:0]
        if len(self.parts) == 1:
            taught = known[np.isin(known, self.parts[0].taught)]
            if outcome.event[taught].sum() >= LEAST[Role.TRAIN][1]:
                return Folds([Part(taught, none, none, none)], fold)
            fold = _drawn(None, units_of(ids, outcome), outcome.event, effort)
        if len(known) < effort.halved_below and fold.max() < effort.folds:
            fold = 2 * fold + _drawn(2, units_of(ids, outcome), 2 * fold + outcome.event, effort)
        return Folds([Part(known[fold[known] != at], none, none, none) for at in range(fold.max() + 1)], fold)

    def learn(
        self, learner: Learner[M], patients: Patients, target: Target, runtime: Runtime, *, share: str | None = None
    ) -> list[M]:
        """Each part's model. Parts may `share` the workers, as in `Runtime.map`, or else have them all in turn."""
        if len(self.parts) == 1:
            return [learner(patients, target, self.parts[0], runtime)]
        if share is None:
            return [learner(patients, target, part, runtime) for part in runtime.bar("Folds", self.parts)]
        tasks = [(patients, target, part, Runtime(1, runtime.device)) for part in self.parts]
        return runtime.map("Folds", learner, tasks, share=share)

    def answered(self, models: Sequence[FittedModel], patients: Patients) -> "Resampled":
        pairs = zip(self.parts, models, strict=True)
        return Resampled([Fit(part, model, model.outputs(patients)) for part, model in pairs], self.fold)

    def fit(
        self,
        learner: Learner[FittedModel],
        patients: Patients,
        target: Target,
        runtime: Runtime,
        *,
        share: str | None = None,
    ) -> "Resampled":
        return self.answered(self.learn(learner, patients, target, runtime, share=share), patients)


def split_rows(
    given: Indices,
    ids: Array,
    order: Indices,
    target: Target,
    *,
    folds: int | None,
    is_split: bool,
    effort: Effort,
    seed: int,
) -> tuple[Indices, Folds]:
    """Each row's role, and the folds, whose rows are in `order`. Unless so many `folds` are asked for, there is one
    where it `is_split`, where roles are `given`, and where the cohort is huge.

    Each of several folds is viewed by models that learned from the others. Those rows also give the directions: that
    takes only their embeddings, and a small cohort has none to spare. For the same reason, where all are test rows
    of a model from elsewhere, all give directions and all are viewed.
    """
    balance, units, known = _balance(target), units_of(ids, target, given), target.known
    if (given == Role.TEST).all():
        return np.full(len(ids), Role.VIEW), Folds([Part(order[:0], order[:0], order, order)], np.zeros(len(ids), int))
    if folds == 1 or (folds is None and (is_split or (given != Role.ANY).any() or len(ids) >= HUGE_ROWS)):
        roles = complete_roles(given, ids=ids, person=units, stratum=balance, known=known, seed=seed)
        fold, masks = np.zeros(len(ids), int), [[(roles == role) & (known | (role >= Role.ANCHOR)) for role in LEAST]]
    else:
        roles, fold, masks = np.full(len(ids), Role.VIEW), _drawn(folds, units, balance, effort), []
        for number in range(fold.max() + 1):
            others = (fold != number) & known
            held = draw_share(others, VALIDATION_SHARE, person=units, stratum=balance, seed=seed + number)
            masks.append([others & ~held, held, others, fold == number])
    parts = (Part(*(order[mask[order]] for mask in own)) for own in masks)
    return roles, Folds([replace(part, number=at, of=len(masks)) for at, part in enumerate(parts)], fold)


def within_training(part: Part, ids: Array, target: Target, seed: int) -> Part:
    """The same kind of part, made of this one's training rows alone."""
    rows = np.isin(np.arange(len(ids)), part.training)
    held = draw_share(rows, VALIDATION_SHARE, person=units_of(ids, target), stratum=_balance(target), seed=seed)
    return replace(part, training=part.training[~held[part.training]], validating=part.training[held[part.training]])


@dataclass(frozen=True)
class Resampled:
    """Where the folds' models were `rescaled` to be averaged, new rows get those. A `trial` repeats a split's recipe
    without its validation rows, if enough events are left."""

    fits: Sequence[Fit]
    fold: Indices
    rescaled: Sequence[FittedModel] = ()
    trial: Callable[[], Predictions | None] = lambda: None

    @property
    def members(self) -> tuple[FittedModel, ...]:
        return tuple(self.rescaled or (fit.model for fit in self.fits))

    @property
    def lead(self) -> Fit:
        """The fit that stands for all where folds can't be pooled, as their embeddings share no axes."""
        return self.fits[0]

    @cached_property
    def model(self) -> FittedModel:
        """The model for new rows."""
        return mean_of(self.members)

    @cached_property
    def predictions(self) -> Predictions:
        """Each row's, from its own fold."""
        return pool_predictions([fit.outputs for fit in self.fits], self.fold)
