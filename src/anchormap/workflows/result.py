"""What the results of both workflows share."""

import platform
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from typing import Any, TypedDict

import pandas as pd

from anchormap.catalogue.codes import NOTE, Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice
from anchormap.options import Json
from anchormap.runtime import Runtime
from anchormap.version import __version__

Line = dict[str, Any]
"""One line of a table, by column."""


class RunSummary(TypedDict):
    """What every `summary.json` starts with."""

    workflow: str
    settings: dict[str, Json]
    versions: dict[str, str]
    seconds: dict[str, float]


def run_summary(workflow: str, settings: dict[str, Json], runtime: Runtime) -> RunSummary:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "scikit-learn", "torch")}
    versions = {"anchormap": __version__, "python": platform.python_version()} | libraries
    return {"workflow": workflow, "settings": settings, "versions": versions, "seconds": runtime.seconds}


def _by_urgency(notice: Notice) -> int:
    """Leading warnings go in the catalogue's order, and notes in the order in which they arose."""
    return len(Code) if notice.urgency == NOTE else list(Code).index(Code(notice.code))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What every result has.

    Attributes:
        findings: The main results, in plain sentences.
        warnings: Each has a `code` and a `message`. The most serious come first.
        summary: What `summary.json` holds: settings, versions, row counts and headline figures.
        tables: Every table of the `tables/` folder, by name.
    """

    findings: tuple[str, ...]
    warnings: tuple[Notice, ...]
    summary: RunSummary
    tables: dict[str, pd.DataFrame]

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", tuple(sorted(dict.fromkeys(self.warnings), key=_by_urgency)))
        # Only a name from the catalogue passes, and programs get it as a plain string.
        object.__setattr__(self, "tables", {Tables(name).value: table for name, table in self.tables.items()})

    def _preview(self) -> pd.DataFrame:
        """The table that a notebook shows."""
        return next(iter(self.tables.values()))

    def __repr__(self) -> str:
        return "\n".join([type(self).__name__, *self.findings])

    def _repr_html_(self) -> str:
        lines = [escape(finding) for finding in self.findings]
        lines += [f"<b>Warning:</b> {escape(notice.message)}" for notice in self.warnings]
        table = self._preview().to_html(index=False, max_rows=12, max_cols=12, float_format="{:.4g}".format)
        return f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>{table}"


def warn(notices: Iterable[Notice]) -> None:
    """Raise notices as Python warnings, for calls whose result is a bare table."""
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)


def beside(
    ours: Mapping[str, object], theirs: Mapping[str, object], after: Mapping[str, object] | None = None
) -> pd.DataFrame:
    """Our columns, then the user's, then more of ours. A user's column gives way if it has one of our names."""
    columns, after = dict(ours), after or {}
    for name, values in theirs.items():
        while name in columns or name in after:
            name = f"{name} (input)"
        columns[name] = values
    return pd.DataFrame({**columns, **after})
