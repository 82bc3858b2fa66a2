"""`anchormap explain`."""

from pathlib import Path
from typing import Any

import click

import anchormap as am
from anchormap.cli import options
from anchormap.cli.options import PATH, choice_option, names_option


def _clusters(context: click.Context, option: click.Parameter, value: str) -> int | str:
    return int(value) if value.isdecimal() else value.lower()


@click.command()
@click.argument("table", type=PATH)
@options.out
@options.outcome
@click.option("--id", metavar="COL", help="The column of ids.")
@names_option("--features", "The only columns to use. A name may hold *.")
@options.drop
@names_option("--categorical", "Columns of numbers that stand for categories.")
@options.dictionary
@click.option("--split", metavar="COL", help="A column of train, validation, anchor, view or test.")
@click.option("--test", type=PATH, metavar="TABLE", help="Test rows; all of TABLE is then for training.")
@click.option("--folds", type=int, metavar="K", help="For a small cohort: view every row, through K sets of nets.")
@click.option("--class-column", metavar="COL", help="Classes, in place of --time and --event.")
@options.images
@click.option("--image-column", metavar="COL", help="Paths of images, from the table's folder.")
@click.option("--samples/--no-samples", default=True, help="Whether the report shows sample images.")
@choice_option("--net", ["deepsurv", "deephit"], "The kind of survival net to train.")
@click.option("--unit-norm/--no-unit-norm", default=True, help="Whether embeddings are divided by their length.")
@click.option("--uniformity", default=0.0, metavar="W", help="The weight of a penalty that spreads embeddings.")
@choice_option("--search", ["full", "quick"], "Train 96 nets, or 24.")
@click.option("--ensemble", default=16, show_default=True, help="How many of the best nets to explain together.")
@options.embedding
@click.option("--log-risk", metavar="COL", help="Your model's log risk.")
@click.option("--baseline", type=PATH, metavar="FILE", help="With --log-risk: time and cumulative_hazard.")
@click.option("--curves", type=PATH, metavar="FILE", help="Your model's survival curves, times as header.")
@click.option("--probabilities", metavar="COLS", help="Your classifier's probabilities, such as 'p_*'.")
@click.option("--clusters", default="auto", metavar="auto|none|K", callback=_clusters, help="How many clusters.")
@choice_option("--mixture", ["auto", "vmf", "gaussian"], "The kind of cluster.")
@click.option("--group", multiple=True, metavar="COL", help="An anchor for each value. May be repeated.")
@click.option("--concept", multiple=True, metavar="'NAME: CONDITION'", help="An anchor such as 'old: age >= 70'.")
@choice_option("--feature-test", ["auto", "chi2", "rank"], "How features are ranked.")
@options.seed
@options.jobs
@options.device
@options.scheduler
@options.sheet
@options.quiet
def explain(table: Path, out: Path, embedding: str | None, features: tuple[str, ...], **settings: Any) -> None:
    """Show what a survival net has learned about the cohort in TABLE."""
    from anchormap.report.protection import require_replaceable

    answers = {name: settings.pop(name) for name in ("log_risk", "baseline", "curves", "probabilities")}
    if embedding is None and any(answers.values()):
        raise am.InputError(
            "--log-risk, --baseline, --curves and --probabilities describe your own model: add --embedding."
        )
    require_replaceable(out)
    model = None if embedding is None else am.from_arrays(embedding, **answers)
    result = am.explain(table, model=model, features=features or None, **settings)
    options.tell(result, am.save(result, out, quiet=settings["quiet"]))
