"""The embedding as a whole, sample images, and the named groups."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from anchormap.arrays import thinned
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import risk_axes
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import anchor_title, outlook_lines
from anchormap.explaining.formula.wording import arm_name
from anchormap.explaining.images import PER_BIN
from anchormap.messages import InputError, count, listing, require_choice
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    MUTED,
    ORANGE,
    PALETTE,
    axes,
    colour_bar,
    dots,
    label_bins,
    legend_above,
    lines_of,
    literal,
    scatter_map,
    table_of,
    with_gaps,
    wrapped,
)
from anchormap.tables.columns import natural_order

MOST_CURVES = 5
_COLOURS = [ORANGE, BLUE, *PALETTE[2:]]
Curve = tuple[str, pd.DataFrame, str]
"""A label, its lines of a table, and its colour."""


def distinct_anchors(result: Explanation) -> list[str]:
    """Each finding once in either direction or, if there is none, the anchors that have a signal and aren't
    withheld."""
    anchors = result.anchors[result.anchors["anchor"].isin(result.tables[Tables.ANCHOR_CURVES]["anchor"])]
    chosen = anchors[anchors["verdict"] == "supported"]
    if chosen.empty and not result.summary["withheld"]:
        chosen = anchors[anchors["verdict"] == "unstable"]
    names = chosen["anchor"][~chosen["same_as"].isin(chosen["anchor"]) | chosen["own_rows"].notna()]
    return list(thinned(names.to_numpy(), MOST_CURVES))


def anchor_colours(result: Explanation) -> dict[str, str]:
    """Each anchor keeps one colour in all figures. Of the distinct ones, the worst is orange and the best blue."""
    distinct = distinct_anchors(result) if Tables.ANCHOR_CURVES in result.tables else []
    names = dict.fromkeys([*distinct[:1], *distinct[-1:], *distinct, *result.anchors["anchor"]])
    return dict(zip(names, cycle(_COLOURS)))


def _draw(result: Explanation, curves: Sequence[Curve], cohorts: Mapping[str, pd.DataFrame], ax: Axes | None) -> Axes:
    """Curves with their bands, beside the cohorts' broken lines."""
    ax, handles = axes(ax), []
    for _, own, colour in curves:
        ax.fill_between(own["time"], own["risk_low"], own["risk_high"], step="post", color=colour, alpha=0.15, lw=0)
        handles += ax.step(own["time"], own["risk"], where="post", color=colour)
    for own, style in zip(cohorts.values(), (":", "--"), strict=False):
        handles += ax.step(own["time"], own["risk"], where="post", color=MUTED, linestyle=style)
    drawn = pd.concat([*(own for _, own, _ in curves), *cohorts.values()])
    risk_axes(ax, result, drawn["time"], np.nanmax(drawn.filter(["risk", "risk_high"]).to_numpy(), initial=0.01))
    legend_above(ax, handles, [*(label for label, _, _ in curves), *cohorts])
    return ax


def curve_labels(result: Explanation, anchors: Sequence[str]) -> list[str]:
    labels = []
    for line in result.anchors.set_index("anchor", drop=False).loc[list(anchors)].to_dict("records"):
        is_own = pd.notna(line["own_p"]) and pd.notna(line["own_rows"])
        rows = count(line["own_rows" if is_own else "top_rows"], result.noun)
        rows += ", not confirmed" * (line["verdict"] != "supported")
        title = anchor_title(line, is_own=is_own)
        labels.append(
            wrapped(f"{title} ({rows})" if is_own else f"most like: {title.removeprefix('like ')} ({rows})", 50, 3)
        )
    return labels


def _cohorts(result: Explanation, anchors: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The curves of those from whom the anchors' rows were drawn, by their labels: a group's members are among
    everybody, and top rows among the view rows."""
    whole, rows = {"everybody": result.tables[Tables.COHORT_CURVE]}, result.summary["rows"]
    if Tables.OUTLOOKS not in result.tables or rows["view"] == rows["total"]:
        return whole
    viewed = result.tables[Tables.OUTLOOKS].query("outlook == 'all'")
    held_out = {f"everybody held out ({count(viewed['rows'].iloc[0], result.noun)})": viewed}
    is_own = result.anchors.set_index("anchor").loc[list(anchors), ["own_p", "own_rows"]].notna().all(axis=1)
    return held_out if not is_own.any() else whole if is_own.all() else held_out | whole


def anchor_curves(result: Explanation, *, anchors: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The observed risk over time, with 95% bands, for the distinct anchors or for `anchors`, beside that of
    everybody from whom they were drawn.

    A curve is of a group's members, or else of the rows most like the anchor.
    """
    curves = table_of(result, Tables.ANCHOR_CURVES, "anchors of survival")
    names = distinct_anchors(result) if anchors is None else list(anchors)
    if unknown := [name for name in names if name not in set(curves["anchor"])]:
        raise InputError(
            f"There is no curve for {listing(unknown)}. There are for {listing(curves['anchor'].unique())}."
        )
    colours, labels = anchor_colours(result), zip(names, curve_labels(result, names), strict=True)
    drawn = [(label, curves[curves["anchor"] == name], colours[name]) for name, label in labels]
    return _draw(result, drawn, _cohorts(result, names), ax)


def outlook_curves(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """The observed risk over time, with 95% bands, of those given the highest and the lowest held-out risks."""
    curves, colours = table_of(result, Tables.OUTLOOKS, "a survival outcome"), {"worst": ORANGE, "best": BLUE}
    drawn = [
        (f"{name} outlook ({count(line['rows'], result.noun)})", curves[curves["outlook"] == name], colours[name])
        for name, line in outlook_lines(result.summary, result.tables).items()
    ]
    return _draw(result, drawn, _cohorts(result, []), ax)


def arm_curves(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Each arm's observed risk over time, with its 95% band. The control's is grey."""
    arms = zip(
        table_of(result, Tables.ARM_CURVES, "--treatment").groupby("arm", sort=False), cycle([MUTED, *PALETTE[2:]])
    )
    drawn = [(wrapped(arm_name(str(name), result.summary), 50, 1), own, colour) for (name, own), colour in arms]
    return _draw(result, drawn, {}, ax)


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
