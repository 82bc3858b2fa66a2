"""Overview pictures of the embedding, sample images, and the named groups seen along every anchor (App. E and H)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.anchors.anchor_set import AnchorSet
from anchormap.anchors.clusters import principal_components
from anchormap.anchors.samples import Samples, draw_samples
from anchormap.anchors.survival_view import SurvivalView
from anchormap.anchors.views import AnchorViews, OutcomeView, stacked
from anchormap.arrays import Array, Indices, Matrix, known_mean, sample, unit_rows
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.resampling import Fit
from anchormap.messages import FEW_ROWS
from anchormap.people import one_row_each
from anchormap.runtime import single_threaded
from anchormap.workflows.explaining.concepts import Concept
from anchormap.workflows.explaining.ranking import RankedAnchors

# A panel two inches wide shows no more points than this, and t-SNE takes longer than all of an anchor's tables.
OVERVIEW_ROWS = 500
LEAST_ROWS = 12


def _plane(points: Matrix) -> Matrix:
    return np.pad(points[:, :2], ((0, 0), (0, max(0, 2 - points.shape[1]))))


def overview_table(
    fit: Fit, anchor_set: AnchorSet, view: OutcomeView, person: Indices | None, *, seed: int
) -> dict[str, pd.DataFrame]:
    """PCA, t-SNE and diffusion coordinates of a few view rows, with what to colour them by."""
    from sklearn.manifold import TSNE

    from anchormap.geometry.diffusion_estimator import DiffusionMap

    rows = np.random.default_rng(seed).permutation(
        sample(one_row_each(fit.part.view_rows, person), OVERVIEW_ROWS, seed=seed)
    )
    embeddings = fit.outputs.embedding[rows].astype(float)
    if len(np.unique(embeddings.round(6), axis=0)) < LEAST_ROWS:
        return {}
    points = principal_components(embeddings, 30)
    start = 1e-4 * _plane(points) / points[:, 0].std()
    # Started from PCA, the points need little exaggeration, and then few steps to recover from it.
    pace = {"early_exaggeration": 2, "max_iter": 300, "angle": 0.8}
    tsne = TSNE(perplexity=min(20, (len(points) - 1) / 3), init=start, random_state=seed, **pace)
    # An earlier limit misses the thread pool that scikit-learn has only now loaded.
    with single_threaded():
        planes = {
            "pca": points,
            "tsne": tsne.fit_transform(points),
            "diffusion": DiffusionMap(skip_harmonics=True).fit(points).embedding_,
        }
    columns = {f"{name}_{axis + 1}": _plane(plane)[:, axis] for name, plane in planes.items() for axis in range(2)}
    clusters = anchor_set.take([at for at, anchor in enumerate(anchor_set.anchors) if anchor.kind == "cluster"])
    if clusters.anchors:
        names = np.array([anchor.name for anchor in clusters.anchors], dtype=object)
        columns["cluster"] = names[np.nan_to_num(clusters.project(embeddings)).argmax(axis=1)]
    return {Tables.OVERVIEW: pd.DataFrame(columns | view.colourings(rows))}


def _matches(anchor_set: AnchorSet) -> pd.DataFrame:
    """Each cluster's nearest named anchor, by the cosine of their directions."""
    is_cluster = np.array([anchor.kind == "cluster" for anchor in anchor_set.anchors])
    names, directions = (
        np.array([anchor.name for anchor in anchor_set.anchors], object),
        unit_rows(anchor_set.directions),
    )
    cosines = directions[is_cluster] @ directions[~is_cluster].T
    return pd.DataFrame(
        {
            "cluster": names[is_cluster],
            "concept": names[~is_cluster][cosines.argmax(axis=1)],
            "cosine": cosines.max(axis=1),
        }
    )


def group_tables(
    concepts: Sequence[Concept], anchor_set: AnchorSet, views: AnchorViews, projections: Matrix
) -> dict[str, pd.DataFrame]:
    """Each group's mean projection along each anchor, and its curves. `projections` are the view rows'."""
    tables: dict[str, pd.DataFrame] = {}
    rows, view = views.rows, views.outcomes
    names = [anchor.name for anchor in anchor_set.anchors]
    if {anchor.kind == "cluster" for anchor in anchor_set.anchors} == {True, False}:
        tables[Tables.MATCHES] = _matches(anchor_set)
    sizes = {each.name: views.people(rows[each.members[rows]]) for each in concepts}
    groups = {each.name: each.members[rows] for each in concepts if sizes[each.name] >= FEW_ROWS}
    if groups and names:
        means = [
            pd.DataFrame(
                {"group": name, "rows": sizes[name], "anchor": names, "mean_projection": known_mean(projections[own])}
            )
            for name, own in groups.items()
        ]
        tables[Tables.GROUP_PROJECTIONS] = pd.concat(means, ignore_index=True)
    if groups and isinstance(view, SurvivalView):
        curves = {
            name: view.profile(rows[own]).assign(predicted_sd=view.spread(rows[own])) for name, own in groups.items()
        }
        tables[Tables.GROUP_CURVES] = stacked(curves, "group")
    return tables


def sample_images(
    images: Array, ranked: RankedAnchors, fit: Fit, views: AnchorViews, *, seed: int
) -> dict[str, Samples]:
    viewed = ranked.projections[views.rows]
    return {
        name: draw_samples(images, views.rows, viewed[:, at], views.bins, fit.outputs.filters, seed=seed)
        for name, at in ranked.shown.items()
    }
