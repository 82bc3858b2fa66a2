"""`anchormap apply`."""

from pathlib import Path
from typing import Any

import click

from anchormap.cli import options
from anchormap.cli.headings import Command
from anchormap.cli.options import PATH
from anchormap.workflows.explaining.settings import ApplySettings


@click.command(cls=Command)
@options.folder
@options.tables
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file to write.")
@options.flags(ApplySettings)
def apply(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Place the rows of TABLE with the result saved in DIR."""
    from anchormap.report.applied import write_applied

    rows, notices = write_applied(folder, tables, out, ApplySettings(**settings))
    options.warn(notices)
    click.echo(f"Placed {rows:,} rows.\n{out}")
