"""The observed curves of the distinct anchors, of the two outlooks, or of a trial's arms, in one figure."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.arrays import thinned
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, count, listing
from anchormap.plot.lookup import table_of
from anchormap.plot.outcomes import risk_axes
from anchormap.plot.style import BLUE, MUTED, ORANGE, PALETTE, axes, legend_above, wrapped
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.explaining.wording.findings import anchor_title, outlook_lines
from anchormap.workflows.explaining.wording.treatment import arm_name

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
