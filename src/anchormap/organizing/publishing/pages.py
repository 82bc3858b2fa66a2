"""The appeal sheet."""

from anchormap.catalogue.tables import Tables
from anchormap.messages import shorten
from anchormap.organizing.publishing.appeals import GAPS, sentences
from anchormap.pages.drawing import Picture
from anchormap.pages.rendering import render
from anchormap.results import BASE, Line, Sheets

ONE_COLUMN = 24


def _columns(lines: list[Line]) -> list[list[Line]]:
    """Many measures stand in two columns, so that the sheet keeps to one page."""
    half = (len(lines) + 1) // 2
    return [lines] if len(lines) <= ONE_COLUMN else [lines[:half], lines[half:]]


def _subindices(result: Sheets, id: str) -> list[tuple[str, int, float, float]]:
    """A declared index's groups, each with its depth, its weight and the row's sub-index."""
    if (index := result.summary["field"].get("index")) is None:
        return []
    values = result.tables[Tables.SUBINDICES].set_index("id").loc[id]
    return [(*group, value) for group, value in zip(index["groups"], values, strict=True)]


def _sheet(result: Sheets, said: Line) -> Line:
    parts, measures, steps = (
        result.tables[name][result.tables[name]["id"] == said["line"]["id"]]
        for name in (Tables.ATTRIBUTIONS, Tables.PEER_VALUES, Tables.IMPROVEMENTS)
    )
    added = parts.set_index("feature")["contribution"]
    measures = measures.assign(contribution=measures["feature"].map(added), carried=measures.get("carried", False))
    forms = [result.summary["field"]["forms"][name] for name in measures["feature"]]
    measures["form"] = [
        (before, times, after if len(after) < 10 else f" {shorten(after, 8)}") for before, times, after in forms
    ]
    measures["bare"] = [(before, times, after * (after == "%")) for before, times, after in forms]
    measures["total"] = measures.groupby("group")["contribution"].transform("sum")
    measures["bar"] = 50 * measures["contribution"] / (measures["contribution"].abs().max() or 1)
    return said | {
        "steps": steps.merge(measures[["feature", "form", "carried"]]).to_dict("records"),
        "columns": _columns(measures.sort_values(["total", "group", "contribution"]).to_dict("records")),
        "has_gaps": measures["value"].isna().any(),
        "has_carried": measures["carried"].any(),
        "subindices": _subindices(result, said["line"]["id"]),
        "base": added[BASE],
        "gaps": added.get(GAPS, 0.0),
        "added": measures["contribution"].sum(),
    }


def appeal_page(result: Sheets) -> tuple[str, list[Picture]]:
    sheets = [_sheet(result, said) for said in sentences(result.summary, result.tables)]
    return render("appeal.html", result=result, summary=result.summary, sheets=sheets), []
