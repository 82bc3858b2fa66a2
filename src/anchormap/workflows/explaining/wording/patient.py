"""What `why` says of a patient."""

from collections.abc import Mapping, Sequence

import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, listing, shorten
from anchormap.workflows.explaining.summary import risk_name
from anchormap.workflows.explaining.wording.findings import print_moment
from anchormap.workflows.result import Line
from anchormap.workflows.sheets import SheetSummary

SENTENCES = 20
# About two lines. The sheet has a row's notes whole.
NOTE_LENGTH = 200
_INHERITED = (Code.NO_SIGNAL, Code.LEAK, Code.EVENT_VALUE, Code.LATE_ENTRY, Code.MISCALIBRATED, Code.UNFAITHFUL)


def unlike_notice(ids: Array) -> Notice:
    message = f"With the change, {listing(ids)} would be unlike any row in the data, so that risk is a guess."
    return Notice(Code.UNLIKE, message)


def inherited_cautions(warnings: Sequence[Notice]) -> list[Notice]:
    """Those of the first run that bear on one patient's risk."""
    return [Notice(each.code, f"Of the model: {each.message}") for each in warnings if each.code in _INHERITED]


def print_risk(risk: float) -> str:
    return "under 0.1%" if risk < 0.001 else "over 99%" if risk > 0.99 else f"{risk:.{1 if risk < 0.1 else 0}%}"


def _outlook(line: Line, summary: SheetSummary) -> str:
    if not (horizons := summary["horizons"]) or risk_name(horizons[0]) not in line:
        return f"log risk {line['log_risk']:.2f}"
    after = f" from the landmark at {print_moment(summary['landmark'], summary)}" if "landmark" in summary else ""
    return (
        f"a predicted risk of {print_risk(line[risk_name(horizons[0])])} by {print_moment(horizons[0], summary)}{after}"
    )


def _noted(line: Line) -> str:
    return f" Notes: {shorten(line['notes'], NOTE_LENGTH)}." if line["notes"] else ""


def patient_findings(summary: SheetSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    findings, parts = [], tables[Tables.ATTRIBUTIONS]
    for at, line in enumerate(tables[Tables.ROWS].head(SENTENCES).to_dict("records")):
        own = parts[(parts["id"] == line["id"]) & ~parts["feature"].str.startswith("(")]
        sentence = f"{shorten(line['id'])}: {_outlook(line, summary)}, by {summary['model']}."
        for word, side in (("Raised", own["contribution"] > 0), ("Lowered", own["contribution"] < 0)):
            if names := [summary["names"].get(name, name) for name in own["feature"][side].head(2)]:
                sentence += f" {word} most by {listing(names)}."
        sentence += _noted(line)
        if summary["changes"]:
            changes = listing((f"{name} = {to or 'missing'}" for name, to in summary["changes"].items()), quote=False)
            changed = tables[Tables.WHAT_IF].iloc[at].to_dict()
            sentence += f" With {changes}: {_outlook(changed, summary)}."
            sentence += _noted(changed) * (changed["notes"] != line["notes"])
        findings.append(sentence)
    caveat = "A what-if compares two rows in the model's eyes. It is no causal claim about changing a patient."
    return (*findings, *[caveat] * bool(summary["changes"]))
