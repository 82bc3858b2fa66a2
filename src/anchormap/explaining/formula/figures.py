"""Named terms, and who benefits."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import OBSERVED, risk_curves
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Shown, model_name
from anchormap.explaining.formula.calculator import formula_inputs
from anchormap.explaining.formula.wording import arm_name, formula_words, treatment_findings, unconfirmed_in_formula
from anchormap.messages import InputError, plural
from anchormap.pages.drawing import (
    BLUE,
    COLUMN,
    INK,
    MUTED,
    PALETTE,
    Picture,
    axes,
    literal,
    picture,
    table_of,
    wrapped,
)
from anchormap.results import Line

OPEN = 3
"""An interval with one end is drawn as an arrow over this factor."""
MOST_TERMS = 6
_TERMS = {"curve": "A bend", "interaction": "An interaction", "time": "A change with time"}


def _ratio_axis(ax: Axes, side: str, ratios: pd.DataFrame) -> None:
    """A log scale with a line at 1. `ratios` has the intervals' two ends. Very wide ones are cut short, but some of
    each is shown."""
    axis, known = (ax.xaxis if side == "x" else ax.yaxis), ratios.replace([0, np.inf], np.nan)
    floor, ceiling = min(0.02, known.iloc[:, 1].min() / OPEN), max(50, known.iloc[:, 0].max() * OPEN)
    low, high = max(min(0.8, known.min(axis=None)), floor), min(max(1.25, known.max(axis=None)), ceiling)
    ax.set(**{f"{side}scale": "log", f"{side}lim": (low / 1.08, high * 1.08)})
    axis.set_major_locator(
        LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 60 else (1,))
    )
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())
    (ax.axvline if side == "x" else ax.axhline)(1, color=MUTED, linewidth=0.6)


def term_effect(result: Explanation, term: int, *, ax: Axes | None = None) -> Axes:
    """A supported term, by its number in `terms`: hazard ratios in the confirming rows, with 95% intervals."""
    effects, ax = table_of(result, Tables.EFFECTS, "a table of features"), axes(ax)
    if (own := effects[effects["term"].isin([term])]).empty:
        raise InputError(f"There is no supported term {term}.")
    is_timed = result.tables[Tables.TERMS].set_index("term").loc[term, "kind"] == "time"
    ends, places = ["hazard_ratio_low", "hazard_ratio_high"], own["context" if is_timed else "value"]
    numbers, levels = pd.to_numeric(places, errors="coerce"), list(dict.fromkeys(places))
    is_line = numbers.notna().all() and len(levels) > 2
    own = own.assign(
        x=numbers if is_line else places.map(levels.index), line="" if is_timed else own["context"].fillna("")
    )
    for at, (name, part) in enumerate(own.groupby("line", sort=False)):
        x, colour = part["x"] + (0 if is_line else 0.1 * at), PALETTE[at]
        ax.plot(
            x,
            part["hazard_ratio"],
            "-" if is_line else "o",
            color=colour,
            label=literal(name, 80, wrap=36),
            markersize=4,
        )
        if is_line:
            ax.fill_between(x, *part[ends].T.to_numpy(), color=colour, alpha=0.15, linewidth=0)
        else:
            ax.vlines(x, *part[ends].T.to_numpy(), color=colour)
    if is_line:
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=5)
    else:
        ax.set_xticks(range(len(levels)), [literal(level, 48, wrap=max(8, 48 // len(levels))) for level in levels])
        ax.set_xlim(-0.5, len(levels) - 0.4)
    if own["line"].nunique() > 1:
        ax.legend(loc="best")
    _ratio_axis(ax, "y", own[ends])
    name = result.tables[Tables.INPUTS].set_index("column").loc[own["feature"].iloc[0], "name"]
    ax.set(xlabel="" if is_timed else literal(name, 100, wrap=50), ylabel="Hazard ratio")
    return ax


def treatment_forest(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """The treatment's hazard ratio in all rows and in each subgroup, with 95% intervals. A hollow mark is a subgroup
    whose difference was not confirmed, or any figure of arms that were not alike. An arrow starts at the bound of a
    ratio that runs off."""
    table = table_of(result, Tables.TREATMENT, "--treatment")
    ax, places = axes(ax, COLUMN, 1 + 0.3 * len(table)), np.arange(len(table))
    is_all, ends = table["subgroup"] == "all", ["hazard_ratio_low", "hazard_ratio_high"]
    colours = np.where(is_all, INK, BLUE)
    (low, high), ratios = table[ends].T.to_numpy(float), table["hazard_ratio"].to_numpy(float)
    low, high = np.where(ratios == 0, high / OPEN, low), np.where(np.isinf(ratios), low * OPEN, high)
    ax.hlines(places, low, high, color=colours)
    for runs_off, tips, marker in ((ratios == 0, low, "<"), (np.isinf(ratios), high, ">")):
        ax.scatter(tips[runs_off], places[runs_off], 22, list(colours[runs_off]), marker=marker, clip_on=False)
    ax.scatter(
        table["hazard_ratio"].replace([0, np.inf], np.nan),
        places,
        22,
        np.where((is_all & (table["verdict"] != "confounded")) | (table["verdict"] == "supported"), colours, "white"),
        marker="s",
        edgecolors=list(colours),
        zorder=3,
    )
    names = table["subgroup"].mask(is_all, f"all {plural(result.noun)}")
    names = table["arm"] + ": " + names if table["arm"].nunique() > 1 else names
    ax.set_yticks(places, [literal(name, 56, wrap=28) for name in names])
    _ratio_axis(ax, "x", pd.DataFrame({"low": low, "high": high}))
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"Hazard ratio against {literal(table['against'].iloc[0], 16)}")
    return ax


def arm_curves(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Each arm's observed risk over time, with its 95% band. The control's is grey."""
    arms = zip(
        table_of(result, Tables.ARM_CURVES, "--treatment").groupby("arm", sort=False), cycle([MUTED, *PALETTE[3:]])
    )
    drawn = [(wrapped(arm_name(str(name), result.summary), 50, 1), own, colour) for (name, own), colour in arms]
    return risk_curves(result, drawn, {}, ax)


def _term_pictures(result: Explanation) -> Iterator[Picture]:
    if Tables.TERMS in result.tables:
        for line in result.tables[Tables.TERMS].query("verdict == 'supported'").head(MOST_TERMS).itertuples():
            draw = partial(term_effect, result, line.term)
            yield picture(f"term{line.term:02}-{line.kind}", _TERMS[line.kind], line.description, draw, height=1.9)


def _treatment_pictures(result: Explanation) -> Iterator[Picture]:
    if (table := result.tables.get(Tables.TREATMENT)) is None:
        return
    reading = (
        "Left of the line, the treatment lowers the hazard. A hollow mark is a subgroup that was not shown to differ."
    )
    if (table["verdict"] == "confounded").any():
        reading = "Left of the line, the arm had the lower hazard. The arms were not alike, so that is not its effect."
    if table["hazard_ratio"].isin([0, np.inf]).any():
        reading += " An arrow starts at the bound of a ratio that can't be estimated, as when an arm has no events."
    draw = partial(treatment_forest, result)
    yield picture("treatment", "The effect, by subgroup", reading, draw, height=0.8 + 0.3 * len(table))


def show(result: Explanation, form: Line | None) -> Shown:
    """`form` is the calculator's."""
    if "comparison" not in (summary := result.summary):
        return Shown()
    tables, lead, said = result.tables, [], []
    if (arms := tables.get(Tables.ARM_CURVES)) is not None:
        height = 2.5 + 0.14 * arms["arm"].nunique()
        lead = [picture("arms", "How each arm fared", OBSERVED, partial(arm_curves, result), height=height)]
    if Tables.TREATMENT in tables and not summary["comparison"]["withheld"]:
        said = list(treatment_findings(summary, tables[Tables.TREATMENT]))
    question = f"What did {model_name('net', summary)} add?"
    # The head never sees the features, so it is their rival and no addition to them.
    question = "Does the head beat the table's columns?" if "head" in summary else question
    sections = [
        *[Section(Place.ASKED, "benefit", "Who benefits?", "beyond.html")] * (Tables.TREATMENT in tables),
        Section(Place.BEYOND, "added", question, "beyond.html"),
        *[Section(Place.BEYOND, "markers", "What do the markers add?", "beyond.html")] * ("markers" in summary),
        Section(Place.CAVEATS, "use", "How would I use it?", "beyond.html"),
    ]
    pictures = {"terms": list(_term_pictures(result)), "treatment": list(_treatment_pictures(result))}
    context = {
        "calculator": form,
        "formula_inputs": formula_inputs(result),
        "treatment_sentences": said,
        "formula_words": formula_words(summary["comparison"]),
        "unconfirmed_in_formula": unconfirmed_in_formula(tables[Tables.TERMS]),
    }
    return Shown(lead, sections, pictures, context)
