"""What a straight line misses: the ladder, the terms, the formula, the treatment, the markers and the kinds."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import added_measures, within_folds
from anchormap.evaluation.performance import Claim
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.formula import wording
from anchormap.explaining.formula.effects import model_effects
from anchormap.explaining.formula.evidence import NestedTest, likelihood_ratio
from anchormap.explaining.formula.ladder import SIMPLE, Ladder
from anchormap.explaining.formula.pieces import term_columns
from anchormap.explaining.formula.plan import Planned
from anchormap.explaining.formula.printing import baseline_table, formula_table, ratio_table
from anchormap.explaining.formula.selection import MOST_FEATURES, Regression
from anchormap.explaining.formula.terms import term_tables
from anchormap.explaining.formula.treatment import arm_curves, predictors_of_arm, treatment_table
from anchormap.explaining.formula.wording import imbalance
from anchormap.explaining.study import Found, Study
from anchormap.explaining.summary import Comparison
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.survival.outcome import Outcome


def marker_test(regression: Regression, markers: Collection[str], outcome: Outcome) -> NestedTest:
    """The markers' lines, and their terms that were named beforehand, beside the others' lines, bends and pairs. The
    `outcome` is that of the taught rows."""
    own = {at for at, coding in enumerate(regression.codings) if coding.name in markers}
    lines, shaped = regression.catalogue.straight(), regression.shapes
    planned = [each.term for each in regression.suggestions if each.is_planned]
    base = [term for term in (*lines, *shaped) if not own & set(term.features)]
    more = [term for term in (*lines, *(each for each in shaped if each in planned)) if own & set(term.features)]
    values = regression.sample.values
    return likelihood_ratio(term_columns(base, values), term_columns(more, values), outcome)


def _comparison(models: pd.DataFrame, ladder: Ladder, use: str, *, is_withheld: bool) -> Comparison:
    lines, formula = models.set_index("model"), ladder.final.models["formula"]
    has_gain = use != "none" and "net" in lines.index and lines.loc["net", "over_linear_low"] > 0
    return {
        "best_simple": str(lines["concordance"][list(SIMPLE)].idxmax()),
        "use": use,
        "gain_kept": float(lines.loc["formula", "over_linear"] / lines.loc["net", "over_linear"]) if has_gain else None,
        "formula_terms": len({tuple(factor.feature for factor in piece) for piece in formula.by_period[0]}),
        "formula_coefficients": len(formula.pieces),
        "is_linear": formula.pieces == ladder.final.models["linear"].pieces,
        "periods": [] if formula.cuts is None else formula.cuts.tolist(),
        "confirming_rows": len(ladder.confirming),
        "is_cross_fitted": ladder.is_resampled,
        "folds": ladder.folds,
        "withheld": is_withheld,
    }


def _formula_tables(study: Study, view: SurvivalView, ladder: Ladder) -> Found:
    cohort, final = study.cohort, ladder.final
    labels = {column.name: column.label for column in cohort.features.columns}
    terms, effects = term_tables(ladder, view.outcome, cohort.time_unit, is_withheld=study.is_withheld)
    strata = [None] if view.outcome.stratum is None or cohort.strata is None else list(cohort.strata.levels or ())
    effects = [*model_effects(final, study.fitted.model, view.horizons[0]), *effects]
    ratios = [
        ratio_table(model, cohort.features.columns, final.taught, cohort.time_unit).assign(model=name)
        for name in ("formula", "linear")
        if (model := final.models[name]).covariance is not None or name == "formula"
    ]
    tables: dict[str, pd.DataFrame] = {
        Tables.HAZARD_RATIOS: pd.concat(ratios, ignore_index=True)[list(Tables.HAZARD_RATIOS.columns)],
        Tables.TERMS: terms,
        Tables.EFFECTS: pd.concat(effects, ignore_index=True)
        .reindex(columns=Tables.EFFECTS.columns)
        .astype({"term": "Int64", "context": object}),
        Tables.FORMULA: formula_table(final.models["formula"], labels, cohort.time_unit),
        Tables.FORMULA_BASELINE: baseline_table(final.models["formula"], view.horizons, strata),
        Tables.LINEAR_COX: formula_table(final.models["linear"], labels, cohort.time_unit),
    }
    return Found(tables)


def _compared(study: Study, view: SurvivalView, ladder: Ladder, use: str) -> Found:
    net, model = study.fitted.predictions, study.fitted.model
    log_risk = log_risk_of(net, np.arange(len(study.cohort.ids)))
    is_absolute = study.claim is Claim.RISKS and (model.is_incidence or not view.outcome.competing.any())
    models = study.judge.compared(
        ladder.rivals | {"net": net if is_absolute else Predictions(log_risk=log_risk)}, view.horizons[0]
    )
    notices = wording.left_out(
        screened=len(study.cohort.features.columns) > MOST_FEATURES and not study.cohort.input.owners,
        has_kinds=study.fitted.lead.outputs.second is not None or study.cohort.has_head,
        has_model=log_risk is not None,
    )
    return Found(
        {Tables.MODELS: models},
        notices,
        {"comparison": _comparison(models, ladder, use, is_withheld=study.is_withheld)},
    )


def _planned_tables(study: Study, view: SurvivalView, ladder: Ladder, planned: Planned) -> Found:
    found = Found()
    if (arms := planned.arms) is not None:
        table, tried = treatment_table(arms, ladder, view.outcome, planned.plan, view.horizons[0])
        predictors = predictors_of_arm(arms, ladder.final, view.outcome)
        verdict = "confounded" if predictors else "no_signal" if study.is_withheld else table["verdict"]
        found = Found(
            {Tables.TREATMENT: table.assign(verdict=verdict), Tables.ARM_CURVES: arm_curves(arms, view)},
            imbalance(arms.column.name, predictors),
            {"modifiers_tried": tried},
        )
    if ladder.without is not None:
        outcome = ladder.final.sample.outcome
        for column in study.cohort.nuisance:
            outcome = within_folds(outcome, column.values[ladder.final.taught].astype(int))
        lines = [
            marker_test(ladder.final, planned.markers, outcome).line,
            *added_measures(study.judge, ladder.without, ladder.rivals["formula"], view.horizons),
        ]
        found |= Found(
            {Tables.ADDED_VALUE: pd.DataFrame(lines).reindex(columns=Tables.ADDED_VALUE.columns)},
            (),
            {"markers": list(planned.markers)},
        )
    return found


def judge_formula(study: Study, view: SurvivalView, ladder: Ladder, planned: Planned, use: str) -> Found:
    """A net that predicts nothing undoes none of this. Only a fault of the data does."""
    return (
        _compared(study, view, ladder, use)
        | _formula_tables(study, view, ladder)
        | _planned_tables(study, view, ladder, planned)
    )
