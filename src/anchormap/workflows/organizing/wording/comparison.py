"""What a comparison of two periods says."""

import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.messages import Notice, count, listing
from anchormap.ratings.flags import ChangeFlag
from anchormap.ratings.method import Method


def change_findings(rows: dict[str, int]) -> tuple[str, ...]:
    findings = [
        f"Of {count(rows['compared'], 'row')} with measures in both periods, {rows['better']:,} got better and "
        f"{rows['worse']:,} got worse. For the other {rows['unclear']:,} the change is unclear.",
        f"Even if nothing had changed, up to about {rows['compared'] / 20:,.0f} could be called better by "
        f"chance, and as many worse.",
        f"Rows that are new: {rows[ChangeFlag.NEW]:,}. Rows that are gone: {rows[ChangeFlag.GONE]:,}.",
    ]
    if differing := rows[ChangeFlag.FEWER] + rows[ChangeFlag.MORE]:
        findings.append(
            f"The reported measures differ between the periods for {count(differing, 'row')}. A change counts only "
            "the measures of both, so for these it isn't the difference between the two scores."
        )
    return tuple(findings)


def change_notices(method: Method, lines: pd.DataFrame) -> list[Notice]:
    notices = []
    if len(withdrawn := lines[lines["status"] == "withdrawn"]):
        message = (
            f"Withdrawn, or nearly: {listing(withdrawn['measure'])}. Their loss moves scores, but counts as no change."
        )
        notices.append(Notice(Code.WITHDRAWN, message))
    if len(shifted := lines[lines["status"] == "shifted"].sort_values("shift", key=abs, ascending=False)):
        each = (f"'{line.measure}' from {line.mean_before:.4g} to {line.mean:.4g}" for line in shifted.itertuples())
        message = (
            f"The whole field shifted on {listing(each, most=4, quote=False)}. That counts in the rows' changes, so "
            "check that no definition changed. The column `beyond_shift` leaves it out."
        )
        notices.append(Notice(Code.SHIFTED, message))
    if exact := [measure.name for measure in method.linear.measures if measure.counts_as_exact]:
        message = (
            f"No sampling error is known for {listing(exact, most=3)}, so there the usual movement between the periods "
            "counts as noise. Better and worse then mean more than rows usually move, and small rows are called so "
            "too often."
        )
        notices.append(Notice(Code.SAMPLING_ERROR, message))
    if not method.has_own_intervals:
        message = "These scores are the default method's, from the same ratings: the paper's nets give no interval."
        notices.append(Notice(Code.OTHER_SCORE, message))
    return notices
