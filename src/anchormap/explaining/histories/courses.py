"""How the leading measures ran before the landmark, from one end of an anchor to the other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.delivery import Delivered
from anchormap.explaining.explained import Explained
from anchormap.explaining.formula.ladder import SMALLER, Ladder
from anchormap.explaining.histories.first import Landmarked
from anchormap.explaining.histories.landmarks import LANDMARK, History, Places, Readings, Summaries, Tracked
from anchormap.explaining.histories.later import (
    asked_landmarks,
    first_outcome,
    follow,
    follow_up,
    place_notes,
    read_later,
    unmeasured,
    wild_remarks,
)
from anchormap.explaining.settings import WhySettings
from anchormap.explaining.study import Found, Study
from anchormap.explaining.summary import HistorySummary, risk_name
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing
from anchormap.models.model import Request
from anchormap.results import Line, chosen_rows
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import LEVEL
from anchormap.tables.columns import by_level

MEASURES, MOMENTS = 3, 8
# The quartiles of fewer patients would all but be somebody's readings.
LEAST_PATIENTS = 10
# The few who were measured early are not like the rest.
MOST_OF_THEM = 0.7
PLACES = {"least like it": (0.0, 0.2), "in the middle": (0.4, 0.6), "most like it": (0.8, 1.0)}


def _course(measure: Tracked, readings: Readings, rank: Vector, moments: Vector) -> Iterator[Line]:
    """`rank` is each patient's along the anchor. At each moment a patient has their latest value, so the points are of
    the same patients. A category, or a number with few values, gets a mean, since its median would hardly move."""
    own, level = readings.take(~np.isnan(rank[readings.patient])), ""
    if levels := measure.coding.levels:
        leaning = [(own.value == at) @ (rank[own.patient] - rank[own.patient].mean()) for at in range(len(levels))]
        own, level = replace(own, value=1.0 * (own.value == np.argmax(leaning))), levels[int(np.argmax(leaning))]
    is_coarse = len(np.unique(own.value)) <= 4
    latest = np.array([Summaries(own.until(moment), len(rank)).of("last") for moment in moments])
    for place, (low, high) in PLACES.items():
        values = [each[~np.isnan(each)] for each in latest[:, (rank > low) & (rank <= high)]]
        for moment, known in zip(moments, values, strict=True):
            if len(known) >= max(LEAST_PATIENTS, MOST_OF_THEM * len(values[-1])):
                figures = [known.mean()] if is_coarse else np.quantile(known, [0.5, 0.25, 0.75])
                line = {"measure": measure.coding.name, "name": measure.label, "level": level, "place": place}
                yield (
                    line
                    | {"time": moment, "patients": len(known)}
                    | dict(zip(("value", "low", "high"), figures, strict=False))
                )


def courses_table(marked: Landmarked, features: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Of the view rows at the last landmark, whose histories are the longest."""
    history, parts = marked.history, []
    measures, end = {each.coding.name: each for each in history.measures}, history.landmarks[-1]
    counted = (marked.places.landmark == end) & (rows["split"] == "view").to_numpy()
    start = np.median([np.quantile(own.time, 0.01) for own in marked.readings.values()])
    for anchor, ranked in features[features["q_value"] <= LEVEL].groupby("anchor", sort=False):
        rank = np.full(marked.patients, np.nan)
        rank[marked.places.patient[counted]] = rows[anchor][counted].rank(pct=True)
        owners = ranked["feature"].map(history.owners).dropna()
        # A measure that few patients have says little about them all.
        strengths = ranked["effect"][owners.index] * [measures[name].share for name in owners]
        for name in strengths.groupby(owners).max().nlargest(MEASURES).index:
            found = _course(measures[name], marked.readings[name], rank, np.linspace(start, end, MOMENTS + 1))
            parts += [{"anchor": anchor} | each for each in found]
    return pd.DataFrame(parts, columns=Tables.COURSES.columns)


def history_found(study: Study, marked: Landmarked, found: Found, ladder: Ladder | None, delivered: Delivered) -> Found:
    """The courses, each row's landmark, and what the history adds."""
    history, judge, rows = marked.history, study.judge, found.tables[Tables.ROWS].copy()
    rows.insert(2, LANDMARK, marked.places.landmark)
    smaller = {name: ladder.rivals[name] for name in SMALLER if ladder and name in ladder.rivals}
    ours = judge.harrell(delivered.predictions)
    summary: HistorySummary = {
        "landmarks": list(history.landmarks),
        "at_risk": [int((marked.places.landmark == each).sum()) for each in history.landmarks],
        "patients": marked.patients,
        "measures": len(history.measures),
        "summaries": len(history.owners),
        "recent": history.recent,
        "gains": {name: list((ours - judge.harrell(own)).estimate(judge.own)) for name, own in smaller.items()},
    }
    courses = courses_table(marked, found.tables[Tables.FEATURES], rows)
    times = np.union1d(found.tables[Tables.COHORT_CURVE]["time"], found.summary["horizons"])
    outcomes = {each: judge.outcome.take(marked.places.landmark == each) for each in history.landmarks}
    curves = pd.concat(
        pd.DataFrame({LANDMARK: each, "time": times, "risk": 1 - event_free(own.take(own.known)).at(times)})
        for each, own in outcomes.items()
    )
    return Found(
        {Tables.ROWS: rows, Tables.COURSES: courses, Tables.LANDMARK_CURVES: curves.reset_index(drop=True)},
        (),
        {"history": summary},
    )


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
