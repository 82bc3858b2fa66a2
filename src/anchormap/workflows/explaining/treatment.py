"""Who benefits: a treatment's effect in all rows, and in subgroups that some rows suggest and others confirm."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.anchors.survival_view import SurvivalView
from anchormap.anchors.views import stacked
from anchormap.arrays import Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.regression.arms import Arms
from anchormap.regression.evidence import outcome_evidence
from anchormap.regression.plan import Plan
from anchormap.regression.selection import TAUGHT_ROWS
from anchormap.regression.terms import Suggestion, adjusted, confirm
from anchormap.regression.treatment import (
    adjusted_ratios,
    arm_effects,
    arm_values,
    modifiers,
    subgroups,
    suggested_modifiers,
)
from anchormap.survival.estimates import LEVEL, NO_ESTIMATE, named
from anchormap.survival.outcome import Outcome
from anchormap.workflows.explaining.ladder import Ladder


def _tested(ladder: Ladder, arms: Arms, outcome: Outcome, plan: Plan) -> tuple[list[Suggestion], Vector, int]:
    """The modifiers that were named or suggested, their adjusted p-values, and the number of features that were
    tried."""
    regression, catalogue = ladder.final, modifiers(ladder.final, arms)
    names = [coding.name for coding in regression.codings]
    planned = [
        term for term in catalogue.interactions if ("interaction", {names[at] for at in term.features}) in plan.terms
    ]
    suggestions = [Suggestion(term, is_planned=True) for term in planned]
    if plan.discovers:
        evidence = outcome_evidence(
            catalogue.additive, catalogue.interactions, *arm_values(regression, arms, outcome, regression.taught)
        )
        found = suggested_modifiers(catalogue, evidence, planned)
        suggestions += [replace(each, direction=None) if ladder.is_resampled else each for each in found]
    p_values = confirm(suggestions, catalogue, *arm_values(regression, arms, outcome, ladder.confirming))
    tried = len({term.features for term in (catalogue.interactions if plan.discovers else planned)})
    return suggestions, adjusted(suggestions, p_values, catalogue.interactions if ladder.is_resampled else ()), tried


def arm_curves(arms: Arms, view: SurvivalView) -> pd.DataFrame:
    """The control's comes first."""
    rows = {arms.names[at]: np.flatnonzero(arms.column.values == at) for at in (arms.control, *arms.treated)}
    return stacked({name: view.band(own) for name, own in rows.items()}, "arm")


def treatment_table(
    arms: Arms, ladder: Ladder, outcome: Outcome, plan: Plan, horizon: float
) -> tuple[pd.DataFrame, int]:
    """Also the number of features that were tried as modifiers. Subgroups' figures are of the confirming rows."""
    regression, known, lines = ladder.final, np.flatnonzero(outcome.known), []
    ratios = adjusted_ratios(
        regression, arms, outcome, ladder.confirming if ladder.is_resampled else sample(known, TAUGHT_ROWS, seed=0)
    )
    for arm, line in arm_effects(arms, outcome, known, horizon):
        ratio = ratios[arm] if 0 < line["hazard_ratio"] < np.inf else NO_ESTIMATE
        verdict = "supported" if line["hazard_ratio_low"] > 1 or line["hazard_ratio_high"] < 1 else "no_signal"
        lines.append({"subgroup": "all", **line, "verdict": verdict, **named("adjusted_hazard_ratio", ratio)})
    (suggestions, p_values, tried), rows = _tested(ladder, arms, outcome, plan), ladder.confirming
    for each, p_value in zip(suggestions, p_values, strict=True):
        arm, at = each.term.pieces[0][0].level or 0, each.term.features[1]
        tested = {"feature": regression.codings[at].name, "interaction_p": p_value, "planned": each.is_planned}
        for name, members in subgroups(regression, at).items():
            found = dict(arm_effects(arms, outcome, rows[members[rows]], horizon))
            lines.append(
                {"subgroup": name, **tested, **found[arm], "verdict": "supported" if p_value <= LEVEL else "no_signal"}
            )
    return pd.DataFrame(lines).reindex(columns=Tables.TREATMENT.columns), tried
