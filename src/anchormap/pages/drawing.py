"""The look that all figures share, the lines that one needs, and figures as SVG."""

import io
import re
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure, FigureBase
from matplotlib.layout_engine import ConstrainedLayoutEngine

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.files.writing import xml_text
from anchormap.messages import InputError, listing, shorten
from anchormap.pages.rendering import isolated
from anchormap.results import Result

COLUMN, PAGE = 3.5, 7.2
"""A journal's column and page widths, in inches."""

SMALLEST = 7.2
"""The type that is 10 px when a column is 350 px wide, as on a phone."""

THIN_ROWS = 10
"""In a bin with fewer, one row moves a share by more than a tenth."""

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


Draw = Callable[..., object]


@dataclass(frozen=True)
class Picture:
    """One figure. `name` is its file's name, and `reading` says in a line how to read it. `paint` fills a figure,
    or a part of one, that is `height` inches high."""

    name: str
    title: str
    reading: str
    paint: Callable[[FigureBase], None]
    height: float
    is_wide: bool

    def draw(self) -> str:
        return _draw(self.name, self.paint, (PAGE if self.is_wide else COLUMN, self.height))

    @property
    def inline(self) -> Markup:
        """What holds its place in a page until `with_figures` fills it, so that all can be drawn at once."""
        return Markup(f'<svg data-picture="{self.name}"/>')


def with_figures(page: str, drawn: Mapping[str, str]) -> str:
    """The page with each picture's SVG, which there is labelled by its caption, and whose ids must not repeat."""

    def inline(place: re.Match[str]) -> str:
        name, svg = place[1], drawn[place[1]]
        body = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
        body = re.sub(r'(<[^<>]* id="|<[^<>]*url\(#|<[^<>]*href="#)', rf"\g<1>{name}-", body)
        return isolated(body.replace("<svg", f'<svg role="img" aria-labelledby="caption-{name}"', 1))

    return re.sub(r'<svg data-picture="([^"]*)"/>', inline, page)


def slug(text: str) -> str:
    """A piece of a file's name that is safe everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:32].strip("-")


def picture(
    name: str, title: str, reading: str, panels: Draw | Sequence[Draw], *, height: float = 2.8, is_wide: bool = False
) -> Picture:
    """Draw each panel, as `panel(ax=ax)`, one below the other, so that it can be read on a phone. `height` is
    that of one, in inches."""
    panels = [panels] if callable(panels) else panels
    return Picture(name, title, reading, partial(_stack, panels), height * len(panels), is_wide)


def _stack(panels: Sequence[Draw], figure: FigureBase) -> None:
    grid = figure.add_gridspec(len(panels))
    for at, panel in enumerate(panels):
        panel(ax=figure.add_subplot(grid[at]))


def in_pairs(name: str, pictures: Sequence[Picture]) -> Picture:
    """Pictures of a column's width as one of a page's, two to a row, under their titles."""
    heights = [max(each.height for each in pictures[at : at + 2]) + 0.3 for at in range(0, len(pictures), 2)]
    return Picture(name, "", "", partial(_pair, pictures, heights), sum(heights), is_wide=True)


def _pair(pictures: Sequence[Picture], heights: Sequence[float], figure: FigureBase) -> None:
    grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    for at, each in enumerate(pictures):
        each.paint(part := figure.add_subfigure(grid[at]))
        part.suptitle(wrapped(each.title, 50), x=0.02, ha="left", weight="bold", size=8)


def _draw(name: str, paint: Callable[[FigureBase], None], size: tuple[float, float]) -> str:
    with matplotlib.style.context(["default", RC | {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The reader's own fonts draw the text, so a script that our measuring font lacks is no fault.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(size, dpi=72, layout="constrained")
        FigureCanvasSVG(figure)
        paint(figure)
        # An empty label is given a place, or all its ticks would be measured three times to find one.
        for axis in (each for ax in figure.axes for each in (ax.xaxis, ax.yaxis) if not each.get_label_text()):
            axis.set_label_coords(0.5, 0.5)
        # With an engine still set, saving would first draw everything once for nothing.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return xml_text(text.getvalue())
