"""Which rows each model learns from, is stopped on, takes its directions from and is viewed through."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask
from anchormap.effort import Effort
from anchormap.evaluation.resampling import Part
from anchormap.messages import InputError, Notice, count
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column
from anchormap.tables.split import VALIDATION_SHARE, Role, complete_roles, draw_folds, draw_share
from anchormap.workflows.explaining.settings import CohortSettings
from anchormap.workflows.explaining.wording import cautions

LEAST = {Role.TRAIN: (40, 5), Role.VALIDATION: (10, 1), Role.ANCHOR: (6, 0), Role.VIEW: (18, 2)}
"""The fewest rows with an outcome, and the fewest events, that each role needs."""
FEW_ANCHOR_ROWS, MATCHED_SET = 75, 20
# Half of so large a cohort teaches a model all that the whole does, and each fold holds an embedding of every row.
LARGE_ROWS = 60_000
# Here a split leaves more training rows than the formula or an epoch takes, and folds would cost gigabytes.
HUGE_ROWS = 200_000


def _balance(target: Target) -> Indices:
    """What a split keeps even: the events of each stratum, or the classes."""
    if isinstance(target, Column):
        return np.nan_to_num(target.values).astype(int)
    return target.event if target.stratum is None else target.event * target.strata + target.stratum


def _fold_parts(fold: Indices, person: Indices, target: Target, seed: int) -> Iterator[list[Mask]]:
    """Each fold is viewed by nets that learned from the others. Those rows also give the directions: that
    takes only their embeddings, and a small cohort has none to spare."""
    for number in range(fold.max() + 1):
        others = (fold != number) & target.known
        held = draw_share(others, VALIDATION_SHARE, person=person, stratum=_balance(target), seed=seed + number)
        yield [others & ~held, held, others, fold == number]


def split_units(person: Indices, target: Target, given: Indices) -> Indices:
    """Small strata stay whole, or no test row would have another to be compared with; unless that parts a person."""
    if not isinstance(target, Outcome) or target.stratum is None or len(person) >= MATCHED_SET * target.strata:
        return person
    sets = pd.factorize(target.stratum * len(Role) + given, sort=True)[0]
    return sets if pd.Series(sets).groupby(person).nunique().max() == 1 else person


def fold_count(rows: int, effort: Effort) -> int:
    return effort.folds if rows < LARGE_ROWS else 2


def split_rows(
    given: Indices, ids: Array, person: Indices, target: Target, settings: CohortSettings
) -> tuple[Indices, Indices, list[list[Mask]]]:
    """Each row's role and fold and, for each part, the rows of each role."""
    stratum, seed, person = _balance(target), settings.seed, split_units(person, target, given)
    is_split = settings.has_images or (given != Role.ANY).any() or len(ids) >= HUGE_ROWS
    if settings.folds == 1 or (settings.folds is None and is_split):
        roles = complete_roles(given, ids=ids, person=person, stratum=stratum, known=target.known, seed=seed)
        masks = [(roles == role) & (target.known | (role >= Role.ANCHOR)) for role in LEAST]
        return roles, np.zeros(len(ids), int), [masks]
    # The folds follow the ids and not the seed, so the formula's figures are the same in every run.
    fold = draw_folds(settings.folds or fold_count(len(ids), settings.work), person=person, stratum=stratum, seed=0)
    return np.full(len(ids), Role.VIEW), fold, list(_fold_parts(fold, person, target, seed))


def size_notices(parts: tuple[Part, ...], settings: CohortSettings) -> list[Notice]:
    if len(parts) > 1 or (rows := len(parts[0].anchor_rows)) >= FEW_ANCHOR_ROWS:
        return []
    return [cautions.small_cohort(rows, could_fold=settings.model is None)]


def require_enough(part: Part, viewed: Indices, target: Target, settings: CohortSettings) -> None:
    trains = settings.model is None
    for (role, (rows, events)), given in zip(
        LEAST.items(), (part.training, part.validating, part.anchor_rows, viewed), strict=True
    ):
        own = target.take(given)
        people, had = (own.people, own.events) if isinstance(own, Outcome) else (int(own.known.sum()), events)
        if (trains or role >= Role.ANCHOR) and (people < rows or had < events):
            fact = f"{people:,}, and need to be {rows}"
            if isinstance(target, Outcome):
                fact = f"{people:,} with {count(had, 'event')}, and need to be {rows} with {events}"
            raise InputError(
                f"Too few rows or events: the {role.name.lower()} rows are {fact}. With the usual split that takes "
                f"about {'85 rows and 15' if trains else '25 rows and 3'} events. One id's rows count once."
            )
