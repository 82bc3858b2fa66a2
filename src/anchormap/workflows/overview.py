"""Overview pictures of the embedding, and the named groups seen along every anchor (App. E and H)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.anchors.clusters import principal_components
from anchormap.arrays import Indices, Matrix, known_mean, unit_rows
from anchormap.geometry.diffusion_estimator import DiffusionMap
from anchormap.workflows.concepts import Concept
from anchormap.workflows.directions import Compass
from anchormap.workflows.prognosis import ClassView, Prognosis

OVERVIEW_ROWS = 800
LEAST_ROWS = 12


def _plane(points: Matrix) -> Matrix:
    return np.pad(points[:, :2], ((0, 0), (0, max(0, 2 - points.shape[1]))))


def overview_table(
    embeddings: Matrix, rows: Indices, compass: Compass, view: Prognosis | ClassView, *, seed: int
) -> dict[str, pd.DataFrame]:
    """PCA, t-SNE and diffusion coordinates of a few view rows, with what to colour them by."""
    from sklearn.manifold import TSNE

    if len(np.unique(embeddings.round(6), axis=0)) < LEAST_ROWS:
        return {}
    points = principal_components(embeddings, 30)
    start = 1e-4 * _plane(points) / points[:, 0].std()
    tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=400, init=start, angle=0.7, random_state=seed)
    planes = {
        "pca": points,
        "tsne": tsne.fit_transform(points),
        "diffusion": DiffusionMap(skip_harmonics=True).fit(points).embedding_,
    }
    columns = {f"{name}_{axis + 1}": _plane(plane)[:, axis] for name, plane in planes.items() for axis in range(2)}
    clusters = compass.take([at for at, anchor in enumerate(compass.anchors) if anchor.kind == "cluster"])
    if clusters.anchors:
        names = np.array([anchor.name for anchor in clusters.anchors], dtype=object)
        columns["cluster"] = names[np.nan_to_num(clusters.project(embeddings)).argmax(axis=1)]
    return {"overview": pd.DataFrame(columns | view.colourings(rows))}


def _matches(compass: Compass) -> pd.DataFrame:
    """Each cluster's nearest named anchor, by the cosine of their directions."""
    is_cluster = np.array([anchor.kind == "cluster" for anchor in compass.anchors])
    names, directions = np.array([anchor.name for anchor in compass.anchors], object), unit_rows(compass.directions)
    cosines = directions[is_cluster] @ directions[~is_cluster].T
    return pd.DataFrame(
        {
            "cluster": names[is_cluster],
            "concept": names[~is_cluster][cosines.argmax(axis=1)],
            "cosine": cosines.max(axis=1),
        }
    )


def group_tables(
    concepts: Sequence[Concept], compass: Compass, rows: Indices, projections: Matrix, view: Prognosis | ClassView
) -> dict[str, pd.DataFrame]:
    """Each group's mean projection along each anchor, and its curves. `projections` are the view `rows`'."""
    tables, names = {}, [anchor.name for anchor in compass.anchors]
    if {anchor.kind == "cluster" for anchor in compass.anchors} == {True, False}:
        tables["matches"] = _matches(compass)
    groups = {concept.name: concept.members[rows] for concept in concepts if concept.members[rows].any()}
    if groups and names:
        means = [
            pd.DataFrame(
                {"group": name, "rows": own.sum(), "anchor": names, "mean_projection": known_mean(projections[own])}
            )
            for name, own in groups.items()
        ]
        tables["group_projections"] = pd.concat(means, ignore_index=True)
    if groups and isinstance(view, Prognosis):
        curves = {
            name: view.profile(rows[own]).assign(predicted_sd=view.spread(rows[own])) for name, own in groups.items()
        }
        tables["group_curves"] = pd.concat(curves, names=["group"]).reset_index("group").reset_index(drop=True)
    return tables
