"""The calculator of the model in use. It starts at the typical row, and holds no patient's."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from math import isfinite, prod

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import event_name, pairs_in_order
from anchormap.explaining.formula.wording import formula_words
from anchormap.explaining.settings import NewRows
from anchormap.explaining.summary import ExplainSummary, with_outcome
from anchormap.messages import count
from anchormap.models.model import FORMULA
from anchormap.models.updated import Update
from anchormap.models.weights import Description, Hazard, Input, plain_model
from anchormap.pages.printing import print_moment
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


def _recalibrated(description: Description, updates: Sequence[Update], times: Sequence[float]) -> Line:
    """The models' mean log risks, times each cause's slope, meet the last update's baselines. Each model has its own
    periods, so `periods` says which of those holds in each period of the mean."""
    causes, hazards = [], []
    for at in (0, 1):
        own = [each.other if at else each.own for each in updates]
        if (last := own[-1]) is None:
            break
        # An update without other causes forgets what the model knew of them.
        known = [model[at].cuts for model in description if at < len(model) and all(own)]
        cuts = [np.empty(0) if each is None else each for each in known]
        joint = np.unique(np.concatenate([[], *cuts]))
        periods = [each.searchsorted(np.r_[joint, np.inf]).tolist() for each in cuts]
        causes.append({"slope": prod(each.slope for each in own if each), "periods": periods})
        hazards.append(Hazard((), None, (), (), last.baselines, joint))
    return {"causes": causes, "strata": plain_model(hazards, times)["strata"]}


def _strata(names: Iterable[str], summary: ExplainSummary) -> list[str]:
    """Those of several landmarks end in one, which gets its unit."""
    landmarks = summary["history"]["landmarks"] if "history" in summary else []
    moments = {f"{each:.15g}": print_moment(each, summary) for each in landmarks if len(landmarks) > 1}
    return [start + at + moments.get(end, end) for start, at, end in (name.rpartition(" at ") for name in names)]


def calculator(result: Explanation) -> Line | None:
    """All that the page's form and script need."""
    fitted = result.fitted
    if fitted.use == "none" or result.summary.get("withheld"):
        return None
    description = replace(fitted, updates=()).model(NewRows()).description()
    if not 0 < len(inputs := _inputs(description)) <= MOST_INPUTS:
        return None
    has_risks = all(cause.baselines for causes in description for cause in causes)
    if fitted.updates and not has_risks:
        return None
    times = sorted(result.horizons()) if has_risks else []
    return {
        "inputs": _lines(result, inputs.values()),
        "strata": _strata(fitted.strata.levels or (), result.summary) if fitted.strata and times else [],
        "strata_name": fitted.strata and fitted.strata.name,
        "times": times,
        "event": event_name(result.summary),
        "noun": result.summary["settings"].get("noun") or "patient",
        "changes": any(causes[0].cuts is not None for causes in description),
        "models": [plain_model(causes, [] if fitted.updates else times) for causes in description],
        "update": _recalibrated(description, fitted.updates, times) if fitted.updates else None,
    }


def calculator_page(result: Explanation, form: Line) -> str:
    """The form by itself, with what someone who has not seen the report must know of the model."""
    summary, nets = result.summary, sum(len(model["causes"][0]["nets"]) for model in form["models"])
    is_formula, updates = result.fitted.use == "formula", result.fitted.updates
    return render(
        "calculator_page.html",
        summary=summary,
        calculator=form,
        model=formula_words(summary["comparison"]) if is_formula else f"the mean of {count(nets, 'neural net')}",
        cohort=count(with_outcome(summary), result.noun),
        in_order="" if updates or summary["concordance"]["test"] is None else pairs_in_order(summary["concordance"]),
        updated_on=[each.table for each in updates],
        cautions=result.cautions(NewRows()),
        mark=sha256(
            json.dumps([form["models"], form["update"]] if form["update"] else form["models"]).encode()
        ).hexdigest()[:8],
    )
