"""A table's columns as a study's design: late entry, sampling weights, strata and repeated ids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Vector, name_rows
from anchormap.files.table import Table, name_words
from anchormap.messages import InputError, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.curves import kaplan_meier
from anchormap.survival.outcome import Outcome
from anchormap.survival.risk_sets import tie_times
from anchormap.tables.columns import Column, category_column, number_column
from anchormap.tables.dates import read_dates, time_numbers
from anchormap.tables.ids import repeated_people

LEAST_AT_ORIGIN, SHARE_AT_ORIGIN, EARLY_RISK = 20, 0.02, 0.05
ENTRY_WORDS = {"start", "tstart", "entry", "enter", "t0", "tstop", "stop"}


def _refuse(rows: Mask, name: str, fact: str, way_out: str) -> None:
    if rows.any():
        raise InputError(f"Column '{name}' {fact} in {name_rows(rows)}. {way_out}")


def _entry(table: Table, name: str, outcome: Outcome, given: OutcomeColumns) -> Vector:
    if given.start is None or time_numbers(table, name, has_start=True) is not None:
        entry = number_column(table, name).values
    else:
        dates = (table.find(given.start, "--start"), name, table.find(given.time or "", "--time"))
        began, entered, _ = read_dates(table, dates, given.date_order)
        entry = entered - began
    way_out = "Give 0 for a row seen from the start."
    _refuse(outcome.known & ~(entry >= 0), name, "(--entry) is missing or negative", way_out)
    # An entry that round-off has parted from a time of exit is tied to it, as in R.
    both = tie_times(np.r_[outcome.time, entry])
    time, tied = both[: len(entry)], both[len(entry) :]
    way_out = "Give both on one scale, and remove rows that were never under observation."
    _refuse((tied >= time) & (entry > 0), name, f"(--entry) is at or after '{given.time}'", way_out)
    exits = pd.Series(outcome.time).groupby(time).first().reindex(tied).to_numpy()
    return np.where(np.isnan(exits) | (entry == 0), entry, exits)


def with_entry(outcome: Outcome, entry: Vector) -> Outcome:
    """Curves start at the first entry by which enough rows are at risk. A row that enters at 0 is at risk at 0."""
    if not (entry[outcome.known] > 0).any():
        return outcome
    outcome = replace(outcome, entry=np.where(entry > 0, entry, -1))
    known = outcome.take(outcome.known)
    entries = np.unique(entry[outcome.known])
    at_risk = known.n_at_risk(np.nextafter(entries, np.inf))
    enough = min(max(LEAST_AT_ORIGIN, SHARE_AT_ORIGIN * at_risk.max()), at_risk.max())
    origin = float(entries[np.argmax(at_risk >= enough)]) or -1.0
    curve = kaplan_meier(replace(known, origin=origin, event=known.event | known.competing))
    early = next(iter(curve.times[curve.values <= 1 - EARLY_RISK]), float(np.median(known.time)))
    return replace(outcome, origin=origin, early=float(early))


def looks_like_entry(column: Column, outcome: Outcome) -> bool:
    """Whether a feature all but never exceeds the time, where by chance it often would.

    Rows enter before they leave, so one that often equals the time, as a stay that death ends does, is no entry.
    One that is named like an entry need only pass the time far less often than by chance.
    """
    if column.levels is not None:
        return False
    rows = column.known & outcome.known
    values, times = column.values[rows], outcome.time[rows]
    above = (values > times).sum()
    if not (len(values) and ENTRY_WORDS & set(name_words(column.name))):
        if above > 0.002 * len(values) or (values < 0).any() or len(np.unique(values)) < 6:
            return False
        if ((values == times) & (times > 0)).mean() > 0.02:
            return False
    return np.searchsorted(np.sort(times), values).sum() / len(times) > max(10 * (above + 1), 0.01 * len(times))


def refuse_undeclared_entry(columns: Sequence[Column], outcome: Outcome) -> None:
    """Whether it is an entry or was recorded during follow-up, such a feature makes every figure wrong."""
    if outcome.entry is None and (names := [each.name for each in columns if looks_like_entry(each, outcome)]):
        raise InputError(
            f"{listing(names)} never passes the follow-up time, as by chance it would. If it is when rows came under "
            "observation, name it in --entry. If it was recorded later, --drop it. If it was known at time zero, "
            "name it in --vouch."
        )


def _weighted(outcome: Outcome, table: Table, name: str) -> Outcome:
    """A row of weight 0 counts as one without an outcome."""
    weight = number_column(table, name).values
    _refuse(outcome.known & ~(weight >= 0), name, "(--weights) is missing or negative", "Give each row a weight.")
    counts = outcome.known & (weight > 0)
    if not outcome.event[counts].any():
        raise InputError(f"Column '{name}' (--weights) is 0 in every row with an event.")
    return replace(outcome.without(~counts), weight=np.where(counts, weight / weight[counts].mean(), 0))


def read_strata(table: Table, name: str) -> Column:
    column = category_column(table, table.find(name, "--strata"))
    _refuse(~column.known, column.name, "(--strata) is empty", "Give each row a stratum.")
    return column


def read_design(outcome: Outcome, table: Table, given: OutcomeColumns, ids: Array | None) -> Outcome:
    """The outcome with its design. Entry at 0 for all is no late entry, and one stratum is none."""
    flags = {"--entry": given.entry, "--weights": given.weights, "--strata": given.strata}
    names = {flag: table.find(name, flag) for flag, name in flags.items() if name is not None}
    for flag, name in names.items():
        if name in (table.match(given.time or ""), table.match(given.event or "")):
            raise InputError(f"{flag} names '{name}', which is the outcome. It needs a column of its own.")
    if "--weights" in names:
        outcome = _weighted(outcome, table, names["--weights"])
    if "--entry" in names:
        outcome = with_entry(outcome, _entry(table, names["--entry"], outcome, given))
    if "--strata" in names and (strata := read_strata(table, names["--strata"]).values).any():
        outcome = replace(outcome, stratum=strata.astype(int))
    return replace(outcome, person=repeated_people(ids))
