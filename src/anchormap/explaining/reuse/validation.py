"""A saved result, judged on another cohort."""

from dataclasses import astuple, dataclass, fields, replace
from typing import cast

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Matrix, name_rows
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import calibration_table
from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim, model_claim, performance_tables
from anchormap.explaining import cautions
from anchormap.explaining.anchors.outcomes import Trends, telling_period
from anchormap.explaining.bags import embedded_patients
from anchormap.explaining.cautions import design_cautions
from anchormap.explaining.explained import Answered, Explained
from anchormap.explaining.inputs import Later
from anchormap.explaining.reuse.recognition import known_cohorts, recognise, require_time_unit
from anchormap.explaining.reuse.wording import (
    NO_OTHER_CAUSE,
    row_findings,
    validation_cautions,
    validation_findings,
    validation_methods,
    verdict,
)
from anchormap.explaining.settings import ValidateSettings
from anchormap.explaining.summary import ValidationSummary, design_summary
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.model import Request
from anchormap.models.predictions import ConditionalCurves, Curves, Predictions, at_known_times, log_risk_of
from anchormap.models.ready import ReadyModel
from anchormap.people import count_people
from anchormap.results import Line, Result, run_summary
from anchormap.runtime import Runtime
from anchormap.settings import OutcomeColumns, Reading, Source
from anchormap.survival.cox import hazard_ratio
from anchormap.survival.estimates import LEVEL, holm
from anchormap.survival.horizons import given_horizons, own_horizons
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import OutcomeReading
from anchormap.tables.conditions import chosen_rows
from anchormap.tables.encoding import Coding
from anchormap.tables.rereading import judge_units, reread_column
from anchormap.tables.stand_ins import described_alike

LEAST_LIKENESS, LEAST_TOP_ROWS = 0.8, 10


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """How a result fares in another cohort."""

    summary: ValidationSummary

    @property
    def performance(self) -> pd.DataFrame:
        """A line for each measure and horizon, and with a history for each landmark."""
        return self.tables[Tables.PERFORMANCE]

    @property
    def anchors(self) -> pd.DataFrame:
        """Whether each anchor holds."""
        return self.tables[Tables.ANCHORS_ELSEWHERE]


@dataclass(frozen=True)
class Trial:
    """A cohort as it was read and judged. The `judge` lacks those outcomes of the `whole` that taught the model, and
    `risks` are the model's curves if they are real risks for all of these rows."""

    table: Table
    columns: OutcomeColumns
    strata: str | None
    whole: Outcome
    judge: Judge
    horizons: tuple[float, ...]
    answered: Answered
    risks: Curves | None


def _outcome_columns(result: Explained, settings: ValidateSettings) -> OutcomeColumns:
    first, given = result.summary["settings"], vars(settings)
    names = [each.name for each in fields(OutcomeColumns)]
    chosen: Line = {
        name: first.get(name) if given[name] is None or given[name] is False else given[name] for name in names
    }
    if not chosen["time"] or not chosen["event"]:
        raise InputError("The first run named no columns for its outcome. Give --time and --event.")
    return OutcomeColumns(**{name: value for name, value in chosen.items() if value not in (None, "")})


def _horizons(result: Explained, outcome: Outcome, given: object) -> tuple[float, ...]:
    """The result's own, as far as this cohort was followed."""
    known, end = outcome.take(outcome.known), float(np.nanmax(outcome.time))
    saved = [] if result.is_cause_specific else result.horizons(given)
    entry = -np.inf if known.entry is None else known.entry
    usable = tuple(
        at for at in saved if count_people((entry < at) & (at <= known.time), known.person) >= LEAST_TOP_ROWS
    )
    unit, last = result.summary["time_unit"], result.summary["follow_up"]
    return (
        given_horizons(given, outcome.origin, end, "this cohort's follow-up")
        or usable
        or own_horizons(known, unit, last)
    )


def _verdict(line: Line, was_supported: bool) -> str:
    """A trend that is under half as steep, beyond chance, is not the same trend."""
    if not was_supported:
        return "not_supported"
    before = np.log(line["hazard_ratio_before"])
    low, high = sorted(np.log([line["hazard_ratio_low"], line["hazard_ratio_high"]]) / before)
    if high < 0.5 or line["likeness"] < LEAST_LIKENESS:
        return "differs"
    return "holds" if line["trend_p"] <= LEVEL and low > 0 and not np.isnan(line["likeness"]) else "unclear"


def _anchors_elsewhere(result: Explained, table: Table, projections: Matrix, outcome: Outcome) -> pd.DataFrame:
    """The top rows are those past the first cohort's cut, and the hazard ratio is for its standard deviation."""
    reference, lines = result.fitted.reference, []
    assert reference is not None
    tops = list((projections >= reference.cuts).T & outcome.known)
    likeness = np.full(len(tops), np.nan) if reference.profiles is None else reference.profiles.likeness(table, tops)
    for at, anchor in enumerate(result.anchors.to_dict("records")):
        now, top = projections[:, at], count_people(tops[at], outcome.person)
        known = outcome.known & ~np.isnan(now)
        period, x, own = telling_period(anchor), now[known], outcome.take(known)
        if period and len((trends := Trends(own)).cuts):
            rows, own = trends.ends[period == "late_"]
            x = x[rows]
        *ratio, p_value = astuple(hazard_ratio(x, own, per=reference.spreads[at]))
        alike = likeness[at] if top >= LEAST_TOP_ROWS else np.nan
        figures = [top, top / max(outcome.people, 1), alike, *ratio, p_value]
        before = [anchor[f"{period}hazard_ratio"], period.rstrip("_") or "all"]
        lines.append([anchor["anchor"], anchor["description"], "", *figures, *before])
    found = pd.DataFrame(lines, columns=Tables.ANCHORS_ELSEWHERE.columns)
    supported = (result.anchors["verdict"] == "supported").to_numpy()
    if not outcome.event.any():
        return found.assign(verdict=np.where(supported, "not_new", "not_supported").astype(object))
    found.loc[supported, "trend_p"] = holm(found["trend_p"].to_numpy(float)[supported])
    return found.assign(verdict=list(map(_verdict, found.to_dict("records"), supported)))


def _characteristics(result: Explained, table: Table, rows: Indices) -> pd.DataFrame:
    reference = result.fitted.reference
    assert reference is not None
    codings = {each.name: Coding(each.name, each.levels, False) for each in reference.stand_ins.columns(slice(0))}
    codings |= {coding.name: coding for coding in result.fitted.reader.codings}
    columns = [reread_column(table, codings[name]).take(rows) for name in reference.described["feature"].unique()]
    return described_alike(reference.described, "validation", columns)


def _unseen(outcome: Outcome, seen: Mask) -> Outcome:
    """The outcomes of the other rows, or of none if too few events are left to judge by."""
    is_enough = not seen.any() or outcome.without(seen).events >= LEAST_TOP_ROWS
    return outcome.without(seen | (not is_enough))


def _read(
    result: Explained, source: Source, settings: ValidateSettings
) -> tuple[Later, OutcomeReading, OutcomeColumns]:
    reference, codes = result.fitted.reference, Reading(missing=result.summary["settings"].get("missing")).codes
    codes += tuple(reference.stand_ins.codes) if reference else ()
    table = chosen_rows(read_table(source, settings).declaring(codes), settings.where)
    columns, strata = _outcome_columns(result, settings), result.fitted.strata
    model = settings.model if settings.embedding is None else ReadyModel(settings.embedding, settings.log_risk)
    fixed = (columns.time, columns.start, columns.event, columns.entry, columns.weights, columns.strata)
    table, _ = embedded_patients(result.fitted.keyed(table, settings), [model], fixed, np.zeros(len(table)))
    later, read = result.fitted.input.judged(table, settings, columns, result.fitted.ids)
    table = later.table
    require_time_unit(result, read, same_units=settings.same_units)
    if strata is not None and columns.strata is None and table.match(strata.name) is None:
        table = replace(table, without=(*table.without, strata.name))
    # A new baseline can't start before the cohort has rows at risk.
    origin = max(result.origin or -np.inf, read.outcome.origin if settings.update else -np.inf)
    outcome = read.outcome
    if (window := result.window) is not None:
        outcome = outcome.until(window)[1]
        later = replace(later, summary={**later.summary, "window": window})
    return replace(later, table=table), replace(read, outcome=replace(outcome, origin=origin)), columns


def validate(result: Explained, source: Source, settings: ValidateSettings) -> tuple[Validation, Trial]:
    if "time_label" not in result.summary:
        raise InputError("`validate` judges survival, and this result predicts classes.")
    runtime, fitted = Runtime(), result.fitted
    with runtime.stage("read"):
        later, read, columns = _read(result, source, settings)
        table = later.table
        ids, horizons = fitted.ids(table), _horizons(result, read.outcome, settings.horizon)
        notices = [*read.notices, *judge_units(table, fitted.given_codings, same_units=settings.same_units)]
    with runtime.stage("model"):
        model = fitted.model(settings)
        answered = fitted.answer(fitted.read(Request(table, source=source), settings), settings)
        predictions, projections, stratum = answered.predictions, answered.projections, answered.patients.stratum
        if 0 < (is_absent := np.isnan(projections).all(axis=1)).sum() < len(ids) and answered.patients.answers:
            raise InputError(
                f"{table.name} has no embedding in {name_rows(is_absent)}. Name its columns with --embedding, and "
                "those rows are left out."
            )
        if log_risk_of(predictions, np.arange(1)) is None and result.stated_concordance(settings) is not None:
            raise InputError(f"There are no predictions to judge. {model.way_to_predictions}")
        if not given_horizons(settings.horizon, 0, np.inf):
            horizons = at_known_times(predictions.curves, horizons, read.outcome)
        lines = fitted.lines(ids, answered, horizons if result.horizons() else ())
        if predictions.curves is not None and read.outcome.origin > result.origin:
            predictions = replace(predictions, curves=ConditionalCurves(predictions.curves, read.outcome.origin))
        met = [recognise(result, each, table, read.outcome, projections) for each in known_cohorts(result, settings)]
        outcome = _unseen(read.outcome, taught := np.any([own for _, own in met], axis=0))
    with runtime.stage("performance"):
        had_competing = result.summary["design"]["competing"] and not result.is_cause_specific
        design = design_summary(read.outcome, is_ours=had_competing)
        judge = Judge(
            outcome, np.arange(len(ids)), ids, np.zeros(len(ids), int), settings.seed, later.keys.get("landmark")
        )
        notices += design_cautions(
            design, has_curves=predictions.curves is not None, is_ours=fitted.reader.is_incidence
        )
        lacks_cause = had_competing and not design["competing"]
        notices += [NO_OTHER_CAUSE] * lacks_cause
        if not len(rows := judge.rows) or (stratum is not None and stratum.min() < 0):
            predictions = Predictions(log_risk=log_risk_of(predictions, np.arange(len(ids))) if len(rows) else None)
        ordering = judge.concordance(predictions)
        claim = Claim.RATIOS if design["cause_specific"] or lacks_cause else Claim.RISKS
        risks = predictions.curves if claim is Claim.RISKS else None
        calibrations = judge.calibrations(risks, sorted(horizons))
        tables = performance_tables(judge, predictions, ordering, horizons, model_claim(model, claim, calibrations))
        tables |= calibration_table(calibrations)
    with runtime.stage("anchors"):
        anchors = _anchors_elsewhere(result, table, projections, _unseen(read.outcome, met[0][0]))
        described = _characteristics(result, table, np.flatnonzero(~taught | (not len(rows))))
        tables |= {
            Tables.ANCHORS_ELSEWHERE: anchors,
            Tables.CHARACTERISTICS: described,
            Tables.ROWS: later.marked(lines),
        }
    summary: ValidationSummary = {
        **run_summary("validate", settings.summary() | columns.summary(), runtime),
        "table": table.name,
        "before": result.summary["table"],
        "noun": result.noun,
        "model": result.model_name(settings),
        "outcome": read.sentence,
        "rows": outcome.people,
        "events": outcome.events,
        "time_unit": result.summary["time_unit"] or read.unit,
        "horizons": list(horizons),
        "design": design,
        "concordance": ordering,
        "concordance_before": result.stated_concordance(settings),
    }
    summary = cast(ValidationSummary, {**summary, **later.summary})
    summary["methods"] = validation_methods(summary, tables)
    # An update gives baselines to the strata that lack one.
    idle = (Code.NEW_COLUMNS, Code.DESIGN) if settings.update else (Code.NEW_COLUMNS,)
    notices += [each for each in answered.patients.notices if each.code not in idle]
    notices += [
        *table.notices,
        *validation_cautions(result.bearing(settings), summary, count_people(taught, outcome.person)),
    ]
    if Tables.CALIBRATION in tables:
        notices += cautions.calibration_notices(tables.get(Tables.PERFORMANCE), summary, "In this cohort")
    trial = Trial(table, columns, fitted.input.strata(columns.strata), read.outcome, judge, horizons, answered, risks)
    return Validation(
        (
            verdict(summary, notices, tables),
            *row_findings(summary),
            *(each.message for each in notices if each.code == Code.MISSING_COLUMNS),
            *validation_findings(summary, tables),
        ),
        tuple(notices),
        summary,
        tables,
    ), trial
