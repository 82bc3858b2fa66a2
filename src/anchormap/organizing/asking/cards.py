"""Cards: averages of real rows, and what an expert is shown of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, known_mean
from anchormap.organizing.scoring.measures import CARD_ROWS, LEAST_CARD_ROWS, Measure, group_columns
from anchormap.organizing.scoring.table import Rows

# Without vowels, no spreadsheet takes a card's name for a date such as MAR-01.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
LEAST_REPORTING = 3
"""The expert is never shown a measure that is one or two rows' own value. Small cards would then show too
little, so there two rows are enough, unless the user asked for cards of fewer than LEAST_CARD_ROWS."""


@dataclass(frozen=True)
class Card:
    name: str
    round: int
    members: Indices


def name_code(digest: bytes) -> str:
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:4])


def add_round(cards: Sequence[Card], folders: Sequence[Indices], rows: Rows) -> tuple[Card, ...]:
    """A name's four letters change with the round's content, so that ratings of other cards can't be mistaken."""
    digest, number = hashlib.sha256(), cards[-1].round + 1 if cards else 1
    for members in folders:
        digest.update("\n".join(rows.ids[members]).encode())
        digest.update(" ".join(sorted(f"{mean:.6g}" for mean in known_mean(rows.values[members]))).encode())
    code = name_code(digest.digest())
    new = (Card(f"{code}-{at:02}", number, members) for at, members in enumerate(folders, len(cards) + 1))
    return (*cards, *new)


def centroids(values: Matrix, cards: Sequence[Card]) -> Matrix:
    """Each card's mean over the members that report each measure."""
    return np.array([known_mean(values[card.members]) for card in cards])


def group_scores(z: Matrix, measures: Sequence[Measure]) -> dict[str, Vector]:
    """Each row's mean z-score over the measures of each group that have a direction."""
    return {name: known_mean(z[:, own], axis=1) for name, own in group_columns(measures).items()}


def shown_measures(z: Matrix, cards: Sequence[Card]) -> Matrix:
    """Each card's z-scores, where enough of its members report them."""
    own = [z[card.members] for card in cards]
    least = LEAST_REPORTING if min(map(len, own)) >= CARD_ROWS else 1
    return np.array([np.where((~np.isnan(rows)).sum(axis=0) < least, np.nan, known_mean(rows)) for rows in own])


def percentiles(values: Vector, among: Vector) -> Vector:
    """The percentage of the known rows that lie below each value, with equal ones counting a half."""
    known = np.sort(among[~np.isnan(among)])
    below = np.searchsorted(known, values) + np.searchsorted(known, values, side="right")
    return np.where(np.isnan(values), np.nan, below * (50 / len(known) if len(known) else np.nan))


def group_profiles(z: Matrix, measures: Sequence[Measure], cards: Sequence[Card]) -> pd.DataFrame:
    """For each card and group: the share of the table's rows that the card is better than."""
    lines = []
    for group, scores in group_scores(z, measures).items():
        places = percentiles(centroids(scores[:, None], cards)[:, 0], scores)
        lines += [(card.name, group, place) for card, place in zip(cards, places, strict=True)]
    return pd.DataFrame(lines, columns=["card", "group", "percentile"])


def measure_profiles(values: Matrix, measures: Sequence[Measure], cards: Sequence[Card]) -> pd.DataFrame:
    """For each card and measure: its value against the table's quartiles, and how many members report it.

    A higher percentile is better, or just higher where the measure has no direction.
    """
    means, parts = centroids(values, cards), []
    reporting = np.array([(~np.isnan(values[card.members])).sum(axis=0) for card in cards])
    if (rows := min(len(card.members) for card in cards)) >= LEAST_CARD_ROWS:
        means[reporting < LEAST_REPORTING - (rows < CARD_ROWS)] = np.nan
    for at, measure in enumerate(measures):
        column, sign = values[:, at], measure.direction or 1
        part = {"card": [card.name for card in cards], "measure": measure.name, "value": means[:, at]}
        part |= {"reporting": reporting[:, at], "percentile": percentiles(sign * means[:, at], sign * column)}
        quartiles = np.quantile(column[~np.isnan(column)], [0.25, 0.5, 0.75])
        parts.append(pd.DataFrame(part | dict(zip(("quartile_1", "median", "quartile_3"), quartiles, strict=True))))
    return pd.concat(parts, ignore_index=True)
