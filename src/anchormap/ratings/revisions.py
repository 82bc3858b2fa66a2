"""Which of a rater's answers to a card stands: the later one, wherever it stands among the files."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from anchormap.files.words import level_key
from anchormap.messages import InputError, listing
from anchormap.ratings.answers import FRAME, STORED, descriptor_columns
from anchormap.ratings.cards import Card

SAVED_APART = 60
"""In seconds. Files that are copied or unpacked together get times closer than this, in the order of their names."""


def _copy(file: str) -> tuple[str, int]:
    """A browser saves a second x.csv as `x (1).csv`, `x(1).csv` or `x-2.csv`. Only the brackets are unmistakable."""
    found = re.fullmatch(r"(.*?) ?\((\d+)\)", stem := PurePath(file).stem)
    return (found[1], int(found[2])) if found else (stem, 0)


def _is_later(one: Any, other: Any) -> bool:
    """Whether an answer is known to be later than another. Of two answers, it may be that neither is."""
    if abs(one.answered - other.answered) > 0:
        return bool(one.answered > other.answered)
    # A short file of early cards may be a correction, but one that lists them all was made before there were more.
    if one.reach != other.reach and (one if one.reach < other.reach else other).is_whole:
        return bool(one.reach > other.reach)
    (stem, copy), (other_stem, other_copy), gap = _copy(one.file), _copy(other.file), one.saved - other.saved
    signs = {np.sign(gap) if abs(gap) > SAVED_APART else 0, np.sign(copy - other_copy) * (stem == other_stem)} - {0}
    if signs:
        return signs == {1}
    # What is handed in now follows what was stored, and a program lists its frames on purpose. A shell lists by name.
    return (other.source == STORED or FRAME in (one.file, other.file)) and bool(one.source > other.source)


def _latest(lines: pd.DataFrame, card: Card) -> pd.Index:
    """Those of one rater's differing answers to a card that no other has replaced."""
    answers: list[Any] = list(lines.itertuples())
    left = [one for one in answers if not any(_is_later(each, one) for each in answers if each.said != one.said)]
    if len({one.said for one in left}) == 1:
        return pd.Index([one.Index for one in left])
    rivals = left or answers
    if len({one.source for one in rivals}) == 1:
        raise InputError(
            f"{rivals[0].file} rates card '{card.name}' a second time, and differently. Keep one rating, or tell "
            "the raters apart with a `rater` column."
        )
    files = dict.fromkeys(one.file + " (as stored)" * (one.source == STORED) for one in rivals)
    way_out = "--withdraw the stored ratings, or leave the file out"
    if all(one.source != STORED for one in rivals):
        way_out = "Give only the later file, or first the earlier and then, in a second command, the later"
    raise InputError(
        f"One rater's answers to card '{card.name}' differ in {listing(files, quote=False)}, and neither an "
        f"`answered` column nor the files' own times tell which is later. {way_out}."
    )


def standing_answers(answers: pd.DataFrame, cards: Sequence[Card]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One answer for each card and rater, and those of them that replaced another."""
    parts = answers[descriptor_columns(answers)].assign(rating=answers["rating"].map(level_key))
    lines = answers.assign(said=[str(line) for line in parts.to_numpy().tolist()])
    differs = lines.groupby(["card", "rater"])["said"].transform("nunique") > 1
    for _, own in lines[differs].groupby(["card", "rater"]):
        lines = lines.drop(own.index.difference(_latest(own, cards[own["card"].iloc[0]])))
    lines = lines.sort_values(["answered", "reach", "saved"], na_position="first", kind="stable")
    standing = lines.drop_duplicates(["card", "rater"], keep="last").drop(columns="said").sort_values(["card", "rater"])
    return standing, standing[differs[standing.index]]
