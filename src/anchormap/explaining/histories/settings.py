"""The options of a history. They import nothing heavy, so that `--help` is quick."""

import math
from dataclasses import dataclass

from anchormap.messages import InputError, listing
from anchormap.options import Settings, option, several
from anchormap.settings import Joining, Names, OutcomeColumns, Source


@dataclass(frozen=True, kw_only=True)
class Landmarks(Settings):
    """A history, and the times from which to predict."""

    history: Source | None = option(None, "Repeated measurements, with the table's ids.", "FILE")
    landmark: object = option(
        (),
        "With a history: a time from which to predict, by what was measured up to it.",
        "T",
        python="It may be a list.",
        repeats=True,
    )

    @property
    def landmarks(self) -> tuple[float, ...]:
        try:
            times = sorted({float(each) for each in several(self.landmark)})
        except (TypeError, ValueError):
            times = [math.nan]
        if not all(0 <= each < math.inf for each in times):
            raise InputError(f"--landmark is {listing(map(str, several(self.landmark)))}. Give a time from 0 up.")
        return tuple(times)


@dataclass(frozen=True, kw_only=True)
class NewHistory(Landmarks):
    history_time: str | None = option(None, "The history's column of times, on the scale of `time`, or dates.", "COL")


@dataclass(frozen=True, kw_only=True)
class FirstHistory(NewHistory):
    long: Names | None = option(
        None, "For a history with a line for each reading: its measure and value columns.", "MEASURE_COL VALUE_COL"
    )

    def require_usable(self, *, is_possible: bool) -> None:
        """A history `is_possible` if the other options allow one."""
        if not self.landmarks and not (self.history is None and self.history_time is None and not self.long):
            raise InputError("A history needs a --landmark: the time from which to predict.")
        if self.landmarks and not is_possible:
            raise InputError("A history needs --id, --time and --event, and goes with no images or model of your own.")
        if self.history is not None and self.history_time is None:
            raise InputError("Name the history's column of times with --history-time.")
        if self.long and len(several(self.long)) != 2:
            raise InputError(f"`long` is {self.long}. Give the column of measures and that of values.")


@dataclass(frozen=True, kw_only=True)
class CheckedHistory(OutcomeColumns, NewHistory, Joining):
    """What `check` needs to read one."""
