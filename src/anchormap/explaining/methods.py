"""A paragraph for a paper's methods."""

from collections.abc import Mapping, Sequence

import pandas as pd

from anchormap.catalogue.codes import NOTE, Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.verdicts import LEAST_TRIED, RESAMPLED, SECOND
from anchormap.explaining.cautions import design_sentences
from anchormap.explaining.findings import CONCORDANCES, judged_name, outlook_lines, with_interval
from anchormap.explaining.formula.wording import ladder_methods
from anchormap.explaining.histories.wording import history_methods
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import Notice, count, listing
from anchormap.survival.estimates import LEVEL

_FEATURE_TESTS = {"chi2": "chi-squared tests over projection bins", "rank": "Kendall and Kruskal-Wallis tests"}

_MIXTURES = {"vmf": "a von Mises-Fisher mixture", "gaussian": "a Gaussian mixture"}

_HEADS = " Where a score test showed effects that change with time, each had a head for each third of the events."


def _measures(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    measures = set(tables[Tables.PERFORMANCE]["measure"]) if Tables.PERFORMANCE in tables else set()
    said = {
        "The ICI and E90 are from a calibration curve smoothed by a restricted cubic spline.": "ici" in measures,
        "The sample's size was judged by the criteria of Riley et al. (2019).": "sample_size" in summary,
    }
    return " ".join(sentence for sentence, holds in said.items() if holds)


def _design(summary: ExplainSummary) -> str:
    rows, settings = summary["rows"], summary["settings"]
    if not settings["model"] and not rows["train"]:
        folds = summary["folds"]
        return (
            f"For the nets, the rows were divided into {folds} folds. For each, nets were trained and anchor "
            "directions estimated on the other folds; anchors were matched across folds by their projections, and "
            "every row was viewed through the nets that had not seen it. New rows get the mean of the folds' nets."
        )
    (taught, events), (tested, test_events) = summary["parts"].values()
    had, tested_had = (f" with {count(each, 'event')}" * ("events" in rows) for each in (events, test_events))
    how = (
        "came from a second cohort"
        if settings["test"]
        else "were set apart beforehand"
        if settings["split"]
        else "were drawn at random"
    )
    test = f"{rows['anchor']:,} for estimating anchor directions and {rows['view']:,} for figures and tests along them"
    if not taught:
        return f"All were test rows of that model: {test}."
    uses = "went to the simple models"
    if not settings["model"]:
        uses = f"developed the model: {rows['train']:,} for training and {rows['validation']:,} for validation"
    return f"Of these, {taught:,}{had} {uses}. The other {tested:,}{tested_had} {how} as test rows: {test}."


def _gaps(tables: Mapping[str, pd.DataFrame]) -> str:
    inputs = tables[Tables.INPUTS]
    if not (gaps := inputs["gaps"].dropna()).any():
        return "No feature had missing values." * (len(gaps) > 0)
    return (
        f"{count(int(gaps.sum()), 'value')} in {count(int((gaps > 0).sum()), 'feature')} were missing. A prediction "
        "fills each with its conditional mean, given the row's other features. The formula's coefficients and "
        "intervals are pooled over imputations that also use the outcome, by Rubin's rules."
    )


def _warnings(notices: Sequence[Notice]) -> str:
    meanings = [Code(code).meaning for code in dict.fromkeys(each.code for each in notices if each.urgency != NOTE)]
    said = "; ".join(meaning[0].lower() + meaning[1:] for meaning in meanings)
    return f"The analysis raised these warnings: {said}." if meanings else ""


def _model(summary: ExplainSummary, search: pd.DataFrame | None) -> str:
    settings = summary["settings"]
    if search is None:
        return f"We analysed the {summary['embedding_width']}-dimensional embedding of a previously trained model."
    if "fidelity" in summary:
        return (
            f"We analysed a previously trained model through the embedding of {search['explained'].sum()} nets "
            f"taught to imitate its log risk, which they did with an R² of {summary['fidelity']:.3f} on held-out rows."
        )
    folds = summary["folds"]
    in_each = f", {len(search) // folds} in each of {folds} folds," * (folds > 1)
    kind = (
        "classifier"
        if settings["class_column"]
        else {"auto": "Cox", "deepsurv": "DeepSurv", "deephit": "DeepHit"}[str(settings["net"])]
    )
    inputs = "the images" if settings["images"] or settings["image_column"] else count(summary["features"], "feature")
    penalty = f" and a uniformity penalty of weight {settings['uniformity']:g}" if settings["uniformity"] else ""
    layers, width = (f"{search[name].min()} to {search[name].max()}" for name in ("layers", "width"))
    is_auto = kind == "Cox" and inputs != "the images"
    shape = "two convolutions" if inputs == "the images" else f"{layers} layers"
    return (
        f"We trained {len(search)} {kind} nets ({shape}, {width} wide; Adam, with early stopping){in_each} on "
        f"{inputs}, with {'unit-norm' if settings['unit_norm'] else 'ReLU'} embeddings{penalty}, and analysed together "
        f"the {search['explained'].sum() // folds} best on the validation rows{' of each fold' * (folds > 1)}."
        + _HEADS * is_auto
        + " Their log risks were rescaled by rows that they had not learned from." * (kind in ("Cox", "DeepSurv"))
    )


def _anchors(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    clusters, method = int((anchors["kind"] == "cluster").sum()), summary["mixture"] or ""
    parts = [f"{count(len(anchors) - clusters, 'group')} that we named"] if len(anchors) > clusters else []
    if clusters:
        rule = "pairwise log-rank tests" + " and their repeatability" * bool(anchors["second_ensemble"].notna().any())
        chosen = (
            f" (their number chosen by {rule})"
            if summary["settings"]["clusters"] == "auto" and method in _MIXTURES
            else ""
        )
        parts.insert(0, f"{count(clusters, 'cluster')} of {_MIXTURES.get(method, method)}{chosen}")
    return f"Anchor directions (Chen 2023) came from {' and '.join(parts)}." if parts else ""


def _tests(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    sentences, has_folds = [], summary["folds"] > 1
    if test := _FEATURE_TESTS.get(summary["feature_test"] or ""):
        sentences.append(f"Features were ranked by effect size, from {test} with Benjamini-Yekutieli q-values.")
    trend = "the class (Kruskal-Wallis test"
    if "events" in summary["rows"]:
        trend = "the hazard (Cox score tests over all of follow-up and by thirds of the events"
        trend += ", with doubled variances for the folds" * has_folds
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


def methods_paragraph(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame], notices: Sequence[Notice]) -> str:
    anchors, search = tables[Tables.ANCHORS], tables.get(Tables.SEARCH)
    rows, figures = summary["rows"], summary["concordance"]
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    competing = f" and {count(n, 'competing event')}" if (n := rows.get("competing_events")) else ""
    noun, where = noun_of(summary), summary["settings"].get("where")
    source = f"The cohort, of the rows where {where}," if where else "The cohort"
    sentences = [
        history_methods(summary),
        f"{source} had {count(rows['total'], noun)}{events}{competing}.",
        f"{count(lost, noun)} had no outcome, and counted in no figure of outcomes."
        if (lost := rows["without_outcome"])
        else "",
        *(design_sentences(summary["design"]) if "design" in summary else ()),
        _design(summary),
        _gaps(tables),
        _model(summary, search),
    ]
    sentences += [_anchors(summary, anchors), _tests(summary, anchors)]
    if figures["test"] is not None:
        rival = (
            f", against {with_interval(figures['linear'], figures['linear_interval'])} for a linear Cox model"
            if "linear" in figures
            else ""
        )
        sentences.append(
            f"For {judged_name(summary)}, on {count(figures['rows'], noun)} that it had not seen, "
            f"{CONCORDANCES[figures['kind'] or '']} was "
            f"{with_interval(figures['test'], figures['test_interval'])}{rival}."
        )
    if outlook_lines(summary, tables):
        sentences.append(
            f"The worst and best outlooks are of the {summary['settings']['top_share']:.0%} at either end of its "
            "held-out risks."
        )
    sentences += [ladder_methods(summary, tables), _measures(summary, tables), _warnings(notices)]
    sentences.append(f"We used anchormap {summary['versions']['anchormap']} with seed {summary['settings']['seed']}.")
    return " ".join(filter(None, sentences))
