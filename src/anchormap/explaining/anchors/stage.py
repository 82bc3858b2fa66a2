"""The anchors of a fitted model, with their views and verdicts.

A net responds a little to any input, and that response leans along its axis of risk. So survival changes along
the anchor of a coin flip too, and only the members' own outcomes tell a real group from one.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.attribution.association import feature_tests
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import within_folds
from anchormap.explaining.anchors.beyond import beyond_features
from anchormap.explaining.anchors.clustering import find_clusters
from anchormap.explaining.anchors.concepts import Concept
from anchormap.explaining.anchors.directions import (
    RankedAnchors,
    anchors_table,
    embedded_examples,
    held_out_projections,
    make_anchor_sets,
    rank_anchors,
)
from anchormap.explaining.anchors.interactions import interaction_tables, tree_tables
from anchormap.explaining.anchors.mixture import is_unit
from anchormap.explaining.anchors.nuisance import erased_fits, joint_level, nuisance_shares
from anchormap.explaining.anchors.outcomes import POOLED_VARIANCE, SurvivalView
from anchormap.explaining.anchors.overview import group_tables, overview_table
from anchormap.explaining.anchors.projection import risk_shares
from anchormap.explaining.anchors.verdicts import recurrences, verdict_table, withhold
from anchormap.explaining.anchors.views import AnchorViews, OutcomeView, point_tables
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.study import Found, Study
from anchormap.messages import Notice, listing
from anchormap.models.predictions import log_risk_of, pool
from anchormap.models.resampling import Fit, Role, role_names
from anchormap.people import one_row_each
from anchormap.results import stacked
from anchormap.runtime import Runtime, single_threaded
from anchormap.survival.concordance import harrell
from anchormap.survival.estimates import holm
from anchormap.survival.outcome import Outcome
from anchormap.tables.ids import id_ranks

MOST_EXAMPLES, MOST_CANDIDATES = 500, 10_000
EXTREME, CLUMPED, CROWDED = 0.95, 0.7, 0.97


def _stand_ins(concept: Concept, cohort: Cohort, fit: Fit, seed: int) -> Mask:
    """Outside examples have no outcomes, so each is matched to a row of the cohort that is like it."""
    known = cohort.order[cohort.target.known[cohort.order]]
    rows = np.random.default_rng(seed).permutation(known)[:MOST_CANDIDATES]
    examples = embedded_examples(concept, fit)
    examples = examples[sample(np.arange(len(examples)), min(MOST_EXAMPLES, len(rows) // 10), seed=seed)]
    matched = linear_sum_assignment(cdist(examples, fit.outputs.embedding[rows], "sqeuclidean"))[1]
    return np.isin(np.arange(len(cohort.ids)), rows[matched])


def members_table(
    concepts: Sequence[Concept], ranked: RankedAnchors, cohort: Cohort, fit: Fit, views: AnchorViews, *, seed: int
) -> pd.DataFrame:
    """A line for each anchor, which is empty for a cluster."""
    by_name, view = {concept.name: concept for concept in concepts}, views.outcomes
    assert view is not None

    def line(concept: Concept, projection: Vector) -> Mapping[str, object]:
        if concept.examples is not None:
            return {"own_p": view.against_rest(_stand_ins(concept, cohort, fit, seed))["own_p"]}
        counts = {
            "members_share": concept.members[views.top(projection)].mean(),
            "own_rows": cohort.people(concept.members & cohort.target.known),
            "is_hand_picked": float(concept.is_hand_picked),
        }
        if concept.is_of_outcome:
            return counts
        figures = view.against_rest(concept.members)
        if np.any(concept.unknown):
            # Otherwise a coin that was flipped for the sick alone would stand for being sick.
            figures["own_p"] = np.max([figures["own_p"], view.against_rest(concept.members, ~concept.unknown)["own_p"]])
        return counts | figures

    pairs = zip(ranked.names, ranked.projections[views.rows].T, strict=True)
    lines = pd.DataFrame([line(by_name[name], projection) if name in by_name else {} for name, projection in pairs])
    always = ["members_share", "own_rows", "own_p", *["own_hazard_ratio"] * (cohort.outcome is not None)]
    return lines.reindex(columns=list(dict.fromkeys([*lines, *always]))).astype({"own_rows": "Int64"})


def curves_table(
    concepts: Sequence[Concept], ranked: RankedAnchors, views: AnchorViews, view: SurvivalView
) -> dict[str, pd.DataFrame]:
    """A curve that bears a group's name is of its members."""
    members = {
        each.name: np.flatnonzero(each.members) for each in concepts if each.examples is None and not each.is_of_outcome
    }
    curves = {
        name: view.band(members[name] if name in members else views.top(ranked.projections[views.rows, at]))
        for name, at in ranked.shown.items()
    }
    return {Tables.ANCHOR_CURVES: stacked(curves, "anchor")} if curves else {}


MAGNITUDE_ROWS = BEYOND_ROWS = 20_000
# Given a nuisance, the anchors and the model's added value each get half of the level.
SHARED_LEVEL = 2


def _beyond_p(study: Study, view: OutcomeView, projections: Matrix, inflation: float) -> Vector:
    """A net that reads only the table knows nothing beyond it, though a regression may fit the table less well."""
    cohort, rows = study.cohort, study.cohort.rows(Role.VIEW)
    fed, features = study.fitted.lead.outputs.net_inputs, {column.name for column in cohort.features.columns}
    is_of_table = fed is not None and set(fed.features) <= features and cohort.input.array is None
    if is_of_table or not isinstance(view, SurvivalView):
        return np.full(projections.shape[1], np.nan)
    rows = sample(rows[view.outcome.known[rows]], BEYOND_ROWS, seed=study.seed)
    return beyond_features(projections[rows], cohort.features.columns, rows, view.outcome.take(rows), inflation)


def _nuisance_shares(projections: Matrix, level: Indices | None, cohort: Cohort) -> Vector | float:
    rows = one_row_each(cohort.rows(Role.VIEW), cohort.person)
    return np.nan if level is None else nuisance_shares(projections[rows], level[rows])


@dataclass(frozen=True)
class Anchored:
    """`table` has a line for each anchor, with the verdict that it gets unless the findings are withheld.
    No later stage needs the trees and the overview, so they are found meanwhile."""

    ranked: RankedAnchors
    views: AnchorViews
    table: pd.DataFrame
    found: Found
    await_side_views: Callable[[], Found]

    def claimed(self, *, is_withheld: bool) -> Found:
        return Found({Tables.ANCHORS: withhold(self.table) if is_withheld else self.table}) | self.found


def _anchor_notices(
    study: Study, ranked: RankedAnchors, concepts: Sequence[Concept], settings: ExplainSettings
) -> list[Notice]:
    fit, outcome = study.fitted.lead, study.cohort.outcome
    # The anchors have lost the nuisance, so a length that only tells it must not outdo them.
    if outcome is not None and (level := joint_level(study.cohort.nuisance)) is not None:
        outcome = within_folds(outcome, level)
    rows = sample(fit.part.view_rows, MAGNITUDE_ROWS, seed=study.seed)
    notices = []
    if ranked.left_out:
        message = f"Left out for having no anchor rows, or no direction from the centre: {listing(ranked.left_out)}."
        notices.append(Notice(Code.NO_DIRECTION, message))
    notices += magnitude_notices(
        fit.outputs.embedding[rows], ranked.projections[rows], outcome and outcome.take(rows), settings
    )
    if names := [each.name for each in concepts if np.any(each.unknown)]:
        message = (
            f"For {listing(names)}, rows with a gap count among the rest. A signal had to hold without them as well."
        )
        notices.append(Notice(Code.GAPS, message))
    return notices


def find_anchors(
    study: Study, concepts: Sequence[Concept], settings: ExplainSettings, runtime: Runtime, begun: ExitStack
) -> Anchored:
    """With a nuisance, they are found in what erasing it leaves, and every test is within its levels."""
    cohort, view, seed = study.cohort, study.view, study.seed
    columns, person, level = cohort.features.columns, id_ranks(cohort.ids), joint_level(cohort.nuisance)
    tested = view if level is None else view.within(level)
    outcome = tested.outcome if isinstance(tested, SurvivalView) else None
    with runtime.stage("anchors"), single_threaded():
        fits = erased_fits(study.fitted.fits, level, one_row_each(cohort.order, cohort.person), seed=seed)
        lead = fits[0]
        clusters, rows = find_clusters(fits, outcome, settings, runtime, columns), cohort.rows(Role.VIEW)
        sets = make_anchor_sets(fits, clusters.labels, concepts, seed=seed, are_centred=bool(cohort.folds.names))
        projections = pool(
            [held_out_projections(fit, own, person, seed=seed) for fit, own in zip(fits, sets, strict=True)],
            study.fitted.fold,
        )
    with runtime.stage("views"):
        tests = feature_tests(cohort.features.columns, rows, settings.feature_test, cohort.person)
        views = AnchorViews(rows, tests, view, settings.bins, settings.top_share, cohort.person)
        ranked = rank_anchors(sets, projections, views, view)
        tables, words = views.all_tables(ranked.names, viewed := ranked.projections[rows], runtime, ranked.clusters)
        tables |= point_tables(views, ranked.names, viewed, tables[Tables.FEATURES], seed=seed)

    def side_views(runtime: Runtime) -> Found:
        if not runtime.effort.has_side_views:
            return Found()
        trees = tree_tables(ranked, views, tables[Tables.FEATURES], seed=seed)
        return Found(trees | overview_table(lead, ranked.sets[0], view, cohort.person, seed=seed))

    await_side_views = begun.enter_context(runtime.beside("The overview", side_views))
    with runtime.stage("verdicts"):
        # A group of the outcome takes its direction from the other rows' outcomes, as a fold's nets do.
        is_learned = (lead.part.is_own or len(fits) > 1) and any(each.is_of_outcome for each in concepts)
        inflation = POOLED_VARIANCE if is_learned else clusters.inflation(len(fits))
        trends, trials = tested.trends(rows, viewed, inflation), np.ones(len(ranked.names))
        trials[ranked.clusters] = clusters.trials
        trends["beyond_p"] = holm(trials * _beyond_p(study, tested, ranked.projections, inflation))
        trials *= SHARED_LEVEL if cohort.nuisance and outcome is not None else 1
        trends["trend_p"] = (trials * trends["trend_p"]).clip(upper=1)
        trends["nuisance_share"] = _nuisance_shares(ranked.projections, level, cohort)
        again = recurrences(
            fits, ranked.sets, clusters.method, settings, runtime, held_out=ranked.projections, columns=columns
        )
        members = members_table(concepts, ranked, cohort, lead, replace(views, outcomes=tested), seed=seed)
        shares = risk_shares(viewed, log_risk_of(study.fitted.predictions, rows), study.fitted.fold[rows])
        anchors = anchors_table(ranked, words, views, view).join([trends, members]).assign(risk_share=shares)
        anchors = verdict_table(anchors, viewed, again)
    with runtime.stage("interactions"), single_threaded():
        tables |= interaction_tables(ranked, lead, cohort.dictionary, seed=seed)
        tables |= group_tables(concepts, ranked.sets[0], views, viewed)
    placed = {"id": cohort.ids, "split": role_names(cohort.roles)} | dict(
        zip(ranked.names, ranked.projections.T, strict=True)
    )
    held_out = log_risk_of(study.fitted.predictions, np.arange(len(cohort.ids)))
    placed |= {"fold": cohort.folds.labels, "log_risk": np.nan if held_out is None else held_out}
    tables |= {Tables.CLUSTERS: clusters.scan, Tables.CLUSTER_TESTS: clusters.tests, Tables.ROWS: pd.DataFrame(placed)}
    notices = [*clusters.notices, *_anchor_notices(study, ranked, concepts, settings)]
    if isinstance(view, SurvivalView):
        tables |= curves_table(concepts, ranked, views, view)
    found = Found(tables, notices, {"feature_test": tests.test if tests else None, "mixture": clusters.method})
    if cohort.nuisance:
        found |= Found(summary={"erased": max(0 if fit.eraser is None else len(fit.eraser.writes) for fit in fits)})
    return Anchored(ranked, views, Tables.ANCHORS.arranged(anchors), found, await_side_views)


def _norms_know_more(embeddings: Matrix, projections: Matrix, outcome: Outcome) -> bool:
    scores = np.vstack([np.linalg.norm(embeddings, axis=1), np.nan_to_num(projections.T)])[:, outcome.known]
    known = outcome.take(outcome.known)
    skill = np.abs(harrell(scores, known) - 0.5)
    return bool(skill[0] > max(0.1, 1 / np.sqrt(max(known.event.sum(), 1)), 2 * skill[1:].max(initial=0)))


def magnitude_notices(
    embeddings: Matrix, projections: Matrix, outcome: Outcome | None, settings: ExplainSettings
) -> list[Notice]:
    """The arrays hold the same view rows. Our options for training are refused with a user's own model."""
    notices, is_ours = [], settings.model is None
    unit = settings.unit_norm if is_ours else is_unit(embeddings)
    spread = "A larger --uniformity" if is_ours else "Training with a uniformity penalty"
    remedy = "Leave out --no-unit-norm." if is_ours else "Training with a unit norm would put it in the angles."
    # The share of projections near -1 or 1, for the typical anchor.
    if projections.size and (share := np.median((np.abs(projections) > EXTREME).mean(axis=0))) > CLUMPED:
        cause = (
            f"The rows differ along one line only. {spread} may spread them."
            if unit
            else f"The information seems to be in the embedding's length. {remedy}"
        )
        message = f"{share:.0%} of the projections clump at -1 and 1, so the bins between say little. {cause}"
        notices.append(Notice(Code.CLUMPING, message))
    elif not unit and outcome is not None and _norms_know_more(embeddings, projections, outcome):
        message = f"The embedding's length says far more about survival than any anchor, and angles ignore it. {remedy}"
        notices.append(Notice(Code.CLUMPING, message))
    if unit and (length := np.linalg.norm(embeddings.mean(axis=0))) > CROWDED:
        message = f"The unit vectors crowd into one cap (their mean's length is {length:.2f}). {spread} spreads them."
        notices.append(Notice(Code.CROWDING, message))
    return notices
