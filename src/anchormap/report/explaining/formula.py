"""What the report shows of the terms, the treatment and the formula, with its calculator."""

from dataclasses import asdict
from functools import partial

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.report.figures import Picture, picture
from anchormap.tables.printing import print_numbers
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.result import Line

MOST_DRAWN = 6
FINER = 10
"""A typical value is printed this much more finely than others, so that the calculator starts at a ratio of 1.00."""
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


def calculator(result: Explanation) -> dict[str, object] | None:
    """All that the page's script needs. It starts at the typical row, and holds no patient's. Where no model is
    recommended there is none."""
    comparison = result.summary.get("comparison")
    if (
        (formula := result.fitted.formula) is None
        or not comparison
        or comparison["withheld"]
        or comparison["use"] == "none"
    ):
        return None
    names, inputs = result.tables[Tables.INPUTS].set_index("column")["name"], []
    factors = [factor for piece in formula.pieces for factor in piece]
    for at in dict.fromkeys(factor.feature for factor in factors):
        coding, own = formula.codings[at], [factor for factor in factors if factor.feature == at]
        numbers, used = [each for each in own if each.level is None], {each.level for each in own}
        line: Line = {
            "feature": at,
            "column": coding.name,
            "name": names.get(coding.name, coding.name),
            "levels": coding.levels,
        }
        if numbers:
            values = numbers[0].fill, min(each.low for each in numbers), max(each.high for each in numbers)
            line |= zip(("start", "low", "high"), print_numbers(values, spread=coding.scale / FINER), strict=True)
        else:
            line["start"] = next((place for place in range(len(coding.levels or ())) if place not in used), "")
        inputs.append(line)
    baseline = result.tables[Tables.FORMULA_BASELINE].fillna({"stratum": ""})
    return {
        "inputs": inputs,
        "strata": list(dict.fromkeys(baseline["stratum"])),
        "times": list(dict.fromkeys(baseline["time"])),
        "hazards": [list(own["cumulative_hazard"]) for _, own in baseline.groupby("stratum", sort=False)],
        "pieces": [
            [coefficient, [asdict(factor) for factor in piece]]
            for coefficient, piece in zip(formula.coefficients.tolist(), formula.pieces, strict=True)
        ],
    }
