"""What is known of some rows' worth, whether it came from ratings, labels or survival.

| A rating | A card's score lay within half a point of it, or beyond it at an end of the scale |
| A label, or follow-up | A row's score was that value |
| A choice | One profile's score, less the other's, lay above zero, below it or near it |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.files.numbers import level_key
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.scoring.measures import CLIP
from anchormap.organizing.scoring.posterior import Responses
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
class Choices:
    """Answers to the interview, each rater's in the order given. `pairs` are places among the `profiles`, which are in
    the measures' own units. A sign is 1 if the first was better, -1 if the second was, and 0 for a tie."""

    profiles: Matrix
    pairs: Indices
    signs: Vector
    raters: Array

    @property
    def sources(self) -> Indices:
        return np.unique(self.raters, return_inverse=True)[1]

    def take(self, chosen: Mask) -> "Choices | None":
        if not chosen.any():
            return None
        shown, pairs = np.unique(self.pairs[chosen], return_inverse=True)
        return Choices(self.profiles[shown], pairs.reshape(-1, 2), self.signs[chosen], self.raters[chosen])


@dataclass(frozen=True)
class Evidence:
    """`values` has a row for each of `cards`. Its first column is what the score estimates. The shares of the
    `classes` follow, and then the further `descriptors`. A labelled row is a card of one member.

    `outcome` is the cards' follow-up. Where values come from a model, `relabel` gives them from some cards alone.
    `stated` has the expert's own share for each group; it or the `choices` may be all that there is. `answers` are the
    raters' own ratings, and `chosen` their choices, for the deck to store. Of labels, `sampled_from` is how
    many there were, and `unknown` has the ids that the table lacks.
    """

    kind: str
    cards: tuple[Card, ...] = ()
    values: Matrix = field(default_factory=lambda: np.empty((0, 1)))
    classes: tuple[str, ...] = ()
    descriptors: tuple[str, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    about: dict[str, str | float] = field(default_factory=dict)
    outcome: Outcome | None = None
    relabel: Callable[[Mask], Vector] | None = None
    stated: Vector | None = None
    choices: Choices | None = None
    answers: pd.DataFrame | None = None
    chosen: pd.DataFrame | None = None
    sampled_from: int = 0
    unknown: Sequence[str] = ()

    @property
    def is_rated(self) -> bool:
        """Whether a person judged the cards as they were shown."""
        return self.kind == "ratings"

    @property
    def is_exact(self) -> bool:
        """Whether stated weights are all that there is."""
        return not self.cards and not self.choices

    @property
    def weights(self) -> Vector:
        """What each card counts for. They sum to Kish's effective sample size."""
        weights = np.ones(len(self.cards)) if self.outcome is None else self.outcome.weights
        return weights * (weights.sum() / (weights @ weights or 1))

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
            return (1.0, 10.0) if self.choices else (-CLIP, CLIP)
        if self.kind == "survival":
            return 0.0, float(self.about["horizon"]) - float(self.about.get("origin", 0))
        return (
            rating_scale(values) if self.is_rated and not self.classes else (float(values.min()), float(values.max()))
        )

    @property
    def ends(self) -> tuple[float, float] | None:
        """The ratings that a card gets however bad or good it is."""
        return self.scale if self.is_rated and self.scale == (1, 10) else None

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


def ordered_classes(column: Column, worth: Vector) -> tuple[Matrix, tuple[str, ...]]:
    """Classes as their places from 1 up, then an indicator for each. Numbers stay as they are.

    Words such as poor and good keep their sense. Other classes are ordered by the mean `worth` of their
    cards: how they do on the measures that have a direction.
    """
    if (levels := column.levels) is None:
        return column.values[:, None], ()
    if are_ordered(levels):
        keys = [float(_ORDERED_WORDS.index(level_key(level))) for level in levels]
    else:
        keys = [float(np.nan_to_num(known_mean(worth[column.values == at]))) for at in range(len(levels))]
    order = np.argsort(keys, kind="stable")
    indicators = np.where(column.known[:, None], column.values[:, None] == order, np.nan)
    return np.column_stack([indicators @ np.arange(1, len(levels) + 1), indicators]), tuple(levels[at] for at in order)


def require_variety(values: Vector, what: str, least: int) -> None:
    if len(values) < least:
        raise InputError(f"There are {len(values)} {what}, and at least {least} are needed.")
    if values.min() == values.max():
        raise InputError(f"All {len(values):,} {what} are equal, so they say nothing about which rows are better.")


def on_cards(evidence: Evidence, cards: Sequence[Card], size: int) -> Evidence:
    """Sparse labels as ratings of the first cards: each one's mean label, or its commonest class (Section 5)."""
    if evidence.is_rated or not cards:
        return evidence
    cards, of_rows = [card for card in cards if card.round == 1], evidence.of_rows(size)
    values = np.array([known_mean(of_rows[card.members]) for card in cards])
    labelled: Indices = np.flatnonzero(~np.isnan(values[:, 0]))
    values = values[labelled]
    if evidence.classes:
        mode = values[:, 1:].argmax(axis=1)
        values = np.column_stack([mode + 1, np.eye(len(evidence.classes))[mode]])
    require_variety(values[:, 0], "cards with a labelled row", 4)
    return Evidence(evidence.kind, tuple(cards[at] for at in labelled), values, evidence.classes)


T = TypeVar("T", "Items", Responses)


@dataclass(frozen=True)
class Items:
    """Cards, rows or profiles. `terms` are what their scores may rest on. A rater was `shown` these z-scores of the
    measures, and these `means` of the groups; of a row with a label, nothing."""

    terms: Matrix
    shown: Matrix
    means: Matrix


@dataclass(frozen=True)
class Observations:
    """`contrasts` is (responses, items). The responses are of (score - level) / unit."""

    items: Items
    contrasts: sparse.csr_array
    responses: Responses
    level: float = 0.0
    unit: float = 1.0

    def design(self, basis: Matrix) -> Matrix:
        """For each response: its contrast of the `basis`'s sums of terms, and of the level."""
        return self.contrasts @ np.column_stack([self.items.terms @ basis, np.ones(len(self.items.terms))])

    def touching(self, items: Mask) -> Mask:
        return abs(self.contrasts) @ items > 0


def averaging(cards: Sequence[Card], rows: int) -> sparse.csr_array:
    """The matrix that takes rows to their cards' means."""
    sizes = np.array([len(card.members) for card in cards])
    members = np.concatenate([card.members for card in cards])
    return sparse.csr_array((np.repeat(1 / sizes, sizes), members, np.r_[0, sizes.cumsum()]), (len(cards), rows))


def holdouts(means: sparse.csr_array, folds: int, *, seed: int) -> tuple[Indices, Mask]:
    """Each card's fold, and for each fold the cards that share no row with it, which may be learned from."""
    fold = np.random.default_rng(seed).permutation(means.shape[0]) % folds
    return fold, (means @ (means.T @ sparse.csr_array(np.eye(folds)[fold]))).toarray().T == 0


def of_values(items: Items, values: Vector, counts: Vector, ends: tuple[float, float] | None) -> Observations:
    """A value for each item, which `counts` for so many. Ratings are whole numbers if their scale has `ends`."""
    level, unit, size = float(values.mean()), float(values.std()) or 1.0, len(values)
    reach = 0.005 * unit if ends is None or (values % 1).any() else 0.5
    low, high = values - reach, values + reach
    if ends is not None:
        low = np.where(values <= ends[0], -np.inf, np.minimum(low, ends[1] - 0.5))
        high = np.where(values >= ends[1], np.inf, np.maximum(high, ends[0] + 0.5))
    bounds = (low - level) / unit, (high - level) / unit
    responses = Responses(*bounds, counts**-0.5, np.zeros(size), np.zeros(size, int), np.ones(size, bool))
    return Observations(items, sparse.eye_array(size, format="csr"), responses, level, unit)


def of_choices(items: Items, pairs: Indices, signs: Vector, raters: Indices) -> Observations:
    """`signs` are 1 where the first of a pair was better, -1 where the second was, and 0 for a tie."""
    ties = np.bincount(raters, signs == 0) / (np.bincount(raters) + 2)
    reach, size = tuning.TIE_REACH * ndtri(0.5 + ties / 2)[raters], len(signs)
    low = np.select([signs > 0, signs == 0], [reach, -reach], -np.inf)
    high = np.select([signs < 0, signs == 0], [-reach, reach], np.inf)
    contrasts = sparse.csr_array(
        (np.tile([1.0, -1.0], size), pairs.ravel(), 2 * np.arange(size + 1)), (size, len(items.terms))
    )
    responses = Responses(
        low, high, np.full(size, np.sqrt(2)), np.full(size, tuning.SLIP), 1 + raters, np.ones(size, bool)
    )
    return Observations(items, contrasts, responses)


def joined(parts: Sequence[Observations]) -> Observations:
    """All of them, on the scale of the first."""

    def stacked(each: Sequence[T]) -> T:
        return type(each[0])(*(np.concatenate([getattr(own, part.name) for own in each]) for part in fields(each[0])))

    items, responses = stacked([part.items for part in parts]), stacked([part.responses for part in parts])
    contrasts = sparse.block_diag([part.contrasts for part in parts], format="csr")
    return Observations(items, contrasts, responses, parts[0].level, parts[0].unit)
