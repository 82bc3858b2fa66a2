"""Who benefits: a treatment's effect in all rows, and in subgroups that some rows suggest and others confirm."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, listing
from anchormap.regression.arms import Arms, possible_controls
from anchormap.regression.evidence import model_evidence, outcome_evidence
from anchormap.regression.terms import confirm
from anchormap.regression.treatment import arm_effects, modifiers, subgroups, suggested_modifiers
from anchormap.survival.estimates import LEVEL, holm
from anchormap.tables.columns import category_column
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.ladder import Ladder
from anchormap.workflows.explaining.settings import TreatmentSettings

MOST_ARMS = 8


def read_arms(cohort: Cohort, settings: TreatmentSettings) -> Arms | None:
    """Unless the control is named, exactly one arm must be able to be it: a wrong guess would invert every ratio."""
    if settings.treatment is None:
        return None
    name = cohort.table.find(settings.treatment, "--treatment")
    if (
        cohort.outcome is None
        or cohort.images is not None
        or name not in {each.name for each in cohort.features.columns}
    ):
        raise InputError(f"--treatment needs a survival outcome, no images, and '{name}' among the features.")
    column = category_column(cohort.table, name)
    if not 2 <= len(levels := column.levels or ()) <= MOST_ARMS:
        raise InputError(f"Column '{name}' (--treatment) holds {listing(levels)}. It needs 2 to {MOST_ARMS} arms.")
    if settings.control is not None:
        if (rows := column.rows_at(str(settings.control))) is None:
            raise InputError(f"--control is '{settings.control}', but column '{name}' holds {listing(levels, most=8)}.")
        return Arms(column, int(column.values[rows][0]))
    if len(controls := possible_controls(levels)) != 1:
        raise InputError(
            f"Column '{name}' (--treatment) holds {listing(levels, most=MOST_ARMS)}, and their names don't show which "
            "is the control. Name it with --control."
        )
    return Arms(column, controls[0])


def treatment_table(
    arms: Arms, ladder: Ladder, cohort: Cohort, log_risk: Vector | None, horizon: float, *, is_withheld: bool
) -> pd.DataFrame:
    """Subgroups' figures are of the confirming rows alone. Where those suggested them too, every feature counts as
    tried."""
    outcome, regression = cohort.outcome, ladder.suggesting
    assert outcome is not None
    lines = [
        {"subgroup": "all", **line} for _, line in arm_effects(arms, outcome, np.flatnonzero(outcome.known), horizon)
    ]
    values, catalogue = modifiers(regression, arms)
    taught, rows = (each[arms.column.known[each]] for each in (regression.taught, ladder.confirming))
    evidence = outcome_evidence(catalogue.additive, catalogue.interactions, values[taught], outcome.take(taught))
    is_same = bool(np.isin(rows, taught).any())
    if log_risk is not None and not is_same:
        # The net saw only these rows, so it may add its voice to theirs.
        model = model_evidence(
            [*catalogue.additive, *catalogue.interactions], values[taught], log_risk[taught], evidence.events
        )
        evidence = evidence.beside(model)
    suggestions = [
        replace(each, direction=None) if is_same else each for each in suggested_modifiers(catalogue, evidence)
    ]
    p_values = holm(confirm(suggestions, catalogue, values[rows], outcome.take(rows)), catalogue.size * is_same)
    for each, p_value in zip(suggestions, p_values, strict=True):
        arm, at = each.term.pieces[0][0].level, each.term.features[1]
        tested = {"feature": regression.codings[at].name, "interaction_p": p_value}
        verdict = "supported" if p_value <= LEVEL and not is_withheld else "no_signal"
        for name, members in subgroups(regression, at).items():
            found = dict(arm_effects(arms, outcome, rows[members[rows]], horizon))
            lines.append({"subgroup": name, **tested, **found[arm or 0], "verdict": verdict})
    table = pd.DataFrame(lines).reindex(columns=Tables.TREATMENT.columns)
    is_clear = ((table["hazard_ratio_low"] > 1) | (table["hazard_ratio_high"] < 1)) & (not is_withheld)
    overall = np.where(is_clear, "supported", "no_signal")
    return table.assign(verdict=table["verdict"].astype(object).where(table["subgroup"] != "all", overall))
