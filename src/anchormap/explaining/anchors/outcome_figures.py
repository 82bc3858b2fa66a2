"""How the rows along an anchor fare."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.ticker import PercentFormatter

from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.clustering import P_LIMIT
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.reuse.validation import Validation
from anchormap.messages import InputError
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    MUTED,
    ORANGE,
    PALETTE,
    THIN_ROWS,
    axes,
    colour_bar,
    label_bins,
    lines_of,
    literal,
    ordered_colours,
    short_count,
    table_of,
    with_gaps,
    wrapped,
)
from anchormap.pages.printing import print_moment
from anchormap.survival.horizons import time_grid

CLASSES_SHOWN = 15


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
    ax.set(xlabel=time_label(result), ylabel="Have had the event")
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


def _smooth_curve(ax: Axes, curve: pd.DataFrame, colour: str, label: str | None = None) -> None:
    ax.fill_between(curve["predicted"], curve["observed_low"], curve["observed_high"], color=colour, alpha=0.15, lw=0)
    ax.plot(curve["predicted"], curve["observed"], color=colour, linewidth=1.2, label=label)


def _calibration_frame(ax: Axes, highest: float) -> Axes:
    top = min(1.0, 1.05 * highest) or 1.0
    ax.plot([0, top], [0, top], color=MUTED, linewidth=0.6, zorder=0)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Observed risk")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left")
    return ax


def calibration(result: Explanation | Validation, *, ax: Axes | None = None) -> Axes:
    """Observed against predicted risk at each horizon: a smooth curve, and groups of rows, with 95% intervals."""
    table, ax = table_of(result, Tables.CALIBRATION, "predicted curves that the design can check"), axes(ax)
    smooth = result.tables.get(Tables.CALIBRATION_CURVE, pd.DataFrame(columns=Tables.CALIBRATION_CURVE.columns))
    for time, colour in zip(sorted({*table["time"], *smooth["horizon"]}), cycle(PALETTE)):
        groups, curve = table[table["time"] == time], smooth[smooth["horizon"] == time]
        risk, label = 1 - groups["predicted"], f"by {literal(print_moment(time, result.summary))}"
        if len(curve):
            _smooth_curve(ax, curve, colour, label)
        ax.vlines(risk, 1 - groups["observed_high"], 1 - groups["observed_low"], color=colour, alpha=0.5, linewidth=0.7)
        ax.plot(risk, 1 - groups["observed"], "o", color=colour, markersize=3, label=None if len(curve) else label)
    highest = 1 - table[["predicted", "observed_low", "observed"]].min(axis=None)
    return _calibration_frame(ax, max([highest, *smooth["predicted"], *smooth["observed"]]))


def updated_calibration(result: Validation, *, ax: Axes | None = None) -> Axes:
    """The smooth curves after an update, on rows that it didn't see."""
    smooth, ax = table_of(result, Tables.UPDATE_CURVE, "an update whose risks the design can check"), axes(ax)
    for time, colour in zip(sorted(result.summary["horizons"]), cycle(PALETTE)):
        if len(curve := smooth[smooth["horizon"] == time]):
            _smooth_curve(ax, curve, colour, f"by {literal(print_moment(time, result.summary))}")
    return _calibration_frame(ax, smooth[["predicted", "observed_high"]].max(axis=None))


def decision_curve(result: Explanation | Validation, *, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on the model at the main horizon, beside treating all and treating none."""
    table, ax = table_of(result, Tables.DECISION_CURVE, "predicted curves that the design can check"), axes(ax)
    horizon = next(time for time in result.summary["horizons"] if (table["horizon"] == time).any())
    own = table[table["horizon"] == horizon]
    ax.plot(own["threshold"], own["net_benefit"], color=BLUE, label="the model")
    ax.plot(own["threshold"], own["treat_all"], color=ORANGE, linestyle="--", label="treat all")
    ax.axhline(0, color=MUTED, linewidth=0.8, label="treat none")
    top = max(own[["net_benefit", "treat_all"]].max(axis=None), 0.01)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top), ylabel="Net benefit")
    ax.set_xlabel(f"Threshold of risk by {literal(print_moment(horizon, result.summary))}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper right")
    return ax
