"""The page that sets two models side by side."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from anchormap.catalogue.tables import Tables
from anchormap.explaining.audit.comparison import ModelComparison
from anchormap.messages import plural
from anchormap.pages.drawing import BLUE, MUTED, ORANGE, Picture, axes, picture, table_of, wrapped
from anchormap.pages.rendering import render


def compared_concordance(result: ModelComparison, *, ax: Axes | None = None) -> Axes:
    """Both models' concordance on the same pairs, within any nuisance and regardless of it."""
    lines, ax = table_of(result, Tables.COMPARED_MODELS, "both models' risks").to_dict("records"), axes(ax)
    places = [at + at // 2 / 2 for at in range(len(lines))]
    for at, line in enumerate(lines):
        colour = (BLUE, ORANGE)[at % 2]
        ax.hlines(places[at], line["concordance_low"], line["concordance_high"], color=colour)
        ax.plot(line["concordance"], places[at], "o", color=colour, markersize=4)
    scopes = [f"\n{wrapped('within ' + line['within'], 20, 1)}" if line["within"] else "" for line in lines]
    ax.set_yticks(places, [wrapped(line["result"], 20, 2) + scope for line, scope in zip(lines, scopes, strict=True)])
    ax.axvline(0.5, color=MUTED, linewidth=0.6, zorder=0)
    ax.set(xlabel="Concordance", ylim=(np.max(places) + 0.6, -0.6))
    ax.tick_params(axis="y", length=0)
    return ax


def model_comparison_page(result: ModelComparison) -> tuple[str, list[Picture]]:
    reading = "The share of pairs that each model puts in the right order, with its 95% interval. The line is chance."
    draw, height = partial(compared_concordance, result), 0.8 + 0.4 * len(result.models)
    pictures = [] if result.models.empty else [picture("concordance", "The same pairs", reading, draw, height=height)]
    nouns = plural(result.summary["noun"])
    return render("two_models.html", result=result, summary=result.summary, nouns=nouns, pictures=pictures), pictures
