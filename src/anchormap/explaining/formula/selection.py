"""The formula's whole recipe: from some rows to the terms that earn their place, and the models of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, chunks, known_mean, unit_rows
from anchormap.explaining.formula.evidence import (
    Catalogue,
    Evidence,
    Suggestion,
    adjusted,
    confirm,
    make_catalogue,
    outcome_evidence,
    suggest,
)
from anchormap.explaining.formula.fitting import Sample, wide_line, with_baselines
from anchormap.explaining.formula.pieces import Feature, Formula, Term, by_coefficient, make_features
from anchormap.explaining.formula.plan import Plan
from anchormap.explaining.histories.landmarks import is_plain
from anchormap.models.model import FittedModel, Patients
from anchormap.models.predictions import Predictions
from anchormap.survival.cox import Block, Design, Likelihood
from anchormap.survival.estimates import LEVEL
from anchormap.survival.horizons import period_cuts
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import learn_coding
from anchormap.tables.filling import feature_values, learn_filler

MOST_FEATURES = 60
# With a few interactions, that is the longest formula that still fits on a page.
MOST_SUMMARIES = 22
# The cost is that of Foster and George (1994). The ridge is that of effects of about 0.25 a standard deviation.
COST, RIDGE = 2.0, 16.0


def _ranks(column: Column, rows: Indices, residuals: Vector) -> Vector:
    """Standardised, with gaps in the middle. A category is its most telling level."""
    values = column.values[rows]
    if column.levels is not None:
        levels = values[:, None] == np.arange(len(column.levels))
        values = levels[:, np.argmax((residuals @ levels) ** 2 / (levels.sum(axis=0) + 1))] * 1.0
    ranks = pd.Series(values).rank().to_numpy()
    ranks = np.nan_to_num(ranks - known_mean(ranks))
    return ranks / (ranks.std() or 1)


def _forward(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str]) -> list[Column]:
    """A history's summaries repeat each other, so each is taken for what it adds to those before, by a score test. The
    table's columns and the last values enter freely, and the others must pay for being one of many."""
    own, columns = outcome.take(rows), sorted(columns, key=lambda each: each.name)
    residuals, plain = Likelihood(np.zeros(len(rows)), own).residuals, np.array(list(map(is_plain, columns)))
    x = np.column_stack([_ranks(column, rows, residuals) for column in columns])
    # The likelihood is taken as quadratic around the fit of the plain ones, which is near the best.
    beta = Design([Block(x[:, plain], own)], own).peak(RIDGE, 1e-2)[0] if plain.any() else np.zeros(0)
    information = (near := Likelihood(x[:, plain] @ beta, own)).information(x)
    trust = min(1.0, np.trace(information) / max((near.scores(x) ** 2).sum(), 1e-12)) if own.is_robust else 1.0
    score, chosen = trust * (near.residuals @ x + information[:, plain] @ beta), list[Column]()
    information = trust * information + RIDGE * np.eye(len(score))
    # Where the plain ones would fill the formula, another only takes the place of the weakest of them.
    cost = COST * np.log(len(columns)) / (4 if plain.sum() > MOST_SUMMARIES else 1)
    costs = np.where([each.name in first for each in columns], -1e9, ~plain * cost)
    while len(chosen) < max(MOST_SUMMARIES, len(first)):
        gains = score**2 / np.maximum(information.diagonal(), 1e-9) - costs
        if not gains[best := int(np.argmax(gains))] > 0:
            break
        chosen.append(columns[best])
        through, costs[best] = information[best] / information[best, best], np.inf
        score, information = score - through * score[best], information - np.outer(through, information[best])
    return chosen or [columns[int(np.argmax(gains))]]


def screened(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str] = ()) -> list[Column]:
    """The features that go most with the rows' outcomes, by their rank or its distance from the middle. Those
    named `first` lead, and then the strongest."""
    if any(column.measure for column in columns):
        return _forward(columns, rows, outcome, first)
    aim = Likelihood(np.zeros(len(rows)), outcome.take(rows)).residuals
    aim, strengths = (aim - aim.mean()) / (np.linalg.norm(aim - aim.mean()) or 1), []
    for part in chunks(len(columns), width=4 * len(rows)):
        ranks = pd.DataFrame(np.array([column.values[rows] for column in columns[part]]).T).rank(pct=True).to_numpy()
        filled = np.nan_to_num(ranks - 0.5)
        shapes = (filled, np.abs(filled), np.isnan(ranks) * 1.0)
        strengths += list(np.sum([(unit_rows((each - each.mean(axis=0)).T) @ aim) ** 2 for each in shapes], axis=0))
    for at, column in enumerate(columns):
        codes, distinct = pd.factorize(column.values[rows], use_na_sentinel=False)
        if column.levels is not None or (~np.isnan(distinct)).sum() <= 2:
            strengths[at] = (np.bincount(codes, aim) ** 2 / np.bincount(codes)).sum() - len(distinct) / len(rows)
    # Only features that order the rows alike tie, and nothing but their names tells those apart.
    order = sorted(
        range(len(columns)), key=lambda at: (columns[at].name not in first, -round(strengths[at], 12), columns[at].name)
    )
    return [columns[at] for at in order[:MOST_FEATURES]]


MOST_TERMS, LEAST_SPREAD = 20, 0.02
LEAST_HELD = 0.9
"""The share of all features' strength that a short list must hold."""
POOLING, LEAST_BEND = 1.0, 0.035
FIRST_SIZE = {
    "linear": 0.25,
    "curve": 0.08,
    "interaction": 0.1,
    "gap": 0.25,
    "fading": 0.08,
    "swinging": 0.04,
    "fading curve": 0.04,
}


@dataclass(frozen=True)
class Shrinkage:
    """For each term: how large it is thought to be, what it adds to the log likelihood less what it costs by
    Akaike's rule, and its spread over the rows."""

    sizes: dict[Term, float]
    worth: dict[Term, float]
    spreads: dict[Term, float]

    def pays(self, term: Term) -> bool:
        """Whether it is worth its freedom, or is still of some size once shrunk."""
        return self.worth[term] > 0 or self.spreads[term] >= LEAST_BEND

    def ridge(self, terms: Sequence[Term]) -> Vector:
        """Terms are known by their kind and features, so a line may be written another way."""
        sizes = {(term.kind, term.features): size for term, size in self.sizes.items()}
        return by_coefficient(terms, [sizes[term.kind, term.features] ** -2 for term in terms])


def shrinkage(terms: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None) -> Shrinkage:
    """Empirical Bayes by MacKay's updates. Each term's size is drawn toward that of its kind, since with few
    events a term's own evidence says little."""
    evidence = outcome_evidence(terms, (), values, outcome, cuts)
    kinds = pd.factorize(np.array([term.kind for term in terms]))[0]
    owner = by_coefficient(terms, range(len(terms)))
    # Weights and repeated rows hold less information than the likelihood takes them to.
    trust = min(1.0, np.trace(evidence.information) / max(np.trace(evidence.variance), 1e-12))
    first = np.array([FIRST_SIZE[term.kind] ** 2 for term in terms])
    variances, information, slope = first, trust * evidence.information, trust * evidence.slope
    for _ in range(15):
        inverse = np.linalg.inv(information + np.diag(1 / variances[owner]))
        beta = inverse @ slope
        squares, used = np.bincount(owner, beta**2), np.bincount(owner, 1 - inverse.diagonal() / variances[owner])
        usual = (np.bincount(kinds, squares)[kinds] + first / 4) / (np.bincount(kinds, used)[kinds] + 1 / 4)
        variances = (squares + POOLING * usual) / (used + POOLING)
    gains, spreads = [], []
    for own in evidence.places.values():
        block = np.ix_(own, own)
        gains.append(beta[own] @ np.linalg.solve(inverse[block], beta[own]))
        spreads.append(np.sqrt(max(beta[own] @ evidence.information[block] @ beta[own], 0) / evidence.events))
    columns = (np.sqrt(variances * trust), np.array(gains) - 1.5 * used, spreads)
    return Shrinkage(*(dict(zip(terms, map(float, column), strict=True)) for column in columns))


def short_list(features: Sequence[Feature], found: Shrinkage, kept: Collection[Term]) -> list[Term]:
    """The terms that are `kept`, and the strongest features up to MOST_TERMS. Where many features each count a little,
    no short list holds their signal, and all stay."""
    curves = [term for term in found.sizes if term.kind == "curve"]
    curves = [term for term in curves if term in kept or found.pays(term)]
    strengths: dict[int, float] = {}
    for term in (term for term in found.sizes if term.kind in ("linear", "gap") or term in curves):
        strengths[term.features[0]] = strengths.get(term.features[0], 0) + found.spreads[term] ** 2
    joint, needed = [term for term in kept if term.kind == "interaction"], {at for term in kept for at in term.features}
    ordered = sorted(strengths, key=lambda at: (at not in needed, -strengths[at]))
    short = [
        at
        for at in ordered[: max(MOST_TERMS - len(joint), len(needed))]
        if at in needed or strengths[at] >= LEAST_SPREAD**2
    ]
    is_short = sum(strengths[at] for at in short) > LEAST_HELD * sum(strengths.values())
    chosen, bent = sorted(short if is_short else ordered), {term.features[0] for term in curves}
    lines = [features[at].linear(is_bent=at in bent) for at in chosen if features[at].whole]
    more = [term for term in found.sizes if (term.kind == "gap" or term in curves) and term.features[0] in chosen]
    return [*lines, *more, *joint]


# Terms are chosen, and their gaps drawn, on at most so many rows. Past that nothing printed would change.
TAUGHT_ROWS = 100_000
# Many slight bends, or changes with time, may pay together where none does alone. They enter at this p-value, and
# a gap gets a piece of its own at it.
SURE = 0.005
# Of more than MOST_FEATURES with fewer events each than this, a screen would pick accidents.
EVENTS_TO_SCREEN = 2


@dataclass(frozen=True)
class Regression(FittedModel):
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

    @property
    def shapes(self) -> list[Term]:
        """The formula's bends and pairs."""
        return [term for term in self.terms if term.kind in ("curve", "interaction")]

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
    ways = _over_time(catalogue.features, terms, len(cuts) + 1) if len(cuts) else []
    varying = [term for term in ways if changes or term.features in timed]
    named = {(term.kind, term.features) for term in planned}
    named |= {(kind, features) for own, features in named for kind in ("fading", "swinging") if own == "time"}
    if varying:
        found = shrinkage([*terms, *varying], sample.values, sample.outcome, cuts)
        needed = named | {("fading", features) for features in timed}
        varying = [term for term in varying if (term.kind, term.features) in needed or found.worth[term] > 0]
    terms += varying
    is_named = by_coefficient(terms, [(term.kind, term.features) in named for term in terms])
    return terms, sample.formula(terms, np.where(is_named, 1.0, found.ridge(terms)), cuts if varying else None)


def _suggestions(sample: Sample, catalogue: Catalogue, plan: Plan) -> tuple[list[Suggestion], Evidence]:
    planned = plan.named(catalogue.candidates, sample.filler.codings)
    more = [term for term in (*catalogue.interactions, *catalogue.times) if plan.discovers or term in planned]
    evidence = outcome_evidence(catalogue.additive, more, sample.values, sample.outcome)
    found = suggest(catalogue, planned, evidence) if plan.discovers else []
    return [*(Suggestion(term, is_planned=True) for term in planned), *found], evidence


def prepared(chosen: Sequence[Column], outcome: Outcome, rows: Indices, imputations: int) -> tuple[Sample, Catalogue]:
    codings = tuple(learn_coding(column, rows) for column in chosen)
    values = feature_values(codings, [column.take(rows) for column in chosen])
    sample = Sample(learn_filler(codings, values), values, outcome.take(rows), imputations)
    return sample, make_catalogue(make_features(codings, values, sample.outcome.person))


def changes_with_time(columns: Sequence[Column], outcome: Outcome, rows: Indices) -> bool:
    """The score test of all features' changes together, beside their curves."""
    sample, catalogue = prepared(screened(columns, rows, outcome), outcome, rows, 0)
    if not catalogue.times:
        return False
    evidence = outcome_evidence(catalogue.additive, catalogue.times, sample.values, sample.outcome)
    return bool(evidence.together(catalogue.times, catalogue.additive) <= SURE)


def regress(columns: Sequence[Column], outcome: Outcome, taught: Indices, plan: Plan, imputations: int) -> Regression:
    """The linear model, the additive one and the formula, which is the linear model unless a term earns its place."""
    chosen = screened(columns, taught, outcome, plan.names)
    sample, catalogue = prepared(chosen, outcome, taught, imputations)
    own, codings, values = sample.outcome, sample.filler.codings, sample.features
    suggestions, evidence = _suggestions(sample, catalogue, plan)
    shapeless = [replace(each, direction=None) for each in suggestions]
    p_values = adjusted(suggestions, confirm(shapeless, catalogue, sample.values, own), catalogue.candidates)
    planned = [each.term for each in suggestions if each.is_planned]
    kept = [
        each.term for each, p_value in zip(suggestions, p_values, strict=True) if each.is_planned or p_value <= LEVEL
    ]
    kinds = {term.kind for term in kept if term not in planned}
    joint = [term for term in kept if term.kind == "interaction"]
    signals = evidence.signals(catalogue.gaps, [*catalogue.lines, *catalogue.curves])
    gaps = [term for term, signal in zip(catalogue.gaps, signals, strict=True) if signal.p_value() <= SURE]
    bends = "curve" in kinds or (
        plan.discovers and evidence.together(catalogue.curves, [*catalogue.lines, *catalogue.gaps, *joint]) <= SURE
    )
    changes = "time" in kinds or (
        plan.discovers and evidence.together(catalogue.times, [*catalogue.additive, *joint]) <= SURE
    )

    terms = [*catalogue.straight(), *gaps]
    width, additive = sum(term.width for term in terms), [*catalogue.lines, *gaps, *catalogue.curves]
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
