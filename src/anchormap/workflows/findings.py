"""An explain run in plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.bins import print_numbers
from anchormap.messages import count, shorten


def print_time(time: float) -> str:
    if np.isnan(time):
        return "–"
    return "not reached" if np.isinf(time) else print_numbers([time])[0]


def _fate(anchor: pd.Series) -> str:
    observed = f"{print_time(anchor['observed_median_survival'])}"
    if np.isnan(anchor["median_survival"]):
        return f"observed median {observed}"
    return f"predicted median {print_time(anchor['median_survival'])}, observed {observed}"


def explain_findings(summary: dict[str, Any], anchors: pd.DataFrame) -> tuple[str, ...]:
    rows = summary["rows"]
    findings = [f"{count(rows['total'], 'row')} with {count(rows.get('events', 0), 'event')}."]
    if (concordance := summary["concordance"]["test"]) is not None:
        findings.append(f"Test concordance is {concordance:.3f}, where 0.5 is chance.")
    if len(anchors) > 1 and "events" in rows:
        for word, at in (("shortest", 0), ("longest", -1)):
            anchor = anchors.iloc[at]
            findings.append(f"Survival is {word} along {shorten(anchor['anchor'])}: {_fate(anchor)}.")
    return tuple(findings)
