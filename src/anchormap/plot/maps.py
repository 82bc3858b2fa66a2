"""The map of organize, its table, and what the ratings imply."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import AutoLocator

from anchormap.arrays import Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.geometry.trees import Tree
from anchormap.messages import InputError, listing
from anchormap.plot.lookup import table_of
from anchormap.plot.style import BLUE, COLUMN, INK, MUTED, PAGE, axes, colour_bar, literal, scatter_map, with_gaps
from anchormap.ratings.preparation import group_label
from anchormap.ratings.regions import LEAST_REPORTING
from anchormap.workflows.organizing.atlas import Atlas

MAP_ROWS = 8_000
LABELLED_MEASURES, PROFILED = 90, 14


def score_map(atlas: Atlas, *, color: str = "score", ax: Axes | None = None) -> Axes:
    """The map, coloured by the score, another numeric column of `scores`, or a measure, with its regions."""
    regions, scores, prepared = table_of(atlas, Tables.REGIONS, "a map"), atlas.scores, atlas.deck.prepared
    measures = {
        measure.name: (measure.label, prepared.rows.values[:, at])
        for at, measure in enumerate(prepared.layout.measures)
    }
    options = measures | {
        name: (name, column.to_numpy(float, na_value=np.nan)) for name, column in scores.select_dtypes("number").items()
    }
    if color not in options:
        raise InputError(f"The map can't be coloured by '{color}'. It can by {listing(options, most=12)}.")
    rows = sample(np.flatnonzero(scores["score"].notna()), MAP_ROWS, seed=0)
    ax, (label, values) = axes(ax), options[color]
    scatter_map(ax, scores["map_1"].to_numpy()[rows], scores["map_2"].to_numpy()[rows], values[rows], label)
    if Tables.LAYER_WEIGHTS not in atlas.tables:
        ax.xaxis.set_major_locator(AutoLocator())
        ax.set(xlabel="Score", ylabel="Ways of coming to it")
    for region in regions.dropna().itertuples():
        badge = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": INK, "linewidth": 0.5}
        ax.text(region.map_1, region.map_2, region.region.split()[-1], ha="center", va="center", bbox=badge)
    return ax


def region_profiles(atlas: Atlas, *, ax: Axes | None = None) -> Axes:
    """How far each region's reported groups lie from what is usual at the same score, in standard deviations."""
    lines = table_of(atlas, Tables.REGION_PROFILES, "a map")
    lines = lines.assign(
        departure=lines["departure"].where(lines["reporting"] >= LEAST_REPORTING),
        place=lines.groupby("region").cumcount(),
    )
    grid = lines.pivot(index=["place", "aspect"], columns="region", values="departure")
    grid = grid.loc[grid.abs().max(axis=1).nlargest(PROFILED).index].sort_index()
    ax = axes(ax)
    ax.imshow(grid, cmap=with_gaps("RdBu"), vmin=-2.5, vmax=2.5, aspect="auto")
    for (down, across), value in np.ndenumerate(grid.to_numpy()):
        text = "" if np.isnan(value) else f"{round(value, 1) + 0:+.1f}".replace("-", "−")
        ax.text(across, down, text, ha="center", va="center", color="white" if abs(value) > 1.5 else INK)
    ax.set_xticks(range(grid.shape[1]), [name.split()[-1] for name in grid.columns])
    ax.set_yticks(range(len(grid)), [literal(name, 22) for _, name in grid.index])
    ax.set(xlabel="Region")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _branches(size: int, levels: int) -> list[Vector]:
    """The top of a dyadic tree, as lines of (place along the leaves, height from 0 to 1)."""
    edges = list(Tree(np.arange(size)).levels())[: levels + 1]
    lines = []
    for depth, (parents, children) in enumerate(itertools.pairwise(edges)):
        top, bottom = 1 - depth / (len(edges) - 1), 1 - (depth + 1) / (len(edges) - 1)
        for start, end in itertools.pairwise(children):
            parent = np.searchsorted(parents, start, side="right")
            above, middle = (parents[parent - 1] + parents[parent]) / 2, (start + end) / 2
            lines.append(np.array([(above, top), (middle, top), (middle, bottom)]))
    return lines


def reordered_table(atlas: Atlas, *, ax: Axes | None = None) -> Axes:
    """The core rows (across) by the measures (down) in the order of their trees, with the trees' tops."""
    z, prepared = table_of(atlas, Tables.REORDERED, "an atlas").iloc[:, 1:].to_numpy().T, atlas.deck.prepared
    height, width = z.shape
    ax = axes(ax, PAGE, 1.2 + 0.1 * min(height, LABELLED_MEASURES))
    image = ax.imshow(
        z, cmap=with_gaps("RdBu"), vmin=-3, vmax=3, aspect="auto", extent=(0, width, height, 0), interpolation="nearest"
    )
    above = [line * [1, -0.08 * height] for line in _branches(width, 5)]
    beside = [line[:, ::-1] * [0.08 * width, 1] + [width, 0] for line in _branches(height, 6)]
    ax.add_collection(LineCollection([*above, *beside], colors=MUTED, linewidths=0.5))
    ax.set(xlim=(0, 1.085 * width), ylim=(height, -0.085 * height), xticks=[], yticks=[], xlabel=f"{width:,} core rows")
    if height <= LABELLED_MEASURES:
        labels = [literal(prepared.layout.measures[at].label, 48) for at in prepared.measure_tree.order]
        ax.set_yticks(np.arange(height) + 0.5, labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    colour_bar(ax, image, "z-score (blue is better, or higher)")
    return ax


def group_weights(atlas: Atlas, *, ax: Axes | None = None) -> Axes:
    """Each measure group's weight, with its 90% interval."""
    groups = table_of(atlas, Tables.GROUP_WEIGHTS, "an atlas").head(15)
    ax, places = axes(ax, COLUMN), np.arange(len(groups))
    ax.hlines(places, 100 * groups["weight_low"], 100 * groups["weight_high"], color=BLUE, alpha=0.45, linewidth=3)
    ax.plot(100 * groups["weight"], places, "o", color=BLUE, markersize=4)
    ax.set_yticks(places, [literal(group_label(name), 26) for name in groups["group"]])
    ax.set(xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
    ax.set_xlabel("Weight (%)" if "influence" in groups else "Share of the scores' spread (%)")
    ax.tick_params(axis="y", length=0)
    return ax
