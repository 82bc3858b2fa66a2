"""Numbers in as few digits as keep their meaning."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Vector

Form = tuple[str, int, str]
"""What stands before a printed value, what it is multiplied by, and what stands after it."""
MONEY = {"$": "$", "usd": "$", "dollars": "$", "€": "€", "eur": "€", "euros": "€", "£": "£", "gbp": "£"}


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
    if sign := MONEY.get(unit.lower()):
        return sign, 1, ""
    return "", 1, unit if unit in ("", "%") else f" {unit}"


def in_units(value: float, form: Form, digits: int = 3) -> str:
    if np.isnan(value):
        return "–"
    before, times, after = form
    whole, point, rest = _in_digits(abs(value) * times, digits).partition(".")
    return f"{'−' * bool(value < 0)}{before}{f'{int(whole):,}' if whole.isdigit() else whole}{point}{rest}{after}"
