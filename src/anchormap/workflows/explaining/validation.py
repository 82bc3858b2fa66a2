"""A saved result, judged on another cohort."""

from dataclasses import astuple, dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anchormap.anchors.verdicts import LEVEL, holm
from anchormap.arrays import Matrix, unit_rows
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.calibration import make_calibration
from anchormap.models.evaluation import concordance
from anchormap.models.performance import performance_tables
from anchormap.models.predictions import log_risk_of, pool_predictions
from anchormap.runtime import Runtime
from anchormap.settings import OutcomeColumns, Reading, Source
from anchormap.survival.cox import hazard_ratio
from anchormap.survival.horizons import UNITS, given_horizons, own_horizons
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import typed_column
from anchormap.tables.drift import judge_units
from anchormap.tables.encoding import Coding, encode, learn_coding
from anchormap.tables.feature_rows import MOST_DESCRIBED, characteristics
from anchormap.tables.features import ReadAs
from anchormap.tables.rereading import reread_column
from anchormap.workflows.explaining.settings import ValidateSettings
from anchormap.workflows.explaining.summary import ValidationSummary, design_summary, is_cause_specific, origin_of
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.design import design_cautions
from anchormap.workflows.explaining.wording.validation import (
    validation_cautions,
    validation_findings,
    validation_methods,
)
from anchormap.workflows.result import Line, Result, run_summary

if TYPE_CHECKING:
    from anchormap.workflows.explaining.explanation import Explanation

LEAST_LIKENESS, LEAST_TOP_ROWS = 0.8, 10


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """How a result fares in another cohort."""

    summary: ValidationSummary

    @property
    def performance(self) -> pd.DataFrame:
        """A line for each measure and horizon."""
        return self.tables[Tables.PERFORMANCE]

    @property
    def anchors(self) -> pd.DataFrame:
        """Whether each anchor holds."""
        return self.tables[Tables.ANCHORS_ELSEWHERE]


def _outcome_columns(result: "Explanation", settings: ValidateSettings) -> OutcomeColumns:
    first, given = result.summary["settings"], vars(settings)
    names = [each.name for each in fields(OutcomeColumns)]
    chosen: Line = {
        name: first.get(name) if given[name] is None or given[name] is False else given[name] for name in names
    }
    if not chosen["time"] or not chosen["event"]:
        raise InputError("The first run named no columns for its outcome. Give --time and --event.")
    return OutcomeColumns(**{name: value for name, value in chosen.items() if value not in (None, "")})


def _horizons(result: "Explanation", outcome: Outcome, given: object) -> tuple[float, ...]:
    """The result's own, as far as this cohort was followed."""
    known, end = outcome.take(outcome.known), float(np.nanmax(outcome.time))
    saved = [] if is_cause_specific(result.summary) else result.horizons(given)
    usable = tuple(horizon for horizon in saved if known.n_at_risk(np.array([horizon]))[0] >= LEAST_TOP_ROWS)
    unit, last = result.summary.get("time_unit", ""), result.summary.get("follow_up", np.inf)
    return (
        given_horizons(given, outcome.origin, end, "this cohort's follow-up")
        or usable
        or own_horizons(known, unit, last)
    )


def _profiles(result: "Explanation", table: Table) -> tuple[Matrix, Matrix] | None:
    """The first cohort's sample of view rows and the new rows, as z-scores of the first."""
    if (points := result.tables.get(Tables.POINT_FEATURES)) is None:
        return None
    first = read_table(points)
    names = [name for name in first.columns if table.match(name)][:MOST_DESCRIBED]
    columns = [typed_column(first, name) for name in names]
    if not (codings := [learn_coding(column, np.arange(len(first))) for column in columns]):
        return None
    before, now = encode(codings, columns), encode(codings, [reread_column(table, coding) for coding in codings])
    mean, spread = before.mean(axis=0), np.where(before.std(axis=0) > 0, before.std(axis=0), np.inf)
    return (before - mean) / spread, (now - mean) / spread


def _verdict(line: Line, was_supported: bool) -> str:
    """A trend that is under half as steep, beyond chance, is not the same trend."""
    if not was_supported:
        return "not_supported"
    before = np.log(line["hazard_ratio_before"])
    low, high = sorted(np.log([line["hazard_ratio_low"], line["hazard_ratio_high"]]) / before)
    if high < 0.5 or line["likeness"] < LEAST_LIKENESS:
        return "differs"
    return "holds" if line["trend_p"] <= LEVEL and low > 0 and not np.isnan(line["likeness"]) else "unclear"


def _anchors_elsewhere(result: "Explanation", table: Table, projections: Matrix, outcome: Outcome) -> pd.DataFrame:
    """The top rows are those past the first cohort's cut, and the hazard ratio is for its standard deviation."""
    viewed, profiles = result.rows[result.rows["split"] == "view"], _profiles(result, table)
    share, lines = float(str(result.summary["settings"]["top_share"])), []
    for anchor, now in zip(result.anchors.to_dict("records"), projections.T, strict=True):
        before, known = viewed[anchor["anchor"]], outcome.known & ~np.isnan(now)
        cut = before.quantile(1 - share, interpolation="lower") - 1e-6
        top, likeness = now >= cut, np.nan
        if profiles is not None and top.sum() >= LEAST_TOP_ROWS:
            was_top = result.tables[Tables.POINT_PROJECTIONS][anchor["anchor"]].to_numpy() >= cut
            likeness = float(unit_rows(profiles[0][was_top].mean(axis=0)) @ unit_rows(profiles[1][top].mean(axis=0)))
        *ratio, p_value = astuple(hazard_ratio(now[known], outcome.take(known), per=before.std(ddof=0)))
        figures = [top.sum(), top.mean(), likeness, *ratio, p_value, anchor["hazard_ratio"]]
        lines.append([anchor["anchor"], anchor["description"], "", *figures])
    found = pd.DataFrame(lines, columns=Tables.ANCHORS_ELSEWHERE.columns)
    supported = (result.anchors["verdict"] == "supported").to_numpy()
    found.loc[supported, "trend_p"] = holm(found["trend_p"].to_numpy(float)[supported])
    return found.assign(verdict=list(map(_verdict, found.to_dict("records"), supported)))


def _characteristics(result: "Explanation", table: Table) -> pd.DataFrame:
    """A result from before it kept its rows has only a sample of them."""
    name, inputs = "development", result.tables[Tables.INPUTS]
    if result.fitted.features is not None:
        columns = result.fitted.features.columns()
    else:
        name, points = "development sample", result.tables.get(Tables.POINT_FEATURES)
        columns = [] if points is None else [typed_column(read_table(points[[each]]), each) for each in points]
    used = set(inputs["column"][inputs["read_as"] != ReadAs.LEFT_OUT])
    columns = [column for column in columns if column.name in used][:MOST_DESCRIBED]
    codings = {coding.name: coding for coding in result.fitted.models[-1].codings}
    now = [reread_column(table, codings.get(each.name) or Coding(each.name, each.levels, False)) for each in columns]
    return characteristics({name: columns, "validation": now})


def _trained_on(result: "Explanation", lines: pd.DataFrame) -> int:
    """Ids alone may be another hospital's row numbers, so a row must also lie in the same place."""
    if not result.fitted.anchors or result.summary["settings"]["folds"]:
        return 0
    taught, name = result.rows[result.rows["split"].isin(["train", "validation"])], result.fitted.anchors[0]
    taught, lines = (pd.MultiIndex.from_arrays([each["id"], each[name].round(5)]) for each in (taught, lines))
    return int(lines.isin(taught).sum())


def _concordance_before(result: "Explanation", settings: ValidateSettings) -> float | None:
    if settings.formula:
        return float(result.tables[Tables.MODELS].set_index("model").loc["formula", "concordance"])
    return result.summary["concordance"]["test"]


def validate(result: "Explanation", source: Source, settings: ValidateSettings) -> Validation:
    if "time_label" not in result.summary:
        raise InputError("`validate` judges survival, and this result predicts classes.")
    runtime, fitted = Runtime(), result.fitted
    with runtime.stage("read"):
        table = read_table(source, settings).declaring(Reading(missing=result.summary["settings"].get("missing")).codes)
        ids, columns = fitted.ids(table), _outcome_columns(result, settings)
        read = read_outcome(table, columns, ids)
        outcome = replace(read.outcome, origin=origin_of(result.summary) or -np.inf)
        if read.unit and (unit := result.summary.get("time_unit")) in set(UNITS) - {read.unit}:
            raise InputError(f"The follow-up here is in {read.unit}, and the model's is in {unit}. Convert it.")
        horizons, rows = _horizons(result, outcome, settings.horizon), np.flatnonzero(outcome.known)
        notices = [*read.notices, *judge_units(table, fitted.models[-1].codings, same_units=settings.same_units)]
    with runtime.stage("model"):
        outputs = fitted.outputs(table, settings, source=source)
        predictions = pool_predictions(outputs, None)
        if log_risk_of(predictions, rows[:1]) is None and result.summary["concordance"]["test"] is not None:
            raise InputError(f"There are no predictions to judge. {fitted.what_it_needs}")
    with runtime.stage("performance"):
        had_competing = result.summary["rows"].get("competing_events") and not is_cause_specific(result.summary)
        design = design_summary(outcome, is_ours=bool(had_competing))
        ordering = concordance(
            predictions, outcome, rows, ids=ids, fold=np.zeros(len(ids), int), linear=None, seed=settings.seed
        )
        curves = None if design["cause_specific"] else predictions.curves
        calibrations = [found for at in sorted(horizons) if (found := make_calibration(curves, outcome, rows, at))]
        tables = performance_tables(predictions, outcome, rows, horizons, ordering, is_absolute=bool(calibrations))
        if calibrations:
            tables[Tables.CALIBRATION] = pd.concat([each.table(rows) for each in calibrations], ignore_index=True)
    with runtime.stage("anchors"):
        lines = fitted.lines(ids, outputs, horizons if result.horizons() else ())
        tables[Tables.ANCHORS_ELSEWHERE] = _anchors_elsewhere(result, table, fitted.projections(outputs), outcome)
        tables |= {Tables.CHARACTERISTICS: _characteristics(result, table), Tables.ROWS: lines}
    summary: ValidationSummary = {
        **run_summary("validate", settings.summary() | columns.summary(), runtime),
        "table": table.name,
        "before": result.summary["table"],
        "outcome": read.sentence,
        "rows": len(rows),
        "events": int(outcome.event.sum()),
        "time_unit": result.summary.get("time_unit", "") or read.unit,
        "horizons": list(horizons),
        "design": design,
        "concordance": ordering,
        "concordance_before": _concordance_before(result, settings),
    }
    summary["methods"] = validation_methods(summary)
    notices += [each for each in outputs[-1].notices if each.code != Code.NEW_COLUMNS]
    notices += [*table.notices, *validation_cautions(result, summary, _trained_on(result, lines))]
    notices += design_cautions(design, has_curves=predictions.curves is not None, is_ours=fitted.is_ours)
    notices += cautions.calibration_notices(tables.get(Tables.PERFORMANCE), horizons[0], "In this cohort") * bool(
        calibrations
    )
    return Validation(validation_findings(summary, tables), tuple(notices), summary, tables)
