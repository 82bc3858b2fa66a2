"""The `anchormap` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from anchormap.cli.commands import apply, cards, check, compare, demo, explain, more_cards, organize, validate, why
from anchormap.messages import InputError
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
    """Imports and figures make many small objects that last, which Python would search for garbage again and
    again, and once more on the way out."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _Commands(click.Group):
    """Bad input exits 2 with one message."""

    def invoke(self, ctx: click.Context) -> object:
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
    commands=[demo, check, explain, cards, more_cards, organize, apply, validate, why, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="anchormap")
def main() -> None:
    """Show what a neural net has learned about a cohort. Start with `anchormap demo`."""
