"""How the leading measures ran before the landmark, from one end of an anchor to the other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.histories.landmarks import LANDMARK
from anchormap.histories.measures import Tracked
from anchormap.histories.readings import Readings
from anchormap.survival.estimates import LEVEL
from anchormap.workflows.explaining.delivery import Delivered
from anchormap.workflows.explaining.first_history import Landmarked
from anchormap.workflows.explaining.ladder import SMALLER, Ladder
from anchormap.workflows.explaining.stages import Found, Study
from anchormap.workflows.explaining.summary import HistorySummary

MEASURES, MOMENTS = 3, 8
# The quartiles of fewer patients would all but be somebody's readings.
LEAST_PATIENTS = 10
PLACES = {"least like it": (0.0, 0.2), "in the middle": (0.4, 0.6), "most like it": (0.8, 1.0)}


def _course(measure: Tracked, readings: Readings, rank: Vector, edges: Vector) -> Iterator[pd.DataFrame]:
    """`rank` is each patient's along the anchor. A patient counts once in a span of time, by their mean. A category,
    or a number with few values, is drawn by a mean, since its median would hardly move."""
    own = readings.take(~np.isnan(rank[readings.patient]) & (readings.time >= edges[0]))
    lines = pd.DataFrame({"patient": own.patient, "time": own.time, "value": own.value, "level": ""})
    if levels := measure.coding.levels:
        leaning = [(own.value == at) @ (rank[own.patient] - rank[own.patient].mean()) for at in range(len(levels))]
        lines = lines.assign(value=1.0 * (own.value == np.argmax(leaning)), level=levels[int(np.argmax(leaning))])
    is_coarse = lines["value"].nunique() <= 4
    means = lines.groupby([np.searchsorted(edges[1:-1], own.time), "patient", "level"]).mean().reset_index([1, 2])
    for place, (low, high) in PLACES.items():
        spans = means[(rank[means["patient"]] > low) & (rank[means["patient"]] <= high)].groupby(level=0)
        found = spans.agg(
            level=("level", "first"), time=("time", "mean"), patients=("value", "size"), value=("value", "mean")
        )
        if not is_coarse:
            found = found.assign(
                value=spans["value"].median(), low=spans["value"].quantile(0.25), high=spans["value"].quantile(0.75)
            )
        yield found[found["patients"] >= LEAST_PATIENTS].assign(
            measure=measure.coding.name, name=measure.label, place=place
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
        for name in ranked["feature"].map(history.owners).dropna().unique()[:MEASURES]:
            found = _course(measures[name], marked.readings[name], rank, np.linspace(start, end, MOMENTS + 1))
            parts += [each.assign(anchor=anchor) for each in found if len(each)]
    return (pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()).reindex(columns=Tables.COURSES.columns)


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
    return Found({Tables.ROWS: rows, Tables.COURSES: courses}, (), {"history": summary})
