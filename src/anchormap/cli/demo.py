"""`anchormap demo`."""

from pathlib import Path

import click

from anchormap.cli import options
from anchormap.settings import Quiet, Seeded


@click.command()
@click.argument("name", type=click.Choice(["survival", "ratings", "histories", "images"]), required=False)
@click.option("--out", type=options.PATH, default="demo", show_default=True, metavar="DIR", help="The folder to write.")
@options.flags(Seeded)
@options.flags(Quiet)
def demo(name: str | None, out: Path, seed: int, quiet: bool) -> None:
    """Write a report, and one row's sheet, on simulated data. With no name: survival and ratings, each in a folder of
    DIR."""
    import anchormap as am
    from anchormap.report.organizing.protection import require_demo
    from anchormap.workflows.demos import DEMOS, demo_sheet

    folders = {name: out} if name else {each: out / each for each in ("survival", "ratings")}
    for each, folder in folders.items():
        for place in (folder, folder / "patient", folder / "appeal"):
            require_demo(place, each)
    options.use_cores()
    for each, folder in folders.items():
        result = DEMOS[each](seed=seed, quiet=quiet)
        page = am.save(result, folder, quiet=quiet)
        if sheet := demo_sheet(result):
            options.tell(sheet[1], am.save(sheet[1], page.parent / sheet[0], quiet=quiet))
        options.tell(result, page)
