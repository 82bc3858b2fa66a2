"""Times, risks and ratios, as pages and findings print them."""

import re
from collections.abc import Mapping

import numpy as np

from anchormap.results import Line
from anchormap.survival.horizons import UNITS
from anchormap.tables.printing import print_numbers

YEAR = 365


def print_time(time: float) -> str:
    if np.isnan(time):
        return "–"
    if np.isinf(time):
        return "not reached"
    return re.sub(r"^\d{4,}", lambda whole: f"{int(whole[0]):,}", print_numbers([time])[0])


def with_unit(time: float, unit: str, bare: str = "") -> str:
    """'365 days' or, if the unit is unknown, the number after the word `bare`."""
    text = print_time(time)
    if not np.isfinite(time):
        return text
    return (
        f"{text} {unit.removesuffix('s') if text == '1' and unit in UNITS else unit}"
        if unit
        else f"{bare} {text}".strip()
    )


def print_moment(time: float, summary: Mapping[str, object]) -> str:
    """A horizon or a landmark. People count whole years of days as years."""
    unit = str(summary.get("time_unit", ""))
    if unit == "days" and 0 < time < np.inf and time % YEAR == 0:
        return with_unit(time / YEAR, "years")
    return with_unit(time, unit, "time")


def print_factor(ratio: float) -> str:
    """Two decimals would make a strong effect 0.00."""
    return f"{ratio:.2g}" if ratio < 0.01 or ratio >= 1e6 else print_fixed(ratio)


def print_ratio(line: Line, name: str = "hazard_ratio") -> str:
    """A ratio with its interval. It runs off where one side has no events, or has them all first."""
    ratio, low, high = (line[name + end] for end in ("", "_low", "_high"))
    if np.isnan(low):
        return "–" if np.isnan(ratio) else f"too {'high' if ratio > 1 else 'low'} to estimate"
    return "{} ({} to {})".format(*map(print_factor, (ratio, low, high)))


def print_risk(risk: float) -> str:
    return "under 0.1%" if risk < 0.001 else "over 99%" if risk > 0.99 else f"{risk:.{1 if risk < 0.1 else 0}%}"


def print_p(p_value: float) -> str:
    return "–" if np.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def print_fixed(value: float | None, digits: int = 2) -> str:
    return "–" if value is None or np.isnan(value) else f"{round(value, digits) + 0.0:,.{digits}f}".replace("-", "−")


def print_signed(value: float, digits: int = 2) -> str:
    return "+" * bool(round(value, digits) > 0) + print_fixed(round(value, digits) + 0.0, digits)


def print_cell(text: str) -> str:
    """A cell as it was typed, but for a number's digits past the fourth."""
    return f"{float(text):.4g}" if re.fullmatch(r"-?\d{1,4}\.\d{4,}", text) else text


def print_amount(value: float, unit: str = "") -> str:
    """A number in three digits, or whole if it has more."""
    return "–" if np.isnan(value) else f"{print_numbers([value])[0]} {unit}".strip().replace("-", "−")
