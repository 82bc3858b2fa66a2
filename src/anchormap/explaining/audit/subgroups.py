"""The model's concordance among the rows of each level of a column."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import within_folds
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.audit.shortcuts import (
    LEAST_EVENTS,
    as_categories,
    levels_of,
    nearest_to_risk,
    supported_concordance,
)
from anchormap.explaining.study import Found
from anchormap.people import count_people, inner_range
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.estimates import named
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.printing import print_numbers

ALL = "all"
# Enough for a clinical table, and for every cancer of an atlas.
MOST_FEATURES, MOST_LEVELS = 12, 40


def halves(column: Column) -> Column | None:
    """A number parted at its median, as that is printed; None if only a few people differ from the rest."""
    low, high = inner_range(column.values, column.person)
    if np.isnan(low) or low == high:
        return None
    cut = float(text := print_numbers([np.median(column.present)], spread=high - low)[0])
    text = f"{text} {column.unit}".strip()
    upper, names = column.values > cut, (f"{text} or less", f"over {text}")
    if not upper.any():
        upper, names = column.values >= cut, (f"under {text}", f"{text} or more")
    return replace(column, values=np.where(column.known, upper, np.nan), levels=names)


def _levels(column: Column, risk: Vector, outcome: Outcome) -> Iterator[dict[str, object]]:
    """Those with enough events, which also keeps any from pointing to a person."""
    level, names = levels_of(column), (*(column.levels or ()), "(missing)")
    events = np.bincount(level, outcome.event)
    largest = np.sort(np.argsort(-events, kind="stable")[:MOST_LEVELS])
    for at in largest[events[largest] >= LEAST_EVENTS]:
        own = outcome.take(rows := level == at)
        if not rows.all() and not np.isnan((found := supported_concordance(risk[rows], own)).value):
            counts = {"rows": count_people(rows, outcome.person), "events": own.events}
            yield {"column": column.name, "level": names[at]} | counts | named("concordance", found.estimate(own, 0, 1))


def subgroups(audited: Audited) -> Found:
    """All rows first; then each group, feature and nuisance."""
    if (risk := audited.risk) is None:
        return Found()
    parted = [own for each in audited.features if (own := as_categories(each) or halves(each))]
    columns = (*audited.groups, *nearest_to_risk(parted, risk, MOST_FEATURES), *audited.nuisance)
    outcome = within_folds(audited.outcome, audited.fold)
    lines = [
        line for column in {each.name: each for each in columns}.values() for line in _levels(column, risk, outcome)
    ]
    if not lines:
        return Found()
    overall = concordance_statistic(risk, outcome).estimate(outcome, 0, 1)
    everybody = {"column": ALL, "level": ALL, "rows": outcome.people, "events": outcome.events}
    return Found({Tables.SUBGROUPS: pd.DataFrame([everybody | named("concordance", overall), *lines])})
