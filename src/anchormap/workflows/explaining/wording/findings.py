"""The main results, in plain sentences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.anchors.bins import print_numbers
from anchormap.messages import count, shorten
from anchormap.workflows.explaining.summary import ExplainSummary

CONCORDANCES = {"harrell": "Harrell's concordance", "antolini": "Antolini's concordance", "auc": "the mean AUC"}


def print_time(time: float) -> str:
    if np.isnan(time):
        return "–"
    return "not reached" if np.isinf(time) else print_numbers([time])[0]


def with_interval(value: float, interval: Sequence[float]) -> str:
    return f"{value:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})"


def _fate(word: str, anchor: pd.Series, predicted: str) -> str:
    medians = {"observed": anchor["observed_median_survival"], predicted: anchor["median_survival"]}
    known = ", ".join(f"{kind} median {print_time(time)}" for kind, time in medians.items() if not np.isnan(time))
    who = f": {anchor['description']}" if anchor["description"] else ""
    return f"{word} outlook, {shorten(anchor['anchor'])}{who}{f' ({known})' if known else ''}."


def explain_findings(summary: ExplainSummary, anchors: pd.DataFrame) -> tuple[str, ...]:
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
            f"On test rows, {CONCORDANCES[figures['kind'] or '']} is "
            f"{with_interval(figures['test'], figures['test_interval'])}; chance is 0.5{rival}."
        )
    return tuple(findings)
