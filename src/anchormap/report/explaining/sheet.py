"""A printable sheet for each patient."""

from functools import partial

import numpy as np

from anchormap.catalogue.tables import Tables
from anchormap.messages import count
from anchormap.plot.courses import landmark_risks, patient_readings
from anchormap.plot.patient import contributions_over_time, pixel_contributions, risk_curve
from anchormap.report.figures import Picture, picture
from anchormap.report.pages import render
from anchormap.workflows.result import Line
from anchormap.workflows.sheets import Sheets

SHOWN_FEATURES, SHOWN_MEASURES = 10, 6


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


def _history_pictures(result: Sheets, number: int, id: str) -> list[Picture]:
    """The readings are those of the measures that count most, or that moved the risk most."""
    if Tables.MEASUREMENTS not in result.tables:
        return []
    tables, pictures = result.tables, []
    measured = set(tables[Tables.MEASUREMENTS].query("id == @id")["measure"])
    moved = [name for line in _moves(result, id) for name, _ in line["moves"][:1]]
    names = [
        name for name in dict.fromkeys([*moved, *result.attributions.query("id == @id")["feature"]]) if name in measured
    ]
    if tables[Tables.LANDMARK_RISKS].query("id == @id")["risk"].count() > 1:
        reading = "At each landmark, by what was known then."
        pictures.append(
            picture(
                f"row{number:02}-landmarks",
                "How the risk moved",
                reading,
                partial(landmark_risks, result, id),
                height=2.5,
            )
        )
    reading = "The measures that count most for this patient. A dotted line is a landmark."
    for start in range(0, min(len(names), SHOWN_MEASURES), 3):
        panels = [partial(patient_readings, result, id, name) for name in names[start : start + 3]]
        title = "What else was measured" if start else "What was measured"
        pictures.append(picture(f"row{number:02}-readings{start // 3 + 1}", title, reading, panels, height=1.15))
    return pictures


def _moves(result: Sheets, id: str) -> list[Line]:
    """Each landmark, with the measures that have moved the risk most since the one before."""
    if Tables.MOVES not in result.tables:
        return []
    moves = result.tables[Tables.MOVES].query("id == @id and abs(change) >= 0.005")
    return [
        line
        | {"moves": moves.loc[moves["landmark"] == line["landmark"], ["feature", "change"]].head(3).to_numpy().tolist()}
        for line in result.tables[Tables.LANDMARK_RISKS].query("id == @id").to_dict("records")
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
        sheets.append(
            sheet
            | {
                "changed": changed,
                "moves": _moves(result, id),
                "pictures": [*_pictures(result, at + 1, id), *_history_pictures(result, at + 1, id)],
            }
        )
    page = render("patient.html", result=result, summary=result.summary, sheets=sheets)
    return page, [each for sheet in sheets for each in sheet["pictures"]]
