"""The findings of a deck and of an atlas. An atlas's are a sentence each, and its page opens with the first five."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.messages import count, listing, plural, shorten
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.raters import numbered, rater_label
from anchormap.organizing.deck import DeckSummary
from anchormap.organizing.scoring.bands import RowFlag, Unrated
from anchormap.organizing.scoring.declared import DeclaredIndex
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.field import Field
from anchormap.organizing.scoring.measures import group_label
from anchormap.organizing.scoring.method import Learned, Method
from anchormap.organizing.scoring.skill import Skill, Verdict
from anchormap.organizing.scoring.table import PreparedTable
from anchormap.pages.printing import print_risk

NAMED = 3
ByName = dict[str, pd.DataFrame]
FLAG_WORDS = {
    RowFlag.NO_MEASURES: "reports no measure",
    RowFlag.FEW_MEASURES: "reports few measures",
    RowFlag.UNUSUAL: "unlike the well-reported ones",
    RowFlag.MISSING_GROUP: "lacks a whole group",
}
_WHY_NOT = {
    Unrated.NO_SCORE: "report nothing that counts",
    Unrated.FEW_GROUPS: "report too few groups",
    Unrated.LACKS_GROUP: "lack a required group",
    Unrated.LIGHT: "lack groups that hold over a quarter of the weight",
    Unrated.SPARSE: "report too little to tell",
    Unrated.GUESS: "could as well be in another band",
}


def deck_findings(summary: DeckSummary, prepared: PreparedTable, cards: int) -> tuple[str, ...]:
    total, core, noun = summary["rows"]["total"], summary["rows"]["core"], prepared.layout.noun
    least = int((~np.isnan(prepared.rows.values[prepared.core])).sum(axis=1).min())
    return (
        f"{count(total, noun)} by {count(summary['measures'], 'measure')}, {summary['missing']:.0%} missing.",
        f"{cards} cards, one for each {noun}."
        if cards == core
        else f"{cards} cards, each the average of about {count(round(core / cards), noun)}. They hold {core:,} in "
        f"all, each of which reports at least {count(least, 'measure')}.",
        "Send the expert interview.html, which asks for about 30 choices between two, or cards.html beside it.",
    )


def round_findings(summary: DeckSummary, added: Sequence[Card]) -> tuple[str, ...]:
    return (
        f"Added {count(len(added), 'card')} to rate, {added[0].name} to {added[-1].name}.",
        f"The ratings so far leave {summary['doubt']:.1%} of the scores' variance in doubt; these should "
        f"bring it to {summary['expected_doubt']:.1%}.",
    )


def _surely(scores: pd.DataFrame, table: PreparedTable) -> str:
    def named(end: str) -> tuple[int, str]:
        rows = scores[scores["surely"] == end].sort_values("score", ascending=end == "bottom", kind="stable").index
        flags = {flag: f" [{words}]" for flag, words in FLAG_WORDS.items()}
        names = listing(
            (shorten(table.titles[row], 50) + flags.get(scores["flag"][row], "") for row in rows[:NAMED]), quote=False
        )
        return len(rows), "" if rows.empty else f" ({'such as ' * (len(rows) > NAMED)}{names})"

    (top, best), (bottom, worst), noun = named("top"), named("bottom"), table.layout.noun
    if not top and not bottom:
        return f"No {noun} is surely in the top band or the bottom one, by a chance of 95%."
    start = f"{count(top, noun)} {'is' if top == 1 else 'are'}" if top else f"No {noun} is"
    return f"{start} surely in the top band{best}, and {f'{bottom:,}' if bottom else 'none'} in the bottom one{worst}."


def _source(evidence: Evidence, noun: str) -> str:
    if evidence.is_exact:
        return "the stated weights"
    having = {"labels": " with a label", "survival": " with follow-up"}.get(evidence.kind, "")
    parts = [count(len(evidence.cards), noun if having else "rated card") + having] * bool(evidence.cards)
    parts += [f"{count(len(evidence.choices.signs), 'choice')} between two"] if evidence.choices else []
    return " and ".join(parts) + ", starting from the stated weights" * (evidence.stated is not None)


def _bands(scores: pd.DataFrame, field: Field) -> Iterator[str]:
    noun, reasons = field.table.layout.noun, scores["not_rated_because"].value_counts()
    if unrated := [(int(reasons[reason]), words) for reason, words in _WHY_NOT.items() if reason in reasons]:
        each = listing((f"{number:,} that {words}" for number, words in unrated), quote=False)
        rule = "" if field.rules.leaves_out_guesses else f" (a band needs {field.rules.needs})"
        yield f"Not rated, of these {plural(noun)}: {each}{rule}."


def _vetoes(tables: ByName, noun: str, digits: int) -> Iterator[str]:
    for line in tables.get(Tables.VETOES, pd.DataFrame()).itertuples():
        yield (
            f"The answers{'' if line.raters == 1 else ' of one rater'} show a veto on {group_label(line.group)}: where "
            f"{line.description}, as for {count(line.rows, noun)}, an otherwise average one loses "
            f"{line.loss * line.raters:,.{digits}f} points."
        )


def _declared(method: Method) -> Iterator[str]:
    """The same table and weights give other ranks under another method, so a reader is told which this is."""
    if not isinstance(method, DeclaredIndex):
        return
    used = [measure for measure, counts in zip(method.measures, method.counts, strict=True) if counts]
    posts = np.isfinite([measure.limits for measure in used])
    ends = "goalposts" if posts.all() else "goalposts or else its ends here" if posts.any() else "ends in this table"
    form = {
        "z": "as a z-score",
        "range": f"from 0 to 1 between its {ends}",
        "rank": "as a percentile rank",
        "none": "unscaled",
    }[method.scale]
    logged = listing([measure.label for measure in used if measure.transform], most=3, quote=False)
    top = listing(
        [group_label(group.name) for group in method.root.children if method.counts[group.columns].any()],
        most=4,
        quote=False,
    )
    yield (
        f"The score is the {method.mean} mean of {top}, with each measure {form}"
        f"{f', and {logged} on a log scale' if logged else ''}."
    )


def _weights(tables: ByName, evidence: Evidence) -> str:
    lines = tables[Tables.GROUP_WEIGHTS].query("weight > 0")
    shares = [f"{group_label(line.group)} ({line.weight:.0%})" for line in lines.itertuples()]
    if evidence.is_exact:
        return f"The weights are taken as exact: {listing(shares, most=7, quote=False)}."
    return f"The greatest weights go to {listing(shares[:3], quote=False)}."


def _accuracy(learned: Learned, validation: Skill, tables: ByName, noun: str, digits: int) -> Iterator[str]:
    by_card = "card" in tables[Tables.VALIDATION]
    if by_card and learned.row_accuracy:
        yield (
            f"Expect a rank correlation of about {learned.row_accuracy['spearman']:.2f} between the scores and the "
            f"expert's own view of the {plural(noun)}."
        )
    if "concordance" in validation:
        yield (
            f"The follow-up of held-out {plural(noun)} is ordered with a concordance of "
            f"{validation['concordance']:.2f}."
        )
    elif validation["error"] is not None:
        yield (
            f"Held-out {'cards' if by_card else plural(noun)} are predicted to within "
            f"{validation['error']:,.{digits}f} "
            f"on average, with a rank correlation of {validation['spearman']:.2f}."
        )
    checks = tables.get(Tables.RATER_CHECKS, pd.DataFrame(columns=Tables.RATER_CHECKS.columns))
    if (checks := checks[checks["verdict"] == Verdict.CONSISTENT])["repeated"].any():
        yield (
            f"Of {count(checks['repeated'].sum(), 'question')} that came again with the sides swapped, "
            f"{checks['contradicted'].sum() or 'none'} got the opposite answer."
        )


def _against_baselines(tables: ByName, evidence: Evidence, digits: int) -> Iterator[str]:
    def verdict(low: float, high: float) -> str:
        return "beat" if low > 0 else "did worse than" if high < 0 else "did not clearly beat"

    if len(lines := tables.get(Tables.BASELINES, pd.DataFrame())) > 1:
        verdicts = [
            f"{verdict(line.learned_gain_low, line.learned_gain_high)} {line.score} weights ({line.error:,.{digits}f})"
            for line in lines[:-1].itertuples()
        ]
        source = "cards" if evidence.is_rated else "outcomes"
        yield f"With a held-out error of {lines['error'].iloc[-1]:,.{digits}f}, the {source} {' and '.join(verdicts)}."


def _departures(tables: ByName, evidence: Evidence) -> str:
    lines = tables[Tables.STATED_WEIGHTS].query("departs")
    source = "ratings" if evidence.is_rated else "outcomes" if evidence.cards else "choices"
    if lines.empty:
        return f"The {source} don't clearly depart from the stated weight of any group."
    gaps = (
        f"{group_label(line.group)} has a weight of {line.learned:.0%} (stated {line.stated:.0%})"
        for line in lines.itertuples()
    )
    return f"The {source} depart from the stated weights: {listing(gaps, most=7, quote=False)}."


def _sensitivity(tables: ByName, noun: str) -> Iterator[str]:
    ways = {
        "quarter": "whichever one weight moves by a quarter",
        "equal": "under equal weights",
        "left_out": "whichever one group is left out",
        "gaps": "when gaps are treated the other way",
    }
    lines = tables.get(Tables.SENSITIVITY, pd.DataFrame())
    kept = {words: lines[f"keeps_{way}"].dropna() for way, words in ways.items() if f"keeps_{way}" in lines}
    if shares := [f"{own.mean():.0%} {words}" for words, own in kept.items() if len(own)]:
        yield f"Of the rated {plural(noun)}, these keep their band: {listing(shares, quote=False)}."


def _raters(learned: Learned, tables: ByName) -> Iterator[str]:
    if learned.raters_disagree:
        own = numbered(tables, Tables.RATER_WEIGHTS).groupby("rater").head(1)
        firsts = (f"{group_label(x.group)} ({x.weight:.0%}) for {rater_label(x.rater)}" for x in own.itertuples())
        how = f": what counts most is {listing(firsts, most=4, quote=False)}" * (own["group"].nunique() > 1)
        yield f"The raters judge differently, so the score is their mean and the intervals span them{how}."


def _agreement(evidence: Evidence, tables: ByName) -> Iterator[str]:
    if Tables.RATERS in tables and tables[Tables.RATERS]["spearman"].notna().any():
        yield (
            f"The {evidence.about['raters']} raters agree with a mean rank correlation of "
            f"{tables[Tables.RATERS]['spearman'].mean():.2f}, and dispute "
            f"{count(len(tables[Tables.DISPUTED_CARDS]), 'card')}."
        )


def _rank_ranges(tables: ByName, noun: str) -> Iterator[str]:
    """The interval beside the range under other choices, since either alone looks surer than the rank is."""
    scores, chance = tables[Tables.SCORES], tables[Tables.SCORES]["band_probability"].dropna()
    rows, clauses = chance.index if len(chance) else scores["rank"].dropna().index, []
    if rows.empty:
        return
    if width := (scores["rank_high"] - scores["rank_low"])[rows].median():
        clauses.append(f"has a 90% interval that spans {count(round(width) + 1, 'place')}")
    if Tables.SENSITIVITY in tables:
        moves = (tables[Tables.SENSITIVITY]["rank_high"] - tables[Tables.SENSITIVITY]["rank_low"])[rows].dropna()
        clauses += (
            [f"ranges over {count(round(moves.median()) + 1, 'place')} under other choices"] if len(moves) else []
        )
    if clauses:
        band = f" Its band has a probability of {print_risk(chance.median())}." if width and len(chance) else ""
        among = f"{'rated ' * bool(len(chance))}{noun}'s rank among {scores['rank'].count():,}"
        yield f"A typical {among} {', and '.join(clauses)}.{band}"


def atlas_findings(
    evidence: Evidence, learned: Learned, skill: Skill, tables: ByName, field: Field, *, is_sound: bool
) -> tuple[str, ...]:
    scores, noun = tables[Tables.SCORES], field.table.layout.noun
    chance = scores["band_probability"].dropna()
    scored, digits = scores["score"].dropna(), max(0, 1 - int(np.floor(np.log10(np.ptp(evidence.scale)))))
    got = f"{len(scored):,} of {count(len(scores), noun)} got a score from {_source(evidence, noun)}"
    if not is_sound:
        return f"{got}.", *_agreement(evidence, tables)
    low, high = scored.quantile([0.25, 0.75])
    if evidence.is_exact and high > low:
        digits = max(digits, 1 - int(np.floor(np.log10(high - low))))
    # Whether asking was worth it belongs on the first screen: the nearest thing to an answer goes there.
    worth = [
        *_against_baselines(tables, evidence, digits + 1),
        *([_departures(tables, evidence)] if evidence.stated is not None and not evidence.is_exact else []),
        *_accuracy(learned, skill, tables, noun, digits),
    ]
    return (
        _surely(scores, field.table),
        f"{got}, and {len(chance):,} a band from 1 (worst) to {field.rules.bands} (best).",
        *worth[:1],
        *_bands(scores, field),
        *_vetoes(tables, noun, digits),
        *_raters(learned, tables),
        *_declared(learned.method),
        _weights(tables, evidence),
        *_rank_ranges(tables, noun),
        *worth[1:],
        *_sensitivity(tables, noun),
        *_agreement(evidence, tables),
        f"The middle half of the scores lie between {low:,.{digits}f} and {high:,.{digits}f}.",
    )
