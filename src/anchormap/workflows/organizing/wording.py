"""All that organize says in sentences: its findings and its warnings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Indices
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing, shorten
from anchormap.ratings.authors import rater_label
from anchormap.ratings.bands import BandRules
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.preparation import CARD_ROWS, LEAST_CARD_ROWS, Measure, group_label
from anchormap.ratings.raters import numbered
from anchormap.workflows.organizing.deck import Rows
from anchormap.workflows.organizing.scores import RowFlag
from anchormap.workflows.organizing.summary import AtlasSummary, DeckSummary, Diagnostics

_SOURCES = {"ratings": ("rated card", ""), "labels": ("row", " with a label"), "survival": ("row", " with follow-up")}

LEAST_CHECKED = 12
"""With fewer held-out ratings than this, even a careful rater often fails the test of skill."""
ENOUGH_CARDS = Notice(Code.ENOUGH_CARDS, "More cards would hardly change the scores. You can stop here.")


def _more_evidence(core: int, separate: int, rated: int, cards: int) -> str:
    if separate < LEAST_CHECKED:
        way_out = "without --cards" if core >= LEAST_CHECKED * LEAST_CARD_ROWS else "with --card-rows 1"
        return (
            f"{core:,} rows fill only {separate} separate cards of {core // separate}. "
            f"Make a new deck {way_out}: each card then shows fewer rows."
        )
    return "Rate the other cards." if cards >= max(LEAST_CHECKED, rated + 1) else "Add cards with `more-cards`."


def no_signal(summary: AtlasSummary, validation: pd.DataFrame, cards: Sequence[Card]) -> Notice:
    """Why held-out ratings weren't predicted: too few of them to tell, or no pattern in them."""
    checked, core, by_card = summary["validation"]["held_out"], summary["rows"]["core"], "card" in validation
    # Later rounds' cards overlap, so a small table has no more separate cards than its rows can fill.
    separate = max(core // CARD_ROWS, sum(card.round == 1 for card in cards))
    if min(checked, separate if by_card else checked) >= LEAST_CHECKED:
        return Notice(
            Code.NO_SIGNAL,
            "Held-out ratings could not be predicted from the measures any better than by their average. "
            "The scores, ranks and map below mean nothing: check that each rating belongs to its card or row.",
        )
    is_rated = summary["evidence"]["kind"] == "ratings"
    return Notice(
        Code.NO_SIGNAL,
        f"Too few {'cards' if by_card else 'rows'} could be held out to check the scores: {checked}, where about "
        f"{LEAST_CHECKED} separate ones are needed. The ratings may well be sound, "
        "but the scores and ranks are unconfirmed. "
        + (
            _more_evidence(core, separate, len(validation), len(cards))
            if is_rated
            else "Give outcomes or labels for more rows."
        ),
    )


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
    return (
        count(len(evidence.cards), noun)
        + having
        + ("" if evidence.stated is None else ", starting from the stated weights")
    )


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
    source = "cards" if evidence.kind == "ratings" else "outcomes"
    return [f"With a held-out error of {lines['error'].iloc[-1]:,.{digits}f}, the {source} {' and '.join(verdicts)}."]


def _departures(tables: dict[str, pd.DataFrame], evidence: Evidence) -> list[str]:
    if evidence.stated is None:
        return []
    lines, source = (
        tables[Tables.STATED_WEIGHTS].query("departs"),
        "ratings" if evidence.kind == "ratings" else "outcomes",
    )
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


def small_card_notices(members: Sequence[Indices]) -> list[Notice]:
    if (least := min(map(len, members))) >= CARD_ROWS:
        return []
    most = sum(map(len, members)) // CARD_ROWS
    message = (
        f"The table is small, so a card shows as few as {count(least, 'row')}, and a rater may recognise them. "
        + f"For {most} cards of {CARD_ROWS}, give --card-rows {CARD_ROWS}." * (most >= 4)
    )
    return [Notice(Code.SMALL_CARDS, message.strip())]


def coverage_notices(rows: Rows, core: Indices) -> list[Notice]:
    """Name the kinds of row that the cards hardly speak for."""
    missed = []
    for name, values in rows.describing.items():
        everyone, inside = pd.Series(values).value_counts(), pd.Series(values[core]).value_counts()
        for level, size in everyone[everyone >= max(30, len(values) / 20)].items():
            if inside.get(level, 0) < 0.15 * size * len(core) / len(values):
                missed.append(f"{inside.get(level, 0)} of the {size:,} rows with {shorten(name)} {listing([level])}")
    observed = (~np.isnan(rows.values)).sum(axis=1)
    notices = []
    if sparser := int((observed < observed[core].min()).sum()):
        message = (
            f"The cards are made from rows with at least {observed[core].min()} measures. They leave out "
            f"{count(sparser, 'row')} with fewer, whose scores assume that they are to be judged alike."
        )
        notices.append(Notice(Code.COVERAGE, message))
    if missed:
        message = f"The cards hold {listing(missed, most=4, quote=False)}. Name such a column in --peers to cover it."
        notices.append(Notice(Code.COVERAGE, message))
    return notices


def flag_notices(scores: pd.DataFrame) -> list[Notice]:
    flags, notices = scores["flag"].value_counts(), []
    for flag, code, what in (
        (RowFlag.NO_MEASURES, Code.NO_MEASURES, "with no measure, and so no score"),
        (RowFlag.FEW_MEASURES, Code.FEW_MEASURES, "with few measures, whose ranks say little"),
        (RowFlag.MISSING_GROUP, Code.MISSING_GROUPS, "with no measure of some group, which is then only estimated"),
        (RowFlag.UNUSUAL, Code.UNUSUAL_ROWS, "far from every row that the cards were made from"),
    ):
        if number := int(flags.get(flag, 0)):
            notices.append(Notice(code, f"Marked in the `flag` column: {count(number, 'row')} {what}."))
    if flags.get(RowFlag.UNUSUAL, 0) > len(scores) / 4:
        notices.append(Notice(Code.DRIFT, "Over a quarter of these rows are unlike any that the cards were made from."))
    return notices


def sampling_notices(measures: Sequence[Measure]) -> list[Notice]:
    if not (exact := [measure.name for measure in measures if measure.counts_as_exact]):
        return []
    which = "every measure" if len(exact) == len(measures) else listing(exact, most=4)
    message = (
        f"The intervals leave out sampling error in {which}: a rate from 20 cases counts as exact, like one from "
        "2,000, so those of small rows are too narrow. Give `cases` or `standard_error` in the dictionary."
    )
    if steady := [measure.name for measure in measures if measure.precision and measure.counts_as_exact]:
        message += (
            f" Cases don't serve for {listing(steady, most=4)}, whose small rows scatter no more than large ones."
        )
    return [Notice(Code.SAMPLING_ERROR, message)]


def map_notices(figures: Diagnostics) -> list[Notice]:
    notices = []
    if figures["second_axis_beyond_score"] < 0.3:
        message = "The map has nearly collapsed to a curve: it repeats the score, and shows little else."
        notices.append(Notice(Code.COLLAPSED_MAP, message))
    if figures["pieces"] > 1:
        message = f"The rows fall into {figures['pieces']} separate pieces. Distances between pieces mean nothing."
        notices.append(Notice(Code.PIECES, message))
    return notices
