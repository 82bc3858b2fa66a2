"""What the net knows that a Cox model doesn't: the ladder, the terms, the formula, the treatment and the kinds."""

import numpy as np
import pandas as pd
from scipy import special

from anchormap.anchors.survival_view import SurvivalView
from anchormap.catalogue.tables import Tables
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.regression.arms import Arms
from anchormap.regression.simple_models import MOST_FEATURES
from anchormap.regression.treatment import predictors_of_arm
from anchormap.survival.estimates import LEVEL, Z
from anchormap.workflows.explaining.effects import model_effects
from anchormap.workflows.explaining.kinds import kinds_table
from anchormap.workflows.explaining.ladder import SIMPLE, Ladder
from anchormap.workflows.explaining.named_terms import term_tables
from anchormap.workflows.explaining.printed_formula import baseline_table, formula_table
from anchormap.workflows.explaining.stages import Found, Study
from anchormap.workflows.explaining.summary import Comparison
from anchormap.workflows.explaining.treatment import treatment_table
from anchormap.workflows.explaining.wording import ladder as wording

WORTH_CURVES = 0.01


def advice(models: pd.DataFrame, *, has_net_failed: bool) -> str:
    """The model to use: the net if it clearly beats the others, else the formula if it is clearly or much better than
    the line. It must beat chance itself, and one of them must do so with Bonferroni's allowance for their number."""
    lines = models.set_index("model")
    errors = (lines["concordance"] - lines["concordance_low"]) / Z
    if not (lines["concordance"] + special.ndtri(LEVEL / 2 / len(lines)) * errors > 0.5).any():
        return "none"
    best, short = lines.loc[lines["concordance"][list(SIMPLE)].idxmax()], lines.loc["formula"]
    is_bent = short["over_linear_low"] > 0 or short["over_linear"] >= WORTH_CURVES
    order = ["formula", "linear"] if is_bent else ["linear", "formula"]
    if "net" in lines.index and not has_net_failed:
        order.insert(0 if best["net_gain_low"] > 0 else len(order), "net")
    return next((name for name in order if lines.loc[name, "concordance_low"] > 0.5), "none")


def _comparison(models: pd.DataFrame, ladder: Ladder, formula: pd.DataFrame, use: str, is_withheld: bool) -> Comparison:
    lines = models.set_index("model")
    short = lines.loc["formula"]
    has_gain = use != "none" and "net" in lines.index and lines.loc["net", "over_linear_low"] > 0
    return {
        "best_simple": str(lines["concordance"][list(SIMPLE)].idxmax()),
        "use": use,
        "gain_kept": float(short["over_linear"] / lines.loc["net", "over_linear"]) if has_gain else None,
        "formula_terms": int(formula["term"].nunique()),
        "confirming_rows": len(ladder.confirming),
        "is_cross_fitted": ladder.is_cross_fitted,
        "withheld": is_withheld,
    }


def beyond_cox(study: Study, ladder: Ladder, arms: Arms | None, earlier: Found, *, is_withheld: bool) -> Found:
    """A leak undoes all of these, but a net that learned nothing undoes only its own."""
    cohort, view, predictions, final = study.cohort, study.view, study.fitted.predictions, ladder.final
    assert isinstance(view, SurvivalView)
    horizon, has_second = view.horizons[0], study.fitted.lead.outputs.second is not None
    net = (
        predictions
        if "brier" in earlier.summary
        else Predictions(log_risk=log_risk_of(predictions, np.arange(len(cohort.ids))))
    )
    labels, is_wide = [column.label for column in final.columns], len(cohort.features.columns) > MOST_FEATURES
    terms, effects = term_tables(ladder, cohort, is_withheld=is_withheld)
    strata = [None] if view.outcome.stratum is None or cohort.strata is None else list(cohort.strata.levels or ())
    tables: dict[str, pd.DataFrame] = {
        Tables.MODELS: study.judge.compared(ladder.rivals | {"net": net}, horizon),
        Tables.TERMS: terms,
        Tables.EFFECTS: pd.concat([*model_effects(final, study.fitted.model, horizon), *effects], ignore_index=True)
        .reindex(columns=Tables.EFFECTS.columns)
        .astype({"term": "Int64", "context": object}),
        Tables.FORMULA: formula_table(final.models["formula"], labels),
        Tables.FORMULA_BASELINE: baseline_table(final.models["formula"], view.horizons, strata),
    }
    if not is_wide:
        tables[Tables.LINEAR_COX] = formula_table(final.models["linear"], labels)
    use = "none" if is_withheld else advice(tables[Tables.MODELS], has_net_failed=earlier.is_withheld)
    comparison = _comparison(tables[Tables.MODELS], ladder, tables[Tables.FORMULA], use, is_withheld)
    log_risk = log_risk_of(predictions, np.arange(len(cohort.ids)))
    notices = wording.left_out(screened=is_wide, has_kinds=has_second, has_model=log_risk is not None)
    if has_second and not earlier.is_withheld:
        tables[Tables.KINDS] = kinds_table(cohort, study.fitted.lead, final, view, seed=study.seed)
    if arms is not None:
        treatment = treatment_table(arms, ladder, cohort, log_risk, horizon, is_withheld=is_withheld)
        predictors = predictors_of_arm(arms, final, view.outcome.person)
        tables[Tables.TREATMENT] = treatment.assign(verdict="confounded") if predictors else treatment
        notices += wording.imbalance(arms.column.name, predictors)
    return Found(tables, notices, {"comparison": comparison})
