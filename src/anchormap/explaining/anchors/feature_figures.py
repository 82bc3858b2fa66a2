"""Who lies along each anchor: the features, sample images, the named groups, and the embedding as a whole."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import OUTCOME_COLOURS, anchor_colours, risk_axes
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.images import PER_BIN
from anchormap.messages import InputError, listing, require_choice
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    MUTED,
    PALETTE,
    axes,
    colour_bar,
    dots,
    label_bins,
    legend_above,
    line_count,
    lines_of,
    literal,
    scatter_map,
    table_of,
    with_gaps,
    wrapped,
)
from anchormap.people import inner_range
from anchormap.results import Result
from anchormap.tables.columns import natural_order
from anchormap.tables.printing import print_numbers

HEATMAP_LINES, LEVELS_SHOWN, RANKED_SHOWN, SCATTERED_LEVELS = 30, 10, 12, 7
TITLE_WIDTH, LEVEL_WIDTH, NAME_WIDTH = 28, 16, 28
EFFECTS = {"chi2": "Cramér's V", "kendall": "|τ| or η", "kruskal": "|τ| or η"}
METHODS = {"pca": "PCA", "tsne": "t-SNE", "diffusion": "Diffusion map"}
COLOURINGS = {
    "median_survival": "predicted median",
    "mean_survival": "predicted mean survival",
    "censoring": "how follow-up ended",
    "cluster": "nearest cluster",
    "class": "class",
}
GROUPS_SHOWN = 20


def heatmap_blocks(result: Result, anchor: str, features: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """For each feature shown, its commonest levels' shares by bin. By default the strongest that fit."""
    shares = dict(list(lines_of(result, Tables.FEATURE_SHARES, anchor).groupby("feature", sort=False)))
    if unknown := [name for name in features or () if name not in shares]:
        raise InputError(f"There are no shares for {listing(unknown)}. There are for {listing(shares)}.")
    blocks: dict[str, pd.DataFrame] = {}
    for name in features or shares:
        sizes = shares[name].groupby("level", sort=False)["rows"].sum()
        levels = sizes.index[sizes.index.isin(sizes.nlargest(LEVELS_SHOWN).index)]
        if features is None and sum(len(block) + 1 for block in blocks.values()) + len(levels) > HEATMAP_LINES:
            break
        blocks[name] = shares[name].pivot(index="level", columns="bin", values="share").loc[levels]
    return blocks


def _names(result: Result, anchor: str) -> pd.Series:
    return lines_of(result, Tables.FEATURES, anchor).set_index("feature")["name"]


def heatmap_lines(result: Result, anchor: str, blocks: dict[str, pd.DataFrame]) -> float:
    """The heatmap's height, in lines of text."""
    names = _names(result, anchor)
    return sum(
        0.3
        + line_count(wrapped(names[name], TITLE_WIDTH))
        + sum(line_count(wrapped(level, LEVEL_WIDTH, 3)) for level in block.index)
        for name, block in blocks.items()
    )


def ranked_labels(result: Result, anchor: str) -> list[str]:
    return [wrapped(name, NAME_WIDTH) for name in _names(result, anchor).head(RANKED_SHOWN)]


def feature_heatmap(
    result: Result, anchor: str, *, features: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The share of each projection bin's rows at each level of the strongest features, or of `features`."""
    blocks, names = heatmap_blocks(result, anchor, features), _names(result, anchor)
    ax = axes(ax, COLUMN, 1 + 0.12 * heatmap_lines(result, anchor, blocks))
    top, places = 0.0, []
    labels: list[str] = []
    for name, block in blocks.items():
        title, levels = wrapped(names[name], TITLE_WIDTH), [wrapped(level, LEVEL_WIDTH, 3) for level in block.index]
        ax.text(0, top + 0.25 + line_count(title) / 2, title, weight="bold", va="center", linespacing=1)
        edges = top + 0.3 + np.cumsum([line_count(title), *map(line_count, levels)])
        columns = np.arange(block.shape[1] + 1)
        mesh = ax.pcolormesh(columns, edges, block.to_numpy(), cmap=with_gaps("Blues"), vmin=0, vmax=1)
        places += list((edges[:-1] + edges[1:]) / 2)
        labels, top = labels + levels, edges[-1]
    ax.set_ylim(top, 0)
    ax.set_yticks(places, labels, linespacing=1)
    ax.tick_params(axis="y", length=0)
    label_bins(ax, result, anchor)
    colour_bar(ax, mesh, "Share of the bin's rows")
    return ax


def ranked_features(result: Result, anchor: str, *, ax: Axes | None = None) -> Axes:
    """The features that go most strongly with the projection. A hollow bar has a q-value above 0.05."""
    ranked = lines_of(result, Tables.FEATURES, anchor).head(RANKED_SHOWN)
    ax = axes(ax)
    sizes = np.array([max(1, line_count(label) / 1.8) for label in ranked_labels(result, anchor)])
    places = np.cumsum(sizes) - sizes / 2 - 0.5
    fills = [BLUE if q <= 0.05 else "white" for q in ranked["q_value"]]
    bars = ax.barh(places, ranked["effect"], 0.68, color=fills, edgecolor=BLUE, linewidth=0.7)
    ax.bar_label(bars, fmt="%.2f", padding=2, color=MUTED)
    ax.set_yticks(places, ranked_labels(result, anchor), linespacing=1)
    ax.set(xlim=(0, 1.12), ylim=(max(sizes.sum(), 4) - 0.4, -0.6), xticks=[0, 0.25, 0.5, 0.75, 1])
    ax.set_xlabel(f"Effect size ({EFFECTS[ranked['test'].iloc[0]]})")
    ax.tick_params(axis="y", length=0)
    return ax


def _few_levels(values: pd.Series, projection: pd.Series) -> pd.Series:
    """The levels commonest among the top rows and among all, with the rest together as one."""
    values = values.cat.remove_unused_categories()
    if len(levels := values.cat.categories) <= SCATTERED_LEVELS + 1:
        return values
    top = values[projection >= projection.quantile(0.9)].value_counts().index[:2]
    kept = list(dict.fromkeys([*top, *values.value_counts().index]))[:SCATTERED_LEVELS]
    rest = f"({len(levels) - len(kept)} others)"
    shown = values.astype(object).mask(values.notna() & ~values.isin(kept), rest)
    return shown.astype(pd.CategoricalDtype([*levels[levels.isin(kept)], rest]))


def scatter(result: Result, anchor: str, *, feature: str | None = None, ax: Axes | None = None) -> Axes:
    """One feature, by default the strongest, against the projection, for a sample of the view rows. The few most
    extreme values are left out, since a patient could be known by one."""
    names, points = _names(result, anchor), table_of(result, Tables.POINT_FEATURES, "features")
    feature = names.index[0] if feature is None else feature
    if feature not in points:
        raise InputError(f"No points were kept for '{feature}'. There are for {listing(points.columns)}.")
    ax, values, projection = axes(ax), points[feature], result.tables[Tables.POINT_PROJECTIONS][anchor]
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.where(values.between(*inner_range(values.to_numpy(float))))
        ax.ticklabel_format(axis="y", useOffset=False)
        if values.nunique() <= 5:
            levels = np.unique(values.dropna())
            texts = print_numbers(levels, spread=np.ptp(levels) if len(levels) > 1 else 0)
            values = values.astype("category").cat.rename_categories(texts)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = _few_levels(values, projection)
        ax.set_yticks(
            range(len(values.cat.categories)),
            [wrapped(level, 16, 2) for level in values.cat.categories],
            linespacing=1.05,
        )
        values = values.cat.codes.where(values.notna()) + np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
    opacity = min(0.8, 12 / np.sqrt(len(values)))
    ax.plot(projection, values, "o", color=BLUE, markersize=2.2, markeredgewidth=0, alpha=opacity, rasterized=True)
    ax.set_title(wrapped(names[feature], 40))
    ax.set_xlabel("Likeness")
    ax.locator_params(axis="x", nbins=4)
    return ax


def _legend(ax: Axes, handles: Sequence[Artist], names: list[str]) -> None:
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2, "handletextpad": 0.4}
    ax.legend(handles, [literal(name, 14) for name in names], handlelength=1, markerscale=1.6, **options)  # type: ignore[call-overload]


def _colours(result: Explanation, names: Sequence[str]) -> list[str]:
    """Anchors have their own, unless there are so many that two would share one."""
    own = [colour for name in names if (colour := anchor_colours(result).get(name))]
    return own if len(set(own)) == len(names) else [*OUTCOME_COLOURS[2:], *OUTCOME_COLOURS[:2]][: len(names)]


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
