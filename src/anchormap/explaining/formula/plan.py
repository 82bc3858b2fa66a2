"""What the statistician has named beforehand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.explaining.cohort import Cohort
from anchormap.explaining.formula.pieces import Term
from anchormap.explaining.settings import PlanSettings
from anchormap.files.table import is_among
from anchormap.messages import InputError, listing
from anchormap.options import several
from anchormap.tables.columns import Column, category_column
from anchormap.tables.encoding import Coding

Named = tuple[str, frozenset[str]]
"""A term's kind, and its features' names."""


@dataclass(frozen=True)
class Plan:
    """The `terms` and the features that are `kept` are in the formula whatever the rows say."""

    terms: tuple[Named, ...] = ()
    kept: tuple[str, ...] = ()
    discovers: bool = True

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.kept, *(name for _, names in self.terms for name in sorted(names))]))

    def named(self, terms: Sequence[Term], codings: Sequence[Coding]) -> list[Term]:
        return [term for term in terms if (term.kind, {codings[at].name for at in term.features}) in self.terms]


def read_term(text: str, find: Callable[[str], Column]) -> Named:
    """`curve(age)`, `time(cancer)` or `arm*sex`."""
    if found := re.fullmatch(r"\s*(curve|time)\s*\((.+)\)\s*", text, re.IGNORECASE):
        kind, column = found[1].lower(), find(found[2].strip())
        if kind == "curve" and (column.levels is not None or len(np.unique(column.values[column.known])) < 3):
            raise InputError(f"--term is '{text}', but '{column.name}' is no number with three values or more.")
        return kind, frozenset({column.name})
    parts = text.split("*")
    if len(parts) != 2 or len(names := frozenset(find(part.strip()).name for part in parts)) != 2:
        raise InputError(f"--term is '{text}'. Write it as 'curve(age)', 'time(cancer)' or 'arm*sex'.")
    return "interaction", names


_CONTROL = {"control", "controls", "ctrl", "placebo", "pbo", "sham", "vehicle", "obs", "observation", "untreated"}
_CONTROL |= {"usual", "standard", "soc", "none", "no", "non", "not", "without", "n", "false", "0"}
_NEUTRAL = {"care", "of", "as", "alone", "only", "arm", "group", "treatment", "therapy", "matching", "matched"}


@dataclass(frozen=True)
class Arms:
    """The treatment's column, as categories, and the place of the arm that the others are set against."""

    column: Column
    control: int

    @property
    def names(self) -> tuple[str, ...]:
        return self.column.levels or ()

    @property
    def treated(self) -> list[int]:
        return [at for at in range(len(self.names)) if at != self.control]


def _words(name: str) -> set[str]:
    """In any script. A dose such as 0.5 is one word."""
    return set(re.findall(r"\d*[.,]?\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def possible_controls(names: Sequence[str]) -> list[int]:
    """The arms whose names say control, and name nothing more that they get and another arm doesn't."""
    words = [_words(name) for name in names]
    harmless = _CONTROL | _NEUTRAL | set.intersection(*words)
    return [at for at, own in enumerate(words) if own & _CONTROL and own <= harmless]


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
        if cohort.outcome is None or not cohort.input.is_tabular or found not in columns:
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
