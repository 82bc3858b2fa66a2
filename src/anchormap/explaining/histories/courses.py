"""How the leading measures ran before the landmark, from one end of an anchor to the other."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.histories.landmarks import LANDMARK, History, Readings, Summaries, Tracked
from anchormap.results import Line
from anchormap.survival.estimates import LEVEL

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


def courses_table(
    history: History, readings: Mapping[str, Readings], patients: int, features: pd.DataFrame, rows: pd.DataFrame
) -> pd.DataFrame:
    """Of the view rows at the last landmark, whose histories are the longest. `rows` are indexed by patient."""
    measures, end, parts = {each.coding.name: each for each in history.measures}, history.landmarks[-1], []
    counted = rows[(rows[LANDMARK] == end) & (rows["split"] == "view")]
    start = np.median([np.quantile(own.time, 0.01) for own in readings.values()])
    for anchor, ranked in features[features["q_value"] <= LEVEL].groupby("anchor", sort=False):
        rank = counted[anchor].rank(pct=True).reindex(range(patients)).to_numpy(float)
        owners = ranked["feature"].map(history.owners).dropna()
        # A measure that few patients have says little about them all.
        strengths = ranked["effect"][owners.index] * [measures[name].share for name in owners]
        for name in strengths.groupby(owners).max().nlargest(MEASURES).index:
            found = _course(measures[name], readings[name], rank, np.linspace(start, end, MOMENTS + 1))
            parts += [{"anchor": anchor} | each for each in found]
    return pd.DataFrame(parts, columns=Tables.COURSES.columns)
