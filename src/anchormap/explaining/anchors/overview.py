"""The embedding as a whole: its overview, the named groups, and kinds with the same risk."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Matrix, Vector, known_mean, sample, unit_rows
from anchormap.attribution.association import feature_levels
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.concepts import Concept
from anchormap.explaining.anchors.directions import RankedAnchors
from anchormap.explaining.anchors.mixture import principal_components
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.projection import AnchorSet, two_kinds
from anchormap.explaining.anchors.views import AnchorViews, OutcomeView, name_from, word
from anchormap.explaining.formula.selection import Regression
from anchormap.explaining.images import Samples, draw_samples
from anchormap.explaining.study import Found, Study
from anchormap.messages import FEW_ROWS
from anchormap.models.predictions import log_risk_of, mean_curve
from anchormap.models.resampling import Fit
from anchormap.people import one_row_each
from anchormap.results import stacked
from anchormap.runtime import single_threaded
from anchormap.survival.curves import Observed
from anchormap.tables.filling import feature_values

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

    from anchormap.diffusion_estimator import DiffusionMap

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


def sample_images(study: Study, ranked: RankedAnchors, views: AnchorViews) -> dict[str, Samples]:
    if (images := study.cohort.input.array) is None:
        return {}
    viewed, filters = ranked.projections[views.rows], study.fitted.lead.outputs.filters
    return {
        name: draw_samples(images, views.rows, viewed[:, at], views.bins, filters, seed=study.seed)
        for name, at in ranked.shown.items()
    }


BANDS = ("lowest third", "middle third", "highest third")
MOST_ROWS, LEAST_KIND_ROWS, AGREEMENT, LEAST_REASON = 3_000, 20, 0.6, 0.15


def _reasons(regression: Regression, rows: Indices, members: Mask, excess: Vector) -> str:
    """The one or two features that most raise the members' log risk, in words that fit them beyond chance."""
    least = max(LEAST_REASON, excess.max() / 2)
    levels = feature_levels([regression.columns[at] for at in np.argsort(-excess)[:2] if excess[at] >= least], rows)
    words = (
        word(levels, at, np.flatnonzero(members), "chi2", features=len(regression.columns))
        for at in range(len(levels.columns))
    )
    return ", ".join(each.text for each in name_from([found for found in words if found], rows[members]))


def _band(
    fit: Fit, regression: Regression, rows: Indices, log_risk: Vector, is_unseen: Mask
) -> list[tuple[Mask, str, float]]:
    """Nets also agree on splits by an input that has nothing to do with risk. So each kind must have a reason: a
    feature that raises its risk, by the formula, above the other's."""
    assert fit.outputs.second is not None
    side, again = (
        two_kinds(each, log_risk) for each in (fit.outputs.embedding[rows].astype(float), fit.outputs.second(rows))
    )
    if (
        min(side[is_unseen].sum(), (~side[is_unseen]).sum()) < LEAST_KIND_ROWS
        or (agreement := float(abs(2 * (side == again).mean() - 1)) ** 2) < AGREEMENT
    ):
        return []
    parts = regression.models["additive"].parts(
        feature_values(regression.codings, [each.take(rows) for each in regression.columns])
    )
    excess = parts[side].mean(axis=0) - parts[~side].mean(axis=0)
    kinds = [
        (own, _reasons(regression, rows, own, more), agreement) for own, more in ((side, excess), (~side, -excess))
    ]
    return kinds if all(words for _, words, _ in kinds) else []


def find_kinds(study: Study, view: SurvivalView, regression: Regression, *, is_withheld: bool) -> Found:
    """In each third of the predicted risk, two kinds of row, if the next best nets find the same two.

    Rows that the nets learned from may help to find the kinds, which takes no outcome. Only the others are counted.
    """
    fit, seed = study.fitted.lead, study.seed
    if is_withheld or fit.outputs.second is None:
        return Found()
    tested = one_row_each(study.cohort.tested, study.cohort.person)
    is_seen = np.isin(tested, np.r_[fit.part.training, fit.part.validating])
    unseen, lines, at = sample(tested[~is_seen], MOST_ROWS, seed=seed), [], np.array(view.horizons[:1])
    rows = np.r_[unseen, sample(tested[is_seen], MOST_ROWS - len(unseen), seed=seed)]
    log_risk = np.asarray(log_risk_of(fit.outputs, rows))
    for name, own in reversed(list(zip(BANDS, np.array_split(np.argsort(log_risk, kind="stable"), 3), strict=True))):
        is_unseen = own < len(unseen)
        if is_unseen.sum() < 2 * LEAST_KIND_ROWS:
            continue
        for members, words, agreement in _band(fit, regression, rows[own], log_risk[own], is_unseen):
            kind = rows[own][members & is_unseen]
            predicted = np.nan if view.curves is None else 1 - mean_curve(view.curves, kind, at, view.outcome)[0]
            lines.append(
                (name, words, len(kind), predicted, *Observed(view.outcome.take_known(kind)).risk(at[0]), agreement)
            )
    return Found({Tables.KINDS: pd.DataFrame(lines, columns=Tables.KINDS.columns)})
