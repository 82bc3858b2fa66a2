"""Several raters: their pooled ratings, their agreement, and the cards that they dispute."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables
from anchormap.ratings.authors import rater_numbers, said_by_raters
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, rating_scale

RATER_TABLES = (Tables.RATINGS, Tables.RATERS, Tables.DISPUTED_CARDS, Tables.RATER_CHOICES, Tables.RATER_CHECKS)
DISPUTE = 1 / 3
"""Raters dispute a card if, apart from being harsh or kind, they differ by this share of the range."""


def leniency(ratings: pd.DataFrame) -> pd.Series:
    """How much kinder each rater (column) is than the others, judged on the cards that they share."""
    shared = ratings[ratings.count(axis=1) > 1]
    offsets = pd.Series(0.0, ratings.columns)
    for _ in range(50 if len(shared) else 0):
        offsets = shared.sub((shared - offsets).mean(axis=1), axis=0).mean().fillna(0)
    return offsets - offsets.mean()


def agreement(ratings: pd.DataFrame) -> pd.DataFrame:
    """For each pair of raters: the cards they share, Spearman's correlation, and their mean difference."""
    correlation = ratings.corr("spearman", min_periods=3)
    pairs = [(a, b) for at, a in enumerate(ratings) for b in ratings.columns[at + 1 :]]
    gaps = [(ratings[a] - ratings[b]).dropna().abs() for a, b in pairs]
    lines = [(a, b, len(gap), correlation[a][b], gap.mean()) for (a, b), gap in zip(pairs, gaps, strict=True)]
    return pd.DataFrame(lines, columns=["rater", "other_rater", "cards", "spearman", "mean_difference"])


def numbered(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """A table of raters as a report may show it: with their numbers for their names, and in that order."""
    table, numbers = (
        tables[name],
        rater_numbers(said_by_raters(tables.get(Tables.RATINGS), tables.get(Tables.RATER_CHOICES))),
    )
    columns = [column for column in ("rater", "other_rater") if column in table]
    table = table.copy()
    table[columns] = np.sort(table[columns].map(numbers.__getitem__).to_numpy(int), axis=1)
    return table.sort_values(columns, kind="stable")


def pool_raters(lines: pd.DataFrame, values: Matrix, cards: Sequence[Card]) -> Evidence:
    """One line of values for each rated card. `lines` are the answers behind `values`, with `rating` as a number."""
    ratings = lines.pivot(index="card", columns="rater", values="rating")
    levelled = ratings - leniency(ratings)
    pooled = np.array(pd.DataFrame(values).groupby(lines["card"].to_numpy()).mean())
    pooled[:, 0] = levelled.mean(axis=1).clip(*rating_scale(lines["rating"].to_numpy()))
    names = np.array([card.name for card in cards], dtype=object)
    given = lines[["card", "rater", "rating", "rater_number"]].sort_values(["card", "rater"], ignore_index=True)
    tables: dict[str, pd.DataFrame] = {Tables.RATINGS: given.assign(card=names[given["card"]])}
    if ratings.shape[1] > 1:
        tables[Tables.RATERS] = agreement(ratings)
        spread = levelled.max(axis=1) - levelled.min(axis=1)
        disputed = ratings[spread >= DISPUTE * np.ptp(lines["rating"].to_numpy())]
        ranges = {"card": names[disputed.index], "lowest": disputed.min(axis=1), "highest": disputed.max(axis=1)}
        tables[Tables.DISPUTED_CARDS] = pd.DataFrame(ranges).reset_index(drop=True)
    about: dict[str, str | float] = {"raters": ratings.shape[1], "rated_cards": len(ratings)}
    return Evidence("ratings", tuple(cards[at] for at in ratings.index), pooled, tables=tables, about=about)
