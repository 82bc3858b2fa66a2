"""The calculator of the model in use. It starts at the typical row, and holds no patient's."""

import json
from collections.abc import Iterable, Sequence
from hashlib import sha256
from math import isfinite

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import pairs_in_order
from anchormap.explaining.formula.wording import formula_words
from anchormap.explaining.settings import NewRows
from anchormap.explaining.summary import with_outcome
from anchormap.messages import count
from anchormap.models.model import FORMULA
from anchormap.models.weights import Description, Input, plain_model
from anchormap.pages.rendering import render
from anchormap.results import Line
from anchormap.tables.printing import print_numbers

# Nobody types more than this into a form.
MOST_INPUTS = 60
FINER = 10
"""A typical value is printed this much more finely than others, so that the calculator starts at a ratio of 1.00."""


def _inputs(description: Description) -> dict[str, list[Input]]:
    """Each column, as every model and cause reads it."""
    found: dict[str, list[Input]] = {}
    for each in (each for causes in description for cause in causes for each in cause.inputs):
        found.setdefault(each.coding.name, []).append(each)
    return found


def _line(readings: Sequence[Input], name: str, *, is_yes_or_no: bool) -> Line:
    """A field. Its `gaps` are the spans of numbers that were codes for a gap in the first table."""
    first, coding = readings[0], readings[0].coding
    line: Line = {"column": coding.name, "name": name, "typical": first.typical, "levels": None}
    if coding.levels is not None:
        levels = sorted({level for each in readings for level in each.coding.levels or ()})
        return line | {"levels": levels, "start": levels.index(str(first.typical)) if levels else ""}
    codes = pd.to_numeric(pd.Series(coding.missing, dtype=object), errors="coerce").dropna().tolist()
    line |= {"gaps": list(zip(codes, codes, strict=True)), "is_yes_or_no": is_yes_or_no}
    line["possible"] = [end if isfinite(end) else None for end in coding.possible]
    numbers = [float(each) for each in (first.typical, first.low, first.high) if each is not None]
    return line | dict(zip(("start", "low", "high"), print_numbers(numbers, spread=coding.scale / FINER), strict=False))


def _lines(result: Explanation, inputs: Iterable[Sequence[Input]]) -> list[Line]:
    """In the table's order."""
    names = dict(zip(*(result.tables[Tables.INPUTS][each] for each in ("column", "name")), strict=True))
    places = {column: at for at, column in enumerate(result.fitted.known_columns)}
    described = result.tables.get(Tables.CHARACTERISTICS, pd.DataFrame(columns=["feature", "level"]))
    levels = described.groupby("feature")["level"].agg(set).to_dict()
    named = ((each, names.get(each[0].coding.name, each[0].coding.name)) for each in inputs)
    lines = (_line(each, name, is_yes_or_no=levels.get(name) == {"0", "1"}) for each, name in named)
    return sorted(lines, key=lambda line: places.get(line["column"], len(places)))


def formula_inputs(result: Explanation) -> list[Line]:
    """The formula's own fields, whichever model is in use. Its terms count from their `start`s."""
    if FORMULA not in (models := result.fitted.models):
        return []
    return _lines(result, ([each] for each in models[FORMULA][0].description()[0][0].inputs))


def calculator(result: Explanation) -> Line | None:
    """All that the page's form and script need."""
    fitted = result.fitted
    if fitted.use == "none" or result.summary.get("withheld"):
        return None
    description = fitted.model(NewRows()).description()
    if not 0 < len(inputs := _inputs(description)) <= MOST_INPUTS:
        return None
    has_risks = all(cause.baselines for causes in description for cause in causes)
    times = sorted(result.horizons()) if has_risks else []
    return {
        "inputs": _lines(result, inputs.values()),
        "strata": list(fitted.strata.levels or ()) if fitted.strata and times else [],
        "strata_name": fitted.strata and fitted.strata.name,
        "times": times,
        "noun": result.summary["settings"].get("noun") or "patient",
        "changes": any(causes[0].cuts is not None for causes in description),
        "models": [plain_model(causes, times) for causes in description],
    }


def calculator_page(result: Explanation, form: Line) -> str:
    """The form by itself, with what someone who has not seen the report must know of the model."""
    summary, nets = result.summary, sum(len(model["causes"][0]["nets"]) for model in form["models"])
    is_formula = result.fitted.use == "formula"
    return render(
        "calculator_page.html",
        summary=summary,
        calculator=form,
        model=formula_words(summary["comparison"]) if is_formula else f"the mean of {count(nets, 'neural net')}",
        cohort=count(with_outcome(summary), result.noun),
        in_order="" if summary["concordance"]["test"] is None else pairs_in_order(summary["concordance"]),
        cautions=result.cautions(NewRows()),
        mark=sha256(json.dumps(form["models"]).encode()).hexdigest()[:8],
    )
