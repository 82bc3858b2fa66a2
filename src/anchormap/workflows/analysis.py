"""The stages of explain, in order."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.projection import top_rows
from anchormap.arrays import Matrix
from anchormap.runtime import Runtime
from anchormap.survival.concordance import harrell
from anchormap.tables.reader import Source
from anchormap.tables.split import Role, role_names
from anchormap.workflows.clustering import find_clusters
from anchormap.workflows.cohort import Cohort, read_cohort
from anchormap.workflows.concepts import read_concepts
from anchormap.workflows.directions import Compass, lengthless_notices, make_compass
from anchormap.workflows.explain_settings import ExplainSettings
from anchormap.workflows.explanation import Explanation
from anchormap.workflows.findings import explain_findings
from anchormap.workflows.fitting import Fit, fit_model
from anchormap.workflows.placing import Lens, Placer, rows_table
from anchormap.workflows.prognosis import make_prognosis
from anchormap.workflows.results import by_urgency, run_summary
from anchormap.workflows.views import Viewer, feature_tests, point_tables


def _ranked(compass: Compass, projections: Matrix, viewer: Viewer, share: float) -> tuple[list[int], list[str]]:
    """The anchors that have a direction, from the shortest survival to the longest, and their names."""
    assert viewer.prognosis is not None
    tops = [viewer.rows[top_rows(projection, share)] for projection in projections[viewer.rows].T]
    keys = {at: viewer.prognosis.rank_key(rows) for at, rows in enumerate(tops) if len(rows)}
    order = sorted(keys, key=keys.__getitem__)
    clusters = [at for at in order if compass.anchors[at].kind == "cluster"]
    return order, [compass.anchors[at].name or f"cluster {clusters.index(at) + 1}" for at in order]


def _anchors_table(compass: Compass, projections: Matrix, viewer: Viewer, share: float) -> pd.DataFrame:
    assert viewer.prognosis is not None
    lines = []
    for anchor, projection in zip(compass.anchors, projections.T, strict=True):
        line = {"anchor": anchor.name, "kind": anchor.kind, "rows": len(anchor.members)}
        line |= {"length": np.linalg.norm(anchor.direction), "length_p": anchor.length_p}
        lines.append(line | viewer.prognosis.medians(viewer.rows[top_rows(projection, share)]))
    columns = ["anchor", "kind", "rows", "length", "length_p", "median_survival", "observed_median_survival"]
    return pd.DataFrame(lines, columns=columns)


def _concordance(cohort: Cohort, fit: Fit) -> dict[str, Any]:
    rows = cohort.rows(Role.ANCHOR, Role.VIEW)
    rows = rows[cohort.outcome.known[rows]]
    outcome, outputs = cohort.outcome.take(rows), fit.outputs
    if outputs.log_risk is not None:
        return {
            "test": float(harrell(outputs.log_risk[None, rows], outcome.time, outcome.event)[0]),
            "kind": "harrell",
        }
    return {"test": None, "kind": None}


def analyse(source: Source, settings: ExplainSettings, runtime: Runtime) -> Explanation:
    with runtime.stage("read"):
        cohort = read_cohort(source, settings)
        concepts = read_concepts(cohort, settings)
    with runtime.stage("model"):
        fit = fit_model(cohort, settings, runtime)
    with runtime.stage("anchors"):
        embeddings = fit.outputs.embedding[fit.anchor_rows].astype(float)
        clusters = find_clusters(embeddings, cohort.outcome.take(fit.anchor_rows), settings, runtime)
        found = make_compass(fit, clusters.labels, concepts, seed=settings.seed)
        projections = found.project(fit.outputs.embedding)
    with runtime.stage("views"):
        prognosis = make_prognosis(cohort.outcome, fit.outputs.curves, fit.view_rows)
        tests = feature_tests(cohort.features.columns, fit.view_rows, settings.feature_test)
        viewer = Viewer(fit.view_rows, tests, prognosis, settings.bins, settings.top_share)
        order, names = _ranked(found, projections, viewer, settings.top_share)
        compass, projections = found.take(order, names), projections[:, order]
        viewed = projections[fit.view_rows]
        tables = {"anchors": _anchors_table(compass, viewed, viewer, settings.top_share)}
        tables |= viewer.all_tables(names, viewed, runtime)
        tables |= point_tables(viewer, names, viewed, tables["features"], seed=settings.seed)
    tables |= {"clusters": clusters.scan, "cluster_tests": clusters.tests, "inputs": cohort.features.table()}
    tables["rows"] = rows_table(cohort.ids, role_names(cohort.roles), names, projections)
    if fit.search is not None:
        tables["search"] = fit.search
    counts = {role.name.lower(): len(cohort.rows(role)) for role in list(Role)[:4]}
    summary = run_summary("explain", settings.summary(), runtime) | {
        "table": cohort.table.name,
        "time_label": cohort.dictionary.label(cohort.table.find(settings.time, "--time")),
        "rows": {"total": len(cohort.ids), "events": int(cohort.outcome.event.sum())} | counts,
        "concordance": _concordance(cohort, fit),
        "horizon": float(prognosis.times[-1]),
        "mixture": clusters.mixture,
        "feature_test": tests and tests.test,
    }
    notices = [*cohort.notices, *fit.notices, *clusters.notices, *lengthless_notices(found, order)]
    embedded = [name for name, why in cohort.features.left_out.items() if why == "the embedding"]
    lens = Lens(compass.center, compass.directions, fit.codings, fit.ensemble)
    placer = Placer(cohort.id_column, tuple(names), (lens,), tuple(embedded), tuple(cohort.table.columns))
    return Explanation(explain_findings(summary, tables["anchors"]), by_urgency(notices), summary, tables, placer)
