"""The anchors that the user names: groups, and concepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from anchormap import limits
from anchormap.arrays import Mask
from anchormap.messages import InputError, listing
from anchormap.tables.columns import Column, category_column
from anchormap.tables.conditions import rows_meeting
from anchormap.tables.features import declared_column
from anchormap.tables.split import Role
from anchormap.workflows.cohort import Cohort
from anchormap.workflows.explain_settings import ExplainSettings, Names

CENSORED = "censored"


@dataclass(frozen=True)
class Concept:
    """A named set of the table's rows. Its anchor rows give its direction."""

    name: str
    kind: str
    members: Mask


def _lookup(cohort: Cohort, name: str) -> Column:
    if name.lower() == CENSORED and cohort.table.match(name) is None:
        outcome = cohort.outcome
        return Column(name, name, np.where(outcome.known, ~outcome.event & ~outcome.competing, np.nan))
    return declared_column(cohort.table, cohort.table.find(name, "--concept"), cohort.dictionary)


def _definitions(concept: Names | Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Names with their conditions. A condition without `NAME:` is its own name."""
    if isinstance(concept, Mapping):
        return [(str(name), definition) for name, definition in concept.items()]
    pairs = [text.partition(":") for text in ([concept] if isinstance(concept, str) else concept)]
    return [(name.strip(), condition.strip() if colon else name) for name, colon, condition in pairs]


def _concept(cohort: Cohort, name: str, definition: Any) -> Concept:
    members = rows_meeting(definition, partial(_lookup, cohort))
    among = members[cohort.rows(Role.ANCHOR)]
    if among.all() or not among.any():
        raise InputError(
            f"The concept '{name}' holds for {among.sum():,} of the {len(among):,} anchor rows. "
            "It needs some that meet it, and some that don't."
        )
    return Concept(name, "concept", members)


def _groups(cohort: Cohort, name: str) -> list[Concept]:
    column = category_column(cohort.table, name)
    levels = column.levels or ()
    limits.enforce(f"--group {name}", len(levels), limits.ANCHORS, "anchors")
    if not column.known[cohort.rows(Role.ANCHOR)].any():
        raise InputError(f"Column '{name}' (--group) is empty in every anchor row.")
    return [Concept(f"{name}={level}", "group", column.values == at) for at, level in enumerate(levels)]


def read_concepts(cohort: Cohort, settings: ExplainSettings) -> list[Concept]:
    """One for each value of each --group column, then one for each --concept."""
    names = cohort.table.find_all(settings.group, "--group")
    concepts = [group for name in names for group in _groups(cohort, name)]
    concepts += [_concept(cohort, *pair) for pair in _definitions(settings.concept)]
    limits.enforce("The list of groups and concepts", len(concepts), limits.ANCHORS, "anchors")
    taken = {"", "id", "split", *(f"cluster {number}" for number in range(1, 51))}
    for concept in concepts:
        if concept.name in taken:
            raise InputError(f"An anchor can't be called {listing([concept.name])}: choose another name.")
        taken.add(concept.name)
    return concepts
