"""The stages of explain, in order."""

from dataclasses import replace
from typing import cast

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Judge
from anchormap.explaining import cautions
from anchormap.explaining.anchors.concepts import read_concepts
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.anchors.overview import kinds_table, sample_images
from anchormap.explaining.anchors.stage import curves_table, find_anchors
from anchormap.explaining.anchors.verdicts import withhold
from anchormap.explaining.anchors.views import outcome_view
from anchormap.explaining.cohort import part_counts, read_cohort, row_counts
from anchormap.explaining.delivery import Delivered, deliver, outlooks_table
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import explain_findings
from anchormap.explaining.fitted import keep_fitted
from anchormap.explaining.fitting import fit_own_model, search_tables, train_nets
from anchormap.explaining.formula.ladder import make_ladder
from anchormap.explaining.formula.plan import read_plan
from anchormap.explaining.formula.stage import compared, formula_tables, planned_tables
from anchormap.explaining.formula.wording import ladder_findings, treatment_findings
from anchormap.explaining.histories.courses import history_found
from anchormap.explaining.histories.wording import history_findings, landmark_sentence
from anchormap.explaining.judging import going_with, judge_model, leading_inputs, split_characteristics
from anchormap.explaining.methods import methods_paragraph
from anchormap.explaining.settings import ExplainSettings
from anchormap.explaining.study import Found, Study
from anchormap.explaining.summary import ExplainSummary
from anchormap.options import takes
from anchormap.results import run_summary
from anchormap.runtime import Runtime, single_threaded
from anchormap.survival.splits import Role


def _described(study: Study, delivered: Delivered, noun: str | None) -> Found:
    cohort, fitted = study.cohort, study.fitted
    summary = {
        "table": cohort.table.name,
        "noun": (noun or "").strip() or ("row" if cohort.outcome is None else "patient"),
        "rows": row_counts(cohort),
        "features": len(cohort.features.columns),
        "embedding_width": fitted.lead.outputs.embedding.shape[1],
        "folds": len(fitted.fits),
        "judged": delivered.judged,
        "concordance": delivered.ordering,
        "parts": part_counts(cohort),
        "outcome": cohort.outcome_as_read,
    } | ({} if fitted.model.fidelity is None else {"fidelity": fitted.model.fidelity})
    tables: dict[str, pd.DataFrame] = {
        Tables.INPUTS: cohort.features.table(),
        Tables.CHARACTERISTICS: split_characteristics(cohort),
    }
    return Found({**search_tables(cohort, fitted), **tables}, (), summary)


@takes(ExplainSettings)
def explain(settings: ExplainSettings) -> Explanation:
    """Find the directions in a net's embedding, and show who lies along each and how they fare."""
    runtime, seed = Runtime.of(settings, settings.work), settings.seed
    with runtime.stage("read"):
        cohort = read_cohort(settings, runtime)
        concepts, planned = read_concepts(cohort, settings), read_plan(cohort, settings)
    with runtime.stage("model"):
        fitted, notices, claim = (train_nets if settings.model is None else fit_own_model)(cohort, settings, runtime)
        predictions, rows, doubts = (
            fitted.predictions,
            cohort.rows(Role.VIEW),
            Found(notices=[*cohort.notices, *notices]),
        )
        view = outcome_view(
            cohort.target, predictions, rows, cohort.horizons, cohort.time_unit, is_ours=fitted.model.is_incidence
        )
        study = Study(cohort, fitted, Judge(cohort.target, cohort.tested, cohort.ids, fitted.fold, seed), view, seed)
    anchored = find_anchors(study, concepts, settings, runtime)
    with runtime.stage("ladder"), single_threaded():
        ladder, is_brought = make_ladder(cohort, planned, runtime), settings.model is not None
        ordering = study.judge.concordance(predictions, None if ladder is None else ladder.rivals["linear"])
        delivered = deliver(study, ordering, ladder, is_brought=is_brought, is_withheld=doubts.is_withheld)
    anchors = anchored.found.tables[Tables.ANCHORS]
    notices = cautions.model_notices(
        ordering, list(anchors["trend_p"]), is_resampled=len(fitted.fits) > 1, is_brought=is_brought
    )
    found = Found(summary={"net_concordance": ordering}, notices=notices)
    found |= doubts | anchored.found | _described(study, delivered, settings.noun)
    found |= Found({Tables.ANCHORS: withhold(anchors) if found.is_withheld else anchors})
    if isinstance(view, SurvivalView):
        with runtime.stage("performance"):
            found |= Found(curves_table(concepts, anchored.ranked, anchored.views, view))
            found |= Found(outlooks_table(delivered, anchored.views, view, is_withheld=found.is_withheld))
            found |= judge_model(study, view, delivered, claim)
    if isinstance(view, SurvivalView) and ladder is not None:
        with runtime.stage("terms"), single_threaded():
            found |= compared(study, view, ladder, delivered.use, claim, is_withheld=doubts.is_withheld)
            found |= formula_tables(study, view, ladder, is_withheld=doubts.is_withheld)
            found |= planned_tables(study, view, ladder, planned, is_withheld=doubts.is_withheld)
            if fitted.lead.outputs.second is not None and not found.is_withheld:
                found |= Found({Tables.KINDS: kinds_table(cohort, fitted.lead, ladder.final, view, seed=seed)})
    if cohort.landmarked is not None:
        found |= history_found(study, cohort.landmarked, found, ladder, delivered)
    with runtime.stage("inputs"), single_threaded():
        has_model = delivered.use == "formula" or (delivered.use == "net" and not found.is_withheld)
        asked, has_inputs = (study, delivered.model, delivered.predictions), has_model and cohort.images is None
        leading = leading_inputs(*asked) if has_inputs else []
        others = going_with(*asked) if has_inputs and is_brought else []
        images = cohort.images if settings.samples else None
        samples = (
            {} if images is None else sample_images(images, anchored.ranked, fitted.lead, anchored.views, seed=seed)
        )
    first, last = (
        run_summary("explain", settings.summary(), runtime),
        {"withheld": found.is_withheld, "leading_inputs": leading, "goes_with": others},
    )
    summary, tables = cast(ExplainSummary, {**first, **found.summary, **last}), found.tables
    summary["methods"] = methods_paragraph(summary, tables, found.notices)
    kept = keep_fitted(cohort, fitted, anchored.ranked, seed)
    if ladder is not None:
        # Baselines that no held-out row could check, as those of matched sets, give no risks.
        formula, is_own = ladder.final.models["formula"], is_brought and delivered.judged == "net"
        formula = formula if ladder.rivals["formula"].curves else replace(formula, baselines=())
        kept = replace(kept, formula=formula, use="net" if is_own else delivered.use)
    beyond = [*history_findings(summary, tables.get(Tables.MODELS)), *ladder_findings(summary, tables)]
    findings = explain_findings(summary, tables, beyond)
    if Tables.TREATMENT in tables and not summary["comparison"]["withheld"]:
        findings = (*treatment_findings(summary, tables[Tables.TREATMENT]), *findings)
    if "history" in summary:
        findings = (landmark_sentence(summary["history"], summary), *findings)
    return Explanation(findings, tuple(found.notices), summary, tables, kept.with_reference(tables, summary), samples)
