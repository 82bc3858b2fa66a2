"""Where the formula's sentences stand."""

from collections.abc import Mapping

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import Place, Told
from anchormap.explaining.formula.wording import ladder_findings, ladder_methods, treatment_findings, treatment_headline
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import listing, plural
from anchormap.survival.estimates import LEVEL


def _markers(summary: ExplainSummary, table: pd.DataFrame) -> str:
    ratio, order = (table[table["measure"] == name].iloc[0] for name in ("likelihood_ratio", "concordance"))
    adds = "information" if ratio["p_value"] <= LEVEL else "nothing clear"
    return (
        f"{listing(summary['markers'])} add{'s' * (len(summary['markers']) == 1)} {adds} to the other features: "
        f"{order['with']:.1%} of pairs of {plural(noun_of(summary))} are put in the right order of risk, against "
        f"{order['without']:.1%} without."
    )


def tell(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Told:
    methods = {Place.BEYOND: [ladder_methods(summary, tables)]}
    if "comparison" not in summary or summary["comparison"]["withheld"]:
        return Told(methods=methods)
    findings, asked = {Place.BEYOND: ladder_findings(summary, tables)}, []
    if (treatment := tables.get(Tables.TREATMENT)) is not None:
        findings[Place.ASKED] = list(treatment_findings(summary, treatment))
        asked += treatment_headline(summary, treatment)
    if Tables.ADDED_VALUE in tables:
        asked.append(_markers(summary, tables[Tables.ADDED_VALUE]))
    clearest = tables[Tables.TERMS].query("verdict == 'supported'")["description"][:1]
    return Told(findings, {Place.ASKED: asked, Place.BEYOND: clearest}, methods)
