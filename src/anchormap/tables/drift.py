"""Whether a later file has other units or codes than the first. Its blocks are tallied, and it is judged whole."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.table import Table
from anchormap.files.units import unit_key
from anchormap.files.words import GAP_WORDS, level_key
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import POOL, Column
from anchormap.tables.encoding import Coding
from anchormap.tables.rereading import later_name, reread_cells

# Fewer rows than this may well be a handful of unusual ones, so they get a warning and no refusal.
ROWS_TO_REFUSE = 5
# By chance, this many values are all below the median less than once in a thousand times.
ROWS_TO_SHRINK = 10
# A column is empty by more than chance if the first table's gaps would leave it so less often than this.
ROWS_TO_BE_EMPTY, EMPTY_BY_CHANCE = 20, 1e-4
# A new level with this share of the rows, while a fitted one is gone, is that one under another name.
RENAMED_SHARE = 0.1
MOST_TEXTS = 50
# A skewed feature in another unit may stay in its range. But at most half of the first table lay on one side of its
# median, so this share of the values, this many times as large or small, is no mere case mix.
MOVED_SHARE, MOVED_BY = 0.7, 4
# So many values beyond all that were fitted are a kind of row that is new, and no mere tail.
BEYOND_SHARE = 0.05
_COUNTS = ("known", "telling", "far", "new", "tiny", "rows", "larger", "smaller")


@dataclass(frozen=True)
class Tally:
    """One column's cells. Zero is zero in any unit, and so is not among the `telling` ones.

    `far` cells are unlike the training rows', and `new` ones are also unlike any that the first table is known to
    have had. `texts` counts the new texts, and `met` has the fitted levels that occur. `rows` is 0 where the
    column need have no value.
    """

    known: int = 0
    telling: int = 0
    far: int = 0
    new: int = 0
    tiny: int = 0
    least: float = np.inf
    most: float = -np.inf
    texts: Counter[str] = field(default_factory=Counter)
    met: frozenset[int] = frozenset()
    rows: int = 0
    units: frozenset[str] = frozenset()
    larger: int = 0
    smaller: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        sums = {name: getattr(self, name) + getattr(other, name) for name in _COUNTS}
        texts = Counter(dict((self.texts + other.texts).most_common(MOST_TEXTS)))
        least, most = min(self.least, other.least), max(self.most, other.most)
        met, units = self.met | other.met, self.units | other.units
        return Tally(**sums, least=least, most=most, texts=texts, met=met, units=units)


def tally(coding: Coding, column: Column) -> Tally:
    known, fitted = column.present, {level_key(text) for text in coding.other_texts}
    if coding.levels is not None:
        codes = coding.codes(column)[column.known]
        fitted |= set(coding.level_keys(column.decimal))
        levels = zip(column.sizes.items(), column.keys, strict=True)
        texts = Counter({level: n for (level, n), key in levels if key not in fitted})
        met = frozenset(np.unique(codes).tolist())
        return Tally(len(known), len(known), int((codes < 0).sum()), texts.total(), texts=texts, met=met)
    if len(known) == 0:
        fitted |= GAP_WORDS | {level_key(code) for code in column.missing}
        words = Counter({word: n for word, n in column.words.items() if level_key(word) not in fitted})
        return Tally(texts=words, new=words.total())
    margin = (coding.high - coding.low) / 4
    far = (known < coding.low - margin) | (known > coding.high + margin)
    least, most = coding.extent or (coding.low, coding.high)
    counts = (np.count_nonzero(cells) for cells in (known, far, far & ((known < least) | (known > most))))
    telling, far_cells, new_cells = map(int, counts)
    found = Tally(len(known), telling, far_cells, new_cells, coding.count_tiny(known), known.min(), known.max())
    ratios = known[known > 0] / coding.median if 0 <= coding.low < coding.median else known[:0]
    return replace(found, larger=int((ratios > MOVED_BY).sum()), smaller=int((ratios < 1 / MOVED_BY).sum()))


def tally_table(table: Table, codings: Sequence[Coding]) -> list[Tally]:
    tallies = []
    for coding in codings:
        column, is_due = reread_cells(table, coding), later_name(table, coding.name) and not table.may_lack
        own = Tally(rows=len(table) if is_due else 0, units=frozenset(filter(None, [column.unit])))
        tallies.append(own + tally(coding, column))
    return tallies


@dataclass(frozen=True)
class _Change:
    """How a column is unlike what was fitted, the cells that show it, and whether that is grounds for a refusal."""

    said: str
    cells: str
    is_sure: bool


def _other_levels(coding: Coding, now: Tally, levels: Sequence[str]) -> _Change | None:
    gone = [level for at, level in enumerate(levels) if at not in now.met and level != POOL]
    largest = max(now.texts.values(), default=0)
    is_renamed = bool(gone) and largest >= max(ROWS_TO_REFUSE, RENAMED_SHARE * now.known)
    if not (is_renamed or now.far > 0.9 * now.known):
        return None
    is_new = now.new > max(0.9 * now.known, coding.rare) and now.known >= ROWS_TO_REFUSE
    cells = f"now holds {listing((text for text, _ in now.texts.most_common()), most=3)}" if now.texts else ""
    said = f"'{coding.name}' held {listing(gone or levels, most=3)} and now holds other categories"
    return _Change(said, cells, is_new or is_renamed)


def _other_numbers(coding: Coding, now: Tally) -> _Change | None:
    if other := sorted(unit for unit in now.units if coding.unit and unit_key(unit) != unit_key(coding.unit)):
        return _Change(f"'{coding.name}' was in {coding.unit} and is now in {other[0]}", "", is_sure=True)
    if now.known == 0:
        said, is_sure = f"'{coding.name}' held numbers and now holds only text", now.new > coding.rare
        cells = f"now holds {listing(now.texts, most=3)}"
        return _Change(said, cells, is_sure and now.new >= ROWS_TO_REFUSE) if now.new > 2 else None
    is_shrunk = 0 < now.tiny == now.telling and now.known >= ROWS_TO_SHRINK
    is_moved = now.known > 2 and max(now.larger, now.smaller) > MOVED_SHARE * now.known
    if coding.high == coding.low or not (now.far > now.telling / 2 or is_shrunk or is_moved):
        return None
    said = f"'{coding.name}' ran from about {coding.low:.3g} to {coding.high:.3g} and now lies far from that"
    said += f" or from its median, {coding.median:.3g}" * is_moved
    is_new = now.new > now.telling / 2 or (is_shrunk and now.tiny > coding.tiny)
    is_new |= is_moved and now.known >= ROWS_TO_BE_EMPTY
    return _Change(said, f"now runs from {now.least:.3g} to {now.most:.3g}", is_new and now.known >= ROWS_TO_REFUSE)


def _refuse_empty(name: str, codings: Sequence[Coding], tallies: Sequence[Tally]) -> None:
    pairs = ((coding, now) for coding, now in zip(codings, tallies, strict=True) if now.rows >= ROWS_TO_BE_EMPTY)
    if empty := [c.name for c, now in pairs if now.known == 0 and c.gap_share**now.rows < EMPTY_BY_CHANCE]:
        raise InputError(
            f"{name} has no value in the fitted {listing(empty, most=12)}. Fill in what is lacking. To count a column "
            f"as missing in every row, which changes the results, give --without '{empty[0]}'."
        )


def _beyond(pairs: Iterable[tuple[Coding, Tally]]) -> list[Notice]:
    said = [
        f"{now.new:,} in '{coding.name}', which ran from about {coding.low:.3g} to {coding.high:.3g}"
        for coding, now in pairs
        if coding.levels is None and now.known and now.new >= max(ROWS_TO_REFUSE, BEYOND_SHARE * now.known)
    ]
    message = "Some values lie well beyond any that were fitted, so their rows' results are guesses"
    return [Notice(Code.DRIFT, f"{message}: {listing(said, most=8, quote=False)}.")] if said else []


def drift_notices(name: str, codings: Sequence[Coding], tallies: Sequence[Tally], *, same_units: bool) -> list[Notice]:
    """Refuse a file whose units seem to have changed, unless the user vouches for them. In doubt, warn."""
    found = {
        coding.name: _other_numbers(coding, now) if coding.levels is None else _other_levels(coding, now, coding.levels)
        for coding, now in zip(codings, tallies, strict=True)
    }
    changes = {column: change for column, change in found.items() if change}
    said = listing((change.said for change in changes.values()), most=8, quote=False)
    cells = listing((f"'{column}' {each.cells}" for column, each in changes.items() if each.cells), quote=False)
    quoted = f"{cells}." if cells else ""
    if not same_units and any(change.is_sure for change in changes.values()):
        raise InputError(
            f"The units or codes of {name} seem to have changed since the fit: {said}. {quoted}{' ' * bool(quoted)}"
            "Convert them to those of the first file, or leave these columns out with --without. If the rows are "
            "just unusual, give --same-units."
        )
    _refuse_empty(name, codings, tallies)
    moved = [Notice(Code.DRIFT, f"Far from the fitted rows, so check the units: {said}.", quoted)] if changes else []
    return moved + _beyond(pair for pair in zip(codings, tallies, strict=True) if pair[0].name not in changes)


def judge_units(table: Table, codings: Sequence[Coding], *, same_units: bool = False) -> list[Notice]:
    """`drift_notices` for a table that is held whole."""
    return drift_notices(table.name, codings, tally_table(table, codings), same_units=same_units)
