"""Settings as flags under headings, and the way results are told."""

import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from anchormap.explaining.histories.settings import CheckedHistory
from anchormap.messages import Notice
from anchormap.options import Option, Settings, flag
from anchormap.settings import Choosing

if TYPE_CHECKING:
    from anchormap.results import Result

F = TypeVar("F", bound=Callable[..., None])
PATH = click.Path(path_type=Path)

folder = click.argument("folder", metavar="DIR", type=PATH)
tables = click.argument("tables", metavar="TABLE...", type=PATH, nargs=-1, required=True)
out = click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder to write.")


@dataclass(frozen=True, kw_only=True)
class CheckSettings(Choosing, CheckedHistory):
    """The options of `check`."""


def _flag(field: Field[object], about: Option) -> Callable[[F], F]:
    name, default = flag(field.name), None if field.default is MISSING else field.default
    text = re.sub(r"`(\w+)`", lambda found: flag(found[1]), about.help)
    if isinstance(default, bool):
        return click.option(f"{name}/--no-{name[2:]}" if default else name, is_flag=True, default=default, help=text)
    kind = PATH if about.is_path else int if about.within else about.parse
    return click.option(
        name,
        type=click.Choice(about.choices) if about.choices else kind,
        metavar=about.metavar,
        nargs=len((about.metavar or "one").split()),
        multiple=about.repeats,
        required=field.default is MISSING,
        callback=lambda context, parameter, value: default if value == () else value,
        help=text,
        **({} if default in (None, ()) else {"default": default, "show_default": True}),  # type: ignore[arg-type]
    )


def flags(settings: type[Settings]) -> Callable[[F], F]:
    """Give a command a flag for each of the class's options."""

    def decorate(command: F) -> F:
        offered = [(field, about) for field, about in settings.options() if about.is_flag]
        for field, about in reversed(offered):
            command = _flag(field, about)(command)
        return command

    return decorate


def use_cores(jobs: int | None = None) -> None:
    """Let the running command fork."""
    from anchormap.runtime import forking

    click.get_current_context().with_resource(forking(jobs))


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        click.echo(notice.terminal_line, err=True)


def tell(result: "Result", page: Path) -> None:
    """Warnings go to stderr; the findings and the page's path to stdout."""
    warn(result.warnings)
    click.echo("\n".join([*result.findings, str(page)]))


USUAL = "The usual options"
HEADINGS = {
    "A trial, or terms named beforehand": "treatment control term discover added",
    "The study's design": (
        "event_value censored_value start entry weights strata date_order allow_missing_outcomes class_column"
    ),
    "Repeated measurements": "history history_time landmark",
    "Which columns count": "features categorical nuisance text vouch without same_units",
    "Held-out rows": "split test folds",
    "Kinds of patient": "group concept clusters mixture feature_test",
    "A declared index": "scale mean",
    "Bands and reporting rules": "bands cuts min_groups min_measures require_group",
    "How scores are learned": "method gaps withdraw labels time event",
    "The model": "formula net search ensemble unit_norm uniformity",
    "Your own model": "embedding item log_risk baseline curves probabilities fold_column",
    "Images": "images image_column samples",
    "Reading files": "sheet encoding missing real long",
    "Running": "effort seed quiet jobs device scheduler",
}
"""Each heading's flags. One that none lists is usual, and so is the outcome unless the command takes ratings."""


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = {each.name: record for each in flags if (record := each.get_help_record(ctx))}
        places = {name: heading for heading, names in HEADINGS.items() for name in names.split()}
        places |= {} if "ratings" in records else {"time": USUAL, "event": USUAL}
        for heading in (USUAL, *HEADINGS):
            if own := [record for name, record in records.items() if places.get(name or "", USUAL) == heading]:
                with formatter.section(heading):
                    formatter.write_dl(own)
