"""The stages of explain, in order."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.anchors.magnitude import magnitude_notices
from anchormap.anchors.survival_view import SurvivalView
from anchormap.anchors.verdicts import verdict_table, withhold
from anchormap.anchors.views import AnchorViews, feature_tests, outcome_view, point_tables
from anchormap.arrays import sample
from anchormap.catalogue.codes import WITHHOLDS
from anchormap.catalogue.tables import Tables
from anchormap.forks import beside
from anchormap.messages import Notice
from anchormap.models.evaluation import Concordance, concordance
from anchormap.models.predictions import log_risk_of, pool, pool_predictions
from anchormap.options import takes
from anchormap.runtime import Runtime
from anchormap.tables.split import Role, role_names
from anchormap.workflows.explaining.beyond_cox import beyond_cox
from anchormap.workflows.explaining.clustering import find_clusters
from anchormap.workflows.explaining.cohort import Cohort, part_counts, read_cohort, row_counts
from anchormap.workflows.explaining.concepts import read_concepts
from anchormap.workflows.explaining.directions import make_anchor_sets
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.explaining.fitted import keep_fitted, rows_table, with_reference
from anchormap.workflows.explaining.interactions import interaction_tables, tree_tables
from anchormap.workflows.explaining.judging import judge_model, split_characteristics
from anchormap.workflows.explaining.kinds import risk_shares
from anchormap.workflows.explaining.ladder import make_ladder
from anchormap.workflows.explaining.leading_inputs import leading_inputs
from anchormap.workflows.explaining.members import curves_table, members_table
from anchormap.workflows.explaining.overview import group_tables, overview_table, sample_images
from anchormap.workflows.explaining.own_model import brought_fit
from anchormap.workflows.explaining.ranking import RankedAnchors, anchors_table, rank_anchors
from anchormap.workflows.explaining.settings import ExplainSettings
from anchormap.workflows.explaining.stability import recurrences
from anchormap.workflows.explaining.summary import ExplainSummary
from anchormap.workflows.explaining.training import Fit, search_tables, train_models
from anchormap.workflows.explaining.treatment import read_arms
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.findings import explain_findings
from anchormap.workflows.explaining.wording.ladder import ladder_findings
from anchormap.workflows.explaining.wording.methods import methods_paragraph
from anchormap.workflows.result import run_summary

MAGNITUDE_ROWS = 20_000


@takes(ExplainSettings)
def explain(settings: ExplainSettings) -> Explanation:
    """Find the directions in a net's embedding, and show who lies along each and how they fare."""
    runtime, seed = Runtime.of(settings), settings.seed
    with runtime.stage("read"):
        cohort = read_cohort(settings, runtime)
        concepts, rows = read_concepts(cohort, settings), cohort.rows(Role.VIEW)
        arms = read_arms(cohort, settings)
    with runtime.stage("model"):
        fits = (
            train_models(cohort, settings, runtime)
            if settings.model is None
            else [brought_fit(cohort, settings, runtime)]
        )
        predictions = pool_predictions([fit.outputs for fit in fits], cohort.fold)
        view = outcome_view(
            cohort.target, predictions, rows, cohort.horizons, cohort.time_unit, is_ours=settings.model is None
        )
    with runtime.stage("anchors"):
        clusters = find_clusters(fits, cohort.outcome, settings, runtime)
        sets = make_anchor_sets(fits, clusters.labels, concepts, seed=seed)
        projections = pool(
            [own.project(fit.outputs.embedding) for fit, own in zip(fits, sets, strict=True)], cohort.fold
        )
    with runtime.stage("views"):
        tests = feature_tests(cohort.features.columns, rows, settings.feature_test)
        views = AnchorViews(rows, tests, view, settings.bins, settings.top_share)
        ranked = rank_anchors(sets, projections, views, view)
        overview = beside(lambda: overview_table(fits[0], ranked.sets[0], view, seed=seed))
        viewed = ranked.projections[rows]
        tables, words = views.all_tables(ranked.names, viewed, runtime)
        tables |= point_tables(views, ranked.names, viewed, tables[Tables.FEATURES], seed=seed)
        trees = beside(lambda: tree_tables(ranked, views, tables[Tables.FEATURES], seed=seed))
    with runtime.stage("verdicts"):
        trends = pd.DataFrame([view.trend(rows, projection) for projection in viewed.T], columns=view.TREND_COLUMNS)
        found = recurrences(fits, ranked.sets, clusters.method, settings, runtime)
        members = members_table(concepts, ranked, cohort, fits[0], views, seed=seed)
        anchors = verdict_table(anchors_table(ranked, words, views, view).join([trends, members]), viewed, found)
        anchors["risk_share"] = risk_shares(viewed, log_risk_of(predictions, rows))
    with runtime.stage("ladder"), threadpool_limits(1):
        ladder = make_ladder(cohort, fits, seed=seed)
        linear = None if ladder is None else ladder.rivals["linear"].log_risk
        figures = concordance(
            predictions, cohort.target, cohort.tested, ids=cohort.ids, fold=cohort.fold, linear=linear, seed=seed
        )
    with runtime.stage("interactions"):
        interactions = interaction_tables(ranked, fits[0], cohort.dictionary, seed=seed)
        tables |= trees() | interactions
    with runtime.stage("overview"):
        tables |= overview()
        tables |= group_tables(concepts, ranked.sets[0], rows, viewed, view)
        images = cohort.images if settings.samples else None
        samples = {} if images is None else sample_images(images, ranked, fits[0], views, seed=seed)
    notices = [*cautions.model_notices(figures, list(anchors["trend_p"])), *cohort.notices, *fits[0].outputs.notices]
    notices += [*clusters.notices, *_anchor_notices(cohort, fits[0], ranked, seed)]
    notices += cautions.unknown_members([each.name for each in concepts if np.any(each.unknown)])
    if is_withheld := any(notice.urgency == WITHHOLDS for notice in notices):
        anchors = withhold(anchors)
    tables = {Tables.ANCHORS: Tables.ANCHORS.arranged(anchors)} | tables | search_tables(cohort, fits)
    tables |= {
        Tables.CLUSTERS: clusters.scan,
        Tables.CLUSTER_TESTS: clusters.tests,
        Tables.INPUTS: cohort.features.table(),
        Tables.ROWS: rows_table(cohort.ids, role_names(cohort.roles), ranked.names, ranked.projections),
    }
    summary = _summary(settings, runtime, cohort, fits[0], views, clusters.method, figures, is_withheld)
    if isinstance(view, SurvivalView):
        with runtime.stage("performance"):
            tables |= curves_table(concepts, ranked, views, view)
            notices += judge_model(cohort, view, predictions, fits[0].brought, summary, tables)
        if ladder is not None:
            with runtime.stage("terms"):
                more, cautioned = beyond_cox(ladder, cohort, fits, view, predictions, arms, summary, seed=seed)
            tables, notices = tables | more, [*notices, *cautioned]
    if not is_withheld and cohort.images is None:
        with runtime.stage("inputs"), threadpool_limits(1):
            summary["leading_inputs"] = leading_inputs(cohort, predictions, seed=seed)
    tables[Tables.CHARACTERISTICS] = split_characteristics(cohort)
    summary["methods"] = methods_paragraph(summary, tables, notices)
    fitted = keep_fitted(cohort, fits, ranked, settings)
    fitted = replace(fitted, formula=None if ladder is None else ladder.final.models["formula"])
    return Explanation(
        explain_findings(summary, anchors, ladder_findings(summary, tables)),
        tuple(notices),
        summary,
        tables,
        with_reference(fitted, tables, summary),
        samples,
    )


def _anchor_notices(cohort: Cohort, fit: Fit, ranked: RankedAnchors, seed: int) -> list[Notice]:
    rows = sample(fit.part.view_rows, MAGNITUDE_ROWS, seed=seed)
    outcome = None if cohort.outcome is None else cohort.outcome.take(rows)
    lost = [cautions.no_direction(ranked.left_out)] if ranked.left_out else []
    return [*lost, *magnitude_notices(fit.outputs.embedding[rows], ranked.projections[rows], outcome)]


def _summary(
    settings: ExplainSettings,
    runtime: Runtime,
    cohort: Cohort,
    fit: Fit,
    views: AnchorViews,
    mixture: str | None,
    figures: Concordance,
    is_withheld: bool,
) -> ExplainSummary:
    summary: ExplainSummary = {
        **run_summary("explain", settings.summary(), runtime),
        "table": cohort.table.name,
        "rows": row_counts(cohort),
        "features": len(cohort.features.columns),
        "feature_test": views.tests.test if views.tests else None,
        "embedding_width": fit.outputs.embedding.shape[1],
        "concordance": figures,
        "mixture": mixture,
        "withheld": is_withheld,
        "parts": part_counts(cohort),
        "outcome": cohort.outcome_as_read,
        "leading_inputs": [],
    }
    if (brought := fit.brought) is not None and brought.fidelity is not None:
        summary["fidelity"] = brought.fidelity
    return summary
