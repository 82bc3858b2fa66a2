"""Measurements over time: along an anchor, or one patient's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import distinct_anchors
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Shown, anchor_title
from anchormap.explaining.inputs import Frames
from anchormap.messages import InputError, listing
from anchormap.pages.drawing import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    Picture,
    axes,
    literal,
    picture,
    table_of,
    wrapped,
)
from anchormap.results import Line, Sheets

# Two rows of three panels fit on a sheet.
SHOWN_MEASURES = 6
_COLOURS = {"most like it": ORANGE, "in the middle": MUTED, "least like it": BLUE}


def _time_label(unit: str) -> str:
    return f"Time from the start ({literal(unit, 20)})" if unit else "Time from the start"


def measure_course(
    result: Explanation, anchor: str, *, measure: str | None = None, legend: bool = True, ax: Axes | None = None
) -> Axes:
    """One measure up to the landmark, in the fifths of the patients least and most like an anchor, and in the middle.

    By default it is the anchor's leading measure. A line is their median, and a band holds the middle half of them.
    """
    lines = table_of(result, Tables.COURSES, "a history").query("anchor == @anchor")
    if not len(own := lines[lines["measure"] == (measure or next(iter(lines["measure"]), ""))]):
        raise InputError(
            f"'{anchor}' has no course of '{measure}'. It has {listing(lines['measure'].unique()) or 'none'}."
        )
    ax, (name, level) = axes(ax, height=2), own[["name", "level"]].fillna("").iloc[0]
    for place, colour in _COLOURS.items():
        part, is_end = own[own["place"] == place], colour != MUTED
        ax.plot(part["time"], part["value"], "o-" if is_end else ":", color=colour, markersize=2.5, label=place)
        if is_end:
            ax.fill_between(part["time"], part["low"], part["high"], color=colour, alpha=0.15, linewidth=0)
    is_mean = bool(own["low"].isna().all())
    ax.set_title(wrapped(f"{name} = {level} (share)" if level else f"{name}{' (mean)' * is_mean}", 44, 2))
    ax.yaxis.set_major_locator(MaxNLocator(4))
    ax.update_datalim([(time, own["value"].iloc[0]) for time in lines["time"].agg(["min", "max"])])
    ax.autoscale_view()
    if legend:
        ax.set_xlabel(_time_label(result.summary["time_unit"]))
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.45, 0), borderaxespad=4, ncols=3, handlelength=1.4, columnspacing=0.9
        )
    return ax


def _landmarks(ax: Axes, result: Sheets, id: str) -> None:
    for landmark in result.tables[Tables.LANDMARK_RISKS].query("id == @id")["landmark"]:
        ax.axvline(landmark, color=MUTED, linewidth=0.6, linestyle=":")
    ax.set_xlabel(_time_label(result.summary["time_unit"]))


def patient_readings(result: Sheets, id: str, measure: str, *, ax: Axes | None = None) -> Axes:
    """One patient's readings of one measure, with the landmarks."""
    own, ax = result.tables[Tables.MEASUREMENTS].query("id == @id and measure == @measure"), axes(ax, height=2)
    values = own["value"] if own["level"].isna().all() else [literal(level, 16) for level in own["level"]]
    ax.plot(own["time"], values, "o-", color=INK, markersize=2.5, linewidth=0.7)
    ax.set_title(wrapped(result.summary["names"].get(measure, measure), 44, 2))
    if own["value"].isin([0, 1]).all():
        ax.set(ylim=(-0.2, 1.2), yticks=[0, 1])
    _landmarks(ax, result, id)
    return ax


def landmark_risks(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """One patient's risk within the main horizon, as it stood at each landmark."""
    own, ax = result.tables[Tables.LANDMARK_RISKS].query("id == @id"), axes(ax)
    ax.plot(own["landmark"], own["risk"], "o-", color=ORANGE)
    ax.set(ylim=(0, min(1.02, 1.2 * np.nanmax([*own["risk"], 0.01]))), ylabel="Risk in the time that follows")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _landmarks(ax, result, id)
    return ax


def history_pictures(result: Sheets, own: Frames, key: str, id: str) -> Iterator[Picture]:
    """The readings are those of the measures that count most, or that moved the risk most."""
    if Tables.MEASUREMENTS not in own:
        return
    if own[Tables.LANDMARK_RISKS]["risk"].count() > 1:
        reading, draw = "At each landmark, by what was known then.", partial(landmark_risks, result, id)
        yield picture(f"{key}-landmarks", "How the risk moved", reading, draw, height=2.5)
    measured = set(own[Tables.MEASUREMENTS]["measure"])
    moved = [name for line in landmark_moves(own) for name, _ in line["moves"][:1]]
    names = [name for name in dict.fromkeys([*moved, *own[Tables.ATTRIBUTIONS]["feature"]]) if name in measured]
    reading = "The measures that count most for this patient. A dotted line is a landmark."
    for start in range(0, min(len(names), SHOWN_MEASURES), 3):
        panels = [partial(patient_readings, result, id, name) for name in names[start : start + 3]]
        title = "What else was measured" if start else "What was measured"
        yield picture(f"{key}-readings{start // 3 + 1}", title, reading, panels, height=1.15)


def landmark_moves(own: Frames) -> list[Line]:
    """Each landmark, with the measures that have moved the risk most since the one before."""
    if Tables.MOVES not in own:
        return []
    moves = own[Tables.MOVES].query("abs(change) >= 0.005")
    return [
        line
        | {"moves": moves.loc[moves["landmark"] == line["landmark"], ["feature", "change"]].head(3).to_numpy().tolist()}
        for line in own[Tables.LANDMARK_RISKS].to_dict("records")
    ]


def course_pictures(result: Explanation, anchor: str, key: str, title: str = "How they got there") -> Iterator[Picture]:
    courses = result.tables.get(Tables.COURSES, pd.DataFrame(columns=["anchor", "measure"]))
    measures = courses.loc[courses["anchor"] == anchor, "measure"].unique()
    reading = (
        "The leading measures up to the last landmark, in the fifth of the patients most like it, and least. A line is "
        "the median of their latest values, and a band holds the middle half of them."
    )
    draw = partial(measure_course, result, anchor)
    if panels := [partial(draw, measure=each, legend=each == measures[-1]) for each in measures]:
        yield picture(f"{key}-courses", title, reading, panels, height=1.05 + 0.5 / len(panels))


def show(result: Explanation) -> Shown:
    """The first screen has the courses along the worst of the distinct anchors."""
    distinct = distinct_anchors(result) if Tables.ANCHOR_CURVES in result.tables else []
    for line in result.anchors[result.anchors["anchor"].isin(distinct)].head(1).to_dict("records"):
        title = f"On the way to “{anchor_title(line, is_own=True)}”"
        title += ", not confirmed" * (line["verdict"] != "supported")
        return Shown(list(course_pictures(result, line["anchor"], "lead", title)))
    return Shown()
