"""Who lies along an anchor."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, listing
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    MUTED,
    Picture,
    axes,
    colour_bar,
    label_bins,
    line_count,
    lines_of,
    picture,
    table_of,
    with_gaps,
    wrapped,
)
from anchormap.people import inner_range
from anchormap.results import Result
from anchormap.tables.printing import print_numbers

HEATMAP_LINES, LEVELS_SHOWN, RANKED_SHOWN, SCATTERED_LEVELS = 30, 10, 12, 7
TITLE_WIDTH, LEVEL_WIDTH, NAME_WIDTH = 28, 16, 28
EFFECTS = {"chi2": "Cramér's V", "kendall": "|τ| or η", "kruskal": "|τ| or η"}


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


BINS = "Columns run from rows least like the anchor to rows most like it; grey is an empty bin, * a thin one."


def feature_pictures(result: Result, anchor: str, key: str) -> list[Picture]:
    if Tables.FEATURE_SHARES not in result.tables:
        return []
    lines, names = (
        heatmap_lines(result, anchor, heatmap_blocks(result, anchor)),
        sum(max(1.8, line_count(label)) for label in ranked_labels(result, anchor)),
    )
    shares = f"A darker cell holds more of its column's rows. {BINS}"
    bars = "A longer bar is a stronger association, from 0 to 1. A hollow bar could be chance."
    heatmap, ranked = (partial(draw, result, anchor) for draw in (feature_heatmap, ranked_features))
    return [
        picture(f"{key}-feature-heatmap", "Who lies along it", shares, heatmap, height=max(2.4, 0.9 + 0.13 * lines)),
        picture(
            f"{key}-ranked-features", "The features that go with it", bars, ranked, height=max(2.0, 0.7 + 0.125 * names)
        ),
    ]
