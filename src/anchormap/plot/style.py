"""The look that all figures share, and users' text made safe for them."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap

from anchormap.arrays import Matrix, Vector
from anchormap.messages import shorten

COLUMN, PAGE = 3.5, 7.2
"""A journal's column and page widths, in inches."""

SMALLEST = 7.2
"""The type that is 10 px when a column is 350 px wide, as on a phone."""

INK, MUTED, EMPTY = "#1c2733", "#5b6773", "#e4e4e4"
# Okabe and Ito's colours, which colour-blind readers can tell apart, then four of Tol's.
PALETTE = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#999933",
    "#882255",
    "#555555",
]
BLUE, ORANGE = PALETTE[:2]

RC: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Left to matplotlib, a title's place costs a measuring of every tick label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.edgecolor": MUTED,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.labelsize": SMALLEST,
    "ytick.labelsize": SMALLEST,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.fontsize": SMALLEST,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
}


def literal(text: object, most: int = 40, *, wrap: int | None = None) -> str:
    """Text that matplotlib prints as it is, cut to `most` columns. A wide character takes two."""
    line = re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", str(text))
    if any(unicodedata.east_asian_width(character) in "WF" for character in line):
        most, wrap = max(4, most // 2), wrap and wrap // 2
    line = shorten(line, most)
    return (textwrap.fill(line, wrap) if wrap else line).replace("$", r"\$")


def wrapped(text: object, width: int, lines: int = 4) -> str:
    """The same on several lines. Only a label longer than them all is cut."""
    whole = literal(text, 2 * width * lines, wrap=width).split("\n")
    return "\n".join(whole[:lines]) + "…" * (len(whole) > lines)


def line_count(label: str) -> int:
    return label.count("\n") + 1


def axes(ax: Axes | None, width: float = COLUMN, height: float = 2.8) -> Axes:
    """The user's axes, or those of a new pyplot figure with room for matplotlib's larger default type."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(1.5 * width, 1.5 * height), layout="constrained")[1]


def with_gaps(name: str) -> Colormap:
    """A colour map in which an empty cell is grey, and never looks like zero."""
    return colormaps[name].with_extremes(bad=EMPTY)


def ordered_colours(number: int) -> Matrix:
    return colormaps["plasma"](np.linspace(0, 0.85, number))


def legend_above(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    ax.legend(handles, labels, loc="lower left", bbox_to_anchor=(-0.1, 1), borderaxespad=0.3, handlelength=1.2)


def colour_bar(ax: Axes, artist: ScalarMappable, label: str) -> None:
    bar = ax.figure.colorbar(artist, ax=ax, label=label, aspect=28, fraction=0.04, pad=0.025)
    bar.outline.set_visible(False)


def dots(ax: Axes, x: Vector, y: Vector, **style: Any) -> PathCollection:
    """Points that are smaller and paler the more there are. In a vector file they become one image."""
    size = float(np.clip(4_000 / max(len(x), 1), 2.5, 16))
    if not {"c", "color"} & set(style):
        style = {"color": BLUE, "alpha": min(0.9, 0.3 + size / 20)} | style
    style.setdefault("s", size)
    return ax.scatter(x, y, linewidths=0, rasterized=len(x) > 100, **style)


def scatter_map(ax: Axes, x: Vector, y: Vector, values: Vector, label: str | None) -> None:
    """A map whose axes have no unit. Colours span the central 98% of the values, and a gap is grey."""
    order = np.argsort(np.isfinite(values), kind="stable")
    low, high = np.quantile(values[np.isfinite(values)], [0.01, 0.99]) if np.isfinite(values).any() else (0, 1)
    style = {"cmap": with_gaps("viridis"), "vmin": low, "vmax": high, "plotnonfinite": True}
    points = dots(ax, np.asarray(x)[order], np.asarray(y)[order], c=values[order], **style)
    ax.set(xticks=[], yticks=[], xlabel="First axis", ylabel="Second axis")
    if label:
        colour_bar(ax, points, literal(label[:1].upper() + label[1:], 34))
