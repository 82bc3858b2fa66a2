"""The anchors that the user names: groups, and concepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Mask
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.settings import CohortSettings
from anchormap.files.arrow_files import from_frame
from anchormap.files.reader import read_table
from anchormap.messages import FEW_ROWS, InputError, listing
from anchormap.models.answers import rows_of
from anchormap.settings import Names
from anchormap.tables.columns import Column, category_column
from anchormap.tables.conditions import rows_meeting
from anchormap.tables.features import declared_column
from anchormap.tables.ids import locate_ids

CENSORED = "censored"
ID_FILES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")
HAND_PICKED = "hand_picked_id"
"""The heading of the ids that the explorer saves."""


@dataclass(frozen=True)
class Concept:
    """A named set of the table's rows, whose anchor rows give its direction; or else outside `examples`.

    One that `is_of_outcome`, such as the censored rows, would differ from the rest by its definition. `unknown`
    marks the other rows for which a gap leaves it open. One that `is_hand_picked` was chosen in sight of its outcomes.
    """

    name: str
    kind: str
    members: Mask
    examples: Any = None
    is_of_outcome: bool = False
    unknown: Mask = False
    is_hand_picked: bool = False


def _lookup(cohort: Cohort, name: str) -> Column:
    if name.lower() == CENSORED and cohort.table.match(name) is None and (outcome := cohort.outcome):
        return Column(name, name, np.where(outcome.known, ~outcome.event & ~outcome.competing, np.nan))
    return declared_column(cohort.table, cohort.table.find(name, "--concept"), cohort.dictionary)


def _definitions(concept: Names | Mapping[str, object]) -> list[tuple[str, object]]:
    """Names with their conditions. A condition without `NAME:` is its own name."""
    if isinstance(concept, Mapping):
        return [(str(name), definition) for name, definition in concept.items()]
    pairs = [text.partition(":") for text in ([concept] if isinstance(concept, str) else concept)]
    return [(name.strip(), condition.strip() if colon else name) for name, colon, condition in pairs]


def _meeting(cohort: Cohort, condition: str) -> tuple[Mask, bool, Mask]:
    """The rows that meet a condition, whether it asks about the outcome, and the rows with a gap in it."""
    asked: dict[str | None, Column] = {}

    def lookup(name: str) -> Column:
        return asked.setdefault(cohort.table.match(name), _lookup(cohort, name))

    members = rows_meeting(condition, lookup)
    gaps = np.any([~column.known for column in asked.values()], axis=0)
    return members, bool(asked.keys() & {None, *cohort.outcome_columns}), gaps & ~members


def _members(cohort: Cohort, name: str, definition: Any) -> Mask:
    if isinstance(definition, pd.Series) and definition.dtype == bool:
        return definition.to_numpy()[rows_of(definition, cohort.table, f"The concept '{name}'")]
    given = pd.Series(list(definition))
    if given.dtype == bool and len(given) == len(cohort.ids):
        return given.to_numpy()
    ids = from_frame(given.rename("id"), f"The concept '{name}'").text("id")
    if unknown := list(ids[locate_ids(ids, pd.unique(cohort.ids), f"The concept '{name}'", cohort.table.name) < 0]):
        raise InputError(f"The concept '{name}' has ids that the table lacks: {listing(unknown)}.")
    return pd.Index(cohort.ids).isin(ids)


def _is_file(definition: object) -> bool:
    """A condition may end as a file's name does, as in `source == a.csv`."""
    if not isinstance(definition, str):
        return isinstance(definition, Path)
    return definition.lower().endswith(ID_FILES) and (not set(definition) & set("<=>") or Path(definition).is_file())


def _listed_ids(cohort: Cohort, path: str | Path) -> tuple[list[str], bool]:
    """The ids in a file, and whether the explorer saved them."""
    table = read_table(path)
    picked, heading = table.match(HAND_PICKED), cohort.id_column or "id"
    if (column := picked or table.match(heading) or table.match("id")) is None:
        raise InputError(
            f"{table.name} (--concept) has no column '{heading}'. Put that heading in its first line, above its ids, "
            f"or '{HAND_PICKED}' if they were chosen in the explorer."
        )
    # An id that a spreadsheet would run as a formula is saved behind an apostrophe.
    known, ids = set(cohort.ids), filter(pd.notna, table.text(column))
    return [each if each in known else each.removeprefix("'") for each in ids], picked is not None


def _concept(cohort: Cohort, name: str, definition: Any) -> Concept:
    definition, is_picked = _listed_ids(cohort, definition) if _is_file(definition) else (definition, False)
    is_tuple_of_arrays = isinstance(definition, tuple) and all(
        hasattr(part, "shape") and part.shape for part in definition
    )
    if is_tuple_of_arrays or np.ndim(definition) > 1:
        return Concept(name, "concept", np.zeros(len(cohort.ids), bool), definition)
    members, is_of_outcome, unknown = (
        _meeting(cohort, definition)
        if isinstance(definition, str)
        else (_members(cohort, name, definition), False, False)
    )
    if 0 < cohort.people(members) < FEW_ROWS:
        raise InputError(
            f"The concept '{name}' holds for under {FEW_ROWS} people, whose outcomes its figures would show."
        )
    among = members[cohort.anchor_pool]
    if among.all() or not among.any():
        raise InputError(
            f"The concept '{name}' holds for {among.sum():,} of the {len(among):,} anchor rows. "
            "It needs some that meet it, and some that don't."
        )
    return Concept(
        name, "concept", members, is_of_outcome=is_of_outcome or is_picked, unknown=unknown, is_hand_picked=is_picked
    )


def _groups(cohort: Cohort, name: str, kind: str) -> list[Concept]:
    """A value that only a few rows have gets none: its figures would be theirs."""
    column = category_column(cohort.table, name)
    levels = column.levels or ()
    limits.enforce(f"--group {name}", len(levels), limits.ANCHORS, "anchors")
    if not column.known[cohort.anchor_pool].any():
        raise InputError(f"Column '{name}' (--group) is empty in every anchor row.")
    return [
        Concept(
            f"{name}={level}",
            kind,
            column.values == at,
            is_of_outcome=name in cohort.outcome_columns,
            unknown=~column.known,
        )
        for at, level in enumerate(levels)
        if kind == "class" or cohort.people(column.values == at) >= FEW_ROWS
    ]


def read_concepts(cohort: Cohort, settings: CohortSettings) -> list[Concept]:
    """One for each value of each --group column and of the classes, then one for each --concept."""
    names = cohort.table.find_all(settings.group, "--group")
    classes = [cohort.target.name] if isinstance(cohort.target, Column) else []
    kinds = dict.fromkeys(names, "group") | dict.fromkeys(classes, "class")
    concepts = [group for name, kind in kinds.items() for group in _groups(cohort, name, kind)]
    concepts += [_concept(cohort, *pair) for pair in _definitions(settings.concept)]
    limits.enforce("The list of groups and concepts", len(concepts), limits.ANCHORS, "anchors")
    taken = {"", "id", "split", "fold", "log_risk", *(f"cluster {number}" for number in range(1, 51))}
    for concept in concepts:
        if concept.name in taken:
            raise InputError(f"An anchor can't be called {listing([concept.name])}: choose another name.")
        taken.add(concept.name)
    return concepts
