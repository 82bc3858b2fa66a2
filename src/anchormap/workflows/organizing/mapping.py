"""The last stage, which can be left out: the map and its regions."""

from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.anchors.projection import project
from anchormap.anchors.views import AnchorViews, feature_tests
from anchormap.arrays import Indices, sample
from anchormap.catalogue.tables import Tables
from anchormap.geometry.fitted_map import NEAREST, FittedMap, Placement, Unplaced, fit_map, nearest_rows, region_names
from anchormap.ratings.lanes import LaneMap, aspects, fit_lanes
from anchormap.ratings.method import Learned, Method, Scored
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import weights
from anchormap.ratings.regions import describe_regions, region_profiles
from anchormap.ratings.table import measure_columns
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.map_checks import check_lanes, check_nets

Map = LaneMap | FittedMap
PROFILED_ROWS = 50_000


def place(fitted: Map | None, method: Method, scored: Scored, runtime: Runtime) -> Placement | None:
    if fitted is None:
        return None
    measures = method.linear.measures
    return fitted.place(
        Unplaced(scored.z, scored.score, lambda: method.fills(scored.z, scored.assessment)[0] * weights(measures)),
        runtime,
    )


def _sampled(population: Population, scored: Scored) -> Indices:
    return population.rows[scored.is_scored[population.rows]]


def draw_map(
    population: Population, learned: Learned, scored: Scored, descriptors: tuple[str, ...], runtime: Runtime
) -> tuple[Map, dict[str, pd.DataFrame], dict[str, Any]]:
    """The nets' map if the method has nets, or else lanes; with the tables and headline numbers of its checks."""
    core, rows = population.table.core, _sampled(population, scored)
    with runtime.stage("map"), threadpool_limits(1):
        if (taught := learned.taught) is None:
            ways = aspects(population.measures, learned.method.linear.counts)
            lanes = fit_lanes(scored.z[rows], scored.score[rows], np.isin(rows, core), ways)
            points = lanes.place(
                Unplaced(scored.z[core], scored.score[core], lambda: scored.z[core]), runtime
            ).coordinates
            return lanes, *check_lanes(population, learned.first, scored.score[core], points)
        meta = taught.features.read(taught.inputs, runtime.device)[0]
        fitted, points = fit_map(taught.features, meta, scored.score[core], descriptors, population.seed)
        tables, figures = check_nets(
            population, learned.first, scored.score[core], points, taught, meta, runtime.device
        )
        return fitted, tables, figures | {"pieces": int(fitted.chart.first.pieces)}


def _nearest(population: Population, scored: Scored, on_map: Placement) -> pd.DataFrame:
    """A row that reports little is like many, so it is nobody's look-alike."""
    rows, table = np.flatnonzero(scored.is_scored), population.table
    among = np.flatnonzero(table.is_well_reported[rows])
    found = nearest_rows(on_map.coordinates[rows], among if len(among) > NEAREST else np.arange(len(rows)))
    ids = table.rows.ids[rows]
    return pd.DataFrame({"id": ids} | {f"nearest_{at}": ids[own] for at, own in enumerate(found.T, 1)})


def region_tables(
    population: Population, method: Method, scored: Scored, on_map: Placement, runtime: Runtime
) -> dict[str, pd.DataFrame]:
    """What sets each region apart, who lies toward it, and who is nearest to whom."""
    rows, names = np.flatnonzero(scored.is_scored), region_names(len(on_map.directions))
    some = _sampled(population, scored)
    columns = measure_columns(population.table.rows.take(some), population.measures)
    # Chi-squared would rank measures by who reports them, since missing is a level of its own.
    views = AnchorViews(np.arange(len(some)), feature_tests(columns, np.arange(len(some)), "rank"), None, 7, 0.1)
    projections = project(on_map.embedding[some], on_map.directions, center=np.zeros(on_map.directions.shape[1]))
    ways = aspects(population.measures, method.linear.counts)
    most = sample(rows[np.argsort(population.table.rows.ids[rows], kind="stable")], PROFILED_ROWS, seed=0)
    profiles = region_profiles(scored.z[most], scored.score[most], on_map.region[most], names, ways)
    placed = pd.DataFrame(
        {"mean_score": scored.score, "map_1": on_map.coordinates[:, 0], "map_2": on_map.coordinates[:, 1]}
    )
    own = placed[scored.is_scored].groupby(on_map.region[rows])
    described = pd.DataFrame({"region": names, "description": pd.Series(names).map(describe_regions(profiles))})
    return views.all_tables(names, np.nan_to_num(projections), runtime)[0] | {
        Tables.REGIONS: described.join(own.size().rename("rows"), on="region").join(own.mean(), on="region"),
        Tables.REGION_PROFILES: profiles,
        Tables.NEAREST: _nearest(population, scored, on_map),
    }
