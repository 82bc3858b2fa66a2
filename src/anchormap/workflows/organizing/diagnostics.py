"""The views and diagnostics of the map, each beside its Euclidean or unsupervised counterpart."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from anchormap.arrays import Matrix, Vector, correlations, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.geometry import diagnostics
from anchormap.geometry.diffusion import DIMENSION_CUTOFF, unexplained
from anchormap.geometry.whitening import fit_chart
from anchormap.messages import Notice
from anchormap.models.weights import Net
from anchormap.ratings.cards import group_scores
from anchormap.ratings.preparation import weights
from anchormap.workflows.organizing.deck import PreparedTable
from anchormap.workflows.organizing.fitted_map import Placement
from anchormap.workflows.organizing.learning import Learned
from anchormap.workflows.result import beside

PAIR_ROWS = 1_000


def spearman(first: Vector, second: Vector) -> float:
    return float(correlations(stats.rankdata(first)[:, None], stats.rankdata(second)[:, None])[0, 0])


def r_squared(values: Vector, predicted: Vector) -> float:
    return float(1 - np.mean((values - predicted) ** 2) / max(values.var(), 1e-300))


def skill(validation: pd.DataFrame) -> tuple[dict[str, Any], list[Notice]]:
    """How well held-out ratings were predicted, and a warning unless that is clearly better than their mean."""
    rating, predicted = validation.dropna()[["rating", "predicted"]].to_numpy().T
    figures: dict[str, Any] = {"held_out": len(rating), "spearman": 0.0, "r_squared": 0.0, "error": None}
    if len(rating) >= 4:
        figures |= {"spearman": spearman(rating, predicted), "r_squared": r_squared(rating, predicted)}
        figures["error"] = float(np.abs(rating - predicted).mean())
        r = correlations(rating[:, None], predicted[:, None])[0, 0]
        p_value = stats.t.sf(r * np.sqrt((len(rating) - 2) / max(1 - r**2, 1e-12)), len(rating) - 2)
        if figures["r_squared"] > 0 and p_value < 0.01:
            return figures, []
    message = (
        "Held-out ratings could not be predicted from the measures any better than by their average. "
        "The scores, ranks and map below mean nothing: check that each rating belongs to its card or row."
    )
    return figures, [Notice(Code.NO_SIGNAL, message)]


def lipschitz_bounds(net: Net) -> tuple[float, float]:
    """Lemma 3.2: the most that the meta-features, and the output, can change per unit of input."""
    first, second, head = (np.linalg.norm(each[:, :-1], 2) for each in (*net.layers, net.head[:1]))
    return float(first / 4), float(first * second * head / 64)


def _layer_weights(nets: Sequence[Net]) -> Vector:
    """Each measure's share of the first layers' squared weights."""
    squares = np.sum([(net.layers[0][:, :-1].astype(float) ** 2).sum(axis=0) for net in nets], axis=0)
    return squares / squares.sum()


def _both(function: Callable[[Matrix], pd.DataFrame], metrics: dict[str, Matrix]) -> pd.DataFrame:
    tables = {name: function(points) for name, points in metrics.items()}
    return pd.concat(tables, names=["metric"]).reset_index("metric").reset_index(drop=True)


def _reordered(study: PreparedTable) -> pd.DataFrame:
    rows, measures = study.core[study.row_tree.order], study.layout.measures
    columns = {measures[at].name: study.z[rows, at] for at in study.measure_tree.order}
    return beside({"id": study.rows.ids[rows]}, columns)


def check_atlas(
    study: PreparedTable, learned: Learned, core: Placement, *, seed: int, device: str
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Tables for the figures, and headline numbers, from the core rows."""
    measures, score, first = study.layout.measures, core.score, learned.first_rating
    euclidean = learned.inputs / weights(measures)
    untaught = learned.untaught.read(learned.inputs, device)[0]
    maps = {"map": core.coordinates, "autoencoder": fit_chart(untaught).place(untaught)[0], "tree": study.tree_map}
    near = {
        name: diagnostics.neighbour_mean(points, score) for name, points in (maps | {"euclidean": euclidean}).items()
    }
    rows = {"id": study.rows.ids[study.core], "score": score, "first_rating": first}
    rows |= {f"{name}_{axis + 1}": points[:, axis] for name, points in maps.items() for axis in range(2)}
    rows |= {f"{name}_neighbours": values for name, values in near.items()}
    rows |= {"half_1": learned.halves[:, 0], "half_2": learned.halves[:, 1]}
    metrics = {"nets": learned.meta, "euclidean": euclidean}
    some = sample(np.arange(len(score)), PAIR_ROWS, seed=seed)
    tables = {
        "core": pd.DataFrame(rows),
        "reordered": _reordered(study),
        "concentration": _both(lambda points: diagnostics.concentration(points[some]), metrics),
        "spectrum": _both(diagnostics.spectrum, metrics),
        "layer_weights": pd.DataFrame(
            {"measure": [m.name for m in measures], "name": [m.label for m in measures]}
        ).assign(taught=_layer_weights(learned.mapper.reader.nets), autoencoder=_layer_weights(learned.untaught.nets)),
    }
    groups = {name: np.nan_to_num(values) for name, values in group_scores(study.z[study.core], measures).items()}
    bounds = np.max([lipschitz_bounds(net) for net in learned.mapper.reader.nets], axis=0).tolist()
    figures: dict[str, Any] = {
        "neighbours_r_squared": {name: r_squared(score, values) for name, values in near.items()},
        "groups_r_squared": {
            name: r_squared(values, diagnostics.neighbour_mean(core.coordinates, values))
            for name, values in groups.items()
        },
        "second_axis_beyond_score": float(unexplained(score[:, None], core.coordinates[:, 1:2])[0]),
        "dimension": {
            name: int((part["power"] > DIMENSION_CUTOFF).sum())
            for name, part in tables[Tables.SPECTRUM].groupby("metric")
        },
        "halves_spearman": spearman(*learned.halves.T),
        "lipschitz": {"meta_features": bounds[0], "output": bounds[1]},
        "meta_variance_kept": learned.meta_variance,
        "pieces": int(learned.mapper.chart.first.pieces),
    }
    rated = sample(np.flatnonzero(~np.isnan(first)), PAIR_ROWS, seed=seed)
    if len(np.unique(first[rated])) > 1 and len(rated) > 20:
        tables[Tables.AFFINITY_TAILS] = _both(
            lambda points: diagnostics.affinity_tails(points[rated], first[rated]), metrics
        )
        tables[Tables.RATING_BANDS] = diagnostics.rating_bands(first[~np.isnan(first)], score[~np.isnan(first)])
        figures["lemma_3_3"] = diagnostics.separation(first[rated], score[rated])
    return tables, figures


def map_notices(figures: dict[str, Any]) -> list[Notice]:
    notices = []
    if figures["second_axis_beyond_score"] < 0.3:
        message = "The map has nearly collapsed to a curve: it repeats the score, and shows little else."
        notices.append(Notice(Code.COLLAPSED_MAP, message))
    if figures["pieces"] > 1:
        message = f"The rows fall into {figures['pieces']} separate pieces. Distances between pieces mean nothing."
        notices.append(Notice(Code.PIECES, message))
    return notices
