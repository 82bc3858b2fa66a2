"""Options that several commands share, and the way results are told."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from anchormap.messages import Notice

PATH = click.Path(path_type=Path)


def names_option(flag: str, help_text: str) -> Callable[[Any], Any]:
    """An option that takes `A,B`, and may be repeated."""

    return click.option(flag, multiple=True, metavar="A,B", help=help_text)


def choice_option(flag: str, choices: list[str], help_text: str) -> Callable[[Any], Any]:
    """An option whose default is its first choice."""
    return click.option(flag, type=click.Choice(choices), default=choices[0], show_default=True, help=help_text)


tables = click.argument("tables", metavar="TABLE...", type=PATH, nargs=-1, required=True)
long = click.option(
    "--long",
    nargs=2,
    multiple=True,
    metavar="MEASURE_COL VALUE_COL",
    help="For a table with a line per row and measure.",
)
out = click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder to write.")
drop = names_option("--drop", "Columns to leave out. A name may hold *.")
dictionary = click.option("--dictionary", type=PATH, metavar="FILE", help="Names, types and more, by column.")
seed = click.option("--seed", default=0, show_default=True, help="The same seed gives the same tables.")
jobs = click.option("--jobs", type=int, metavar="N", help="The most processes to use. Default: one per core.")
device = choice_option("--device", ["cpu", "cuda"], "Where nets run.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to send the heavy work to.")
sheet = click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook.")
quiet = click.option("--quiet", is_flag=True, help="Hide the progress bars.")
images = click.option("--images", type=PATH, metavar="FILE.npy", help="An image for each row.")
embedding = click.option("--embedding", metavar="COLS|FILE", help="Your model's embedding: 'emb_*', or a file.")


def outcome(command: Any) -> Any:
    """The flags that say where a survival outcome is."""
    flags = (
        ("--time", "COL", "The column of follow-up times or, with --start, of the dates when it ended."),
        ("--event", "COL", "The column that says whether the event happened."),
        ("--event-value", "V", "The value that marks the event, unless it is 1, true or yes."),
        ("--censored-value", "V", "With competing risks: the value that marks censoring, unless it is 0."),
        ("--start", "COL", "The column of the dates when follow-up began."),
        ("--date-order", "dmy|mdy", "Whether the day or the month comes first, if no date shows it."),
    )
    for flag, metavar, help_text in reversed(flags):
        command = click.option(flag, metavar=metavar, help=help_text)(command)
    return command


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        click.echo(f"Warning ({notice.code}): {notice.message}", err=True)


def tell(result: Any, page: Path) -> None:
    """Warnings go to stderr; the findings and the page's path to stdout."""
    warn(result.warnings)
    click.echo("\n".join([*result.findings, str(page)]))
