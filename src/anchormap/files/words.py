"""What a cell of text means, however it is spelled."""

import re
import unicodedata

# Never a category. `NA`, `None`, `unknown` and the like may be one, so they are gaps only among numbers.
NEVER_A_VALUE = frozenset(
    {".", "?", "-", "--", "—", "–", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "#div/0!", "#value!"}
    | {"#ref!", "#num!", "#name?"}
)
GAP_WORDS = NEVER_A_VALUE | {"na", "n.a", "nd", "missing", "unknown", "not available", "not applicable"}
GAP_WORDS |= {"not reported", "too few to report", "privacysuppressed", "suppressed", "*", "infinity"}
TRUTH = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}


def level_key(text: str) -> str:
    """What the spellings of one category share.

    Two letters keep their case, since `Aa` and `aa` are different genotypes.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).split())
    if whole := re.fullmatch(r"(-?\d+)[.,]0+", key):
        return whole[1]
    key = key.removesuffix(".") or key
    return key if len(key) == 2 and key[0].casefold() == key[1].casefold() else key.casefold()
