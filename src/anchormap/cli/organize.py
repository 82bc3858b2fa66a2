"""`anchormap cards`, `more-cards` and `organize`."""

from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.headings import Command
from anchormap.cli.options import PATH
from anchormap.settings import Quiet
from anchormap.workflows.organizing.settings import CardsSettings, MoreCardsSettings, OrganizeSettings

# click has no option that takes any number of values, so those after the first arrive as arguments.
more_ratings = click.argument("more", metavar="", type=PATH, nargs=-1)
ratings = click.option(
    "--ratings",
    type=PATH,
    multiple=True,
    metavar="FILE...",
    help="Saved answers or ratings, to add to the stored ones.",
)


@click.command(cls=Command)
@options.tables
@options.out
@options.flags(CardsSettings)
def cards(tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Turn the wide TABLE into an interview and cards for an expert."""
    from anchormap.report.organizing.protection import require_replaceable

    require_replaceable(out, "Deck")
    options.use_cores()
    deck = am.make_cards(tables, **settings)
    options.tell(deck, am.save(deck, out, quiet=settings["quiet"]))


@click.command(cls=Command)
@options.folder
@more_ratings
@ratings
@options.flags(OrganizeSettings)
def organize(folder: Path, more: tuple[Path, ...], ratings: tuple[Path, ...], **settings: Any) -> None:
    """Give every row of the deck in DIR a score, a rank and a place on a map."""
    from anchormap.report.organizing.protection import require_unchanged, updating

    options.use_cores(settings["jobs"])
    with updating(folder):
        require_unchanged(folder)
        atlas = am.organize(am.load(folder), (*ratings, *more) or None, **settings)
        options.tell(atlas, am.save(atlas, folder, quiet=settings["quiet"]))


@click.command(cls=Command)
@options.folder
@more_ratings
@ratings
@options.flags(MoreCardsSettings)
@options.flags(Quiet)
def more_cards(folder: Path, more: tuple[Path, ...], ratings: tuple[Path, ...], quiet: bool, **settings: Any) -> None:
    """Add to the deck in DIR the cards whose ratings would teach the most."""
    from anchormap.report.organizing.protection import updating
    from anchormap.report.organizing.rounds import what_stayed

    with updating(folder):
        deck = am.more_cards(am.load(folder), (*ratings, *more) or None, **settings)
        options.tell(deck, am.save(deck, folder, quiet=quiet))
        for sentence in what_stayed(deck, folder):
            click.echo(sentence, err=True)
