"""The views and diagnostics of the map, each beside its Euclidean or unsupervised counterpart."""

from collections.abc import Callable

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
from anchormap.ratings.preparation import weights
from anchormap.ratings.skill import spearman
from anchormap.workflows.organizing.deck import PreparedTable
from anchormap.workflows.organizing.learning import Learned
from anchormap.workflows.organizing.summary import Diagnostics
from anchormap.workflows.result import beside

PAIR_ROWS = 1_000


def _both(function: Callable[[Matrix], pd.DataFrame], metrics: dict[str, Matrix]) -> pd.DataFrame:
    return stacked({name: function(points) for name, points in metrics.items()}, "metric")


def _reordered(prepared: PreparedTable) -> pd.DataFrame:
    rows, measures = prepared.core[prepared.row_tree.order], prepared.layout.measures
    columns = {measures[at].name: prepared.z[rows, at] for at in prepared.measure_tree.order}
    return beside({"id": prepared.rows.ids[rows]}, columns)


def check_atlas(
    prepared: PreparedTable, learned: Learned, coordinates: Matrix, score: Vector, *, seed: int
) -> tuple[dict[str, pd.DataFrame], Diagnostics]:
    """Tables for the figures, and headline numbers, from the core rows' `coordinates` and `score`."""
    from sklearn.metrics import r2_score

    from anchormap.geometry.axes import leading_axes

    measures, first = prepared.layout.measures, learned.first_rating
    center, axes, _ = leading_axes(learned.untaught_layers)
    untaught = ((learned.untaught_layers - center) @ axes).astype(float)
    euclidean = learned.inputs / weights(measures)
    maps = {"map": coordinates, "autoencoder": fit_chart(untaught).place(untaught)[0], "tree": prepared.tree_map}
    near = {
        name: diagnostics.neighbour_mean(points, score) for name, points in (maps | {"euclidean": euclidean}).items()
    }
    rows = {"id": prepared.rows.ids[prepared.core], "score": score, "first_rating": first}
    rows |= {f"{name}_{axis + 1}": points[:, axis] for name, points in maps.items() for axis in range(2)}
    rows |= {f"{name}_neighbours": values for name, values in near.items()}
    rows |= {"half_1": learned.halves[:, 0], "half_2": learned.halves[:, 1]}
    metrics = {"nets": learned.meta, "euclidean": euclidean}
    some = sample(np.arange(len(score)), PAIR_ROWS, seed=seed)
    tables: dict[str, pd.DataFrame] = {
        Tables.CORE: pd.DataFrame(rows),
        Tables.REORDERED: _reordered(prepared),
        Tables.CONCENTRATION: _both(lambda points: diagnostics.concentration(points[some]), metrics),
        Tables.SPECTRUM: _both(diagnostics.spectrum, metrics),
        Tables.LAYER_WEIGHTS: pd.DataFrame(
            {"measure": [m.name for m in measures], "name": [m.label for m in measures]}
        ).assign(taught=layer_weights(learned.fitted.meta_features.nets), autoencoder=layer_weights(learned.untaught)),
    }
    groups = {name: np.nan_to_num(values) for name, values in group_scores(prepared.z[prepared.core], measures).items()}
    bounds = np.max([lipschitz_bounds(net) for net in learned.fitted.meta_features.nets], axis=0).tolist()
    figures: Diagnostics = {
        "neighbours_r_squared": {name: r2_score(score, values) for name, values in near.items()},
        "groups_r_squared": {
            name: r2_score(values, diagnostics.neighbour_mean(coordinates, values)) for name, values in groups.items()
        },
        "second_axis_beyond_score": float(unexplained(score[:, None], coordinates[:, 1:2])[0]),
        "dimension": {
            name: int((part["power"] > DIMENSION_CUTOFF).sum())
            for name, part in tables[Tables.SPECTRUM].groupby("metric")
        },
        "halves_spearman": spearman(*learned.halves.T),
        "lipschitz": {"meta_features": bounds[0], "output": bounds[1]},
        "meta_variance_kept": learned.meta_variance,
        "pieces": int(learned.fitted.chart.first.pieces),
    }
    rated = sample(np.flatnonzero(~np.isnan(first)), PAIR_ROWS, seed=seed)
    if len(np.unique(first[rated])) > 1 and len(rated) > 20:
        tables[Tables.AFFINITY_TAILS] = _both(
            lambda points: diagnostics.affinity_tails(points[rated], first[rated]), metrics
        )
        tables[Tables.RATING_BANDS] = diagnostics.rating_bands(first[~np.isnan(first)], score[~np.isnan(first)])
        figures["lemma_3_3"] = diagnostics.separation(first[rated], score[rated])
    return tables, figures
