"""The anchors of a fitted model, with their views and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from anchormap.anchors.beyond_risk import risk_shares
from anchormap.anchors.magnitude import magnitude_notices
from anchormap.anchors.trends import POOLED_VARIANCE
from anchormap.anchors.verdicts import verdict_table
from anchormap.anchors.views import AnchorViews, feature_tests, point_tables
from anchormap.arrays import sample
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice
from anchormap.models.predictions import log_risk_of, pool
from anchormap.runtime import Runtime, single_threaded
from anchormap.tables.split import Role, role_names
from anchormap.workflows.explaining.clustering import find_clusters
from anchormap.workflows.explaining.concepts import Concept
from anchormap.workflows.explaining.directions import make_anchor_sets
from anchormap.workflows.explaining.interactions import interaction_tables, tree_tables
from anchormap.workflows.explaining.members import members_table
from anchormap.workflows.explaining.overview import group_tables, overview_table
from anchormap.workflows.explaining.ranking import RankedAnchors, anchors_table, rank_anchors
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.stability import recurrences
from anchormap.workflows.explaining.stages import Found, Study
from anchormap.workflows.explaining.wording import cautions

MAGNITUDE_ROWS = 20_000


@dataclass(frozen=True)
class Anchored:
    ranked: RankedAnchors
    views: AnchorViews
    found: Found


def _anchor_notices(study: Study, ranked: RankedAnchors, concepts: Sequence[Concept]) -> list[Notice]:
    fit, outcome = study.fitted.lead, study.cohort.outcome
    rows = sample(fit.part.view_rows, MAGNITUDE_ROWS, seed=study.seed)
    return [
        *[cautions.no_direction(ranked.left_out)] * bool(ranked.left_out),
        *magnitude_notices(fit.outputs.embedding[rows], ranked.projections[rows], outcome and outcome.take(rows)),
        *cautions.unknown_members([each.name for each in concepts if np.any(each.unknown)]),
    ]


def find_anchors(study: Study, concepts: Sequence[Concept], settings: ExplainSettings, runtime: Runtime) -> Anchored:
    cohort, fits, lead, view, seed = study.cohort, study.fitted.fits, study.fitted.lead, study.view, study.seed
    with runtime.stage("anchors"), single_threaded():
        clusters, rows = find_clusters(fits, cohort.outcome, settings, runtime), cohort.rows(Role.VIEW)
        sets = make_anchor_sets(fits, clusters.labels, concepts, seed=seed)
        projections = pool(
            [own.project(fit.outputs.embedding) for fit, own in zip(fits, sets, strict=True)], study.fitted.fold
        )
    with runtime.stage("views"):
        tests = feature_tests(cohort.features.columns, rows, settings.feature_test, cohort.person)
        views = AnchorViews(rows, tests, view, settings.bins, settings.top_share, cohort.person)
        ranked = rank_anchors(sets, projections, views, view)
        tables, words = views.all_tables(ranked.names, viewed := ranked.projections[rows], runtime, ranked.clusters)
        tables |= point_tables(views, ranked.names, viewed, tables[Tables.FEATURES], seed=seed)
    with runtime.stage("verdicts"):
        trends = view.trends(rows, viewed, POOLED_VARIANCE if len(fits) > 1 else 1.0)
        again = recurrences(fits, ranked.sets, clusters.method, settings, runtime)
        members = members_table(concepts, ranked, cohort, lead, views, seed=seed)
        shares = risk_shares(viewed, log_risk_of(study.fitted.predictions, rows), study.fitted.fold[rows])
        anchors = anchors_table(ranked, words, views, view).join([trends, members]).assign(risk_share=shares)
        anchors = verdict_table(anchors, viewed, again)
    with runtime.stage("interactions"), single_threaded():
        tables |= interaction_tables(ranked, lead, cohort.dictionary, seed=seed)
    with runtime.stage("overview"), single_threaded():
        trees = partial(tree_tables, ranked, views, tables[Tables.FEATURES], seed=seed)
        overview = partial(overview_table, lead, ranked.sets[0], view, cohort.person, seed=seed)
        for found in runtime.forked("Overview", [trees, overview] * runtime.effort.has_side_views, per_fork=1):
            tables |= found
        tables |= group_tables(concepts, ranked.sets[0], views, viewed)
    placed = {"id": cohort.ids, "split": role_names(cohort.roles)} | dict(
        zip(ranked.names, ranked.projections.T, strict=True)
    )
    tables |= {Tables.CLUSTERS: clusters.scan, Tables.CLUSTER_TESTS: clusters.tests, Tables.ROWS: pd.DataFrame(placed)}
    notices = [*clusters.notices, *_anchor_notices(study, ranked, concepts)]
    summary = {"feature_test": tests.test if tests else None, "mixture": clusters.method}
    return Anchored(
        ranked, views, Found({Tables.ANCHORS: Tables.ANCHORS.arranged(anchors), **tables}, notices, summary)
    )
