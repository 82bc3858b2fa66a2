"""The audit's stage: it gathers the held-out rows, and hands them to each part."""

from collections.abc import Callable, Iterable

import numpy as np

from anchormap.arrays import sample
from anchormap.explaining.audit.added import added_value
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.audit.probes import probe_columns
from anchormap.explaining.audit.shortcuts import shortcuts
from anchormap.explaining.audit.subgroups import subgroups
from anchormap.explaining.cohort import GROUP
from anchormap.explaining.study import Found, Study
from anchormap.models.predictions import log_risk_of
from anchormap.tables.columns import Column, category_column

PARTS: tuple[Callable[[Audited], Found], ...] = (shortcuts, subgroups, probe_columns)
# With so many rows, a concordance's interval is already narrower than 0.01 either way.
MOST_ROWS = 50_000


def gather(study: Study) -> Audited:
    """Of a larger cohort, a seeded sample of whole people."""
    cohort, fitted, rows = study.cohort, study.fitted, study.judge.rows
    if len(rows) > MOST_ROWS:
        person = rows if cohort.person is None else cohort.person[rows]
        people = np.unique(person) if cohort.person is not None else rows
        rows = rows[np.isin(person, sample(people, MOST_ROWS * len(people) // len(rows), seed=study.seed))]
    groups = [category_column(cohort.table, name) for name, why in cohort.features.left_out.items() if why == GROUP]

    def taken(columns: Iterable[Column]) -> tuple[Column, ...]:
        return tuple(column.take(rows) for column in columns)

    return Audited(
        study.judge.outcome.take(rows),
        log_risk_of(fitted.predictions, rows),
        fitted.fold[rows],
        taken(cohort.features.columns),
        taken(cohort.nuisance),
        taken(groups),
        fitted.fits,
        rows,
        study.seed,
    )


def audit(study: Study, *, has_markers: bool = False) -> Found:
    """Classes have no risks to audit, and a fault of the data undoes whatever would be found. Where the user
    named markers, the added value is theirs."""
    if study.cohort.outcome is None or study.is_withheld:
        return Found()
    audited = gather(study)
    found = Found(summary={"audited": audited.outcome.people})
    for part in PARTS if has_markers else (*PARTS, added_value):
        found |= part(audited)
    return found
