"""The stages of explain, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.projection import top_rows
from anchormap.arrays import Indices, Matrix
from anchormap.models.predictions import PooledCurves
from anchormap.runtime import Runtime
from anchormap.tables.outcome import Outcome
from anchormap.tables.reader import Source
from anchormap.tables.split import Role, role_names
from anchormap.workflows.clustering import Clusters, find_clusters
from anchormap.workflows.cohort import Cohort, read_cohort
from anchormap.workflows.concepts import read_concepts
from anchormap.workflows.directions import Compass, lengthless_notices, make_compasses
from anchormap.workflows.explain_settings import ExplainSettings
from anchormap.workflows.explanation import Explanation
from anchormap.workflows.extras import Scene
from anchormap.workflows.findings import explain_findings, methods_paragraph
from anchormap.workflows.fitting import Fit, fit_models
from anchormap.workflows.model_checks import concordance, model_notices
from anchormap.workflows.placing import Lens, Placer, rows_table
from anchormap.workflows.prognosis import ClassView, Prognosis, make_class_view, make_prognosis
from anchormap.workflows.results import by_urgency, run_summary
from anchormap.workflows.verdicts import recurrences, verdict_table
from anchormap.workflows.views import Viewer, feature_tests, point_tables

ANCHOR_COLUMNS = ["anchor", "kind", "rows", "length", "length_p", "median_survival", "observed_median_survival"]


def _own_fold(values: Sequence[Any], fold: Indices) -> Any:
    """Each row's value from the fit that viewed it."""
    return values[0] if len(values) == 1 else np.stack(values)[fold, np.arange(len(fold))]


def _view(cohort: Cohort, fits: Sequence[Fit]) -> Prognosis | ClassView:
    outputs, target = [fit.outputs for fit in fits], cohort.target
    if isinstance(target, Outcome):
        curves = tuple(each.curves for each in outputs if each.curves)
        pooled = PooledCurves(curves, cohort.fold) if len(curves) > 1 else next(iter(curves), None)
        return make_prognosis(target, pooled, cohort.rows(Role.VIEW))
    chances = [each.probabilities for each in outputs if each.probabilities]
    return make_class_view(
        target,
        {name: _own_fold([own[name] for own in chances], cohort.fold) for name in chances[0]} if chances else None,
    )


def _ranked(
    compass: Compass, viewed: Matrix, view: Prognosis | ClassView, viewer: Viewer
) -> tuple[list[int], list[str]]:
    """The anchors that have a direction, from the shortest survival to the longest, and their names."""
    tops = [viewer.rows[top_rows(projection, viewer.top_share)] for projection in viewed.T]
    keys = {at: view.rank_key(rows) for at, rows in enumerate(tops) if len(rows)}
    order = sorted(keys, key=keys.__getitem__)
    clusters = [at for at in order if compass.anchors[at].kind == "cluster"]
    return order, [compass.anchors[at].name or f"cluster {clusters.index(at) + 1}" for at in order]


def _anchors_table(
    compasses: Sequence[Compass], viewed: Matrix, view: Prognosis | ClassView, viewer: Viewer
) -> pd.DataFrame:
    """With folds, an anchor's rows and length are the folds' mean, and its length_p their largest."""
    lines = []
    for at, anchor in enumerate(compasses[0].anchors):
        own = [compass.anchors[at] for compass in compasses]
        line: dict[str, Any] = {"anchor": anchor.name, "kind": anchor.kind}
        line["rows"] = round(np.mean([each.examples or len(each.members) for each in own]))
        line["length"] = np.mean([np.linalg.norm(each.direction) for each in own])
        line["length_p"] = np.max([each.length_p for each in own])
        lines.append(line | view.summary(viewer.rows[top_rows(viewed[:, at], viewer.top_share)]))
    return pd.DataFrame(lines, columns=None if lines else ANCHOR_COLUMNS)


def _verdicts(
    anchors: pd.DataFrame,
    scene: Scene,
    fits: Sequence[Fit],
    compasses: Sequence[Compass],
    clusters: Clusters,
    settings: ExplainSettings,
    runtime: Runtime,
) -> pd.DataFrame:
    view, rows = scene.viewer.prognosis, scene.viewer.rows
    assert view is not None
    viewed, mixture = scene.projections[rows], clusters.method or "auto"
    trends = pd.DataFrame([view.trend(rows, projection) for projection in viewed.T], columns=view.TREND_COLUMNS)
    found = [
        recurrences(fit, own, settings.clusterer, mixture, runtime, seed=settings.seed)
        for fit, own in zip(fits, compasses, strict=True)
    ]
    return verdict_table(anchors, viewed, trends, np.median(found, axis=0))


def _placer(cohort: Cohort, fits: Sequence[Fit], compasses: Sequence[Compass], settings: ExplainSettings) -> Placer:
    lenses = tuple(
        Lens(own.center, own.directions, fit.codings, fit.ensemble) for fit, own in zip(fits, compasses, strict=True)
    )
    embedded = tuple(name for name, why in cohort.features.left_out.items() if why == "the embedding")
    shape = () if cohort.images is None or settings.model is not None else cohort.images.shape[1:]
    names = tuple(anchor.name for anchor in compasses[0].anchors)
    return Placer(cohort.id_column, names, lenses, embedded, tuple(cohort.table.columns), settings.image_column, shape)


def _about(scene: Scene, settings: ExplainSettings) -> dict[str, Any]:
    cohort, tests = scene.cohort, scene.viewer.tests
    counts = {"total": len(cohort.ids)} | {role.name.lower(): len(cohort.rows(role)) for role in list(Role)[:4]}
    about: dict[str, Any] = {"table": cohort.table.name, "rows": counts, "features": len(cohort.features.columns)}
    about |= {"feature_test": tests and tests.test, "embedding_width": len(scene.compass.center)}
    if (outcome := cohort.outcome) is not None:
        counts |= {"events": int(outcome.event.sum()), "competing_events": int(outcome.competing.sum())}
        about["time_label"] = cohort.time_label
    return about


def _bookkeeping(scene: Scene, fits: Sequence[Fit], clusters: Clusters) -> dict[str, pd.DataFrame]:
    cohort, names = scene.cohort, [anchor.name for anchor in scene.compass.anchors]
    tables = {"clusters": clusters.scan, "cluster_tests": clusters.tests, "inputs": cohort.features.table()}
    tables["rows"] = rows_table(cohort.ids, role_names(cohort.roles), names, scene.projections)
    if searches := {number: fit.search for number, fit in enumerate(fits, 1) if fit.search is not None}:
        together = pd.concat(searches, names=["fold"]).reset_index("fold").reset_index(drop=True)
        tables["search"] = together if len(fits) > 1 else searches[1]
    if len(fits) > 1:
        tables["folds"] = pd.DataFrame({"id": cohort.ids, "fold": cohort.fold + 1})
    return tables


def analyse(source: Source, settings: ExplainSettings, runtime: Runtime) -> Explanation:
    with runtime.stage("read"):
        cohort = read_cohort(source, settings, runtime)
        concepts = read_concepts(cohort, settings)
    with runtime.stage("model"):
        fits = fit_models(cohort, settings, runtime)
        view, rows = _view(cohort, fits), cohort.rows(Role.VIEW)
    with runtime.stage("anchors"):
        clusters = find_clusters(fits, cohort.outcome, settings, runtime)
        found = make_compasses(fits, clusters.labels, concepts, seed=settings.seed)
        projections = _own_fold(
            [own.project(fit.outputs.embedding) for fit, own in zip(fits, found, strict=True)], cohort.fold
        )
    with runtime.stage("views"):
        viewer = Viewer(
            rows,
            feature_tests(cohort.features.columns, rows, settings.feature_test),
            view,
            settings.bins,
            settings.top_share,
        )
        order, names = _ranked(found[0], projections[rows], view, viewer)
        compasses, projections = [own.take(order, names) for own in found], projections[:, order]
        tables = {"anchors": _anchors_table(compasses, projections[rows], view, viewer)}
        tables |= viewer.all_tables(names, projections[rows], runtime)
        tables |= point_tables(viewer, names, projections[rows], tables["features"], seed=settings.seed)
        tables["anchors"].insert(2, "description", tables.pop("descriptions", {"description": ""})["description"])
    scene = Scene(cohort, fits[0], compasses[0], projections, viewer, settings.seed)
    with runtime.stage("verdicts"):
        anchors = tables["anchors"] = _verdicts(tables["anchors"], scene, fits, compasses, clusters, settings, runtime)
        figures: dict[str, Any] = {
            "concordance": concordance(cohort, fits, view, seed=settings.seed),
            "mixture": clusters.method,
        }
        if isinstance(view, Prognosis) and view.is_comparable:
            tables["calibration"], figures["brier"] = view.calibration(rows), view.brier(rows)
    with runtime.stage("interactions"):
        tables |= scene.interactions(tables["features"], runtime)
    with runtime.stage("overview"):
        tables |= scene.overview(concepts) | _bookkeeping(scene, fits, clusters)
        samples = scene.samples() if settings.samples else {}
    summary = run_summary("explain", settings.summary(), runtime) | _about(scene, settings) | figures
    summary["methods"] = methods_paragraph(summary, anchors, tables.get("search"))
    notices = [
        *model_notices(summary["concordance"], list(anchors["verdict"])),
        *cohort.notices,
        *fits[0].outputs.notices,
    ]
    notices += [*clusters.notices, *lengthless_notices(found[0], order), *scene.magnitude_notices()]
    placer = _placer(cohort, fits, compasses, settings)
    return Explanation(explain_findings(summary, anchors), by_urgency(notices), summary, tables, samples, placer)
