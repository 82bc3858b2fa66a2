"""A few words on who lies along an anchor, such as "metastatic cancer, older"."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap.anchors.bins import Levels, print_numbers
from anchormap.arrays import Indices, Mask
from anchormap.catalogue.tables import Tables
from anchormap.files.words import TRUTH, level_key
from anchormap.messages import shorten
from anchormap.tables.columns import Column
from anchormap.tables.features import name_words

MOST_PHRASES = 3
LEAST_EXCESS = 0.1
"""A feature is mentioned only if the top rows differ from all rows by this much, in share or in rank."""


def _name(column: Column) -> str:
    """The feature's name in a sentence: without its unit in brackets, or a capital that only starts it."""
    name = re.sub(r"(?<=\S) \([^()]*\)$", "", column.label.replace("_", " "))
    return shorten(name[0].lower() + name[1:] if name[1:].islower() else name, 120)


def _level_phrase(column: Column, level: str, is_gap: bool) -> str:
    name, truth = _name(column), TRUTH.get(level_key(level)) if len(level) > 1 or level.isdigit() else None
    if is_gap:
        return f"{name} missing"
    is_flag = column.levels is None or not any(each.isdigit() and each not in "01" for each in column.levels)
    if (truth is not None and is_flag) or level_key(level) == "none":
        return name if truth else f"{'not' if name.lower() in ('male', 'female') else 'no'} {name}"
    return (
        f"{level} {name}" if level.isalpha() and len(level) > 2 and " " not in name else f"{name}: {shorten(level, 80)}"
    )


class Word(NamedTuple):
    """A phrase, what it takes to fit it if it doesn't say, and the view rows that do."""

    text: str
    meaning: str
    fits: Mask


def word(levels: Levels, feature: int, top: Indices, test: str) -> Word | None:
    column, scale = levels.columns[feature], levels.scales[feature]
    codes = levels.codes[feature] - levels.starts[feature]
    everyone, own = (np.bincount(each, minlength=scale.size) / len(each) for each in (codes, codes[top]))
    # Kendall's test leaves out the gaps, so they can't be what it found.
    excess = (own - everyone)[: -1 if test == "kendall" else None]
    best = int(np.argmax(excess))
    is_ordered = column.levels is None and (scale.is_binned or set(scale.values) - {0, 1})
    if not is_ordered or best == scale.size - 1:
        text = _level_phrase(column, scale.labels()[best], best == scale.size - 1)
        return Word(text, "", codes == best) if excess[best] >= LEAST_EXCESS else None
    ranks = (everyone[:-1].cumsum() - everyone[:-1] / 2) / everyone[:-1].sum()
    shift = own[:-1] @ (ranks - 0.5) / max(own[:-1].sum(), 1e-9)
    if abs(shift) < LEAST_EXCESS:
        text = f"{_name(column)} {scale.labels()[best]}"
        return Word(text, "", codes == best) if excess[best] >= 2 * LEAST_EXCESS else None
    values, side = column.values[levels.rows], int(np.sign(shift))
    middle = print_numbers([np.nanquantile(values, 0.5, method="lower")])[0]
    fits, meaning = side * (values - float(middle)) > 0, f"{'over' if side > 0 else 'under'} {middle}"
    if not fits.any():
        fits, meaning = values == float(middle), middle
    if [each for each in name_words(column.label) if each not in ("num", "years", "in")] == ["age"]:
        return Word("older" if side > 0 else "younger", meaning, fits)
    return Word(f"{'higher' if side > 0 else 'lower'} {_name(column)}", meaning, fits)


def describe(levels: Levels, ranked: pd.DataFrame, top: Indices) -> pd.DataFrame:
    """How the `top` view rows stand out on the strongest features. `ranked` is indexed by feature number."""
    strong = ranked[(ranked["q_value"] <= 0.05) & (ranked["effect"] >= 0.4 * ranked["effect"].max())]
    tests = strong["test"].head(2 * MOST_PHRASES).items()
    words = [found for feature, test in tests if (found := word(levels, feature, top, test))][:MOST_PHRASES]
    lines = [(text, meaning, fits[top].sum(), len(top), fits.mean()) for text, meaning, fits in words]
    types = dict(zip(Tables.ANCHOR_WORDS.columns[1:], (object, object, int, int, float), strict=True))
    return pd.DataFrame(lines, columns=list(types)).astype(types)
