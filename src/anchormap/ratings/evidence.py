"""What is known of some rows' worth, whether it came from ratings, labels or survival."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Matrix, Vector, known_mean
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table
from anchormap.files.words import level_key
from anchormap.messages import InputError, Notice, listing
from anchormap.ratings.cards import Card
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, by_level, category_column, number_column

MOST_CLASSES = 12
_ORDERED_WORDS = (
    "very poor", "very bad", "very low", "worst", "poor", "bad", "low", "worse", "below average", "no", "fair",
    "average", "medium", "middle", "ok", "above average", "better", "yes", "good", "high", "very good",
    "very high", "excellent", "best",
)  # fmt: skip


def rating_scale(ratings: Vector) -> tuple[float, float]:
    """The ends of the ratings' scale: the cards' own 1 to 10 if they fit it, or else their range."""
    low, high = float(ratings.min()), float(ratings.max())
    return (1.0, 10.0) if low >= 1 and 5 < high <= 10 else (low, high)


@dataclass(frozen=True)
class Evidence:
    """`values` has a row for each of `cards`. Its first column is what the score estimates, and the
    `others` are further descriptors or the shares of classes. A labelled row is a card of one member.

    `outcome` is the cards' follow-up. Where values come from a model, `relabel` gives them from some cards alone.
    `stated` has the shares that the expert gave the groups with a direction. It may be all that there is.
    `answers` are the raters' own, for the deck to store.
    """

    kind: str
    cards: tuple[Card, ...]
    values: Matrix
    others: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    about: dict[str, str | float] = field(default_factory=dict)
    outcome: Outcome | None = None
    relabel: Callable[[Mask], Vector] | None = None
    stated: Vector | None = None
    answers: pd.DataFrame | None = None

    @property
    def weights(self) -> Vector:
        """What each card counts for. They sum to Kish's effective sample size."""
        weights = np.ones(len(self.cards)) if self.outcome is None else self.outcome.weights
        return weights * (weights.sum() / (weights @ weights))

    def within_strata(self, values: Matrix) -> Matrix:
        """The cards' values with each stratum's mean moved to the mean of all. A model's labels need no moving."""
        if self.outcome is None or self.outcome.stratum is None or self.relabel:
            return values
        sums = pd.DataFrame(np.column_stack([values, np.ones(len(values))]) * self.weights[:, None])
        own = sums.groupby(self.outcome.stratum).transform("sum").to_numpy()
        return values - own[:, :-1] / own[:, -1:] + np.average(values, axis=0, weights=self.weights)

    @property
    def scale(self) -> tuple[float, float]:
        values = self.values[:, 0]
        if not self.cards:
            return 1.0, 10.0
        if self.kind == "survival":
            return 0.0, float(self.about["horizon"]) - float(self.about.get("origin", 0))
        is_rated = self.kind == "ratings" and not self.classes
        return rating_scale(values) if is_rated else (float(values.min()), float(values.max()))

    @property
    def ends(self) -> tuple[float, float] | None:
        """The ratings that a card gets however bad or good it is."""
        return self.scale if self.kind == "ratings" and self.scale == (1, 10) else None

    def of_rows(self, size: int) -> Matrix:
        """Each row's mean over the cards that it belongs to (eq. 4), or NaN."""
        if not self.cards:
            return np.full((size, 1), np.nan)
        rows = np.concatenate([card.members for card in self.cards])
        values = np.repeat(self.values, [len(card.members) for card in self.cards], axis=0)
        return pd.DataFrame(values).groupby(rows).mean().reindex(range(size)).to_numpy()


def number_or_class(table: Table, name: str) -> Column:
    """A column that is all numbers or all classes, apart from its blanks."""
    numbers = number_column(table, name)
    words = numbers.odd_words
    if not words:
        return numbers
    if numbers.known.any():
        raise InputError(
            f"'{name}' in {table.name} holds numbers, and also {listing(words, most=3)}. Use one or the other."
        )
    classes = category_column(table, name)
    real = classes.stated_levels
    if len(real) > MOST_CLASSES:
        raise InputError(
            f"'{name}' in {table.name} holds {listing(real, most=3)}: neither numbers nor up to {MOST_CLASSES} classes."
        )
    places = [real.index(level) if level in real else np.nan for level in classes.levels or ()]
    return Column(name, name, by_level(classes.values, places, np.nan), tuple(real))


def are_ordered(classes: Sequence[str]) -> bool:
    """Whether the words themselves tell the order."""
    return all(level_key(name) in _ORDERED_WORDS for name in classes)


def stated_classes(notices: Sequence[Notice]) -> list[str]:
    """The classes, worst first, as the warning of `ordered_classes` gives them."""
    said = "".join(notice.message for notice in notices if notice.code == Code.CLASSES)
    return re.findall(r"\d+ is '(.*?)'(?=, \d+ is '|\), and each)", said)


def ordered_classes(column: Column, worth: Vector) -> tuple[Matrix, tuple[str, ...], Notice]:
    """Classes as their places from 1 up, then an indicator for each.

    Words such as poor and good keep their sense. Other classes are ordered by the mean `worth` of their
    cards: how they do on the measures that have a direction.
    """
    levels = column.levels or ()
    if are_ordered(levels):
        keys = [float(_ORDERED_WORDS.index(level_key(level))) for level in levels]
    else:
        keys = [float(np.nan_to_num(known_mean(worth[column.values == at]))) for at in range(len(levels))]
    order = np.argsort(keys, kind="stable")
    indicators = np.where(column.known[:, None], column.values[:, None] == order, np.nan)
    names = tuple(levels[at] for at in order)
    places = ", ".join(f"{at} is '{name}'" for at, name in enumerate(names, 1))
    notice = Notice(Code.CLASSES, f"The score puts the classes in order ({places}), and each has a column of its own.")
    return np.column_stack([indicators @ np.arange(1, len(names) + 1), indicators]), names, notice


def require_variety(values: Vector, what: str, least: int) -> None:
    if len(values) < least:
        raise InputError(f"There are {len(values)} {what}, and at least {least} are needed.")
    if values.min() == values.max():
        raise InputError(f"All {len(values):,} {what} are equal, so they say nothing about which rows are better.")


def on_cards(evidence: Evidence, cards: Sequence[Card], size: int) -> Evidence:
    """Sparse labels as ratings of the cards: each one's mean label, or its commonest class (Section 5)."""
    of_rows = evidence.of_rows(size)
    values = np.array([known_mean(of_rows[card.members]) for card in cards])
    labelled: Indices = np.flatnonzero(~np.isnan(values[:, 0]))
    values = values[labelled]
    if evidence.classes:
        mode = values[:, 1:].argmax(axis=1)
        values = np.column_stack([mode + 1, np.eye(len(evidence.classes))[mode]])
    require_variety(values[:, 0], "cards with a labelled row", 4)
    return Evidence(evidence.kind, tuple(cards[at] for at in labelled), values, evidence.others, evidence.classes)
