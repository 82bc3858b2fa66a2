"""What we say to users about their input: how it was read, a warning, or a refusal."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice
from types import ModuleType

from anchormap.catalogue.codes import Code, Urgency

FEW_ROWS = 5
"""What fewer rows share may point to a person, so no result names it. Five is the usual rule for a table's cells."""

# A frame has no file name, so it goes by one of these, which may start a sentence or stand within it.
_NAME_WITHIN = re.compile(r"(?<=[a-z,] )The(?= ((test|fitted|labels) )?(table|dictionary|history|baseline|curves)\b)")


class InputError(ValueError):
    """Input that can't be used. The message gives the fact, the value and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(_NAME_WITHIN.sub("the", message))


@dataclass(frozen=True)
class Notice:
    """A warning that goes with a result: a stable `code`, and a `message` in plain words.

    `quoted` goes on with cells of the user's file, which may name a person. It is for the terminal, and never saved.
    """

    code: str
    message: str
    quoted: str = field(default="", compare=False, repr=False, metadata={"is_saved": False})

    def __post_init__(self) -> None:
        # Only a code from the catalogue passes, and programs get it as a plain string.
        object.__setattr__(self, "code", Code(self.code).value)
        object.__setattr__(self, "message", _NAME_WITHIN.sub("the", self.message))

    @property
    def urgency(self) -> Urgency:
        return Code(self.code).urgency

    @property
    def terminal_line(self) -> str:
        return f"Warning ({self.code}): {self.message} {self.quoted}".rstrip()


def say(sentence: str, doubts: Iterable[Notice] = ()) -> None:
    """Tell how the input was read, before the work starts. The command prints this logger's lines."""
    for line in (sentence, *(doubt.terminal_line for doubt in doubts)):
        logging.getLogger("anchormap").info("%s", line)


def shorten(text: str, most: int = 60) -> str:
    """The text on one line of at most `most` characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def listing(items: Iterable[object], *, most: int = 6, quote: bool = True) -> str:
    """Items as words in a sentence: 'a', 'b' and 3 more."""
    rest = iter(items)
    words = [f"'{shorten(str(item))}'" if quote else str(item) for item in islice(rest, most)]
    if more := sum(1 for _ in rest):
        words.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(noun: str) -> str:
    if irregular := {"person": "people", "child": "children", "woman": "women", "man": "men", "mouse": "mice"}.get(
        noun
    ):
        return irregular
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def count(number: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def require_choice(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that an option doesn't offer."""
    if value not in choices:
        raise InputError(f"{option} is {value!r}. Choose from {listing(choices)}.")


def require_whole(option: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number in a range."""
    if not hasattr(value, "__index__") or not least <= value.__index__() <= most:
        raise InputError(f"{option} is {value!r}. Give a whole number from {least:,} to {most:,}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """An optional dependency, or a refusal that says how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {module}. Install anchormap with its extra: pip install '.[{extra}]'.") from error
