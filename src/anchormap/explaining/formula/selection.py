"""The formula's whole recipe: from some rows to the terms that earn their place, and the models of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Matrix, Vector, chunks, unit_rows
from anchormap.explaining.formula.evidence import (
    Catalogue,
    Evidence,
    Suggestion,
    confirm_own,
    make_catalogue,
    outcome_evidence,
    suggest,
)
from anchormap.explaining.formula.fitting import FRESH_STEPS, Sample, with_baselines
from anchormap.explaining.formula.pieces import Factor, Formula, Term, by_coefficient, make_features
from anchormap.explaining.formula.plan import Plan
from anchormap.explaining.formula.shapes import bends, changes
from anchormap.explaining.formula.shrinking import (
    FOLDS,
    Shrinkage,
    held_out_slope,
    is_ample,
    shrinkage,
    shrunk_log_risk,
    wide_line,
)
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


def _ranks(columns: Sequence[Column], rows: Indices, residuals: Vector) -> Matrix:
    """Standardised, with gaps in the middle and ties at their mean. A category is its most telling level."""
    x = np.zeros((len(rows), len(columns)), order="F")
    for ranks, column in zip(x.T, columns, strict=True):
        if column.levels is None:
            places = column.places[rows]
        else:
            levels = column.values[rows, None] == np.arange(len(column.levels))
            places = 1 + levels[:, np.argmax((residuals @ levels) ** 2 / (levels.sum(axis=0) + 1))]
        counts = np.bincount(places)[1:]
        below = counts.cumsum()
        ranks[:] = np.append(0, below - (counts + below[-1:]) / 2)[places]
        ranks /= np.sqrt(ranks @ ranks / len(rows)) or 1
    return x


def _line(x: Matrix, outcome: Outcome) -> Vector:
    """The log risks of a rough fit. Of many columns, one information costs more than all the gradients."""
    design = Design([Block(x, outcome)], outcome, reuse=FRESH_STEPS)
    if x.shape[1] > MOST_FEATURES:
        return x @ design.lbfgs(RIDGE)
    return x @ design.peak(RIDGE, 1e-2)[0] if x.size else np.zeros(len(x))


def forward(x: Matrix, outcome: Outcome, plain: Mask, is_first: Mask) -> list[int]:
    """A history's summaries repeat each other, so each column is taken for what it adds to those before, by a score
    test. The `plain` ones enter freely, and the others must pay for being one of many.

    Of the information, only the diagonal and the chosen columns are worked out, as in a pivoted Cholesky factor.
    """
    # The likelihood is taken as quadratic around the fit of the plain ones, which is near the best.
    near = Likelihood(log_risk := _line(x[:, plain], outcome), outcome)

    def information_with(column: Vector) -> Vector:
        means = near.means(column[:, None])[:, 0]
        return (near.expected * column - outcome.weights * near.risk * near.sets.exposure(near.hazard * means)) @ x

    means = near.event_means(x)
    left = np.einsum("i,ij,ij->j", near.expected, x, x) - np.einsum("ij,ij->j", means, means)
    trust = min(1.0, left.sum() / max((near.scores(x) ** 2).sum(), 1e-12)) if outcome.is_robust else 1.0
    score, left = trust * (near.residuals @ x + information_with(log_risk)), trust * left + RIDGE
    # Where the plain ones would fill the formula, another only takes the place of the weakest of them.
    cost = COST * np.log(len(score)) / (4 if plain.sum() > MOST_SUMMARIES else 1)
    costs, chosen, factor = np.where(is_first, -1e9, ~plain * cost), list[int](), np.empty((0, len(score)))
    while len(chosen) < max(MOST_SUMMARIES, is_first.sum()):
        gains = score**2 / np.maximum(left, 1e-9) - costs
        if not gains[best := int(np.argmax(gains))] > 0:
            break
        chosen.append(best)
        root, costs[best] = np.sqrt(left[best]), np.inf
        through = (trust * information_with(x[:, best]) - factor[:, best] @ factor) / root
        score, left, factor = score - through * score[best] / root, left - through**2, np.vstack([factor, through])
    return chosen or [int(np.argmax(gains))]


def _summaries(
    columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str]
) -> tuple[list[Column], Matrix, Mask, Mask]:
    """The columns in order of name, their ranks in these rows, and which of them are plain and named `first`."""
    columns = sorted(columns, key=attrgetter("name"))
    plain, is_first = np.array([(is_plain(each), each.name in first) for each in columns]).T
    return (
        columns,
        _ranks(columns, rows, Likelihood(np.zeros(len(rows)), outcome.take(rows)).residuals),
        plain,
        is_first,
    )


# Folds that choose differently give a noisy slope. With a table's spread, one formula in twenty was half too flat.
FORWARD_SPREAD = 0.3


def _forward_slope(columns: Sequence[Column], taught: Indices, outcome: Outcome, first: Collection[str]) -> float:
    """Each fold chooses its own summaries: those that won in all the rows would look too good in any of them."""
    (_, x, plain, is_first), own = _summaries(columns, taught, outcome, first), outcome.take(taught)

    def learn(rows: Indices) -> Vector:
        chosen = forward(x[rows], own.take(rows), plain, is_first)
        lines = [Term.of("linear", at, {Factor(at, None, -np.inf, np.inf): 1.0}) for at in range(len(chosen))]
        return shrunk_log_risk(lines, x[:, chosen], own, rows)

    # What is won by accident grows as rows get fewer, and a fold has fewer than the formula.
    slope = held_out_slope(learn, own, FORWARD_SPREAD)
    return slope / (slope + (1 - 1 / FOLDS) * (1 - slope))


def screened(columns: Sequence[Column], rows: Indices, outcome: Outcome, first: Collection[str] = ()) -> list[Column]:
    """The features that go most with the rows' outcomes, by their rank or its distance from the middle. Those
    named `first` lead, and then the strongest."""
    if any(column.measure for column in columns):
        columns, x, plain, is_first = _summaries(columns, rows, outcome, first)
        return [columns[at] for at in forward(x, outcome.take(rows), plain, is_first)]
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


def short_list(found: Shrinkage, kept: Collection[Term]) -> list[Term]:
    """The terms of the features that are `kept`, and of the strongest up to MOST_TERMS. Where many features each count
    a little, no short list holds their signal, and all stay."""
    strengths: dict[int, float] = {}
    for term in (term for term in found.sizes if term.kind != "interaction"):
        strengths[term.features[0]] = strengths.get(term.features[0], 0) + found.spreads[term] ** 2
    joint, needed = [term for term in kept if term.kind == "interaction"], {at for term in kept for at in term.features}
    ordered = sorted(strengths, key=lambda at: (at not in needed, -strengths[at]))
    short = [
        at
        for at in ordered[: max(MOST_TERMS - len(joint), len(needed))]
        if at in needed or strengths[at] >= LEAST_SPREAD**2
    ]
    is_short = sum(strengths[at] for at in short) > LEAST_HELD * sum(strengths.values())
    return [term for term in found.sizes if not is_short or term.features[0] in short]


# Terms are chosen, and their gaps drawn, on at most so many rows. Past that nothing printed would change.
TAUGHT_ROWS = 100_000
# At this p-value a gap gets a piece of its own, and the nets a head for each period.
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
        """The formula's bends and pairs as they were tested, which is beside their features' lines."""
        return [term for term in _kept(self.suggestions, self.p_values) if term.kind != "time"]

    def sample_of(self, rows: Indices, outcome: Outcome) -> Sample:
        """Any rows, read as the taught ones were."""
        if np.array_equal(rows, self.taught):
            return self.sample
        features = feature_values(self.codings, [column.take(rows) for column in self.columns])
        return replace(self.sample, features=features, outcome=outcome.take(rows))

    def predict(self, patients: Patients) -> Predictions:
        return self.models["formula"].predict(patients)


def _kept(suggestions: Sequence[Suggestion], p_values: Vector) -> list[Term]:
    return [
        each.term for each, p_value in zip(suggestions, p_values, strict=True) if each.is_planned or p_value <= LEVEL
    ]


def _formula(
    sample: Sample,
    catalogue: Catalogue,
    lines: Sequence[Term],
    kept: Sequence[Term],
    planned: Sequence[Term],
    slope_of: Callable[[Sequence[Term]], float],
) -> tuple[list[Term], Formula]:
    """The strongest `lines` and the terms that are `kept`, shrunk. The `planned` are hardly shrunk, and the others
    are multiplied by the `slope_of` the terms that the formula is chosen from."""

    def places(kind: str, terms: Sequence[Term]) -> list[int]:
        return sorted(term.features[0] for term in terms if term.kind == kind)

    bent, timed = ([catalogue.features[at] for at in places(kind, kept)] for kind in ("curve", "time"))
    terms = [term for term in lines if term.kind == "gap" or term.features[0] not in places("curve", kept)]
    terms += [term for term in kept if term.kind == "interaction"]
    terms += bends(bent, terms, places("curve", planned), sample)
    terms.sort(key=lambda term: (term.kind == "interaction", term.kind == "gap", term.features))
    slope = slope_of(terms)
    terms = short_list(found := shrinkage(terms, sample.values, sample.outcome), kept)
    cuts = period_cuts(sample.outcome) if timed else np.array([])
    if len(cuts):
        terms += changes(timed, terms, places("time", planned), sample, cuts)
        found = shrinkage(terms, sample.values, sample.outcome, cuts)
    named = {(term.kind, term.features) for term in planned}
    named |= {(kind, (at,)) for at in places("time", planned) for kind in ("early", "late")}
    is_named = by_coefficient(terms, [(term.kind, term.features) in named for term in terms])
    ridge, slopes = np.where(is_named, 1.0, found.ridge(terms)), np.where(is_named, 1.0, slope)
    return terms, sample.formula(terms, ridge, cuts if len(cuts) else None, slopes)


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
    """The linear model, the additive one and the formula, which is the linear model where the rows are ample for
    that and no term earns its place."""
    chosen = screened(columns, taught, outcome, plan.names)
    sample, catalogue = prepared(chosen, outcome, taught, imputations)
    own, codings, values = sample.outcome, sample.filler.codings, sample.features
    suggestions, evidence = _suggestions(sample, catalogue, plan)
    p_values = confirm_own(suggestions, catalogue, sample.values, own)
    planned = [each.term for each in suggestions if each.is_planned]
    kept = _kept(suggestions, p_values)
    signals = evidence.signals(catalogue.gaps, [*catalogue.lines, *catalogue.curves])
    gaps = [term for term, signal in zip(catalogue.gaps, signals, strict=True) if signal.p_value() <= SURE]

    terms = [*catalogue.straight(), *gaps]
    width, additive = sum(term.width for term in terms), [*catalogue.lines, *gaps, *catalogue.curves]
    models = {
        "linear": sample.formula(terms, np.full(width, 1 + width**2 / own.event.sum())),
        "additive": sample.formula(additive, shrinkage(additive, sample.values, own).ridge(additive)),
    }
    has_history = any(column.measure for column in columns)
    is_wide = len(columns) > MOST_FEATURES or has_history
    is_screened = not is_wide or has_history or bool(plan.terms) or own.event.sum() >= EVENTS_TO_SCREEN * len(columns)
    has_enough = is_ample(models["linear"], max(width, len(columns)))

    def slope_of(offered: Sequence[Term]) -> float:
        if has_enough:
            return 1.0
        if has_history:
            return _forward_slope(columns, taught, outcome, plan.names)
        return held_out_slope(partial(shrunk_log_risk, offered, sample.values, own), own)

    if is_screened and (is_wide or kept):
        kept += [term for term in terms if term.kind == "linear" and codings[term.features[0]].name in plan.kept]
        terms, models["formula"] = _formula(sample, catalogue, terms, kept, planned, slope_of)
    elif is_screened and terms and not has_enough:
        models["formula"] = sample.formula(
            terms, shrinkage(terms, sample.values, own).ridge(terms), slope=slope_of(terms)
        )
    models = {name: with_baselines(model, values, own, outcome.strata) for name, model in models.items()}
    if is_wide:
        models["linear"] = wide_line(columns, outcome, taught, is_calibrated=not is_screened)
    models.setdefault("formula", models["linear"])
    if own.competing.any():
        others = replace(sample, outcome=own.other_causes, imputations=0)
        ridge = shrinkage(catalogue.additive, sample.values, others.outcome).ridge(catalogue.additive)
        competing = with_baselines(others.formula(catalogue.additive, ridge), values, others.outcome, outcome.strata)
        models = {name: replace(model, competing=competing) for name, model in models.items()}
    return Regression(chosen, sample, catalogue, taught, suggestions, p_values, terms, models)
