"""What a cell of text means, however it is spelled."""

import re
import unicodedata
from collections.abc import Iterable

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
