"""Rows without a whole outcome, where leaving them out would change the answer."""

import pandas as pd
import scipy

from anchormap.arrays import Array, Mask
from anchormap.messages import InputError, count, listing

WAY_PAST = "--allow-missing-outcomes goes on without those rows."
# Gaps go with the outcome when their shares among the ended and the censored differ by this, and not by chance.
SHARE_APART, P_LIMIT = 0.1, 1e-3
VISIT_SHARE = 0.2


def refuse_visits(ids: Array | None, known: Mask) -> None:
    """Refuse a table with a row for each visit, and the outcome on just one of a patient's rows."""
    if ids is None or known.all():
        return
    earlier = ~known & pd.Index(ids).isin(ids[known])
    if earlier.mean() > VISIT_SHARE:
        raise InputError(
            f"Ids repeat, as with a row for each visit: {listing(pd.unique(ids[earlier]), most=3)} have an outcome "
            f"on some rows, and none on {count(int(earlier.sum()), 'other row')}. Give one row for each id, with "
            f"what was known at time zero. {WAY_PAST}"
        )


def refuse_telling_gaps(time: str, event: str, *, timed: Mask, ended: Mask, stated: Mask) -> None:
    """Refuse gaps that go with the outcome. `stated` rows have a code, and `ended` ones an event of any cause."""
    censored, unstated = stated & ~ended, int((timed & ~stated).sum())
    if not censored.any() and unstated >= max(3, timed.sum() / 50):
        raise InputError(
            f"Column '{event}' is empty in {count(unstated, 'row')} and marks none as censored, so only events would "
            f"be left. If an empty cell means no event, write 0 there. {WAY_PAST}"
        )
    lost, rows = [int((own & ~timed).sum()) for own in (censored, ended)], [int(censored.sum()), int(ended.sum())]
    if not rows[0] or abs(lost[0] / rows[0] - lost[1] / rows[1]) <= SHARE_APART:
        return
    if scipy.stats.fisher_exact([lost, [rows[0] - lost[0], rows[1] - lost[1]]]).pvalue < P_LIMIT:
        raise InputError(
            f"Follow-up in '{time}' is missing for {lost[0]:,} of {count(rows[0], 'censored row')} and {lost[1]:,} of "
            f"{count(rows[1], 'event')}, so leaving those out would bias every figure. Give each row the end of its "
            f"follow-up: for the censored, the last contact. {WAY_PAST}"
        )
