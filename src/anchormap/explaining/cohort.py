"""A table as a cohort: ids, features, an outcome and a split, all checked before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask
from anchormap.explaining import cautions
from anchormap.explaining.bags import embedded_patients, with_keys
from anchormap.explaining.fold_models import given_models, read_folds
from anchormap.explaining.frozen import split_for_fold_heads, split_for_head
from anchormap.explaining.histories.first import landmark_rows
from anchormap.explaining.images import image_rows
from anchormap.explaining.inputs import Input, Rows, table_rows
from anchormap.explaining.settings import CohortSettings
from anchormap.explaining.summary import RowCounts
from anchormap.files.reader import read_table, stack
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, count, listing, say
from anchormap.models.model import Answer, Patients
from anchormap.models.resampling import LEAST, Folds, Part, Role, read_roles, split_rows
from anchormap.people import count_people
from anchormap.runtime import Runtime
from anchormap.survival.design import read_design, read_strata
from anchormap.survival.horizons import given_horizons
from anchormap.survival.leaks import class_leak_notices, leak_notices
from anchormap.survival.outcome import Outcome, Target
from anchormap.survival.reading import OutcomeReading, outcome_sentence, read_outcome, structured_outcome
from anchormap.tables.columns import Column, category_column
from anchormap.tables.conditions import chosen_rows, counted_among_chosen
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.features import Features, code_notices, reading_notices, select_features
from anchormap.tables.ids import id_ranks, read_ids, refuse_undeclared_ids, repeated_people, row_order

KINDS = (landmark_rows, image_rows, table_rows)
"""The kinds of input. The first whose options are given makes the rows."""
FEW_ANCHOR_ROWS = 75


def size_notices(folds: Folds, settings: CohortSettings) -> list[Notice]:
    if len(folds.parts) > 1 or (rows := len(folds.parts[0].anchor_rows)) >= FEW_ANCHOR_ROWS:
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
            if settings.fold_column is not None:
                raise InputError(
                    f"Too few rows or events: those of one fold are {fact}. Use fewer folds, or more rows."
                )
            raise InputError(
                f"Too few rows or events: the {role.name.lower()} rows are {fact}. With the usual split that takes "
                f"about {'85 rows and 15' if trains else '25 rows and 3'} events. One id's rows count once."
            )


OUTCOME, GROUP, NUISANCE, STRATA = "the outcome", "a --group", "a --nuisance", "the strata"
TEXT = "the --text"


@dataclass(frozen=True)
class Cohort:
    """`target` is the survival outcome, or the column of classes.

    Every list of rows is in `order`, which follows the ids, so that sorting the file changes no result.
    """

    table: Table
    dictionary: Dictionary
    id_column: str | None
    outcome_columns: frozenset[str]
    ids: Array
    order: Indices
    features: Features
    input: Input
    target: Target
    roles: Indices
    folds: Folds
    strata: Column | None
    time_label: str
    notices: tuple[Notice, ...]
    outcome_as_read: str
    time_unit: str
    horizons: tuple[float, ...]
    nuisance: tuple[Column, ...] = ()
    has_head: bool = False

    @property
    def outcome(self) -> Outcome | None:
        return self.target if isinstance(self.target, Outcome) else None

    @property
    def anchor_pool(self) -> Indices:
        """The rows that give directions."""
        return np.unique(np.concatenate([part.anchor_rows for part in self.folds.parts]))

    @property
    def tested(self) -> Indices:
        """The rows that no model learned from."""
        return self.rows(Role.ANCHOR, Role.VIEW)

    @cached_property
    def patients(self) -> Patients:
        stratum = None if self.outcome is None else self.outcome.stratum
        return Patients(len(self.ids), stratum=stratum, array=self.input.array).with_columns(self.features.columns)

    @cached_property
    def person(self) -> Indices | None:
        """Each row's, if anybody has several."""
        return repeated_people(self.ids)

    def people(self, rows: Mask) -> int:
        return count_people(rows, self.person)

    def rows(self, *roles: Role) -> Indices:
        return self.order[np.isin(self.roles[self.order], roles)]


def _read(settings: CohortSettings) -> tuple[Table, int]:
    """The chosen rows of the table, with those of --test below them, and how many are the table's own."""
    table = read_table(settings.table, settings)
    tests = [] if settings.test is None else [read_table(settings.test, settings, name="The test table")]
    whole = stack([table, *tests])
    codes = () if settings.where is None else read_dictionary(settings.dictionary, whole).codes
    chosen = chosen_rows(whole.declaring(codes), settings.where)
    return chosen, len(table) if chosen.source is None else int((chosen.source[0] < len(table)).sum())


def _given_roles(table: Table, own: int, settings: CohortSettings) -> Indices:
    if settings.test is not None:
        return np.repeat([Role.TRAIN, Role.TEST], [own, len(table) - own])
    if settings.split is not None:
        return read_roles(table, table.find(settings.split, "--split"))
    return np.full(len(table), Role.ANY if settings.model is None else Role.TEST)


def _patients(table: Table, roles: Indices, settings: CohortSettings) -> tuple[Table, Indices]:
    """With a ready embedding, those who have a vector, each on one row."""
    if settings.model is None:
        if settings.item is not None:
            raise InputError("--item names each row's vectors in an --embedding. Give one, or omit --item.")
        return table, roles
    names = ("time", "start", "event", "class_column", "entry", "weights", "strata", "fold_column")
    table, rows = embedded_patients(
        with_keys(table, settings.id, settings.item),
        given_models(settings.model),
        [getattr(settings, name) for name in names],
        roles if settings.y is None else np.arange(len(table)),
        settings.text,
    )
    return table, roles[rows]


def _role_columns(table: Table, settings: CohortSettings) -> dict[str, str]:
    """The columns that flags have claimed, each with what it is."""
    roles: dict[str, str] = {
        name: role for model in given_models(settings.model) for name, role in model.columns(table).items()
    }
    roles |= dict.fromkeys(table.find_all(settings.nuisance, "--nuisance"), NUISANCE)
    roles |= dict.fromkeys(table.find_all(settings.group, "--group"), GROUP)
    claims = (
        (settings.item, "--item", "the item"),
        (settings.id, "--id", "the id"),
        (settings.split, "--split", "the split"),
        (settings.fold_column, "--fold-column", "the fold"),
        (settings.entry, "--entry", "the entry time"),
        (settings.weights, "--weights", "the weights"),
        (settings.strata, "--strata", STRATA),
        (settings.time, "--time", OUTCOME),
        (settings.start, "--start", OUTCOME),
        (settings.event, "--event", OUTCOME),
        (settings.class_column, "--class-column", OUTCOME),
    )
    roles |= {table.find(name, flag): role for name, flag, role in claims if name is not None}
    if settings.text is not None and roles.setdefault(name := table.find(settings.text, "--text"), TEXT) != TEXT:
        raise InputError(f"Column '{name}' is {roles[name]}, so it can't be the --text. Name a column of notes.")
    return roles


def _nuisance(table: Table, name: str, roles: Mapping[str, str]) -> Column:
    """Its levels, of which a gap is one: patients of no known site are as alike as those of one."""
    if roles[name] in (OUTCOME, "the id", *Answer):
        raise InputError(f"Column '{name}' is {roles[name]}, so it can't be a --nuisance. Name a site or a batch.")
    column = category_column(table, name)
    levels, people = tuple(column.levels or ()), column.known.sum()
    if len(levels) > people / 2:
        raise InputError(
            f"--nuisance takes categories, and column '{name}' has {len(levels):,} values in {count(people, 'row')}. "
            "Put its values in groups."
        )
    if column.known.all():
        return column
    return replace(column, values=np.nan_to_num(column.values, nan=len(levels)), levels=(*levels, "(missing)"))


def _parts(read: OutcomeReading) -> tuple[Target, str, tuple[Notice, ...], str]:
    return read.outcome, read.sentence, read.notices, read.unit


def _read_target(table: Table, ids: Array, settings: CohortSettings) -> tuple[Target, str, tuple[Notice, ...], str]:
    """The target, the sentence that says how it was read, the doubts about that, and the unit of time."""
    if settings.y is not None:
        outcome = read_design(structured_outcome(settings.y, len(table)), table, settings, ids)
        say(sentence := outcome_sentence(outcome))
        return outcome, sentence, (), ""
    if settings.class_column is None:
        return _parts(read_outcome(table, settings, ids, settings.time_unit or ""))
    classes = category_column(table, table.find(settings.class_column, "--class-column"))
    limits.enforce(f"Column '{classes.name}'", len(classes.levels or ()), limits.ANCHORS, "classes")
    if len(classes.levels or ()) < 2:
        raise InputError(f"Column '{classes.name}' holds fewer than two classes.")
    sizes = (f"{(classes.values == at).sum():,} of '{level}'" for at, level in enumerate(classes.levels or ()))
    left_out = count(int((~classes.known).sum()), "row")
    say(sentence := f"Outcome: {listing(sizes, most=12, quote=False)}. {left_out} left out for a gap.")
    return classes, sentence, (), ""


def read_cohort(settings: CohortSettings, runtime: Runtime) -> Cohort:
    table, own = _read(settings)
    with counted_among_chosen(settings.where):
        table, roles = _patients(table, _given_roles(table, own, settings), settings)
        return _cohort(next(filter(None, (kind(table, roles, settings) for kind in KINDS))), runtime)


def _cohort(rows: Rows, runtime: Runtime) -> Cohort:
    table, dictionary, settings, kind = rows.table, rows.dictionary, rows.settings, rows.input
    roles = _role_columns(table, settings) | dict(rows.claimed)
    id_column = None if settings.id is None else table.find(settings.id, "--id")
    ids, table = read_ids(table, id_column), replace(table, id_column=id_column)
    target, as_read, doubts, unit = _read_target(table, ids, settings) if rows.read is None else _parts(rows.read)
    if id_column is None:
        refuse_undeclared_ids(table)
    horizons = (
        given_horizons(settings.horizon, target.origin, np.nanmax(target.time)) if isinstance(target, Outcome) else ()
    )
    # A column may give away events past the window too, so leaks are sought in the whole follow-up.
    whole = target
    if isinstance(target, Outcome) and rows.window is not None:
        target = target.until(rows.window)[1]
    order = row_order(table, id_ranks(ids))
    nuisance = tuple(_nuisance(table, name, roles) for name in table.find_all(settings.nuisance, "--nuisance"))
    split, folds, of_head = (
        split_for_fold_heads(*given, target, settings)
        if (given := read_folds(table, ids, order, settings))
        else split_for_head(rows.roles, ids, order, target, next(iter(nuisance), None), settings)
    )
    has_head = folds is not None
    if folds is None:
        split, folds = given or split_rows(
            rows.roles,
            ids,
            order,
            target,
            folds=settings.folds if settings.model is None else None,
            is_split=kind.is_costly,
            effort=settings.work,
            seed=settings.seed,
        )
    for part in folds.parts:
        require_enough(part, part.view_rows if folds.names else np.flatnonzero(split == Role.VIEW), target, settings)
    features = select_features(
        table,
        dictionary,
        roles=roles,
        chosen=None if settings.features is None else table.find_all(settings.features, "--features"),
        drop={
            *table.find_all(settings.drop, "--drop"),
            *(name for name, role in roles.items() if role in (TEXT, NUISANCE)),
        },
        categorical=set(table.find_all(settings.categorical, "--categorical")),
        pools_rare=True,
    )
    owners = kind.owners
    features = replace(features, columns=tuple(replace(c, measure=owners.get(c.name, "")) for c in features.columns))
    if settings.model is None and not features.columns and kind.is_tabular:
        raise InputError(f"No column of {table.name} is left to learn from: {features.why_left_out()}.")
    kind = kind.loaded(table, runtime)
    vouched = set(table.find_all(settings.vouch, "--vouch"))
    groups = [category_column(table, name) for name, role in roles.items() if role == GROUP]
    suspects = [each for each in {c.name: c for c in (*groups, *features.columns)}.values() if each.name not in vouched]
    notices = [
        *doubts,
        *of_head,
        *(leak_notices(suspects, whole, order) if isinstance(whole, Outcome) and kind.is_tabular else ()),
        *(class_leak_notices(suspects, target, order) if isinstance(target, Column) and kind.is_tabular else ()),
        *cautions.design_notices(ids[:0] if kind.keys else ids, target, () if kind.keys else suspects),
        *size_notices(folds, settings),
        *code_notices([each for each in features.columns if not each.measure]),
        *table.notices,
        *dictionary.notices,
        *dictionary.unused_for(
            "explain", ("group", "direction", "weight", "cases", "standard_error", "transform", "worst", "best")
        ),
        *reading_notices(features.columns),
        *features.notices(),
    ]
    label = settings.time_unit or unit or dictionary.label(table.match(settings.time or "") or "time")
    return Cohort(
        table,
        dictionary,
        id_column,
        frozenset(name for name, role in roles.items() if role == OUTCOME),
        ids,
        order,
        features,
        kind,
        target,
        split,
        folds,
        None if settings.strata is None else read_strata(table, settings.strata),
        label,
        tuple(notices),
        as_read,
        settings.time_unit or unit,
        horizons,
        nuisance,
        has_head,
    )


def row_counts(cohort: Cohort) -> RowCounts:
    train, validation, anchor, view = (cohort.people(cohort.roles == role) for role in LEAST)
    total = cohort.people(np.ones(len(cohort.ids), bool))
    counts = RowCounts(
        total=total,
        train=train,
        validation=validation,
        anchor=anchor,
        view=view,
        without_outcome=total - cohort.people(cohort.target.known),
    )
    if (outcome := cohort.outcome) is not None:
        counts["events"], counts["competing_events"] = outcome.events, cohort.people(outcome.competing)
    return counts


def part_counts(cohort: Cohort) -> dict[str, list[int]]:
    """The people and the events that taught the model, and that tested it."""
    roles = {"training": (Role.TRAIN, Role.VALIDATION), "test": (Role.ANCHOR, Role.VIEW)}
    parts = {name: np.isin(cohort.roles, own) for name, own in roles.items()}
    events = np.zeros(len(cohort.ids), bool) if cohort.outcome is None else cohort.outcome.event
    return {name: [cohort.people(rows), cohort.people(rows & events)] for name, rows in parts.items()}
