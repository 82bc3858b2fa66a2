"""Numbers as they are printed, and as a what-if types them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from anchormap.arrays import Vector
from anchormap.files.numbers import TRUTH, unit_key
from anchormap.files.table import Table, is_among, name_key
from anchormap.messages import InputError, listing
from anchormap.tables.columns import number_column
from anchormap.tables.encoding import Coding
from anchormap.tables.rereading import reread_column

Form = tuple[str, int, str]
"""What stands before a printed value, what it is multiplied by, and what stands after it."""


def _in_digits(value: float, digits: int) -> str:
    if not 1e-5 < abs(value) < 1e9:
        return f"{value:.{digits}g}"
    return np.format_float_positional(value, max(digits, len(f"{abs(value):.0f}")), True, False, "-")


def print_numbers(values: Sequence[float] | Vector, *, spread: float = np.inf) -> list[str]:
    """The numbers with the fewest digits, from three up, that keep them apart, and within a hundredth of the
    `spread` of the feature that they are values of."""
    for digits in range(3, 17):
        texts = [_in_digits(value, digits) for value in values]
        is_off = any(abs(float(text) - float(value)) > spread / 100 for text, value in zip(texts, values, strict=True))
        if len(set(texts)) == len(set(values)) and not is_off:
            break
    return texts


def print_cut(cut: float, values: Vector, *, side: int) -> str:
    """A short number that parts the `values` just as `cut` does, which is from those above it if `side` is 1, and
    from those below it if that is -1. So a reader who applies the printed number gets the same rows."""
    beyond = values[side * (values - cut) > 0]
    if not len(beyond):
        return _in_digits(cut, 17)
    nearest = side * (side * beyond).min()
    texts = (_in_digits(value, digits) for digits in range(3, 18) for value in (cut, (cut + nearest) / 2))
    return next(text for text in texts if side * cut <= side * float(text) < side * nearest)


def printed_form(unit: str, label: str = "") -> Form:
    """A number stays as the table has it, so that what a sheet prints is what `--set` takes. It has a percent sign
    only if its unit or its label says so."""
    unit = unit.strip() or "%" * label.endswith("(%)")
    if (sign := unit_key(unit)) in ("$", "€", "£"):
        return sign, 1, ""
    return "", 1, unit if unit in ("", "%") else f" {unit}"


def in_units(value: float, form: Form, digits: int = 3) -> str:
    if np.isnan(value):
        return "–"
    before, times, after = form
    whole, point, rest = _in_digits(abs(value) * times, digits).partition(".")
    return f"{'−' * bool(value < 0)}{before}{f'{int(whole):,}' if whole.isdigit() else whole}{point}{rest}{after}"


def _coding(name: str, codings: Sequence[Coding]) -> Coding | None:
    by_name = {name_key(each.name): each for each in codings} | {each.name: each for each in codings}
    return by_name.get(name) or by_name.get(name_key(name))


def _number(value: str, coding: Coding) -> float:
    """In the column's own unit, which may be written out. Nothing is converted."""
    before, _, after = printed_form(coding.unit, label=coding.name)
    text = str(TRUTH.get(value.lower(), value)) if coding.extent == (0, 1) else value
    cell = Table("--set", {coding.name: pa.array([text or None], pa.string())}, missing=coding.missing)
    column = number_column(cell, coding.name)
    start, unit = f"--set gives '{value}' for '{coding.name}', which", before + after.strip()
    if column.odd_words:
        raise InputError(f"{start} holds numbers.")
    if column.unit and unit_key(column.unit) not in (unit_key(unit), unit_key(coding.unit)):
        fact = f"is in {unit}" if unit else "declares no unit"
        raise InputError(f"{start} {fact}. Give the number as the table has it, such as {coding.median:g}.")
    if column.impossible is not None:
        raise InputError(f"{start} is declared to lie from {coding.possible[0]:g} to {coding.possible[1]:g}.")
    return float(column.values[0])


def _level(value: str, coding: Coding) -> str | None:
    column = reread_column(Table("--set", {coding.name: pa.array([value or None], pa.string())}), coding)
    if column.pooled or (column.known[0] and coding.codes(column)[0] < 0):
        held = listing(coding.levels or (), most=12)
        raise InputError(f"--set gives '{value}' for '{coding.name}', which holds {held}.")
    return (coding.levels or ())[coding.codes(column)[0]] if column.known[0] else None


def changed_table(table: Table, changes: Mapping[str, str], codings: Sequence[Coding]) -> Table:
    """The rows with the what-if's values, each of which must be one that its column can hold. They are meant as
    given, so none is asked about."""
    columns = dict(table.columns)
    for name, value in changes.items():
        if (coding := _coding(name, codings)) is None:
            used = listing((each.name for each in codings), most=20)
            raise InputError(f"--set names '{name}', which the model doesn't use. It uses {used}.")
        cell, kind = (_number, pa.float64()) if coding.levels is None else (_level, pa.string())
        cells = pa.array([cell(value, coding)] * len(table), kind, from_pandas=True)
        columns[table.match(coding.name) or coding.name] = cells
    without = tuple(name for name in table.without if not is_among(name, list(changes)))
    return replace(table, columns=columns, real=(*table.real, *changes), without=without)


def as_used(changes: Mapping[str, str], codings: Sequence[Coding]) -> dict[str, str]:
    """A what-if's values as they were read, each with its unit. A gap is empty."""

    def said(value: str, coding: Coding | None) -> str:
        if coding is None or coding.levels is not None:
            return value if coding is None else _level(value, coding) or ""
        number = _number(value, coding)
        return "" if np.isnan(number) else in_units(number, printed_form(coding.unit, label=coding.name), 12)

    return {name: said(value, _coding(name, codings)) for name, value in changes.items()}
