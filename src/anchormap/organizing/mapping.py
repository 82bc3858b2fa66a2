"""The last stage, which can be left out: the map, its checks, and look-alikes."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from anchormap.arrays import Indices, Matrix, Vector, chunks, known_mean, sample
from anchormap.catalogue.tables import Tables
from anchormap.diffusion import DIMENSION_CUTOFF, SCALE_NEIGHBOUR, fit_diffusion, squared_distances, unexplained
from anchormap.messages import Notice
from anchormap.models.weights import layer_weights, lipschitz_bounds
from anchormap.organizing.asking.cards import group_scores
from anchormap.organizing.cautions import map_notices
from anchormap.organizing.paper.fitted_map import (
    NEAREST,
    FittedMap,
    Map,
    Placement,
    Unplaced,
    fit_chart,
    fit_map,
    nearest_rows,
)
from anchormap.organizing.regions import aspect_means, aspects
from anchormap.organizing.scoring.measures import group_members, weights
from anchormap.organizing.scoring.method import Learned, Method
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scored
from anchormap.organizing.scoring.skill import r_squared, spearman
from anchormap.results import stacked
from anchormap.runtime import Runtime

if TYPE_CHECKING:
    from anchormap.organizing.paper.teaching import Taught

SCALES = (5, 10, 20, 50, 100, 200)
BANDS = 4


def neighbours(points: Matrix) -> Indices:
    """Each row's ten nearest others."""
    number, found = min(10, len(points) - 1), []
    for part in chunks(len(points), width=len(points)):
        squared = squared_distances(points[part], points)
        squared[np.arange(len(squared)), np.arange(len(points))[part]] = np.inf
        found.append(np.argpartition(squared, number - 1, axis=1)[:, :number])
    return np.vstack(found)


def _papers_kernel(ordered: Matrix, squared: Matrix, neighbour: int) -> Matrix:
    """The kernel whose eps is the square of the mean distance to the given neighbour."""
    return np.exp(-squared / max(np.sqrt(ordered[:, min(neighbour, len(ordered) - 1)]).mean() ** 2, 1e-300))


def affinity_tails(points: Matrix, rating: Vector) -> pd.DataFrame:
    """The share of pairs with affinity above each threshold, for equal and unequal first ratings (Fig. 5)."""
    squared = pdist(points, "sqeuclidean")
    affinity = _papers_kernel(np.sort(squareform(squared), axis=1), squared, SCALE_NEIGHBOUR)
    equal, thresholds = pdist(rating[:, None]) == 0, np.arange(20) / 20
    tails = {
        name: np.cumsum(np.histogram(affinity[pairs], np.r_[thresholds, 1])[0][::-1])[::-1]
        for name, pairs in (("equal", equal), ("unequal", ~equal))
    }
    shares = {name: tail / max(tail[0], 1) for name, tail in tails.items()}
    # A ratio that rests on a handful of pairs is noise.
    ratio = shares["unequal"] / np.where(tails["equal"] >= 10, shares["equal"], np.nan)
    return pd.DataFrame({"threshold": thresholds, **shares, "ratio": ratio})


def concentration(points: Matrix) -> pd.DataFrame:
    """The share of rows that holds half of a row's transition probability (eq. 12), over scales (Fig. 6)."""
    ordered = np.sort(squareform(pdist(points, "sqeuclidean")), axis=1)
    lines = []
    for neighbour in (scale for scale in SCALES if scale < len(points)):
        mass = _papers_kernel(ordered, ordered, neighbour).cumsum(axis=1)
        shares = ((mass < mass[:, -1:] / 2).sum(axis=1) + 1) / len(points)
        lines.append((neighbour, shares.mean(), shares.std()))
    return pd.DataFrame(lines, columns=["neighbour", "mean_share", "sd_share"])


def spectrum(points: Matrix) -> pd.DataFrame:
    """Eigenvalues, and their powers at the mixing time. Those above 0.01 count as dimensions."""
    landmarks = np.unique(points, axis=0)
    fit = fit_diffusion(landmarks, partial(squared_distances, landmarks=landmarks), number=40)
    return pd.DataFrame({"number": np.arange(len(fit.values)) + 1, "eigenvalue": fit.values, "power": fit.weights()})


def rating_bands(first: Vector, final: Vector) -> pd.DataFrame:
    """Rows by first and final rating, in four equal bands of the first ratings' range (Table 1)."""
    edges = np.linspace(first.min(), first.max(), BANDS + 1)
    counts = np.histogram2d(first, np.clip(final, edges[0], edges[-1]), [edges, edges])[0].astype(int)
    names = [f"{low:.3g} to {high:.3g}" for low, high in itertools.pairwise(edges)]
    return pd.DataFrame({"first_rating": names} | dict(zip(names, counts.T, strict=True)))


def separation(first: Vector, final: Vector) -> dict[str, float]:
    """Both sides of Lemma 3.3. It doesn't hold as printed, so they are reported and never compared."""
    unequal = pdist(first[:, None]) > 0
    others = len(first) - np.unique(first, return_counts=True)[1].min()
    scores, ratings = (pdist(each[:, None], "sqeuclidean")[unequal].mean() for each in (final, first))
    penalty = 2 * others * len(first) / (2 * unequal.sum()) * np.mean((first - final) ** 2)
    return {"left": float(scores), "right": float(ratings - penalty)}


PAIR_ROWS = 1_000
Checks = tuple[dict[str, pd.DataFrame], dict[str, Any]]


def _check_maps(
    population: Population, first: Vector, score: Vector, maps: dict[str, Matrix], euclidean: Matrix
) -> Checks:
    """Whether neighbours are alike in their scores and groups, on each map and by plain distance."""
    table, maps = population.table, maps | {"tree": population.table.tree_map}
    near = {name: neighbours(own) for name, own in (maps | {"euclidean": euclidean}).items()}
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
    }


def _check_metrics(metrics: dict[str, Matrix], first: Vector, score: Vector, seed: int) -> Checks:
    def both(function: Callable[[Matrix], pd.DataFrame]) -> pd.DataFrame:
        return stacked({name: function(points) for name, points in metrics.items()}, "metric")

    known, powers = np.flatnonzero(~np.isnan(first)), both(spectrum)
    some, rated = (sample(rows, PAIR_ROWS, seed=seed) for rows in (np.arange(len(score)), known))
    tables: dict[str, pd.DataFrame] = {Tables.SPECTRUM: powers}
    tables[Tables.CONCENTRATION] = both(lambda points: concentration(points[some]))
    figures = {"dimension": (powers["power"] > DIMENSION_CUTOFF).groupby(powers["metric"]).sum().to_dict()}
    if len(np.unique(first[rated])) > 1 and len(rated) > 20:
        tables[Tables.AFFINITY_TAILS] = both(lambda points: affinity_tails(points[rated], first[rated]))
        tables[Tables.RATING_BANDS] = rating_bands(first[known], score[known])
        figures["lemma_3_3"] = separation(first[rated], score[rated])
    return tables, figures


def check_nets(
    population: Population, first: Vector, score: Vector, points: Matrix, taught: "Taught", meta: Matrix, device: str
) -> Checks:
    untaught, measures, nets = taught.untaught_features(device), population.measures, taught.features.nets
    maps = {"map": points, "autoencoder": fit_chart(untaught).place(untaught)[0]}
    euclidean = taught.inputs / weights(measures)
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


def place(fitted: Map | None, method: Method, scored: Scored, runtime: Runtime) -> Placement | None:
    if fitted is None:
        return None
    return fitted.place(Unplaced(scored.z, scored.score, method.fills(scored)[0], weights(method.measures)), runtime)


class Drawn(NamedTuple):
    """A map, with the tables, the headline `figures` and the warnings of its checks."""

    fitted: FittedMap
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Any]
    notices: list[Notice]


def group_descriptors(population: Population, method: Method, z: Matrix) -> tuple[Matrix, Vector]:
    """These rows' reported mean of each group, or of each measure where means say too little, and its share of the
    score's weight."""
    names, members = group_members(method.measures)
    members *= method.counts[:, None]
    stated = method.group_weights(population.filled).set_index("group")["weight"].reindex(names).fillna(0).abs()
    each = members @ (stated.to_numpy(float) / np.maximum(members.sum(axis=0), 1))
    ways = aspects(method.measures, method.counts)
    # The floor leaves equal shares where a fit found no weight at all.
    shares = np.array([each[way.columns].sum() for way in ways]) + 1e-9
    return aspect_means(z, ways), shares / shares.sum()


def _score_map(population: Population, method: Method, scored: Scored, device: str) -> tuple[FittedMap, Matrix]:
    """The map of a score that has no nets of its own, and the core rows' places."""
    from anchormap.organizing.paper.teaching import teach_descriptors

    core, seed = population.table.core, population.seed
    inputs, score = method.fills(scored)[0][core] * method.counts, scored.score[core]
    means, shares = group_descriptors(population, method, scored.z[core])
    values = np.column_stack([np.where(scored.is_scored[core], score, np.nan), means])
    values -= known_mean(values)
    values /= np.maximum(np.sqrt(known_mean(values**2)), 1e-9)
    features = teach_descriptors(inputs, values, shares, seed=seed, device=device)
    known, meta = np.nan_to_num(values), features.read(inputs, device)[0]
    fitted, points = fit_map(features, meta, known[:, 0], seed, known[:, 1:] * np.sqrt(shares))
    # Well beyond every core row, and at least two deviations out in a typical measure.
    reach = max(1.25 * known_mean(scored.z[core] ** 2, axis=1).max(), 4.0)
    return replace(fitted, counted=method.counts, reach=float(reach)), points


def draw_map(
    population: Population, learned: Learned, scored: Scored, descriptors: tuple[str, ...], runtime: Runtime
) -> Drawn:
    """The diffusion map of nets' first layers. Nets that gave the score also get the paper's checks."""
    core = population.table.core
    score = scored.score[core]
    with runtime.stage("map"), threadpool_limits(1):
        if (taught := learned.taught) is None:
            fitted, points = _score_map(population, learned.method, scored, runtime.device)
            tables, figures = _check_maps(
                population, learned.first, score, {"map": points}, population.table.filled(core)
            )
        else:
            meta = taught.features.read(taught.inputs, runtime.device)[0]
            fitted, points = fit_map(taught.features, meta, score, population.seed)
            fitted = replace(fitted, descriptors=descriptors)
            tables, figures = check_nets(population, learned.first, score, points, taught, meta, runtime.device)
    pieces = figures["pieces"] = int(fitted.chart.first.pieces)
    beyond = figures["second_axis_beyond_score"] = float(unexplained(score[:, None], points[:, 1:2])[0])
    return Drawn(fitted, tables, figures, map_notices(beyond, pieces))


def look_alikes(population: Population, scored: Scored, on_map: Placement) -> pd.DataFrame:
    """A row that reports little is like many, so it is nobody's look-alike."""
    rows, table = np.flatnonzero(scored.is_scored), population.table
    among = np.flatnonzero(table.is_well_reported[rows])
    found = nearest_rows(on_map.features[rows], among if len(among) > NEAREST else np.arange(len(rows)))
    ids = table.rows.ids[rows]
    return pd.DataFrame({"id": ids} | {f"nearest_{at}": ids[own] for at, own in enumerate(found.T, 1)})
