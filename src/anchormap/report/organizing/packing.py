"""Data for a page's script, small enough for a line for each of a million rows."""

import base64
import json
import zlib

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


def packed(data: object) -> str:
    """JSON, deflated and in base 64."""
    return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode(), 4)).decode()
