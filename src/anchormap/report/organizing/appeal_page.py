"""A printable sheet for each row that appeals its score."""

from anchormap.catalogue.tables import Tables
from anchormap.messages import shorten
from anchormap.report.figures import Picture
from anchormap.report.pages import render
from anchormap.workflows.organizing.why import GAPS
from anchormap.workflows.organizing.wording.appeal import next_band, noted, standing, what_if
from anchormap.workflows.result import Line
from anchormap.workflows.sheets import BASE, Sheets

ONE_COLUMN = 24


def _columns(lines: list[Line]) -> list[list[Line]]:
    """Many measures stand in two columns, so that the sheet keeps to one page."""
    half = (len(lines) + 1) // 2
    return [lines] if len(lines) <= ONE_COLUMN else [lines[:half], lines[half:]]


def _sheet(result: Sheets, at: int, line: Line) -> Line:
    parts, measures, steps = (
        result.tables[name][result.tables[name]["id"] == line["id"]]
        for name in (Tables.ATTRIBUTIONS, Tables.PEER_VALUES, Tables.IMPROVEMENTS)
    )
    added, summary = parts.set_index("feature")["contribution"], result.summary
    measures = measures.assign(contribution=measures["feature"].map(added))
    forms = [
        summary["field"].get("forms", {}).get(line.feature, ["", 1, f" {line.unit}"]) for line in measures.itertuples()
    ]
    measures["form"] = [
        (before, times, after if len(after) < 10 else f" {shorten(after, 8)}") for before, times, after in forms
    ]
    measures["bare"] = [(before, times, after * (after == "%")) for before, times, after in forms]
    measures["total"] = measures.groupby("group")["contribution"].transform("sum")
    measures["bar"] = 50 * measures["contribution"] / (measures["contribution"].abs().max() or 1)
    return {
        "line": line,
        "standing": standing(line, summary["field"]),
        "noted": noted(line),
        "next_band": next_band(line, steps, summary["field"]),
        "what_if": summary["changes"] and what_if(result.tables[Tables.WHAT_IF].to_dict("records")[at], line, summary),
        "steps": steps.merge(measures[["feature", "form"]]).to_dict("records"),
        "columns": _columns(measures.sort_values(["total", "group", "contribution"]).to_dict("records")),
        "base": added[BASE],
        "gaps": added.get(GAPS, 0.0),
        "added": measures["contribution"].sum(),
    }


def appeal_page(result: Sheets) -> tuple[str, list[Picture]]:
    sheets = [_sheet(result, at, line) for at, line in enumerate(result.tables[Tables.SCORES].to_dict("records"))]
    return render("appeal.html", result=result, summary=result.summary, sheets=sheets), []
