"""The checks of an atlas."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from anchormap.catalogue.tables import Tables
from anchormap.geometry.diffusion import DIMENSION_CUTOFF
from anchormap.messages import require_choice
from anchormap.plot.lookup import table_of
from anchormap.plot.maps import core_map
from anchormap.plot.style import BLUE, MUTED, ORANGE, axes, dots, literal
from anchormap.workflows.organizing.atlas import Atlas

_METRICS = {"nets": ("The nets' metric", BLUE, "-"), "euclidean": ("Euclidean", ORANGE, "--")}


def _against(table: Tables, x: str, y: str, labels: tuple[str, str], atlas: Atlas, ax: Axes) -> None:
    lines = table_of(atlas, table, "an atlas")
    dots(ax, lines[x], lines[y])
    ends = [lines[x].min(), lines[x].max()]
    ax.plot(ends, ends, color=MUTED, linewidth=0.6)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.locator_params(nbins=4)


def _by_metric(table: Tables, x: str, y: str, labels: tuple[str, str], atlas: Atlas, ax: Axes) -> None:
    for metric, lines in table_of(atlas, table, "core rows with a first rating").groupby("metric", sort=False):
        name, colour, style = _METRICS[metric]
        ax.plot(lines[x], lines[y], style, color=colour, label=name)
    ax.set(xlabel=labels[0], ylabel=labels[1], ylim=(0, None))
    ax.locator_params(nbins=5)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, columnspacing=0.8, handlelength=1.4)


def _spectrum(atlas: Atlas, ax: Axes) -> None:
    _by_metric(Tables.SPECTRUM, "number", "power", ("Eigenvalue number", "Eigenvalue at the mixing time"), atlas, ax)
    ax.axhline(DIMENSION_CUTOFF, color=MUTED, linewidth=0.6)


def _layer_weights(atlas: Atlas, ax: Axes) -> None:
    lines = table_of(atlas, Tables.LAYER_WEIGHTS, "an atlas").nlargest(15, "taught")
    places = np.arange(len(lines))
    ax.barh(places, 100 * lines["taught"], 0.6, color=BLUE, label="With the ratings")
    ax.plot(100 * lines["autoencoder"], places, "D", color=ORANGE, markersize=3, label="Autoencoders alone")
    ax.set_yticks(places, [literal(name, 28) for name in lines["name"]], fontsize="small")
    ax.set(ylim=(len(lines) - 0.5, -0.5), xlabel="Share of weight (%)")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, columnspacing=0.8)


def _core_map(which: str, color: str, atlas: Atlas, ax: Axes) -> None:
    core_map(atlas, which, color, ax=ax)


DIAGNOSTICS: dict[str, Callable[[Atlas, Axes], None]] = {
    "validation": partial(_against, Tables.VALIDATION, "rating", "predicted", ("Given", "Predicted when held out")),
    "tree_map": partial(_core_map, "tree", "score"),
    "autoencoder_map": partial(_core_map, "autoencoder", "score"),
    "core_map": partial(_core_map, "map", "score"),
    "first_rating_map": partial(_core_map, "map", "first_rating"),
    "map_neighbours": partial(_against, Tables.CORE, "score", "map_neighbours", ("Score", "10 nearest on the map")),
    "euclidean_neighbours": partial(
        _against, Tables.CORE, "score", "euclidean_neighbours", ("Score", "10 nearest, Euclidean")
    ),
    "autoencoder_neighbours": partial(
        _against, Tables.CORE, "score", "autoencoder_neighbours", ("Score", "10 nearest, autoencoders")
    ),
    "halves": partial(_against, Tables.CORE, "half_1", "half_2", ("One half of the nets", "The other half")),
    "equal_affinities": partial(
        _by_metric, Tables.AFFINITY_TAILS, "threshold", "equal", ("Affinity", "Equal pairs above it")
    ),
    "unequal_affinities": partial(
        _by_metric, Tables.AFFINITY_TAILS, "threshold", "unequal", ("Affinity", "Unequal pairs above it")
    ),
    "affinity_ratio": partial(
        _by_metric, Tables.AFFINITY_TAILS, "threshold", "ratio", ("Affinity", "Unequal over equal")
    ),
    "concentration": partial(
        _by_metric, Tables.CONCENTRATION, "neighbour", "mean_share", ("Scale (neighbour)", "Mean share of rows")
    ),
    "concentration_spread": partial(
        _by_metric, Tables.CONCENTRATION, "neighbour", "sd_share", ("Scale (neighbour)", "Its standard deviation")
    ),
    "spectrum": _spectrum,
    "layer_weights": _layer_weights,
}


def diagnostic(atlas: Atlas, name: str, *, ax: Axes | None = None) -> Axes:
    """One of the atlas's checks.

    `name` is one of: validation, tree_map, autoencoder_map, core_map, first_rating_map, map_neighbours,
    euclidean_neighbours, autoencoder_neighbours, halves, equal_affinities, unequal_affinities,
    affinity_ratio, concentration, concentration_spread, spectrum and layer_weights.
    """
    require_choice("The diagnostic's name", name, list(DIAGNOSTICS))
    ax = axes(ax)
    DIAGNOSTICS[name](atlas, ax)
    return ax
