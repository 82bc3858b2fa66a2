"""What the explain report and a validation's both show: Table 1, calibration and the decision curve."""

from functools import partial

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import calibration, decision_curve, updated_calibration
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.reuse.validation import Validation
from anchormap.explaining.reuse.wording import row_findings, validation_headline
from anchormap.explaining.summary import noun_of
from anchormap.explaining.telling import SENTENCES
from anchormap.messages import plural
from anchormap.pages.drawing import Picture, picture
from anchormap.pages.rendering import render
from anchormap.results import Line, Result
from anchormap.tables.printing import print_numbers

MOST_LINES = 150


def _cell(line: Line | None) -> str:
    if line is None:
        return "0"
    if not np.isnan(line["share"]):
        return f"{line['count']:,} ({line['share']:.0%})"
    figures = [line[name] for name in ("median", "quartile_1", "quartile_3")]
    return "–" if np.isnan(figures[0]) else "{} ({} to {})".format(*(print_numbers([each])[0] for each in figures))


def table_one(result: Result) -> dict[str, object]:
    """The groups' sizes, and a line for each feature or level with a cell for each group."""
    table = result.tables.get(Tables.CHARACTERISTICS, pd.DataFrame(columns=Tables.CHARACTERISTICS.columns))
    groups, lines = table.groupby("group", sort=False)["rows"].first().to_dict(), []
    for feature, own in table.groupby("feature", sort=False):
        for level, cells in own.groupby("level", sort=False):
            by_group = {line["group"]: line for line in cells.to_dict("records")}
            lines.append(
                (f"{feature}: {level}" if level else feature, [_cell(by_group.get(group)) for group in groups])
            )
        if (gaps := own.groupby("group", sort=False)["gaps"].first()).any():
            lines.append((f"{feature}: missing", [f"{number:,}" for number in gaps]))
    return {"groups": groups, "lines": lines[:MOST_LINES]}


def performance_pictures(result: Explanation | Validation, rows: str) -> list[Picture]:
    pictures, when = [], ", before the update" * (Tables.UPDATE in result.tables)
    if Tables.CALIBRATION in result.tables:
        reading = f"{rows} in groups by their prediction. Points should lie on the diagonal, within their 95% bars."
        reading += " So should the smooth curves, within their bands." * (Tables.CALIBRATION_CURVE in result.tables)
        pictures.append(
            picture("calibration", f"Whether the predictions come true{when}", reading, partial(calibration, result))
        )
    if isinstance(result, Validation) and Tables.UPDATE_CURVE in result.tables:
        reading = "Each row's risk is from an update that didn't see it. The diagonal should lie within the 95% bands."
        pictures.append(
            picture("updated-calibration", "After the update", reading, partial(updated_calibration, result))
        )
    if Tables.DECISION_CURVE in result.tables:
        reading = "Acting on the model helps at those thresholds of risk where its line is above both the others."
        pictures.append(
            picture("decision-curve", f"Whether it helps to decide{when}", reading, partial(decision_curve, result))
        )
    return pictures


def _headline(result: Validation) -> list[str]:
    """The verdict, and any on an update, lead the findings. Doing without columns qualifies all the rest."""
    _, helps, before = result.findings[:3] if "update" in result.summary else ("", "", result.findings[0])
    lacking = any(each.code == Code.MISSING_COLUMNS for each in result.warnings)
    said = [
        before,
        *validation_headline(result.summary, result.tables),
        *[helps.partition(":")[0].rstrip(".") + "."] * bool(helps),
        *["It had to do without some of its columns, as the notes say."] * lacking,
        *row_findings(result.summary),
    ]
    return said[:SENTENCES]


def validation_page(result: Validation) -> tuple[str, list[Picture]]:
    pictures = performance_pictures(result, f"The {plural(noun := noun_of(result.summary))}")
    page = render(
        "validation.html",
        result=result,
        summary=result.summary,
        headline=_headline(result),
        noun=noun,
        nouns=plural(noun),
        pictures=pictures,
        table_one=table_one(result),
    )
    return page, pictures
