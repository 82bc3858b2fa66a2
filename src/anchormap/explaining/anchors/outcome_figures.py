"""How the rows along an anchor fare."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.ticker import PercentFormatter

from anchormap.arrays import Matrix, thinned
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.clustering import P_LIMIT
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import anchor_title, event_name, outlook_lines, worst_first
from anchormap.messages import InputError, count, listing
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    THIN_ROWS,
    axes,
    colour_bar,
    label_bins,
    legend_above,
    lines_of,
    literal,
    ordered_colours,
    short_count,
    table_of,
    with_gaps,
    wrapped,
)
from anchormap.survival.horizons import time_grid

CLASSES_SHOWN = 15
MOST_CURVES = 5
# Green would read as a good outlook, whoever got it.
OUTCOME_COLOURS = [ORANGE, BLUE, *PALETTE[3:7], INK, *PALETTE[8:], "#8c510a"]
Curve = tuple[str, pd.DataFrame, str]
"""A label, its lines of a table, and its colour."""
OBSERVED = "A higher line is a worse outlook, and a band is its 95% interval. These are observed, not predicted."


def time_label(result: Explanation) -> str:
    label = result.summary["time_label"]
    if "history" in result.summary:
        return (
            f"Time from the landmark ({literal(label, 20)})"
            if result.summary["time_unit"]
            else "Time from the landmark"
        )
    if origin := result.origin:
        return f"{literal(label, 20)}, for those free of the event at {origin:.4g}"
    return "Follow-up time" if label.lower() == "time" else f"Follow-up time ({literal(label, 20)})"


def risk_axes(ax: Axes, result: Explanation, times: pd.Series | pd.Index, highest: float) -> None:
    """Every curve of an outcome rises: higher is worse."""
    ax.set(xlim=(times.min(), times.max()), ylim=(0, min(1.005, 1.05 * highest or 1)))
    ax.set(xlabel=time_label(result), ylabel=f"Have had {literal(event_name(result.summary), 22)}")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def free_word(result: Explanation) -> str:
    return "share without the event" if result.summary["rows"]["competing_events"] else "survival"


def _by_bin(result: Explanation, anchor: str, values: str) -> pd.DataFrame:
    lines = lines_of(result, Tables.OUTCOMES, anchor, "follow-up times")
    if "time" not in lines or lines[values].isna().all():
        raise InputError(f"This figure needs {values} survival, which this result lacks.")
    return lines.pivot(index="time", columns="bin", values=values)


def survival_heatmap(result: Explanation, anchor: str, *, ax: Axes | None = None) -> Axes:
    """Mean predicted survival in each projection bin, over time."""
    survival = _by_bin(result, anchor, "predicted")
    ax = axes(ax)
    edges = np.arange(survival.shape[1] + 1)
    values = survival.to_numpy()[:-1]
    mesh = ax.pcolormesh(edges, survival.index, values, cmap=with_gaps("viridis"), vmin=0, vmax=1, rasterized=True)
    ax.set_ylabel(time_label(result))
    label_bins(ax, result, anchor)
    colour_bar(ax, mesh, "Cause-specific survival" if result.is_cause_specific else f"Predicted {free_word(result)}")
    return ax


def _at_risk_table(ax: Axes, at_risk: pd.DataFrame, colours: Matrix) -> None:
    """Numbers at risk under the time axis, at those of its ticks that are on the table's grid."""
    at_risk = at_risk.loc[at_risk.index.isin(time_grid(at_risk.index[-1], at_risk.index[0]))]
    times = at_risk.index.to_numpy()
    every = next(step for step in (20, 40, 50) if len(times) <= 5 * step)
    places = np.flatnonzero(np.round(times / (times[1] - times[0])) % every == 0)
    ax.set_xticks(times[places], [f"{time:g}" for time in times[places]])
    size = float(ax.get_xticklabels()[0].get_fontsize())
    line = 1.25 * size

    def write(text: str, x: float, row: float, shift: float = 0) -> Annotation:
        place, offset = ax.get_xaxis_transform(), (shift, -line * (3.9 + row))
        return ax.annotate(text, (x, 0), offset, place, "offset points", annotation_clip=False, fontsize=size)

    write("At risk", at_risk.index[0], 0, -2 * line).set(ha="left", color=MUTED)
    for row, (number, counts) in enumerate(at_risk.items(), 1):
        write(f"■ {number}", at_risk.index[0], row, -1.7 * line).set(ha="right", color=colours[row - 1], weight="bold")
        for place in places:
            write(short_count(counts.iloc[place]), times[place], row).set(ha="center")


def observed_curves(result: Explanation, anchor: str, *, ax: Axes | None = None) -> Axes:
    """One less the Kaplan-Meier curve of each projection bin, with numbers at risk. A thin bin's curve is dotted.

    With competing risks it is the Aalen-Johansen cumulative incidence.
    """
    is_competing = "cumulative_incidence" in result.tables.get(Tables.OUTCOMES, ())
    risks = _by_bin(result, anchor, "cumulative_incidence") if is_competing else 1 - _by_bin(result, anchor, "observed")
    at_risk, ax, colours = _by_bin(result, anchor, "n_at_risk"), axes(ax, COLUMN, 3.4), ordered_colours(risks.shape[1])
    for (number, curve), colour in zip(risks.items(), colours, strict=True):
        style = ":" if at_risk[number].max() < THIN_ROWS else "-"
        ax.step(curve.index, curve, where="post", color=colour, linestyle=style, label=f"bin {number}")
    risk_axes(ax, result, risks.index, risks.max().max())
    _at_risk_table(ax, at_risk, colours)
    return ax


def cluster_violins(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """For each number of clusters, the log-rank p-values of all its pairs. The chosen number is orange."""
    tests, scan = table_of(result, Tables.CLUSTER_TESTS, "clusters"), result.tables[Tables.CLUSTERS]
    ax = axes(ax)
    for place, (k, chosen) in enumerate(zip(scan["k"], scan["chosen"], strict=True)):
        p_values, colour = tests.loc[tests["k"] == k, "p_value"].to_numpy(), ORANGE if chosen else BLUE
        if len(p_values) > 2 and np.ptp(p_values) > 1e-3:
            violin = ax.violinplot([p_values], [place], widths=0.8, showextrema=False)
            setp(violin["bodies"], facecolor=colour, alpha=0.25)
        ax.plot(np.full(len(p_values), place), p_values, "o", color=colour, markersize=2, clip_on=False)
    ax.axhline(P_LIMIT, color=MUTED, linewidth=0.6, linestyle="--")
    ax.set_xticks(range(len(scan)), scan["k"])
    ax.set(ylim=(-0.02, 1.02), xlabel="Number of clusters", ylabel="Log-rank p-value of each pair")
    return ax


def class_heatmap(result: Explanation, anchor: str, *, observed: bool = False, ax: Axes | None = None) -> Axes:
    """Each class's mean predicted probability in each projection bin or, if `observed`, its share of the rows."""
    lines, values = lines_of(result, Tables.OUTCOMES, anchor, "classes"), "observed" if observed else "predicted"
    if "class" not in lines or lines[values].isna().all():
        raise InputError(f"This figure needs {values} classes, which this result lacks.")
    shares = lines.pivot(index="class", columns="bin", values=values).loc[lines["class"].unique()]
    shares = shares[shares.index.isin(shares.max(axis=1).nlargest(CLASSES_SHOWN).index)]
    ax = axes(ax)
    mesh = ax.pcolormesh(shares.to_numpy(), cmap=with_gaps("viridis"), vmin=0, vmax=1)
    ax.set_yticks(
        np.arange(len(shares)) + 0.5, [wrapped(name, 16, 2 if len(shares) < 9 else 1) for name in shares.index]
    )
    ax.set_ylim(len(shares), 0)
    label_bins(ax, result, anchor)
    colour_bar(ax, mesh, "Share of the bin's rows" if observed else "Predicted probability")
    return ax


def distinct_anchors(result: Explanation) -> list[str]:
    """Each finding once in either direction or, if there is none, the anchors that have a signal and aren't
    withheld."""
    anchors = result.anchors[result.anchors["anchor"].isin(result.tables[Tables.ANCHOR_CURVES]["anchor"])]
    chosen = anchors[anchors["verdict"] == "supported"]
    if chosen.empty and not result.summary["withheld"]:
        chosen = anchors[anchors["verdict"] == "unstable"]
    # The findings name the worst and the best, so those stand for the anchors that say the same.
    ends = worst_first(chosen).iloc[[0, -1][: len(chosen)]]
    is_repeat = chosen["same_as"].isin(chosen["anchor"]) | chosen["anchor"].isin(ends["same_as"])
    others = chosen["anchor"][(~is_repeat | chosen["own_rows"].notna()) & ~chosen["anchor"].isin(ends["anchor"])]
    drawn = [*ends["anchor"], *thinned(others.to_numpy(), MOST_CURVES - 2)]
    return list(chosen["anchor"][chosen["anchor"].isin(drawn)])


def anchor_colours(result: Explanation) -> dict[str, str]:
    """Each anchor keeps one colour in all figures. Of the distinct ones, the worst is orange and the best blue."""
    anchors = result.anchors.set_index("anchor")
    colours = {}
    if Tables.ANCHOR_CURVES in result.tables:
        own = worst_first(anchors.loc[distinct_anchors(result)])
        ratios = own["own_hazard_ratio"].fillna(own["hazard_ratio"])
        colours = dict.fromkeys(ratios.index[ratios > 1][:1], ORANGE)
        colours |= dict.fromkeys(ratios.index[ratios < 1][-1:], BLUE)
        anchors = anchors.loc[list(dict.fromkeys([*own.index, *anchors.index]))]
    spare = OUTCOME_COLOURS[2:] if colours else OUTCOME_COLOURS
    return colours | dict(zip((name for name in anchors.index if name not in colours), cycle(spare)))


def risk_curves(
    result: Explanation, curves: Sequence[Curve], cohorts: Mapping[str, pd.DataFrame], ax: Axes | None
) -> Axes:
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
            wrapped(f"{title} ({rows})" if is_own else f"most like: {title.removeprefix('like ')} ({rows})", 50)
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
    return risk_curves(result, drawn, _cohorts(result, names), ax)


def outlook_curves(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """The observed risk over time, with 95% bands, of those given the highest and the lowest held-out risks."""
    curves, colours = table_of(result, Tables.OUTLOOKS, "a survival outcome"), {"worst": ORANGE, "best": BLUE}
    drawn = [
        (f"{name} outlook ({count(line['rows'], result.noun)})", curves[curves["outlook"] == name], colours[name])
        for name, line in outlook_lines(result.summary, result.tables).items()
    ]
    return risk_curves(result, drawn, _cohorts(result, []), ax)
