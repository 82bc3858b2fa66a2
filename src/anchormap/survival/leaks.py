"""Features that give the outcome away, even by being missing, and even with some values miscoded.

A column leaks if it knows the outcome better than anything recorded at time zero could: some of its rows are
doomed, or its values follow the events. Each is also asked of the early events alone, since what happened in a first
stay in hospital says nothing of later deaths.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Matrix, Vector, chunks, sample
from anchormap.catalogue.codes import Code
from anchormap.messages import Notice, listing
from anchormap.people import one_row_each
from anchormap.survival.concordance import harrell, pair_counts
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

# A span shows in a sample of the events, and the pairs grow with the square of the columns.
MOST_EVENTS, MOST_COLUMNS = 200, 500
# Ages in whole years blur a span of a few years to about 0.95. Among so many events, chance never comes near.
CLOSE, LEAST_EVENTS = 0.9, 30


def spans(columns: Sequence[Column], events: Indices, times: Vector) -> list[str]:
    """The pairs of numbers whose difference follows the `times` of the rows with `events`."""
    numbers = [column for column in columns if column.levels is None][:MOST_COLUMNS]
    some = slice(None, None, len(events) // MOST_EVENTS + 1)
    values, found = np.array([column.values[events[some]] for column in numbers]), []
    for at, column in enumerate(numbers[:-1]):
        gaps = np.isnan(between := values[at + 1 :] - values[at])
        sizes = (~gaps).sum(axis=1, keepdims=True)
        both = np.where(gaps, 0, np.broadcast_arrays(between, times[some]))
        x, y = np.where(gaps, 0, both - both.sum(axis=2, keepdims=True) / np.maximum(sizes, 1))
        is_close = (x * y).sum(axis=1) ** 2 > CLOSE**2 * (x * x).sum(axis=1) * (y * y).sum(axis=1)
        others = (numbers[at + 1 + each].name for each in np.flatnonzero(is_close & (sizes[:, 0] >= LEAST_EVENTS)))
        found += [f"'{column.name}' with '{name}' (their difference follows the events' times)" for name in others]
    return found


MOST_ROWS = 20_000
# Fewer rows or events than this can look perfect by chance, in one of a table's many columns.
LEAST_ROWS = 20
# Coma and distant metastases, the gravest signs that we know of, multiply the hazard by about 12.
HONEST_RATIO = 15
# A gap is no such sign, though the sickest can't be interviewed and die first: so it is judged on all the follow-up.
MISSING, HONEST_GAPS = "is missing", 5
# No honest baseline measure that we know of orders outcomes this well alone.
NEAR_PERFECT = 0.93
# A column that copies the outcome is miscoded in fewer rows than this.
MISCODED = 0.03
# A false alarm withholds every finding, and a wide table has thousands of sets of rows to try.
CHANCE = 1e-12
# Standard errors above the honest ratio, which few honest sets come near.
CLEAR = 2
# What tells of a smaller share of the events hardly moves a model.
LEAST_SHARE = 0.05
# All the events, and the first third and tenth of them.
PERIODS = (1, 1 / 3, 1 / 10)


def _sets(column: Column, values: Vector) -> Iterator[tuple[str, Mask]]:
    """The gaps and each common value. An amount that is often 0, such as a dose, also says whether there was any."""
    gaps = np.isnan(values)
    if gaps.any():
        yield from ((MISSING, gaps), ("is present", ~gaps))
    distinct, sizes = np.unique(values[~gaps], return_counts=True)
    for value in distinct[sizes >= max(LEAST_ROWS, len(values) / 100)]:
        yield f"is {listing([column.levels[int(value)] if column.levels else f'{value:g}'])}", values == value
        if value == distinct[0] == 0 and len(distinct) > 2 and not column.levels:
            yield "is above 0", values > 0


def _doom(rows: Mask, honest: float, outcome: Outcome, ends: Vector) -> str | None:
    """How the rows fared, if no steady hazard ratio up to the `honest` one explains it."""
    sets, event = outcome.risk_sets, outcome.event
    own, rest = sets.sums(rows), sets.sums(~rows)
    own_events, other_events = sets.ending(rows & event), sets.ending(~rows & event)

    def exceeds(ratio: float) -> bool:
        """By Cox's score test, up to any of the ends. A variance under 1 is of too few events to be normal."""
        events, share = own_events + other_events, ratio * own / (ratio * own + rest)
        within = sets.times <= ends[:, None]
        excess, variance = within @ (own_events - events * share), within @ (events * share * (1 - share))
        return bool((excess > CLEAR * np.sqrt(np.maximum(variance, 1))).any())

    size, escaped, others = rows.sum(), (rows & ~event).sum(), (~event[~rows]).mean()
    if escaped <= MISCODED * size and special.bdtr(escaped, size, others) < CHANCE:
        # The gravest signs spare nobody either, but at a steady ratio r (Mantel and Haenszel's), and only because r is
        # high: where a share q of the rest escaped, at least q^r of them would, by Jensen's inequality.
        ratio = max(own_events @ (rest / (own + rest)) / max(other_events @ (own / (own + rest)), 1e-9), 1)
        is_too_few = 3 * escaped < size * others**ratio and special.bdtr(escaped, size, others**ratio) < 0.01
        if is_too_few or exceeds(np.clip(ratio, honest / 2, honest)):
            return f"{size - escaped:,} had the event"
    return f"the hazard was for a time over {honest} times the rest's" if exceeds(honest) else None


def _telling_rows(column: Column, values: Vector, outcome: Outcome, ends: Vector) -> str | None:
    for phrase, rows in _sets(column, values):
        honest, within = (HONEST_GAPS, ends[:1]) if phrase == MISSING else (HONEST_RATIO, ends)
        matters = LEAST_ROWS <= rows.sum() < len(rows) and rows[outcome.event].mean() >= LEAST_SHARE
        if matters and (fate := _doom(rows, honest, outcome, within)):
            return f"of the {rows.sum():,} where it {phrase}, {fate}"
    return None


def _copied_times(values: Vector, times: Vector) -> str | None:
    """Whether many events' values are their `times` in some unit, and far more than whole numbers are by chance."""
    both = (values > 0) & (times > 0)
    units, sizes = np.unique(np.log(values[both] / times[both]).round(6), return_counts=True)
    if (same := sizes.max(initial=0)) < max(LEAST_ROWS / 2, LEAST_SHARE * len(times)):
        return None
    ordered, scaled = np.sort(np.log(times[both])), np.log(values[both]) - units[sizes.argmax()]
    by_chance = (ordered.searchsorted(scaled + 1e-6) - ordered.searchsorted(scaled - 1e-6)).mean() / both.sum()
    is_copy = special.bdtrc(same - 1, both.sum(), min(2 * by_chance, 1)) < CHANCE
    return f"it gives the very time of {same:,} of the {len(times):,} events" if is_copy else None


def _telling_orders(values: Matrix, outcome: Outcome, ends: Vector) -> list[str | None]:
    """For each row of `values`: whether it separates the events, or orders their times, almost perfectly."""
    event, scores = outcome.event, {}
    if min(event.sum(), (~event).sum()) >= LEAST_ROWS:
        higher, tied, pairs = pair_counts(values, (~event).astype(int), event)
        scores["tells events from the rest with an AUC"] = (higher + tied / 2) / pairs
    for end in ends:
        if (size := (rows := event & (outcome.time <= end)).sum()) >= LEAST_ROWS:
            scores[f"orders the first {size:,} events with a concordance"] = harrell(
                values[:, rows], outcome.take(rows)
            )
    found: list[str | None] = [None] * len(values)
    for phrase, score in scores.items():
        for at in np.flatnonzero((either_way := np.maximum(score, 1 - score)) > NEAR_PERFECT):
            found[at] = found[at] or f"alone it {phrase} of {either_way[at]:.2f}"
    return found


def leak_notices(columns: Sequence[Column], outcome: Outcome, order: Indices) -> list[Notice]:
    """A warning that names each feature that seems to have been recorded after the outcome."""
    own = outcome.take(rows := sample(one_row_each(order[outcome.known[order]], outcome.person), MOST_ROWS, seed=0))
    outcome, found = Outcome(own.time, own.event, own.competing, own.entry), []
    if not len(times := outcome.time[outcome.event]):
        return []
    ends = np.quantile(times, PERIODS)
    for part in chunks(len(columns), width=len(rows)):
        values = np.array([column.values[rows] for column in columns[part]])
        known = ~np.isnan(values)
        means = np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        orders = _telling_orders(np.where(known, values, means[:, None]), outcome, ends)
        for column, each, by_order in zip(columns[part], values, orders, strict=True):
            by_time = None if column.levels else _copied_times(each[outcome.event], times)
            if reason := by_time or _telling_rows(column, each, outcome, ends) or by_order:
                found.append(f"'{column.name}' ({reason})")
    # With late entry, the times follow the age or the year at entry honestly.
    return _notices(found if found or outcome.entry is not None else spans(columns, rows[outcome.event], times))


def class_leak_notices(columns: Sequence[Column], classes: Column, order: Indices) -> list[Notice]:
    """The same for features that all but equal the class: sorted by one, with ties by lot, rows seldom change class.

    With two even classes, a share m of miscoded rows makes 4m of the changes that chance would.
    """
    rows = one_row_each(order[classes.known[order]], classes.person)
    rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
    own = classes.values[rows].astype(int)
    by_chance, found = len(rows) - (np.bincount(own) ** 2).sum() / len(rows), []
    for column in columns if by_chance >= LEAST_ROWS else ():
        changes = np.count_nonzero(np.diff(own[np.argsort(column.values[rows], kind="stable")]))
        if changes - (len(np.unique(own)) - 1) <= 4 * MISCODED * by_chance:
            found.append(f"'{column.name}' (alone it tells nearly every row's class)")
    return _notices(found)


def _notices(found: Sequence[str]) -> list[Notice]:
    if not found:
        return []
    message = (
        f"The outcome may be given away by {listing(found, most=12, quote=False)}. A column that was not "
        "known at time zero makes findings worthless, so none is claimed. Leave it out with --drop or, if it was known "
        "then, name it in --vouch."
    )
    return [Notice(Code.LEAK, message)]
