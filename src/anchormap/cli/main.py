"""The `anchormap` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.options import PATH, CheckSettings, Command
from anchormap.explaining.settings import ApplySettings, ExplainSettings, ValidateSettings, WhySettings
from anchormap.messages import InputError, count
from anchormap.options import flag
from anchormap.organizing.settings import AppealSettings, CardsSettings, MoreCardsSettings, OrganizeSettings
from anchormap.settings import Quiet, Rereading, Seeded
from anchormap.version import __version__


@contextmanager
def _printing_log() -> Iterator[None]:
    logger, handler = logging.getLogger("anchormap"), logging.StreamHandler(sys.stdout)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports and figures make many small objects that last, which Python would search for garbage again and again,
    and once more on the way out. That is an eighth of a run on 9,000 rows."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _Commands(click.Group):
    """Bad input exits 2 with one message."""

    command_class = Command

    def invoke(self, ctx: click.Context) -> object:
        # OpenBLAS's idle threads spin for 2^28 cycles, again after each fork, on the cores that the forks need.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _printing_log(), _collecting_seldom():
                return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except MemoryError:
            raise click.ClickException("The memory ran out. Try fewer rows or columns, or --jobs 1.") from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="anchormap")
def main() -> None:
    """Show what a neural net has learned about a cohort. Start with `anchormap demo`."""


def _ready(answers: dict[str, tuple[Any, ...]]) -> Any:
    """The model that these flags give, or one for each fold. A flag that is given once serves every fold."""
    given = {name: values for name, values in answers.items() if values}
    most = max(map(len, given.values()), default=0)
    if odd := [name for name, values in given.items() if len(values) not in (1, most)]:
        raise InputError(
            f"{flag(odd[0])} is given {len(given[odd[0]])} times, for {most} models. Give it once, or for each fold."
        )
    models = [am.from_arrays(**{name: own[at % len(own)] for name, own in given.items()}) for at in range(most)]
    return models if most > 1 else next(iter(models), None)


@main.command
@click.argument("table", type=PATH)
@options.out
@options.flags(ExplainSettings)
@click.option(
    "--embedding",
    metavar="COLS|FILE|FOLDER",
    multiple=True,
    help="Your model's embedding: 'emb_*', a file, or a folder of them. With --fold-column, once or for each fold.",
)
@click.option("--log-risk", metavar="COL", multiple=True, help="Your model's log risk.")
@click.option(
    "--baseline", type=PATH, metavar="FILE", multiple=True, help="With --log-risk: time and cumulative_hazard."
)
@click.option(
    "--curves", type=PATH, metavar="FILE", multiple=True, help="Your model's survival curves, times as header."
)
@click.option("--probabilities", metavar="COLS", multiple=True, help="Your classifier's probabilities, such as 'p_*'.")
def explain(table: Path, out: Path, **settings: Any) -> None:
    """Show what a survival net has learned about the cohort in TABLE."""
    from anchormap.store.rounds import require_replaceable, require_unchanged

    model = _ready(
        {name: settings.pop(name) for name in ("embedding", "log_risk", "baseline", "curves", "probabilities")}
    )
    require_replaceable(out, "Explanation")
    require_unchanged(out)
    options.use_cores(settings["jobs"])
    result = am.explain(table, model=model, **settings)
    options.tell(result, am.save(result, out, quiet=settings["quiet"]))


# click has no option that takes any number of values, so those after the first arrive as arguments.
more_ratings = click.argument("more", metavar="", type=PATH, nargs=-1)
ratings = click.option(
    "--ratings",
    type=PATH,
    multiple=True,
    metavar="FILE...",
    help="Saved answers or ratings, to add to the stored ones.",
)


@main.command
@options.tables
@options.out
@options.flags(CardsSettings)
def cards(tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Turn the wide TABLE into an interview and cards for an expert."""
    from anchormap.store.rounds import require_replaceable

    require_replaceable(out, "Deck")
    options.use_cores()
    deck = am.make_cards(tables, **settings)
    options.tell(deck, am.save(deck, out, quiet=settings["quiet"]))


@main.command
@click.argument("first", metavar="DIR|TABLE", type=PATH)
@click.argument("more", metavar="[FILE]...", type=PATH, nargs=-1)
@click.option("--out", type=PATH, metavar="DIR", help="With a table: the folder to write.")
@ratings
@options.flags(OrganizeSettings)
def organize(first: Path, more: tuple[Path, ...], out: Path | None, ratings: tuple[Path, ...], **settings: Any) -> None:
    """Give every row a score, a rank and a place on a map: those of the deck in DIR or, with no cards, of TABLE."""
    from anchormap.store.rounds import held_deck, require_no_cards, require_replaceable, require_unchanged, updating
    from anchormap.store.saved import saved_kind

    if out is None and (first.is_file() or settings["id"]) and not saved_kind(first):
        raise InputError(f"Give --out, the folder to write the ranking of '{first}' to.")
    if out is not None and saved_kind(first):
        raise InputError(f"'{first}' holds a saved result, which `organize` updates in place. Leave out --out.")
    options.use_cores(settings["jobs"])
    with updating(folder := out or first):
        require_unchanged(folder)
        if out is None:
            atlas = am.organize(am.load(folder), (*ratings, *more) or None, **settings)
        else:
            require_no_cards(out, held_deck(out))
            require_replaceable(out, "Atlas")
            atlas = am.organize((first, *more), ratings or None, **settings)
        options.tell(atlas, am.save(atlas, folder, quiet=settings["quiet"]))


@main.command
@options.folder
@more_ratings
@ratings
@options.flags(MoreCardsSettings)
@options.flags(Quiet)
def more_cards(folder: Path, more: tuple[Path, ...], ratings: tuple[Path, ...], quiet: bool, **settings: Any) -> None:
    """Add to the deck in DIR the cards whose ratings would teach the most."""
    from anchormap.store.rounds import updating, what_stayed

    with updating(folder):
        deck = am.more_cards(am.load(folder), (*ratings, *more) or None, **settings)
        options.tell(deck, am.save(deck, folder, quiet=quiet))
        for sentence in what_stayed(deck, folder):
            click.echo(sentence, err=True)


@main.command
@options.folder
@options.tables
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file to write.")
@options.flags(ApplySettings)
def apply(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Place the rows of TABLE with the result saved in DIR."""
    from anchormap.store.applied import write_applied

    rows, notices = write_applied(folder, tables, out, ApplySettings(**settings))
    options.warn(notices)
    click.echo(f"Placed {count(rows, 'row')}.\n{out}")


def _load(folder: Path, out: Path, makes: str, *kinds: type) -> Any:
    from anchormap.explaining.explanation import UpdatedModel
    from anchormap.store.rounds import require_replaceable

    require_replaceable(out, makes)
    if isinstance(result := am.load(folder), UpdatedModel):
        result = result.model
    if not isinstance(result, kinds):
        wanted = " or ".join("`explain`" if kind is am.Explanation else "`organize`" for kind in kinds)
        raise InputError(f"'{folder}' holds no result of {wanted}.")
    return result


@main.command
@options.folder
@click.argument("table", type=PATH)
@options.out
@options.flags(ValidateSettings)
def validate(folder: Path, table: Path, out: Path, **settings: Any) -> None:
    """Judge the explain result in DIR on the cohort in TABLE. Its outcome is read as the first was, unless you say."""
    result = _load(folder, out, "UpdatedModel" if settings["update"] else "Validation", am.Explanation).validate(
        table, **settings
    )
    options.tell(result, am.save(result, out))


@main.command
@options.folder
@click.argument("tables", metavar="[TABLE]...", type=PATH, nargs=-1)
@options.out
@options.flags(WhySettings)
def why(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Write a sheet on why a row has its risk or score. Without TABLE, it is a row that DIR was fitted on."""
    saved = _load(folder, out, "Sheets", am.Explanation, am.Atlas)
    if isinstance(saved, am.Atlas):
        own = {each.name: settings.pop(each.name) for each, _ in AppealSettings.options()}
        if others := [
            flag(name) for name, value in settings.items() if value and value != getattr(WhySettings(), name)
        ]:
            raise InputError(f"'{folder}' holds a result of `organize`. Leave out {', '.join(others)}.")
        result = saved.why(tables or None, **own)
    elif len(tables) > 1:
        raise InputError(f"A result of `explain` takes one table, not {len(tables)}.")
    else:
        result = saved.why(*tables, **settings)
    options.tell(result, am.save(result, out))


@main.command
@options.folder
@click.argument("tables", metavar="DIR|TABLE...", type=PATH, nargs=-1, required=True)
@options.out
@options.flags(Rereading)
def compare(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Compare the models of two explain results. Or say which rows of the organize result in DIR got better or worse
    in the later period in TABLE."""
    from anchormap.store.saved import saved_kind

    if saved_kind(folder) != "Explanation":
        result = _load(folder, out, "Comparison", am.Atlas).compare(list(tables), **settings)
    elif len(tables) > 1 or any(settings.values()):
        raise InputError(f"'{folder}' holds a result of `explain`. Give one other such folder, and only --out.")
    else:
        folders = (folder, tables[0])
        names = [each.resolve().name for each in folders]
        if folder.resolve() == tables[0].resolve():
            raise InputError(f"'{folder}' is given twice. Give the folders of two results.")
        first, second = (_load(each, out, "ModelComparison", am.Explanation) for each in folders)
        result = am.compare(first, second, names=names if names[0] != names[1] else list(map(str, folders)))
    options.tell(result, am.save(result, out))


@main.command
@options.tables
@options.flags(CheckSettings)
@click.option("--out", type=PATH, metavar="FILE", help="Write a draft dictionary to edit.")
def check(tables: tuple[Path, ...], out: Path | None, **settings: Any) -> None:
    """Show how each column of TABLE will be read, its gaps, what will be left out, and any outcome."""
    from anchormap.cli.checking import check as run_check
    from anchormap.cli.checking import check_text, write_draft

    checks = run_check(tables, CheckSettings(**settings))
    if out is not None:
        write_draft(checks, out)
    options.warn(notice for each in checks for notice in each.notices)
    click.echo("\n\n".join(map(check_text, checks)) + (f"\n{out}" if out else ""))


@main.command
@click.argument("name", type=click.Choice(["survival", "ratings", "histories", "images", "slides"]), required=False)
@click.option("--out", type=PATH, default="demo", show_default=True, metavar="DIR", help="The folder to write.")
@options.flags(Seeded)
@options.flags(Quiet)
def demo(name: str | None, out: Path, seed: int, quiet: bool) -> None:
    """Write a report, and one row's sheet, on simulated data. With no name: survival and ratings, each in a folder of
    DIR."""
    from anchormap.cli.demos import DEMOS, demo_sheet, require_demo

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
