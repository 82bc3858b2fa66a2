"""The page of `compare`."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anchormap.arrays import sample
from anchormap.messages import plural
from anchormap.organizing.publishing.comparison import SIDES, Comparison, change_digits, furthest
from anchormap.organizing.scoring.bands import ChangeFlag
from anchormap.pages.drawing import BLUE, MUTED, ORANGE, Picture, dots, picture
from anchormap.pages.rendering import packed, render, rounded, texts

LISTED, UNCLEAR_LISTED, DRAWN = 25, 5, 5_000
_FIGURES = ["score_before", "score", "change", "change_low", "change_high", "beyond_shift", "beyond_low", "beyond_high"]
_WORDS = ["band_before", "band", "verdict", "against_field", "flag"]
_PLAIN = {"above": "above the field's shift", "below": "below the field's shift", "level": "with the field"}


def _draw(changes: pd.DataFrame, median: float | None, ax: Axes) -> None:
    drawn = changes.iloc[sample(np.flatnonzero(changes["change"].notna()), DRAWN, seed=0)]
    sides = drawn["against_field"].where(drawn["against_field"].isin(list(SIDES)), "others")
    for side, colour, marker in (("others", MUTED, "o"), ("ahead", BLUE, "^"), ("behind", ORANGE, "v")):
        if len(own := drawn[sides == side]):
            style = {"color": colour, "marker": marker, "s": 9, "alpha": 0.35 if side == "others" else 0.9}
            dots(ax, own["score_before"], own["change"], label=side, **style)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    if median is not None:
        ax.axhline(median, color="black", linewidth=0.9, linestyle="--", label="median")
    ax.set(xlabel="Score before", ylabel="Change")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, columnspacing=0.8, handletextpad=0.2
        )


def _shown(changes: pd.DataFrame) -> pd.DataFrame:
    """Each row with its name, or else its first describing column. An older result may lack some columns."""
    describing = sorted(
        changes.columns[1 : changes.columns.get_loc("score_before")], key=lambda name: "name" not in name.lower()
    )
    words = changes.reindex(columns=_WORDS).astype(object).fillna({"against_field": "unclear"}).fillna("")
    words["against_field"] = words["against_field"].replace(_PLAIN)
    return (
        changes.reindex(columns=["id", *_FIGURES])
        .join(words)
        .assign(about=texts(changes[describing[0]]) if describing else "")
    )


def comparison_page(result: Comparison) -> tuple[str, list[Picture]]:
    changes, nouns, moved = _shown(result.changes), plural(result.noun), result.summary.get("field")
    reading = f"Each mark is a {result.noun}. Only one that moved far more than is usual is marked ahead or behind."
    pictures = [picture("changes", "Changes", reading, partial(_draw, changes, moved["median"] if moved else None))]
    lists = {}
    for side, words in SIDES.items() if moved else ():
        rows = furthest(changes, side)
        if (rows["against_field"] == side).all():
            lists[f"Clearly {words} the field"] = rows
        else:
            lists[f"Furthest {words} the field"] = rows[:UNCLEAR_LISTED]
    if not moved:
        lists["Clearly better"] = changes[changes["verdict"] == "better"].nlargest(LISTED, "change_low")
        lists["Clearly worse"] = changes[changes["verdict"] == "worse"].nsmallest(LISTED, "change_high")
    lists[f"New {nouns}"] = changes[changes["flag"] == ChangeFlag.NEW]
    lists[f"{nouns.capitalize()} that are gone"] = changes[changes["flag"] == ChangeFlag.GONE]
    digits = change_digits(changes)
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
        nouns=nouns,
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
