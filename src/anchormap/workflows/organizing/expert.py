"""What the expert says of a deck's rows: ratings, labels or follow-up, read as evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import is_path, read_table
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing, say
from anchormap.ratings.answers import FRAME, read_answers, table_answers
from anchormap.ratings.cards import centroids
from anchormap.ratings.evidence import Evidence, stated_classes
from anchormap.ratings.labels import read_labels, refuse_measure
from anchormap.ratings.reading import merge_answers, rated_evidence
from anchormap.ratings.stated import group_means, read_group_weights
from anchormap.ratings.survival import survival_labels
from anchormap.settings import Reading, Source
from anchormap.survival.reading import read_outcome
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.settings import Expert, Stating

PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""
SHEET_GUIDE = "How to rate"
"""A sheet of our own workbook, whose other sheets hold no ratings."""


def as_deck(result: object) -> Deck:
    """The deck, with every rating that the result holds."""
    if not isinstance(result, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(result).__name__}.")
    deck = result.deck if isinstance(result, Atlas) else result
    rated = next((each for each in (result, deck) if Tables.RATINGS in each.tables), None)
    if deck.answers is not None or rated is None:
        return deck
    return deck.storing(table_answers(rated.tables[Tables.RATINGS], deck.card_list, stated_classes(rated.warnings)))


def _unnamed(table: Table) -> list[Notice]:
    """How an expert's file was read, without its name or its cells: either may tell whose it is."""
    notices = [notice for notice in table.notices if notice.code != Code.SHEET or SHEET_GUIDE not in notice.message]
    if notices:
        say(f"On reading {table.name}:", notices)
    return [Notice(each.code, f"In an expert's file: {Code(each.code).meaning.lower()}.") for each in notices]


def _sources(ratings: Source | Sequence[Source] | None) -> Sequence[Source]:
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and "card" not in ratings):
        return [pd.DataFrame(list(ratings.items()), columns=["card", "rating"])]
    return () if ratings is None else ratings if isinstance(ratings, list | tuple) else [ratings]


def deck_ratings(deck: Deck, ratings: Source, reading: Reading, withdraw: Sequence[str] = ()) -> Evidence:
    """The deck's stored ratings, and any more as files or frames, or as a mapping from card to rating."""
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables[Tables.CARD_GROUPS]["group"].unique())]
    files, notices = [], []
    for source in _sources(ratings):
        table = read_table(source, reading, name=FRAME)
        files.append(read_answers(table, Path(source) if is_path(source) else None, deck.card_list, shown))
        notices += _unnamed(table)
    answers, revisions = merge_answers(deck.answers, files, withdraw, deck.card_list)
    evidence = rated_evidence(answers, deck.card_list, centroids(deck.prepared.worth[:, None], deck.card_list)[:, 0])
    return replace(evidence, notices=(*notices, *revisions, *evidence.notices))


def with_stated(evidence: Evidence, deck: Deck, settings: Stating) -> Evidence:
    """The evidence with the expert's group weights, if any were given."""
    if (given := settings.group_weights) is None:
        return evidence
    if isinstance(given, pd.Series) or (isinstance(given, Mapping) and np.ndim(given.get("group", 0)) == 0):
        given = pd.DataFrame(list(given.items()), columns=["group", "weight"])
    table, measures = read_table(given, settings, name="The table of group weights"), deck.prepared.layout.measures
    stated = read_group_weights(table, measures)
    notices = [*evidence.notices, *_unnamed(table)]
    if unweighted := [name for name, share in zip(group_means(measures)[0], stated, strict=True) if not share]:
        notices.append(Notice(Code.UNWEIGHTED, f"The stated weights give nothing to {listing(unweighted, most=8)}."))
    return replace(evidence, stated=stated, notices=tuple(notices))


def read_evidence(deck: Deck, expert: Expert) -> Evidence:
    return with_stated(_observed(deck, expert), deck, expert)


def _observed(deck: Deck, expert: Expert) -> Evidence:
    ratings, labels, seed = expert.ratings, expert.labels, expert.seed
    is_alone = labels is None and not expert.time and expert.group_weights is None
    is_rated = ratings is not None or bool(expert.withdrawn) or (is_alone and deck.answers is not None)
    ways = is_rated + (labels is not None) + bool(expert.time)
    if ways > 1 or (not ways and expert.group_weights is None) or bool(expert.time) != bool(expert.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event; or --group-weights.")
    if not expert.time and (expert.entry or expert.weights or expert.strata):
        raise InputError("--entry, --weights and --strata describe follow-up. Give them with --time and --event.")
    if not ways:
        return Evidence("weights", (), np.empty((0, 1)))
    if is_rated:
        return deck_ratings(deck, ratings, expert, expert.withdrawn)
    prepared = deck.prepared
    names, usable = [measure.name for measure in prepared.layout.measures], ~np.isnan(prepared.z).all(axis=1)
    if expert.time:
        for name in (expert.time, expert.event, expert.start, expert.entry, expert.weights, expert.strata):
            refuse_measure(name or "", names)
        table = read_table(
            prepared.rows.describing or {"id": prepared.rows.ids}, Reading(real=expert.real), name=deck.summary["table"]
        )
        table = replace(table, decimal=prepared.rows.decimal, missing=(*prepared.rows.missing, *expert.codes))
        read = read_outcome(table, expert)
        evidence = survival_labels(read.outcome, prepared.rows.ids, prepared.z, prepared.gaussian, seed=seed)
        return replace(evidence, notices=(*read.notices, *evidence.notices))
    table = read_table(labels, expert, name="The labels table")
    evidence = read_labels(table, prepared.layout.join.ids, prepared.rows.ids, names, usable, prepared.worth, seed=seed)
    return replace(evidence, notices=(*_unnamed(table), *evidence.notices))
