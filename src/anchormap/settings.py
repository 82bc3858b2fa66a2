"""The options that both workflows have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anchormap.messages import InputError, listing
from anchormap.options import Settings, option, several

Names = str | Sequence[str]
Source = Any
"""A file's path, or a pandas, polars or Arrow frame."""


@dataclass(frozen=True, kw_only=True)
class Reading(Settings):
    """How every file of a run is read."""

    sheet: str | None = option(None, "The sheet to read from a workbook.", "NAME")
    encoding: str | None = option(
        None, "The encoding of text files, such as windows-1251. By default UTF-8, UTF-16 or Windows-1252.", "NAME"
    )
    missing: object = option(
        (),
        "A code for a gap: 999 in every column, age=999 in one, or 'age=outside 0 to 120'.",
        "CODE",
        python="It may be a list, or a mapping from column to codes.",
        repeats=True,
    )
    real: Names = option(
        (), "A column whose numbers are all real, though some look like codes for a gap.", "COL", repeats=True
    )

    @property
    def codes(self) -> tuple[str, ...]:
        if isinstance(self.missing, Mapping):
            return tuple(f"{name}={code}" for name, own in self.missing.items() for code in several(own))
        return tuple(map(str, several(self.missing)))


@dataclass(frozen=True, kw_only=True)
class Rereading(Reading):
    """How a later table is read."""

    same_units: bool = option(False, "Place rows far from the fitted ones: their units and codes are the same.")
    without: Names = option(
        (), "A fitted column to do without: it counts as missing in every row.", "COL", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class Choosing(Settings):
    where: str | None = option(None, "Use only the rows that meet this, such as 'PARAMCD == OS'.", "CONDITION")


@dataclass(frozen=True, kw_only=True)
class Seeded(Settings):
    seed: int = option(0, "The same seed gives the same tables.", within=(0, 2**31 - 1))


@dataclass(frozen=True, kw_only=True)
class Quiet(Settings):
    quiet: bool = option(False, "Hide the progress bars.", is_recorded=False)


@dataclass(frozen=True, kw_only=True)
class Running(Quiet):
    """The choices that change how long a run takes, and never its result."""

    jobs: int | None = option(
        None, "The most processes to use. By default, one for each core.", "N", within=(1, 1024), is_recorded=False
    )
    device: str = option(
        "cpu",
        "Where nets run. One from from_torch is embedded on that call's own device.",
        choices=("cpu", "cuda"),
        is_recorded=False,
    )
    scheduler: str | None = option(None, "A Dask scheduler to send the heavy work to.", "ADDRESS", is_recorded=False)


@dataclass(frozen=True, kw_only=True)
class OutcomeColumns(Settings):
    """Where a survival outcome is."""

    time: str | None = option(
        None, "The column of follow-up times or, with `start`, of the dates when it ended.", "COL"
    )
    event: str | None = option(None, "The column that says whether follow-up ended in the event.", "COL")
    event_value: object = option(
        None,
        "The value that marks the event, unless it is 1, true or yes. Any other causes are competing risks.",
        "V",
        python="It may be a list.",
    )
    censored_value: object = option(None, "With competing risks: the value that marks censoring, unless it is 0.", "V")
    start: str | None = option(None, "The column of the dates when follow-up began.", "COL")
    entry: str | None = option(
        None, "For late entry: the column of the times when rows came under observation, on the scale of `time`.", "COL"
    )
    weights: str | None = option(None, "The column of sampling weights.", "COL")
    strata: str | None = option(None, "A column whose values each have a baseline hazard of their own.", "COL")
    date_order: str | None = option(
        None, "Whether the day or the month comes first, if no date shows it.", choices=("dmy", "mdy")
    )
    allow_missing_outcomes: bool = option(
        False, "Go on without the rows that lack a time or an event, even if they are not a random few."
    )


@dataclass(frozen=True, kw_only=True)
class Horizons(Settings):
    horizon: object = option(
        (), "A time at which to give risks. By default, round ones.", "T", python="It may be a list.", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class Why(Settings):
    """Whom to explain."""

    row: object = option((), "The id of a row to explain.", "ID", python="It may be a list.", repeats=True)
    set: Names | Mapping[str, object] = option(
        (),
        "A what-if: a column's value, changed.",
        "COL=VALUE",
        python="Or a mapping from column to value.",
        repeats=True,
    )

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(str(each).strip() for each in several(self.row)))

    @property
    def changes(self) -> dict[str, str]:
        if isinstance(self.set, Mapping):
            return {name: "" if value is None else str(value) for name, value in self.set.items()}
        pairs = [text.partition("=") for text in several(self.set)]
        if lone := [name for name, sign, _ in pairs if not sign]:
            raise InputError(f"--set is {listing(lone)}. Write it as COL=VALUE, such as age=70.")
        return {name.strip(): value.strip() for name, _, value in pairs}


@dataclass(frozen=True, kw_only=True)
class Joining(Reading):
    """How files become one wide table."""

    id: Names = option((), "The id column. With several, each file takes the first that it has.", "COL", repeats=True)
    long: Sequence[Names] = option(
        (),
        "For a table with a line for each row and measure: its measure and value columns.",
        "MEASURE_COL VALUE_COL",
        python="It may be a list of such pairs.",
        repeats=True,
    )
    dictionary: Source | None = option(None, "Names, groups, directions and more, by column.", "FILE")
