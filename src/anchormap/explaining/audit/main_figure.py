"""The panels of an audited model's first screen, which are also one figure for a paper."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcome_figures import OBSERVED, anchor_curves, curve_labels
from anchormap.explaining.audit import shortcut_wording
from anchormap.explaining.audit.opening import discovery, is_audit_first
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place
from anchormap.pages.drawing import Picture, line_count, picture

# In the order of the questions: what it leans on, what it knows, how its patients fared, and for whom it works.
PANELS = ("shortcuts", "probes", "discovery", "risk-ends", "subgroups")
# In inches. Two rows of such panels fill a journal's page, so a taller picture stays in its section.
TALLEST = 4.3


def _discovery_pictures(result: Explanation) -> list[Picture]:
    line, curves = discovery(result.summary, result.tables), result.tables.get(Tables.ANCHOR_CURVES)
    if line is None or curves is None or line["anchor"] not in set(curves["anchor"]):
        return []
    names = [line["anchor"]]
    draw, lines = partial(anchor_curves, result, anchors=names), line_count(curve_labels(result, names)[0])
    reading = f"{OBSERVED} The curves are not adjusted for any column."
    return [picture("discovery", "What it sees beyond the table", reading, draw, height=2.7 + 0.14 * lines)]


def main_panels(result: Explanation, pictures: Iterable[Picture]) -> list[Picture]:
    """Those of the report's `pictures` that open it, lettered. A discovery's curve stands for the outlooks.

    Where the findings are withheld, a shortcut and what is encoded may be all that there is to show."""
    named = {each.name: each for each in (*pictures, *_discovery_pictures(result))}
    if not is_audit_first(result.summary):
        alarms = shortcut_wording.TOLD.headline(result.summary, result.tables).get(Place.ALARM)
        if not (alarms and result.summary["withheld"]):
            return []
        named = {name: named[name] for name in ("shortcuts", "probes") if name in named}
    if "discovery" in named:
        named.pop("risk-ends", None)
    chosen = [named[name] for name in PANELS if name in named and named[name].height <= TALLEST]
    if len(chosen) == 1:
        return chosen
    return [
        replace(each, title=f"{letter}. {each.title}") for letter, each in zip(ascii_uppercase, chosen, strict=False)
    ]
