"""The checks of an atlas."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from anchormap.catalogue.tables import Tables
from anchormap.geometry.diffusion import DIMENSION_CUTOFF
from anchormap.messages import require_choice
from anchormap.plot.lookup import table_of
from anchormap.plot.style import BLUE, MUTED, ORANGE, axes, dots, literal, scatter_map
from anchormap.workflows.organizing.atlas import Atlas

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
