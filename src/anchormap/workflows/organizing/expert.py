"""What the expert says of a deck's rows: ratings, labels or follow-up, read as evidence."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table, read_tables
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.cards import centroids
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.labels import read_labels, refuse_measure
from anchormap.ratings.reading import read_ratings
from anchormap.ratings.stated import group_means, read_group_weights
from anchormap.ratings.survival import survival_labels
from anchormap.settings import Reading, Source
from anchormap.survival.reading import read_outcome
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.settings import Expert, Stating

PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""


def as_deck(deck: object) -> Deck:
    if not isinstance(deck, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(deck).__name__}.")
    return deck.deck if isinstance(deck, Atlas) else deck


def deck_ratings(deck: Deck, ratings: Source, reading: Reading) -> Evidence:
    """Ratings as files or frames, or as a mapping from card to rating."""
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and "card" not in ratings):
        ratings = pd.DataFrame(list(ratings.items()), columns=["card", "rating"])
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables[Tables.CARD_GROUPS]["group"].unique())]
    worth = centroids(deck.prepared.worth[:, None], deck.card_list)[:, 0]
    return read_ratings(read_tables(ratings, reading, name="The ratings table"), deck.card_list, worth, shown)


def with_stated(evidence: Evidence, deck: Deck, settings: Stating) -> Evidence:
    """The evidence with the expert's group weights, if any were given."""
    if (given := settings.group_weights) is None:
        return evidence
    if isinstance(given, pd.Series) or (isinstance(given, Mapping) and np.ndim(given.get("group", 0)) == 0):
        given = pd.DataFrame(list(given.items()), columns=["group", "weight"])
    table, measures = read_table(given, settings, name="The table of group weights"), deck.prepared.layout.measures
    stated = read_group_weights(table, measures)
    notices = [*evidence.notices, *table.notices]
    if unweighted := [name for name, share in zip(group_means(measures)[0], stated, strict=True) if not share]:
        notices.append(Notice(Code.UNWEIGHTED, f"The stated weights give nothing to {listing(unweighted, most=8)}."))
    return replace(evidence, stated=stated, notices=tuple(notices))


def read_evidence(deck: Deck, expert: Expert) -> Evidence:
    return with_stated(_observed(deck, expert), deck, expert)


def _observed(deck: Deck, expert: Expert) -> Evidence:
    ratings, labels, seed = expert.ratings, expert.labels, expert.seed
    ways = (ratings is not None) + (labels is not None) + bool(expert.time)
    if ways > 1 or (not ways and expert.group_weights is None) or bool(expert.time) != bool(expert.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event; or --group-weights.")
    if not expert.time and (expert.entry or expert.weights or expert.strata):
        raise InputError("--entry, --weights and --strata describe follow-up. Give them with --time and --event.")
    if not ways:
        return Evidence("weights", (), np.empty((0, 1)))
    if ratings is not None:
        return deck_ratings(deck, ratings, expert)
    prepared = deck.prepared
    names, usable = [measure.name for measure in prepared.layout.measures], ~np.isnan(prepared.z).all(axis=1)
    if expert.time:
        for name in (expert.time, expert.event, expert.start, expert.entry, expert.weights, expert.strata):
            refuse_measure(name or "", names)
        table = read_table(prepared.rows.describing or {"id": prepared.rows.ids}, name=deck.summary["table"])
        table = replace(table, decimal=prepared.rows.decimal, missing=(*prepared.rows.missing, *expert.codes))
        read = read_outcome(table, expert)
        evidence = survival_labels(read.outcome, prepared.rows.ids, prepared.z, prepared.gaussian, seed=seed)
        return replace(evidence, notices=(*read.notices, *evidence.notices))
    table = read_table(labels, expert, name="The labels table")
    return read_labels(table, prepared.layout.join.ids, prepared.rows.ids, names, usable, prepared.worth, seed=seed)
