"""The stages of explain, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.projection import top_rows
from anchormap.arrays import Matrix
from anchormap.runtime import Runtime
from anchormap.survival.antolini import antolini
from anchormap.survival.concordance import harrell
from anchormap.tables.outcome import Outcome
from anchormap.tables.reader import Source
from anchormap.tables.split import Role, role_names
from anchormap.workflows.clustering import find_clusters
from anchormap.workflows.cohort import Cohort, read_cohort
from anchormap.workflows.concepts import read_concepts
from anchormap.workflows.directions import Compass, lengthless_notices, make_compass
from anchormap.workflows.explain_settings import ExplainSettings
from anchormap.workflows.explanation import Explanation
from anchormap.workflows.extras import Scene
from anchormap.workflows.findings import explain_findings
from anchormap.workflows.fitting import Fit, fit_models
from anchormap.workflows.placing import Lens, Placer, rows_table
from anchormap.workflows.prognosis import make_class_view, make_prognosis
from anchormap.workflows.results import by_urgency, run_summary
from anchormap.workflows.views import Viewer, feature_tests, point_tables

ANCHOR_COLUMNS = ["anchor", "kind", "rows", "length", "length_p", "median_survival", "observed_median_survival"]


def _viewer(cohort: Cohort, fits: Sequence[Fit], settings: ExplainSettings) -> Viewer:
    rows, outputs, target = cohort.rows(Role.VIEW), fits[0].outputs, cohort.target
    view = (
        make_prognosis(target, outputs.curves, rows)
        if isinstance(target, Outcome)
        else make_class_view(target, outputs.probabilities)
    )
    return Viewer(
        rows,
        feature_tests(cohort.features.columns, rows, settings.feature_test),
        view,
        settings.bins,
        settings.top_share,
    )


def _ranked(compass: Compass, projections: Matrix, viewer: Viewer) -> tuple[list[int], list[str]]:
    """The anchors that have a direction, from the shortest survival to the longest, and their names."""
    assert viewer.prognosis is not None
    tops = [viewer.rows[top_rows(projection, viewer.top_share)] for projection in projections[viewer.rows].T]
    keys = {at: viewer.prognosis.rank_key(rows) for at, rows in enumerate(tops) if len(rows)}
    order = sorted(keys, key=keys.__getitem__)
    clusters = [at for at in order if compass.anchors[at].kind == "cluster"]
    return order, [compass.anchors[at].name or f"cluster {clusters.index(at) + 1}" for at in order]


def _anchors_table(compass: Compass, viewed: Matrix, viewer: Viewer) -> pd.DataFrame:
    assert viewer.prognosis is not None
    lines = []
    for anchor, projection in zip(compass.anchors, viewed.T, strict=True):
        line = {"anchor": anchor.name, "kind": anchor.kind, "rows": anchor.examples or len(anchor.members)}
        line |= {"length": np.linalg.norm(anchor.direction), "length_p": anchor.length_p}
        lines.append(line | viewer.prognosis.summary(viewer.rows[top_rows(projection, viewer.top_share)]))
    return pd.DataFrame(lines, columns=None if lines else ANCHOR_COLUMNS)


def _concordance(cohort: Cohort, fit: Fit) -> dict[str, Any]:
    rows = cohort.rows(Role.ANCHOR, Role.VIEW)
    rows, log_risk, curves = rows[cohort.target.known[rows]], fit.outputs.log_risk, fit.outputs.curves
    if cohort.outcome is None or (log_risk is None and curves is None):
        return {"test": None, "kind": None}
    time, event = cohort.outcome.time[rows], cohort.outcome.event[rows]
    if curves is None or log_risk is not None:
        return {"test": float(harrell(np.atleast_2d(log_risk)[:, rows], time, event)[0]), "kind": "harrell"}
    return {
        "test": antolini(lambda own, t: curves.survival(rows[own], np.array([t]))[:, 0], curves.times, time, event),
        "kind": "antolini",
    }


def _placer(cohort: Cohort, fits: Sequence[Fit], compasses: Sequence[Compass], settings: ExplainSettings) -> Placer:
    lenses = tuple(
        Lens(own.center, own.directions, fit.codings, fit.ensemble) for fit, own in zip(fits, compasses, strict=True)
    )
    embedded = tuple(name for name, why in cohort.features.left_out.items() if why == "the embedding")
    shape = () if cohort.images is None or settings.model is not None else cohort.images.shape[1:]
    names = tuple(anchor.name for anchor in compasses[0].anchors)
    return Placer(cohort.id_column, names, lenses, embedded, tuple(cohort.table.columns), settings.image_column, shape)


def _about(cohort: Cohort, viewer: Viewer, settings: ExplainSettings) -> dict[str, Any]:
    counts = {"total": len(cohort.ids)} | {role.name.lower(): len(cohort.rows(role)) for role in list(Role)[:4]}
    about: dict[str, Any] = {
        "table": cohort.table.name,
        "rows": counts,
        "feature_test": viewer.tests and viewer.tests.test,
    }
    if (outcome := cohort.outcome) is not None:
        counts |= {"events": int(outcome.event.sum()), "competing_events": int(outcome.competing.sum())}
        about["time_label"] = cohort.dictionary.label(cohort.table.find(settings.time, "--time"))
    return about


def analyse(source: Source, settings: ExplainSettings, runtime: Runtime) -> Explanation:
    with runtime.stage("read"):
        cohort = read_cohort(source, settings, runtime)
        concepts = read_concepts(cohort, settings)
    with runtime.stage("model"):
        fits = fit_models(cohort, settings, runtime)
        fit = fits[0]
    with runtime.stage("anchors"):
        embeddings = fit.outputs.embedding[fit.part.anchor_rows].astype(float)
        clusters = find_clusters(
            embeddings, cohort.outcome and cohort.outcome.take(fit.part.anchor_rows), settings, runtime
        )
        found = make_compass(fit, clusters.labels, concepts, seed=settings.seed)
        projections = found.project(fit.outputs.embedding)
    with runtime.stage("views"):
        viewer = _viewer(cohort, fits, settings)
        order, names = _ranked(found, projections, viewer)
        compass, projections = found.take(order, names), projections[:, order]
        viewed = projections[viewer.rows]
        tables = {"anchors": _anchors_table(compass, viewed, viewer)} | viewer.all_tables(names, viewed, runtime)
        tables |= point_tables(viewer, names, viewed, tables["features"], seed=settings.seed)
        tables["anchors"].insert(2, "description", tables.pop("descriptions", {"description": ""})["description"])
    scene = Scene(cohort, fit, compass, projections, viewer, settings.seed)
    with runtime.stage("interactions"):
        tables |= scene.interactions(tables["features"], runtime)
    with runtime.stage("overview"):
        tables |= scene.overview(concepts)
        samples = scene.samples() if settings.samples else {}
    tables |= {"clusters": clusters.scan, "cluster_tests": clusters.tests, "inputs": cohort.features.table()}
    tables["rows"] = rows_table(cohort.ids, role_names(cohort.roles), names, projections)
    if fit.search is not None:
        tables["search"] = fit.search
    summary = run_summary("explain", settings.summary(), runtime) | _about(cohort, viewer, settings)
    summary |= {"concordance": _concordance(cohort, fit), "mixture": clusters.method}
    notices = [
        *cohort.notices,
        *fit.outputs.notices,
        *clusters.notices,
        *lengthless_notices(found, order),
        *scene.magnitude_notices(),
    ]
    findings = explain_findings(summary, tables["anchors"])
    return Explanation(
        findings, by_urgency(notices), summary, tables, samples, _placer(cohort, fits, [compass], settings)
    )
