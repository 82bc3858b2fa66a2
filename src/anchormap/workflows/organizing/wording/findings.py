"""The findings of a deck and of an atlas."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.messages import count, listing
from anchormap.ratings.authors import rater_label
from anchormap.ratings.bands import BandRules
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.preparation import group_label
from anchormap.ratings.raters import numbered
from anchormap.workflows.organizing.summary import AtlasSummary, DeckSummary

_SOURCES = {"ratings": ("rated card", ""), "labels": ("row", " with a label"), "survival": ("row", " with follow-up")}


def deck_findings(summary: DeckSummary, cards: int) -> tuple[str, ...]:
    total, core = summary["rows"]["total"], summary["rows"]["core"]
    return (
        f"{count(total, 'row')} by {count(summary['measures'], 'measure')}, {summary['missing']:.0%} missing.",
        f"{cards} cards, one for each row."
        if cards == core
        else f"{cards} cards, each the average of about {round(core / cards)} of the {core:,} most complete rows.",
    )


def round_findings(summary: DeckSummary, added: Sequence[Card]) -> tuple[str, ...]:
    return (
        f"Added {count(len(added), 'card')} to rate, {added[0].name} to {added[-1].name}.",
        f"The ratings so far leave {summary['doubt']:.1%} of the scores' variance in doubt; these should "
        f"bring it to {summary['expected_doubt']:.1%}.",
    )


def _source(evidence: Evidence) -> str:
    if not evidence.cards:
        return "the stated weights"
    noun, having = _SOURCES[evidence.kind]
    start = "" if evidence.stated is None else ", starting from the stated weights"
    return f"{count(len(evidence.cards), noun)}{having}{start}"


def _accuracy(summary: AtlasSummary, tables: dict[str, pd.DataFrame], digits: int) -> str:
    validation, unit = summary["validation"], "cards" if "card" in tables[Tables.VALIDATION] else "rows"
    if "concordance" in validation:
        return f"Held-out rows' follow-up is ordered with a concordance of {validation['concordance']:.2f}."
    held_out = f"Held-out {unit} are predicted to within {validation['error']:,.{digits}f} on average"
    if unit == "rows" or "row_accuracy" not in summary:
        return f"{held_out}, with a rank correlation of {validation['spearman']:.2f}."
    return (
        f"Expect a rank correlation of about {summary['row_accuracy']['spearman']:.2f} between the rows' scores and "
        f"the expert's own view of them. {held_out}."
    )


def _verdict(low: float, high: float) -> str:
    return "beat" if low > 0 else "did worse than" if high < 0 else "did not clearly beat"


def _against_baselines(tables: dict[str, pd.DataFrame], evidence: Evidence, digits: int) -> list[str]:
    if Tables.BASELINES not in tables or len(lines := tables[Tables.BASELINES]) < 2:
        return []
    verdicts = [
        f"{_verdict(line.learned_gain_low, line.learned_gain_high)} {line.score} weights ({line.error:,.{digits}f})"
        for line in lines[:-1].itertuples()
    ]
    source = "cards" if evidence.is_rated else "outcomes"
    return [f"With a held-out error of {lines['error'].iloc[-1]:,.{digits}f}, the {source} {' and '.join(verdicts)}."]


def _departures(tables: dict[str, pd.DataFrame], evidence: Evidence) -> list[str]:
    if evidence.stated is None:
        return []
    lines, source = tables[Tables.STATED_WEIGHTS].query("departs"), "ratings" if evidence.is_rated else "outcomes"
    if lines.empty:
        return [f"The {source} don't clearly depart from the stated weight of any group."]
    gaps = (
        f"{group_label(line.group)} has a weight of {line.learned:.0%} (stated {line.stated:.0%})"
        for line in lines.itertuples()
    )
    return [f"The {source} depart from the stated weights: {listing(gaps, most=7, quote=False)}."]


def _vetoes(tables: dict[str, pd.DataFrame], digits: int) -> list[str]:
    return [
        f"{'The ratings' if line.raters == 1 else 'The ratings of one rater'} show a veto on "
        f"{group_label(line.group)}: where "
        f"{line.description}, an otherwise average row loses {line.loss * line.raters:,.{digits}f} points. "
        f"That applies to {count(line.rows, 'row')}."
        for line in tables.get(Tables.VETOES, pd.DataFrame()).itertuples()
    ]


def atlas_findings(
    summary: AtlasSummary, tables: dict[str, pd.DataFrame], evidence: Evidence, has_skill: bool
) -> tuple[str, ...]:
    scores = tables[Tables.SCORES]
    scored, digits = scores["score"].dropna(), max(0, 1 - int(np.floor(np.log10(np.ptp(evidence.scale)))))
    findings = [
        f"{len(scored):,} of {count(summary['rows']['total'], 'row')} got a score from {_source(evidence)}. "
        f"The middle half lie between {scored.quantile(0.25):,.{digits}f} and {scored.quantile(0.75):,.{digits}f}.",
    ]
    if not evidence.cards:
        lines = tables[Tables.STATED_WEIGHTS].sort_values("stated", ascending=False, kind="stable")
        shares = (f"{group_label(line.group)} ({line.stated:.0%})" for line in lines.itertuples() if line.stated)
        findings.append(
            f"The weights are taken as exact: {listing(shares, most=7, quote=False)}. "
            "Only ratings of the cards can show whether the expert judges as they say."
        )
    if has_skill:
        leading = (
            f"{group_label(line.group)} ({line.weight:.0%})"
            for line in tables[Tables.GROUP_WEIGHTS].head(3).itertuples()
        )
        findings += [
            _accuracy(summary, tables, digits),
            *_against_baselines(tables, evidence, digits + 1),
            f"What counts most, by its share of the scores' spread: {listing(leading, quote=False)}.",
            *_departures(tables, evidence),
        ]
    findings += _vetoes(tables, digits)
    if Tables.RATERS in tables and tables[Tables.RATERS]["spearman"].notna().any():
        findings.append(
            f"The {evidence.about['raters']} raters agree with a mean rank correlation of "
            f"{tables[Tables.RATERS]['spearman'].mean():.2f}, "
            f"and dispute {count(len(tables[Tables.DISPUTED_CARDS]), 'card')}."
        )
    if summary["evidence"].get("raters_disagree"):
        own = numbered(tables, Tables.RATER_WEIGHTS).groupby("rater").head(1).itertuples()
        firsts = (f"{group_label(line.group)} ({line.weight:.0%}) for {rater_label(line.rater)}" for line in own)
        findings.append(
            f"The raters judge differently. What counts most is {listing(firsts, most=4, quote=False)}. "
            "The score is their mean, and the rank intervals span them all."
        )
    width = (scores["rank_high"] - scores["rank_low"]).median()
    return (
        *findings,
        f"Ranks are uncertain: a typical row's 90% interval spans {width:,.0f} of the {len(scored):,} places.",
    )


def band_findings(scores: pd.DataFrame, rules: BandRules) -> tuple[str, ...]:
    chance = scores["band_probability"].dropna()
    unrated = f" Not rated: {count(len(scores) - len(chance), 'row')}." * (len(chance) < len(scores))
    return (
        f"{count(len(chance), 'row')} are in bands from 1 (worst) to {rules.bands} (best). A typical row's band has a "
        f"probability of {chance.median():.0%}.{unrated}",
    )
