"""What `validate`, an update and `why` say."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.codes import WITHHOLDS, Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import measured
from anchormap.explaining.cautions import design_sentences
from anchormap.explaining.findings import CONCORDANCES, pairs_in_order, with_interval
from anchormap.explaining.summary import ValidationSummary, noun_of, risk_name
from anchormap.messages import Notice, count, listing, plural, shorten
from anchormap.models.updated import SLOPE_SPREAD, STRATUM_EVENTS
from anchormap.pages.printing import print_moment, print_risk
from anchormap.results import Line, SheetSummary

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


def row_findings(summary: ValidationSummary) -> list[str]:
    """What a row is, if not a patient from time zero."""
    times = listing((print_moment(each, summary) for each in summary.get("landmarks", ())), quote=False)
    cut = f" Events count up to {print_moment(summary['window'], summary)}." if "window" in summary else ""
    said = f"A row is a patient still at risk at {times}, and all other times are from then on.{cut}"
    return [said] * ("landmarks" in summary)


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
        *row_findings(summary),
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


SENTENCES = 20
# About two lines. The sheet has a row's notes whole.
NOTE_LENGTH = 200
_INHERITED = (
    Code.NO_SIGNAL,
    Code.LEAK,
    Code.EVENT_VALUE,
    Code.LATE_ENTRY,
    Code.MISCALIBRATED,
    Code.UNFAITHFUL,
    Code.WEAK_HEAD,
)


def unlike_notice(ids: Array) -> Notice:
    message = f"With the change, {listing(ids)} would be unlike any row in the data, so that risk is a guess."
    return Notice(Code.UNLIKE, message)


def inherited_cautions(warnings: Sequence[Notice]) -> list[Notice]:
    """Those of the first run that bear on one patient's risk."""
    return [Notice(each.code, f"Of the model: {each.message}") for each in warnings if each.code in _INHERITED]


def _outlook(line: Line, summary: SheetSummary) -> str:
    if not (horizons := summary["horizons"]) or risk_name(horizons[0]) not in line:
        return f"log risk {line['log_risk']:.2f}"
    after = f" from the landmark at {print_moment(line['landmark'], summary)}" if "landmark" in line else ""
    return (
        f"a predicted risk of {print_risk(line[risk_name(horizons[0])])} by {print_moment(horizons[0], summary)}{after}"
    )


def _noted(line: Line) -> str:
    return f" Notes: {shorten(line['notes'], NOTE_LENGTH)}." if line["notes"] else ""


def patient_findings(summary: SheetSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    findings, parts = [], tables[Tables.ATTRIBUTIONS]
    for at, line in enumerate(tables[Tables.ROWS].head(SENTENCES).to_dict("records")):
        own = parts[(parts["id"] == line["id"]) & ~parts["feature"].str.startswith("(")]
        sentence = f"{shorten(line['id'])}: {_outlook(line, summary)}, by {summary['model']}."
        for word, side in (("Raised", own["contribution"] > 0), ("Lowered", own["contribution"] < 0)):
            if names := [summary["names"].get(name, name) for name in own["feature"][side].head(2)]:
                sentence += f" {word} most by {listing(names)}."
        sentence += _noted(line)
        if summary["changes"]:
            changes = listing((f"{name} = {to or 'missing'}" for name, to in summary["changes"].items()), quote=False)
            changed = tables[Tables.WHAT_IF].iloc[at].to_dict()
            sentence += f" With {changes}: {_outlook(changed, summary)}."
            sentence += _noted(changed) * (changed["notes"] != line["notes"])
        findings.append(sentence)
    caveat = "A what-if compares two rows in the model's eyes. It is no causal claim about changing a patient."
    return (*findings, *[caveat] * bool(summary["changes"]))


SCORES = {"brier": "Brier score", "log_score": "log score"}


class UpdateSummary(TypedDict):
    """The `slope` is the `estimate`, shrunk. The `gain` in a `score` is on unseen rows, if there were risks before.
    Each list is a figure and its 95% interval."""

    slope: float
    estimate: list[float] | None
    other_slope: float | None
    folds: int
    score: str | None
    gain: list[float] | None


class UpdatedSummary(ValidationSummary):
    update: UpdateSummary


def _verdict(update: UpdateSummary) -> str:
    if update["gain"] is None or update["score"] is None:
        return "Before the update, the model had no risks that this cohort could check, so there is no gain to state."
    gain, low, high = update["gain"]
    score = SCORES[update["score"]]
    figure = f"the gain in the {score} over the follow-up is {gain:.4f} (95% interval {low:.4f} to {high:.4f})"
    if low > 0:
        return f"The update helps on rows that it didn't see: {figure}."
    if high < 0:
        return f"The update loses a little on rows that it didn't see: {figure}. Keep the model as it was."
    return f"The update doesn't clearly help on rows that it didn't see: {figure}. The model as it was may do."


def _changed(summary: UpdatedSummary, risks: pd.DataFrame) -> str:
    update, horizon, strata = summary["update"], summary["horizons"][0], risks["stratum"].nunique()
    baseline = "a new baseline hazard" + f" for each of {strata:,} strata" * (strata > 1)
    baseline += ", and the same for the other causes" * (update["other_slope"] is not None)
    slope = "Its hazard ratios are kept, since these events allow no slope."
    if (estimate := update["estimate"]) is not None:
        slope = (
            f"Its log hazard ratios are multiplied by {update['slope']:.2f}, which is the calibration slope of "
            f"{estimate[0]:.2f} ({estimate[1]:.2f} to {estimate[2]:.2f}) shrunk toward 1."
        )
    own = risks[(risks["horizon"] == horizon) & (risks["rows"] > 0)]
    before, after = (np.average(own[name], weights=own["rows"]) for name in ("risk_before", "risk_after"))
    was = "" if np.isnan(before) else f", and was {print_risk(before)}"
    mean = f" The mean risk by {print_moment(horizon, summary)} is now {print_risk(after)}{was}." * (strata == 1)
    thin = list(risks["stratum"][~risks["own_baseline"]].unique())
    shared = (
        f" With under {STRATUM_EVENTS} events, the whole cohort's baseline stands in for {listing(thin)}."
        if thin
        else ""
    )
    return f"The updated model has {baseline}. {slope}{mean}{shared}"


def update_findings(
    summary: UpdatedSummary, tables: Mapping[str, pd.DataFrame], before: Sequence[str]
) -> tuple[str, ...]:
    """The validation's own findings follow, and those of risks are marked as of the model that came."""
    marked = [f"Before the update, b{each[1:]}" if each.startswith("By ") else each for each in before]
    marked[0] = f"Before the update, {marked[0][0].lower()}{marked[0][1:]}"
    return (_changed(summary, tables[Tables.UPDATE_RISKS]), _verdict(summary["update"]), *marked)


def update_cautions(summary: UpdatedSummary, *, had_competing: bool) -> list[Notice]:
    update, notices = summary["update"], []
    if update["gain"] is not None and not update["gain"][1] > 0:
        notices.append(Notice(Code.IDLE_UPDATE, _verdict(update)))
    if update["estimate"] is not None and not update["estimate"][1] > 0:
        message = "In the update's cohort, rows with higher predicted risks fared no worse, beyond chance."
        notices.append(Notice(Code.NO_SIGNAL, f"{message} An update can't mend that."))
    if had_competing and update["other_slope"] is None:
        message = "The update's cohort records no competing cause, so the updated risks no longer allow for one."
        notices.append(
            Notice(Code.MISCALIBRATED, f"{message} If such rows were coded as censored, the risks are too high.")
        )
    return notices


def update_methods(summary: UpdatedSummary) -> str:
    slope = (
        f", and a calibration slope that was shrunk toward 1 by a normal prior with a standard deviation of "
        f"{SLOPE_SPREAD}"
    ) * (summary["update"]["estimate"] is not None)
    return (
        f"We then updated the model with Efron's baseline hazard for each stratum and cause{slope}, keeping any "
        f"change of its effects with time. The update was judged by cross-validation in "
        f"{count(summary['update']['folds'], 'fold')}."
    )
