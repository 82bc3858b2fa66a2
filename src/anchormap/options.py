"""An option is one field of a settings class. Its flag, its check, its Python argument, its line in the manual
and its entry in `summary.json` all follow from that field."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from anchormap.messages import require_choice, require_whole

P = ParamSpec("P")
S = TypeVar("S", bound="Settings")
T = TypeVar("T")
Json = None | bool | int | float | str | list["Json"] | dict[str, "Json"]


@dataclass(frozen=True)
class Option:
    """In `help`, another option's name stands in backticks.

    Attributes:
        metavar: What the command's help calls the value. FILE, TABLE and DIR are paths, and two words are two values.
        python: What only Python's callers need to know.
        within: The range of a whole number.
        repeats: Whether the flag may be repeated.
        parse: Turns the flag's text into the value.
        is_flag: Whether the command has it.
        is_recorded: Whether `summary.json` has it.
    """

    help: str
    metavar: str | None = None
    python: str = ""
    choices: tuple[str, ...] = ()
    within: tuple[int, int] | None = None
    repeats: bool = False
    parse: Callable[[str], object] | None = None
    is_flag: bool = True
    is_recorded: bool = True

    @property
    def is_path(self) -> bool:
        return (self.metavar or "").partition(".")[0] in ("FILE", "TABLE", "DIR")


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """A field that is given by name. The arguments are `Option`'s, and a default of MISSING makes it required."""
    return field(default=default, metadata={"option": Option(help, metavar, **more)})


def argument(help: str) -> dict[str, Option]:
    """The metadata of a field that Python's callers may give by position, and that the command fills in itself."""
    return {"option": Option(help, is_flag=False, is_recorded=False)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def several(given: object) -> tuple[Any, ...]:
    """The values of an option that may be one value, a list of them, or None."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(given)
    return () if given is None else (given,)


def _plain(value: object, *, is_path: bool = False) -> Json:
    """A setting as JSON can hold it. A file is named without its folder, and data only by its type."""
    if isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
        return Path(value).name
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: each if isinstance(each, str) else type(each).__name__ for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.item() if hasattr(value, "item") and getattr(value, "shape", None) == () else type(value).__name__


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A stage takes the subclass with just the options that it reads. A command's class inherits from its stages'."""

    @classmethod
    def options(cls) -> Iterator[tuple[Field[object], Option]]:
        return ((each, each.metadata["option"]) for each in fields(cls))

    def __post_init__(self) -> None:
        for each, about in self.options():
            if (value := vars(self)[each.name]) is None and each.default is None:
                continue
            called = flag(each.name) if about.is_flag else each.name
            if about.choices:
                require_choice(called, value, about.choices)
            if about.within:
                require_whole(called, value, *about.within)

    def summary(self) -> dict[str, Json]:
        recorded = ((each.name, about) for each, about in self.options() if about.is_recorded)
        return {name: _plain(vars(self)[name], is_path=about.is_path) for name, about in recorded}


def _documented(run: object, settings: type[Settings], names: Iterable[str]) -> str:
    lines = {each.name: f"{about.help} {about.python}".strip() for each, about in settings.options()}
    return (
        f"{inspect.getdoc(run)}\n\nArgs:\n"
        + "".join(f"    {name}: {lines[name]}\n" for name in names)
        + "\nRaises:\n    InputError: If the input can't be used. The message says why.\n"
    )


def with_options(settings: type[Settings]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Show a method's `**options` as that class's fields, in its signature and its docstring."""

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        signature, named = inspect.signature(method), inspect.signature(settings).parameters
        *own, _ = signature.parameters.values()
        vars(method)["__signature__"] = signature.replace(parameters=[*own, *named.values()])
        method.__doc__ = _documented(method, settings, named)
        return method

    return decorate


def takes(settings: Callable[P, S]) -> Callable[[Callable[[S], T]], Callable[P, T]]:
    """Turn a function of one settings object into a public one, whose arguments are that class's fields."""

    def decorate(run: Callable[[S], T]) -> Callable[P, T]:
        @wraps(run)
        def public(*positional: P.args, **named: P.kwargs) -> T:
            return run(settings(*positional, **named))

        assert isinstance(settings, type)
        assert issubclass(settings, Settings)
        signature = inspect.signature(settings).replace(return_annotation=inspect.signature(run).return_annotation)
        public.__doc__ = _documented(run, settings, signature.parameters)
        # Tools that document a function would follow `__wrapped__`, and show the one argument.
        del vars(public)["__wrapped__"]
        vars(public)["__signature__"] = signature
        return public

    return decorate
