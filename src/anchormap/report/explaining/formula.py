"""What the report shows of the terms and the treatment."""

from functools import partial

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.report.figures import Picture, picture
from anchormap.workflows.explaining.explanation import Explanation

MOST_DRAWN = 6
_TITLES = {"curve": "A bend", "interaction": "An interaction", "time": "A change with time"}


def term_pictures(result: Explanation) -> list[Picture]:
    if Tables.TERMS not in result.tables:
        return []
    supported = result.tables[Tables.TERMS].query("verdict == 'supported'").head(MOST_DRAWN)
    return [
        picture(
            f"term{line.term:02}-{line.kind}",
            _TITLES[line.kind],
            line.description,
            partial(plot.term_effect, result, line.term),
            height=1.9,
        )
        for line in supported.itertuples()
    ]


def treatment_pictures(result: Explanation) -> list[Picture]:
    if (table := result.tables.get(Tables.TREATMENT)) is None:
        return []
    reading = (
        "Left of the line, the treatment lowers the hazard. A hollow mark is a subgroup that was not shown to differ."
    )
    if (table["verdict"] == "confounded").any():
        reading = "Left of the line, the arm had the lower hazard. The arms were not alike, so that is not its effect."
    if table["hazard_ratio"].isin([0, float("inf")]).any():
        reading += " An arrow starts at the bound of a ratio that can't be estimated, as when an arm has no events."
    return [
        picture(
            "treatment",
            "The effect, by subgroup",
            reading,
            partial(plot.treatment_forest, result),
            height=0.8 + 0.3 * len(table),
        )
    ]
