"""The units that people type after numbers."""

import re
import unicodedata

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
