"""A printable sheet for each patient."""

from functools import partial

import numpy as np

from anchormap.catalogue.tables import Tables
from anchormap.messages import count
from anchormap.plot.patient import contributions_over_time, pixel_contributions, risk_curve
from anchormap.report.figures import Picture, picture
from anchormap.report.pages import render
from anchormap.workflows.result import Line
from anchormap.workflows.sheets import Sheets

SHOWN_FEATURES = 10


def _pictures(result: Sheets, number: int, id: str) -> list[Picture]:
    wanted = (
        (
            Tables.ROW_CURVES in result.tables,
            "curve",
            "The risk over time",
            "A higher line is a worse outlook.",
            risk_curve,
        ),
        (
            result.images is not None,
            "pixels",
            "Which pixels count",
            "Red raises the risk, and blue lowers it.",
            pixel_contributions,
        ),
        (
            Tables.RISK_ATTRIBUTIONS in result.tables and result.images is None,
            "over-time",
            "What counts when",
            "Above zero, a feature raises the risk by that time.",
            contributions_over_time,
        ),
    )
    return [
        picture(f"row{number:02}-{name}", title, reading, partial(draw, result, id), height=2.5)
        for has, name, title, reading, draw in wanted
        if has
    ]


def _parts(result: Sheets, id: str) -> list[Line]:
    """The strongest contributions and then the rest as one, each with its bar and its points at the main horizon."""
    own = result.attributions.query("id == @id").assign(points=np.nan)
    if (over_time := result.tables.get(Tables.RISK_ATTRIBUTIONS)) is not None:
        at_horizon = over_time[(over_time["id"] == id) & (over_time["time"] == result.summary["horizons"][0])]
        own["points"] = 100 * at_horizon["contribution"].to_numpy()
    lines, rest = own.head(SHOWN_FEATURES + 1).to_dict("records"), own.iloc[SHOWN_FEATURES + 1 :]
    if len(rest):
        sums = rest[["contribution", "points"]].sum(min_count=1).to_dict()
        lines.append({"feature": f"({count(len(rest), 'other feature')})", "value": None} | sums)
    widest = max(abs(line["contribution"]) for line in lines[1:]) or 1
    return [line | {"bar": 50 * line["contribution"] / widest} for line in lines]


def patient_page(result: Sheets) -> tuple[str, list[Picture]]:
    sheets: list[Line] = []
    tables = result.tables
    for at, line in enumerate(tables[Tables.ROWS].to_dict("records")):
        id, curve = line["id"], tables.get(Tables.ROW_CURVES)
        risks = (
            []
            if curve is None
            else curve[(curve["id"] == id) & curve["time"].isin(result.summary["horizons"])].to_dict("records")
        )
        positions = tables[Tables.POSITIONS].query("id == @id").to_dict("records")
        sheet = {"line": line, "risks": risks, "parts": _parts(result, id), "positions": positions}
        changed = tables[Tables.WHAT_IF].iloc[at]["log_risk"] if Tables.WHAT_IF in tables else None
        sheets.append(sheet | {"changed": changed, "pictures": _pictures(result, at + 1, id)})
    page = render("patient.html", result=result, summary=result.summary, sheets=sheets)
    return page, [each for sheet in sheets for each in sheet["pictures"]]
