"""The commands that ask a saved result something new: `anchormap validate`, `why` and `compare`."""

from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.headings import Command
from anchormap.cli.options import PATH
from anchormap.options import flag
from anchormap.settings import Rereading
from anchormap.workflows.explaining.settings import ValidateSettings, WhySettings
from anchormap.workflows.organizing.settings import AppealSettings


def _load(folder: Path, out: Path, makes: str, *kinds: type) -> Any:
    from anchormap.report.organizing.protection import require_replaceable
    from anchormap.workflows.explaining.explanation import UpdatedModel

    require_replaceable(out, makes)
    if isinstance(result := am.load(folder), UpdatedModel):
        result = result.model
    if not isinstance(result, kinds):
        wanted = " or ".join("`explain`" if kind is am.Explanation else "`organize`" for kind in kinds)
        raise am.InputError(f"'{folder}' holds no result of {wanted}.")
    return result


@click.command(cls=Command)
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


@click.command(cls=Command)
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
            raise am.InputError(f"'{folder}' holds a result of `organize`. Leave out {', '.join(others)}.")
        result = saved.why(tables or None, **own)
    elif len(tables) > 1:
        raise am.InputError(f"A result of `explain` takes one table, not {len(tables)}.")
    else:
        result = saved.why(*tables, **settings)
    options.tell(result, am.save(result, out))


@click.command(cls=Command)
@options.folder
@options.tables
@options.out
@options.flags(Rereading)
def compare(folder: Path, tables: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Say which rows of the organize result in DIR got better or worse in the later period in TABLE."""
    result = _load(folder, out, "Comparison", am.Atlas).compare(list(tables), **settings)
    options.tell(result, am.save(result, out))
