"""A treatment's arms, and which of them is the control."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from anchormap.tables.columns import Column

_CONTROL = {"control", "controls", "ctrl", "placebo", "pbo", "sham", "vehicle", "obs", "observation", "untreated"}
_CONTROL |= {"usual", "standard", "soc", "none", "no", "non", "not", "without", "n", "false", "0"}
_NEUTRAL = {"care", "of", "as", "alone", "only", "arm", "group", "treatment", "therapy", "matching", "matched"}


@dataclass(frozen=True)
class Arms:
    """The treatment's column, as categories, and the place of the arm that the others are set against."""

    column: Column
    control: int

    @property
    def names(self) -> tuple[str, ...]:
        return self.column.levels or ()

    @property
    def treated(self) -> list[int]:
        return [at for at in range(len(self.names)) if at != self.control]


def _words(name: str) -> set[str]:
    """In any script. A dose such as 0.5 is one word."""
    return set(re.findall(r"\d*[.,]?\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def possible_controls(names: Sequence[str]) -> list[int]:
    """The arms whose names say control, and name nothing more that they get and another arm doesn't."""
    words = [_words(name) for name in names]
    harmless = _CONTROL | _NEUTRAL | set.intersection(*words)
    return [at for at, own in enumerate(words) if own & _CONTROL and own <= harmless]
