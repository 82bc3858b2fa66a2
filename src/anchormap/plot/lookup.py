"""The lines of a result's tables that one figure needs."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.anchors.bins import THIN_ROWS
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, listing
from anchormap.plot.style import wrapped
from anchormap.workflows.result import Result


def table_of(result: Result, name: Tables, lacking: str) -> pd.DataFrame:
    if name not in result.tables or result.tables[name].empty:
        raise InputError(f"This figure needs {lacking}, which this result lacks.")
    return result.tables[name]


def lines_of(result: Result, name: Tables, anchor: str, lacking: str = "features") -> pd.DataFrame:
    names = list(table_of(result, Tables.BINS, "anchors")["anchor"].unique())
    if anchor not in names:
        raise InputError(f"There is no anchor '{anchor}'. There are {listing(names, most=12)}.")
    table = table_of(result, name, lacking)
    return table[table["anchor"] == anchor]


def short_count(number: int) -> str:
    return f"{number / 1000:.0f}k" if number >= 10_000 else str(number)


def label_bins(ax: Axes, result: Result, anchor: str) -> None:
    """Ticks for columns of projection bins: each bin's number, and its rows. A star marks a thin one."""
    bins = lines_of(result, Tables.BINS, anchor)
    labels = [
        f"{at}\n{short_count(rows)}{'*' if 0 < rows < THIN_ROWS else ''}" for at, rows in enumerate(bins["rows"], 1)
    ]
    ax.set_xticks(np.arange(len(bins)) + 0.5, labels)
    ax.set_xlabel(wrapped(f"Bin, and its rows: from least to most like {anchor}", 32))
    ax.tick_params(axis="x", length=0)
    ax.spines[:].set_visible(False)
