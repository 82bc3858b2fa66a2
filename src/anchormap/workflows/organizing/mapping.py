"""The last stage, which can be left out: the map, its regions, and its checks."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.anchors.projection import project
from anchormap.anchors.views import AnchorViews, feature_tests, stacked
from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.geometry import diagnostics
from anchormap.geometry.diffusion import DIMENSION_CUTOFF, unexplained
from anchormap.geometry.fitted_map import FittedMap, Placement, Regions, fit_map, nearest_rows
from anchormap.geometry.whitening import fit_chart
from anchormap.models.weights import layer_weights, lipschitz_bounds
from anchormap.ratings.cards import group_scores
from anchormap.ratings.method import Learned, Method, Scored
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import Measure, weights
from anchormap.ratings.skill import spearman
from anchormap.ratings.table import PreparedTable
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from anchormap.workflows.organizing.scores import MAP_AXES

if TYPE_CHECKING:
    from anchormap.geometry.teaching import Taught

PAIR_ROWS = 1_000
Checks = tuple[dict[str, pd.DataFrame], dict[str, Any]]


def place(fitted: FittedMap | None, method: Method, scored: Scored, runtime: Runtime) -> Placement | None:
    if fitted is None:
        return None
    return fitted.place(method.fills(scored.z, scored.assessment)[0] * weights(method.linear.measures), runtime)


def draw_map(
    population: Population, learned: Learned, score: Vector, descriptors: tuple[str, ...], runtime: Runtime
) -> tuple[FittedMap, dict[str, pd.DataFrame], dict[str, Any]]:
    """The map of the core rows, which have this `score`; with the tables and headline numbers of its checks."""
    taught = learned.teach()
    with runtime.stage("map"):
        meta = taught.features.read(taught.inputs, runtime.device)[0]
        fitted, coordinates = fit_map(taught.features, meta, score, descriptors, population.seed)
    with runtime.stage("diagnostics"), threadpool_limits(1):
        untaught, prepared = taught.untaught_features(runtime.device), population.table
        maps = {"map": coordinates, "autoencoder": fit_chart(untaught).place(untaught)[0], "tree": prepared.tree_map}
        metrics = {"nets": meta, "euclidean": taught.inputs / weights(population.measures)}
        core = pd.DataFrame({"id": prepared.rows.ids[prepared.core], "score": score, "first_rating": learned.first})
        parts = (
            _check_maps(core, maps, metrics["euclidean"], group_scores(prepared.z[prepared.core], population.measures)),
            _check_metrics(metrics, learned.first, score, population.seed),
            _check_nets(taught, population.measures),
        )
    tables = {name: table for own, _ in parts for name, table in own.items()}
    tables[Tables.CORE] = tables[Tables.CORE].assign(half_1=taught.halves[:, 0], half_2=taught.halves[:, 1])
    figures = {name: value for _, own in parts for name, value in own.items()}
    return fitted, tables, figures | {"pieces": int(fitted.chart.first.pieces)}


def _check_maps(core: pd.DataFrame, maps: dict[str, Matrix], euclidean: Matrix, groups: dict[str, Vector]) -> Checks:
    """Whether neighbours score alike, on each map and by plain distance."""
    from sklearn.metrics import r2_score

    score, points = core["score"].to_numpy(), maps["map"]
    near = {name: diagnostics.neighbour_mean(own, score) for name, own in (maps | {"euclidean": euclidean}).items()}
    columns = {f"{name}_{axis + 1}": own[:, axis] for name, own in maps.items() for axis in range(2)}
    columns |= {f"{name}_neighbours": own for name, own in near.items()}
    groups = {name: np.nan_to_num(own) for name, own in groups.items()}
    return {Tables.CORE: core.assign(**columns)}, {
        "neighbours_r_squared": {name: r2_score(score, own) for name, own in near.items()},
        "groups_r_squared": {
            name: r2_score(own, diagnostics.neighbour_mean(points, own)) for name, own in groups.items()
        },
        "second_axis_beyond_score": float(unexplained(score[:, None], points[:, 1:2])[0]),
    }


def _check_metrics(metrics: dict[str, Matrix], first: Vector, score: Vector, seed: int) -> Checks:
    def both(function: Callable[[Matrix], pd.DataFrame]) -> pd.DataFrame:
        return stacked({name: function(points) for name, points in metrics.items()}, "metric")

    known, spectrum = np.flatnonzero(~np.isnan(first)), both(diagnostics.spectrum)
    some, rated = (sample(rows, PAIR_ROWS, seed=seed) for rows in (np.arange(len(score)), known))
    tables: dict[str, pd.DataFrame] = {Tables.SPECTRUM: spectrum}
    tables[Tables.CONCENTRATION] = both(lambda points: diagnostics.concentration(points[some]))
    figures = {"dimension": (spectrum["power"] > DIMENSION_CUTOFF).groupby(spectrum["metric"]).sum().to_dict()}
    if len(np.unique(first[rated])) > 1 and len(rated) > 20:
        tables[Tables.AFFINITY_TAILS] = both(lambda points: diagnostics.affinity_tails(points[rated], first[rated]))
        tables[Tables.RATING_BANDS] = diagnostics.rating_bands(first[known], score[known])
        figures["lemma_3_3"] = diagnostics.separation(first[rated], score[rated])
    return tables, figures


def _check_nets(taught: "Taught", measures: Sequence[Measure]) -> Checks:
    nets = taught.features.nets
    table = pd.DataFrame({"measure": [m.name for m in measures], "name": [m.label for m in measures]})
    bounds = np.max([lipschitz_bounds(net) for net in nets], axis=0).tolist()
    return {
        Tables.LAYER_WEIGHTS: table.assign(taught=layer_weights(nets), autoencoder=layer_weights(taught.autoencoders))
    }, {
        "halves_spearman": spearman(*taught.halves.T),
        "lipschitz": {"meta_features": bounds[0], "output": bounds[1]},
        "meta_variance_kept": taught.variance_kept,
    }


def region_tables(
    prepared: PreparedTable, regions: Regions, scores: pd.DataFrame, runtime: Runtime
) -> dict[str, pd.DataFrame]:
    """Who lies toward each region, from every scored row; and who is nearest to whom."""
    rows: Indices = np.flatnonzero(scores["score"].notna())
    columns = [Column(m.name, m.label, prepared.rows.values[:, at]) for at, m in enumerate(prepared.layout.measures)]
    # Chi-squared would rank measures by who reports them, since missing is a level of its own.
    views = AnchorViews(rows, feature_tests(columns, rows, "rank"), None, 7, 0.1)
    points, ids = scores[MAP_AXES].to_numpy()[rows], prepared.rows.ids[rows]
    projections = project(regions.plane(points), regions.directions, center=np.zeros(2))
    tables, words = views.all_tables(regions.names, projections, runtime)
    nearest = {f"nearest_{at}": ids[own] for at, own in enumerate(nearest_rows(points).T, 1)}
    lines = scores.groupby("region").agg(
        rows=("score", "size"), mean_score=("score", "mean"), map_1=("map_1", "mean"), map_2=("map_2", "mean")
    )
    described = pd.DataFrame({"region": regions.names, "description": words})
    return tables | {
        Tables.REGIONS: described.join(lines, on="region"),
        Tables.NEAREST: pd.DataFrame({"id": ids} | nearest),
    }
