"""The appeal sheet, and the page of `compare`."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.arrays import sample
from anchormap.catalogue.tables import Tables
from anchormap.messages import plural, shorten
from anchormap.organizing.publishing.appeals import GAPS, sentences
from anchormap.organizing.publishing.comparison import Comparison
from anchormap.organizing.scoring.bands import ChangeFlag
from anchormap.pages.drawing import BLUE, MUTED, ORANGE, Picture, dots, picture
from anchormap.pages.rendering import packed, render, rounded, texts
from anchormap.results import BASE, Line, Sheets

ONE_COLUMN = 24


def _columns(lines: list[Line]) -> list[list[Line]]:
    """Many measures stand in two columns, so that the sheet keeps to one page."""
    half = (len(lines) + 1) // 2
    return [lines] if len(lines) <= ONE_COLUMN else [lines[:half], lines[half:]]


def _sheet(result: Sheets, said: Line) -> Line:
    parts, measures, steps = (
        result.tables[name][result.tables[name]["id"] == said["line"]["id"]]
        for name in (Tables.ATTRIBUTIONS, Tables.PEER_VALUES, Tables.IMPROVEMENTS)
    )
    added = parts.set_index("feature")["contribution"]
    measures = measures.assign(contribution=measures["feature"].map(added))
    forms = [result.summary["field"]["forms"][name] for name in measures["feature"]]
    measures["form"] = [
        (before, times, after if len(after) < 10 else f" {shorten(after, 8)}") for before, times, after in forms
    ]
    measures["bare"] = [(before, times, after * (after == "%")) for before, times, after in forms]
    measures["total"] = measures.groupby("group")["contribution"].transform("sum")
    measures["bar"] = 50 * measures["contribution"] / (measures["contribution"].abs().max() or 1)
    return said | {
        "steps": steps.merge(measures[["feature", "form"]]).to_dict("records"),
        "columns": _columns(measures.sort_values(["total", "group", "contribution"]).to_dict("records")),
        "base": added[BASE],
        "gaps": added.get(GAPS, 0.0),
        "added": measures["contribution"].sum(),
    }


def appeal_page(result: Sheets) -> tuple[str, list[Picture]]:
    sheets = [_sheet(result, said) for said in sentences(result.summary, result.tables)]
    return render("appeal.html", result=result, summary=result.summary, sheets=sheets), []


LISTED, DRAWN = 25, 5_000
_FIGURES = ["score_before", "score", "change", "change_low", "change_high"]
_WORDS = ["band_before", "band", "verdict", "flag"]


def _draw(changes: pd.DataFrame, ax: Axes) -> None:
    drawn = changes.iloc[sample(np.flatnonzero(changes["change"].notna()), DRAWN, seed=0)]
    for verdict, colour, marker in (("unclear", MUTED, "o"), ("better", BLUE, "^"), ("worse", ORANGE, "v")):
        own = drawn[drawn["verdict"] == verdict]
        style = {"color": colour, "marker": marker, "s": 9, "alpha": 0.35 if verdict == "unclear" else 0.9}
        dots(ax, own["score_before"], own["change"], label=verdict, **style)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    ax.set(xlabel="Score before", ylabel="Change")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, columnspacing=0.8, handletextpad=0)


def _shown(changes: pd.DataFrame) -> pd.DataFrame:
    """Each row with its name, or else its first describing column."""
    describing = sorted(
        changes.columns[1 : changes.columns.get_loc("score_before")], key=lambda name: "name" not in name.lower()
    )
    words = changes.reindex(columns=_WORDS).astype(object).fillna("")
    return changes[["id", *_FIGURES]].join(words).assign(about=texts(changes[describing[0]]) if describing else "")


def comparison_page(result: Comparison) -> tuple[str, list[Picture]]:
    changes, nouns = _shown(result.changes), plural(result.noun)
    reading = f"Each mark is a {result.noun}. Only a change beyond chance is called better or worse."
    pictures = [picture("changes", "Changes", reading, partial(_draw, changes))]
    verdict, flag = changes["verdict"], changes["flag"]
    lists = {
        "Clearly better": changes[verdict == "better"].nlargest(LISTED, "change_low"),
        "Clearly worse": changes[verdict == "worse"].nsmallest(LISTED, "change_high"),
        f"New {nouns}": changes[flag == ChangeFlag.NEW],
        f"{nouns.capitalize()} that are gone": changes[flag == ChangeFlag.GONE],
    }
    digits = int(np.clip(2 - np.floor(np.log10(3 * changes["score_before"].std() or 1)), 0, 9))
    data = {"ids": changes["id"].astype(str).tolist(), "names": changes["about"].tolist(), "digits": digits}
    data |= {
        "figures": [rounded(changes[name], digits) for name in _FIGURES],
        "words": [changes[name].tolist() for name in _WORDS],
    }
    page = render(
        "comparison.html",
        result=result,
        summary=result.summary,
        noun=result.noun,
        pictures=pictures,
        lists={title: rows.head(LISTED).to_dict("records") for title, rows in lists.items() if len(rows)},
        listed=LISTED,
        digits=digits,
        data=packed(data),
        measures=result.measures.sort_values("status", key=lambda status: status == "steady", kind="stable").to_dict(
            "records"
        ),
    )
    return page, pictures
