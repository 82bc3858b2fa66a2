"""`anchormap cards`, `more-cards` and `organize`."""

from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.options import PATH

folder = click.argument("folder", metavar="DIR", type=PATH)
# click has no option that takes any number of values, so those after the first arrive as arguments.
more_ratings = click.argument("more", metavar="", type=PATH, nargs=-1)
ratings = click.option("--ratings", type=PATH, multiple=True, metavar="FILE...", help="The raters' files.")


@click.command()
@options.tables
@click.option("--id", multiple=True, required=True, metavar="COL", help="The id column. May be repeated.")
@options.out
@options.dictionary
@options.drop
@options.long
@click.option("--peers", metavar="COL", help="Peer groups, which the cards cover and rows are ranked within.")
@click.option("--cards", default=32, show_default=True, help="How many cards to make.")
@options.seed
@options.sheet
@options.quiet
def cards(tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Turn the wide TABLE into cards for an expert to rate."""
    from anchormap.report.protection import require_replaceable

    require_replaceable(out)
    deck = am.make_cards(tables, **settings)
    options.tell(deck, am.save(deck, out, quiet=settings["quiet"]))


@click.command()
@folder
@more_ratings
@ratings
@click.option("--labels", type=PATH, metavar="FILE", help="In place of ratings: ids and a label for some rows.")
@options.outcome
@options.choice_option("--method", ["auto", "paper"], "Ours, or the paper's own fill and score.")
@options.seed
@options.jobs
@options.device
@options.scheduler
@options.sheet
@options.quiet
def organize(folder: Path, more: tuple[Path, ...], ratings: tuple[Path, ...], **settings: Any) -> None:
    """Give every row of the deck in DIR a score, a rank and a place on a map."""
    atlas = am.organize(am.load(folder), (*ratings, *more) or None, **settings)
    options.tell(atlas, am.save(atlas, folder, quiet=settings["quiet"]))


@click.command()
@folder
@more_ratings
@ratings
@click.option("--cards", default=16, show_default=True, help="How many cards to add.")
@options.seed
@options.sheet
@options.quiet
def more_cards(folder: Path, more: tuple[Path, ...], ratings: tuple[Path, ...], quiet: bool, **settings: Any) -> None:
    """Add to the deck in DIR the cards whose ratings would teach the most."""
    from anchormap.report.protection import workbooks

    if not ratings:
        raise am.InputError("Give the ratings so far with --ratings.")
    deck = am.more_cards(am.load(folder), (*ratings, *more), **settings)
    options.tell(deck, am.save(deck, folder, quiet=quiet))
    if kept := [name for name, (_, is_filled) in workbooks(folder).items() if is_filled]:
        round_file = folder / f"cards-round-{deck.cards['round'].max()}.xlsx"
        click.echo(
            f"{', '.join(kept)} stayed as filled in. The cards still to rate are also in {round_file}.", err=True
        )
