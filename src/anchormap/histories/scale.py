"""Whether a history's times are on the scale of the follow-up, or of the first history."""

import numpy as np

from anchormap.arrays import thinned
from anchormap.catalogue.codes import Code
from anchormap.files.units import is_time_unit, unit_key
from anchormap.histories.lines import HistoryFile
from anchormap.messages import InputError, Notice
from anchormap.survival.outcome import Outcome
from anchormap.tables.features import name_words

# A few lines are filed after a death. In a smaller unit of time, a good part of them seem to be, and the
# landmark then comes before nearly all lines, or after most events.
SOME_LATE, MOST_LATE = 0.1, 0.28
# Weeks and months, the closest units, are 4.3 apart.
APART, LEAST_STEPS, MOST_PATIENTS = 4, 20, 2_000
_WAY_OUT = "Give the history's times and the landmark on the scale of --time, from the same start."


def require_reach(rows: HistoryFile, landmark: float) -> None:
    if 0 <= (end := rows.time[rows.patient >= 0].max()) < landmark / APART:
        where = f"'{rows.columns.time}' of {rows.file.name}"
        raise InputError(f"{where} ends at {end:g}, long before the landmark, {landmark:g}. {_WAY_OUT}")


def require_scale(rows: HistoryFile, outcome: Outcome, unit: str, landmark: float) -> list[Notice]:
    name, where = rows.columns.time, f"'{rows.columns.time}' of {rows.file.name}"
    said = [unit_key(word) for word in name_words(name) if len(word) > 2 and is_time_unit(word)]
    if is_time_unit(unit) and said and unit_key(unit) not in said and rows.columns.start is None:
        raise InputError(f"{where} seems to be in {said[0]}, and the follow-up is in {unit}. {_WAY_OUT}")
    patient, time = rows.patient[rows.patient >= 0], rows.time[rows.patient >= 0]
    if not (time <= landmark).any():
        raise InputError(f"No time in {where} is at or before the landmark, {landmark:g}. {_WAY_OUT}")
    if time.max() > 0:
        require_reach(rows, landmark)
    is_ended = outcome.event[patient]
    late = (time > outcome.time[patient])[is_ended].mean() if is_ended.any() else 0.0
    fact = f"Of the times in {where} of patients with the event, {late:.0%} come after it."
    is_misplaced = (time <= landmark).mean() < 1 / APART**2 or (outcome.time[outcome.event] <= landmark).mean() > 0.5
    if late > MOST_LATE * (1 if is_misplaced else 2):
        raise InputError(f"{fact} {_WAY_OUT} If they are so already, remove the lines after the last landmark.")
    message = f"{fact} If its unit or its start is not that of --time, all is wrong."
    return [Notice(Code.TIME_SCALE, message)] if late > SOME_LATE else []


def pace(rows: HistoryFile, until: float) -> float:
    """The usual time from one of a patient's moments to the next, or NaN if few have two."""
    some = np.isin(rows.patient, thinned(np.arange(rows.patient.max() + 1), MOST_PATIENTS)) & (rows.time <= until)
    order = np.lexsort((rows.time[some], rows.patient[some]))
    steps = np.diff(rows.time[some][order])[np.diff(rows.patient[some][order]) == 0]
    return float(np.median(steps[steps > 0])) if (steps > 0).sum() >= LEAST_STEPS else np.nan


def require_pace(rows: HistoryFile, before: float, until: float) -> None:
    """In a much smaller unit, no patient may have a second moment by the landmark."""
    now = pace(rows, until)
    now = pace(rows, np.inf) if np.isnan(now) and rows.patient.max() >= 2 * LEAST_STEPS else now
    if max(now / before, before / now) > APART:
        raise InputError(
            f"The unit of time seems to have changed: a patient's lines in {rows.file.name} are about {now:.3g} apart, "
            f"and those of the first history {before:.3g}. Convert it, or give --same-units if the unit is the same."
        )
