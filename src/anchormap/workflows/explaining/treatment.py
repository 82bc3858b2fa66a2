"""Who benefits: a treatment's effect in all rows, and in subgroups that some rows suggest and others confirm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import linalg, special

from anchormap.anchors.bins import print_numbers
from anchormap.anchors.verdicts import LEVEL, holm
from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, listing
from anchormap.regression.evidence import Evidence, model_evidence, outcome_evidence, term_columns
from anchormap.regression.pieces import LEAST_SHARE, STEP, Factor, Feature, Term, interaction, rounded
from anchormap.regression.terms import PAIRED_FEATURES, Catalogue, Suggestion, confirm
from anchormap.survival.cox import fit_cox
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic, as_ratio, named
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, category_column
from anchormap.tables.features import name_words
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.ladder import TAUGHT_ROWS, Ladder, Regression
from anchormap.workflows.explaining.named_terms import value_name
from anchormap.workflows.explaining.settings import TreatmentSettings
from anchormap.workflows.result import Line

MOST_ARMS, MOST_MODIFIERS, SUGGESTED, IMBALANCED = 8, 3, 0.01, 0.001
_CONTROLS = ("control", "placebo", "obs", "usual", "standard", "sham", "untreated", "none", "no", "false", "0", "soc")


@dataclass(frozen=True)
class Arms:
    """The treatment's column, as categories, and the place of the arm that the others are set against."""

    column: Column
    control: int

    @property
    def names(self) -> tuple[str, ...]:
        return self.column.levels or ()

    @property
    def treated(self) -> list[int]:
        return [at for at in range(len(self.names)) if at != self.control]


def read_arms(cohort: Cohort, settings: TreatmentSettings) -> Arms | None:
    """Unless it is named, the control is the arm whose name says so, or else the first."""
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
    starts = [[*name_words(level), ""][0].replace("observation", "obs") for level in levels]
    return Arms(column, next((starts.index(word) for word in _CONTROLS if word in starts), 0))


def _risk_difference(outcome: Outcome, treated: Mask, control: Mask, horizon: float) -> Estimate:
    risks = []
    for rows in (treated, control):
        observed, influence = Observed(outcome.take(rows)), np.zeros(len(outcome))
        risk, low, _ = observed.risk(horizon)
        if np.isnan(low) and not (risk == 0 and rows.sum() >= 20):
            return NO_ESTIMATE
        influence[rows] = observed.influence(np.array([horizon]))[:, 0]
        risks.append(Statistic(risk, influence))
    return (risks[0] - risks[1]).estimate(outcome, -1, 1)


def _effects(arms: Arms, outcome: Outcome, rows: Indices, horizon: float) -> Iterator[tuple[int, Line]]:
    """One Cox model of the arms alone, and the differences of observed risks."""
    rows = rows[arms.column.known[rows]]
    arm, own = arms.column.values[rows], outcome.take(rows)
    usable = [at for at in arms.treated if own.event[arm == at].any() and own.event[arm == arms.control].any()]
    kept = np.isin(arm, [arms.control, *usable])
    fit = fit_cox((arm[kept, None] == usable) * 1.0, own.take(kept)) if usable else None
    for at in arms.treated:
        is_known = fit is not None and at in usable and fit.is_finite and fit.covariance.diagonal().min() > 0
        ratio = as_ratio(fit.contrast((np.array(usable) == at) * 1.0)) if fit and is_known else NO_ESTIMATE
        pair = (arm == at) | (arm == arms.control)
        counts = {
            "arm": arms.names[at],
            "against": arms.names[arms.control],
            "rows": pair.sum(),
            "events": own.event[pair].sum(),
        }
        difference = _risk_difference(own, arm == at, arm == arms.control, horizon)
        yield at, counts | named("hazard_ratio", ratio) | named("risk_difference", difference)


def _modifiers(regression: Regression, arms: Arms) -> tuple[Matrix, Catalogue]:
    """The values with the arm as one more feature, and a catalogue of each treated arm times each other feature."""
    at, catalogue = len(regression.codings), regression.catalogue
    own = [place for place, coding in enumerate(regression.codings) if coding.name == arms.column.name]
    each_arm = [Feature(at, arms.control, {Factor(at, arm): STEP}, {}, {Factor(at, arm): STEP}) for arm in arms.treated]
    others = [feature for feature in catalogue.features if feature.simple and feature.at not in own][:PAIRED_FEATURES]
    lines = [*(term for term in catalogue.lines if term.features[0] not in own), *(arm.linear() for arm in each_arm)]
    curves = [term for term in catalogue.curves if term.features[0] not in own]
    pairs = [interaction(arm, feature) for arm in each_arm for feature in others]
    return np.column_stack([regression.values, arms.column.values]), Catalogue(
        catalogue.features, lines, curves, pairs, []
    )


def _suggested(catalogue: Catalogue, evidence: Evidence) -> list[Suggestion]:
    """The strongest few, each given the stronger ones; or else the one strongest, so that something is put to the
    test."""
    chosen: list[Suggestion] = []
    while len(chosen) < min(MOST_MODIFIERS, len(catalogue.interactions)):
        taken = [each.term for each in chosen]
        terms = [term for term in catalogue.interactions if term not in taken]
        signals = evidence.signals(terms, [*catalogue.additive, *taken])
        best = min(
            (Suggestion(term, each.direction, each.p_value()) for term, each in zip(terms, signals, strict=True)),
            key=lambda each: each.p_value,
        )
        if chosen and best.p_value > SUGGESTED:
            break
        chosen.append(best)
    return chosen


def _subgroups(regression: Regression, at: int) -> dict[str, Mask]:
    """A category's levels, or a number's thirds."""
    coding, values, label = regression.codings[at], regression.values[:, at], regression.columns[at].label
    if len(levels := np.unique(values[~np.isnan(values)])) <= 4 or coding.levels is not None:
        common = [level for level in levels if (values == level).mean() >= LEAST_SHARE]
        return {f"{label} = {value_name(coding, level)}": values == level for level in common}
    cuts = np.unique([rounded(each) for each in np.nanquantile(values[regression.taught], [1 / 3, 2 / 3])])
    cuts = cuts[cuts < levels[-1]] if cuts[0] < levels[-1] else levels[-2:-1]
    texts, part = print_numbers(cuts), np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    names = [f"≤ {texts[0]}", *(f"over {low} to {high}" for low, high in pairwise(texts)), f"> {texts[-1]}"]
    return {f"{label} {name}": part == number for number, name in enumerate(names)}


def treatment_table(
    arms: Arms, ladder: Ladder, cohort: Cohort, log_risk: Vector | None, horizon: float, *, is_withheld: bool
) -> pd.DataFrame:
    """Subgroups' figures are of the confirming rows alone. Where those suggested them too, every feature counts as
    tried."""
    outcome, regression = cohort.outcome, ladder.suggesting
    assert outcome is not None
    lines = [{"subgroup": "all", **line} for _, line in _effects(arms, outcome, np.flatnonzero(outcome.known), horizon)]
    values, catalogue = _modifiers(regression, arms)
    taught, rows = (each[arms.column.known[each]] for each in (regression.taught, ladder.confirming))
    evidence = outcome_evidence(catalogue.additive, catalogue.interactions, values[taught], outcome.take(taught))
    is_same = bool(np.isin(rows, taught).any())
    if log_risk is not None and not is_same:
        # The net saw only these rows, so it may add its voice to theirs.
        model = model_evidence(
            [*catalogue.additive, *catalogue.interactions], values[taught], log_risk[taught], evidence.events
        )
        evidence = evidence.beside(model)
    suggestions = [replace(each, direction=None) if is_same else each for each in _suggested(catalogue, evidence)]
    p_values = holm(confirm(suggestions, catalogue, values[rows], outcome.take(rows)), catalogue.size * is_same)
    for each, p_value in zip(suggestions, p_values, strict=True):
        arm, at = each.term.pieces[0][0].level, each.term.features[1]
        tested = {"feature": regression.codings[at].name, "interaction_p": p_value}
        verdict = "supported" if p_value <= LEVEL and not is_withheld else "no_signal"
        for name, members in _subgroups(regression, at).items():
            found = dict(_effects(arms, outcome, rows[members[rows]], horizon))
            lines.append({"subgroup": name, **tested, **found[arm or 0], "verdict": verdict})
    table = pd.DataFrame(lines).reindex(columns=Tables.TREATMENT.columns)
    is_clear = ((table["hazard_ratio_low"] > 1) | (table["hazard_ratio_high"] < 1)) & (not is_withheld)
    return table.assign(
        verdict=table["verdict"]
        .astype(object)
        .where(table["subgroup"] != "all", np.where(is_clear, "supported", "no_signal"))
    )


def predictors_of_arm(arms: Arms, regression: Regression) -> list[str]:
    """The features that tell the arms apart, if together they do so far beyond chance (Pillai's trace)."""
    values, catalogue = _modifiers(regression, arms)
    rows = sample(np.flatnonzero(arms.column.known), TAUGHT_ROWS, seed=0)
    terms = [
        feature.linear()
        for feature in catalogue.features
        if (feature.whole or feature.gap) and regression.codings[feature.at].name != arms.column.name
    ]
    arm = (arms.column.values[rows, None] == arms.treated) * 1.0

    def p_value(own: Sequence[Term]) -> float:
        first, second = (linalg.orth(x - x.mean(axis=0)) for x in (term_columns(own, values[rows]), arm))
        freedom = first.shape[1] * second.shape[1]
        return float(special.chdtrc(freedom, (len(rows) - 1) * ((first.T @ second) ** 2).sum())) if freedom else 1.0

    if not terms:
        return []
    alone = {regression.codings[term.features[0]].name: p_value([term]) for term in terms}
    names = sorted(alone, key=alone.__getitem__)
    is_beyond = min(p_value(terms), len(terms) * alone[names[0]]) <= IMBALANCED
    return [name for name in names if alone[name] <= max(LEVEL / len(terms), alone[names[0]])] * is_beyond
