"""A table as a cohort: ids, features, an outcome and a split, all checked before any training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, Notice, count, listing
from anchormap.runtime import Runtime
from anchormap.survival.leaks import leak_notices
from anchormap.tables.columns import Column, category_column
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.features import Features, code_notices, name_words, reading_notices, select_features
from anchormap.tables.ids import read_ids
from anchormap.tables.images import read_images
from anchormap.tables.outcome import Outcome, read_outcome
from anchormap.tables.reader import Source, read_table, stack
from anchormap.tables.split import Role, complete_roles, read_roles
from anchormap.tables.table import Table
from anchormap.workflows.explain_settings import ExplainSettings

LEAST = {Role.TRAIN: (40, 5), Role.VALIDATION: (10, 1), Role.ANCHOR: (6, 0), Role.VIEW: (18, 2)}
"""The fewest rows with an outcome, and the fewest events, that each role needs."""
_ENTRY_WORDS = {"start", "tstart", "entry", "enter", "t0", "tstop", "stop"}


@dataclass(frozen=True)
class Cohort:
    """`target` is the survival outcome, or the column of classes."""

    table: Table
    dictionary: Dictionary
    id_column: str | None
    ids: Array
    features: Features
    images: Array | None
    target: Outcome | Column
    roles: Indices
    notices: tuple[Notice, ...]

    @property
    def outcome(self) -> Outcome | None:
        return self.target if isinstance(self.target, Outcome) else None

    @property
    def anchor_pool(self) -> Indices:
        """The rows that give directions."""
        return self.rows(Role.ANCHOR)

    def rows(self, *roles: Role) -> Indices:
        return np.flatnonzero(np.isin(self.roles, roles))


def strata(target: Outcome | Column) -> Indices:
    """What a split keeps even: the events, or the classes."""
    return target.event if isinstance(target, Outcome) else np.nan_to_num(target.values).astype(int)


def _read(source: Source, settings: ExplainSettings) -> tuple[Table, Indices]:
    """The table, with any --test rows below it, and the roles that the user gave."""
    table = read_table(source, sheet=settings.sheet)
    if settings.test is not None:
        test = read_table(settings.test, sheet=settings.sheet, name="The test table")
        return stack([table, test]), np.repeat([Role.TRAIN, Role.TEST], [len(table), len(test)])
    if settings.split is not None:
        return table, read_roles(table, table.find(settings.split, "--split"))
    return table, np.full(len(table), Role.ANY if settings.model is None else Role.TEST)


def _role_columns(table: Table, settings: ExplainSettings) -> dict[str, str]:
    """The columns that flags have claimed, each with what it is."""
    roles = {} if settings.model is None else settings.model.columns(table)
    roles |= dict.fromkeys(table.find_all(settings.group, "--group"), "a --group")
    flags = {"id": "id", "split": "split", "image_column": "images' paths"}
    for flag, role in (flags | dict.fromkeys(("time", "event", "class_column"), "outcome")).items():
        if (name := getattr(settings, flag)) is not None:
            roles[table.find(name, "--" + flag.replace("_", "-"))] = f"the {role}"
    return roles


def _read_target(table: Table, settings: ExplainSettings) -> Outcome | Column:
    if settings.class_column is None:
        time, event = table.find(settings.time, "--time"), table.find(settings.event, "--event")
        return read_outcome(table, time=time, event=event, event_value=settings.event_value)
    classes = category_column(table, table.find(settings.class_column, "--class-column"))
    limits.enforce(f"Column '{classes.name}'", len(classes.levels or ()), limits.ANCHORS, "classes")
    if len(classes.levels or ()) < 2:
        raise InputError(f"Column '{classes.name}' holds fewer than two classes.")
    return classes


def _require_enough(roles: Indices, target: Outcome | Column, settings: ExplainSettings) -> None:
    trains = settings.model is None
    for role, (rows, events) in LEAST.items():
        own = (roles == role) & target.known
        had = int(target.event[own].sum()) if isinstance(target, Outcome) else events
        if (trains or role >= Role.ANCHOR) and (own.sum() < rows or had < events):
            fact = f"{own.sum():,}, and need to be {rows}"
            if isinstance(target, Outcome):
                fact = f"{own.sum():,} with {count(had, 'event')}, and need to be {rows} with {events}"
            raise InputError(
                f"Too few rows or events: the {role.name.lower()} rows are {fact}. With the usual split that takes "
                f"about {'85 rows and 15' if trains else '25 rows and 3'} events."
            )


def _design_notices(ids: Array, outcome: Outcome | Column, features: Features) -> list[Notice]:
    """What the methods assume about the rows, where the table seems not to meet it."""
    notices = []
    if unknown := int((~outcome.known).sum()):
        message = f"{count(unknown, 'row')} without an outcome could only be viewed, not learned from."
        notices.append(Notice("missing_outcome", message))
    if repeats := int(pd.Series(ids).duplicated().sum()):
        message = (
            f"{count(repeats, 'row')} repeat an id. One id's rows stay in one split, but the tests and "
            "intervals assume independent rows, so they are too sure."
        )
        notices.append(Notice("repeated_ids", message))
    if entries := [c.name for c in features.columns if _ENTRY_WORDS & set(name_words(c.name))]:
        message = (
            f"{listing(entries)} may mark late entry, or start and stop rows. Neither is supported: every "
            "row counts as followed from time zero."
        )
        notices.append(Notice("late_entry", message))
    return notices


def read_cohort(source: Source, settings: ExplainSettings, runtime: Runtime) -> Cohort:
    table, given = _read(source, settings)
    dictionary = read_dictionary(settings.dictionary, table)
    roles, target = _role_columns(table, settings), _read_target(table, settings)
    id_column = None if settings.id is None else table.find(settings.id, "--id")
    ids = read_ids(table, id_column)
    split = complete_roles(given, ids=ids, stratum=strata(target), known=target.known, seed=settings.seed)
    _require_enough(split, target, settings)
    features = select_features(
        table,
        dictionary,
        roles=roles,
        chosen=None if settings.features is None else table.find_all(settings.features, "--features"),
        drop=set(table.find_all(settings.drop, "--drop")),
        categorical=set(table.find_all(settings.categorical, "--categorical")),
    )
    if settings.model is None and not features.columns and not settings.has_images:
        raise InputError(f"No column of {table.name} is left to learn from: {features.why_left_out()}.")
    images = (
        read_images(table, settings.images, settings.image_column, runtime=runtime) if settings.has_images else None
    )
    notices = [
        *(leak_notices(features.columns, target) if isinstance(target, Outcome) and images is None else ()),
        *_design_notices(ids, target, features),
        *code_notices(features.columns),
        *table.notices,
        *dictionary.notices,
        *dictionary.unused_for("explain", ("group", "direction", "weight")),
        *reading_notices(features.columns),
        *features.notices(),
    ]
    return Cohort(table, dictionary, id_column, ids, features, images, target, split, tuple(notices))
