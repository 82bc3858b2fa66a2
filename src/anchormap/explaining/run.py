"""The stages of explain, in order."""

from contextlib import ExitStack
from functools import partial

from anchormap.explaining import telling
from anchormap.explaining.anchors.concepts import read_concepts
from anchormap.explaining.anchors.items import furthest_vectors, items_table
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.overview import find_kinds, sample_images
from anchormap.explaining.anchors.phrases import read_texts, with_phrases
from anchormap.explaining.anchors.stage import find_anchors
from anchormap.explaining.audit.held_out import keep_held_out
from anchormap.explaining.audit.stage import audit
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.delivery import keep_fitted
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.explorer.gathering import gather
from anchormap.explaining.formula.ladder import make_ladder
from anchormap.explaining.formula.plan import read_plan
from anchormap.explaining.formula.stage import judge_formula
from anchormap.explaining.judging import describe, judge_inputs, judge_model, judge_net, outlooks_table
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.shuffling import shuffled_inputs
from anchormap.explaining.study import Found, fit_study
from anchormap.explaining.summary import ExplainSummary
from anchormap.options import takes
from anchormap.results import run_summary
from anchormap.runtime import Runtime, single_threaded


@takes(ExplainSettings)
def explain(settings: ExplainSettings) -> Explanation:
    """Find the directions in a net's embedding, and show who lies along each and how they fare."""
    with ExitStack() as begun:
        return _explain(settings, begun)


def _explain(settings: ExplainSettings, begun: ExitStack) -> Explanation:
    """`begun` holds the stages that run beside the others, and ends them if one of those fails."""
    runtime = Runtime.of(settings, settings.work)
    with runtime.stage("read"):
        cohort = read_cohort(settings, runtime)
        concepts, planned = read_concepts(cohort, settings), read_plan(cohort, settings)
        texts = read_texts(cohort, settings.text)
    rows, width = len(cohort.ids), len(cohort.features.columns)
    # A long table's columns each become several terms. A wide one's are screened first, and take less room.
    cells = rows * width // (4 if width > rows else 1)
    await_ladder = begun.enter_context(
        runtime.beside("The formula", partial(make_ladder, cohort, planned), cells=cells)
    )
    with runtime.stage("model"):
        study = fit_study(cohort, settings, runtime)
    auditing = runtime.beside("The audit", lambda _: audit(study, has_markers=bool(planned.markers)), cells=cells)
    await_audit = begun.enter_context(auditing)
    anchored = find_anchors(study, concepts, settings, runtime, begun)
    if texts is not None:
        with runtime.stage("phrases"):
            anchored = with_phrases(anchored, cohort, texts, settings.seed)
    with runtime.stage("ladder"), single_threaded():
        ladder = await_ladder()
        verdict = judge_net(study, ladder, list(anchored.table["trend_p"]))
    delivered, is_withheld = verdict.delivered, verdict.is_withheld
    found = describe(study, verdict, settings.noun) | anchored.claimed(is_withheld=is_withheld)
    if isinstance(view := study.view, SurvivalView):
        with runtime.stage("performance"):
            found |= Found(outlooks_table(delivered, anchored.views, view, study.fitted.fold, is_withheld=is_withheld))
            found |= judge_model(study, view, delivered)
        if ladder is not None:
            with runtime.stage("terms"), single_threaded():
                found |= judge_formula(study, view, ladder, planned, delivered.use)
                found |= find_kinds(study, view, ladder.final, is_withheld=is_withheld)
        added = cohort.input.tables(found.tables, view.outcome, view.horizons)
        found |= Found(
            added, (), cohort.input.summary(study.judge, delivered.predictions, ladder.rivals if ladder else {})
        )
    with runtime.stage("inputs"), single_threaded():
        found |= judge_inputs(study, verdict)
        samples = sample_images(study, anchored.ranked, anchored.views) if settings.samples else {}
    with runtime.stage("audit"), single_threaded():
        found |= await_audit()
    with runtime.stage("tiles"):
        found |= Found(items_table(furthest := furthest_vectors(study.fitted, anchored.ranked, cohort.ids)))
    with runtime.stage("explorer"), single_threaded():
        explored = gather(study, anchored.ranked, texts, furthest, has_images=settings.samples)
    with runtime.stage("inputs"):
        found |= shuffled_inputs(study, runtime)
    with runtime.stage("overview"), single_threaded():
        found |= anchored.await_side_views()
    kept = keep_fitted(cohort, study.fitted, anchored.ranked, delivered, settings.seed)
    summary: ExplainSummary = {**run_summary("explain", settings.summary(), runtime), **found.summary}
    summary["methods"] = telling.methods_paragraph(summary, found.tables, found.notices)
    findings, kept = telling.findings(summary, found.tables), kept.with_reference(found.tables, summary)
    return Explanation(
        findings, tuple(found.notices), summary, found.tables, kept, samples, keep_held_out(study), explored
    )
