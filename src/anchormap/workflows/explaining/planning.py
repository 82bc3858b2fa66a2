"""The statistician's plan, read against the cohort."""

from dataclasses import dataclass

from anchormap.files.table import is_among
from anchormap.messages import InputError, listing
from anchormap.options import several
from anchormap.regression.arms import Arms, possible_controls
from anchormap.regression.plan import Plan, read_term
from anchormap.tables.columns import Column, category_column
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.settings import PlanSettings


@dataclass(frozen=True)
class Planned:
    """The formula's `plan`, the treatment's `arms`, and the `markers` whose worth is asked."""

    plan: Plan
    arms: Arms | None
    markers: tuple[str, ...]


MOST_ARMS = 8


def read_arms(cohort: Cohort, name: str, control: object) -> Arms:
    """Unless the control is named, exactly one arm must be able to be it: a wrong guess would invert every ratio."""
    column = category_column(cohort.table, name)
    if not 2 <= len(levels := column.levels or ()) <= MOST_ARMS:
        raise InputError(f"Column '{name}' (--treatment) holds {listing(levels)}. It needs 2 to {MOST_ARMS} arms.")
    if control is not None:
        if (rows := column.rows_at(str(control))) is None:
            raise InputError(f"--control is '{control}', but column '{name}' holds {listing(levels, most=8)}.")
        return Arms(column, int(column.values[rows][0]))
    if len(controls := possible_controls(levels)) != 1:
        raise InputError(
            f"Column '{name}' (--treatment) holds {listing(levels, most=MOST_ARMS)}, and their names don't show which "
            "is the control. Name it with --control."
        )
    return Arms(column, controls[0])


def read_plan(cohort: Cohort, settings: PlanSettings) -> Planned:
    columns = {column.name: column for column in cohort.features.columns}

    def feature(name: str, option: str = "--term") -> Column:
        found = cohort.table.find(name, option)
        if cohort.outcome is None or cohort.images is not None or found not in columns:
            raise InputError(f"{option} needs a survival outcome, no images, and '{found}' among the features.")
        return columns[found]

    patterns = [
        part.strip()
        for each in several(settings.added)
        for part in ([each] if cohort.table.match(each) else each.split(","))
    ]
    of_measures = {
        each: [c.name for c in columns.values() if c.measure and is_among(c.measure, [each])] for each in patterns
    }
    named = [name for each, own in of_measures.items() for name in own or cohort.table.find_all(each, "--added")]
    markers = tuple(dict.fromkeys(feature(name, "--added").name for name in named))
    if markers and len(markers) == len(columns):
        raise InputError("--added names every feature, which leaves none for them to be added to.")
    arms = (
        None
        if settings.treatment is None
        else read_arms(cohort, feature(settings.treatment, "--treatment").name, settings.control)
    )
    terms = [
        read_term(text, feature) for text in ([settings.term] if isinstance(settings.term, str) else settings.term)
    ]
    kept = (*markers, *([arms.column.name] if arms else []))
    return Planned(Plan(tuple(dict.fromkeys(terms)), kept, settings.discover), arms, markers)
