"""The warnings on a table, its cards and its scores, and what is said of the expert's files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector, sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.messages import Notice, count, listing, plural, say, shorten
from anchormap.organizing.asking.answers import FRAME
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.raters import numbered, rater_label
from anchormap.organizing.scoring.bands import RowFlag, ranked
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.field import FIELD_ROWS
from anchormap.organizing.scoring.measures import CARD_ROWS, LEAST_CARD_ROWS, Measure, standardise
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.skill import Skill, Verdict
from anchormap.organizing.scoring.table import PreparedTable, Rows
from anchormap.organizing.tuning import LEAST_CHECKED
from anchormap.survival.outcome import Outcome

SHEET_GUIDE = "How to rate"
"""A sheet of our own workbook, whose other sheets hold no ratings."""


def file_notices(table: Table) -> list[Notice]:
    """How an expert's file was read, without its name or its cells: either may tell whose it is."""
    notices = [notice for notice in table.notices if notice.code != Code.SHEET or SHEET_GUIDE not in notice.message]
    if notices:
        say(f"On reading {table.name}:", notices)
    return [Notice(each.code, f"In an expert's file: {Code(each.code).meaning.lower()}.") for each in notices]


def revision_notices(revised: pd.DataFrame, cards: Sequence[Card]) -> list[Notice]:
    if revised.empty:
        return []
    # A file's name may hold its rater's, so it is said on the terminal only.
    if files := [file for file in revised["file"].unique() if file not in ("", FRAME)]:
        say(f"Where a rater's answers differ, those in {listing(files, quote=False)} are the later, and stand.")
    message = (
        f"Took {count(len(revised), 'rating')} as the same rater's later answers: "
        f"{listing(cards[at].name for at in revised['card'].unique())}."
    )
    if not revised["is_named"].all():
        message += " If the files are from different people, name them in a `rater` column."
    return [Notice(Code.REVISED, message)]


def _survival_note(evidence: Evidence, outcome: Outcome) -> Notice:
    origin, end = evidence.about.get("origin"), evidence.about["horizon"]
    span = f"from {origin:g} up to {end:g}, if it is free of any event at {origin:g}" if origin else f"up to {end:g}"
    said = [f"The score is restricted mean survival: the time that a row is expected to stay free of the event, {span}"]
    if outcome.competing.any():
        said.append("A row that has a competing event first counts as free of this one to the end")
    if outcome.weight is not None:
        said.append("Rows count by their weights, so the score is the population's. Ranks are among the table's rows")
    if outcome.stratum is not None:
        said.append("Rows are compared only within strata, and each is scored as if in an average stratum")
    said.append(
        "It comes from a Cox model and assumes proportional hazards, since pseudo-values aren't valid with late "
        "entry, or in small or briefly followed strata. So held-out rows are checked by concordance alone"
        if evidence.relabel
        else "It assumes that censoring doesn't depend on the measures"
    )
    return Notice(Code.SURVIVAL, ". ".join(said) + ".")


def careless_raters(tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    faults = {
        Verdict.ONE_SIDED: "gave nearly the same answer to all {} questions",
        Verdict.RANDOM: "gave {} answers that follow no judgement better than a coin does",
        Verdict.TOO_FEW: "answered {}, too few to check; the page asks for about 30",
    }
    for line in numbered(tables, Tables.RATER_CHECKS).itertuples() if Tables.RATER_CHECKS in tables else ():
        if line.verdict in faults:
            yield f"{rater_label(line.rater)} {faults[line.verdict].format(line.answers)}."


def evidence_notices(evidence: Evidence, cards: int) -> Iterator[Notice]:
    """`cards` is the number in the deck."""
    if evidence.outcome is not None:
        yield _survival_note(evidence, evidence.outcome)
    is_all = evidence.choices and len(evidence.choices.signs) == evidence.about["choices"]
    if (careless := " ".join(careless_raters(evidence.tables))) and not is_all:
        yield Notice(Code.CARELESS, f"{careless} Those choices are left out of the scores.")
    if evidence.classes:
        places = ", ".join(f"{at} is '{name}'" for at, name in enumerate(evidence.classes, 1))
        yield Notice(Code.CLASSES, f"The score puts the classes in order ({places}), and each has a column of its own.")
    if evidence.descriptors:
        # The columns go unnamed, since a sheet may have one for each rater.
        message = (
            f"The ratings have {count(len(evidence.descriptors), 'further column')} of numbers, each with a `score_` "
            "column of its own in `scores`. A file without a `rating` rates by their mean."
        )
        yield Notice(Code.DESCRIPTORS, message)
    if evidence.is_rated and (blank := cards - len(evidence.cards)):
        yield Notice(Code.BLANK_CARDS, f"Skipped {count(blank, 'card')} without a rating, of {cards}.")
    if len(disputed := evidence.tables.get(Tables.DISPUTED_CARDS, pd.DataFrame())):
        yield Notice(Code.DISPUTED, f"The raters dispute {listing(disputed['card'], most=10)}.")
    if lost := evidence.unknown:
        message = f"Skipped {count(len(lost), 'label')} whose ids the deck lacks: {listing(lost, most=3)}."
        yield Notice(Code.UNKNOWN_IDS, message)
    if (kept := len(evidence.cards)) < evidence.sampled_from:
        among = f"{evidence.sampled_from:,} rows with {evidence.kind}"
        yield Notice(Code.SAMPLED, f"The score was fitted to a sample of {kept:,} of the {among}.")


def unweighted_notices(shares: Mapping[str, float]) -> list[Notice]:
    groups = [name for name, share in shares.items() if not share]
    return [Notice(Code.UNWEIGHTED, f"The stated weights give nothing to {listing(groups, most=8)}.")] if groups else []


ENOUGH_CARDS = Notice(Code.ENOUGH_CARDS, "More cards would hardly change the scores. You can stop here.")

NO_DESCRIPTORS = Notice(Code.DESCRIPTORS, "The paper's map gives the `score_` columns, so --no-map leaves them out.")


def _more_evidence(core: int, separate: int, rated: int, cards: int) -> str:
    if separate < LEAST_CHECKED:
        way_out = "without --cards" if core >= LEAST_CHECKED * LEAST_CARD_ROWS else "with --card-rows 1"
        return (
            f"{core:,} rows fill only {separate} separate cards of {core // separate}. "
            f"Make a new deck {way_out}: each card then shows fewer rows."
        )
    return "Rate the other cards." if cards >= max(LEAST_CHECKED, rated + 1) else "Add cards with `more-cards`."


def no_signal(kind: str, skill: Skill, tables: dict[str, pd.DataFrame], core: int, cards: Sequence[Card]) -> Notice:
    """Why held-out ratings weren't predicted: too few of them to tell, or no pattern in them.

    `kind` is that of the evidence, and `core` the number of core rows.
    """
    validation = tables[Tables.VALIDATION]
    if kind == "choices":
        each = " ".join(careless_raters(tables))
        return Notice(Code.NO_SIGNAL, f"{each} So the scores, ranks and map below can't be relied on.")
    checked, by_card = skill["held_out"], "card" in validation
    # Later rounds' cards overlap, so a small table has no more separate cards than its rows can fill.
    separate = max(core // CARD_ROWS, sum(card.round == 1 for card in cards))
    if min(checked, separate if by_card else checked) >= LEAST_CHECKED:
        return Notice(
            Code.NO_SIGNAL,
            "Held-out ratings could not be predicted from the measures any better than by their average. "
            "The scores, ranks and map below mean nothing: check that each rating belongs to its card or row.",
        )
    return Notice(
        Code.NO_SIGNAL,
        f"Too few {'cards' if by_card else 'rows'} could be held out to check the scores: {checked}, where about "
        f"{LEAST_CHECKED} separate ones are needed. The ratings may well be sound, "
        "but the scores and ranks are unconfirmed. "
        + (
            _more_evidence(core, separate, len(validation), len(cards))
            if kind == "ratings"
            else "Give outcomes or labels for more rows."
        ),
    )


def small_card_notices(members: Sequence[Indices], noun: str) -> list[Notice]:
    if (least := min(map(len, members))) >= CARD_ROWS:
        return []
    most = sum(map(len, members)) // CARD_ROWS
    message = (
        f"The table is small, so a card shows as few as {count(least, noun)}, and a rater may recognise them. "
        + f"For {most} cards of {CARD_ROWS}, give --card-rows {CARD_ROWS}." * (most >= 4)
    )
    return [Notice(Code.SMALL_CARDS, message.strip())]


def coverage_notices(rows: Rows, core: Indices, noun: str) -> list[Notice]:
    """Name the kinds of row that the cards hardly speak for."""
    missed = []
    for name, values in rows.describing.items():
        everyone, inside = pd.Series(values).value_counts(), pd.Series(values[core]).value_counts()
        for level, size in everyone[everyone >= max(30, len(values) / 20)].items():
            if inside.get(level, 0) < 0.15 * size * len(core) / len(values):
                missed.append(
                    f"{inside.get(level, 0)} of the {count(size, noun)} with {shorten(name)} {listing([level])}"
                )
    observed = (~np.isnan(rows.values)).sum(axis=1)
    notices = []
    if sparser := int((observed < observed[core].min()).sum()):
        message = (
            f"The cards are made from {plural(noun)} with at least {observed[core].min()} measures. They leave out "
            f"{count(sparser, noun)} with fewer, whose scores assume that they are to be judged alike."
        )
        notices.append(Notice(Code.COVERAGE, message))
    if missed:
        message = f"The cards hold {listing(missed, most=4, quote=False)}. Name such a column in --peers to cover it."
        notices.append(Notice(Code.COVERAGE, message))
    return notices


def spread_notices(usual: Sequence[Measure], whole: Sequence[Measure]) -> list[Notice]:
    """`whole` has every value in each measure's deviation."""
    pairs = ((own.name, own.coding.scale, every.coding.scale) for own, every in zip(usual, whole, strict=True))
    each = (f"'{name}' ({every:.3g}, or {own:.3g} with those damped)" for name, own, every in pairs if own != every)
    message = (
        f"A few extreme values set the standard deviation of {listing(each, most=4, quote=False)}, so other rows "
        "differ less there. If they are errors, correct them or give the dictionary's `low` and `high`."
    )
    return [Notice(Code.FAR_VALUES, message)]


def carried_notices(measures: Sequence[str]) -> list[Notice]:
    message = (
        f"Hardly any row still reports {listing(measures)}. A row that would gain by that keeps its earlier value. "
        "For a measure that was withdrawn for all, give --without and its name."
    )
    return [Notice(Code.WITHDRAWN, message)] if measures else []


def flag_notices(scores: pd.DataFrame, noun: str) -> list[Notice]:
    flags, notices = scores["flag"].value_counts(), []
    for flag, code, what in (
        (RowFlag.NO_MEASURES, Code.NO_MEASURES, "with no measure, and so no score"),
        (
            RowFlag.WITHHELD,
            Code.WITHHELD,
            "that would gain by no longer reporting a measure, whose earlier value counts",
        ),
        (RowFlag.FEW_MEASURES, Code.FEW_MEASURES, "with few measures, whose ranks say little"),
        (RowFlag.MISSING_GROUP, Code.MISSING_GROUPS, "with no measure of some group, for which the others stand in"),
        (RowFlag.UNUSUAL, Code.UNUSUAL_ROWS, "unlike all the well-reported ones"),
    ):
        if number := int(flags.get(flag, 0)):
            notices.append(Notice(code, f"Marked in the `flag` column: {count(number, noun)} {what}."))
    if flags.get(RowFlag.UNUSUAL, 0) > len(scores) / 4:
        notices.append(
            Notice(Code.DRIFT, f"Over a quarter of these {plural(noun)} are unlike any that the cards were made from.")
        )
    return notices


def _sampling_notices(measures: Sequence[Measure], noun: str) -> list[Notice]:
    if not (exact := [measure.name for measure in measures if measure.counts_as_exact]):
        return []
    which = "every measure" if len(exact) == len(measures) else listing(exact, most=4)
    message = (
        f"The intervals leave out sampling error in {which}: a rate from 20 cases counts as exact, like one from "
        f"2,000, so those of small {plural(noun)} are too narrow. Give `cases` or `standard_error` in the dictionary."
    )
    if steady := [measure.name for measure in measures if measure.precision and measure.counts_as_exact]:
        message += (
            f" Cases don't serve for {listing(steady, most=4)}, whose small {plural(noun)} scatter no more than "
            "large ones."
        )
    return [Notice(Code.SAMPLING_ERROR, message)]


def map_notices(beyond_score: float, pieces: int) -> list[Notice]:
    """`beyond_score` is the share of the second axis that the score doesn't predict."""
    notices = []
    if beyond_score < 0.3:
        message = "The map has nearly collapsed to a curve: it repeats the score, and shows little else."
        notices.append(Notice(Code.COLLAPSED_MAP, message))
    if pieces > 1:
        message = f"The rows fall into {pieces} separate pieces. Distances between pieces mean nothing."
        notices.append(Notice(Code.PIECES, message))
    return notices


SKEWED, MOST_SKEWED = 1.5, 10
"""A log-normal measure has this skewness when its ninth decile is three times its first. So many are tried."""
LEAST_PULL = 0.1
"""In standard deviations of the scores. The tail of a measure that is scaled by rank moves them by less."""


def _deciding(method: Method, rows: Rows) -> Iterator[tuple[int, int, float]]:
    """The measures whose long tail, beyond their last decile, makes over half of the variance among the tenth of the
    rows at that end of the ranking. Each comes with the sign of its skewness, and that decile."""
    skewness = pd.DataFrame(standardise(rows.values, method.measures)).skew().where(method.counts)
    score = method.bounded(method.unbounded(rows))
    for at in skewness.abs().loc[lambda own: own > SKEWED].nlargest(MOST_SKEWED).index:
        sign = int(np.sign(skewness[at])) * (method.measures[at].direction or 1)
        decile = float(np.nanquantile(rows.values[:, at], 0.5 + 0.4 * sign))
        pull = score - _scores_within(method, rows, at, sign, decile)
        end = np.argsort(-np.sign(pull.sum()) * score)[: max(len(score) // 10, 5)]
        spread = np.cov(score[end], pull[end])
        if spread[0, 1] > spread[0, 0] / 2 and np.abs(pull[end]).mean() > LEAST_PULL * score.std():
            yield at, sign, decile


def _scores_within(method: Method, rows: Rows, at: int, sign: int, bound: float) -> Vector:
    values = rows.values.copy()
    values[:, at] = sign * np.minimum(sign * values[:, at], sign * bound)
    return method.bounded(method.unbounded(replace(rows, values=values)))


def skew_notices(scores: pd.DataFrame, method: Method, prepared: PreparedTable) -> Iterator[Notice]:
    """One skewed measure that decides an end of the ranking, the row that it moves most, and what to do."""
    among = np.flatnonzero(scores["rank"].notna())
    if len(among) < 20:
        return
    for at, sign, decile in _deciding(method, prepared.rows.take(sample(among, FIELD_ROWS, seed=0))):
        measure, rows, rank = method.measures[at], prepared.rows.take(among), scores["rank"].to_numpy(float)[among]
        held = ranked(_scores_within(method, rows, at, sign, decile))
        row = int(np.argmax(np.abs(held - rank) * (sign * rows.values[:, at] > sign * decile)))
        end = "top" if held[row] > rank[row] else "bottom"
        takes_log = sign > 0 and not measure.transform and np.nanmin(prepared.rows.values[:, at]) > 0
        yield Notice(
            Code.SKEWED,
            f"One skewed measure, '{measure.name}', decides the order at the {end}. "
            f"If values {'above' if sign > 0 else 'below'} {measure.printed(decile)} counted as no more extreme, "
            f"{shorten(prepared.titles[among[row]], 50)} would rank {held[row]:,.0f} and not {rank[row]:,.0f}. "
            f"If that isn't meant, give it {'`log` as its `transform`, or ' * bool(takes_log)}"
            "the goalposts `worst` and `best` in the dictionary.",
        )


def atlas_notices(scores: pd.DataFrame, evidence: Evidence, method: Method, prepared: PreparedTable) -> list[Notice]:
    notices, noun = list(skew_notices(scores, method, prepared)), prepared.layout.noun
    if not set(evidence.descriptors) <= set(scores):
        notices.append(NO_DESCRIPTORS)
    if method.no_workbook:
        notices.append(Notice(Code.NO_WORKBOOK, method.no_workbook))
    return [
        *notices,
        *flag_notices(scores, noun),
        *_sampling_notices(prepared.layout.measures, noun),
        *prepared.notices,
    ]
