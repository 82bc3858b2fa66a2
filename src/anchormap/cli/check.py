"""`anchormap check`."""

from pathlib import Path
from typing import Any

import click

from anchormap.cli import options
from anchormap.cli.headings import Command
from anchormap.settings import CheckSettings


@click.command(cls=Command)
@options.tables
@options.flags(CheckSettings)
@click.option("--out", type=options.PATH, metavar="FILE", help="Write a draft dictionary to edit.")
def check(tables: tuple[Path, ...], out: Path | None, **settings: Any) -> None:
    """Show how each column of TABLE will be read, its gaps, what will be left out, and any outcome."""
    from anchormap.report.check_text import check_text, write_draft
    from anchormap.workflows.check import check as run_check

    checks = run_check(tables, CheckSettings(**settings))
    if out is not None:
        write_draft(checks, out)
    options.warn(notice for each in checks for notice in each.notices)
    click.echo("\n\n".join(map(check_text, checks)) + (f"\n{out}" if out else ""))
