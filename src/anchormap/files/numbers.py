"""Numbers, units and words as people type them and spreadsheets print them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap.arrays import Mask, Vector
from anchormap.files.table import is_text
from anchormap.messages import InputError, count, listing

_TIME = {"hours": "h hr hour", "days": "d day", "weeks": "w wk week", "months": "mo mth mon month"}
_TIME |= {"years": "y yr yo year", "minutes": "min minute"}
_SPELLINGS = {word: unit for unit, words in _TIME.items() for word in words.split()}
_SPELLINGS |= {"percent": "%", "pct": "%", "usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£"}
_SPELLINGS |= {"kilogram": "kg", "gram": "g", "pound": "lb", "inche": "in", "inch": "in", "/min": "bpm", "1/min": "bpm"}
_OTHERS = {"kg", "g", "mg", "μg", "ng", "lb", "oz", "m", "cm", "mm", "km", "in", "ft", "l", "dl", "ml", "cc"}
_OTHERS |= {"mmhg", "kpa", "bpm", "iu", "gy", "kcal", "mmol", "°c", "°f", "°", "m2", "cm2", "cm3", "mm3"}
_OTHERS |= {"μmol", "nmol", "pmol", "meq", "pg", "fl"}
_DECLARED = re.compile(r"[%$€£¥]|\S{0,8}/([dmμ]?l|min|h|d|day|m2|mm3|kg)")


def unit_key(unit: str) -> str:
    """What `month`, `Months` and `mo.` share."""
    key = "".join(unicodedata.normalize("NFKC", unit).casefold().split()).rstrip(".").replace("^", "")
    key = re.sub(r"(?<![a-z])(u|mc)(?=(g|l|mol)\b)", "μ", key)
    single = key.removesuffix("s") if len(key) > 2 else key
    return _SPELLINGS.get(single, single)


def require_one_unit(units: Collection[str], measure: str, where: str) -> None:
    if len(set(map(unit_key, units))) > 1:
        raise InputError(f"'{measure}' is in {listing(units)} in {where}. Convert it to one unit.")


def is_unit(word: str) -> bool:
    """Whether letters that touch a number are its unit, as in `70kg`, or part of a name, as in `2b` or `3D`."""
    if len(word) == 1 and word.isupper():
        return False
    key = unit_key(word)
    return key in _TIME or key.partition("/")[0] in _OTHERS


def is_time_unit(unit: str) -> bool:
    return unit_key(unit) in _TIME


def names_unit(text: str) -> bool:
    """Whether a cell by itself is a unit, such as `years`, `$` or `10^9/L`."""
    return is_unit(text) or bool(_DECLARED.fullmatch(unit_key(text)))


_TYPED = re.compile(
    r"(?P<before>[-+(]?)\s?(?P<currency>[$€£¥]?)\s?(?P<between>-?)"
    r"(?P<digits>\d[\d.,' ]*\d|\d[.,]?|[.,]\d+)(?P<exponent>[eEdD][-+]?\d+)?"
    r"\s?(?P<unit>%|[$€£¥]|(?:°|[^\W\d])[\w/%°.]{0,9})?(?P<after>[-)]?)",
)
# As pandas and Python print a span of time.
_SPAN = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
_GRAMMAR = {
    mark: re.compile(rf"([1-9]\d{{0,2}}([{other}' ]\d{{3}})+|\d*)([{mark}]\d*)?") for mark, other in (".,", ",.")
}
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_LIMITS = {
    sign: re.compile(rf"(?:{before})\s*(.*\d.*)|(.*\d.*?)\s*(?:{after})", re.IGNORECASE)
    for sign, before, after in (
        ("≤", r"<\s?=|=<|[≤≦⩽]|at most|up to", r"(?:or|and|&) (?:less|fewer|under|below|lower|younger)"),
        ("<", r"<|(?:less|fewer|lower|younger) than|under|below", r"(?!)"),
        ("≥", r">\s?=|=>|[≥≧⩾]|at least", r"\+|plus|(?:or|and|&) (?:more|over|above|higher|greater|older|up)"),
        (">", r">|(?:more|greater|higher|older) than|over|above", r"(?!)"),
    )
}
# A laboratory's mark that a result is high or low.
_FLAG = re.compile(r"(?<=\d) ?[(\[]?(HH?|LL?|(?i:high|low)|\*+|[↑↓!])[)\]]?$")
_SIGNED = {"": 1, "+": 1, "-": -1, "()": -1}
# Fewer rows than this may all be at a limit by chance.
LEAST_BANDED = 5
# Kilograms and pounds, the closest of the usual pairs, are 2.2 apart.
OTHER_SCALE = 1.8
_Limit = tuple[str, float, str]
"""A sign, a bound and its unit."""


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. `words` counts the cells that are neither numbers nor empty.

    `limits` counts those such as `>15`, which are read at their `bounds`, in the rows that are `at_limit`.
    """

    values: Vector
    words: Counter[str] = field(default_factory=Counter)
    unit: str = ""
    decimal: str | None = "."
    limits: Counter[str] = field(default_factory=Counter)
    bounds: tuple[float, ...] = ()
    at_limit: Mask | None = None


def split_limit(cell: str) -> tuple[str, str]:
    """`90 or older` as `≥` and `90`. A cell that states no limit has no sign."""
    text = re.sub(r"(?<=\d)\+ ?([^\W\d]+)$", r" \1+", unicodedata.normalize("NFKC", cell))
    found = ((sign, match[1] or match[2]) for sign, form in _LIMITS.items() if (match := form.fullmatch(text)))
    return next(found, ("", cell))


def _match(cell: str) -> re.Match[str] | None:
    found = _TYPED.fullmatch(unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip())
    if found and (unit := found["unit"]) and unit not in "%$€£¥" and found.string[found.start("unit") - 1] != " ":
        return found if is_unit(unit) else None
    return found


def _marks(digits: str) -> str:
    """The decimal marks under which the digits are a well-formed number."""
    return "".join(mark for mark, grammar in _GRAMMAR.items() if grammar.fullmatch(digits))


def shown_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells prove, as `1,5` does and `1,500` doesn't; None if none does."""
    matches = (_match(cell) or _match(split_limit(cell)[1]) for cell in cells if len(cell) < 40)
    votes = Counter(_marks(found["digits"]) for found in matches if found)
    return max(".,", key=votes.__getitem__) if votes["."] or votes[","] else None


def _value(found: re.Match[str], decimal: str | None, name: str) -> float:
    """One cell's number, or NaN where it is not well formed."""
    digits, sign = found["digits"], _SIGNED.get(found["before"] + found["between"] + found["after"])
    marks = _marks(digits)
    if sign is None or not marks:
        return np.nan
    if len(marks) == 2 and decimal is None and re.search("[.,]", digits):
        raise InputError(
            f"Column '{name}' holds '{found.string}', and nothing in the file shows whether that mark is "
            "a decimal or a thousands mark. Save the file without thousands marks and with commas between "
            "its fields, or as a workbook."
        )
    mark = marks if len(marks) == 1 else decimal or "."
    plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
    return sign * float(plain + re.sub("[dD]", "e", found["exponent"] or ""))


def _plain_numbers(cells: pa.Array, decimal: str | None) -> Vector | None:
    """The quick way, for a column whose every cell is a number as a program would write it."""
    if is_text(cells) and decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    try:
        return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _without_flags(cells: list[str]) -> list[str]:
    """`1.64 H` as `1.64`. Beside other units, or with no bare number or `H` beside it, an `L` is litres."""
    marked = [cell for cell in cells if not cell[-1:].isdigit()]
    flagged = [cell for cell in marked if _FLAG.search(cell)]
    are_results = len(marked) < len(cells) or any("." in cell and "L" not in cell for cell in flagged)
    if not (flagged and are_results) or units_in(set(marked) - set(flagged)):
        return cells
    return [_FLAG.sub("", cell) for cell in cells]


def _typed_numbers(cells: pa.Array, decimal: str | None, name: str) -> Numbers:
    coded = cells.cast(pa.string()).dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    codes = coded.indices.fill_null(len(distinct)).to_numpy()
    texts = _without_flags(distinct)
    decimal = shown_decimal(texts[:2000]) or decimal
    values = np.full(len(distinct) + 1, np.nan)
    units = np.full(len(distinct) + 1, "", dtype=object)
    todo = np.arange(len(distinct))
    if decimal == ".":
        plain = pc.match_substring_regex(coded.dictionary, r"^-?[0-9]+(\.[0-9]+)?$")
        mask = plain.to_numpy(zero_copy_only=False)
        values[:-1][mask] = coded.dictionary.filter(plain).cast(pa.float64()).to_numpy()
        todo = todo[~mask]
    has_days = any(" day" in distinct[position] for position in todo)
    limits: dict[int, _Limit] = {}
    for position in todo:
        if len(cell := texts[position]) >= 40:
            continue
        sign, rest = ("", cell) if cell[:1].isdigit() and cell[-1].isdigit() else split_limit(cell)
        if (found := _match(rest)) and sign:
            limits[int(position)] = sign, _value(found, decimal, name), found["unit"] or found["currency"]
        elif found:
            values[position] = _value(found, decimal, name)
            units[position] = found["unit"] or found["currency"]
        elif has_days and (span := _SPAN.fullmatch(cell)):
            days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
            values[position] = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) / 86_400
            units[position] = "days"
    unit = _shared_unit(values, units, name)
    if unit is None:
        values[units != ""] = np.nan
    counts = np.bincount(codes, minlength=len(values))
    exact, unit = values[~np.isnan(values)], unit or ""
    # Several limits in many rows, and no number beside them, are bands such as `<65` and `65+`.
    if not len(exact) and len(limits) > 1 and counts[list(limits)].sum() >= LEAST_BANDED:
        limits = {}
    limits = {at: limit for at, limit in limits.items() if _is_on_scale(limit, exact, unit)}
    values[list(limits)] = bounds = [bound for _, bound, _ in limits.values()]
    words = Counter({distinct[at]: int(counts[at]) for at in np.flatnonzero(np.isnan(values[:-1]))})
    at_limits = Counter({distinct[at]: int(counts[at]) for at in limits})
    return Numbers(values[codes], words, unit, decimal, at_limits, tuple(bounds), np.isin(codes, list(limits)))


def _is_on_scale(limit: _Limit, exact: Vector, unit: str) -> bool:
    """Whether a limit is in its column's unit. Among bare numbers, one with a unit must lie at their end."""
    sign, bound, own = limit
    if np.isnan(bound) or (own and unit):
        return not np.isnan(bound) and unit_key(own) == unit_key(unit)
    if not own or not len(exact):
        return True
    return bool(bound <= exact.min() if sign in "<≤" else bound >= exact.max() > (own == "%"))


def _shared_unit(values: Vector, units: Vector, name: str) -> str | None:
    """The one unit that the cells carry, or None where what follows the numbers is just words."""
    known = np.isfinite(values)
    carried = Counter(units[known & (units != "")])
    if len({unit_key(each) for each in carried}) != 1:
        return None if carried else ""
    unit = str(carried.most_common(1)[0][0])
    marked, bare = values[known & (units != "")], np.abs(values[known & (units == "")])
    if unit == "%" and bare.any() and bare.max() <= 1 < marked.max():
        raise InputError(
            f"Column '{name}' mixes percentages, such as {marked.max():g}%, with what may be fractions, "
            f"such as {bare.max():g}. Write them all one way."
        )
    if unit in "%$€£¥":
        return unit
    # Whoever writes "18 months" among bare ages does so because the unit differs.
    if len(marked) <= len(bare):
        return None
    low, middle, high = np.quantile(np.abs(marked), [0.25, 0.5, 0.75])
    if bare.any() and not min(low, middle / OTHER_SCALE) <= np.median(bare) <= max(high, middle * OTHER_SCALE):
        raise InputError(
            f"Column '{name}' seems to mix units: some cells are around {np.median(marked):g} {unit}, and those "
            f"without a unit are around {np.median(bare):g}. Write them all in one unit."
        )
    return unit


def read_numbers(cells: pa.Array, *, decimal: str | None, name: str) -> Numbers:
    """Each cell's number, with NaN for an empty cell, a word or an infinity.

    A percentage keeps its printed size: `12%` is 12. A value at a limit is its bound: `>15` is 15.
    """
    plain = _plain_numbers(cells, decimal)
    numbers = _typed_numbers(cells, decimal, name) if plain is None else Numbers(plain, decimal=decimal)
    if (infinite := np.isinf(numbers.values)).any():
        numbers.words["infinity"] += int(infinite.sum())
        numbers.values[infinite] = np.nan
    return numbers


def describe_words(words: Counter[str], may_quote: Callable[[str], bool]) -> str:
    """'Not Available' (120), '?' (3) and, for those that may not be quoted, 2 cells of rare text."""
    named = [f"{listing([word])} ({n:,})" for word, n in words.most_common() if may_quote(word)]
    rare = sum(n for word, n in words.items() if not may_quote(word))
    return listing(named + [f"{count(rare, 'cell')} of rare text"] * bool(rare), most=4, quote=False)


def read_literal(text: str, decimal: str | None) -> tuple[float, str]:
    """A number typed in a condition or a flag, read as a cell would be, and its unit. NaN if it is none."""
    found = _match(text)
    if found is None:
        return np.nan, ""
    # Those whose files have decimal commas often type points in commands, so `1.250` could be either.
    if decimal != "." and len(_marks(found["digits"])) == 2 and "." in found["digits"]:
        plain = found["digits"].replace(".", "")
        raise InputError(f"'{text}' could be read in two ways beside this file. Write {plain}, or {found['digits']}0.")
    return _value(found, decimal or ".", text), found["unit"] or found["currency"]


def units_in(cells: Iterable[str]) -> list[str]:
    """The known units that these cells' numbers carry, each once."""
    units = (found["unit"] for cell in cells if len(cell) < 40 and (found := _match(cell)) and found["unit"])
    return list({unit_key(unit): unit for unit in units if is_unit(unit)}.values())


# Never a category. `NA`, `None`, `unknown` and the like may be one, so they are gaps only among numbers.
NEVER_A_VALUE = frozenset(
    {".", "?", "-", "--", "—", "–", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "#div/0!", "#value!"}
    | {"#ref!", "#num!", "#name?"}
)
GAP_WORDS = NEVER_A_VALUE | {"na", "n.a", "missing", "unknown", "not available", "not applicable"}
SUPPRESSED = frozenset({"too few to report", "privacysuppressed", "suppressed", "*"})
GAP_WORDS |= {"not reported", "infinity"} | SUPPRESSED
GAP_WORDS |= {"not evaluated", "not assessed", "not done", "not known", "not recorded", "not collected", "no data"}
GAP_WORDS |= {"discrepancy", "pending", "unk", "'--", "refused", "declined", "don't know", "no answer", "not stated"}
GAP_WORDS |= {"not measured", "not tested", "not performed", "not given", "not specified", "unavailable", "nat"}
_PLUS = re.compile(r"1?\++|\+ ?/? ?-|-/\+|±")
_DASHES = str.maketrans("−–—", "---")
TRUTH = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}


def level_key(text: str, decimal: str | None = ".") -> str:
    """What the spellings of one category share. `decimal` tells whether `5,000` is 5 or 5000; None leaves it be.

    Two letters keep their case, since `Aa` and `aa` are different genotypes.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).split())
    if not key.strip("-−–—"):
        return key.translate(_DASHES)
    if key[0] in "[(<" and (inner := key[1:-1].strip().casefold()) in GAP_WORDS:
        return inner
    if grouped := re.fullmatch(r"(-?[1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]0+)?", key):
        if decimal is None:
            return key
        if grouped[2] != decimal:
            return grouped[1].replace(grouped[2], "")
    if whole := re.fullmatch(r"(-?\d+)[.,]0+", key):
        return whole[1]
    key = key.removesuffix(".") or key
    return key if len(key) == 2 and key[0].casefold() == key[1].casefold() else key.casefold()


def minus_signs(keys: Iterable[str]) -> frozenset[str]:
    """The dashes that are values among these levels: beside `+`, a `-` is a test's result and no gap."""
    return frozenset({"-", "--"} if any(map(_PLUS.fullmatch, keys)) else ())
