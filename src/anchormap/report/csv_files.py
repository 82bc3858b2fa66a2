"""Tables as CSV files that a spreadsheet won't run."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*(e[+-]?\d+)?$)")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path, *, append: bool = False) -> None:
    texts = {name: column.map(_inert) for name, column in table.items() if column.dtype.kind == "O"}
    safe = pd.DataFrame({name: texts.get(name, column) for name, column in table.items()})
    header = False if append else [_inert(name) for name in table.columns]
    safe.to_csv(path, mode="a" if append else "w", header=header, index=False, lineterminator="\n", encoding="utf-8")
