"""A later file, read as the first one was, and whether it has other units or codes.

Its blocks are tallied, and it is judged whole: by the units that it declares, and by whether most of a column lies
outside what was fitted.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.numbers import level_key, unit_key
from anchormap.files.table import Table, is_among, name_key, near_name
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import POOL, Column, category_column, number_column, pool_levels
from anchormap.tables.encoding import Coding
from anchormap.tables.features import reading_notices
from anchormap.tables.questions import ask


def later_name(table: Table, name: str) -> str | None:
    """What the table calls a fitted column, unless it lacks it or is to do without."""
    return None if is_among(name, table.without) else table.match(name)


def reread_cells(table: Table, coding: Coding) -> Column:
    """A fitted column, with each level under its own name."""
    if (name := later_name(table, coding.name)) is None:
        return Column(coding.name, coding.name, np.full(len(table), np.nan), coding.levels)
    own = replace(table, columns={name: table.columns[name]}, missing=(*table.codes(name), *coding.missing))
    if coding.levels is not None:
        return category_column(own, name, fitted=coding.levels)
    return number_column(own, name)


def reread_column(table: Table, coding: Coding) -> Column:
    """A fitted column. If the first table's rare levels were pooled, so are those that it didn't name."""
    column = reread_cells(table, coding)
    ask([column], coding)
    if POOL not in (coding.levels or ()):
        return column
    named = coding.level_keys(column.decimal)
    levels = zip(column.levels or (), column.keys, strict=True)
    return pool_levels(column, [level for level, key in levels if key not in named])


def _new_columns(table: Table, seen: Collection[str]) -> list[str]:
    keys = {name_key(name) for name in seen}
    return [name for name in table.named if name_key(name) not in keys]


def require_columns(table: Table, names: Sequence[str], seen: Collection[str]) -> None:
    """Refuse a table that lacks any of these columns, unless the user has chosen to do without it."""
    if not (absent := [name for name in names if table.match(name) is None and not is_among(name, table.without)]):
        return
    new = _new_columns(table, seen)
    guesses = [f"'{near}' for '{name}'" for name in absent[:6] if (near := near_name(name, new, cutoff=0.6))]
    hint = f" It may have {listing(guesses, quote=False)}." if guesses else f" New in it: {listing(new)}." * bool(new)
    raise InputError(
        f"{table.name} lacks the fitted {listing(absent, most=12)}.{hint} Rename or add what is lacking. To count a "
        f"column as missing in every row, which changes the results, give --without '{absent[0]}'."
    )


def _name_notices(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> list[Notice]:
    names, new, notices = [coding.name for coding in codings], _new_columns(table, seen), []
    if idle := [each for each in table.without if not any(is_among(name, [each]) for name in (*names, *seen))]:
        raise InputError(
            f"--without names {listing(idle)}, which the first table didn't have. It had {listing(names)}."
        )
    if len(taken := [found for name in names if (found := later_name(table, name))]) > len(set(taken)):
        twice = next(name for name in taken if taken.count(name) > 1)
        both = [name for name in names if later_name(table, name) == twice]
        raise InputError(f"{table.name} has only '{twice}' for the fitted {listing(both)}. Give each its own column.")
    absent = [name for name in names if later_name(table, name) is None]
    # A measure may have been withdrawn, but not most of them, nor one that is there under nearly the same name.
    may_lack = table.may_lack and len(absent) <= len(names) / 2
    require_columns(table, [name for name in absent if not may_lack or near_name(name, new)], seen)
    if absent:
        message = f"{table.name} is read without {listing(absent, most=50)}, which count as missing in every row."
        notices.append(Notice(Code.MISSING_COLUMNS, message))
    if new:
        notices.append(Notice(Code.NEW_COLUMNS, f"New since the fit, and not used: {listing(new, most=50)}."))
    return notices


def reread_columns(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> tuple[list[Column], list[Notice]]:
    """The fitted columns of a new table. `seen` names every column that the first table had."""
    notices = _name_notices(table, codings, seen)
    columns = [reread_column(table, coding) for coding in codings]
    return columns, [*notices, *reading_notices(columns)]


# Fewer rows may well be a handful of unusual ones, of which their notes tell.
ROWS_TO_REFUSE = 5
# A skewed measure in another unit may stay within its range, so for this many rows the range ends at a multiple of the
# median, or that fraction of it. Fewer may be the sickest patients.
MANY_ROWS, MEDIAN_TIMES = 20, 4
# At most half of the first table lay on one side of its median, so this share is no mere case mix.
OUTSIDE_SHARE = 2 / 3
# A column is empty by more than chance if the first table's gaps would leave it so less often than this.
ROWS_TO_BE_EMPTY, EMPTY_BY_CHANCE = 20, 1e-4
# A new level with this share of the rows, while a fitted one is gone, is that one under another name.
RENAMED_SHARE = 0.1
# So many values beyond all that were fitted are a kind of row that is new, and no mere tail.
BEYOND_SHARE = 0.05
MOST_TEXTS = 50
_COUNTS = ("rows", "known", "beyond", "below", "above")


@dataclass(frozen=True)
class Tally:
    """One column's cells. `rows` is 0 where it need have no value.

    Those `beyond` are unlike any of the first table's, and `texts` counts them if they are categories. Numbers may lie
    `below` or `above` the usual range. `met` has the fitted levels that occur.
    """

    rows: int = 0
    known: int = 0
    beyond: int = 0
    below: int = 0
    above: int = 0
    texts: Counter[str] = field(default_factory=Counter)
    met: frozenset[int] = frozenset()
    units: frozenset[str] = frozenset()

    def __add__(self, other: "Tally") -> "Tally":
        sums = {name: getattr(self, name) + getattr(other, name) for name in _COUNTS}
        texts = Counter(dict((self.texts + other.texts).most_common(MOST_TEXTS)))
        return Tally(**sums, texts=texts, met=self.met | other.met, units=self.units | other.units)


def _usual_range(coding: Coding) -> tuple[float, float]:
    if not coding.extent or not np.isfinite(coding.scale):
        return -np.inf, np.inf
    if coding.median == 0 or coding.low == coding.high:
        return coding.extent[0], coding.extent[1]
    margin = (coding.high - coding.low) / 4
    low, high = coding.low - margin, coding.high + margin
    if coding.low < 0:
        return low, high
    return max(low, coding.median / MEDIAN_TIMES), min(high, coding.median * MEDIAN_TIMES)


def _tally(coding: Coding, column: Column, rows: int) -> Tally:
    if not len(known := column.present):
        # Words in place of all its numbers are the cause to name, and not that it is empty.
        ask([column], coding)
    if coding.levels is not None:
        fitted = {*map(level_key, coding.other_texts), *coding.level_keys(column.decimal)}
        levels = zip(column.sizes.items(), column.keys, strict=True)
        texts = Counter({level: n for (level, n), key in levels if key not in fitted})
        return Tally(rows, len(known), texts.total(), texts=texts, met=frozenset(coding.codes(column).tolist()))
    (least, most), (low, high) = coding.extent or (-np.inf, np.inf), _usual_range(coding)
    # Zero is zero in any unit.
    own = known[known != 0]
    beyond, below, above = (int(cells.sum()) for cells in ((known < least) | (known > most), own < low, own > high))
    # Where most were zero, the others must speak for the column.
    size = len(own) if coding.median == 0 and len(own) else len(known)
    return Tally(rows, size, beyond, below, above, units=frozenset(filter(None, [column.unit])))


def tally_table(table: Table, codings: Sequence[Coding]) -> list[Tally]:
    are_due = (later_name(table, coding.name) is not None and not table.may_lack for coding in codings)
    pairs = zip(codings, are_due, strict=True)
    return [_tally(coding, reread_cells(table, coding), len(table) * is_due) for coding, is_due in pairs]


def _change(coding: Coding, now: Tally) -> str:
    """How a column shows another unit or other codes, if it does."""
    if other := sorted(unit for unit in now.units if coding.unit and unit_key(unit) != unit_key(coding.unit)):
        return f"'{coding.name}' was in {coding.unit} and is now in {other[0]}"
    if coding.levels is not None:
        gone = [level for at, level in enumerate(coding.levels) if at not in now.met and level != POOL]
        renamed = now.beyond if now.beyond > OUTSIDE_SHARE * now.known else max(now.texts.values(), default=0)
        if gone and renamed >= max(ROWS_TO_REFUSE, RENAMED_SHARE * now.known):
            return f"'{coding.name}' held {listing(gone, most=3)} and now holds other categories"
        return ""
    outside = max(now.below, now.above) if now.known >= MANY_ROWS else min(max(now.below, now.above), now.beyond)
    if now.known < ROWS_TO_REFUSE or outside <= OUTSIDE_SHARE * now.known:
        return ""
    fitted = f"ran from about {coding.low:.3g} to {coding.high:.3g}, with a median of {coding.median:.3g}"
    return f"'{coding.name}' {fitted}, and now lies far {'above' if now.above > now.below else 'below'} that"


def drift_notices(name: str, codings: Sequence[Coding], tallies: Sequence[Tally], *, same_units: bool) -> list[Notice]:
    """Refuse a file whose units or codes seem to have changed, unless the user vouches for them."""
    pairs = list(zip(codings, tallies, strict=True))
    changes = {coding.name: change for coding, now in pairs if (change := _change(coding, now))}
    if changes and not same_units:
        texts = [text for coding, now in pairs if coding.name in changes for text, _ in now.texts.most_common(3)]
        raise InputError(
            f"The units or codes of {name} seem to have changed since the fit: "
            f"{listing(changes.values(), most=8, quote=False)}. {f'It now holds {listing(texts)}. ' * bool(texts)}"
            "Convert them to those of the first file, or leave these columns out with --without. If the rows are "
            "just unusual, give --same-units."
        )
    unfilled = ((coding, now.rows) for coding, now in pairs if now.rows >= ROWS_TO_BE_EMPTY and now.known == 0)
    if empty := [coding.name for coding, rows in unfilled if coding.gap_share**rows < EMPTY_BY_CHANCE]:
        raise InputError(
            f"{name} has no value in the fitted {listing(empty, most=12)}. Fill in what is lacking. To count a column "
            f"as missing in every row, which changes the results, give --without '{empty[0]}'."
        )
    said = {
        coding.name: f"{now.beyond:,} in '{coding.name}', which ran from about {coding.low:.3g} to {coding.high:.3g}"
        for coding, now in pairs
        if coding.levels is None
        and (now.beyond >= max(ROWS_TO_REFUSE, BEYOND_SHARE * now.known) or now.beyond > OUTSIDE_SHARE * now.known)
    }
    each = listing((said | changes).values(), most=8, quote=False)
    message = f"Values lie beyond those that were fitted, so check their units: {each}."
    return [Notice(Code.DRIFT, message)] if each else []


def judge_units(table: Table, codings: Sequence[Coding], *, same_units: bool = False) -> list[Notice]:
    """`drift_notices` for a table that is held whole."""
    return drift_notices(table.name, codings, tally_table(table, codings), same_units=same_units)
