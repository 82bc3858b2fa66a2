"""What is said of the anchors."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.subtypes import TIED
from anchormap.explaining.anchors.verdicts import LEAST_TRIED, RESAMPLED, SECOND
from anchormap.explaining.anchors.views import NO_NAME
from anchormap.explaining.findings import (
    Place,
    Told,
    anchor_title,
    outlook_lines,
    print_fate,
    print_share,
    unclaimed,
    worst_first,
)
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import count, listing, shorten
from anchormap.options import several
from anchormap.pages.printing import print_moment, print_ratio
from anchormap.results import Line
from anchormap.survival.estimates import LEVEL

_FEATURE_TESTS = {"chi2": "chi-squared tests over projection bins", "rank": "Kendall and Kruskal-Wallis tests"}
_MIXTURES = {"vmf": "a von Mises-Fisher mixture", "gaussian": "a Gaussian mixture"}
_SUBTYPES = (
    "a Gaussian mixture with one covariance on the leading principal axes (of the partitions that passed the Bayesian "
    "information criterion, the one that differed most in survival, with Bonferroni's allowance for the choice)"
)


def _kind(anchor: Line, summary: ExplainSummary) -> str:
    """A line that bears a group's name gives that group's figures."""
    if not np.isnan(anchor["own_hazard_ratio"]):
        return (
            f"The {count(anchor['own_rows'], noun_of(summary))} of '{shorten(anchor['anchor'])}' have a hazard ratio "
            f"of {print_ratio(anchor, 'own_hazard_ratio')} against the rest, and an observed "
            f"{print_fate(anchor, summary, own=True)}."
        )
    who = anchor_title(anchor, is_own=True)
    if np.isnan(anchor["risk"]):
        return f"Likeness to '{who}' has a hazard ratio of {print_ratio(anchor)} for each standard deviation."
    return (
        f"The {count(anchor['top_rows'], noun_of(summary))} most like '{who}' have an observed "
        f"{print_fate(anchor, summary, own=False)}."
    )


def kind_findings(summary: ExplainSummary, anchors: pd.DataFrame) -> list[str]:
    """The supported anchors with the highest risk and the lowest."""
    if (supported := anchors.query("verdict == 'supported'")).empty:
        return []
    first, *others = worst_first(supported).to_dict("records")
    return [_kind(line, summary) for line in (first, *others[-1:])]


def _timing(supported: pd.DataFrame) -> Iterator[str]:
    """The anchors that go most with early events alone, and with late ones."""
    for when, other in (("early", "late"), ("late", "early")):
        ratio, rival = f"{when}_hazard_ratio", f"{other}_hazard_ratio"
        own = supported[supported[f"{ratio}_low"] > supported[f"{rival}_high"].clip(lower=1)]
        for line in own.assign(lead=own[ratio] / own[rival]).nlargest(1, "lead").to_dict("records"):
            yield (
                f"{when.capitalize()} events go with likeness to '{anchor_title(line, is_own=True)}': a hazard ratio "
                f"of {print_ratio(line, ratio)} {when} on, against {print_ratio(line, rival)} {other}."
            )


def outlooks(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    for name, line in outlook_lines(summary, tables).items():
        words = line["description"]
        who = "no feature clearly marks most of them" if words == NO_NAME else f"most fit '{words}'"
        yield (
            f"{name.capitalize()} outlook: the {count(line['rows'], noun_of(summary))} with the "
            f"{'highest' if name == 'worst' else 'lowest'} predicted risk have an observed risk of "
            f"{print_share(line, 'risk')} by {print_moment(line['time'], summary)}; {who}."
        )


def _count(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    rows, distinct = summary["rows"], anchors["finding"].nunique()
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    seen = (
        f"{count(distinct, 'distinct finding')}, shown by {anchors['finding'].count()} of the" if distinct else "0 of"
    )
    support = unclaimed(summary) if summary["withheld"] else f"the data supports {seen} {count(len(anchors), 'anchor')}"
    return f"In {count(rows['total'], noun_of(summary))}{events}, {support}."


def _kinds(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """Only supported anchors get a sentence of their own."""
    anchors = tables[Tables.ANCHORS]
    if "events" in summary["rows"]:
        yield from (*outlooks(summary, tables), *kind_findings(summary, anchors))
        if len(supported := anchors.query("verdict == 'supported'")):
            yield from _timing(supported)
    is_unconfirmed = (anchors["verdict"] == "unstable") & (anchors["own_p"] * anchors["own_rows"]).notna()
    if is_unconfirmed.any() and not summary["withheld"]:
        yield (
            f"The members of {listing(anchors['anchor'][is_unconfirmed])} fare differently from the rest, "
            "but the net's view of them is not confirmed."
        )


def _first_kinds(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    anchors, noun = tables[Tables.ANCHORS], noun_of(summary)
    said = list(outlooks(summary, tables))
    if summary["withheld"]:
        return [*said, f"{(reason := unclaimed(summary))[0].upper()}{reason[1:]}."]
    if (supported := anchors.query("verdict == 'supported'")).empty:
        return said or [f"No kind of {noun} was found that clearly fares better or worse than the rest."]
    if "events" in summary["rows"]:
        return said or kind_findings(summary, anchors)
    titles = (anchor_title(line, is_own=True) for line in supported.to_dict("records"))
    return [f"These kinds of {noun} clearly differ in outcome: {listing(titles, most=4)}."]


def _sources(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    clusters, method = int((anchors["kind"] == "cluster").sum()), summary["mixture"] or ""
    parts = [f"{count(len(anchors) - clusters, 'group')} that we named"] if len(anchors) > clusters else []
    if clusters:
        rule = "pairwise log-rank tests" + " and their repeatability" * bool(anchors["second_ensemble"].notna().any())
        chosen = (
            f" (their number chosen by {rule})"
            if summary["settings"]["clusters"] == "auto" and method in _MIXTURES
            else ""
        )
        parts.insert(
            0,
            f"{count(clusters, 'cluster')} of {_SUBTYPES if method == TIED else _MIXTURES.get(method, method)}{chosen}",
        )
    return f"Anchor directions (Chen 2023) came from {' and '.join(parts)}." if parts else ""


def _tests(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    sentences, has_folds = [], summary["folds"] > 1
    if test := _FEATURE_TESTS.get(summary["feature_test"] or ""):
        sentences.append(f"Features were ranked by effect size, from {test} with Benjamini-Yekutieli q-values.")
    trend = "the class (Kruskal-Wallis test"
    if "events" in summary["rows"]:
        trend = "the hazard (Cox score tests over all of follow-up and by thirds of the events"
        trend += ", with doubled variances for the folds" * (has_folds and summary["mixture"] != TIED)
    has_second = anchors["second_ensemble"].notna().any()
    second = f" and at least {SECOND} with its match in a second ensemble" if has_second else ""
    if has_second and has_folds:
        second = f", and their mean had a reliability of at least {SECOND} across the folds' nets"
    checked = anchors["resampled"].notna()
    sentences.append(
        f"An anchor was called supported if {trend}, Holm-adjusted p ≤ {LEVEL}) changed along it, and its projections "
        f"correlated at least {RESAMPLED} with its match under bootstrap resampling of the anchor rows{second}."
    )
    if not checked.any():
        sentences.pop()
    if anchors.loc[checked, "own_p"].notna().any():
        sentences.append(
            "Unless it was defined by the outcome, a group that we named had a signal only if its members' outcomes "
            "differed from the rest, among all rows with an outcome "
            f"(Holm-adjusted p ≤ {LEVEL}, for at least {LEAST_TRIED} tests)."
        )
    if not checked.all():
        sentences.append(
            "Anchors from outside examples were tested through the cohort's rows most like them. They could not be "
            "resampled, and were never called supported."
        )
    if vouched := summary["settings"].get("vouch"):
        names = vouched if isinstance(vouched, list) else [vouched]
        sentences.append(f"We exempted {listing(names)} from the check for leaks, as known at time zero.")
    if summary["withheld"]:
        sentences.append("A warning undid the findings, so no anchor was called supported.")
    if anchors["length_p"].notna().any():
        sentences.append(
            "A group that we named also had to give a longer direction than random sets of as many anchor rows "
            f"(permutation test, Benjamini-Hochberg q ≤ {LEVEL})."
        )
    return " ".join(sentences)


def _allowances(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    """For the nuisance, and for the features."""
    sentences, is_survival = [], "events" in summary["rows"]
    if "erased" in summary:
        nuisance = listing(several(summary["settings"]["nuisance"]))
        erased = (
            f"Before anchors were sought, we erased the {count(summary['erased'], 'direction')} of the embedding that "
            f"went most with {nuisance} (LEACE; Belrose et al. 2023)."
        )
        how = "stratified; a trend's p-value was doubled, to share the level with the test of added value"
        sentences += [
            erased if summary["erased"] else f"No direction of the embedding went enough with {nuisance} to be erased.",
            f"Every test of an anchor was within the levels of {nuisance} "
            f"({how if is_survival else 'in its Cochran-Mantel-Haenszel form'}).",
        ]
    if anchors.filter(["beyond_p"]).notna().any(axis=None):
        sentences.append(
            "An anchor was said to tell something beyond the features if its trend held in a Cox model of them and "
            f"of a random forest's prediction of it from them (score test, Holm-adjusted p ≤ {LEVEL})."
        )
    return " ".join(sentences) if len(anchors) else ""


_ITEMS = (
    "Each vector of a patient's bag was projected on the anchors too, and the most extreme were listed, at most one "
    "from a patient at each end."
)
TOLD = Told(
    findings=lambda summary, tables: {
        Place.COHORT: [_count(summary, tables[Tables.ANCHORS])],
        Place.KINDS: _kinds(summary, tables),
    },
    headline=lambda summary, tables: {Place.KINDS: _first_kinds(summary, tables)},
    methods=lambda summary, tables: {
        Place.KINDS: [each(summary, tables[Tables.ANCHORS]) for each in (_sources, _tests, _allowances)]
        + [_ITEMS] * (Tables.ANCHOR_ITEMS in tables)
    },
)
