"""Whether a later file has other units or codes than the first. Its blocks are tallied, and it is judged whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.table import Table
from anchormap.files.words import GAP_WORDS, level_key
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding
from anchormap.tables.rereading import reread_column

# Fewer rows than this may well be a handful of unusual ones, so they get a warning and no refusal.
ROWS_TO_REFUSE = 5
# By chance, this many values are all below the median less than once in a thousand times.
ROWS_TO_SHRINK = 10


@dataclass(frozen=True)
class Tally:
    """One column's cells. Zero is zero in any unit, and so is not among the `telling` ones.

    `far` cells are unlike the training rows', and `new` ones are also unlike any of the first table.
    """

    known: int = 0
    telling: int = 0
    far: int = 0
    new: int = 0
    tiny: int = 0
    least: float = np.inf
    most: float = -np.inf
    texts: tuple[str, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.known + other.known,
            self.telling + other.telling,
            self.far + other.far,
            self.new + other.new,
            self.tiny + other.tiny,
            min(self.least, other.least),
            max(self.most, other.most),
            tuple(dict.fromkeys(self.texts + other.texts))[:50],
        )


def tally(coding: Coding, column: Column) -> Tally:
    known, fitted = column.values[column.known], {level_key(text) for text in coding.other_texts}
    if coding.levels is not None:
        far = coding.codes(column)[column.known] < 0
        new = far & ~np.isin(known, [at for at, key in enumerate(column.keys) if key in fitted])
        texts = (column.levels or ())[:50] if len(known) else ()
        return Tally(len(known), len(known), int(far.sum()), int(new.sum()), texts=texts)
    if len(known) == 0:
        fitted |= GAP_WORDS | {level_key(code) for code in column.missing}
        words = {word: n for word, n in column.words.items() if level_key(word) not in fitted}
        return Tally(texts=tuple(words)[:50], new=sum(words.values()))
    margin = (coding.high - coding.low) / 4
    far = (known < coding.low - margin) | (known > coding.high + margin)
    least, most = coding.extent or (coding.low, coding.high)
    counts = (np.count_nonzero(cells) for cells in (known, far, far & ((known < least) | (known > most))))
    telling, far_cells, new_cells = map(int, counts)
    return Tally(len(known), telling, far_cells, new_cells, coding.count_tiny(known), known.min(), known.max())


def tally_table(table: Table, codings: Sequence[Coding]) -> list[Tally]:
    return [tally(coding, reread_column(table, coding)) for coding in codings]


def _mismatch(coding: Coding, now: Tally) -> tuple[str, bool] | None:
    """How a column is mostly unlike what was fitted, if it is, and whether the first table had no such rows."""
    if coding.levels is not None:
        said = f"'{coding.name}' held {listing(coding.levels, most=3)} and now holds {listing(now.texts, most=3)}"
        return (said, now.new > 0.9 * now.known) if now.far > 0.9 * now.known else None
    if now.known == 0:
        return (f"'{coding.name}' held numbers and now holds only text", True) if len(now.texts) > 2 else None
    is_shrunk = 0 < now.tiny == now.telling and now.known >= ROWS_TO_SHRINK
    if coding.high == coding.low or not (now.far > now.telling / 2 or is_shrunk):
        return None
    was = f"{coding.low:.3g} to {coding.high:.3g}"
    said = f"'{coding.name}' ran from {was} and now runs from {now.least:.3g} to {now.most:.3g}"
    return said, now.new > now.telling / 2 or (is_shrunk and now.tiny > coding.tiny)


def drift_notices(name: str, codings: Sequence[Coding], tallies: Sequence[Tally], *, same_units: bool) -> list[Notice]:
    """Refuse a file whose units seem to have changed, unless the user vouches for them. In doubt, warn."""
    changed = [(*found, now) for coding, now in zip(codings, tallies, strict=True) if (found := _mismatch(coding, now))]
    said = listing((why for why, _, _ in changed), most=8, quote=False)
    if not same_units and any(is_new and (now.known or now.new) >= ROWS_TO_REFUSE for _, is_new, now in changed):
        raise InputError(
            f"The units or codes of {name} seem to have changed since the fit: {said}. Convert them to those of "
            "the first file, or remove these columns. If the rows are just unusual, `apply` and `compare` take "
            "--same-units."
        )
    return [Notice(Code.DRIFT, f"Far from the fitted rows, so check the units: {said}.")] if changed else []


def judge_units(table: Table, codings: Sequence[Coding], *, same_units: bool = False) -> list[Notice]:
    """`drift_notices` for a table that is held whole."""
    return drift_notices(table.name, codings, tally_table(table, codings), same_units=same_units)
