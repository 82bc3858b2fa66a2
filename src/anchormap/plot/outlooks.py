"""The distinct anchors' observed curves, in one figure."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from anchormap.arrays import thinned
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, count, listing
from anchormap.plot.lookup import table_of
from anchormap.plot.outcomes import time_label
from anchormap.plot.style import BLUE, MUTED, ORANGE, PALETTE, axes, wrapped
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.explaining.wording.findings import anchor_title

MOST_CURVES = 5


def distinct_anchors(result: Explanation) -> list[str]:
    """Each finding once in either direction or, if there is none, the anchors that have a signal and aren't
    withheld."""
    anchors = result.anchors[result.anchors["anchor"].isin(result.tables[Tables.ANCHOR_CURVES]["anchor"])]
    chosen = anchors[anchors["verdict"] == "supported"]
    if chosen.empty and not result.summary["withheld"]:
        chosen = anchors[anchors["verdict"] == "unstable"]
    names = chosen["anchor"][~chosen["same_as"].isin(chosen["anchor"]) | chosen["own_rows"].notna()]
    return list(thinned(names.to_numpy(), MOST_CURVES))


def curve_labels(result: Explanation, anchors: Sequence[str]) -> list[str]:
    labels = []
    for line in result.anchors.set_index("anchor", drop=False).loc[list(anchors)].to_dict("records"):
        is_own = pd.notna(line["own_p"]) and pd.notna(line["own_rows"])
        rows = count(line["own_rows" if is_own else "top_rows"], "row")
        rows += ", not confirmed" * (line["verdict"] != "supported")
        title = anchor_title(line, is_own=is_own)
        labels.append(
            wrapped(f"{title} ({rows})" if is_own else f"most like: {title.removeprefix('like ')} ({rows})", 52, 3)
        )
    return labels


def anchor_curves(result: Explanation, *, anchors: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The observed risk over time, with 95% bands, for the distinct anchors or for `anchors`, beside the whole
    cohort's.

    A curve is of a group's members, or else of the rows most like the anchor.
    """
    curves, cohort = table_of(result, Tables.ANCHOR_CURVES, "anchors of survival"), result.tables[Tables.COHORT_CURVE]
    names, ax, handles = distinct_anchors(result) if anchors is None else list(anchors), axes(ax), []
    if unknown := [name for name in names if name not in set(curves["anchor"])]:
        raise InputError(
            f"There is no curve for {listing(unknown)}. There are for {listing(curves['anchor'].unique())}."
        )
    for name, colour in zip(names, cycle([ORANGE, BLUE, *PALETTE[2:]])):
        own = curves[curves["anchor"] == name]
        ax.fill_between(
            own["time"], own["risk_low"], own["risk_high"], step="post", color=colour, alpha=0.15, linewidth=0
        )
        handles += ax.step(own["time"], own["risk"], where="post", color=colour)
    handles += ax.step(cohort["time"], cohort["risk"], where="post", color=MUTED, linestyle=":")
    top = np.nanmax([*curves["risk_high"][curves["anchor"].isin(names)], *cohort["risk"], 0.01])
    ax.set(
        xlim=cohort["time"].iloc[[0, -1]],
        ylim=(0, min(1.0, 1.05 * top)),
        xlabel=time_label(result),
        ylabel="Have had the event",
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    labels = [*curve_labels(result, names), "everybody"]
    ax.legend(handles, labels, loc="lower left", bbox_to_anchor=(-0.02, 1), borderaxespad=0.3, handlelength=1.2)
    return ax
