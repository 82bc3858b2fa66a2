"""Data for a page's script, small enough for a line for each of a million rows."""

import base64
import json
import zlib
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from anchormap.arrays import Array, Vector


def numbers(values: Vector, digits: int = 6) -> list[float | None]:
    return [None if value != value else float(f"{value:.{digits}g}") for value in values.tolist()]


def rounded(values: pd.Series, decimals: int) -> list[float | None]:
    return values.round(decimals).astype(object).where(values.notna(), None).tolist()


def counts(values: pd.Series) -> list[int | None]:
    return list(values.astype("Int64").to_numpy(object, na_value=None))


def texts(values: Array | pd.Series) -> list[str]:
    return pd.Series(values, dtype=object).fillna("").astype(str).str[:120].tolist()


def _shared_start(first: str, second: str) -> str:
    end = min(len(first), len(second))
    while end and not second.startswith(first[:end]):
        end -= 1
    return first[:end]


def front_coded(given: Sequence[str]) -> tuple[list[int], list[str]]:
    """How much of its start each text shares with the one before, in a script's UTF-16 units, and the rest of it."""
    starts = [_shared_start(*pair) for pair in pairwise(["", *given])]
    shared = [len(start.encode("utf-16-le", "surrogatepass")) // 2 for start in starts]
    return shared, [text[len(start) :] for text, start in zip(given, starts, strict=True)]


def packed(data: object) -> str:
    """JSON, deflated and in base 64."""
    return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode(), 4)).decode()
