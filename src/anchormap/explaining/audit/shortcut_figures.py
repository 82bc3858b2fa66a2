"""Concordances with their intervals: within the levels of each column, and in each subgroup."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.audit.shortcut_wording import subgroup_sentence
from anchormap.explaining.audit.shortcuts import NUISANCE
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Shown, model_name
from anchormap.messages import plural
from anchormap.pages.drawing import BLUE, COLUMN, INK, MUTED, ORANGE, axes, line_count, picture, table_of, wrapped

# What fits on a first screen, and on a printed page.
MOST_COLUMNS, MOST_SUBGROUPS = 4, 45
_MEASURES = {
    "within": ("within its levels", BLUE, "s"),
    "alone": ("the column alone", ORANGE, "o"),
    "swapped": ("a head taught only it", ORANGE, "D"),
    "erased": ("the column erased", MUTED, "s"),
    "erased_copy": ("a shuffled copy erased", MUTED, "o"),
}
Mark = tuple[str, Vector | None, str, str]
"""A line of a forest plot: its label, its estimate unless it is a heading, its colour and its marker."""


def _estimate(line: "pd.Series[float]", name: str) -> Vector:
    return line[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)


def _forest(marks: list[Mark], ax: Axes | None) -> Axes:
    """The first mark is of all rows, and a dashed line carries it down."""
    ax = axes(ax, COLUMN, _height(marks))
    lines = np.array([line_count(each[0]) for each in marks])
    middles = lines.cumsum() - lines / 2
    drawn = [
        (at, found, colour, marker)
        for at, (_, found, colour, marker) in zip(middles, marks, strict=True)
        if found is not None
    ]
    places, (values, low, high) = [each[0] for each in drawn], np.array([each[1] for each in drawn]).T
    ax.hlines(places, low, high, color=[each[2] for each in drawn])
    for at, found, colour, marker in drawn:
        ax.add_line(Line2D(found[:1], [at], color=colour, marker=marker, markersize=4))
    ax.axvline(0.5, color=MUTED, linewidth=0.6)
    ax.axvline(values[0], color=INK, linewidth=0.6, linestyle="--")
    ax.set_yticks(middles, [each[0] for each in marks])
    for label, mark in zip(ax.get_yticklabels(), marks, strict=True):
        label.set_fontweight("bold" if mark[1] is None else "normal")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(min(low.min(), 0.5) - 0.02, max(high.max(), 0.5) + 0.02), ylim=(lines.sum() + 0.1, -0.1))
    ax.set_xlabel("Concordance")
    return ax


def _height(marks: list[Mark]) -> float:
    return 0.6 + 0.16 * sum(line_count(each[0]) for each in marks)


def _shortcut_marks(table: pd.DataFrame) -> list[Mark]:
    marks: list[Mark] = [("All pairs", _estimate(table.iloc[0], "concordance"), INK, "s")]
    ranked = table.assign(first=table["role"] == NUISANCE).sort_values(["first", "leans", "lost"], ascending=False)
    for _, line in ranked.head(MOST_COLUMNS).iterrows():
        marks.append((wrapped(line["column"], 22), None, INK, ""))
        known = (name for name in _MEASURES if pd.notna(line.get(name)))
        marks += [(_MEASURES[name][0], _estimate(line, name), *_MEASURES[name][1:]) for name in known]
    return marks


def _subgroup_marks(table: pd.DataFrame) -> list[Mark]:
    def mark(line: "pd.Series[float]", name: object, colour: str) -> Mark:
        return f"{wrapped(name, 18)} ({line['events']:,}/{line['rows']:,})", _estimate(line, "concordance"), colour, "s"

    marks = [mark(table.iloc[0], "All", INK)]
    for column, own in table.iloc[1 : MOST_SUBGROUPS + 1].groupby("column", sort=False):
        marks += [
            (wrapped(column, 22), None, INK, ""),
            *(mark(line, line["level"], BLUE) for _, line in own.iterrows()),
        ]
    return marks


def shortcut_forest(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """The held-out concordance of all pairs, and within the levels of the nuisances and of the features that take most
    from it, with 95% intervals."""
    return _forest(_shortcut_marks(table_of(result, Tables.SHORTCUTS, "risks, and a nuisance or categories")), ax)


def subgroup_forest(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """The held-out concordance in each subgroup, with its 95% interval, and its events and people."""
    return _forest(_subgroup_marks(table_of(result, Tables.SUBGROUPS, "risks, and subgroups with enough events")), ax)


def show(result: Explanation) -> Shown:
    sections, pictures, context, nouns = [], {}, {}, plural(result.noun)
    pairs = f"The share of pairs that {model_name('net', result.summary)} puts in the right order"
    if (table := result.tables.get(Tables.SHORTCUTS)) is not None:
        reading = (
            f"{pairs}, where chance is 0.5. The further a blue mark lies left of the "
            "dashed line, the more the model rests on that column."
        )
        draw, height = partial(shortcut_forest, result), _height(_shortcut_marks(table))
        pictures["shortcuts"] = [picture("shortcuts", "What the model leans on", reading, draw, height=height)]
        sections.append(Section(Place.AUDIT, "shortcuts", "Does it take a shortcut?", "shortcuts.html"))
    if (table := result.tables.get(Tables.SUBGROUPS)) is not None and not result.summary["withheld"]:
        reading = f"{pairs}, with 95% intervals. In brackets are events and {nouns}."
        reading += f" These are the first {MOST_SUBGROUPS} subgroups." * (len(table) > MOST_SUBGROUPS + 1)
        draw, height = partial(subgroup_forest, result), _height(_subgroup_marks(table))
        pictures["subgroups"] = [picture("subgroups", "Concordance by subgroup", reading, draw, height=height)]
        sections.append(Section(Place.AUDIT, "subgroups", "For whom does it work?", "shortcuts.html"))
        context["subgroup_sentence"] = subgroup_sentence(result.summary, table)
    return Shown((), sections, pictures, context)
