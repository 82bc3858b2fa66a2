"""What a comparison of two periods says."""

import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.messages import Notice, count, listing, plural
from anchormap.ratings.flags import ChangeFlag
from anchormap.ratings.method import Method


def change_findings(rows: dict[str, int], changes: pd.DataFrame, noun: str) -> tuple[str, ...]:
    among = f"{count(rows['compared'], noun)} with measures in both periods"
    findings = [
        f"Of {among}, {rows['better']:,} got better and {rows['worse']:,} got worse, by more than chance explains; "
        "up to one in ten of these verdicts may still be chance."
        if rows["better"] + rows["worse"]
        else f"The changes are no more than chance: none of the {among} clearly got better or worse."
    ]
    bands = changes[["band_before", "band"]].apply(pd.to_numeric, errors="coerce").dropna()
    if len(moved := bands["band"] - bands["band_before"]):
        findings.append(
            f"Of the {len(moved):,} rated in both, {(moved > 0).sum():,} moved up a band or more and "
            f"{(moved < 0).sum():,} down. Near a cut, one such move may be noise."
        )
    findings.append(f"New {plural(noun)}: {rows[ChangeFlag.NEW]:,}; gone: {rows[ChangeFlag.GONE]:,}.")
    if differing := rows[ChangeFlag.FEWER] + rows[ChangeFlag.MORE]:
        findings.append(
            f"The reported measures differ between the periods for {count(differing, noun)}, whose change counts only "
            "the measures of both, and so isn't the difference between the two scores."
        )
    if rows["withheld"]:
        findings.append(
            f"For {count(rows['withheld'], noun)} that would gain by no longer reporting a measure, the "
            "earlier value counts."
        )
    return tuple(findings)


def change_notices(method: Method, lines: pd.DataFrame) -> list[Notice]:
    notices, printed = [], {measure.name: measure.printed for measure in method.linear.measures}
    if len(withdrawn := lines[lines["status"] == "withdrawn"]):
        message = (
            f"Withdrawn, or nearly: {listing(withdrawn['measure'])}. Their loss moves scores, but counts as no change."
        )
        notices.append(Notice(Code.WITHDRAWN, message))
    if len(shifted := lines[lines["status"] == "shifted"].sort_values("shift", key=abs, ascending=False)):
        each = (
            f"'{line.measure}' from {printed[line.measure](line.mean_before)} to {printed[line.measure](line.mean)}"
            for line in shifted.itertuples()
        )
        message = (
            f"The whole field shifted on {listing(each, most=4, quote=False)}. That counts in the rows' changes, so "
            "check that no definition changed. The column `beyond_shift` leaves it out."
        )
        notices.append(Notice(Code.SHIFTED, message))
    if exact := [measure.name for measure in method.linear.measures if measure.counts_as_exact]:
        message = (
            f"No sampling error is known for {listing(exact, most=3)}, so there the usual movement between the periods "
            "counts as noise. Better and worse then mean more than is usual, for the field and for the row itself."
        )
        notices.append(Notice(Code.SAMPLING_ERROR, message))
    if not method.has_own_intervals:
        message = "These scores are the default method's, from the same ratings: the paper's nets give no interval."
        notices.append(Notice(Code.OTHER_SCORE, message))
    return notices
