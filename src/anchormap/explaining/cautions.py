"""The warnings that explain adds to those of the files and the models."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from anchormap.arrays import Array
from anchormap.catalogue.codes import Code
from anchormap.evaluation.judge import Concordance, beats_chance
from anchormap.explaining.summary import StudyDesign
from anchormap.files.table import name_words
from anchormap.messages import Notice, count, listing
from anchormap.nets.model import LEAST_FIDELITY
from anchormap.pages.printing import print_moment, print_time
from anchormap.people import count_people
from anchormap.results import Line
from anchormap.survival.design import ENTRY_WORDS, refuse_undeclared_entry
from anchormap.survival.estimates import LEVEL, Z
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column

WORST_RATIO, WORST_SLOPE = 1.25, 1.5

NO_MODEL = Notice(
    Code.NO_SIGNAL,
    "The report recommends no model, so no risks are given. To have them all the same, give --formula or --net.",
)
TRAINED_IN_FOLDS = Notice(
    Code.READY,
    "The models were trained elsewhere. Each must have had no use of its own fold's rows, not even to stop early or to "
    "choose among nets, or these findings flatter it.",
)
TRAINED_ELSEWHERE = Notice(
    Code.READY,
    "The model was trained elsewhere. The anchor and view rows must be rows that it was not trained on, or "
    "these findings flatter it. Whether another training would find the same anchors could not be checked.",
)


def design_notices(ids: Array, outcome: Target, columns: Sequence[Column]) -> list[Notice]:
    """What the methods assume about the rows, where the table seems not to meet it."""
    notices = []
    if unknown := int((~outcome.known).sum()):
        message = (
            f"{count(unknown, 'row')} without an outcome were not learned from, and count in no figure of outcomes."
        )
        notices.append(Notice(Code.MISSING_OUTCOME, message))
    if isinstance(outcome, Outcome) and (others := count_people(outcome.competing, outcome.person)):
        message = (
            f"{count(others, 'row' if outcome.person is None else 'patient')} ended in another cause. "
            "Risks allow for that, but hazard ratios are cause-specific: they compare rates among those "
            "still free of any cause."
        )
        notices.append(Notice(Code.COMPETING_RISKS, message))
    if repeats := int(pd.Series(ids).duplicated().sum()):
        message = (
            f"{count(repeats, 'row')} repeat an id. One id's rows stay in one split, and tests and intervals "
            "of survival allow for them. Those of features and classes don't."
        )
        notices.append(Notice(Code.REPEATED_IDS, message))
    if not isinstance(outcome, Outcome) or outcome.entry is not None:
        return notices
    refuse_undeclared_entry(columns, outcome)
    if entries := [c.name for c in columns if ENTRY_WORDS & set(name_words(c.name))]:
        message = (
            f"{listing(entries)} may be the time at which rows came under observation. If so, every figure is "
            "wrong until you name it in --entry. If it is a baseline measure, --vouch ends this warning."
        )
        notices.append(Notice(Code.LATE_ENTRY, message))
    return notices


def small_cohort(anchor_rows: int, *, could_fold: bool) -> Notice:
    way_out = " Without --split or --test, or with --folds 5 for images, every row helps to find them." * could_fold
    return Notice(Code.SMALL_COHORT, f"Only {anchor_rows} anchor rows give the directions, so they are rough.{way_out}")


def diverged(nets: int) -> Notice:
    return Notice(Code.DIVERGED, f"{nets} of the nets were dropped: their loss was not finite.")


def model_notices(
    figures: Concordance, trend_p: Sequence[float], *, is_resampled: bool, is_brought: bool
) -> list[Notice]:
    """Without predictions, the anchors alone must show that something was learned."""
    if figures["test"] is None:
        message = "The outcome clearly changes along none of the anchors, so none of them is claimed."
        return [Notice(Code.NO_SIGNAL, message)] if min(trend_p, default=0) > LEVEL else []
    low, high = figures["test_interval"]
    if not beats_chance(figures["test"], low, is_resampled=is_resampled):
        hint = " Is the sign of the risk the wrong way round?" * (is_brought and high < 0.5)
        message = (
            f"{'Your model' if is_brought else 'The neural net'} does not clearly predict the outcome: it put "
            f"{low:.0%} to {high:.0%} of unseen pairs in the right order, where a coin gets 50%. "
            f"So nothing that it sees is claimed.{hint}"
        )
        return [Notice(Code.NO_SIGNAL, message)]
    if "gain" in figures and figures["gain_interval"][0] <= 0:
        message = (
            f"The net is not clearly better than a linear Cox model on the same rows ({figures['test']:.3f} against "
            f"{figures['linear']:.3f})."
        )
        return [Notice(Code.NO_GAIN, message)]
    return []


def head_notices(figures: Concordance, trend_p: Sequence[float], *, is_resampled: bool) -> list[Notice]:
    """A frozen embedding's anchors don't rest on its head, so one along which the outcome changes still stands."""
    low, high = figures["test_interval"]
    if beats_chance(figures["test"] or 0, low, is_resampled=is_resampled):
        return []
    message = (
        f"A head on your embedding does not clearly predict the outcome: it put {low:.0%} to {high:.0%} of unseen "
        "pairs in the right order, where a coin gets 50%."
    )
    if any(each <= LEVEL for each in trend_p):
        return [Notice(Code.WEAK_HEAD, f"{message} So its risks are not claimed. The anchors have their own tests.")]
    return [
        Notice(Code.NO_SIGNAL, f"{message} Nor does the outcome clearly change along an anchor, so none is claimed.")
    ]


def _worst(performance: pd.DataFrame, measure: str, factor: float) -> Line | None:
    """Of the horizons at which a measure is far from 1, and beyond chance, the one where it is furthest.

    Faults at two landmarks may cancel, so each is looked at too, with Bonferroni's allowance for their number.
    """
    lines = performance[performance["measure"] == measure]
    landmark = lines.get("landmark", lines["value"] * np.nan)
    wider = np.where(landmark.isna(), 1, ndtri(1 - LEVEL / 2 / max(landmark.nunique(), 1)) / Z)
    scale = np.log if measure == "observed_expected" else lambda figures: figures - 1
    value, low, high = (scale(lines[name]) for name in ("value", "low", "high"))
    above = (lines["value"] > factor) & (value > wider * (value - low))
    below = (lines["value"] < 1 / factor) & (-value > wider * (high - value))
    off = lines[above | below].to_dict("records")
    return max(off, key=lambda line: abs(np.log(max(line["value"], 1e-9))), default=None)


def calibration_notices(performance: pd.DataFrame | None, summary: Mapping[str, object], where: str) -> list[Notice]:
    def by(line: Line) -> str:
        landmark = line.get("landmark", np.nan)
        since = "" if np.isnan(landmark) else f"from the landmark at {print_moment(landmark, summary)}, "
        return since + ("" if np.isnan(line["horizon"]) else f"by {print_moment(line['horizon'], summary)} ")

    faults = []
    if performance is not None and (line := _worst(performance, "observed_expected", WORST_RATIO)):
        faults.append(
            f"{by(line)}the observed risk is {line['value']:.2f} times the predicted "
            f"({line['low']:.2f} to {line['high']:.2f})"
        )
    if performance is not None and (line := _worst(performance, "calibration_slope", WORST_SLOPE)):
        faults.append(
            f"{by(line)}predictions differ too {'little' if line['value'] > 1 else 'much'} between rows (calibration "
            f"slope {line['value']:.2f}, {line['low']:.2f} to {line['high']:.2f}, where 1 is right)"
        )
    message = f"{where}, {', and '.join(faults)}. Trust the observed figures, not the predicted ones."
    return [Notice(Code.MISCALIBRATED, message)] if faults else []


def our_baseline(*, has_training: bool) -> Notice:
    rows = "the training rows" if has_training else "all the rows here, so only another cohort can check their level"
    return Notice(Code.BASELINE, f"Your model came without curves. Its risks rest on a baseline hazard from {rows}.")


def unfaithful(fidelity: float | None) -> list[Notice]:
    if fidelity is None or fidelity >= LEAST_FIDELITY:
        return []
    message = (
        f"The nets that imitate your model give only {max(fidelity, 0):.0%} of its variation on held-out rows, so the "
        "anchors show only part of it. Does it use columns that the table lacks?"
    )
    return [Notice(Code.UNFAITHFUL, message)]


def unseen_strata(rows: int, column: str, strata: Sequence[str]) -> Notice:
    message = (
        f"There is a baseline hazard only where '{column}' is {listing(strata)}. So {count(rows, 'row')} of other "
        "strata are put in order, and have no risks."
    )
    return Notice(Code.DESIGN, message)


ORDER_ONLY = Notice(
    Code.BASELINE,
    "Your model's score may be a probability, a ratio or points, so it orders the rows and gives no risks. If it is a "
    "log hazard ratio, subtract its mean. Or give its curves.",
)


FITTED_ON = Notice(
    Code.NOT_NEW,
    "The test rows include those that your model was fitted on, so every measure flatters it, and nothing is "
    "claimed. Mark them `train` in a --split column, or leave them out.",
)


def no_risks(way_out: str) -> Notice:
    return Notice(Code.NEEDS_MODEL, f"The rows are placed, but have no risks. {way_out}")


def design_sentences(design: StudyDesign) -> list[str]:
    """For a paper's methods."""
    weighted, repeats, competing = design["weighted"], design["repeated_ids"], design["competing"]
    said = {
        f"Rows were at risk from their entry, and curves and risks are conditional on being free of the event at time "
        f"{print_time(design['origin'] or 0)}.": design["origin"] is not None,
        "Every estimate of outcomes used the sampling weights; counts, clusters and descriptions did not.": weighted,
        f"Hazards, tests and concordance were stratified, with {design['strata']:,} strata; observed "
        "curves pool them.": design["strata"] > 1,
        "Standard errors were robust" + ", and clustered by id" * repeats + ".": weighted or repeats,
        "Hazard ratios and concordance are cause-specific, and observed risks are Aalen-Johansen.": competing,
        "Predicted risks are cumulative incidences, from models of the event and of the other causes.": competing
        and not design["cause_specific"],
    }
    return [sentence for sentence, holds in said.items() if holds]


def design_cautions(design: StudyDesign, *, has_curves: bool, is_ours: bool) -> list[Notice]:
    """Each figure that the design leaves out, with the reason."""
    is_late = design["origin"] is not None
    reasons = {
        "With late entry the Brier score, the AUC and Uno's concordance have no accepted estimator, so they are left "
        "out. So is the observed curve of any set of rows that has hardly anyone at risk early on.": is_late,
        "Late entry with competing risks has no accepted measure of calibration, so that is left out.": is_late
        and design["competing"],
        "Your model's curves are taken as cause-specific. They imagine other causes away and overstate the real risk, "
        "so their calibration and Brier score are left out.": design["cause_specific"] and has_curves,
        "Some strata have no training rows, and so no baseline hazard. Predicted risks are left out.": is_ours
        and not has_curves,
    }
    return [Notice(Code.DESIGN, reason) for reason, holds in reasons.items() if holds]
