"""The three answers as one picture, and their part of the page."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from anchormap.catalogue.tables import Tables
from anchormap.explaining.audit.probe_wording import KINDS, claimed_probes, sorted_probes
from anchormap.explaining.audit.probes import LEAST_USED, QUESTIONS, RULED_OUT
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Shown
from anchormap.pages.drawing import (
    BLUE,
    EMPTY,
    INK,
    MUTED,
    ORANGE,
    SMALLEST,
    axes,
    line_count,
    picture,
    table_of,
    wrapped,
)
from anchormap.results import Line

# So many fit the first screen.
MOST_DRAWN = 10
MOST_LISTED = 150
# In the unit of a cell's width.
NAMES_WIDTH = 1.35


def _drawn(table: pd.DataFrame) -> pd.DataFrame:
    """The leading columns of each kind in turn, so that what is used can't crowd out what is missed."""
    turn = table.groupby("kind").cumcount() + len(table) * (table["kind"] == "other")
    return table.iloc[np.sort(np.argsort(turn.to_numpy(), kind="stable")[:MOST_DRAWN])]


def _name(line: Line) -> tuple[str, float]:
    """With the height that it needs, in cells."""
    name = wrapped(line["column"], 17, 5) + "*" * (line["role"] == "nuisance")
    return name, max(1, 0.6 * line_count(name))


def _cell(ax: Axes, line: Line, question: str, x: float, y: float) -> None:
    answer, share, low, high = (line[question + end] for end in ("", "_share", "_share_low", "_share_high"))
    is_yes, colour = answer == "yes", ORANGE if line["kind"] == "missed" else BLUE
    if answer != "unclear":
        ax.add_patch(Rectangle((x + 0.02, y - 0.46), 0.96, 0.92, color=colour if is_yes else EMPTY, alpha=0.25, lw=0))
    words = f"{answer} {share:.0%}" if is_yes else answer
    ink, weight = (INK, "bold") if is_yes else (MUTED, "normal")
    ax.text(x + 0.08, y - 0.12, words, va="center", size=SMALLEST, color=ink, weight=weight)
    if not np.isnan(share):
        ends = x + 0.08 + 0.84 * np.array([[0, 1], [low, high], [share, share]])
        ax.plot(ends[0], [y + 0.28] * 2, color=MUTED, linewidth=0.3)
        ax.plot(ends[1], [y + 0.28] * 2, color=colour if is_yes else MUTED, linewidth=1.4, solid_capstyle="butt")
        ax.plot(ends[2, 0], y + 0.28, "o", color=colour if is_yes else MUTED, markersize=2.2)


def probes(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Whether each column is encoded, used and prognostic, with what the model misses next to what it uses."""
    table = sorted_probes(table_of(result, Tables.PROBES, "columns to probe"))
    ax, y = axes(ax, height=3.4), 0.0
    for at, question in enumerate(QUESTIONS):
        ax.text(at + 0.08, 0, f"{question.capitalize()}?", va="center", size=SMALLEST)
    for kind, own in _drawn(table).groupby("kind", sort=False):
        more = (table["kind"] == kind).sum()
        title = KINDS[str(kind)] + f" ({len(own)} of {more})" * int(more > len(own))
        ax.text(-NAMES_WIDTH, y := y + 0.9, title, va="center", size=SMALLEST, weight="bold")
        y -= 0.15
        for line in own.to_dict("records"):
            name, cells = _name(line)
            middle, y = y + (cells + 1) / 2, y + cells
            ax.text(-0.04, middle, name, va="center", ha="right", size=SMALLEST)
            for at, question in enumerate(QUESTIONS):
                _cell(ax, line, question, at, middle)
    ax.set(xlim=(-NAMES_WIDTH, len(QUESTIONS)), ylim=(y + 0.5, -0.4))
    ax.set_axis_off()
    return ax


def show(result: Explanation) -> Shown:
    if (table := claimed_probes(result.summary, result.tables)) is None:
        return Shown()
    reading = (
        "Can a column be read from the model, does its risk move with it, and does the outcome? Each scale is the "
        "share explained, from 0 to 100%, with its 95% interval."
    ) + " A star marks a nuisance." * bool((table["role"] == "nuisance").any())
    drawn = _drawn(table)
    height = 0.3 + 0.24 * sum(_name(line)[1] for line in drawn.to_dict("records")) + 0.18 * drawn["kind"].nunique()
    figure = picture("probes", "What the model knows, and misses", reading, partial(probes, result), height=height)
    listed = {"lines": table.head(MOST_LISTED).to_dict("records"), "bars": RULED_OUT, "least": LEAST_USED}
    return Shown(
        sections=[Section(Place.AUDIT, "knows", "What does the model know?", "probes.html")],
        pictures={"probes": [figure]},
        context={"probed": listed},
    )
