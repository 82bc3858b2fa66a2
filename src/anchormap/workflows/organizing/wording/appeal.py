"""What an appeal sheet says in sentences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing
from anchormap.ratings.bands import NOT_RATED, Unrated
from anchormap.ratings.later import GAP_REMARKS
from anchormap.tables.printing import print_numbers
from anchormap.workflows.result import Line
from anchormap.workflows.sheets import FieldSummary, SheetSummary


def _unrated(line: Line, field: FieldSummary) -> str:
    reason = line.get("not_rated_because", Unrated.FEW_GROUPS)
    if reason in (Unrated.SPARSE, Unrated.GUESS):
        return "Not rated: " + (
            "it reports too little to tell its band." if reason == Unrated.SPARSE else "its band would be a guess."
        )
    return f"Not rated: a band needs {field.get('needs', 'more groups of measures')}."


def _chance(share: float) -> str:
    return ">99%" if share > 0.99 else f"{share:.0%}"


def _among_peers(line: Line, field: FieldSummary) -> str:
    if "peer_rank" not in line or line["band"] == NOT_RATED or (peers := field["peers"]) is None:
        return ""
    name = line[peers] if isinstance(line.get(peers), str) else "not given"
    band = "" if pd.isna(line["peer_band"]) else f", in band {line['peer_band']}"
    return f" Among its {line['peer_rows']:,} peers ({peers}: {name}) it ranks {line['peer_rank']:,}{band}."


def noted(line: Line, told: str = "") -> str:
    """The row's notes beyond those `told`. The sheet marks each plain gap beside its measure instead."""
    remarks = (each for each in line.get("notes", "").split("; ") if each not in ("", *told.split("; ")))
    said = [each for each in remarks if ", and " in each or not each.endswith(tuple(GAP_REMARKS.values()))]
    return f" Note: {'; '.join(said)}." if said else ""


def standing(line: Line, field: FieldSummary) -> str:
    if pd.isna(line["score"]):
        return "No measure that counts is left, and so no score."
    band = (
        _unrated(line, field)
        if line["band"] == NOT_RATED
        else f"Band {line['band']} of {len(field['cuts']) + 1} (1 is the worst), "
        f"with a probability of {_chance(line['band_probability'])}."
    )
    return (
        f"{band} Score {print_numbers([line['score']])[0]}, and rank {line['field_rank']:,} against "
        f"{count(field['rows'], field.get('noun', 'row'))} "
        f"(90% interval {line['field_rank_low']:,} to "
        f"{line['field_rank_high']:,}).{_among_peers(line, field)}"
    )


def next_band(line: Line, steps: pd.DataFrame, field: FieldSummary) -> str:
    if line["band"] == NOT_RATED:
        if line.get("not_rated_because") == Unrated.GUESS:
            return "It gets a band once the weights are better known, or it reports more."
        return "It gets a band once it reports enough."
    if (band := int(line["band"])) > len(field["cuts"]):
        return "It is in the best band."
    start = f"Band {band + 1} starts at a score of {print_numbers([field['cuts'][band - 1], line['score']])[0]}."
    if steps.empty:
        return f"{start} Even matching the best tenth of its peers wherever that helps would not reach it."
    return (
        f"{start} It gets there by improving {count(len(steps), 'measure')}, to no better than its peers' "
        f"{steps['peer_percentile'].iloc[0]:.0f}th percentile."
    )


def what_if(line: Line, actual: Line, summary: SheetSummary) -> str:
    changes = ", ".join(f"{name} = {value or 'missing'}" for name, value in summary["changes"].items())
    return f"What if {changes}? {standing(line, summary['field'])}{noted(line, actual.get('notes', ''))}"


def appeal_findings(summary: SheetSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    findings, steps, field = [], tables[Tables.IMPROVEMENTS], summary["field"]
    for at, line in enumerate(tables[Tables.SCORES].to_dict("records")):
        findings.append(
            f"{line['id']}: {standing(line, field)}{noted(line)} "
            f"{next_band(line, steps[steps['id'] == line['id']], field)}"
        )
        if summary["changes"]:
            findings.append(f"{line['id']}: {what_if(tables[Tables.WHAT_IF].to_dict('records')[at], line, summary)}")
    return tuple(findings)


def unlike_notices(measures: Sequence[str]) -> list[Notice]:
    message = f"The what-if puts {listing(measures)} beyond every fitted row's value."
    return [Notice(Code.UNLIKE, message)] if measures else []
