"""The paper's checks of a map, on the core rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from anchormap.anchors.views import stacked
from anchormap.arrays import Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.geometry import diagnostics
from anchormap.geometry.diffusion import DIMENSION_CUTOFF, unexplained
from anchormap.geometry.whitening import fit_chart
from anchormap.models.weights import layer_weights, lipschitz_bounds
from anchormap.ratings.cards import group_scores
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import weights
from anchormap.ratings.skill import r_squared, spearman

if TYPE_CHECKING:
    from anchormap.geometry.teaching import Taught

PAIR_ROWS = 1_000
Checks = tuple[dict[str, pd.DataFrame], dict[str, Any]]


def _check_maps(
    population: Population, first: Vector, score: Vector, maps: dict[str, Matrix], euclidean: Matrix
) -> Checks:
    """Whether neighbours are alike in their scores and groups, on each map and by plain distance."""
    table, maps = population.table, maps | {"tree": population.table.tree_map}
    near = {name: diagnostics.neighbours(own) for name, own in (maps | {"euclidean": euclidean}).items()}
    columns = {"id": table.rows.ids[table.core], "score": score, "first_rating": first}
    columns |= {f"{name}_{axis + 1}": own[:, axis] for name, own in maps.items() for axis in range(2)}
    columns |= {f"{name}_neighbours": score[own].mean(axis=1) for name, own in near.items()}
    groups = {name: np.nan_to_num(own) for name, own in group_scores(table.z[table.core], population.measures).items()}

    def explained(by: str) -> dict[str, float]:
        return {name: r_squared(own, own[near[by]].mean(axis=1)) for name, own in groups.items()}

    return {Tables.CORE: pd.DataFrame(columns)}, {
        "neighbours_r_squared": {name: r_squared(score, columns[f"{name}_neighbours"]) for name in near},
        "groups_r_squared": explained("map"),
        "euclidean_groups_r_squared": explained("euclidean"),
        "second_axis_beyond_score": float(unexplained(score[:, None], maps["map"][:, 1:2])[0]),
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


def check_lanes(population: Population, first: Vector, score: Vector, points: Matrix) -> Checks:
    return _check_maps(population, first, score, {"map": points}, population.table.filled(population.table.core))


def check_nets(
    population: Population, first: Vector, score: Vector, points: Matrix, taught: "Taught", meta: Matrix, device: str
) -> Checks:
    untaught, measures, nets = taught.untaught_features(device), population.measures, taught.features.nets
    maps, euclidean = (
        {"map": points, "autoencoder": fit_chart(untaught).place(untaught)[0]},
        taught.inputs / weights(measures),
    )
    tables, figures = _check_maps(population, first, score, maps, euclidean)
    more, of_metrics = _check_metrics({"nets": meta, "euclidean": euclidean}, first, score, population.seed)
    tables[Tables.CORE] = tables[Tables.CORE].assign(half_1=taught.halves[:, 0], half_2=taught.halves[:, 1])
    names = pd.DataFrame({"measure": [m.name for m in measures], "name": [m.label for m in measures]})
    tables[Tables.LAYER_WEIGHTS] = names.assign(
        taught=layer_weights(nets), autoencoder=layer_weights(taught.autoencoders)
    )
    bounds = np.max([lipschitz_bounds(net) for net in nets], axis=0).tolist()
    return tables | more, figures | of_metrics | {
        "halves_spearman": spearman(*taught.halves.T),
        "lipschitz": {"meta_features": bounds[0], "output": bounds[1]},
        "meta_variance_kept": taught.variance_kept,
    }
