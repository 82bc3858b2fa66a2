"""What is said of the three answers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.audit.probes import LEAST_USED, MOST_COLUMNS, MOST_PEOPLE
from anchormap.explaining.findings import Place, Sentences, Told
from anchormap.explaining.summary import ExplainSummary
from anchormap.messages import listing
from anchormap.survival.estimates import LEVEL

KINDS = {
    "used": "Used by the model",
    "missed": "Prognostic, but missed",
    "known": "Encoded, not shown to be used",
    "open": "Prognostic, perhaps missed",
    "other": "Nothing shown",
}


def sorted_probes(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each column's `kind`, in the order of the kinds and then by the share that decides each."""
    encoded, used, prognostic = (table[question] == "yes" for question in ("encoded", "used", "prognostic"))
    kinds = [used, prognostic & (table["encoded"] == "no"), encoded, prognostic]
    shares = [table[f"{question}_share"] for question in ("used", "prognostic", "encoded", "prognostic")]
    place = np.select(kinds, range(len(kinds)), len(kinds))
    return table.assign(kind=np.array(list(KINDS))[place]).iloc[np.lexsort((-np.select(kinds, shares), place))]


def claimed_probes(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame | None:
    """What a frozen embedding encodes doesn't rest on its head."""
    is_withheld = summary["withheld"] and "head" not in summary
    return None if Tables.PROBES not in tables or is_withheld else sorted_probes(tables[Tables.PROBES])


def _names(table: pd.DataFrame, most: int) -> dict[str, str]:
    return {kind: listing(table["column"][table["kind"] == kind], most=most) for kind in KINDS}


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if (table := claimed_probes(summary, tables)) is None:
        return {}
    names = _names(table, 5)
    said = {
        "used": "The model's risk moves with {}, given the other columns.",
        "missed": "The outcome changes with {}, but a probe reads next to nothing of that from the embedding.",
        "known": "The embedding encodes {}, which the risk is not shown to use.",
    }
    return {Place.AUDIT: [sentence.format(names[kind]) for kind, sentence in said.items() if names[kind]]}


def _headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    """Our own nets were given the features, and the first screen says what those do."""
    if (table := claimed_probes(summary, tables)) is None or not summary["settings"].get("model"):
        return {}
    names = _names(table, 3)
    used, missed = names["used"], f"misses {names['missed']}, with which the outcome changes"
    if used:
        return {Place.AUDIT: [f"The model's risk moves with {used}" + f"; it {missed}" * bool(names["missed"]) + "."]}
    return {Place.AUDIT: [f"The model {missed}."] * bool(names["missed"])}


def _methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if (table := claimed_probes(summary, tables)) is None:
        return {}
    said = {
        "On held-out rows, a column was called encoded if a ridge probe of the embedding predicted it better than its "
        "mean (leave-one-out R²), and prognostic by a Cox score test of that column alone.": True,
        f"It was called used if it explained at least {LEAST_USED:.0%} of the variance of the model's risk beyond the "
        "other columns (F-test in an additive regression of normal scores).": table["used_p"].notna().any(),
        f"These tests of all columns shared one Holm adjustment (p ≤ {LEVEL}).": True,
        f"The model was asked about a random {MOST_PEOPLE:,} people.": summary["audited"] > MOST_PEOPLE,
        f"Only the first {MOST_COLUMNS} columns were probed.": len(table) == MOST_COLUMNS,
    }
    return {Place.AUDIT: [sentence for sentence, holds in said.items() if holds]}


TOLD = Told(_findings, _headline, _methods)
