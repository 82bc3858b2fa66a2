"""A printable sheet for each patient."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from anchormap.attribution.shapley import PATCHES, patches
from anchormap.catalogue.tables import Tables
from anchormap.explaining.histories.figures import history_pictures, landmark_moves
from anchormap.messages import count
from anchormap.pages.drawing import BLUE, MUTED, ORANGE, PALETTE, Picture, axes, colour_bar, literal, picture
from anchormap.pages.printing import print_cell
from anchormap.pages.rendering import render
from anchormap.results import Line, Sheets

SHOWN_OVER_TIME = 5


def _time_axis(ax: Axes, result: Sheets, times: pd.Series) -> None:
    unit = result.summary["time_unit"]
    ax.set(xlim=(times.min(), times.max()), xlabel=f"Time ({literal(unit, 20)})" if unit else "Time")


def risk_curve(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """The patient's predicted risk over time, beside the cohort's observed."""
    own, ax = result.tables[Tables.ROW_CURVES].query("id == @id"), axes(ax)
    styles = {
        "risk": (f"this {literal(result.summary.get('noun', 'patient'), 20)}", ORANGE, "-"),
        "what_if": ("what if", BLUE, "--"),
        "cohort": ("the cohort", MUTED, ":"),
    }
    for name, (label, colour, line) in styles.items():
        if name in own and own[name].notna().any():
            ax.step(own["time"], own[name], where="post", color=colour, linestyle=line, label=label)
    _time_axis(ax, result, own["time"])
    ax.set(ylim=(0, None), ylabel="Risk of the event")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="best")
    return ax


def contributions_over_time(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """What the strongest features add to the risk by each time."""
    own, ax = result.tables[Tables.RISK_ATTRIBUTIONS].query("id == @id and feature != '(base)'"), axes(ax)
    lines = []
    for name, colour in zip(names := own["feature"].unique()[:SHOWN_OVER_TIME], PALETTE, strict=False):
        part = own[own["feature"] == name]
        lines += ax.plot(part["time"], 100 * part["contribution"], color=colour)
    ax.axhline(0, color=MUTED, linewidth=0.6)
    _time_axis(ax, result, own["time"])
    ax.set_ylabel("Points of risk added")
    labels = [literal(result.summary["names"].get(name, name), 40, wrap=20) for name in names]
    ax.legend(
        lines,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=2,
        handlelength=1,
        columnspacing=1,
    )
    return ax


def pixel_contributions(result: Sheets, id: str, *, ax: Axes | None = None) -> Axes:
    """The image, with the patches that raise the risk in red and those that lower it in blue."""
    assert result.images is not None
    image, ax = result.images[list(result.tables[Tables.ROWS]["id"]).index(id)], axes(ax)
    own = result.attributions.query("id == @id").set_index("feature")["contribution"]
    values = np.array([own[f"patch {at // PATCHES + 1},{at % PATCHES + 1}"] for at in range(PATCHES**2)])
    ax.imshow(image.mean(axis=2), cmap="gray")
    limit = np.abs(values).max() or 1
    shown = ax.imshow(values[patches(image.shape)], cmap="RdBu_r", vmin=-limit, vmax=limit, alpha=0.6)
    ax.set(xticks=[], yticks=[])
    colour_bar(ax, shown, "Added to the log risk")
    return ax


SHOWN_FEATURES = 10
# How the players start that have no value of their own.
NO_COLUMNS = ("(", "patch ", "along ", "the rest of ")
Own = dict[str, pd.DataFrame]
"""One patient's lines of each table."""


def _pictures(result: Sheets, own: Own, key: str, id: str) -> Iterator[Picture]:
    if Tables.ROW_CURVES in own:
        reading, draw = "A higher line is a worse outlook.", partial(risk_curve, result, id)
        yield picture(f"{key}-curve", "The risk over time", reading, draw, height=2.5)
    if result.images is not None:
        reading, draw = "Red raises the risk, and blue lowers it.", partial(pixel_contributions, result, id)
        yield picture(f"{key}-pixels", "Which pixels count", reading, draw, height=2.5)
    elif Tables.RISK_ATTRIBUTIONS in own:
        reading = "Above zero, a feature raises the risk by that time."
        draw = partial(contributions_over_time, result, id)
        yield picture(f"{key}-over-time", "What counts when", reading, draw, height=2.5)
    yield from history_pictures(result, own, key, id)


def _parts(own: Own, horizons: Sequence[float]) -> list[Line]:
    """The strongest contributions and then the rest as one, each with its bar and its points at the main horizon."""
    parts = own[Tables.ATTRIBUTIONS].assign(points=np.nan)
    if (over_time := own.get(Tables.RISK_ATTRIBUTIONS)) is not None:
        parts["points"] = 100 * over_time.loc[over_time["time"] == horizons[0], "contribution"].to_numpy()
    parts["is_missing"] = parts["value"].isna() & ~parts["feature"].str.startswith(NO_COLUMNS)
    lines, rest = parts.head(SHOWN_FEATURES + 1).to_dict("records"), parts.iloc[SHOWN_FEATURES + 1 :]
    if len(rest):
        sums = rest[["contribution", "points"]].sum(min_count=1).to_dict()
        name, missing = f"({count(len(rest), 'other feature')})", list(rest["feature"][rest["is_missing"]])
        lines.append({"feature": name, "value": None, "is_missing": False, "missing": missing} | sums)
    widest = max(abs(line["contribution"]) for line in lines[1:]) or 1
    return [line | {"bar": 50 * line["contribution"] / widest} for line in lines]


def _shift(move: Line) -> str:
    """What a measure's last value did between two landmarks. Its other summaries may have moved while that stayed."""
    before, after = (
        print_cell(each) if isinstance(each := move.get(name), str) else "" for name in ("before", "after")
    )
    if not after:
        return ""
    if before in ("", after):
        return f"stayed at {after}" if before else f"was first measured, at {after}"
    change = np.diff(pd.to_numeric([before, after], errors="coerce")).item()
    return f"{'rose' if change > 0 else 'fell' if change < 0 else 'went'} from {before} to {after}"


def _moves(own: Own) -> list[Line]:
    """Each landmark, with the measures that moved the risk most, in their own values and as hazard ratios."""
    lines = landmark_moves(own)
    for line in lines:
        moves = (
            own[Tables.MOVES][own[Tables.MOVES]["landmark"] == line["landmark"]].set_index("feature").to_dict("index")
        )
        line["moves"] = [(name, _shift(moves[name]), np.exp(change)) for name, change in line["moves"]]
    return lines


def _read_at(own: Own, landmark: float | None) -> dict[str, float]:
    """When each measure was last read by the landmark."""
    if Tables.MEASUREMENTS not in own:
        return {}
    return own[Tables.MEASUREMENTS].query("time <= @landmark").groupby("measure")["time"].max().to_dict()


def _sheet(result: Sheets, at: int, line: Line) -> Line:
    tables, horizons = result.tables, result.summary.get("horizons", ())
    own = {name: table[table["id"] == line["id"]] for name, table in tables.items() if "id" in table}
    curve, landmark = own.get(Tables.ROW_CURVES), line.get("landmark", result.summary.get("landmark"))
    return {
        "line": line,
        "risks": [] if curve is None else curve[curve["time"].isin(horizons)].to_dict("records"),
        "parts": _parts(own, horizons),
        "positions": own[Tables.POSITIONS].to_dict("records"),
        "changed": tables[Tables.WHAT_IF].iloc[at].to_dict() if Tables.WHAT_IF in tables else None,
        "landmark": landmark,
        "read_at": _read_at(own, landmark),
        "moves": _moves(own),
        "pictures": list(_pictures(result, own, f"row{at + 1:02}", line["id"])),
    }


def patient_page(result: Sheets) -> tuple[str, list[Picture]]:
    sheets = [_sheet(result, at, line) for at, line in enumerate(result.tables[Tables.ROWS].to_dict("records"))]
    noun = result.summary.get("noun", "patient")
    page = render("patient.html", result=result, summary=result.summary, sheets=sheets, noun=noun)
    return page, [each for sheet in sheets for each in sheet["pictures"]]
