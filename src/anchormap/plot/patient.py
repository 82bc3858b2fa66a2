"""One patient's risk, and what it comes from."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from anchormap.attribution.game import PATCHES, patches
from anchormap.catalogue.tables import Tables
from anchormap.plot.style import BLUE, MUTED, ORANGE, PALETTE, axes, colour_bar, literal
from anchormap.workflows.sheets import Sheets

SHOWN_OVER_TIME = 5


def _time_axis(ax: Axes, result: Sheets, times: pd.Series) -> None:
    unit = result.summary["time_unit"]
    ax.set(xlim=(times.min(), times.max()), xlabel=f"Time ({literal(unit, 20)})" if unit else "Time")


def risk_curve(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """The patient's predicted risk over time, beside the cohort's observed."""
    own, ax = result.tables[Tables.ROW_CURVES].query("id == @id"), axes(ax)
    styles = {
        "risk": (f"this {literal(result.summary.get('noun', 'patient'), 20)}", ORANGE, "-"),
        "what_if": ("what if", BLUE, "--"),
        "cohort": ("the cohort", MUTED, ":"),
    }
    for name, (label, colour, line) in styles.items():
        if name in own and own[name].notna().any():
            ax.step(own["time"], own[name], where="post", color=colour, linestyle=line, label=label)
    _time_axis(ax, result, own["time"])
    ax.set(ylim=(0, None), ylabel="Risk of the event")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="best")
    return ax


def contributions_over_time(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """What the strongest features add to the risk by each time."""
    own, ax = result.tables[Tables.RISK_ATTRIBUTIONS].query("id == @id and feature != '(base)'"), axes(ax)
    lines = []
    for name, colour in zip(names := own["feature"].unique()[:SHOWN_OVER_TIME], PALETTE, strict=False):
        part = own[own["feature"] == name]
        lines += ax.plot(part["time"], 100 * part["contribution"], color=colour)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    _time_axis(ax, result, own["time"])
    ax.set_ylabel("Points of risk added")
    labels = [literal(result.summary["names"].get(name, name), 40, wrap=20) for name in names]
    ax.legend(
        lines,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=2,
        handlelength=1,
        columnspacing=1,
    )
    return ax


def pixel_contributions(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """The image, with the patches that raise the risk in red and those that lower it in blue."""
    assert result.images is not None
    image, ax = result.images[list(result.tables[Tables.ROWS]["id"]).index(id)], axes(ax)
    own = result.attributions.query("id == @id").set_index("feature")["contribution"]
    values = np.array([own[f"patch {at // PATCHES + 1},{at % PATCHES + 1}"] for at in range(PATCHES**2)])
    ax.imshow(image.mean(axis=2), cmap="gray")
    limit = np.abs(values).max() or 1
    shown = ax.imshow(values[patches(image.shape)], cmap="RdBu_r", vmin=-limit, vmax=limit, alpha=0.6)
    ax.set(xticks=[], yticks=[])
    colour_bar(ax, shown, "Added to the log risk")
    return ax
