"""Where the sentences of a history stand."""

from collections.abc import Mapping

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import Place, Told
from anchormap.explaining.histories.wording import history_findings, history_methods, landmark_sentence
from anchormap.explaining.summary import ExplainSummary, noun_of, with_outcome
from anchormap.messages import count, listing
from anchormap.pages.printing import print_moment


def _opening(summary: ExplainSummary) -> str:
    known, events = count(with_outcome(summary), noun_of(summary)), summary["rows"]["events"]
    times = listing((print_moment(each, summary) for each in summary["history"]["landmarks"]), quote=False)
    if len(summary["history"]["landmarks"]) > 1:
        return (
            f"Of {known}, {events:,} had the event; each is assessed at {times} while still at risk, and times count "
            "from then."
        )
    return f"Of {known} still at risk at {times}, {events:,} had the event; times count from then."


def tell(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Told:
    if "history" not in summary:
        return Told()
    gains = history_findings(summary, tables.get(Tables.MODELS))
    return Told(
        findings={Place.FRAME: [landmark_sentence(summary["history"], summary)], Place.BEYOND: gains},
        headline={Place.FRAME: [_opening(summary)]},
        methods={Place.FRAME: [history_methods(summary)]},
    )
