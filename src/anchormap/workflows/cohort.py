"""A table as a cohort: ids, features, an outcome and a split, all checked before any training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, Notice, count, listing
from anchormap.survival.leaks import leak_notices
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.features import Features, code_notices, name_words, reading_notices, select_features
from anchormap.tables.ids import read_ids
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
    table: Table
    dictionary: Dictionary
    id_column: str | None
    ids: Array
    features: Features
    outcome: Outcome
    roles: Indices
    notices: tuple[Notice, ...]

    def rows(self, *roles: Role) -> Indices:
        return np.flatnonzero(np.isin(self.roles, roles))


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
    for flag, role in (("id", "id"), ("split", "split"), ("time", "outcome"), ("event", "outcome")):
        if (name := getattr(settings, flag)) is not None:
            roles[table.find(name, f"--{flag}")] = f"the {role}"
    return roles


def _require_enough(roles: Indices, outcome: Outcome, settings: ExplainSettings) -> None:
    trains = settings.model is None
    for role, (rows, events) in LEAST.items():
        own = (roles == role) & outcome.known
        if (trains or role >= Role.ANCHOR) and (own.sum() < rows or outcome.event[own].sum() < events):
            raise InputError(
                f"Too few rows or events: the {role.name.lower()} rows are {own.sum():,} with "
                f"{count(int(outcome.event[own].sum()), 'event')}, and need to be {rows} with {events}. "
                f"With the usual split that takes about {'85' if trains else '25'} rows, "
                f"{'12' if trains else '3'} of them with the event."
            )


def _design_notices(table: Table, ids: Array, outcome: Outcome, features: Features) -> list[Notice]:
    """What the methods assume about the rows, where the table seems not to meet it."""
    notices = []
    if unknown := int((~outcome.known).sum()):
        message = f"{count(unknown, 'row')} without a time or an event could only be viewed, not learned from."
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


def read_cohort(source: Source, settings: ExplainSettings) -> Cohort:
    table, given = _read(source, settings)
    dictionary = read_dictionary(settings.dictionary, table)
    roles = _role_columns(table, settings)
    time, event = table.find(settings.time, "--time"), table.find(settings.event, "--event")
    if time == event:
        raise InputError(f"--time and --event both name '{time}'. They need a column each.")
    outcome = read_outcome(table, time=time, event=event, event_value=settings.event_value)
    id_column = None if settings.id is None else table.find(settings.id, "--id")
    ids = read_ids(table, id_column)
    split = complete_roles(given, ids=ids, stratum=outcome.event, known=outcome.known, seed=settings.seed)
    _require_enough(split, outcome, settings)
    features = select_features(
        table,
        dictionary,
        roles=roles,
        chosen=None if settings.features is None else table.find_all(settings.features, "--features"),
        drop=set(table.find_all(settings.drop, "--drop")),
        categorical=set(table.find_all(settings.categorical, "--categorical")),
    )
    if settings.model is None and not features.columns:
        raise InputError(f"No column of {table.name} is left to learn from: {features.why_left_out()}.")
    notices = [
        *leak_notices(features.columns, outcome),
        *_design_notices(table, ids, outcome, features),
        *code_notices(features.columns),
        *table.notices,
        *dictionary.notices,
        *dictionary.unused_for("explain", ("group", "direction", "weight")),
        *reading_notices(features.columns),
        *features.notices(),
    ]
    return Cohort(table, dictionary, id_column, ids, features, outcome, split, tuple(notices))
