"""`anchormap apply`."""

from pathlib import Path

import click

from anchormap.cli import options
from anchormap.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("tables", metavar="TABLE...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file to write.")
@options.embedding
@options.device
@options.sheet
@options.quiet
def apply(
    folder: Path,
    tables: tuple[Path, ...],
    out: Path,
    embedding: str | None,
    device: str,
    sheet: str | None,
    quiet: bool,
) -> None:
    """Place the rows of TABLE with the result saved in DIR."""
    import anchormap as am
    from anchormap.report.csv_files import write_csv
    from anchormap.store.transaction import whole_file
    from anchormap.tables.reader import read_table, stack

    table = stack([read_table(path, sheet=sheet) for path in tables])
    placed, notices = am.load(folder)._placer.place(table, embedding=embedding, device=device)
    with whole_file(out) as draft:
        write_csv(placed, draft)
    options.warn(notices)
    click.echo(f"Placed {len(placed):,} rows.\n{out}")
