"""The warnings on a table, its cards, its scores and its map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Indices
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count, listing, plural, shorten
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.flags import RowFlag
from anchormap.ratings.method import Method
from anchormap.ratings.preparation import CARD_ROWS, LEAST_CARD_ROWS, Measure
from anchormap.ratings.skill import LEAST_CHECKED
from anchormap.ratings.table import PreparedTable, Rows
from anchormap.workflows.organizing.summary import AtlasSummary
from anchormap.workflows.organizing.wording.evidence import careless_raters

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


def no_signal(summary: AtlasSummary, tables: dict[str, pd.DataFrame], cards: Sequence[Card]) -> Notice:
    """Why held-out ratings weren't predicted: too few of them to tell, or no pattern in them."""
    validation = tables[Tables.VALIDATION]
    if summary["evidence"]["kind"] == "choices":
        each = " ".join(careless_raters(tables))
        return Notice(Code.NO_SIGNAL, f"{each} So the scores, ranks and map below can't be relied on.")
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


def _map_notices(figures: dict[str, Any]) -> list[Notice]:
    notices = []
    if figures["second_axis_beyond_score"] < 0.3:
        message = "The map has nearly collapsed to a curve: it repeats the score, and shows little else."
        notices.append(Notice(Code.COLLAPSED_MAP, message))
    if figures.get("pieces", 1) > 1:
        message = f"The rows fall into {figures['pieces']} separate pieces. Distances between pieces mean nothing."
        notices.append(Notice(Code.PIECES, message))
    return notices


def atlas_notices(
    summary: AtlasSummary, scores: pd.DataFrame, evidence: Evidence, method: Method, prepared: PreparedTable
) -> list[Notice]:
    notices, noun = list(evidence.notices), prepared.layout.noun
    if "diagnostics" in summary:
        notices += _map_notices(summary["diagnostics"])
    elif not set(evidence.descriptors) <= set(scores):
        notices.append(NO_DESCRIPTORS)
    if method.no_workbook:
        notices.append(Notice(Code.NO_WORKBOOK, method.no_workbook))
    return [
        *notices,
        *flag_notices(scores, noun),
        *_sampling_notices(prepared.layout.measures, noun),
        *prepared.notices,
    ]
