"""Features that give the outcome away, even by being missing."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Vector, chunks, sample
from anchormap.catalogue.codes import Code
from anchormap.messages import Notice, listing
from anchormap.survival.concordance import harrell, pair_counts
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

MOST_ROWS = 20_000
MOST_LEVELS = 30
# No honest baseline measure that we know of orders outcomes this well alone.
NEAR_PERFECT = 0.93


def _telling_level(column: Column, values: Vector, event: Mask) -> str | None:
    """A level, or being missing, at which all or none of many rows had the event, far beyond chance."""
    gaps = np.isnan(values)
    sets = {"is missing": gaps, "is present": ~gaps} if gaps.any() else {}
    if len(np.unique(values[:200])) <= MOST_LEVELS >= len(distinct := np.unique(values[~gaps])):
        names = [column.levels[int(value)] if column.levels else f"{value:g}" for value in distinct]
        sets |= {f"is {listing([name])}": values == value for name, value in zip(names, distinct, strict=True)}
    for phrase, rows in sets.items():
        size = int(rows.sum())
        if not max(20, len(rows) / 20) <= size < len(rows):
            continue
        for outcome in (event, ~event):
            hits = int(outcome[rows].sum())
            others = outcome[~rows].mean()
            # A measure taken weeks in is missing for most of those who died before it, if not for all.
            by_gaps = rows is gaps and outcome is event and hits >= 0.85 * size and others < 0.5
            is_stark = by_gaps or (hits >= 0.995 * size and others < 0.85)
            if is_stark and special.bdtrc(hits - 1, size, outcome.mean()) < 1e-12:
                word = "had" if outcome is event else "did not have"
                return f"{hits:,} of {size:,} rows where it {phrase} {word} the event"
    return None


def _near_perfect(concordance: float, auc: float) -> str | None:
    if concordance > NEAR_PERFECT:
        return f"alone it has a concordance of {concordance:.2f}"
    return f"alone it tells events from the rest with an AUC of {auc:.2f}" if auc > NEAR_PERFECT else None


def _telling_orders(values: Vector, outcome: Outcome) -> list[str | None]:
    """For each row of `values`: whether it orders the times, or separates the events, almost perfectly."""
    by_time = harrell(values, outcome if len(values) <= 100 else Outcome.of(outcome.time, outcome.event))
    higher, tied, pairs = pair_counts(values, (~outcome.event).astype(int), outcome.event)
    enough = min(outcome.event.sum(), (~outcome.event).sum()) >= 20
    by_event = (higher + tied / 2) / pairs if enough else np.full(len(values), 0.5)
    return list(map(_near_perfect, np.maximum(by_time, 1 - by_time), np.maximum(by_event, 1 - by_event)))


def leak_notices(columns: Sequence[Column], outcome: Outcome, order: Indices) -> list[Notice]:
    """A warning that names each feature that seems to have been recorded after the outcome."""
    rows = sample(order[outcome.known[order]], MOST_ROWS, seed=0)
    outcome = outcome.take(rows)
    found = []
    for part in chunks(len(columns), width=len(rows)):
        values = np.array([column.values[rows] for column in columns[part]])
        known = ~np.isnan(values)
        means = np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        orders = _telling_orders(np.where(known, values, means[:, None]), outcome)
        for column, own, by_order in zip(columns[part], values, orders, strict=True):
            if reason := _telling_level(column, own, outcome.event) or by_order:
                found.append(f"'{column.name}' ({reason})")
    if not found:
        return []
    message = (
        f"The outcome may be given away by {listing(found, most=12, quote=False)}. A column that was not "
        "known at time zero makes findings worthless, so none is claimed. Leave it out with --drop or, if it was known "
        "then, name it in --vouch."
    )
    return [Notice(Code.LEAK, message)]
