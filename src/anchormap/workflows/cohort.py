"""A table as a cohort: ids, features, an outcome and a split, all checked before any training."""

from dataclasses import dataclass, fields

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
from anchormap.tables.outcome import Outcome, OutcomeColumns, read_outcome, structured_outcome
from anchormap.tables.reader import Source, read_table, stack
from anchormap.tables.split import VALIDATION_SHARE, Role, complete_roles, draw_folds, draw_share, read_roles
from anchormap.tables.table import Table
from anchormap.workflows.explain_settings import ExplainSettings

LEAST = {Role.TRAIN: (40, 5), Role.VALIDATION: (10, 1), Role.ANCHOR: (6, 0), Role.VIEW: (18, 2)}
"""The fewest rows with an outcome, and the fewest events, that each role needs."""
FEW_ANCHOR_ROWS = 75
_ENTRY_WORDS = {"start", "tstart", "entry", "enter", "t0", "tstop", "stop"}


@dataclass(frozen=True)
class Part:
    """The rows of each role, for one model."""

    training: Indices
    validating: Indices
    anchor_rows: Indices
    view_rows: Indices


@dataclass(frozen=True)
class Cohort:
    """`target` is the survival outcome, or the column of classes. There is one of `parts` for each fold."""

    table: Table
    dictionary: Dictionary
    id_column: str | None
    ids: Array
    features: Features
    images: Array | None
    target: Outcome | Column
    roles: Indices
    fold: Indices
    parts: tuple[Part, ...]
    time_label: str
    notices: tuple[Notice, ...]

    @property
    def outcome(self) -> Outcome | None:
        return self.target if isinstance(self.target, Outcome) else None

    @property
    def anchor_pool(self) -> Indices:
        """The rows that give directions."""
        return np.unique(np.concatenate([part.anchor_rows for part in self.parts]))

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
    for flag, role in (flags | dict.fromkeys(("time", "start", "event", "class_column"), "outcome")).items():
        if (name := getattr(settings, flag)) is not None:
            roles[table.find(name, "--" + flag.replace("_", "-"))] = f"the {role}"
    return roles


def _read_target(table: Table, settings: ExplainSettings) -> Outcome | Column:
    if settings.y is not None:
        return structured_outcome(settings.y, len(table))
    if settings.class_column is None:
        return read_outcome(table, OutcomeColumns(*(getattr(settings, each.name) for each in fields(OutcomeColumns))))
    classes = category_column(table, table.find(settings.class_column, "--class-column"))
    limits.enforce(f"Column '{classes.name}'", len(classes.levels or ()), limits.ANCHORS, "classes")
    if len(classes.levels or ()) < 2:
        raise InputError(f"Column '{classes.name}' holds fewer than two classes.")
    return classes


def _fold_parts(fold: Indices, ids: Array, target: Outcome | Column, seed: int) -> tuple[Part, ...]:
    """Each fold is viewed by nets that learned from the others. Those rows also give the directions: that
    takes only their embeddings, and a small cohort has none to spare."""
    parts, person = [], pd.factorize(ids)[0]
    for number in range(fold.max() + 1):
        others = (fold != number) & target.known
        held = draw_share(others, VALIDATION_SHARE, person=person, stratum=strata(target), seed=seed + number)
        parts.append(Part(*map(np.flatnonzero, (others & ~held, held, others, fold == number))))
    return tuple(parts)


def _split(
    given: Indices, ids: Array, target: Outcome | Column, settings: ExplainSettings
) -> tuple[Indices, Indices, tuple[Part, ...]]:
    """Each row's role and fold, and the parts."""
    if settings.folds is None:
        roles = complete_roles(given, ids=ids, stratum=strata(target), known=target.known, seed=settings.seed)
        return roles, np.zeros(len(ids), int), (Part(*(np.flatnonzero(roles == role) for role in LEAST)),)
    fold = draw_folds(settings.folds, person=pd.factorize(ids)[0], stratum=strata(target), seed=settings.seed)
    return np.full(len(ids), Role.VIEW), fold, _fold_parts(fold, ids, target, settings.seed)


def _size_notices(parts: tuple[Part, ...], settings: ExplainSettings) -> list[Notice]:
    if settings.folds or (rows := len(parts[0].anchor_rows)) >= FEW_ANCHOR_ROWS:
        return []
    way_out = " Use --folds 5, so that every row helps to find them and is viewed too." * (settings.model is None)
    return [Notice("small_cohort", f"Only {rows} anchor rows give the directions, so they are rough.{way_out}")]


def _require_enough(part: Part, viewed: Indices, target: Outcome | Column, settings: ExplainSettings) -> None:
    trains = settings.model is None
    for (role, (rows, events)), given in zip(
        LEAST.items(), (part.training, part.validating, part.anchor_rows, viewed), strict=True
    ):
        own = given[target.known[given]]
        had = int(target.event[own].sum()) if isinstance(target, Outcome) else events
        if (trains or role >= Role.ANCHOR) and (len(own) < rows or had < events):
            fact = f"{len(own):,}, and need to be {rows}"
            if isinstance(target, Outcome):
                fact = f"{len(own):,} with {count(had, 'event')}, and need to be {rows} with {events}"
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
    if isinstance(outcome, Outcome) and (others := int(outcome.competing.sum())):
        message = (
            f"{count(others, 'row')} ended in another cause. Predictions and hazard ratios are cause-specific, so they "
            "overstate the real risk; observed curves are Aalen-Johansen, and have no medians."
        )
        notices.append(Notice("competing_risks", message))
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
    split, fold, parts = _split(given, ids, target, settings)
    for part in parts:
        _require_enough(part, np.flatnonzero(split == Role.VIEW), target, settings)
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
        *_size_notices(parts, settings),
        *code_notices(features.columns),
        *table.notices,
        *dictionary.notices,
        *dictionary.unused_for("explain", ("group", "direction", "weight")),
        *reading_notices(features.columns),
        *features.notices(),
    ]
    label = "days" if settings.start else dictionary.label(table.match(settings.time or "") or "time")
    return Cohort(
        table, dictionary, id_column, ids, features, images, target, split, fold, parts, label, tuple(notices)
    )
