"""Several raters: their pooled ratings, their agreement, and the cards that they dispute."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.messages import InputError, listing
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.scoring.evidence import (
    Evidence,
    are_ordered,
    number_or_class,
    ordered_classes,
    rating_scale,
    require_variety,
)

LEAST_RATED = 4


def rater_label(number: float) -> str:
    return f"Rater {number:.0f}"


def rater_numbers(ratings: pd.DataFrame | None, choices: pd.DataFrame | None) -> dict[str, int]:
    """Raters keep their numbers, and new ones follow in the order of their answers' digests.

    The order of names, or of files, would tell anyone who knows the panel who is who.
    """
    parts = [] if ratings is None else [ratings.sort_values("card", kind="stable").rename(columns={"rating": "said"})]
    parts += [] if choices is None else [choices.assign(said=choices["choice"] + choices["a"])]
    columns = ["rater", "rater_number", "said"]
    said = pd.DataFrame([line for own in parts for line in own.reindex(columns=columns).to_numpy()], columns=columns)
    given = said.dropna(subset="rater_number").groupby("rater")["rater_number"].min()
    digests = {
        str(name): hashlib.sha256(str(own["said"].tolist()).encode()).digest()
        for name, own in said[~said["rater"].isin(given.index)].groupby("rater")
    }
    new = zip(sorted(digests, key=digests.__getitem__), count(1 + int(max(given, default=0))))
    return {str(name): int(number) for name, number in given.items()} | dict(new)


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
    table, numbers = tables[name].copy(), rater_numbers(tables.get(Tables.RATINGS), tables.get(Tables.RATER_CHOICES))
    columns = [column for column in ("rater", "other_rater") if column in table]
    table[columns] = np.sort(table[columns].map(numbers.__getitem__).to_numpy(int), axis=1)
    return table.sort_values(columns, kind="stable")


def _pooled(lines: pd.DataFrame, values: Matrix, cards: Sequence[Card]) -> Evidence:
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


def descriptor_columns(answers: pd.DataFrame) -> list[str]:
    return [name for name in answers if name.startswith("score_") and answers[name].notna().any()]


def _refuse_mixture(lines: pd.DataFrame) -> None:
    is_number = pd.to_numeric(lines["rating"], errors="coerce").notna()
    if is_number.any() and not is_number.all():
        numbers, classes = (listing(lines["rater"][own].unique()) for own in (is_number, ~is_number))
        raise InputError(
            f"The ratings of {numbers} are numbers, and those of {classes} are classes such as "
            f"'{lines['rating'][~is_number].iloc[0]}'. Use one or the other: --withdraw takes out stored ones."
        )


def _refuse_slips(lines: pd.DataFrame) -> None:
    """A 77 among ratings from 1 to 10 is a slip of the finger, and would outweigh all the others."""
    outside = lines["rating"][(lines["rating"] < 0) | (lines["rating"] > 10)]
    inside = lines["rating"].drop(outside.index)
    if 0 < len(outside) <= len(lines) / 10 and inside.max() - inside.min() >= 3 and outside.abs().max() >= 20:
        raise InputError(
            f"Nearly all ratings are from 1 to 10, but {listing(outside.map('{:g}'.format))} is not. Correct it."
        )


def rated_evidence(answers: pd.DataFrame, cards: Sequence[Card], worth: Vector) -> Evidence:
    """Pool the answers. `worth` is each card's standing on the directed measures, which orders classes."""
    lines = answers[answers["rating"] != ""]
    _refuse_mixture(lines)
    rating = number_or_class(Table("the ratings", {"rating": pa.array(list(lines["rating"]), pa.string())}), "rating")
    if rating.levels is not None and not are_ordered(rating.levels) and np.isnan(worth).all():
        raise InputError(
            f"Nothing tells which of the classes {listing(rating.levels)} is best, since no measure has a "
            "direction. Rate by numbers, or by words such as poor and good."
        )
    (values, classes), descriptors = ordered_classes(rating, worth[lines["card"]]), descriptor_columns(lines)
    lines = lines.assign(rating=values[:, 0])
    require_variety(values[:, 0], "ratings", LEAST_RATED)
    _refuse_slips(lines)
    pooled = _pooled(lines, np.column_stack([values, lines[descriptors].to_numpy(float)]), cards)
    require_variety(pooled.values[:, 0], "rated cards", LEAST_RATED)
    return replace(pooled, classes=classes, descriptors=tuple(descriptors), answers=answers)
