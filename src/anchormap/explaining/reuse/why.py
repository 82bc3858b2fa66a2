"""Why one patient has their risk."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Matrix, Vector
from anchormap.attribution.shapley import Game, answers, unlike_any
from anchormap.catalogue.tables import Tables
from anchormap.explaining.explained import Answered, Explained
from anchormap.explaining.inputs import Chosen
from anchormap.explaining.reuse.along_anchors import AlongAnchors, along_anchors
from anchormap.explaining.reuse.wording import patient_findings, unlike_notice
from anchormap.explaining.settings import WhySettings
from anchormap.explaining.summary import risk_name
from anchormap.files.reader import read_table
from anchormap.files.table import Table, is_among
from anchormap.messages import InputError
from anchormap.models.model import MOST_PLAYERS, NET, Patients, Request
from anchormap.models.predictions import Predictions, has_times
from anchormap.results import BASE, Sheets, SheetSummary, by_column, run_summary
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.survival.curves import Steps
from anchormap.tables.encoding import encode
from anchormap.tables.printing import as_used, changed_table
from anchormap.tables.rereading import judge_units
from anchormap.tables.stand_ins import as_frame

ATTRIBUTED_TIMES, CURVE_TIMES = 8, 200
NOT_IMITATED = "(not imitated)"


def _values(chosen: Chosen, table: Table, name: str) -> Array:
    found = table.match(chosen.shown.get(name, name)) or table.match(name)
    return np.full(len(table), None) if found is None else table.text(found)


def _attributions(
    game: Game | AlongAnchors, chosen: Chosen, table: Table, own: Matrix | None, times: Vector
) -> dict[str, pd.DataFrame]:
    """If the game is an imitation's, `own` has the model's answers, of which it leaves a rest."""
    base, found = game.shapley_values(times)
    found, names = (
        np.concatenate([np.broadcast_to(base, (len(found), 1, len(base))), found], axis=1),
        [BASE, *game.players],
    )
    if own is not None:
        found = np.concatenate([found, (own[:, : len(base)] - found.sum(axis=1))[:, None]], axis=1)
        names.append(NOT_IMITATED)
    order = np.argsort(np.where(np.array(names) == BASE, -np.inf, -np.abs(found[:, :, 0])), axis=1, kind="stable")
    rows, values = np.arange(len(found))[:, None], np.array([_values(chosen, table, name) for name in names]).T
    lines = pd.DataFrame({"id": np.repeat(chosen.ids, len(names)), "feature": np.array(names, object)[order].ravel()})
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


def _curves(
    ids: Array, predictions: Sequence[Predictions], times: Vector, cohorts: Sequence[pd.DataFrame | None]
) -> pd.DataFrame:
    """The cohort's risk is the observed one."""
    rows = np.arange(len(ids))
    lines = pd.DataFrame({"id": np.repeat(ids, len(times)), "time": np.tile(times, len(ids))})
    for name, own in zip(("risk", "what_if"), predictions, strict=False):
        lines[name] = np.nan if own.curves is None else 1 - own.curves.survival(rows, times).ravel()
    if known := [each for each in cohorts if each is not None]:
        lines["cohort"] = np.ravel(
            [Steps(own["time"].to_numpy(), own["risk"].to_numpy(), 0.0).at(times) for own in known]
        )
    return lines


def _positions(result: Explained, lines: pd.DataFrame) -> pd.DataFrame:
    """Along the supported anchors."""
    assert result.fitted.reference is not None
    parts: list[tuple[object, ...]] = []
    for at, anchor in enumerate(result.anchors.itertuples()):
        if anchor.verdict == "supported":
            own = lines[anchor.anchor].to_numpy(float)
            places = zip(lines["id"], own, result.fitted.reference.percentile(at, own), strict=True)
            parts += [(id, anchor.anchor, anchor.description, *place) for id, *place in places]
    return pd.DataFrame(parts, columns=Tables.POSITIONS.columns)


def _chosen(result: Explained, source: Source, settings: WhySettings) -> Chosen:
    """The chosen rows of a table or, without one, of the fitted rows."""
    fitted = result.fitted
    if source is not None:
        table = read_table(source, settings)
    elif fitted.features is None:
        raise InputError("This result doesn't hold its rows' inputs. Give the table that has the row.")
    else:
        frame = as_frame(fitted.features.columns()).assign(**{fitted.id_column or "(row)": result.rows["id"]})
        table = read_table(frame, name="The fitted table")
    rows = result.rows if source is None else None
    return fitted.input.chosen(table, settings, result.summary["settings"], fitted.ids, rows)


def _answer(result: Explained, table: Table, settings: WhySettings, ids: Array) -> tuple[pd.DataFrame, Game]:
    """A whole table's lines, with their `risk` at the main horizon, and their game."""
    fitted, horizons = result.fitted, result.horizons(settings.horizon)[:1]
    patients = fitted.read(Request(table, needs_embedding=False), settings)
    lines = fitted.lines(ids, fitted.answer(patients, settings), horizons)
    return lines.assign(risk=lines.get(risk_name(horizons[0]) if horizons else "", np.nan)), fitted.game(
        patients, settings
    )


def _what_if(
    result: Explained, chosen: Chosen, patients: Patients, table: Table, settings: WhySettings
) -> tuple[Answered, Mask]:
    """The answers for the changed rows, and which of those are unlike any in the data."""
    fitted, changes = result.fitted, settings.changes
    if patients.array is not None:
        raise InputError("--set changes a column, and these nets learned from images alone.")
    strata = {name: value for name, value in changes.items() if fitted.strata and is_among(fitted.strata.name, [name])}
    model, table = fitted.model(settings), changed_table(table, strata, list(filter(None, [fitted.strata])))
    owners = {each.name: fitted.input.owners.get(each.name, each.name) for each in model.codings}
    sources = [each for each in chosen.sources if each.name in changes and each.name in owners.values()]
    for coding in sources:
        table = chosen.changed(table, coding, changes[coding.name])
    done = {*strata, *(each.name for each in sources)}
    changed, table = model.altered(patients, table, {name: changes[name] for name in changes if name not in done})
    touched = [each for each in model.codings if is_among(each.name, list(changes)) or owners[each.name] in done]
    codings = list(dict.fromkeys([*touched, *model.codings]))[:MOST_PLAYERS]
    is_touched = np.repeat([coding in touched for coding in codings], [coding.width for coding in codings])
    is_odd = unlike_any(changed.matrix(codings, encode), fitted.stand_ins().matrix(codings, encode), is_touched)
    return fitted.answer(fitted.with_strata(changed, table), settings), is_odd


def explain_rows(result: Explained, source: Source, settings: WhySettings) -> Sheets:
    if "time_label" not in result.summary:
        raise InputError("`why` explains a risk, and this result predicts classes.")
    runtime, fitted, horizons = Runtime(), result.fitted, result.horizons(settings.horizon)
    model = fitted.model(settings)
    inputs = result.tables[Tables.INPUTS]
    labels = dict(zip(inputs["column"], inputs["name"], strict=True))
    fitted.require_model(settings)
    chosen, is_head = _chosen(result, source, settings), fitted.has_head and fitted.chosen(settings) == NET
    labels |= chosen.names
    settings = replace(settings, set=by_column(settings.changes, labels)) if settings.changes else settings
    if is_head and settings.changes:
        raise InputError("--set changes a column, and the head reads the embedding alone. Omit it, or give --formula.")
    ids, request = chosen.ids, Request(chosen.table, source=source, rows=chosen.rows, is_fitted=source is None)
    notices = judge_units(request.table, fitted.given_codings, same_units=settings.same_units or source is None)
    patients = fitted.read(replace(request, needs_embedding=False), settings)
    is_exact, answered = model.is_exact(patients), fitted.answer(patients, settings)
    if "log_risk" not in (lines := fitted.lines(ids, answered, horizons)):
        raise InputError(f"There is no risk to explain. {model.way_to_predictions}")
    predictions, tables = [answered.predictions], dict[str, pd.DataFrame]()
    if settings.changes:
        changed, is_odd = _what_if(result, chosen, patients, request.table, settings)
        tables[Tables.WHAT_IF] = fitted.lines(ids, changed, horizons)
        predictions.append(changed.predictions)
        notices += [unlike_notice(ids[is_odd])] * bool(is_odd.any())
    curves, is_known = answered.predictions.curves, patients.stratum is None or patients.stratum.min() >= 0
    horizons = horizons if curves is not None and is_known else ()
    origin, end = result.origin, max([*horizons, result.summary["curves_end"]])
    times = np.unique(np.r_[np.linspace(origin, end, ATTRIBUTED_TIMES + 1)[1:], horizons]) if horizons else np.array([])
    times = times[has_times(curves, times)]
    with runtime.stage("contributions"):
        game = along_anchors(result, patients, settings) if is_head else fitted.game(patients, settings)
        own = None if is_exact else answers(answered.predictions, len(ids), times)
        tables = _attributions(game, chosen, request.table, own, times) | tables
    if horizons:
        grid = np.unique(np.r_[np.linspace(origin, end, CURVE_TIMES), horizons])
        tables[Tables.ROW_CURVES] = _curves(
            ids, predictions, grid[has_times(curves, grid) | (grid == origin)], chosen.cohort_curves(result.tables)
        )
    tables |= {Tables.ROWS: lines, Tables.POSITIONS: _positions(result, lines)}
    tables |= {name: chosen.marked(tables[name]) for name in (Tables.ROWS, Tables.WHAT_IF) if name in tables}
    tables |= chosen.tables(partial(_answer, result, chosen.table, settings))
    summary: SheetSummary = {
        **run_summary("why", settings.summary(), runtime),
        "of": "explain",
        "model": result.model_name(settings),
        "table": result.summary["table"],
        "changes": as_used(settings.changes, [*model.codings, *chosen.sources]),
        "time_unit": result.summary["time_unit"],
        "horizons": list(horizons),
        "names": {column: name for column, name in labels.items() if column != name} | dict(chosen.names),
        "noun": str(result.summary["settings"].get("noun") or "patient"),
    }
    summary = cast(SheetSummary, {**summary, **chosen.summary})
    notices += [each for each in patients.notices if source is not None] + result.cautions(settings)
    return Sheets(patient_findings(summary, tables), (*chosen.notices, *notices), summary, tables, patients.array)
