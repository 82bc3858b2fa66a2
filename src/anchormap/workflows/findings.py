"""An explain run in plain sentences: its findings, and a paragraph for a paper's methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.bins import print_numbers
from anchormap.messages import count, listing, shorten
from anchormap.workflows.verdicts import LEVEL, RESAMPLED, SECOND

_CONCORDANCES = {"harrell": "Harrell's concordance", "antolini": "Antolini's concordance", "auc": "the mean AUC"}
_FEATURE_TESTS = {"chi2": "chi-squared tests over projection bins", "rank": "Kendall and Kruskal-Wallis tests"}
_MIXTURES = {"vmf": "a von Mises-Fisher mixture", "gaussian": "a Gaussian mixture"}


def print_time(time: float) -> str:
    if np.isnan(time):
        return "–"
    return "not reached" if np.isinf(time) else print_numbers([time])[0]


def _interval(figures: Mapping[str, Any], name: str) -> str:
    low, high = figures[f"{name}_interval"]
    return f"{figures[name]:.3f} (95% interval {low:.3f} to {high:.3f})"


def _fate(word: str, anchor: pd.Series, predicted: str) -> str:
    medians = {"observed": anchor["observed_median_survival"], predicted: anchor["median_survival"]}
    known = ", ".join(f"{kind} median {print_time(time)}" for kind, time in medians.items() if not np.isnan(time))
    who = f": {anchor['description']}" if anchor["description"] else ""
    return f"{word} outlook, {shorten(anchor['anchor'])}{who}{f' ({known})' if known else ''}."


def explain_findings(summary: Mapping[str, Any], anchors: pd.DataFrame) -> tuple[str, ...]:
    """Only supported anchors get a sentence of their own."""
    rows, figures, supported = summary["rows"], summary["concordance"], anchors[anchors["verdict"] == "supported"]
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    findings = [
        f"In {count(rows['total'], 'row')}{events}, the data supports {len(supported)} of "
        f"{count(len(anchors), 'anchor')}."
    ]
    if "events" in rows:
        for word, at, side in (("Worst", 0, 1), ("Best", -1, -1)):
            if len(own := supported[np.log(supported["hazard_ratio"].astype(float)) * side > 0]):
                findings.append(
                    _fate(word, own.iloc[at], "cause-specific" if rows["competing_events"] else "predicted")
                )
    if figures["test"] is not None:
        rival = f", and a linear Cox model gets {figures['linear']:.3f}" if "linear" in figures else ""
        findings.append(
            f"On test rows, {_CONCORDANCES[figures['kind']]} is {_interval(figures, 'test')}; chance is 0.5{rival}."
        )
    return tuple(findings)


def _design(summary: Mapping[str, Any]) -> str:
    rows, folds = summary["rows"], summary["settings"]["folds"]
    if folds:
        return (
            f"The rows were divided into {folds} folds. For each, nets were trained and anchor directions estimated "
            "on the other folds; anchors were matched across folds by their projections, and every row was viewed "
            "through the nets that had not seen it."
        )
    uses = {
        "train": "training",
        "validation": "validation",
        "anchor": "estimating anchor directions",
        "view": "all figures and tests",
    }
    shares = (f"{rows[role]:,} for {use}" for role, use in uses.items() if rows[role])
    return f"Of these we used {listing(shares, quote=False)}."


def _model(summary: Mapping[str, Any], search: pd.DataFrame | None) -> str:
    settings = summary["settings"]
    if search is None:
        return f"We analysed the {summary['embedding_width']}-dimensional embedding of a previously trained model."
    if "fold" in search:
        search = search[search["fold"] == 1]
    kind = "classifier" if settings["class_column"] else {"deepsurv": "DeepSurv", "deephit": "DeepHit"}[settings["net"]]
    inputs = "the images" if settings["images"] or settings["image_column"] else count(summary["features"], "feature")
    penalty = f" and a uniformity penalty of weight {settings['uniformity']:g}" if settings["uniformity"] else ""
    return (
        f"We trained {len(search)} {kind} nets on {inputs}, with {'unit-norm' if settings['unit_norm'] else 'ReLU'} "
        f"embeddings{penalty}, and analysed the {search['explained'].sum()} best on the validation rows together."
    )


def _anchors(summary: Mapping[str, Any], anchors: pd.DataFrame) -> str:
    clusters, method = int((anchors["kind"] == "cluster").sum()), summary["mixture"]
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


def _tests(summary: Mapping[str, Any], anchors: pd.DataFrame) -> str:
    sentences = []
    if test := _FEATURE_TESTS.get(summary["feature_test"]):
        sentences.append(f"Features were ranked by effect size, from {test} with Benjamini-Yekutieli q-values.")
    trend = "the hazard (Cox score test" if "events" in summary["rows"] else "the class (Kruskal-Wallis test"
    has_second = anchors["second_ensemble"].notna().any()
    second = f" and at least {SECOND} with its match in a second ensemble" if has_second else ""
    sentences.append(
        f"An anchor was called supported if {trend}, Holm-adjusted p ≤ {LEVEL}) changed along it, and its projections "
        f"correlated at least {RESAMPLED} with its match under bootstrap resampling of the anchor rows{second}."
    )
    if anchors["length_p"].notna().any():
        sentences.append(
            "A group that we named also had to give a longer direction than random sets of as many anchor rows "
            f"(permutation test, Benjamini-Hochberg q ≤ {LEVEL})."
        )
    return " ".join(sentences)


def methods_paragraph(summary: Mapping[str, Any], anchors: pd.DataFrame, search: pd.DataFrame | None) -> str:
    rows, figures = summary["rows"], summary["concordance"]
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    competing = (
        f" and {count(n, 'competing event')}, so hazards are cause-specific"
        if (n := rows.get("competing_events"))
        else ""
    )
    sentences = [
        f"The cohort had {count(rows['total'], 'row')}{events}{competing}.",
        _design(summary),
        _model(summary, search),
    ]
    sentences += [_anchors(summary, anchors), _tests(summary, anchors)]
    if figures["test"] is not None:
        rival = f", against {_interval(figures, 'linear')} for a linear Cox model" if "linear" in figures else ""
        sentences.append(
            f"On {figures['rows']:,} test rows, {_CONCORDANCES[figures['kind']]} was "
            f"{_interval(figures, 'test')}{rival}."
        )
    sentences.append(f"We used anchormap {summary['versions']['anchormap']} with seed {summary['settings']['seed']}.")
    return " ".join(filter(None, sentences))
