"""What a model's held-out risk adds to a Cox model of the features, among rows of one level of the nuisance."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import gain_line, within_folds
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Sentences, Shown, Told, net_name
from anchormap.explaining.formula.evidence import likelihood_ratio, outcome_evidence
from anchormap.explaining.formula.pieces import Feature, Term, term_columns
from anchormap.explaining.formula.selection import prepared, screened
from anchormap.explaining.study import Found
from anchormap.explaining.summary import Added, ExplainSummary, noun_of
from anchormap.messages import count, listing, plural
from anchormap.models.model import NET
from anchormap.models.resampling import outcome_folds
from anchormap.models.ridge_head import level_folds
from anchormap.pages.printing import print_ratio
from anchormap.results import Line
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import Block, Design
from anchormap.survival.estimates import LEVEL, NO_ESTIMATE, around, as_ratio, named
from anchormap.survival.outcome import Outcome
from anchormap.tables.encoding import Coding

FOLDS = 5
# With fewer events than these, in all or for each coefficient, the likelihood ratio has no chi-squared law.
LEAST_EVENTS, EVENTS_EACH = 10, 3


def _line(feature: Feature, coding: Coding) -> Term:
    """The formula's line stops short of the last few values, and a model would add by knowing those."""
    low, high = coding.clipped
    return Term.of("linear", feature.at, {replace(each, low=low, high=high): by for each, by in feature.whole.items()})


def adjusting_columns(audited: Audited, outcome: Outcome) -> tuple[list[str], Matrix]:
    """The features that are allowed for, and their lines, gaps and bends. Without its bend, a feature that the model
    has merely learned would pass for news."""
    rows = np.arange(len(outcome))
    chosen = screened(audited.features, rows, outcome)
    sample, catalogue = prepared(chosen, outcome, rows, 0)
    terms = [
        *(_line(each, sample.filler.codings[each.at]) for each in catalogue.features if each.whole),
        *catalogue.gaps,
    ]
    if catalogue.curves:
        signals = outcome_evidence(terms, catalogue.curves, sample.values, outcome).signals(catalogue.curves, terms)
        terms += [term for term, signal in zip(catalogue.curves, signals, strict=True) if signal.p_value() <= LEVEL]
    return [column.name for column in chosen], term_columns(terms, sample.values)


def _folds(outcome: Outcome) -> Indices:
    """Whole strata if they can be, so that no pair is lost. They follow the ids and not the seed."""
    fold = None if outcome.stratum is None else level_folds(FOLDS, outcome.stratum, outcome.units, outcome.event)
    return outcome_folds(FOLDS, outcome, seed=0) if fold is None else fold


def held_out_gain(base: Matrix, risk: Vector, outcome: Outcome, inflation: float = 1.0) -> dict[str, object]:
    """The concordance of Cox models without and with the risk, each row's from a fit to the other folds.

    A risk that points the wrong way gets no weight: turning it round would be no gain of the model's.
    """
    fold, x = _folds(outcome), np.column_stack([base - base.mean(axis=0), risk])
    scores, ridge = np.zeros((2, len(x))), 1 + base.shape[1] ** 2 / outcome.events
    for held in (fold == number for number in np.unique(fold)):
        own = outcome.take(~held)
        small, large = (
            Design([Block(each, own)], own, reuse=8).peak(ridge, 1e-3)[0] for each in (x[~held, :-1], x[~held])
        )
        scores[:, held] = x[held, :-1] @ small
        if large[-1] > 0:
            scores[1, held] = x[held] @ large
    within = within_folds(outcome, fold)
    first, second = (concordance_statistic(each, within).inflated(inflation) for each in scores)
    return gain_line("concordance", first, second, outcome)


def added_value(audited: Audited) -> Found:
    """Each fold's model learned from the other folds' outcomes, so that every pair of folds counts twice in the score.
    That doubles its variance where there is nothing to add. It grows too by the share of the events that the
    features use up."""
    if audited.risk is None or not audited.features:
        return Found()
    outcome, nuisance = audited.within(audited.level), [column.name for column in audited.nuisance]
    events, is_resampled = outcome.compared_events, bool(np.ptp(audited.fold))
    added = Added(verdict="untested", features=[], within=nuisance, events=events, is_resampled=is_resampled)
    if events < LEAST_EVENTS:
        return Found(summary={"added": added})
    added["features"], base = adjusting_columns(audited, outcome)
    if events < EVENTS_EACH * (base.shape[1] + 1):
        return Found(summary={"added": added})
    risk = audited.risk - pd.Series(audited.risk).groupby(audited.fold).transform("mean").to_numpy()
    risk /= np.sqrt(np.average(risk**2, weights=outcome.weights)) or 1
    inflation = (1 + is_resampled) / (1 - base.shape[1] / events)
    test = likelihood_ratio(base, risk[:, None], outcome, inflation)
    ratio = NO_ESTIMATE if test.p_value == 1 else as_ratio(around(test.beta.item(), np.sqrt(test.covariance.item())))
    added["verdict"] = "unclear" if test.p_value > LEVEL else "adds" if ratio[0] > 1 else "reversed"
    lines = [
        test.line,
        {"measure": "hazard_ratio", **named("gain", ratio)},
        held_out_gain(base, risk, outcome, 1 + is_resampled) | {"p_value": np.nan},
    ]
    table = pd.DataFrame(lines).reindex(columns=Tables.ADDED_VALUE.columns)
    return Found({Tables.ADDED_VALUE: table}, (), {"added": added})


def _features(summary: ExplainSummary) -> str:
    names = summary["added"]["features"]
    if len(names) < summary["features"]:
        return f"the {len(names)} strongest features"
    return listing(sorted(names), most=4) if len(names) <= 4 else f"the {len(names)} features"


def _claim(summary: ExplainSummary) -> str:
    added = summary["added"]
    among = f"Among {plural(noun_of(summary))} of the same {listing(added['within'])}, " * bool(added["within"])
    adds = "adds" if added["verdict"] == "adds" else "adds nothing clear"
    said = f"{among}{net_name(summary, 'the net')} {adds} to a Cox model of {_features(summary)}"
    # A net of the same features may add to this model and still not to the formula, which has their interactions.
    return said[0].upper() + said[1:] + " without interactions" * (not summary["settings"]["model"])


def _lines(tables: Mapping[str, pd.DataFrame]) -> dict[str, Line]:
    return {line["measure"]: line for line in tables[Tables.ADDED_VALUE].to_dict("records")}


def is_tested(summary: ExplainSummary) -> bool:
    return "added" in summary and summary["added"]["verdict"] != "untested" and not summary["withheld"]


def sentences(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "added" not in summary or summary["withheld"]:
        return []
    if not is_tested(summary):
        events, name = count(summary["added"]["events"], "event"), net_name(summary, "the net")
        return [f"With {events} to compare, there are too few to test what {name} adds to the features."]
    test, ratio, order = _lines(tables).values()
    p_value = "< 0.001" if test["p_value"] < 0.001 else f"= {test['p_value']:.2g}"
    gain = f"{order['gain']:+.3f}, {order['gain_low']:+.3f} to {order['gain_high']:+.3f}".replace("-", "−")
    is_reversed = summary["added"]["verdict"] == "reversed"
    size = f"hazard ratio {print_ratio(ratio, 'gain')} for a standard deviation of its log risk, p {p_value}"
    size = "its risk leaves the fit as it was" if np.isnan(ratio["gain"]) else size
    is_chosen = "choice" in summary and summary["choice"]["model"] == NET
    is_unproven = is_chosen and summary["added"]["verdict"] != "adds"
    moved = f"goes from {order['without']:.3f} to {order['with']:.3f} ({gain})"
    if order["gain_low"] == order["gain_high"]:
        moved = f"stays at {order['without']:.3f}, since the risk gets no weight in it"
    return [
        f"{_claim(summary)}: {size}{', which is the wrong way round' * is_reversed}. On unseen rows, that Cox model's "
        f"concordance {moved}.{is_unproven * ' The net is recommended for its better score alone.'}"
    ]


def _headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    """A net that was trained here read those same features, and the first screen already sets it against them."""
    if not is_tested(summary) or not summary["settings"]["model"]:
        return {}
    _, ratio, order = _lines(tables).values()
    is_slight = summary["added"]["verdict"] == "adds" and abs(order["gain"]) < 0.01
    ours, theirs = (f"{order[name]:.{int(is_slight)}%}" for name in ("with", "without"))
    pairs = f"{ours} of pairs are in the right order with it, and {theirs} without"
    if summary["added"]["verdict"] == "adds":
        said = f"a standard deviation of its risk multiplies the hazard by {print_ratio(ratio, 'gain')}; {pairs}"
    else:
        said = pairs + ", a gain that may be chance" * (round(order["with"], 2) > round(order["without"], 2))
    return {Place.AUDIT: [f"{_claim(summary)}: {said}."]}


def _methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if not is_tested(summary):
        return {}
    added, design = summary["added"], summary["design"]
    strata = [*(f"'{name}'" for name in added["within"]), *["fold"] * added["is_resampled"]]
    stratified = f", stratified by {listing(strata, quote=False)}" * bool(strata)
    test = "robust Wald" if design["weighted"] or design["repeated_ids"] else "likelihood-ratio"
    halved = ", and halved because cross-validated risks share their training outcomes" * added["is_resampled"]
    return {
        Place.AUDIT: [
            f"The held-out log risk was added to a {'cause-specific ' * design['competing']}Cox model of "
            f"{_features(summary)} (linear terms, indicators of missing values, and splines where p ≤ {LEVEL})"
            f"{stratified}. Its {test} statistic was multiplied by one less the coefficients per event{halved}. "
            "The gain in concordance was cross-validated, within the same strata."
        ]
    }


TOLD = Told(lambda summary, tables: {Place.AUDIT: sentences(summary, tables)}, _headline, _methods)


def show(result: Explanation) -> Shown:
    if not (said := sentences(result.summary, result.tables)):
        return Shown()
    question = f"Does {net_name(result.summary, 'the net')} add to the features?"
    return Shown(
        sections=[Section(Place.AUDIT, "added_value", question, "added.html")], context={"added_sentences": said}
    )
