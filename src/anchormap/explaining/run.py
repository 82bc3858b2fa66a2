"""The stages of explain, in order."""

from functools import reduce
from operator import or_

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Judge
from anchormap.explaining import cautions, telling
from anchormap.explaining.anchors.concepts import read_concepts
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.overview import kinds_table, sample_images
from anchormap.explaining.anchors.stage import find_anchors
from anchormap.explaining.anchors.views import outcome_view
from anchormap.explaining.cohort import Cohort, read_cohort
from anchormap.explaining.delivery import deliver, keep_fitted
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.fitting import fit_own_model, train_nets
from anchormap.explaining.formula.ladder import Ladder, make_ladder
from anchormap.explaining.formula.plan import Planned, read_plan
from anchormap.explaining.formula.stage import compared, formula_tables, planned_tables
from anchormap.explaining.judging import describe, judge_inputs, judge_model, outlooks_table
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.study import Found, Study, withholds
from anchormap.explaining.summary import Entries, ExplainSummary
from anchormap.models.resampling import Role
from anchormap.options import takes
from anchormap.results import run_summary
from anchormap.runtime import Runtime, single_threaded


def _study(cohort: Cohort, settings: ExplainSettings, runtime: Runtime) -> Study:
    fitted, notices, claim = (train_nets if settings.model is None else fit_own_model)(cohort, settings, runtime)
    rows, is_ours = cohort.rows(Role.VIEW), fitted.model.is_incidence
    view = outcome_view(cohort.target, fitted.predictions, rows, cohort.horizons, cohort.time_unit, is_ours=is_ours)
    judge = Judge(cohort.target, cohort.tested, cohort.ids, fitted.fold, settings.seed)
    return Study(cohort, fitted, judge, view, settings.seed, claim, [*cohort.notices, *notices])


def _formula(study: Study, view: SurvivalView, ladder: Ladder, planned: Planned, use: str) -> Found:
    found = compared(study, view, ladder, use, study.claim, is_withheld=study.is_withheld)
    found |= formula_tables(study, view, ladder, is_withheld=study.is_withheld)
    return found | planned_tables(study, view, ladder, planned, is_withheld=study.is_withheld)


@takes(ExplainSettings)
def explain(settings: ExplainSettings) -> Explanation:
    """Find the directions in a net's embedding, and show who lies along each and how they fare."""
    runtime, seed, is_brought = Runtime.of(settings, settings.work), settings.seed, settings.model is not None
    with runtime.stage("read"):
        cohort = read_cohort(settings, runtime)
        concepts, planned = read_concepts(cohort, settings), read_plan(cohort, settings)
    with runtime.stage("model"):
        study = _study(cohort, settings, runtime)
        fitted, view = study.fitted, study.view
    anchored = find_anchors(study, concepts, settings, runtime)
    with runtime.stage("ladder"), single_threaded():
        ladder = make_ladder(cohort, planned, runtime)
        of_net = study.judge.concordance(fitted.predictions, None if ladder is None else ladder.rivals["linear"])
        delivered = deliver(study, of_net, ladder, is_brought=is_brought, is_withheld=study.is_withheld)
    doubts = cautions.model_notices(
        of_net, list(anchored.table["trend_p"]), is_resampled=len(fitted.fits) > 1, is_brought=is_brought
    )
    is_withheld = study.is_withheld or withholds(doubts)
    figures: Entries = {"net_concordance": of_net, "concordance": delivered.ordering, "judged": delivered.judged}
    found = [
        Found({}, doubts, figures | {"withheld": is_withheld}),
        describe(study, settings.noun),
        anchored.claimed(is_withheld=is_withheld),
    ]
    if isinstance(view, SurvivalView):
        with runtime.stage("performance"):
            found.append(Found(outlooks_table(delivered, anchored.views, view, is_withheld=is_withheld)))
            found.append(judge_model(study, view, delivered))
    if isinstance(view, SurvivalView) and ladder is not None:
        with runtime.stage("terms"), single_threaded():
            found.append(_formula(study, view, ladder, planned, delivered.use))
            if fitted.lead.outputs.second is not None and not is_withheld:
                found.append(Found({Tables.KINDS: kinds_table(cohort, fitted.lead, ladder.final, view, seed=seed)}))
    if isinstance(view, SurvivalView):
        added = cohort.input.tables(reduce(or_, found).tables, study.judge.outcome, view.horizons)
        rivals = {} if ladder is None else ladder.rivals
        found.append(Found(added, (), cohort.input.summary(study.judge, delivered.predictions, rivals)))
    with runtime.stage("inputs"), single_threaded():
        found.append(judge_inputs(study, delivered, is_brought=is_brought, is_withheld=is_withheld))
        images = cohort.input.array if settings.samples else None
        samples = (
            {} if images is None else sample_images(images, anchored.ranked, fitted.lead, anchored.views, seed=seed)
        )
    kept = keep_fitted(cohort, fitted, anchored.ranked, delivered, seed)
    whole = reduce(or_, found)
    summary: ExplainSummary = {**run_summary("explain", settings.summary(), runtime), **whole.summary}
    summary["methods"] = telling.methods_paragraph(summary, whole.tables, whole.notices)
    findings, kept = telling.findings(summary, whole.tables), kept.with_reference(whole.tables, summary)
    return Explanation(findings, tuple(whole.notices), summary, whole.tables, kept, samples)
