"""Which columns of a wide table are measures, which say how precise one is, and which only describe rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from anchormap import limits
from anchormap.arrays import Array, Mask, Vector, sample
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import GAP_WORDS, SUPPRESSED, level_key, read_literal, split_limit
from anchormap.files.table import Table, is_among
from anchormap.messages import InputError, Notice, count, listing
from anchormap.tables.columns import Column, is_code, number_column
from anchormap.tables.dictionary import Dictionary, Entry
from anchormap.tables.features import Features, Unusable, declared_column, named_as_codes, why_unread, why_unusable
from anchormap.tables.questions import ask
from anchormap.tables.standards import Standard

RATE_SHARE = 0.9
"""A measure with cases is a rate if this share of its values could be one."""
MOST_SUPPRESSED = 10
"""Publishers commonly hide the counts up to this."""


def _hidden_count(text: str, column: Column) -> float:
    """What a cell such as `<11`, `1-10` or `*` stands for, or NaN if it hides no small count.

    It is the harmonic mean of the counts that it may be, since a variance goes with 1 / cases.
    """
    (sign, bound), key = split_limit(text), level_key(text)
    least, most = 1.0, float(MOST_SUPPRESSED)
    if text in column.limits:
        most = read_literal(bound, ".")[0] - (sign == "<") if sign in "<≤" else np.nan
    elif span := re.fullmatch(r"(\d+) ?(?:[-–]|to) ?(\d+)", key):
        least, most = max(float(span[1]), 1), float(span[2])
    elif key in GAP_WORDS - SUPPRESSED or is_code(text, column.missing, column.decimal):
        return np.nan
    return (most - least + 1) / (special.digamma(most + 1) - special.digamma(least)) if most >= least else np.nan


def _hidden_counts(table: Table, column: Column) -> Vector:
    """Each row's stand-in for a suppressed count, and NaN elsewhere."""
    counts = {text: _hidden_count(text, column) for text in (*column.words, *column.limits)}
    return pd.Series(table.text(column.name)).map(counts).to_numpy(float) if counts else column.values * np.nan


@dataclass(frozen=True)
class Precision:
    """A measure's sampling variance: `per_case` over its `column` of cases or, without that, the column's square.

    `typical` stands in where the column has a gap. A rate lies between 0 and `whole`.
    """

    column: str
    per_case: float | None
    whole: float | None
    typical: float = 0.0
    missing: tuple[str, ...] = ()

    def variances(self, table: Table, measure: Column, ids: Array) -> Vector:
        """Of the field's rate, not the row's own: none of 5 cases is no certainty, and a better rate mustn't
        change how far it is shrunk."""
        name = table.match(self.column)
        given = np.full(len(table), np.nan)
        if name is not None and not is_among(name, table.without):
            column = number_column(table.declaring(f"{name}={code}" for code in self.missing), name)
            given = column.values if self.per_case is None else np.fmin(column.values, _hidden_counts(table, column))
        _require_possible(self, measure, given, ids)
        variances = given**2 if self.per_case is None else self.per_case / np.where(given > 0, given, np.nan)
        return np.where(measure.known, np.nan_to_num(variances, nan=self.typical), np.nan)


def _require_possible(precision: Precision, measure: Column, given: Vector, ids: Array) -> None:
    def refuse(wrong: Mask, fact: str, way_out: str) -> None:
        if (wrong := wrong & measure.known).any():
            at = wrong.argmax()
            where = "" if np.isnan(given[at]) else f", where '{precision.column}' is {given[at]:g}"
            raise InputError(
                f"'{measure.name}' is {measure.values[at]:g} for id '{ids[at]}'{where}. "
                f"{fact} ({count(int(wrong.sum()), 'row')}). "
                f"Correct it, or declare a code for a gap with --missing{way_out}."
            )

    if precision.per_case is None:
        refuse(given < 0, "A standard error can't be negative", "")
    else:
        refuse(given <= 0, "A value needs at least one case", "")
    if precision.whole:
        outside = (measure.values < 0) | (measure.values > precision.whole)
        fact = f"Its cases allow a rate from 0 to {precision.whole:g}"
        refuse(outside, fact, ". If it is no rate, give its standard_error instead of its cases")


def _funnel(values: Vector, cases: Vector) -> tuple[float, float]:
    """How fast the values' variance grows with 1 / cases, and the standard error of that."""
    if len(values) < 30 or np.ptp(cases) == 0:
        return 0.0, np.inf
    squares, inverse = (values - values.mean()) ** 2, 1 / cases - (1 / cases).mean()
    slope = squares @ inverse / (inverse @ inverse)
    residuals = squares - squares.mean() - slope * inverse
    return float(slope), float(np.linalg.norm(residuals * inverse) / (inverse @ inverse))


def _per_case(values: Vector, cases: Vector) -> tuple[float, float | None]:
    """One case's variance, and a rate's upper limit.

    It is binomial, for a share or a percentage, unless the rows plainly scatter less: a ratio, a mean, or a rate
    that its publisher has already shrunk. If small rows scatter more than that, they truly differ more.
    """
    for whole in (1.0, 100.0):
        if (inside := (values >= 0) & (values <= whole)).mean() < RATE_SHARE:
            continue
        rates, sizes = values[inside], cases[inside]
        binomial, (slope, error) = float(rates.mean() * (whole - rates.mean())), _funnel(rates, sizes)
        most = _most_per_case(rates, sizes)
        if abs(binomial - slope) <= 3 * error + 0.25 * binomial and binomial <= 1.25 * most:
            return min(binomial, most), whole
        if whole == 100:
            return float(np.clip(slope, 0, min(binomial, most))), whole
    return float(np.clip(_funnel(values, cases)[0], 0, _most_per_case(values, cases))), None


def _most_per_case(values: Vector, cases: Vector) -> float:
    """Noise can't be more than nearly all of the values' variance."""
    return float(0.95 * values.var() / (1 / cases).mean())


def learn_precision(table: Table, measure: Column, entry: Entry, ids: Array) -> Precision | None:
    if (name := entry.standard_error or entry.cases) is None:
        return None
    given = number_column(table, name)
    precision = Precision(name, None if entry.standard_error else 1.0, None, missing=given.missing)
    _require_possible(precision, measure, given.values, ids)
    if not (both := measure.known & given.known).any():
        raise InputError(
            f"The dictionary takes the precision of '{measure.name}' from '{name}', which has no number beside any "
            "of its values. Name another column, or leave the field empty."
        )
    if not entry.standard_error:
        exact = both & np.isnan(_hidden_counts(table, given))
        both = exact if exact.any() else both
        per_case, whole = _per_case(measure.values[both], given.values[both])
        precision = replace(precision, per_case=per_case, whole=whole)
    return replace(precision, typical=float(precision.variances(table, measure, ids)[both].mean()))


DESCRIBES = "text, which describes the rows"
PRECISE = "a measure's cases or standard error"
CODE = "a ZIP code, phone number or other code"


@dataclass(frozen=True)
class Measures:
    features: Features
    describing: tuple[str, ...]
    doubts: dict[str, str]
    """The measures that may not be ones, each with the reason."""


def _is_code(column: Column) -> bool:
    # A column that differs between joined files has its file's name after its own.
    return Standard.CODE.names(column.name.partition(" (")[0]) and column.is_whole


def _why_no_measure(column: Column, is_declared: bool) -> str | None:
    if column.levels is not None:
        return DESCRIBES
    if len(known := column.present) == 0 or known.min() == known.max():
        return Unusable.CONSTANT if len(known) else Unusable.EMPTY
    return None if is_declared else CODE if _is_code(column) else why_unusable(column)


def _doubt(column: Column) -> str | None:
    if _is_code(column) or named_as_codes([column], Standard.LIKELY_CODE):
        return CODE
    is_count = Standard.LIKELY_CASES.names(column.name) and column.is_whole and column.present.max() > 30
    return "a count of cases" if is_count else None


def _twins(columns: Sequence[Column]) -> dict[str, str]:
    """Measures that repeat an earlier one, perhaps in other units, on the rows that have both."""
    rows = sample(np.arange(len(columns[0].values)), 5_000, seed=0)
    correlations = pd.DataFrame(np.array([column.values[rows] for column in columns]).T).corr(min_periods=20)
    pairs = zip(*np.nonzero(np.triu(correlations**2 > 0.995, 1)), strict=True)
    return {columns[second].name: f"the same as '{columns[first].name}'" for first, second in pairs}


def doubtful_measures(columns: Sequence[Column], dictionary: Dictionary) -> dict[str, str]:
    """The columns of numbers that look like codes, counts or repeats, unless the user has declared them."""
    numbers = [column for column in columns if column.levels is None]
    undeclared = [c for c in numbers if not (dictionary[c.name].direction or dictionary[c.name].type)]
    doubts = {c.name: why for c in undeclared if (why := _doubt(c))}
    return (_twins(numbers) if 1 < len(numbers) <= limits.MEASURES else {}) | doubts


def select_measures(table: Table, dictionary: Dictionary, *, drop: Collection[str]) -> Measures:
    """Numbers are measures. Text and dropped columns describe the rows, and ignored ones are forgotten."""
    columns, left_out, precision = [], {}, dictionary.precision_columns
    for name in table.columns:
        entry, reason = dictionary[name], why_unread(table, name, dictionary, drop)
        if name in precision:
            reason = PRECISE
        elif entry.type == "category":
            reason = "marked 'category' in the dictionary"
        elif reason is None and entry.weight == 0:
            reason = "of weight 0"
        elif reason is None:
            column = declared_column(table, name, dictionary)
            if (reason := _why_no_measure(column, bool(entry.type or entry.direction))) is None:
                columns.append(column)
                limits.enforce(table.name, len(columns), limits.MEASURES, "measures")
        if reason is not None:
            left_out[name] = reason
    ask(columns)
    features = Features(tuple(columns), left_out)
    if len(columns) < 2:
        raise InputError(f"Cards need two measures, and {table.name} has {len(columns)}: {features.why_left_out()}.")
    kept = (name for name, why in left_out.items() if why not in (Unusable.EMPTY, PRECISE))
    describing = tuple(name for name in kept if dictionary[name].type != "ignore")
    return Measures(features, describing, doubtful_measures(columns, dictionary))


def measure_notices(measures: Measures, dictionary: Dictionary) -> list[Notice]:
    notices = measures.features.notices()
    if codes := measures.features.why_left_out([CODE]):
        notices.append(Notice(Code.NOT_MEASURES, f"Kept only to describe the rows: {codes}."))
    if measures.doubts:
        each = listing((f"'{name}' looks like {why}" for name, why in measures.doubts.items()), most=12, quote=False)
        notices.append(Notice(Code.NOT_MEASURES, f"Used as measures, but {each}. --drop leaves a column out."))
    texts = [name for name, why in measures.features.left_out.items() if why == DESCRIBES]
    if unused := [name for name in texts if dictionary[name].direction or dictionary[name].weight]:
        message = (
            f"The dictionary gives a direction or weight to {listing(unused)}, which hold text and aren't measures."
        )
        notices.append(Notice(Code.DICTIONARY, message))
    if undirected := [c.name for c in measures.features.columns if not dictionary[c.name].direction]:
        message = (
            f"No direction was declared for {listing(undirected, most=4)}: ratings decide it, and stated weights alone "
            "leave such measures out."
        )
        notices.append(Notice(Code.NO_DIRECTION, message))
    return notices
