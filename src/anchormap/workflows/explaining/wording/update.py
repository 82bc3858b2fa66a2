"""What `validate --update` says."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.models.updated import SLOPE_SPREAD, STRATUM_EVENTS
from anchormap.workflows.explaining.summary import ValidationSummary
from anchormap.workflows.explaining.wording.findings import print_moment
from anchormap.workflows.explaining.wording.patient import print_risk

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
