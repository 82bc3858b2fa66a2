"""`anchormap check`."""

from pathlib import Path
from typing import Any

import click

from anchormap.cli import options


@click.command()
@options.tables
@click.option("--id", multiple=True, metavar="COL", help="Join the files on this column, as `cards` would.")
@options.long
@options.dictionary
@click.option("--out", type=options.PATH, metavar="FILE", help="Write a draft dictionary to edit.")
@options.sheet
def check(tables: tuple[Path, ...], out: Path | None, **settings: Any) -> None:
    """Show how each column of TABLE will be read, its gaps, and what will be left out."""
    from anchormap.report.check_text import check_text, write_draft
    from anchormap.workflows.check import check as run_check

    checks = run_check(tables, **settings)
    if out is not None:
        write_draft(checks, out)
    options.warn(notice for each in checks for notice in each.notices)
    click.echo("\n\n".join(map(check_text, checks)) + (f"\n{out}" if out else ""))
