"""A treatment's effect, what may modify it, and whether the arms are alike."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import linalg, special

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.regression.arms import Arms
from anchormap.regression.effects import value_names
from anchormap.regression.evidence import Evidence, term_columns
from anchormap.regression.one_sided import one_sided_ratio
from anchormap.regression.pieces import LEAST_SHARE, STEP, Factor, Feature, Term, interaction
from anchormap.regression.selection import TAUGHT_ROWS, Regression
from anchormap.regression.terms import PAIRED_FEATURES, Catalogue, Suggestion
from anchormap.survival.cox import fit_cox, hazard_ratio
from anchormap.survival.estimates import LEVEL, NO_ESTIMATE, Estimate, Statistic, as_ratio, named
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome
from anchormap.tables.printing import print_cut

MOST_MODIFIERS, SUGGESTED, IMBALANCED = 3, 0.01, 0.001


def _risk_difference(outcome: Outcome, treated: Mask, control: Mask, horizon: float) -> Estimate:
    """A risk of 0 or 1 has no standard error. The arms' own intervals are then combined, by Newcombe's method."""
    arms = [(rows, Observed(outcome.take(rows))) for rows in (treated, control)]
    (first, low, high), (second, other_low, other_high) = (observed.risk(horizon) for _, observed in arms)
    if not (1e-12 < first < 1 - 1e-12 and 1e-12 < second < 1 - 1e-12):
        below, above = np.hypot(first - low, other_high - second), np.hypot(high - first, second - other_low)
        return first - second, first - second - below, first - second + above
    influence = np.zeros(len(outcome))
    for sign, (rows, observed) in zip((1, -1), arms, strict=True):
        influence[rows] = sign * observed.influence(np.array([horizon]))[:, 0]
    return Statistic(first - second, influence).estimate(outcome, -1, 1)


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


def arm_effects(arms: Arms, outcome: Outcome, rows: Indices, horizon: float) -> Iterator[tuple[int, dict[str, object]]]:
    """Each treated arm's hazard ratio, and its difference of observed risks."""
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
        difference = _risk_difference(own, arm == at, arm == arms.control, horizon)
        yield at, counts | named("hazard_ratio", ratio) | named("risk_difference", difference)


def modifiers(regression: Regression, arms: Arms) -> tuple[Matrix, Catalogue]:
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


def suggested_modifiers(catalogue: Catalogue, evidence: Evidence) -> list[Suggestion]:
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


def subgroups(regression: Regression, at: int) -> dict[str, Mask]:
    """A category's levels, or a number's thirds."""
    coding, values, label = regression.codings[at], regression.values[:, at], regression.columns[at].label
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


def predictors_of_arm(arms: Arms, regression: Regression, person: Indices | None) -> list[str]:
    """The features that tell the arms apart, if together they do so far beyond chance (Pillai's trace). One row
    stands for each person, whose others would pass for further evidence."""
    values, catalogue = modifiers(regression, arms)
    rows = np.flatnonzero(arms.column.known)
    if person is not None:
        rows = rows[np.unique(person[rows], return_index=True)[1]]
    rows = sample(rows, TAUGHT_ROWS, seed=0)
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
