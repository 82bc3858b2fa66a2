"""What `validate` says."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import WITHHOLDS, Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import measured
from anchormap.messages import Notice, count, listing, plural
from anchormap.workflows.explaining.summary import ValidationSummary, noun_of
from anchormap.workflows.explaining.wording.design import design_sentences
from anchormap.workflows.explaining.wording.findings import CONCORDANCES, pairs_in_order, print_moment, with_interval

FEW_EVENTS = 100
NO_OTHER_CAUSE = Notice(
    Code.COMPETING_RISKS,
    "The model's risks allow for a competing cause, and this cohort records none. Its observed risks imagine that "
    "cause away, so calibration and the Brier score are left out. If other causes were coded as censored, give them "
    "a code of their own.",
)


def verdict(summary: ValidationSummary, notices: Sequence[Notice], tables: Mapping[str, pd.DataFrame]) -> str:
    """Whether the model holds. Its risks are faulted by the rule of the warning, so that the two agree."""
    figures, nouns = summary["concordance"], plural(noun_of(summary))
    if figures["test"] is None:
        return "This cohort can't judge the model's predictions."
    if any(each.urgency == WITHHOLDS for each in notices):
        return "Nothing is claimed for the model: see the warning."
    (low, high), is_few = figures["test_interval"], summary["events"] < FEW_EVENTS
    if not low > 0.5:
        start = "There are too few events to say whether the model holds" if is_few else "The model does not hold here"
        return f"{start}: it tells these {nouns} apart no better than chance could."
    faults = {
        f"it tells these {nouns} apart less well than the first cohort's": high < (summary["concordance_before"] or 0),
        "its risks are off": any(each.code == Code.MISCALIBRATED for each in notices),
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        return f"The model holds only in part: it beats chance, but {', and '.join(found)}."
    if is_few:
        return "The model beats chance here, but there are too few events to say that it holds."
    if Tables.CALIBRATION not in tables:
        return f"The model still tells {nouns} apart here, but its risks could not be checked."
    ratios = {at: measured(tables.get(Tables.PERFORMANCE), "observed_expected", at) for at in summary["horizons"]}
    sides = [
        f"{'low' if least > 1 else 'high'} by {print_moment(at, summary)}"
        for at, (_, least, most) in sorted(ratios.items())
        if least > 1 or most < 1
    ]
    if sides:
        said = listing(sides, quote=False)
        return f"The model largely holds here: it tells {nouns} apart, but its risks run somewhat {said}."
    return f"The model holds here: it tells {nouns} apart, and no large fault in its risks is clear."


def validation_headline(summary: ValidationSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """The figures behind the verdict, in plain words."""
    figures, horizon, said = summary["concordance"], summary["horizons"][0], []
    if figures["test"] is not None:
        before = "" if (was := summary["concordance_before"]) is None else f", against {was:.0%} in the first cohort"
        said.append(
            f"Among {count(summary['rows'], noun_of(summary))} with {count(summary['events'], 'event')}, it put "
            f"{pairs_in_order(figures)} of pairs in the right order{before}; a coin gets 50%."
        )
    ratio, low, high = measured(tables.get(Tables.PERFORMANCE), "observed_expected", horizon)
    if not np.isnan(ratio + low):
        said.append(
            f"For every 100 events that it predicted by {print_moment(horizon, summary)}, there were "
            f"{100 * ratio:,.0f} ({100 * low:,.0f} to {100 * high:,.0f})."
        )
    return said


def validation_findings(summary: ValidationSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    figures, findings = summary["concordance"], []
    if figures["test"] is not None:
        before = "" if (was := summary["concordance_before"]) is None else f", against {was:.3f} in the first cohort"
        findings.append(
            f"For {summary['model']}, in {count(summary['rows'], noun_of(summary))} with "
            f"{count(summary['events'], 'event')}, {CONCORDANCES[figures['kind'] or '']} is "
            f"{with_interval(figures['test'], figures['test_interval'])}{before}."
        )
    for horizon in sorted(summary["horizons"]):
        ratio, slope = (
            measured(tables.get(Tables.PERFORMANCE), name, horizon)
            for name in ("observed_expected", "calibration_slope")
        )
        if not np.isnan(ratio[0] + slope[0]):
            findings.append(
                f"By {print_moment(horizon, summary)} the observed risk is {ratio[0]:.2f} times the predicted "
                f"({ratio[1]:.2f} to {ratio[2]:.2f}), and the calibration slope is {slope[0]:.2f} "
                f"({slope[1]:.2f} to {slope[2]:.2f})." + " Both should be 1." * (len(findings) == 1)
            )
    anchors = tables[Tables.ANCHORS_ELSEWHERE]
    words = {
        "holds": "Holding here",
        "differs": "Different here",
        "unclear": "Neither confirmed nor refuted here",
        "not_new": "Not judged, since these patients were in the first cohort",
    }
    for verdict, word in words.items():
        if len(own := anchors["anchor"][anchors["verdict"] == verdict]):
            findings.append(f"{word}: {listing(own)}.")
    if set(anchors["verdict"]) <= {"not_supported"}:
        findings.append("No anchor was supported in the first cohort, so none is judged here.")
    return tuple(findings)


def validation_cautions(earlier: Sequence[Notice], summary: ValidationSummary, taught: int) -> list[Notice]:
    notices = [Notice(each.code, f"In the first run: {each.message}") for each in earlier if each.urgency == WITHHOLDS]
    if taught:
        rest = "They are left out of every figure." if summary["rows"] else "Too few others are left to judge it by."
        notices.append(
            Notice(Code.NOT_NEW, f"{count(taught, noun_of(summary))} of this cohort trained the model. {rest}")
        )
    if 0 < summary["events"] < FEW_EVENTS:
        message = f"A validation needs about {FEW_EVENTS} events, not {summary['events']}: read the intervals."
        notices.append(Notice(Code.SMALL_COHORT, message))
    return notices


def validation_methods(summary: ValidationSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    times = listing([print_moment(horizon, summary) for horizon in sorted(summary["horizons"])], quote=False)
    sentences = [
        f"We applied {summary['model']}, unchanged, to {count(summary['rows'], noun_of(summary))} with "
        f"{count(summary['events'], 'event')}.",
        "Gaps were filled as in training.",
        f"Risks were judged at {times}.",
        *[
            "Uno's concordance, the AUC and the Brier score were weighted by the inverse Kaplan-Meier chance of "
            "being uncensored."
        ]
        * (summary["design"]["origin"] is None),
        *[
            "Smooth calibration curves are restricted cubic splines of the predicted log cumulative hazard, with "
            "three knots."
        ]
        * (Tables.CALIBRATION_CURVE in tables),
        *design_sentences(summary["design"]),
        "An anchor was said to hold if the rows furthest along it were like those of the first cohort, and the hazard "
        "changed along it in the same direction and not clearly less than half as steeply.",
        f"We used anchormap {summary['versions']['anchormap']}.",
    ]
    return " ".join(sentences)
