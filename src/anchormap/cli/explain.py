"""`anchormap explain`."""

from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.headings import Command
from anchormap.cli.options import PATH
from anchormap.workflows.explaining.settings import ExplainSettings


@click.command(cls=Command)
@click.argument("table", type=PATH)
@options.out
@options.flags(ExplainSettings)
@click.option("--embedding", metavar="COLS|FILE", help="Your model's embedding: 'emb_*', or a file.")
@click.option("--log-risk", metavar="COL", help="Your model's log risk.")
@click.option("--baseline", type=PATH, metavar="FILE", help="With --log-risk: time and cumulative_hazard.")
@click.option("--curves", type=PATH, metavar="FILE", help="Your model's survival curves, times as header.")
@click.option("--probabilities", metavar="COLS", help="Your classifier's probabilities, such as 'p_*'.")
def explain(table: Path, out: Path, embedding: str | None, **settings: Any) -> None:
    """Show what a survival net has learned about the cohort in TABLE."""
    from anchormap.report.organizing.protection import require_replaceable, require_unchanged

    answers = {name: settings.pop(name) for name in ("log_risk", "baseline", "curves", "probabilities")}
    require_replaceable(out, "Explanation")
    require_unchanged(out)
    options.use_cores(settings["jobs"])
    model = am.from_arrays(embedding, **answers) if embedding or any(answers.values()) else None
    result = am.explain(table, model=model, **settings)
    options.tell(result, am.save(result, out, quiet=settings["quiet"]))
