"""The formula's whole recipe: from some rows to the terms that earn their place, and the models of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import Predictions
from anchormap.regression.evidence import Evidence, outcome_evidence
from anchormap.regression.fitting import Sample, with_baselines
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Feature, Term, feature_values, make_features
from anchormap.regression.plan import Plan
from anchormap.regression.screening import MOST_FEATURES, screened
from anchormap.regression.shrinkage import short_list, shrinkage
from anchormap.regression.terms import Catalogue, Suggestion, adjusted, confirm, make_catalogue, suggest
from anchormap.regression.wide import wide_line
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome
from anchormap.survival.periods import period_cuts
from anchormap.tables.columns import Column
from anchormap.tables.encoding import learn_coding
from anchormap.tables.filler import learn_filler

# Terms are chosen, and their gaps drawn, on at most so many rows. Past that nothing printed would change.
TAUGHT_ROWS = 100_000
# Many slight bends, or changes with time, may pay together where none does alone. They enter at this p-value, and
# a gap gets a piece of its own at it.
SURE = 0.005
# Of more than MOST_FEATURES with fewer events each than this, a screen would pick accidents.
EVENTS_TO_SCREEN = 2


@dataclass(frozen=True)
class Regression(Model):
    """The screened `columns`, and what the `taught` rows make of them. It predicts as its formula does.

    `p_values` are the suggestions' in those same rows, and `terms` are the formula's.
    """

    columns: Sequence[Column]
    sample: Sample
    catalogue: Catalogue
    taught: Indices
    suggestions: Sequence[Suggestion]
    p_values: Vector
    terms: Sequence[Term]
    models: dict[str, Formula]

    codings = property(attrgetter("sample.filler.codings"))

    @cached_property
    def typical(self) -> Matrix:
        """One row."""
        return np.array([[feature.typical for feature in self.catalogue.features]], float)

    def sample_of(self, rows: Indices, outcome: Outcome) -> Sample:
        """Any rows, read as the taught ones were."""
        if np.array_equal(rows, self.taught):
            return self.sample
        features = feature_values(self.codings, [column.take(rows) for column in self.columns])
        return replace(self.sample, features=features, outcome=outcome.take(rows))

    def predict(self, patients: Patients) -> Predictions:
        return self.models["formula"].predict(patients)


def _over_time(features: Sequence[Feature], terms: Sequence[Term], periods: int) -> list[Term]:
    """The ways in which these lines and curves may change."""
    lines = [features[term.features[0]].linear() for term in terms if term.kind == "linear"]
    found = [line.by_period(kind, periods) for line in lines for kind in ("fading", "swinging")[: periods - 1]]
    return found + [term.by_period("fading curve", periods) for term in terms if term.kind == "curve"]


def _formula(
    sample: Sample,
    catalogue: Catalogue,
    offered: Sequence[Term],
    kept: Sequence[Term],
    planned: Sequence[Term],
    *,
    changes: bool,
) -> tuple[list[Term], Formula]:
    """The `offered` terms, shrunk, as far as they pay or are `kept`. The `planned` are hardly shrunk. If effects may
    have `changes` with time, those stay that pay by the likelihood, which is a proper score."""
    found = shrinkage(offered, sample.values, sample.outcome)
    terms, timed = short_list(catalogue.features, found, kept), {term.features for term in kept if term.kind == "time"}
    cuts = period_cuts(sample.outcome) if changes or timed else np.array([])
    varying = (
        [term for term in _over_time(catalogue.features, terms, len(cuts) + 1) if changes or term.features in timed]
        if len(cuts)
        else []
    )
    named = {(term.kind, term.features) for term in planned}
    named |= {(kind, features) for own, features in named for kind in ("fading", "swinging") if own == "time"}
    if varying:
        found = shrinkage([*terms, *varying], sample.values, sample.outcome, cuts)
        needed = named | {("fading", features) for features in timed}
        varying = [term for term in varying if (term.kind, term.features) in needed or found.worth[term] > 0]
    terms += varying
    is_named = np.repeat(
        [(term.kind, term.features) in named for term in terms], [term.loadings.shape[1] for term in terms]
    )
    return terms, sample.formula(terms, np.where(is_named, 1.0, found.ridge(terms)), cuts if varying else None)


def _suggestions(sample: Sample, catalogue: Catalogue, plan: Plan) -> tuple[list[Suggestion], Evidence]:
    names = [coding.name for coding in sample.filler.codings]
    planned = [term for term in catalogue.candidates if (term.kind, {names[at] for at in term.features}) in plan.terms]
    more = [term for term in (*catalogue.interactions, *catalogue.times) if plan.discovers or term in planned]
    evidence = outcome_evidence(catalogue.additive, more, sample.values, sample.outcome)
    found = suggest(catalogue, planned, evidence) if plan.discovers else []
    return [*(Suggestion(term, is_planned=True) for term in planned), *found], evidence


def _prepared(chosen: Sequence[Column], outcome: Outcome, rows: Indices, imputations: int) -> tuple[Sample, Catalogue]:
    codings = tuple(learn_coding(column, rows) for column in chosen)
    values = feature_values(codings, [column.take(rows) for column in chosen])
    sample = Sample(learn_filler(codings, values), values, outcome.take(rows), imputations)
    return sample, make_catalogue(make_features(codings, values, sample.outcome.person))


def changes_with_time(columns: Sequence[Column], outcome: Outcome, rows: Indices) -> bool:
    """The score test of all features' changes together, beside their curves."""
    sample, catalogue = _prepared(screened(columns, rows, outcome), outcome, rows, 0)
    if not catalogue.times:
        return False
    evidence = outcome_evidence(catalogue.additive, catalogue.times, sample.values, sample.outcome)
    return bool(evidence.together(catalogue.times, catalogue.additive) <= SURE)


def regress(columns: Sequence[Column], outcome: Outcome, taught: Indices, plan: Plan, imputations: int) -> Regression:
    """The linear model, the additive one and the formula, which is the linear model unless a term earns its place."""
    chosen = screened(columns, taught, outcome, plan.names)
    sample, catalogue = _prepared(chosen, outcome, taught, imputations)
    own, codings, values = sample.outcome, sample.filler.codings, sample.features
    suggestions, evidence = _suggestions(sample, catalogue, plan)
    shapeless = [replace(each, direction=None) for each in suggestions]
    p_values = adjusted(suggestions, confirm(shapeless, catalogue, sample.values, own), catalogue.candidates)
    planned = [each.term for each in suggestions if each.is_planned]
    kept = [
        each.term for each, p_value in zip(suggestions, p_values, strict=True) if each.is_planned or p_value <= LEVEL
    ]
    kinds, joint = (
        {term.kind for term in kept if term not in planned},
        [term for term in kept if term.kind == "interaction"],
    )
    signals = evidence.signals(catalogue.gaps, [*catalogue.lines, *catalogue.curves])
    gaps = [term for term, signal in zip(catalogue.gaps, signals, strict=True) if signal.p_value() <= SURE]
    bends = "curve" in kinds or (
        plan.discovers and evidence.together(catalogue.curves, [*catalogue.lines, *catalogue.gaps, *joint]) <= SURE
    )
    changes = "time" in kinds or (
        plan.discovers and evidence.together(catalogue.times, [*catalogue.additive, *joint]) <= SURE
    )

    terms = [*(feature.linear() for feature in catalogue.features if feature.whole), *gaps]
    width, additive = sum(term.loadings.shape[1] for term in terms), [*catalogue.lines, *gaps, *catalogue.curves]
    models = {
        "linear": sample.formula(terms, np.full(width, 1 + width**2 / own.event.sum())),
        "additive": sample.formula(additive, shrinkage(additive, sample.values, own).ridge(additive)),
    }
    has_history = any(column.measure for column in columns)
    is_wide = len(columns) > MOST_FEATURES or has_history
    is_screened = not is_wide or has_history or bool(plan.terms) or own.event.sum() >= EVENTS_TO_SCREEN * len(columns)
    if is_screened and (is_wide or kept or bends or changes):
        # Once it is no linear model anyway, every bend is offered: one that isn't there is shrunk away.
        is_free = plan.discovers and bool(kinds or bends or changes or is_wide)
        offered = [*catalogue.lines, *gaps, *(term for term in catalogue.curves if is_free or term in kept), *joint]
        kept += [term for term in catalogue.lines if codings[term.features[0]].name in plan.kept]
        terms, models["formula"] = _formula(sample, catalogue, offered, kept, planned, changes=changes)
    models = {name: with_baselines(model, values, own, outcome.strata) for name, model in models.items()}
    if is_wide:
        models["linear"] = wide_line(columns, outcome, taught)
    models.setdefault("formula", models["linear"])
    if own.competing.any():
        others = replace(sample, outcome=own.other_causes, imputations=0)
        ridge = shrinkage(catalogue.additive, sample.values, others.outcome).ridge(catalogue.additive)
        competing = with_baselines(others.formula(catalogue.additive, ridge), values, others.outcome, outcome.strata)
        models = {name: replace(model, competing=competing) for name, model in models.items()}
    return Regression(chosen, sample, catalogue, taught, suggestions, p_values, terms, models)
