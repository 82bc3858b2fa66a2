"""The first screen: at most five sentences, that start with what the reader came for and use no word of ours."""

from collections.abc import Iterator, Mapping

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import (
    anchor_title,
    kind_findings,
    outlook_lines,
    outlooks,
    pairs_in_order,
    print_moment,
    unclaimed,
)
from anchormap.explaining.formula.wording import treatment_headline
from anchormap.explaining.summary import ExplainSummary, noun_of, with_outcome
from anchormap.messages import count, listing, plural
from anchormap.survival.estimates import LEVEL

SENTENCES = 5


def _cohort(summary: ExplainSummary) -> str:
    rows, noun, known = summary["rows"], noun_of(summary), with_outcome(summary)
    if "events" not in rows:
        return f"The classes of {count(known, noun)} are known."
    if "history" not in summary:
        is_sample = "design" in summary and summary["design"]["weighted"]
        return f"Of {count(known, noun)}{' in the sample' * is_sample}, {rows['events']:,} had the event."
    times = listing((print_moment(each, summary) for each in summary["history"]["landmarks"]), quote=False)
    if len(summary["history"]["landmarks"]) > 1:
        return (
            f"Of {count(known, noun)}, {rows['events']:,} had the event; each is assessed at {times} while still at "
            "risk, and times count from then."
        )
    return f"Of {count(known, noun)} still at risk at {times}, {rows['events']:,} had the event; times count from then."


def _markers(summary: ExplainSummary, table: pd.DataFrame) -> str:
    ratio, order = (table[table["measure"] == name].iloc[0] for name in ("likelihood_ratio", "concordance"))
    adds = "information" if ratio["p_value"] <= LEVEL else "nothing clear"
    return (
        f"{listing(summary['markers'])} add{'s' * (len(summary['markers']) == 1)} {adds} to the other features: "
        f"{order['with']:.1%} of pairs of {plural(noun_of(summary))} are put in the right order of risk, against "
        f"{order['without']:.1%} without."
    )


def _kinds(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    anchors, noun = tables[Tables.ANCHORS], noun_of(summary)
    said = list(outlooks(summary, tables))
    if summary["withheld"]:
        return [*said, f"{(reason := unclaimed(summary))[0].upper()}{reason[1:]}."]
    if (supported := anchors.query("verdict == 'supported'")).empty:
        return said or [f"No kind of {noun} was found that clearly fares better or worse than the rest."]
    if "events" in summary["rows"]:
        return said or kind_findings(summary, anchors)
    titles = (anchor_title(line, is_own=True) for line in supported.to_dict("records"))
    return [f"These kinds of {noun} clearly differ in outcome: {listing(titles, most=4)}."]


def _model(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    figures, comparison = summary["concordance"], summary.get("comparison")
    if figures["test"] is None or (summary["withheld"] and not outlook_lines(summary, tables)):
        return
    name = "your model" if summary["settings"]["model"] else "a neural net"
    if summary.get("judged", "net") != "net":
        name = "a Cox regression"
    ending = ", so it is not recommended" if comparison and comparison["use"] == "none" else ""
    yield (
        f"Among {plural(noun_of(summary))} that it had not seen, {name} put {pairs_in_order(figures)} of pairs in the "
        f"right order, where a coin gets 50%{ending}."
    )


def headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    is_claimed = "comparison" in summary and not summary["comparison"]["withheld"]
    asked, last = [], []
    if is_claimed and Tables.TREATMENT in tables:
        asked += treatment_headline(summary, tables[Tables.TREATMENT])
    if is_claimed and Tables.ADDED_VALUE in tables:
        asked.append(_markers(summary, tables[Tables.ADDED_VALUE]))
    if is_claimed and Tables.TERMS in tables:
        last = list(tables[Tables.TERMS].query("verdict == 'supported'")["description"][:1])
    origin = summary["design"]["origin"] if "design" in summary else None
    frame = [_cohort(summary)] * ("history" in summary or not asked)
    frame += [f"Risks are for those still free of the event at {print_moment(origin, summary)}."] if origin else []
    return [*frame, *asked, *_kinds(summary, tables), *_model(summary, tables), *last][:SENTENCES]
