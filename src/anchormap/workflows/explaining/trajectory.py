"""Some patients' readings, and their risk from landmark to landmark."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.histories.landmarks import LANDMARK, History, Places
from anchormap.histories.readings import Readings
from anchormap.messages import InputError, Notice, listing
from anchormap.models.patients import Request
from anchormap.tables.columns import by_level
from anchormap.workflows.explaining.explained import Explained
from anchormap.workflows.explaining.later_history import (
    asked_landmarks,
    first_outcome,
    follow,
    follow_up,
    place_notes,
    read_later,
    unmeasured,
    wild_remarks,
)
from anchormap.workflows.explaining.settings import WhySettings
from anchormap.workflows.explaining.summary import risk_name
from anchormap.workflows.sheets import chosen_rows


@dataclass(frozen=True)
class Trajectories:
    """A `table` of some patients, with their `ids`, at each landmark that they reached. The sheet is of the `main`
    rows."""

    table: Table
    ids: Array
    places: Places
    main: Indices
    readings: Mapping[str, Readings]
    notes: Array
    notices: tuple[Notice, ...] = ()


def _main_rows(ids: Array, places: Places, wanted: Array, landmark: float) -> Indices:
    rows = np.flatnonzero(places.landmark == landmark)
    if (found := pd.Index(ids[rows]).get_indexer(wanted)).min() < 0:
        raise InputError(f"The follow-up of {listing(wanted[found < 0])} ends before the landmark {landmark:g}.")
    return rows[found]


def fitted_trajectories(result: Explained, history: History, table: Table, settings: WhySettings) -> Trajectories:
    """`table` has the fitted rows. Their readings are saved under each patient's first."""
    if settings.history is not None:
        raise InputError("--history goes with a table of its patients. Give that too, or neither.")
    every, landmark = result.rows["id"].to_numpy(), asked_landmarks(history, settings)[-1]
    firsts = np.flatnonzero(~pd.Series(every).duplicated())
    wanted = every[firsts][chosen_rows(settings.ids, every[firsts], "The cohort at its landmarks", may_take_all=False)]
    rows = np.flatnonzero(pd.Index(every).isin(wanted))
    places = Places(firsts[pd.Index(every[firsts]).get_indexer(every[rows])], result.rows[LANDMARK].to_numpy()[rows])
    readings = dict(zip((each.coding.name for each in history.measures), result.fitted.readings or (), strict=False))
    table = replace(table.take(rows), index=None, real=tuple(history.owners))
    main, notes = (
        _main_rows(every[rows], places, wanted, landmark),
        place_notes(wild_remarks(history, readings), places),
    )
    return Trajectories(table, every[rows], places, main, readings, notes)


def new_trajectories(result: Explained, history: History, table: Table, settings: WhySettings) -> Trajectories:
    """Without a follow-up time, a patient has reached a later landmark if their history goes on to it."""
    followed = follow(history, table, settings, outcome := first_outcome(result))
    chosen = chosen_rows(settings.ids, followed.ids, table.name, may_take_all=True)
    landmark, rows, time = asked_landmarks(history, settings)[-1], followed.rows, follow_up(followed, outcome)
    latest = pd.Series(rows.time).groupby(rows.patient).max().reindex(range(len(time))).to_numpy()
    end, is_chosen = np.where(np.isnan(time), np.fmax(latest, landmark), time), np.isin(np.arange(len(time)), chosen)
    places = Places.of(history.landmarks, [is_chosen & (each <= end) for each in history.landmarks])
    main = _main_rows(ids := followed.ids[places.patient], places, followed.ids[chosen], landmark)
    readings, remarks, notices = read_later(history, followed, places.landmark.max(), same_units=settings.same_units)
    if (is_lost := unmeasured(history, readings, places)[main]).any():
        raise InputError(f"The history has no reading by the landmark of {listing(ids[main][is_lost])}. Add theirs.")
    table, notes = history.table(followed.table, readings, places), place_notes(remarks, places)
    return Trajectories(table, ids, places, main, readings, notes, tuple(notices))


def _measurements(history: History, found: Trajectories) -> pd.DataFrame:
    """Up to each patient's last landmark."""
    ends, parts = pd.Series(found.places.landmark).groupby(found.places.patient).max(), []
    ids = pd.Series(found.ids).groupby(found.places.patient).first()
    for measure in (each for each in history.measures if each.coding.name in found.readings):
        own = found.readings[measure.coding.name]
        own = own.take(own.time <= ends.reindex(own.patient).to_numpy(own.time.dtype))
        levels = measure.coding.levels
        values = (
            {"value": own.value} if levels is None else {"level": by_level(own.value, np.array(levels, object), None)}
        )
        lines = {"id": ids[own.patient].to_numpy(), "measure": measure.coding.name, "time": own.time, **values}
        parts += [pd.DataFrame(lines)] * bool(len(own.time))
    return (pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()).reindex(
        columns=Tables.MEASUREMENTS.columns
    )


def trajectory_tables(
    result: Explained, history: History, found: Trajectories, settings: WhySettings
) -> dict[str, pd.DataFrame]:
    """The changes of a patient's contributions add up to that of their log risk."""
    fitted, horizons = result.fitted, result.horizons(settings.horizon)[:1]
    patients = fitted.read(Request(found.table, needs_embedding=False), settings)
    lines = fitted.lines(found.ids, fitted.answer(patients, settings), horizons)
    risks = pd.DataFrame({"id": found.ids, LANDMARK: found.places.landmark, "log_risk": lines["log_risk"]})
    risks["risk"] = lines.get(risk_name(horizons[0]) if horizons else "", np.nan)
    tables: dict[str, pd.DataFrame] = {Tables.MEASUREMENTS: _measurements(history, found), Tables.LANDMARK_RISKS: risks}
    if len(later := np.flatnonzero(np.diff(found.places.patient) == 0) + 1):
        game = fitted.game(patients, settings)
        parts = game.shapley_values(np.array([]))[1][:, :, 0]
        moves = risks.iloc[later.repeat(len(game.players)), :2].assign(
            feature=np.tile(game.players, len(later)), change=(parts[later] - parts[later - 1]).ravel()
        )
        order = np.lexsort((-moves["change"].abs(), later.repeat(len(game.players))))
        tables[Tables.MOVES] = moves.iloc[order].reset_index(drop=True)
    return tables
