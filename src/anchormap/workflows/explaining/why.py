"""Why one patient has their risk."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix, Vector
from anchormap.attribution.shapley import shapley_values
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.given_times import has_times
from anchormap.models.predictions import Predictions, pool_predictions
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.survival.curves import Steps
from anchormap.tables.drift import judge_units
from anchormap.workflows.explaining.contributions import (
    Game,
    answers,
    formula_game,
    image_game,
    net_game,
    predictor_game,
)
from anchormap.workflows.explaining.patients import Patients, background_table, read_patients, require_askable
from anchormap.workflows.explaining.settings import WhySettings
from anchormap.workflows.explaining.summary import origin_of
from anchormap.workflows.explaining.what_if import what_if
from anchormap.workflows.explaining.wording.patient import inherited_cautions, patient_findings
from anchormap.workflows.result import run_summary
from anchormap.workflows.sheets import BASE, Sheets, SheetSummary

if TYPE_CHECKING:
    from anchormap.workflows.explaining.explanation import Explanation

ATTRIBUTED_TIMES, CURVE_TIMES = 8, 200
NOT_IMITATED = "(not imitated)"


def _game(result: "Explanation", patients: Patients, times: Vector) -> Game:
    fitted = result.fitted
    if patients.given.formula:
        return formula_game(fitted, background_table(result), patients.table, times)
    if fitted.image_shape:
        return image_game(fitted, np.asarray(patients.given.images), times)
    if (predictor := fitted.predictor(patients.given)) and patients.frame is not None:
        return predictor_game(fitted, predictor, background_table(result), patients.table, patients.frame, times)
    return net_game(fitted, background_table(result), patients.table, times)


def _values(table: Table, name: str) -> Array:
    found = table.match(name)
    return np.full(len(table), None) if found is None else table.text(found)


def _attributions(
    game: Game, patients: Patients, own: Matrix, times: Vector, *, is_imitated: bool
) -> dict[str, pd.DataFrame]:
    """`own` has the model's answers, of which an imitation leaves a rest."""
    base, found = shapley_values(game.function, len(game.players), game.background, len(patients.ids))
    found, names = (
        np.concatenate([np.broadcast_to(base, (len(found), 1, len(base))), found], axis=1),
        [BASE, *game.players],
    )
    if is_imitated:
        found = np.concatenate([found, (own[:, : len(base)] - found.sum(axis=1))[:, None]], axis=1)
        names.append(NOT_IMITATED)
    order = np.argsort(np.where(np.array(names) == BASE, -np.inf, -np.abs(found[:, :, 0])), axis=1, kind="stable")
    rows, values = np.arange(len(found))[:, None], np.array([_values(patients.table, name) for name in names]).T
    lines = pd.DataFrame({"id": np.repeat(patients.ids, len(names)), "feature": np.array(names, object)[order].ravel()})
    found = found[rows, order].reshape(len(lines), -1)
    tables: dict[str, pd.DataFrame] = {
        Tables.ATTRIBUTIONS: lines.assign(value=values[rows, order].ravel(), contribution=found[:, 0])
    }
    if found.shape[1] > 1:
        repeated = lines.loc[lines.index.repeat(len(times))].reset_index(drop=True)
        tables[Tables.RISK_ATTRIBUTIONS] = repeated.assign(
            time=np.tile(times, len(lines)), contribution=found[:, 1:].ravel()
        )
    return tables


def _curves(result: "Explanation", ids: Array, predictions: Sequence[Predictions], times: Vector) -> pd.DataFrame:
    """The cohort's risk is the observed one."""
    rows = np.arange(len(ids))
    lines = pd.DataFrame({"id": np.repeat(ids, len(times)), "time": np.tile(times, len(ids))})
    for name, own in zip(("risk", "what_if"), predictions, strict=False):
        lines[name] = np.nan if own.curves is None else 1 - own.curves.survival(rows, times).ravel()
    if (cohort := result.tables.get(Tables.COHORT_CURVE)) is not None:
        lines["cohort"] = np.tile(Steps(cohort["time"].to_numpy(), cohort["risk"].to_numpy(), 0.0).at(times), len(ids))
    return lines


def _positions(result: "Explanation", lines: pd.DataFrame) -> pd.DataFrame:
    """Along the supported anchors."""
    assert result.fitted.reference is not None
    parts: list[tuple[object, ...]] = []
    for at, anchor in enumerate(result.anchors.itertuples()):
        if anchor.verdict == "supported":
            own = lines[anchor.anchor].to_numpy(float)
            places = zip(lines["id"], own, result.fitted.reference.percentile(at, own), strict=True)
            parts += [(id, anchor.anchor, anchor.description, *place) for id, *place in places]
    return pd.DataFrame(parts, columns=Tables.POSITIONS.columns)


def explain_rows(result: "Explanation", source: Source, settings: WhySettings) -> Sheets:
    require_askable(result, settings)
    runtime, fitted, horizons = Runtime(), result.fitted, result.horizons(settings.horizon)
    patients = read_patients(result, source, settings)
    notices = judge_units(patients.table, fitted.models[-1].codings, same_units=settings.same_units or source is None)
    outputs = fitted.outputs(patients.table, patients.given, source=patients.frame)
    predictions, lines = [pool_predictions(outputs, None)], fitted.lines(patients.ids, outputs, horizons)
    if "log_risk" not in lines:
        raise InputError(f"There is no risk to explain. {fitted.what_it_needs}")
    tables: dict[str, pd.DataFrame] = {}
    if settings.changes:
        changed, unlike = what_if(result, patients, outputs)
        tables[Tables.WHAT_IF] = fitted.lines(patients.ids, changed, horizons)
        predictions, notices = [*predictions, pool_predictions(changed, None)], [*notices, *unlike]
    notices += (unseen := fitted.strata_notices(patients.table))
    horizons = horizons if (curves := predictions[0].curves) is not None and not unseen else ()
    origin, end = origin_of(result.summary), max([*horizons, result.summary.get("curves_end", 0)])
    times = np.unique(np.r_[np.linspace(origin, end, ATTRIBUTED_TIMES + 1)[1:], horizons]) if horizons else np.array([])
    times = times[has_times(curves, times)]
    with runtime.stage("contributions"):
        own, is_imitated = (
            answers(predictions[0], len(lines), times),
            fitted.brought is not None and patients.frame is None and not settings.formula,
        )
        tables = _attributions(_game(result, patients, times), patients, own, times, is_imitated=is_imitated) | tables
    if horizons:
        grid = np.unique(np.r_[np.linspace(origin, end, CURVE_TIMES), horizons])
        tables[Tables.ROW_CURVES] = _curves(
            result, patients.ids, predictions, grid[has_times(curves, grid) | (grid == origin)]
        )
    tables |= {Tables.ROWS: lines, Tables.POSITIONS: _positions(result, lines)}
    inputs = result.tables[Tables.INPUTS].query("column != name")
    summary: SheetSummary = {
        **run_summary("why", settings.summary(), runtime),
        "of": "explain",
        "table": result.summary["table"],
        "changes": settings.changes,
        "time_unit": result.summary.get("time_unit", ""),
        "horizons": list(horizons),
        "names": dict(zip(inputs["column"], inputs["name"], strict=True)),
    }
    notices += [each for each in outputs[-1].notices if source is not None] + inherited_cautions(result.warnings)
    return Sheets(patient_findings(summary, tables), tuple(notices), summary, tables, patients.given.images)
