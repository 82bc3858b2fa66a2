"""The map of organize, its table, and what the ratings imply."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from anchormap.arrays import Array, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.diffusion import DIMENSION_CUTOFF
from anchormap.messages import InputError, listing, require_choice
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.paper.trees import Tree
from anchormap.organizing.regions import LEAST_REPORTING, axis_changes
from anchormap.organizing.scoring.measures import group_label
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    INK,
    MUTED,
    ORANGE,
    PAGE,
    SMALLEST,
    axes,
    colour_bar,
    dots,
    literal,
    scatter_map,
    table_of,
    with_gaps,
    wrapped,
)

MAP_ROWS = 8_000
NAMED_ROWS = 300
"""Of more rows, so few names would fit that they would seem to have been chosen."""
LABELLED_MEASURES, PROFILED = 90, 14


def _name_points(ax: Axes, places: Matrix, names: Array, badges: Matrix) -> None:
    """Each name in turn, beside its point where it covers no point or name. A box is a centre and a half size."""
    ax.autoscale_view()
    to_points = 72 / ax.figure.dpi
    corner, size = (to_points * np.array(each) for each in (ax.bbox.min, ax.bbox.size))
    taken = [np.r_[centre, 7, 7] for centre in to_points * ax.transData.transform(badges)]
    points = to_points * ax.transData.transform(places)
    taken += [np.r_[point, 1, 1] for point in points]
    for place, point, name in zip(places, points, names, strict=True):
        if not (text := literal(name, 28)):
            continue
        half = SMALLEST * np.array([0.3 * len(text), 0.55])
        for side, align in (((1, 0), "left"), ((-1, 0), "right"), ((0, 1), "center"), ((0, -1), "center")):
            boxes, centre = np.array(taken), point + (half + 3) * side
            is_within = (abs(centre - corner - size / 2) + half <= size / 2).all()
            if is_within and (abs(boxes[:, :2] - centre) > boxes[:, 2:] + half).any(axis=1).all():
                name_tag = ax.annotate(
                    text, tuple(place), (3 * side[0], (half[1] + 3) * side[1]), textcoords="offset points"
                )
                name_tag.set(ha=align, va="center", size=SMALLEST, in_layout=False)
                taken.append(np.r_[centre, half])
                break


def axis_labels(atlas: Atlas) -> list[str]:
    """What changes along the first two axes. A result that was saved without that table has only their names."""
    if Tables.MAP_AXES not in atlas.tables:
        is_score = np.allclose(atlas.scores["map_1"], atlas.scores["score"], equal_nan=True)
        return ["Score", "Ways of coming to it"] if is_score else ["First axis", "Second axis"]
    across, up = (", ".join(axis_changes(atlas.tables[Tables.MAP_AXES], axis, 2)) for axis in ("map_1", "map_2"))
    labels = across[:1].upper() + across[1:], up and f"At the same score: {up}"
    return [f"{text} →" if text else "Nothing rises or falls steadily" for text in labels]


def score_map(atlas: Atlas, *, color: str = "score", ax: Axes | None = None) -> Axes:
    """The map, coloured by the score, another numeric column of `scores`, or a measure, with its regions.

    Of up to 300 rows, as many are named as there is room for, from the ends of the ranking inward.
    """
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
    across, up = (wrapped(text, 44, 2) for text in axis_labels(atlas))
    ax.set(xlabel=across, ylabel=up)
    if len(rows) <= NAMED_ROWS:
        named = rows[np.argsort(-abs(scores["score"].iloc[rows].rank() - len(rows) / 2).to_numpy(), kind="stable")]
        places, badges = (each[["map_1", "map_2"]].to_numpy(float) for each in (scores.iloc[named], regions.dropna()))
        ax.margins(0.08)
        # The place of a row that is not rated is mostly a guess.
        _name_points(ax, places, np.where(scores["rank"].notna(), prepared.titles, "")[named], badges)
    for region in regions.dropna().itertuples():
        badge = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": INK, "linewidth": 0.5}
        ax.text(region.map_1, region.map_2, region.region.split()[-1], ha="center", va="center", bbox=badge)
    return ax


def region_profiles(atlas: Atlas, *, ax: Axes | None = None) -> Axes:
    """Each region's mean z-score in each group, over the rows that report it."""
    lines = table_of(atlas, Tables.REGION_PROFILES, "a map")
    lines = lines.assign(
        mean=lines["mean"].where(lines["reporting"] >= LEAST_REPORTING),
        place=lines.groupby("region").cumcount(),
    )
    grid = lines.pivot(index=["place", "aspect"], columns="region", values="mean")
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


_METRICS = {"nets": ("The nets' metric", BLUE, "-"), "euclidean": ("Euclidean", ORANGE, "--")}


def _against(table: Tables, labels: dict[str, str], atlas: Atlas, ax: Axes) -> None:
    lines, (x, y) = table_of(atlas, table, "a map" if table == Tables.CORE else "held-out ratings"), labels
    dots(ax, lines[x], lines[y])
    ends = [lines[x].min(), lines[x].max()]
    ax.plot(ends, ends, color=MUTED, linewidth=0.6)
    ax.set(xlabel=labels[x], ylabel=labels[y])
    ax.locator_params(nbins=4)


def _by_metric(table: Tables, labels: dict[str, str], atlas: Atlas, ax: Axes) -> None:
    x, y = labels
    for metric, lines in table_of(atlas, table, "core rows with a first rating" if atlas.map else "a map").groupby(
        "metric", sort=False
    ):
        name, colour, style = _METRICS[metric]
        ax.plot(lines[x], lines[y], style, color=colour, label=name)
    ax.set(xlabel=labels[x], ylabel=labels[y], ylim=(0, None))
    ax.locator_params(nbins=5)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, columnspacing=0.8, handlelength=1.4)


def _spectrum(atlas: Atlas, ax: Axes) -> None:
    _by_metric(Tables.SPECTRUM, {"number": "Eigenvalue number", "power": "Eigenvalue at the mixing time"}, atlas, ax)
    ax.axhline(DIMENSION_CUTOFF, color=MUTED, linewidth=0.6)


def _layer_weights(atlas: Atlas, ax: Axes) -> None:
    lines = table_of(atlas, Tables.LAYER_WEIGHTS, "a map").nlargest(15, "taught")
    places = np.arange(len(lines))
    ax.barh(places, 100 * lines["taught"], 0.6, color=BLUE, label="With the ratings")
    ax.plot(100 * lines["autoencoder"], places, "D", color=ORANGE, markersize=3, label="Autoencoders alone")
    ax.set_yticks(places, [literal(name, 28) for name in lines["name"]])
    ax.set(ylim=(len(lines) - 0.5, -0.5), xlabel="Share of weight (%)")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, columnspacing=0.8)


def _core_map(which: str, title: str, color: str, atlas: Atlas, ax: Axes) -> None:
    core = table_of(atlas, Tables.CORE, "a map")
    scatter_map(ax, core[f"{which}_1"], core[f"{which}_2"], core[color].to_numpy(), color.replace("_", " "))
    ax.set_title(title)


def _neighbours(which: str, where: str, atlas: Atlas, ax: Axes) -> None:
    _against(Tables.CORE, {"score": "Score", f"{which}_neighbours": f"10 nearest{where}"}, atlas, ax)


def _affinities(column: str, label: str, atlas: Atlas, ax: Axes) -> None:
    _by_metric(Tables.AFFINITY_TAILS, {"threshold": "Affinity", column: label}, atlas, ax)


def _concentration(column: str, label: str, atlas: Atlas, ax: Axes) -> None:
    _by_metric(Tables.CONCENTRATION, {"neighbour": "Scale (neighbour)", column: label}, atlas, ax)


DIAGNOSTICS: dict[str, Callable[[Atlas, Axes], None]] = {
    "validation": partial(_against, Tables.VALIDATION, {"rating": "Given", "predicted": "Predicted when held out"}),
    "tree_map": partial(_core_map, "tree", "The coupled trees, before any rating", "score"),
    "autoencoder_map": partial(_core_map, "autoencoder", "Autoencoders alone", "score"),
    "core_map": partial(_core_map, "map", "With the ratings", "score"),
    "first_rating_map": partial(_core_map, "map", "With the ratings", "first_rating"),
    "map_neighbours": partial(_neighbours, "map", " on the map"),
    "euclidean_neighbours": partial(_neighbours, "euclidean", ", Euclidean"),
    "autoencoder_neighbours": partial(_neighbours, "autoencoder", ", autoencoders"),
    "halves": partial(_against, Tables.CORE, {"half_1": "One half of the nets", "half_2": "The other half"}),
    "equal_affinities": partial(_affinities, "equal", "Equal pairs above it"),
    "unequal_affinities": partial(_affinities, "unequal", "Unequal pairs above it"),
    "affinity_ratio": partial(_affinities, "ratio", "Unequal over equal"),
    "concentration": partial(_concentration, "mean_share", "Mean share of rows"),
    "concentration_spread": partial(_concentration, "sd_share", "Its standard deviation"),
    "spectrum": _spectrum,
    "layer_weights": _layer_weights,
}
OF_ANY_METHOD = ("validation", "tree_map", "core_map", "first_rating_map", "map_neighbours", "euclidean_neighbours")


def diagnostic(atlas: Atlas, name: str, *, ax: Axes | None = None) -> Axes:
    """One of the atlas's checks.

    `name` is one of: validation, tree_map, core_map, first_rating_map, map_neighbours and euclidean_neighbours.
    With `method="paper"` also: autoencoder_map, autoencoder_neighbours, halves, equal_affinities, unequal_affinities,
    affinity_ratio, concentration, concentration_spread, spectrum and layer_weights.
    """
    require_choice("The diagnostic's name", name, list(DIAGNOSTICS))
    if name not in OF_ANY_METHOD:
        table_of(atlas, Tables.LAYER_WEIGHTS, "the nets of --method paper, and their map")
    ax = axes(ax)
    DIAGNOSTICS[name](atlas, ax)
    return ax
