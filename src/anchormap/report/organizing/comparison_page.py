"""The page of `compare`."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.arrays import sample
from anchormap.plot.style import BLUE, MUTED, ORANGE, dots
from anchormap.ratings.flags import ChangeFlag
from anchormap.report.figures import Picture, picture
from anchormap.report.pages import render
from anchormap.workflows.organizing.comparison import Comparison
from anchormap.workflows.result import Line

LISTED, DRAWN = 25, 5_000


def _draw(changes: pd.DataFrame, ax: Axes) -> None:
    drawn = changes.iloc[sample(np.flatnonzero(changes["change"].notna()), DRAWN, seed=0)]
    for verdict, colour, marker in (("unclear", MUTED, "o"), ("better", BLUE, "^"), ("worse", ORANGE, "v")):
        own = drawn[drawn["verdict"] == verdict]
        style = {"color": colour, "marker": marker, "s": 9, "alpha": 0.35 if verdict == "unclear" else 0.9}
        dots(ax, own["score_before"], own["change"], label=verdict, **style)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    ax.set(xlabel="Score before", ylabel="Change")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, columnspacing=0.8, handletextpad=0)


def _listed(rows: pd.DataFrame) -> list[Line]:
    """Each row with its first describing column, which is usually its name."""
    shown, describing = rows.head(LISTED), list(rows.columns[1 : rows.columns.get_loc("score_before")])
    about = shown[describing[0]].fillna("") if describing else [""] * len(shown)
    return [line | {"about": text} for line, text in zip(shown.to_dict("records"), about, strict=True)]


def comparison_page(result: Comparison) -> tuple[str, list[Picture]]:
    changes, reading = (
        result.changes,
        "Each mark is a row. A verdict needs a 90% interval that lies wholly above or below zero.",
    )
    pictures = [picture("changes", "Changes", reading, partial(_draw, changes))]
    verdict, flag = changes["verdict"], changes["flag"]
    gains = (changes["score"] - changes["score_before"] - changes["change"].fillna(0))[
        flag.isin([ChangeFlag.FEWER, ChangeFlag.NONE_SHARED])
    ]
    lists = {
        "Clearly better": changes[verdict == "better"].nlargest(LISTED, "change_low"),
        "Clearly worse": changes[verdict == "worse"].nsmallest(LISTED, "change_high"),
        "Scores that rose as measures were withdrawn": changes.loc[gains[gains > 0].nlargest(LISTED).index],
        "New rows": changes[flag == ChangeFlag.NEW],
        "Rows that are gone": changes[flag == ChangeFlag.GONE],
    }
    measures = result.measures.sort_values("status", key=lambda status: status == "steady", kind="stable")
    page = render(
        "comparison.html",
        result=result,
        summary=result.summary,
        pictures=pictures,
        lists={title: _listed(rows) for title, rows in lists.items() if len(rows)},
        listed=LISTED,
        measures=measures.to_dict("records"),
    )
    return page, pictures
