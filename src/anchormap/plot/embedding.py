"""The embedding as a whole, sample images, and the named groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from anchormap.anchors.samples import PER_BIN
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, require_choice
from anchormap.plot.lookup import label_bins, lines_of, table_of
from anchormap.plot.outcomes import risk_axes
from anchormap.plot.outlooks import anchor_colours
from anchormap.plot.style import COLUMN, PALETTE, axes, colour_bar, dots, legend_above, literal, scatter_map, with_gaps
from anchormap.tables.columns import natural_order
from anchormap.workflows.explaining.explanation import Explanation

METHODS = {"pca": "PCA", "tsne": "t-SNE", "diffusion": "Diffusion map"}
COLOURINGS = {
    "median_survival": "predicted median",
    "mean_survival": "predicted mean survival",
    "censoring": "how follow-up ended",
    "cluster": "nearest cluster",
    "class": "class",
}
GROUPS_SHOWN = 20


def _legend(ax: Axes, handles: Sequence[Artist], names: list[str]) -> None:
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2, "handletextpad": 0.4}
    ax.legend(handles, [literal(name, 14) for name in names], handlelength=1, markerscale=1.6, **options)  # type: ignore[call-overload]


def _colours(result: Explanation, names: Sequence[str]) -> list[str]:
    """Anchors have their own, unless there are so many that two would share one."""
    own = [colour for name in names if (colour := anchor_colours(result).get(name))]
    return own if len(set(own)) == len(names) else PALETTE[: len(names)]


def overview(
    result: Explanation, method: str = "pca", *, color: str | None = None, legend: bool = True, ax: Axes | None = None
) -> Axes:
    """A sample of the view rows by "pca", "tsne" or "diffusion".

    `color` is "median_survival", "mean_survival", "censoring", "cluster" or "class"; by default the first
    of these that the result has. A median that is not reached is grey.
    """
    table = table_of(result, Tables.OVERVIEW, "an embedding with a dozen distinct view rows")
    offered = [name for name in COLOURINGS if name in table]
    require_choice("method", method, list(METHODS))
    require_choice("color", color := color or offered[0], offered)
    ax, x, y, values = axes(ax), table[f"{method}_1"], table[f"{method}_2"], table[color]
    if pd.api.types.is_numeric_dtype(values):
        scatter_map(ax, x, y, values.replace(np.inf, np.nan).to_numpy(), COLOURINGS[color] if legend else None)
    else:
        names = sorted(values.value_counts().index[: len(PALETTE)], key=natural_order)
        dots(ax, x[~values.isin(names)], y[~values.isin(names)], color="#cccccc", s=4)
        pairs = zip(names, _colours(result, names), strict=True)
        handles = [dots(ax, x[values == name], y[values == name], color=colour, s=4) for name, colour in pairs]
        if legend:
            _legend(ax, handles, names)
    ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
    ax.set_title(METHODS[method])
    return ax


def sample_images(result: Explanation, anchor: str, *, filtered: bool = False, ax: Axes | None = None) -> Axes:
    """Up to ten random images from each projection bin or, if `filtered`, one convolution filter's outputs."""
    bins, samples = len(lines_of(result, Tables.BINS, anchor)), result.samples.get(anchor)
    if samples is None or (images := samples.filtered if filtered else samples.images) is None:
        raise InputError(f"This result holds no {'filter outputs' if filtered else 'sample images'} for '{anchor}'.")
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    sheet = np.full((PER_BIN, bins, *framed.shape[1:]), 255, np.uint8)
    for number in range(bins):
        sheet[: (samples.bins == number).sum(), number] = framed[samples.bins == number]
    ax, pixels = axes(ax, COLUMN, 4.4), np.hstack(list(np.hstack(list(sheet))))
    ax.imshow(pixels.squeeze(), cmap="gray", vmin=0, vmax=255, extent=(0, bins, PER_BIN, 0), interpolation="none")
    ax.set(yticks=[], aspect=float(np.clip(framed.shape[1] / framed.shape[2], 0.5, 1.1)))
    label_bins(ax, result, anchor)
    return ax


def _largest_groups(table: pd.DataFrame, size: str, most: int) -> list[str]:
    sizes = table.groupby("group", sort=False)[size].max()
    return list(sizes.index[sizes.index.isin(sizes.nlargest(most).index)])


def group_projections(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Each group's mean projection along each anchor, for up to 20 of each."""
    table = table_of(result, Tables.GROUP_PROJECTIONS, "a group or a concept")
    groups, anchors = _largest_groups(table, "rows", GROUPS_SHOWN), table["anchor"].unique()[:GROUPS_SHOWN]
    means = table.pivot(index="anchor", columns="group", values="mean_projection").loc[anchors, groups]
    ax = axes(ax, COLUMN, 3.6)
    mesh = ax.pcolormesh(means.to_numpy(), cmap=with_gaps("RdBu"), vmin=-1, vmax=1)
    ax.set_xticks(np.arange(len(groups)) + 0.5, [literal(name, 16) for name in groups], rotation=90)
    ax.set_yticks(np.arange(len(anchors)) + 0.5, [literal(name, 16) for name in anchors])
    ax.set(xlabel="Group", ylabel="Anchor", ylim=(len(anchors), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    colour_bar(ax, mesh, "Mean projection")
    return ax


def group_curves(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Each group's mean predicted risk with one standard deviation, and its observed risk dashed.

    With competing risks it is the Aalen-Johansen cumulative incidence alone.
    """
    table, ax, handles = table_of(result, Tables.GROUP_CURVES, "a group or a concept"), axes(ax), []
    names = _largest_groups(table, "n_at_risk", len(PALETTE))
    is_competing = "cumulative_incidence" in table
    for name, colour in zip(names, _colours(result, names), strict=True):
        own = table[table["group"] == name]
        if is_competing:
            handles += ax.step(own["time"], own["cumulative_incidence"], where="post", color=colour)
            continue
        risk = 1 - own["predicted"]
        band = (risk - own["predicted_sd"], risk + own["predicted_sd"])
        ax.fill_between(own["time"], *band, step="post", color=colour, alpha=0.12, linewidth=0, rasterized=True)
        handles += ax.step(own["time"], risk, where="post", color=colour)
        ax.step(own["time"], 1 - own["observed"], where="post", color=colour, linestyle="--", linewidth=0.7)
    risk_axes(ax, result, table["time"], ax.dataLim.y1 if ax.dataLim.y1 > 0 else 1)
    legend_above(ax, handles, [literal(name, 50) for name in names])
    return ax
