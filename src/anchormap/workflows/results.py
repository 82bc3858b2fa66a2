"""What the results of both workflows share."""

import platform
import warnings
from collections.abc import Iterable
from html import escape
from importlib.metadata import version
from typing import Any

import pandas as pd

from anchormap.messages import Notice
from anchormap.runtime import Runtime
from anchormap.version import __version__

URGENT = (
    "no_signal",
    "leak",
    "clumping",
    "drift",
    "degenerate",
    "no_gain",
    "no_clusters",
    "late_entry",
    "competing_risks",
    "small_cohort",
    "enough_cards",
)
"""Warnings that undermine the findings. They come first, and on a page's first screen."""


def by_urgency(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    rank = {code: at for at, code in enumerate(URGENT)}
    return tuple(sorted(dict.fromkeys(notices), key=lambda notice: rank.get(notice.code, len(rank))))


def run_summary(workflow: str, settings: dict[str, Any], runtime: Runtime) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "scikit-learn", "torch")}
    versions = {"anchormap": __version__, "python": platform.python_version()} | libraries
    return {"workflow": workflow, "settings": settings, "versions": versions, "seconds": runtime.seconds}


def warn(notices: Iterable[Notice]) -> None:
    """Raise notices as Python warnings, for calls whose result is a bare table."""
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)


def notebook_html(findings: Iterable[str], notices: Iterable[Notice], table: pd.DataFrame) -> str:
    lines = [escape(finding) for finding in findings]
    lines += [f"<b>Warning:</b> {escape(notice.message)}" for notice in notices]
    items = "".join(f"<li>{line}</li>" for line in lines)
    return f"<ul>{items}</ul>" + table.to_html(index=False, max_rows=12, max_cols=12, float_format="{:.4g}".format)


def beside(ours: dict[str, Any], theirs: dict[str, Any], after: dict[str, Any] | None = None) -> pd.DataFrame:
    """Our columns, then the user's, then more of ours. A user's column gives way if it has one of our names."""
    columns, after = dict(ours), after or {}
    for name, values in theirs.items():
        while name in columns or name in after:
            name = f"{name} (input)"
        columns[name] = values
    return pd.DataFrame(columns | after)
