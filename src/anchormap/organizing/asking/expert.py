"""What the expert says of a deck's rows: ratings, labels or follow-up, read as evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.files.reader import is_path, read_table
from anchormap.messages import InputError, Notice
from anchormap.options import several
from anchormap.organizing.asking.answers import FRAME, holds_choices, read_answers, read_choices
from anchormap.organizing.asking.cards import centroids
from anchormap.organizing.asking.labels import read_group_weights, read_labels, refuse_measure, survival_labels
from anchormap.organizing.asking.reading import Answers, merge_answers, rated_evidence
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.cautions import evidence_notices, file_notices, revision_notices, unweighted_notices
from anchormap.organizing.deck import Deck
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.measures import group_columns
from anchormap.organizing.scoring.population import Population, make_population
from anchormap.organizing.scoring.skill import with_choices
from anchormap.organizing.scoring.table import measure_columns
from anchormap.organizing.settings import Expert, Stating
from anchormap.settings import Reading, Source
from anchormap.survival.leaks import leak_notices
from anchormap.survival.reading import read_outcome

PERCENTILE = "{} (percentile)"
"""The heading under which a workbook shows a group beside the ratings."""


def as_deck(result: object) -> Deck:
    if not isinstance(result, Deck | Atlas):
        raise InputError(f"This needs a deck of cards, as `cards` makes it, and got: {type(result).__name__}.")
    return result.deck if isinstance(result, Atlas) else result


def _sources(ratings: Source | Sequence[Source] | None) -> Sequence[Source]:
    if isinstance(ratings, pd.Series) or (isinstance(ratings, Mapping) and not {"card", "choice"} & set(ratings)):
        return [pd.DataFrame(list(ratings.items()), columns=["card", "rating"])]
    return () if ratings is None else ratings if isinstance(ratings, list | tuple) else [ratings]


def deck_ratings(
    deck: Deck, ratings: Source, reading: Reading, withdraw: Sequence[str] = (), population: Population | None = None
) -> Evidence:
    """The deck's stored ratings and choices, and any more as files or frames, or as a mapping from card to rating."""
    shown = [*deck.cards.columns, *map(PERCENTILE.format, deck.tables[Tables.CARD_GROUPS]["group"].unique())]
    rated, chosen, notices, cards = [], [], [], deck.card_list
    for source in _sources(ratings):
        table = read_table(source, reading, name=FRAME)
        if holds_choices(table):
            chosen.append(read_choices(table, deck.interview))
        else:
            rated.append(read_answers(table, Path(source) if is_path(source) else None, cards, shown))
        notices += file_notices(table)
    (answers, choices), revised = merge_answers(Answers(deck.answers, deck.choices), rated, chosen, withdraw, cards)
    evidence = Evidence("choices")
    if answers is not None:
        evidence = rated_evidence(answers, cards, centroids(deck.prepared.worth[:, None], cards)[:, 0])
    if choices is not None:
        has_weights = isinstance(reading, Stating) and reading.group_weights is not None
        population = population or make_population(deck.prepared, 0)
        evidence = with_choices(evidence, choices, deck.interview, population, has_weights=has_weights)
    return _noted(evidence, deck, [*notices, *revision_notices(revised, cards)])


def with_stated(evidence: Evidence, deck: Deck, settings: Stating) -> Evidence:
    """The evidence with the expert's group weights, if any were given."""
    if (given := settings.group_weights) is None:
        return evidence
    if isinstance(given, pd.Series) or (isinstance(given, Mapping) and np.ndim(given.get("group", 0)) == 0):
        given = pd.DataFrame(list(given.items()), columns=["group", "weight"])
    table, measures = read_table(given, settings, name="The table of group weights"), deck.prepared.layout.measures
    stated = read_group_weights(table, measures)
    unweighted = unweighted_notices(dict(zip(group_columns(measures), stated, strict=True)))
    return replace(evidence, stated=stated, notices=(*evidence.notices, *file_notices(table), *unweighted))


def _noted(evidence: Evidence, deck: Deck, first: Sequence[Notice]) -> Evidence:
    return replace(evidence, notices=(*first, *evidence_notices(evidence, len(deck.card_list))))


def _follow_up(deck: Deck, population: Population, expert: Expert) -> Evidence:
    for name in (expert.time, expert.event, expert.start, expert.entry, expert.weights, expert.strata):
        refuse_measure(name or "", population.measures)
    rows = deck.prepared.rows
    table = read_table(rows.describing or {"id": rows.ids}, Reading(real=expert.real), name=deck.summary["table"])
    read = read_outcome(replace(table, decimal=rows.decimal, missing=(*rows.missing, *expert.codes)), expert)
    columns = measure_columns(rows, population.measures)
    vouched = read_table({each.name: [0] for each in columns}, name="The deck").find_all(expert.vouch, "--vouch")
    suspects = [each for each in columns if each.name not in vouched]
    leaks = leak_notices(suspects, read.outcome, np.argsort(rows.ids, kind="stable"))
    return _noted(survival_labels(read.outcome, population), deck, [*leaks, *read.notices])


def read_evidence(deck: Deck, population: Population, expert: Expert) -> Evidence:
    ratings, labels = expert.ratings, expert.labels
    is_alone = labels is None and not expert.time and expert.group_weights is None
    is_rated = ratings is not None or bool(several(expert.withdraw)) or (is_alone and bool(deck.raters))
    ways = is_rated + (labels is not None) + bool(expert.time)
    if ways > 1 or (not ways and expert.group_weights is None) or bool(expert.time) != bool(expert.event):
        raise InputError("Give one of --ratings, --labels, or --time with --event; or --group-weights.")
    if not expert.time and (expert.entry or expert.weights or expert.strata):
        raise InputError("--entry, --weights and --strata describe follow-up. Give them with --time and --event.")
    evidence = Evidence("weights")
    if is_rated:
        evidence = deck_ratings(deck, ratings, expert, several(expert.withdraw), population)
    elif expert.time:
        evidence = _follow_up(deck, population, expert)
    elif labels is not None:
        if isinstance(labels, pd.Series | pd.DataFrame) and not pd.api.types.is_numeric_dtype(labels.index):
            labels = labels.reset_index() if np.ndim(labels) == 1 or labels.shape[1] == 1 else labels
        table = read_table(labels, expert, name="The labels table")
        evidence = _noted(read_labels(table, population), deck, file_notices(table))
    return with_stated(evidence, deck, expert)
