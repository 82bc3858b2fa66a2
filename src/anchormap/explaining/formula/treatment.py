"""A treatment's effect, what may modify it, and whether the arms are alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special
from scipy.optimize import brentq

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcomes import SurvivalView
from anchormap.explaining.formula.effects import value_names
from anchormap.explaining.formula.evidence import (
    PAIRED_FEATURES,
    Catalogue,
    Evidence,
    Suggestion,
    adjusted,
    confirm,
    in_turn,
    outcome_evidence,
    wide_ridge,
)
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.formula.pieces import LEAST_SHARE, STEP, Factor, Feature, Term, interaction, term_columns
from anchormap.explaining.formula.plan import Arms, Plan
from anchormap.explaining.formula.selection import TAUGHT_ROWS, Regression
from anchormap.results import stacked
from anchormap.survival.cox import Likelihood, fit_cox, hazard_ratio
from anchormap.survival.curves import Observed
from anchormap.survival.estimates import LEVEL, NO_ESTIMATE, Estimate, Statistic, Z, as_ratio, named
from anchormap.survival.outcome import Outcome
from anchormap.tables.filling import feature_values
from anchormap.tables.printing import print_cut

FAR = 20.0
"""A log ratio at which the likelihood has all but reached its limit, and sums over risk sets are still accurate."""


def one_sided_ratio(members: Mask, outcome: Outcome, *, is_high: bool) -> Estimate:
    """The members' hazard ratio against the rest, which is 0 or infinite, with its 95% profile likelihood interval.

    Weights and repeated ids hold less information than the likelihood takes them to, and a group without events
    has no robust variance. So the likelihood must fall further, by Kish's design effect with each person as one unit.
    """
    side, weights = 1 if is_high else -1, outcome.by_person(outcome.weights)
    limit = Likelihood(side * FAR * members, outcome).value - Z**2 / 2 * (weights @ weights) / weights.sum()

    def excess(beta: float) -> float:
        return Likelihood(beta * members, outcome).value - limit

    if excess(-side * FAR) >= 0:
        return NO_ESTIMATE
    bound = float(np.exp(brentq(excess, -FAR, FAR)))
    return (np.inf, bound, np.inf) if is_high else (0.0, 0.0, bound)


MOST_MODIFIERS, IMBALANCED = 3, 0.001


def _risk_difference(outcome: Outcome, arms: Sequence[tuple[Mask, Observed]], horizon: float) -> Estimate:
    """A risk of 0 or 1 has no standard error. The arms' own intervals are then combined, by Newcombe's method."""
    (first, low, high), (second, other_low, other_high) = (observed.risk(horizon) for _, observed in arms)
    if not (1e-12 < first < 1 - 1e-12 and 1e-12 < second < 1 - 1e-12):
        below, above = np.hypot(first - low, other_high - second), np.hypot(high - first, second - other_low)
        return first - second, first - second - below, first - second + above
    influence = np.zeros(len(outcome))
    for sign, (rows, observed) in zip((1, -1), arms, strict=True):
        influence[rows] = sign * observed.influence(np.array([horizon]))[:, 0]
    return Statistic(first - second, influence).estimate(outcome, -1, 1)


def _risks(outcome: Outcome, treated: Mask, control: Mask, horizon: float) -> dict[str, float]:
    arms = [(rows, Observed(outcome.take(rows))) for rows in (treated, control)]
    own, other = (observed.risk(horizon) for _, observed in arms)
    difference = _risk_difference(outcome, arms, horizon)
    return named("risk", own) | named("control_risk", other) | named("risk_difference", difference)


def _hazard_ratios(arms: Arms, arm: Vector, outcome: Outcome) -> dict[int, Estimate]:
    """One Cox model of the arms alone. An arm whose ratio runs off, as when it has no events, gets a bound instead."""
    ratios, usable = dict.fromkeys(arms.treated, NO_ESTIMATE), []
    for at in arms.treated:
        pair = (arm == at) | (arm == arms.control)
        alone = hazard_ratio((arm[pair] == at) * 1.0, outcome.take(pair), per=1)
        if not np.isnan(alone.low):
            usable.append(at)
        elif not np.isnan(alone.ratio):
            ratios[at] = one_sided_ratio(arm[pair] == at, outcome.take(pair), is_high=alone.ratio > 1)
    if usable:
        kept = np.isin(arm, [arms.control, *usable])
        fit = fit_cox((arm[kept, None] == usable) * 1.0, outcome.take(kept))
        ratios |= {at: as_ratio(fit.contrast(own)) for at, own in zip(usable, np.eye(len(usable)), strict=True)}
    return ratios


def arm_effects(arms: Arms, outcome: Outcome, rows: Indices, horizon: float) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each treated arm's hazard ratio, and its observed risk beside the control's."""
    rows = rows[arms.column.known[rows]]
    arm, own = arms.column.values[rows], outcome.take(rows)
    for at, ratio in _hazard_ratios(arms, arm, own).items():
        pair = (arm == at) | (arm == arms.control)
        counts = {
            "arm": arms.names[at],
            "against": arms.names[arms.control],
            "rows": pair.sum(),
            "events": own.event[pair].sum(),
        }
        risks = _risks(own, arm == at, arm == arms.control, horizon)
        yield at, counts | named("hazard_ratio", ratio) | risks


def modifiers(regression: Regression, arms: Arms) -> Catalogue:
    """The catalogue whose pairs are each treated arm times each other feature, in `arm_values`."""
    catalogue, own = regression.catalogue, treatment_place(regression, arms)
    others = [feature for feature in catalogue.features if feature.simple and feature.at != own][:PAIRED_FEATURES]
    factors = [{Factor(own, arm): STEP} for arm in arms.treated]
    each_arm = [Feature(own, np.nan, factor, {}, factor) for factor in factors]
    lines = [*(term for term in catalogue.lines if term.features != (own,)), *(arm.linear() for arm in each_arm)]
    curves = [term for term in catalogue.curves if term.features != (own,)]
    pairs = [interaction(arm, feature) for arm in each_arm for feature in others]
    return replace(catalogue, lines=lines, curves=curves, interactions=pairs, times=[])


def treatment_place(regression: Regression, arms: Arms) -> int:
    return [coding.name for coding in regression.codings].index(arms.column.name)


def arm_values(regression: Regression, arms: Arms, outcome: Outcome, rows: Indices) -> tuple[Matrix, Outcome]:
    """Those of the rows whose arm is known, with its place in the treatment's column."""
    own = regression.sample_of(rows := rows[arms.column.known[rows]], outcome)
    values = own.values.copy()
    values[:, treatment_place(regression, arms)] = arms.column.values[rows]
    return values, own.outcome


def adjusted_ratios(regression: Regression, arms: Arms, outcome: Outcome, rows: Indices) -> dict[int, Estimate]:
    """Each arm's hazard ratio given every other feature's line, and the formula's bends and pairs among them. Those
    are hardly shrunk, since what is shrunk is not adjusted for."""
    own, rows = treatment_place(regression, arms), rows[arms.column.known[rows]]
    terms = [term for term in (*regression.catalogue.straight(), *regression.shapes) if own not in term.features]
    treated = (arms.column.values[rows, None] == arms.treated) * 1.0
    ridge = np.r_[wide_ridge(terms), np.full(len(arms.treated), 1e-4)]
    fit = regression.sample_of(rows, outcome).cox(terms, ridge, beside=treated)
    places = np.eye(len(ridge))[-len(arms.treated) :]
    return {arm: as_ratio(fit.contrast(place)) for arm, place in zip(arms.treated, places, strict=True)}


def suggested_modifiers(catalogue: Catalogue, evidence: Evidence, planned: Sequence[Term]) -> list[Suggestion]:
    """The strongest few, each given the stronger ones; or else the one strongest, so that something is put to the
    test."""
    found = in_turn(catalogue.interactions, [*catalogue.additive, *planned], evidence)[:MOST_MODIFIERS]
    terms = [term for term in catalogue.interactions if term not in planned]
    pairs = zip(terms, evidence.signals(terms, [*catalogue.additive, *planned]), strict=True)
    return found or [
        Suggestion(term, signal.direction) for term, signal in sorted(pairs, key=lambda pair: pair[1].p_value())[:1]
    ]


def subgroups(regression: Regression, at: int) -> dict[str, Mask]:
    """A category's levels, or a number's thirds."""
    coding, column = regression.codings[at], regression.columns[at]
    values, label = feature_values([coding], [column])[:, 0], column.label
    if len(levels := np.unique(values[~np.isnan(values)])) <= 4 or coding.levels is not None:
        common = [level for level in levels if (values == level).mean() >= LEAST_SHARE]
        names = value_names(coding, common)
        return {f"{label} = {name}": values == level for name, level in zip(names, common, strict=True)}
    cuts = np.unique(np.nanquantile(values[regression.taught], [1 / 3, 2 / 3], method="lower"))
    cuts = cuts[cuts < levels[-1]] if cuts[0] < levels[-1] else levels[-2:-1]
    texts = [print_cut(cut, values, side=1) for cut in cuts]
    part = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    names = [f"≤ {texts[0]}", *(f"over {low} to {high}" for low, high in pairwise(texts)), f"> {texts[-1]}"]
    return {f"{label} {name}": part == number for number, name in enumerate(names)}


def predictors_of_arm(arms: Arms, regression: Regression, outcome: Outcome) -> list[str]:
    """The features that tell the arms apart, if together they do so far beyond chance (Pillai's trace). One row
    stands for each person, whose others would pass for further evidence."""
    rows = np.flatnonzero(arms.column.known)
    if outcome.person is not None:
        rows = rows[np.unique(outcome.person[rows], return_index=True)[1]]
    values = arm_values(regression, arms, outcome, rows := sample(rows, TAUGHT_ROWS, seed=0))[0]
    terms = [term for term in regression.catalogue.straight() if treatment_place(regression, arms) not in term.features]
    arm = (arms.column.values[rows, None] == arms.treated) * 1.0

    def p_value(some: Sequence[Term]) -> float:
        first, second = (linalg.orth(x - x.mean(axis=0)) for x in (term_columns(some, values), arm))
        freedom = first.shape[1] * second.shape[1]
        return float(special.chdtrc(freedom, (len(rows) - 1) * ((first.T @ second) ** 2).sum())) if freedom else 1.0

    if not terms:
        return []
    alone = {regression.codings[term.features[0]].name: p_value([term]) for term in terms}
    names = sorted(alone, key=alone.__getitem__)
    is_beyond = min(p_value(terms), len(terms) * alone[names[0]]) <= IMBALANCED
    return [name for name in names if alone[name] <= max(LEVEL / len(terms), alone[names[0]])] * is_beyond


def _tested(ladder: Ladder, arms: Arms, outcome: Outcome, plan: Plan) -> tuple[list[Suggestion], Vector, int]:
    """The modifiers that were named or suggested, their adjusted p-values, and the number of features that were
    tried."""
    regression, catalogue = ladder.final, modifiers(ladder.final, arms)
    planned = plan.named(catalogue.interactions, regression.codings)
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
