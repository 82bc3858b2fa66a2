"""`anchormap apply`."""

from pathlib import Path
from typing import Any

import click

from anchormap.cli import options
from anchormap.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@options.tables
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file to write.")
@options.embedding
@options.images
@options.jobs
@options.device
@options.scheduler
@options.sheet
@options.quiet
def apply(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Place the rows of TABLE with the result saved in DIR."""
    from anchormap.report.applied import write_applied

    rows, notices = write_applied(folder, tables, out, **settings)
    options.warn(notices)
    click.echo(f"Placed {rows:,} rows.\n{out}")
