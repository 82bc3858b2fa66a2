"""From the stored answers and those handed in now, to the evidence of the ratings."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Vector
from anchormap.files.numbers import level_key
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, listing
from anchormap.organizing.asking.answers import ANSWER_COLUMNS, STORED, descriptor_columns, latest, merge_choices
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.raters import name_raters, pool_raters, rater_numbers, said_by_raters, withdrawn_raters
from anchormap.organizing.scoring.evidence import (
    Evidence,
    are_ordered,
    number_or_class,
    ordered_classes,
    require_variety,
)

LEAST_RATED = 4


def _said(lines: pd.DataFrame) -> set[tuple[int, str]]:
    return {(card, rating) for card, rating in zip(lines["card"], lines["rating"], strict=True) if rating}


def _refuse_return(withdrawn: pd.DataFrame, given: pd.DataFrame) -> None:
    """A pattern such as *.csv would bring back at once what --withdraw takes out."""
    for name, stored in withdrawn.groupby("rater"):
        theirs = given[given["rater"].fillna(name).map(name_key) == name_key(str(name))]
        if _said(stored) == _said(theirs) or any(_said(stored) == _said(own) for _, own in theirs.groupby("source")):
            raise InputError(
                f"--withdraw takes out the ratings of '{name}', but they are also in "
                f"{listing(theirs['file'].unique(), quote=False)}. Leave them out of --ratings."
            )


def _standing(answers: pd.DataFrame, cards: Sequence[Card]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One answer for each card and rater, and those of them that replaced another."""
    parts = answers[descriptor_columns(answers)].assign(rating=answers["rating"].map(level_key))
    lines = answers.assign(said=[str(line) for line in parts.to_numpy().tolist()])
    versions = lines.groupby(["card", "rater", "source", "answered"], dropna=False)["said"].transform("nunique")
    if len(twice := lines[versions > 1]):
        raise InputError(
            f"{twice['file'].iloc[0]} rates card '{cards[twice['card'].iloc[0]].name}' a second time, and differently. "
            "Keep one rating, or tell the raters apart with a `rater` column."
        )
    differs = lines.groupby(["card", "rater"])["said"].transform("nunique") > 1
    standing = latest(answers, ["card", "rater"]).sort_values(["card", "rater"])
    return standing, standing[differs[standing.index]]


def _merge_ratings(
    stored: pd.DataFrame | None, files: Sequence[pd.DataFrame], gone: Collection[str], cards: Sequence[Card]
) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    parts = [own.assign(source=at) for at, own in enumerate(files)]
    if stored is not None:
        if gone and parts:
            _refuse_return(stored[stored["rater"].isin(gone)], pd.concat(parts, ignore_index=True))
        kept = stored.loc[~stored["rater"].isin(gone), [*ANSWER_COLUMNS, *descriptor_columns(stored)]]
        parts.insert(0, kept.assign(source=STORED))
    if not (parts := [part for part in parts if len(part)]):
        return None, pd.DataFrame()
    spellings = {name_key(name): name for part in reversed(parts) for name in part}
    answers = pd.concat([part.rename(columns=lambda name: spellings[name_key(name)]) for part in parts])
    answers = name_raters(answers.reset_index(drop=True))
    answers["rater_number"] = answers.groupby("rater")["rater_number"].transform("min")
    standing, revised = _standing(answers, cards)
    return standing.drop(columns="source").reset_index(drop=True), revised


class Answers(NamedTuple):
    """Raters' ratings of cards, and their choices in the interview."""

    ratings: pd.DataFrame | None
    choices: pd.DataFrame | None

    @property
    def numbers(self) -> dict[str, int]:
        return rater_numbers(said_by_raters(*self))

    def lacking(self, others: "Answers") -> set[str]:
        """The raters of `others` with an answer of which these have no version, or only an earlier one."""
        raters: set[str] = set()
        for own, theirs, question in zip(self, others, (["rater", "card"], ["rater", "a", "b"]), strict=True):
            if theirs is not None:
                times = {} if own is None else dict(own.groupby(question)["answered"].max())
                asked = theirs.groupby(question)["answered"].max().items()
                raters |= {key[0] for key, time in asked if key not in times or times[key] < time}
        return raters

    def numbered(self) -> "Answers":
        return Answers(
            *(None if own is None else own.assign(rater_number=own["rater"].map(self.numbers)) for own in self)
        )


def merge_answers(
    stored: Answers,
    ratings: Sequence[pd.DataFrame],
    choices: Sequence[pd.DataFrame],
    withdraw: Collection[str],
    cards: Sequence[Card],
) -> tuple[Answers, pd.DataFrame]:
    """The answers that stand once these files are handed in and these raters' stored ones are taken out; and those
    ratings that replaced another."""
    stored, gone = stored.numbered(), withdrawn_raters(stored.numbers, withdraw)
    rated, revised = _merge_ratings(stored.ratings, ratings, gone, cards)
    chosen = merge_choices(stored.choices, choices, gone, [] if rated is None else rated["rater"].unique())
    if rated is None and chosen is None:
        raise InputError("The deck would have no ratings. Give some with --ratings.")
    return Answers(rated, chosen).numbered(), revised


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
    pooled = pool_raters(lines, np.column_stack([values, lines[descriptors].to_numpy(float)]), cards)
    require_variety(pooled.values[:, 0], "rated cards", LEAST_RATED)
    return replace(pooled, classes=classes, descriptors=tuple(descriptors), answers=answers)
